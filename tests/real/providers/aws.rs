//! The real AWS provider and S3 backend against faults on loopback.

use serde_json::json;

use crate::support::backend::Backend;
use crate::support::cloud::{Cloud, Fault, SECRET};
use crate::support::stall::{Stall, limit_resources};
use crate::support::{Project, Tool, wait_until};

const PROVIDER: &str = r#"provider["registry.terraform.io/hashicorp/aws"]"#;
const APPLY: &str = "tfwatch --grace 2s -- terraform apply -auto-approve";
/// The provider's polls back off to 10 s.
const POLL_WINDOW: u64 = 15;

fn placement_group(name: &str) -> String {
    format!(
        "resource \"aws_placement_group\" \"{name}\" {{\n name = \"{name}\"\n strategy = \"cluster\"\n}}\n"
    )
}

/// Puts `(type, name, id)` in the cloud and in the local state, which spares an apply.
fn seed(cloud: &Cloud, project: &Project, objects: &[(&str, &str, &str)]) {
    let mut instances = Vec::new();
    for &(kind, name, id) in objects {
        cloud.add(name);
        let version = u8::from(kind == "aws_security_group");
        instances.push((
            kind,
            name,
            json!({ "schema_version": version, "attributes": { "id": id, "name": name } }),
        ));
    }
    project.write("terraform.tfstate", &super::state(&instances));
}

#[test]
fn each_failing_create_gets_its_own_cause() {
    let cloud = Cloud::start();
    let config = format!(
        r#"resource "aws_security_group" "throttled" {{ name = "throttled" }}
           resource "aws_security_group" "fine" {{ name = "fine" }}
           resource "aws_launch_template" "failing" {{ name = "failing" }}
           resource "aws_key_pair" "expired" {{
             key_name   = "expired"
             public_key = "{SECRET}"
           }}
           output "id" {{ value = aws_security_group.throttled.id }}
           {}"#,
        placement_group("silent")
    );
    let project = cloud.project(Tool::TERRAFORM, &["aws"], &config);
    limit_resources(&project, "window = \"12s\"");

    let stall = Stall::of(&project, project.run(APPLY));

    let (throttled, failing) = ("aws_security_group.throttled", "aws_launch_template.failing");
    let (silent, expired) = ("aws_placement_group.silent", "aws_key_pair.expired");
    stall.assert_blockers(&[
        (throttled, "api_throttled"),
        (failing, "api_failing"),
        (silent, "api_unanswered"),
        (expired, "credentials"),
    ]);
    for (vertex, operation, status, code) in [
        (throttled, "EC2/CreateSecurityGroup", json!(503), json!("RequestLimitExceeded")),
        (failing, "EC2/CreateLaunchTemplate", json!(500), json!("InternalError")),
        (silent, "EC2/CreatePlacementGroup", json!(null), json!(null)),
        (expired, "EC2/ImportKeyPair", json!(400), json!("RequestExpired")),
    ] {
        stall.assert_api(vertex, json!({ "operation": operation, "status": status, "code": code }));
        stall.assert_api(
            vertex,
            json!({ "region": "eu-west-1", "account": "123456789012", "shared_with": [] }),
        );
    }
    let attempts = stall.blocker(throttled)["api"]["attempts"].as_u64().unwrap() as usize;
    assert!((2..=cloud.count(Fault::Throttled)).contains(&attempts), "{attempts}");
    stall.assert_next_step(throttled, "-parallelism=1");
    assert!(project.read("terraform.tfstate").contains("sg-fine"));
}

#[test]
fn an_unanswered_sts_call_inside_apply_ends_and_unlocks() {
    let (cloud, backend) = (Cloud::start(), Backend::start());
    let project = cloud.connect(Project::ready(Tool::TERRAFORM, &backend.block()), &["aws"]);
    project.write("group.tf", &placement_group("fine"));
    let sts = format!("sts = \"http://{}/aws", cloud.address);
    project.write("providers.tf", &project.read("providers.tf").replace(&sts, &format!("{sts}/silent")));
    project.write("tfwatch.toml", "[[rule]]\nmatch = \"provider[*\"\nwindow = \"10s\"\n");

    let stall = Stall::of(&project, project.run(APPLY));

    stall.assert_blockers(&[(PROVIDER, "api_unanswered")]);
    stall.assert_api(PROVIDER, json!({ "operation": "STS/GetCallerIdentity", "region": "eu-west-1" }));
    assert!(backend.stored().requests.contains(&"LOCK".into()) && !backend.is_locked());
}

