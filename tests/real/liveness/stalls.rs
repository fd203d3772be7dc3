//! Hangs outside providers, and the healthy runs that look like them.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Response, Server};

use crate::support::apply::APPLY;
use crate::support::backend::Backend;
use crate::support::{Project, Tool, sleep, wait_until};

const ONE_RESOURCE: &str = "resource \"terraform_data\" \"a\" {}\n";
const HELD: &str = r#"{"ID":"7d1c2f0e","Who":"runner@ci-7","Created":"2024-05-01T10:00:00Z"}"#;

pub fn provisioned(name: &str, meta: &str, command: &str) -> String {
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n {meta}\n provisioner \"local-exec\" {{\n command = {command:?}\n }}\n}}\n"
    )
}

/// Runs a command that must stall, and returns its blockers.
#[track_caller]
fn stall(project: &Project, command: &str) -> Vec<Value> {
    let run = project.run(&format!("tfwatch --stall 3s --grace 1s -- {command}")).assert_code(124);
    let (notice, stalled) = (run.stderr.find("tfwatch extend"), run.stderr.find("tfwatch: stalled"));
    assert!(notice.is_some() && notice < stalled, "no notice came first:\n{}", run.stderr);
    project.assert_no_process_left();
    project.record()["blockers"].as_array().unwrap().clone()
}

#[track_caller]
fn stall_on(project: &Project, command: &str, vertex: Option<&str>, cause: &str) -> Value {
    let blockers = stall(project, command);
    let found: Vec<_> =
        blockers.iter().map(|blocker| (blocker["vertex"].as_str(), blocker["cause"].as_str())).collect();
    assert_eq!(found, [(vertex, Some(cause))], "{blockers:#?}");
    blockers[0].clone()
}

#[track_caller]
fn left_alone(project: &Project, command: &str) -> String {
    project.run(&format!("tfwatch --stall 3s -- {command}")).assert_code(0).stderr
}

