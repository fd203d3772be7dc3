//! Pastes printed commands into a new shell, and checks what the real tools then plan.

use serde_json::Value;
use tfwatch::diagnosis::advice::commands::{Commands, TypedCommand};
use tfwatch::diagnosis::advice::{Case, for_cut_change};
use tfwatch::diagnosis::blockers::InFlight;
use tfwatch::record::{Action, Blocker, Cause};

use crate::support::backend::Backend;
use crate::support::cloud::{Cloud, Fault};
use crate::support::stall::limit_resources;
use crate::support::{Project, Tool};

/// While the file `hold` exists, creating or destroying `held` waits. No command needs `other`.
const STACK: &str = r#"
variable "name" {}
resource "terraform_data" "base" { input = var.name }
resource "terraform_data" "held" {
  depends_on = [terraform_data.base]
  provisioner "local-exec" { command = "[ ! -e $HERE/hold ] || { touch $HERE/started; exec sleep 600; }" }
  provisioner "local-exec" {
    when    = destroy
    command = "[ ! -e $HERE/hold ] || { touch $HERE/started; exec sleep 600; }"
  }
}
resource "terraform_data" "other" {}
"#;

fn project(tool: Tool, directory: &str) -> Project {
    let mut project = Project::new(tool, "");
    project.env.insert("HERE".into(), project.path("").display().to_string());
    project.write(&format!("{directory}/main.tf"), STACK);
    project.write(&format!("{directory}/p.tfvars"), "name = \"p\"");
    project
}

/// Runs a line until it is held and stops it. Returns its record, whose commands its summary must have.
fn cut(project: &Project, line: &str) -> Value {
    project.write("hold", "");
    let run = project.spawn(line);
    project.wait_for_file("started");
    project.run("tfwatch stop && rm hold started").assert_code(0);
    let summary = run.finish().stderr;
    let record = project.record();
    let changes = record["unconfirmed"].as_array().unwrap().iter();
    for advice in changes.map(|change| &change["next_steps"][0]).chain([&record["resume"]]) {
        assert!(summary.contains(command(advice)), "{advice} is not in:\n{summary}");
    }
    record
}

#[track_caller]
fn command(advice: &Value) -> &str {
    let parts = advice.as_str().and_then(|text| text.split_once('\n'));
    parts.unwrap_or_else(|| panic!("no command in {advice}")).1
}

/// The command must ask before it changes anything, and its plan must have these counts.
#[track_caller]
fn assert_asks_to(project: &Project, line: &str, counts: &str) {
    let run = project.run(&format!("echo no | ( {line} )"));
    let output = anstream::adapter::strip_str(&(run.stdout + &run.stderr)).to_string();
    assert!(output.contains(&format!("Plan: {counts}.")) && output.contains("cancelled"), "{line}\n{output}");
}

const REPLACE_HELD: &str = "1 to add, 0 to change, 1 to destroy";
const DESTROY_TWO: &str = "0 to add, 0 to change, 2 to destroy";

#[test]
fn a_targeted_apply_resumes_in_its_workspace_and_directory() {
    for tool in [Tool::TERRAFORM, Tool::TOFU] {
        let (project, name) = (project(tool, "my stack"), tool.1);
        project
            .run(&format!("cd 'my stack' && {name} workspace new prod && {name} workspace select default"))
            .assert_code(0);
        let arguments = "-auto-approve -input=false -var-file p.tfvars -target terraform_data.held";
        let record = cut(
            &project,
            &format!("TF_WORKSPACE=prod tfwatch -- {name} '-chdir=my stack' apply {arguments}"),
        );

        assert_asks_to(&project, command(&record["resume"]), REPLACE_HELD);
        project.run(command(&record["unconfirmed"][0]["next_steps"][0])).assert_code(0);
        let after_untaint = project.run(&format!("echo no | {}", command(&record["resume"])));
        assert!(after_untaint.stdout.contains("No changes."), "{after_untaint:?}");
    }
}