#[test]
fn one_hanging_refresh_among_a_dozen_is_named_alone() {
    let cloud = Cloud::start();
    let names: Vec<_> =
        (0..12).map(|n| if n == 4 { "group4-silent".into() } else { format!("group{n}") }).collect();
    let config: String = names.iter().map(|name| placement_group(name)).collect();
    let project = cloud.project(Tool::TERRAFORM, &["aws"], &config);
    let objects: Vec<_> = names.iter().map(|name| ("aws_placement_group", &name[..], &name[..])).collect();
    seed(&cloud, &project, &objects);
    limit_resources(&project, "window = \"6s\"");

    let stall = Stall::of(&project, project.run("tfwatch --grace 2s -- terraform plan"));

    let vertex = "aws_placement_group.group4-silent";
    stall.assert_blockers(&[(vertex, "api_unanswered")]);
    stall.assert_api(vertex, json!({ "operation": "EC2/DescribePlacementGroups", "shared_with": [] }));
    stall.assert_next_step(vertex, "-refresh=false");
}

#[test]
fn a_delete_that_keeps_failing_is_stuck_and_unconfirmed() {
    let cloud = Cloud::start();
    let project = cloud.project(Tool::TERRAFORM, &["aws"], "");
    seed(&cloud, &project, &[("aws_security_group", "needed", "sg-needed")]);
    limit_resources(&project, "window = \"8s\"");

    let stall = Stall::of(&project, project.run(APPLY));

    let vertex = "aws_security_group.needed";
    stall.assert_blockers(&[(vertex, "api_failing")]);
    stall
        .assert_api(vertex, json!({ "operation": "EC2/DeleteSecurityGroup", "code": "DependencyViolation" }));
    let unconfirmed = &stall.record["unconfirmed"][0];
    assert_eq!((&unconfirmed["vertex"], &unconfirmed["action"]), (&json!(vertex), &json!("delete")));
    assert!(cloud.has("needed"));
}

#[test]
fn polls_that_never_end_are_stalled_after_the_busy_window() {
    let cloud = Cloud::start();
    let project = cloud.project(Tool::TERRAFORM, &["aws"], &placement_group("pending"));
    seed(&cloud, &project, &[("aws_placement_group", "pending-gone", "pending-gone")]);
    limit_resources(&project, &format!("window = \"{POLL_WINDOW}s\"\nbusy_window = \"4s\""));

    let stall = Stall::of(&project, project.run(&format!("{APPLY} -refresh=false")));

    let (create, delete) = ("aws_placement_group.pending", "aws_placement_group.pending-gone");
    stall.assert_blockers(&[(create, "api_polling"), (delete, "api_polling")]);
    stall.assert_api(create, json!({ "operation": "EC2/DescribePlacementGroups" }));
    stall.assert_next_step(delete, &format!("-target={delete}"));
    stall.assert_next_step(delete, &format!("state rm {delete}"));
    assert!(!cloud.has("pending-gone"));
}

#[test]
fn a_slow_create_is_left_alone_after_throttling_that_clears() {
    let cloud = Cloud::start();
    let project = cloud.project(Tool::TERRAFORM, &["aws"], &placement_group("throttled-pending"));
    limit_resources(&project, &format!("window = \"{POLL_WINDOW}s\""));

    let mut run = project.spawn(APPLY);
    wait_until("the create is throttled", || cloud.count(Fault::Throttled) >= 2 || !run.is_running());
    cloud.heal(Fault::Throttled);
    wait_until("three windows pass", || {
        cloud.lasted(Fault::Pending).as_secs() >= 3 * POLL_WINDOW || !run.is_running()
    });
    cloud.heal(Fault::Pending);

    run.finish().assert_code(0);
    assert_eq!(project.record()["interrupts"], json!([]));
}

#[test]
fn a_throttled_s3_backend_is_named_with_its_call() {
    let cloud = Cloud::start();
    let project = cloud.project(Tool::TERRAFORM, &[], &cloud.s3_backend("throttled"));

    let init = format!("terraform init -backend-config=secret_key={SECRET} -backend-config token={SECRET}");
    let stall = Stall::of(&project, project.run(&format!("tfwatch --stall 8s --grace 1s -- {init}")));

    stall.assert_blockers(&[("", "state_backend")]);
    stall.assert_api(
        "",
        json!({ "operation": "S3/ListObjectsV2", "region": "eu-west-1", "code": "SlowDown" }),
    );
}

#[test]
fn a_healthy_s3_backend_is_left_alone() {
    let cloud = Cloud::start();
    let config = cloud.s3_backend("bucket") + "resource \"terraform_data\" \"one\" {}";
    let project = cloud.project(Tool::TERRAFORM, &[], &config);

    project.run("tfwatch -- terraform init").assert_code(0);
    assert_eq!(project.run(APPLY).assert_code(0).stderr, "");

    assert!(cloud.has("bucket/app.tfstate"));
    assert_eq!(project.record()["blockers"], json!([]));
}