fn steps(item: &Value) -> String {
    item["next_steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step.as_str().unwrap())
        .collect::<Vec<_>>()
        .join("\n")
}

fn sleeping_provisioner(tool: Tool) {
    let backend = Backend::start();
    let hang = provisioned(
        "hang",
        "depends_on = [terraform_data.a]",
        "echo waiting for db; while true; do sleep 1; done",
    );
    let output = "output \"id\" { value = terraform_data.hang.id }";
    let project = Project::ready(tool, &format!("{}{ONE_RESOURCE}{hang}{output}", backend.block()));
    let blocker = stall_on(
        &project,
        &format!("{} apply -auto-approve", tool.1),
        Some("terraform_data.hang"),
        "local_command",
    );
    assert_eq!(blocker["process"]["last_output"], "waiting for db");
    assert_eq!(blocker["waiting"], json!(["output.id"]));
    let record = project.record();
    assert_eq!(record["interrupts"].as_array().unwrap().len(), 1);
    assert!(steps(&record["unconfirmed"][0]).ends_with(&format!("\n{} untaint terraform_data.hang", tool.1)));
    assert_eq!(backend.resources(), ["a", "hang (tainted)"]);
    assert!(!backend.is_locked());
}

#[test]
fn a_sleeping_provisioner_on_terraform() {
    sleeping_provisioner(Tool::TERRAFORM);
}

#[test]
fn a_sleeping_provisioner_on_terraform_1_5() {
    sleeping_provisioner(Tool::TERRAFORM_1_5);
}

#[test]
fn a_sleeping_provisioner_on_tofu() {
    sleeping_provisioner(Tool::TOFU);
}

#[test]
fn a_sleeping_provisioner_on_terraform_0_13_which_is_several_processes() {
    let config = provisioned("hang", "", "sleep 600").replace("terraform_data", "time_static");
    let project = Project::ready(Tool::TERRAFORM_0_13, &config);
    let blocker = stall_on(&project, APPLY, Some("time_static.hang"), "local_command");
    assert_eq!(blocker["process"]["name"], "sleep");
    assert_eq!(project.record()["interrupts"].as_array().unwrap().len(), 1);
}

#[test]
fn of_forty_instances_only_the_two_that_ran_are_named() {
    let project = Project::new(
        Tool::TERRAFORM,
        &provisioned("many", "count = 40", "echo $$ > ran-${count.index}; exec sleep 600"),
    );
    let blockers = stall(&project, &format!("{APPLY} -parallelism=2"));
    let mut named: Vec<_> =
        blockers.iter().map(|blocker| blocker["vertex"].as_str().unwrap().to_owned()).collect();
    let ran = (0..40).filter(|index| project.has(&format!("ran-{index}")));
    let mut ran: Vec<_> = ran.map(|index| format!("terraform_data.many[{index}]")).collect();
    named.sort();
    ran.sort();
    assert_eq!((named.len(), named), (2, ran));
}

#[test]
fn a_prompt_on_a_pipe_that_nobody_writes_to() {
    let project = Project::new(Tool::TERRAFORM, "variable \"region\" {}");
    project.run("mkfifo silent").assert_code(0);
    let blocker = stall_on(&project, "terraform plan <> silent", None, "prompt");
    assert!(steps(&blocker).contains("-var 'region=") && steps(&blocker).contains("-input=false"));
}

#[test]
fn a_provisioner_that_prints_is_left_alone_also_out_of_sight() {
    let project = Project::new(
        Tool::TERRAFORM,
        &provisioned("a", "", "for step in a b c d e f g h i j k l m n o p; do echo $step; sleep 0.5; done"),
    );
    assert_eq!(left_alone(&project, APPLY), "");
    assert_eq!(left_alone(&project, &format!("sh -c '{APPLY} -replace=terraform_data.a > log 2>&1'")), "");
}

#[test]
fn a_silent_provisioner_that_computes_is_left_alone() {
    let project =
        Project::new(Tool::TERRAFORM, &provisioned("a", "", "timeout 8 sh -c 'while :; do :; done' || true"));
    left_alone(&project, APPLY);
}

#[test]
fn a_silent_provisioner_is_left_alone_while_its_connection_carries_data() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let project = Project::new(Tool::TERRAFORM, &provisioned("a", "", "python3 fetch.py"));
    project.write(
        "fetch.py",
        &format!("import socket\ns = socket.create_connection(('127.0.0.1', {port}))\nwhile b'!' not in s.recv(9999): pass\nopen('fetched', 'w')\ns.recv(1)\n"),
    );
    let server = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        for piece in [[b'.'; 1000]; 32].iter().map(|piece| &piece[..]).chain([&b"!"[..]]) {
            sleep(0.25);
            stream.write_all(piece).unwrap();
        }
        stream
    });
    stall_on(&project, APPLY, Some("terraform_data.a"), "local_command");
    assert!(project.has("fetched") && server.join().is_ok());
}

#[test]
fn a_quiet_resource_beside_a_time_sleep_is_left_alone() {
    let config =
        provisioned("quiet", "", "sleep 7") + "resource \"time_sleep\" \"t\" { create_duration = \"11s\" }";
    let notices = left_alone(&Project::ready(Tool::TERRAFORM, &config), APPLY);
    assert!(
        notices.contains("terraform_data.quiet: ") && notices.contains("while other work goes on"),
        "{notices}"
    );
    assert!(!notices.contains("time_sleep"), "{notices}");
}

#[test]
fn an_external_program_that_hangs() {
    let project = Project::ready(
        Tool::TERRAFORM,
        "data \"external\" \"d\" { program = [\"sh\", \"-c\", \"sleep 600; echo {}\"] }",
    );
    let blocker = stall_on(&project, APPLY, Some("data.external.d"), "local_command");
    assert_eq!(blocker["process"]["name"], "sleep");
}