#[test]
fn a_scripts_terraform_is_resumed_with_the_program_that_the_script_ran() {
    for (program, tool) in [
        ("terraform1.5", Tool::TERRAFORM_1_5),
        ("$HERE/../old/terraform", Tool::TERRAFORM_1_5),
        ("terraform", Tool::TOFU),
    ] {
        let project = project(Tool::TERRAFORM, ".");
        let link = if program.contains('/') { program.to_owned() } else { format!("../bin/{program}") };
        project.run(&format!("mkdir ../old && ln -sf {} {link}", tool.path().display())).assert_code(0);
        project.write("deploy", &format!("#!/bin/sh -e\n{program} apply -auto-approve -var-file=p.tfvars"));
        let record = cut(&project, "tfwatch -- ./deploy");

        let written_by = || {
            let state: Value = serde_json::from_str(&project.read("terraform.tfstate")).unwrap();
            state["terraform_version"].clone()
        };
        let version = written_by();
        assert_asks_to(&project, command(&record["resume"]), REPLACE_HELD);
        project.run(command(&record["unconfirmed"][0]["next_steps"][0])).assert_code(0);
        assert_eq!(written_by(), version, "{program}");
    }
}

#[test]
fn an_exclusion_whose_key_is_masked_still_spares_its_resource() {
    let project = project(Tool::TOFU, ".");
    project.write("db.tf", "resource \"terraform_data\" \"db\" { for_each = toset([var.name]) }");
    let tofu = "TF_VAR_name=staging01 tfwatch -- tofu";
    project
        .run(&format!("{tofu} apply -auto-approve -target=terraform_data.db -target=terraform_data.held"))
        .assert_code(0);
    let spared = r#"'terraform_data.db["staging01"]'"#;
    let record = cut(&project, &format!("{tofu} destroy -auto-approve -exclude={spared}"));

    let resume = format!("export TF_VAR_name=staging01; {}", command(&record["resume"]));
    assert!(!record.to_string().contains("staging01"), "{record:#}");
    assert!(project.run(&format!("echo yes | ( {resume} )")).stderr.contains("VAR_exclude"));
    assert_asks_to(&project, &format!("VAR_exclude={spared}; {resume}"), DESTROY_TWO);
}

#[test]
fn a_destroy_resumes_as_a_destroy_whatever_the_shell_still_exports() {
    let project = project(Tool::TERRAFORM, ".");
    project.run("terraform apply -auto-approve -var name=hunter2").assert_code(0);
    let exported = "export TF_CLI_ARGS_destroy='-auto-approve -target=terraform_data.base'";
    let record = cut(&project, &format!("{exported}; tfwatch -- terraform destroy -var name=hunter2"));

    let resume = command(&record["resume"]);
    assert!(!record.to_string().contains("hunter2"), "{record:#}");
    let refused = project.run(&format!("echo yes | {resume}"));
    assert!(refused.stdout.is_empty() && refused.stderr.contains("VAR_name"), "{refused:?}");
    for shell in ["true", exported] {
        assert_asks_to(&project, &format!("{shell}; VAR_name=hunter2; {resume}"), DESTROY_TWO);
    }

    let change = &record["unconfirmed"][0];
    let (show, import) = (command(&change["next_steps"][0]), command(&change["next_steps"][1]));
    let id = change["id"].as_str().unwrap();
    assert!(project.run(show).assert_code(0).stdout.contains(id));
    project
        .run(&format!("terraform state rm terraform_data.held; VAR_name=hunter2; {import}"))
        .assert_code(0);
    assert!(project.run(show).assert_code(0).stdout.contains(id));
}

#[test]
fn a_saved_plan_is_never_resumed_as_a_wider_one() {
    let project = project(Tool::TERRAFORM, ".");
    let plan = "terraform plan -destroy -target=terraform_data.base -var-file=p.tfvars -out=saved";
    let prepare = "terraform workspace new prod && terraform apply -auto-approve -var-file=p.tfvars";
    project.run(&format!("{prepare} && {plan}")).assert_code(0);
    let record = cut(&project, "tfwatch -- terraform apply saved");
    let shown = project.run(command(&record["resume"])).assert_code(0).stdout;
    assert!(shown.contains(DESTROY_TWO) && record["resume"].as_str().unwrap().contains("unknown"), "{shown}");

    project.write(
        "deploy",
        &format!("#!/bin/sh -e\nterraform workspace select prod\n{plan}\nterraform apply saved"),
    );
    let record = cut(&project, "tfwatch -- ./deploy");
    project.run("terraform workspace select default").assert_code(0);
    assert_asks_to(&project, command(&record["resume"]), DESTROY_TWO);
}