#[test]
fn a_local_files_lock_gets_no_force_unlock() {
    let config = r#"resource "terraform_data" "held" {
      provisioner "local-exec" { command = "echo holding; until [ -e open ]; do sleep 0.1; done" }
    }"#;
    let project = Project::ready(Tool::TERRAFORM, config);
    let holder = project.spawn("terraform apply -auto-approve");
    project.wait_for_file(".terraform.tfstate.lock.info");
    let summary =
        project.run("tfwatch --stall 4s -- terraform plan -lock-timeout=10m").assert_code(124).stderr;
    assert!(summary.contains("comes free when") && !summary.contains("force-unlock"), "{summary}");
    project.write("open", "");
    holder.finish().assert_code(0);
}

#[test]
fn a_lock_held_by_another_is_named_and_untouched() {
    for tool in [Tool::TERRAFORM, Tool::TOFU] {
        let backend = Backend::start();
        let project = Project::ready(tool, &(backend.block() + ONE_RESOURCE));
        backend.stored().lock = Some(HELD.into());
        let blocker = stall_on(&project, &format!("{} plan -lock-timeout=10m", tool.1), None, "state_lock");
        assert_eq!(
            blocker["lock"],
            json!({"id": "7d1c2f0e", "who": "runner@ci-7", "created": "2024-05-01T10:00:00Z"})
        );
        assert!(steps(&blocker).ends_with(&format!("\n{} force-unlock 7d1c2f0e", tool.1)));
        assert_eq!(backend.stored().lock.as_deref(), Some(HELD));
    }
}

#[test]
fn a_wait_within_the_lock_timeout_is_left_alone() {
    let backend = Backend::start();
    let project = Project::ready(Tool::TERRAFORM, &(backend.block() + ONE_RESOURCE));
    backend.stored().lock = Some(HELD.into());
    let run =
        project.spawn("TF_CLI_ARGS_plan=-lock-timeout=20m TFWATCH_WARN_AFTER=1s tfwatch -- terraform plan");
    run.wait_for("waiting for the state lock");
    backend.stored().lock = None;
    let notices = run.finish().assert_code(0).stderr;
    assert!(notices.contains("interrupting in 21m"), "{notices}");
}

#[test]
fn a_silent_backend_in_init() {
    let backend = Backend::start();
    backend.stored().silent.push("GET");
    let blocker =
        stall_on(&Project::new(Tool::TERRAFORM, &backend.block()), "terraform init", None, "state_backend");
    assert_eq!(blocker["phase"], "init");
    assert!(blocker["detail"].as_str().unwrap().contains("127.0.0.1"), "{blocker}");
}

#[test]
fn a_slow_state_upload_gets_notices_and_no_interrupt() {
    let backend = Backend::start();
    let project = Project::ready(Tool::TERRAFORM, &(backend.block() + ONE_RESOURCE));
    backend.stored().save_delay = 8.0;
    let notices =
        project.run(&format!("TFWATCH_WARN_AFTER=2s tfwatch --stall 3s -- {APPLY}")).assert_code(0).stderr;
    assert!(notices.contains("not interrupting a state write"), "{notices}");
    assert_eq!(backend.resources(), ["a"]);
}

#[test]
fn state_that_could_not_be_saved_comes_with_a_push_that_works() {
    let backend = Backend::start();
    let project = Project::new(Tool::TERRAFORM, "");
    project.write("my env/main.tf", &(backend.block() + ONE_RESOURCE));
    project.run("terraform -chdir='my env' init").assert_code(0);
    backend.stored().refused.push("POST");
    project.run("tfwatch -- terraform -chdir='my env' apply -auto-approve").assert_code(1);
    backend.stored().refused.clear();
    project.run(project.record()["errored_state"][0]["command"].as_str().unwrap()).assert_code(0);
    assert_eq!(backend.resources(), ["a"]);
}

/// A project whose module comes from a server that sends it in 20 pieces, or only the first few.
fn downloading(pieces_sent: usize) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("http://{}/m.tar.gz?token=hunter2", listener.local_addr().unwrap());
    let project = Project::new(Tool::TERRAFORM, &format!("module \"m\" {{ source = \"{source}\" }}"));
    project
        .run("mkdir ../m && cd ../m && touch m.tf && head -c 20000 /dev/urandom > pad && tar czf ../m.tgz *")
        .assert_code(0);
    let archive = std::fs::read(project.path("../m.tgz")).unwrap();
    thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 4096];
            let _ = std::io::Read::read(&mut stream, &mut request);
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                archive.len()
            );
            for piece in archive.chunks(archive.len().div_ceil(20)).take(if request.starts_with(b"GET") {
                pieces_sent
            } else {
                0
            }) {
                sleep(0.4);
                let _ = stream.write_all(piece);
            }
            open.push(stream);
        }
    });
    project
}