#[test]
fn units_resume_with_their_cache_and_only_their_targets() {
    for (tool, all) in [
        (Tool::TERRAGRUNT, "run --all --non-interactive -- apply"),
        (Tool::TERRAGRUNT_0_67, "run-all apply --terragrunt-non-interactive"),
    ] {
        let project = project(tool, "module");
        project.link("terraform", Tool::TERRAFORM.path());
        let unit = "terraform { source = \"../../module\" }\ninputs = { name = \"p\" }\n";
        project.write("live/db/terragrunt.hcl", unit);
        project.write("live/app/terragrunt.hcl", &format!("{unit}dependencies {{ paths = [\"../db\"] }}"));
        // State is local, and so in the cache: without these variables a command would plan all anew.
        let cache = "TG_DOWNLOAD_DIR=$HERE/cache TERRAGRUNT_DOWNLOAD=$HERE/cache";
        let directory = if tool == Tool::TERRAGRUNT { "--working-dir" } else { "--terragrunt-working-dir" };
        let all = all.replacen(' ', &format!(" {directory} live "), 1);
        let record =
            cut(&project, &format!("{cache} tfwatch -- terragrunt {all} -target=terraform_data.held"));

        let resume_of = |name: &str| {
            let mut units = record["units"].as_array().unwrap().iter();
            let unit = units.find(|unit| unit["unit"].as_str().unwrap().ends_with(name));
            command(&unit.unwrap_or_else(|| panic!("no {name} in {record:#}"))["resume"])
        };
        assert_asks_to(&project, resume_of("live/db"), REPLACE_HELD);
        assert_asks_to(&project, resume_of("live/app"), "2 to add, 0 to change, 0 to destroy");
        project.run(command(&record["unconfirmed"][0]["next_steps"][0])).assert_code(0);

        let resume = command(&record["resume"]);
        let declined = project.run(&format!("echo n | {resume}"));
        assert!(declined.stderr.contains("(y/n)") && !declined.stdout.contains("Creating"), "{declined:?}");
        let run = project.run(&format!("echo y | {resume}")).assert_code(0);
        let output = run.stdout + &run.stderr;
        assert!(output.contains("Resources: 0 added") && output.contains("Resources: 2 added"), "{output}");
    }
}

#[test]
fn a_throttled_destroy_is_slowed_down_and_stays_a_destroy() {
    let cloud = Cloud::start();
    let config = |name: &str| {
        format!(
            "data \"http\" \"h\" {{\n url = \"http://{}/web/{name}\"\n retry {{\n attempts = 1000\n max_delay_ms = 1000\n }}\n}}\n\
             resource \"terraform_data\" \"a\" {{ input = data.http.h.status_code }}\n\
             resource \"terraform_data\" \"b\" {{}}",
            cloud.address
        )
    };
    let project = cloud.project(Tool::TERRAFORM, &["http"], &config("fine"));
    project.run("terraform apply -auto-approve").assert_code(0);
    project.write("main.tf", &config("throttled"));
    limit_resources(&project, "window = \"4s\"");
    project
        .run("tfwatch --grace 2s -- terraform destroy -auto-approve -target=terraform_data.a")
        .assert_code(124);

    let blocker = &project.record()["blockers"][0];
    let [step] = &blocker["next_steps"].as_array().unwrap()[..] else { panic!("{blocker:#}") };
    assert!(command(step).ends_with(" -parallelism=1"), "{blocker:#}");
    cloud.heal(Fault::Throttled);
    assert_asks_to(&project, command(step), "0 to add, 0 to change, 1 to destroy");
}

#[test]
fn a_lock_and_state_that_a_run_left_are_put_right_in_the_printed_order() {
    let backend = Backend::start();
    let project = project(Tool::TERRAFORM, "stack");
    project.write("stack/backend.tf", &backend.block());
    project.run("terraform -chdir=stack init").assert_code(0);
    backend.stored().refused = vec!["POST", "UNLOCK"];
    let summary =
        project.run("tfwatch -- terraform -chdir=stack apply -auto-approve -var-file=p.tfvars").stderr;
    backend.stored().refused.clear();

    let summary = &summary[summary.find("tfwatch: ").expect(&summary)..];
    assert!(summary.contains("NOT SAVED") && summary.contains("STILL HELD"), "{summary}");
    let commands: Vec<_> = summary.lines().filter(|line| line.starts_with("    terraform ")).collect();
    let [unlock, push, resume] = commands[..] else { panic!("{summary}") };
    let lock: Value = serde_json::from_str(backend.stored().lock.as_ref().unwrap()).unwrap();
    project
        .run(&format!("echo yes | {}", unlock.replace("LOCK_ID", lock["ID"].as_str().unwrap())))
        .assert_code(0);
    project.run(push).assert_code(0);
    project.run(&format!("echo yes | {resume}")).assert_code(0);
    assert_eq!(
        (backend.resources(), backend.is_locked()),
        (["base", "held", "other"].map(String::from).to_vec(), false)
    );
}

#[test]
fn the_steps_for_every_cause_run_and_change_nothing_unasked() {
    for tool in [Tool::TERRAFORM, Tool::TOFU] {
        let project = project(tool, "stack");
        let line =
            format!("{} -chdir=stack apply -auto-approve -var-file=p.tfvars -state=own.tfstate", tool.1);
        project.run(&line).assert_code(0);
        let state = project.read("stack/own.tfstate");
        let typed = TypedCommand { command: shlex::split(&line).unwrap(), ..TypedCommand::default() };
        let commands = Commands::new(&typed, None, None);
        let held = Some("terraform_data.held");
        let mut steps = Vec::new();
        for (cause, vertex, action) in [
            (Cause::StateBackend, None, None),
            (Cause::Download, None, None),
            (Cause::GraphCycle, None, None),
            (Cause::ProviderSilent, None, None),
            (Cause::Unknown, held, Some(Action::Update)),
            (Cause::ApiUnanswered, held, Some(Action::Read)),
            (Cause::ApiPolling, held, Some(Action::Delete)),
        ] {
            let blocker = Blocker { cause, vertex: vertex.map(String::from), action, ..Blocker::default() };
            let work = InFlight { blocker, ..InFlight::default() };
            steps.extend(
                Case { work: &work, id: None, terraform: None, commands: &commands, at: None }.next_steps(),
            );
            if action == Some(Action::Update) {
                steps.extend(for_cut_change(&work, "terraform_data.held", None, &commands));
            }
        }
        let lines: Vec<_> = steps.into_iter().filter_map(|step| step.command).collect();
        let (forget, harmless) = lines.split_last().unwrap();
        assert_eq!(harmless.len(), 8, "{lines:#?}");
        for line in harmless {
            let stdout = project.run(line).assert_code(0).stdout;
            assert!(stdout.contains("No changes.") || !line.contains("-var-file"), "{line}\n{stdout}");
        }
        let resources = |state: &str| serde_json::from_str::<Value>(state).unwrap()["resources"].take();
        assert_eq!(resources(&project.read("stack/own.tfstate")), resources(&state));
        assert!(project.run(forget).assert_code(0).stdout.contains("Removed terraform_data.held"));
    }
}

#[test]
fn a_failed_run_says_nothing_itself_and_its_report_names_the_resource() {
    let failing =
        "resource \"terraform_data\" \"bad\" {\n provisioner \"local-exec\" { command = \"exit 3\" }\n}";
    let project = Project::new(Tool::TERRAFORM, failing);
    let run = project.run("tfwatch -- terraform apply -auto-approve").assert_code(1);
    assert!(!run.stderr.contains("tfwatch"), "{}", run.stderr);

    let report = project.run("tfwatch report").assert_code(0).stdout;
    for part in [
        "State:   saved",
        "0 done, 1 failed",
        "terraform_data.bad: local-exec provisioner error",
        "terraform_data.bad (failed)",
    ] {
        assert!(report.contains(part), "no {part:?} in:\n{report}");
    }
    assert_asks_to(&project, command(&project.record()["resume"]), "1 to add, 0 to change, 1 to destroy");
}