#[test]
fn a_download_that_grows_is_left_alone() {
    left_alone(&downloading(20), "terraform init");
}

#[test]
fn a_download_that_stops() {
    let blocker = stall_on(&downloading(2), "terraform init", None, "download");
    assert!(blocker["detail"].as_str().unwrap().starts_with("downloading module m"), "{blocker}");
    assert!(!blocker.to_string().contains("hunter2"));
}

/// As much of HCP Terraform's API as it takes to queue a plan that never starts.
fn serve_remote_runs(server: &Server) {
    let base = format!("http://{}", server.server_addr());
    for mut request in server.incoming_requests() {
        let _ = std::io::copy(request.as_reader(), &mut std::io::sink());
        let object = |kind: &str, id: &str, attributes: Value| json!({"data": {"type": kind, "id": id, "attributes": attributes}});
        let workspace = json!({"name": "w", "operations": true, "execution-mode": "remote", "terraform-version": "latest", "permissions": {"can-queue-run": true}});
        let body = match request.url().split('?').next().unwrap() {
            path if path.ends_with("/entitlement-set") => {
                object("entitlement-sets", "org", json!({"operations": true}))
            }
            path if path.contains("/configuration-versions") => object(
                "configuration-versions",
                "cv-1",
                json!({"status": "uploaded", "upload-url": format!("{base}/upload")}),
            ),
            path if path.ends_with("/workspaces/w") || path.ends_with("/ws-1") => {
                object("workspaces", "ws-1", workspace)
            }
            path if path.ends_with("/api/v2/runs") || path.ends_with("/run-1") => {
                object("runs", "run-1", json!({"status": "pending", "actions": {"is-cancelable": false}}))
            }
            path if path.ends_with("/capacity") => {
                object("organization-capacity", "org", json!({"pending": 1}))
            }
            path if path.ends_with("/current-state-version") => {
                let _ = request.respond(Response::empty(404));
                continue;
            }
            _ => json!({"data": [], "meta": {"pagination": {"current-page": 1, "total-pages": 1}}}),
        };
        let version = tiny_http::Header::from_bytes("TFP-API-Version", "2.6").unwrap();
        let _ = request.respond(Response::from_string(body.to_string()).with_header(version));
    }
}

#[test]
fn a_remote_run_is_left_alone_and_its_url_is_recorded() {
    let server = Server::http("127.0.0.1:0").unwrap();
    let host = format!("localhost:{}", server.server_addr().to_ip().unwrap().port());
    let services = format!(
        "host \"{host}\" {{\n services = {{ \"tfe.v2\" = \"http://{}/api/v2/\" }}\n}}\n",
        server.server_addr()
    );
    thread::spawn(move || serve_remote_runs(&server));
    let cloud = format!(
        "terraform {{\n cloud {{\n hostname = \"{host}\"\n organization = \"org\"\n token = \"t\"\n workspaces {{ name = \"w\" }}\n }}\n}}\n"
    );
    let project = Project::new(Tool::TERRAFORM, &cloud);
    project.write("../terraformrc", &services);
    project.run("terraform init").assert_code(0);
    let mut run = project.spawn("tfwatch --stall 2s --grace 1s -- terraform plan");
    wait_until("the run is queued", || run.stdout().contains("/runs/run-1") || !run.is_running());
    sleep(6.0);
    assert!(run.is_running());
    project.run("tfwatch stop");
    run.finish();
    let record = project.record();
    assert_eq!(
        (&record["outcome"], &record["remote_run"]),
        (&json!("stopped"), &json!(format!("https://{host}/app/org/w/runs/run-1")))
    );
}
