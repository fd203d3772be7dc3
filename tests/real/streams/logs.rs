//! The trace reaches tfwatch from every Terraform, and reaches nobody else.

use crate::support::apply::{APPLY, HELD, HeldApply, blockers};
use crate::support::{Project, Tool};

const SHOW_VARIABLES: &str = r#"
data "external" "level" { program = ["sh", "-c", "echo \"{\\\"level\\\": \\\"$TF_LOG\\\"}\""] }
output "level" { value = "<${data.external.level.result.level}>" }
"#;

#[test]
fn providers_get_tf_log_as_the_user_wrote_it_or_not_at_all() {
    let project = Project::ready(Tool::TERRAFORM, SHOW_VARIABLES);
    for (line, level) in [
        ("tfwatch -- terraform plan", "<>"),
        ("tfwatch -- sh -c 'terraform plan'", "<>"),
        ("TF_LOG=DEBUG tfwatch -- terraform plan", "<DEBUG>"),
        ("tfwatch -- sh -c 'TF_LOG=debug terraform plan'", "<debug>"),
    ] {
        let run = project.run(&format!("{line} 2>/dev/null")).assert_code(0);
        assert!(run.stdout.contains(level), "{line}: {}", run.stdout);
        assert!(project.record()["timeline"].to_string().contains("data.external.level"), "{line}");
    }
}

#[test]
fn a_terraform_that_is_known_to_be_one_writes_its_trace_to_tf_log_path() {
    let config = r#"resource "terraform_data" "show" {
      provisioner "local-exec" { command = "grep -c 'starting visit' $TF_LOG_PATH && [ -z \"$TF_TEMP_LOG_PATH\" ]" }
    }"#;
    let project = Project::ready(Tool::TERRAFORM, config);
    project.run(&format!("tfwatch -- {APPLY} && rm *.tfstate && tfwatch -- sh -c '{APPLY}'")).assert_code(0);
}

#[test]
fn a_terraform_that_sets_its_own_log_is_seen_by_any_path() {
    let apply = HeldApply::with(Tool::TOFU, crate::support::apply::RESOURCES);
    let own = format!("TF_LOG=DEBUG TF_LOG_PATH=own.log {} apply -auto-approve", Tool::TOFU.path().display());
    apply.run(&format!("tfwatch --stall 3s -- env {own}")).assert_code(124);
    assert_eq!(blockers(&apply.record()), HELD);
    assert!(apply.read("own.log").contains("[DEBUG]") && !apply.read("own.log").contains("starting visit"));
}

#[test]
fn an_old_terraform_below_a_version_manager_is_seen() {
    let config = r#"resource "random_id" "held" {
      byte_length = 4
      provisioner "local-exec" { command = "sleep 500" }
    }"#;
    let project = Project::ready(Tool::TERRAFORM_0_13, config);
    project.write(
        "../bin/terraform",
        &format!("#!/bin/sh\nexec {} \"$@\"\n", Tool::TERRAFORM_0_13.path().display()),
    );
    for line in [APPLY.to_owned(), format!("sh -c '{APPLY}'")] {
        project.run(&format!("rm -f *.tfstate; tfwatch --stall 3s --grace 2s -- {line}")).assert_code(124);
        assert_eq!(blockers(&project.record()), [("random_id.held", "local_command")], "{line}");
    }
}

#[test]
fn another_users_terraform_prints_no_trace_into_a_scripts_output_as_root() {
    let project =
        Project::new(Tool::TERRAFORM, "variable \"password\" {}\noutput \"text\" { value = \"hello\" }");
    // The tools may lie in a home that only root can enter.
    let setup = format!("chmod 755 ..; chmod 777 . ../home; cp {} tf", Tool::TERRAFORM.path().display());
    project.run(&setup).assert_code(0);
    for become_nobody in ["setpriv --reuid=nobody --regid=nogroup --clear-groups", "sudo -E -u nobody"] {
        let plan = format!("{become_nobody} ./tf plan -no-color -var password=hunter2");
        project
            .write("deploy", &format!("#!/bin/sh\n{plan} >file 2>&1\necho \"$({plan} 2>&1)\"\ncat file\n"));
        let [bare, supervised] = ["", "tfwatch --"].map(|prefix| project.run(&format!("{prefix} ./deploy")));
        assert_eq!(bare.stdout.matches("+ text = \"hello\"").count(), 2, "{bare:?}");
        assert_eq!(supervised, bare);
    }
}

#[test]
fn another_users_terraform_prints_no_trace_into_a_provisioners_or_data_sources_output_as_root() {
    let project = Project::new(Tool::TERRAFORM, "module \"outer\" { source = \"./outer\" }");
    project.write("inner/main.tf", "variable \"password\" {}\noutput \"text\" { value = \"hello\" }");
    let plan = "sudo -E -u nobody ./tf -chdir=inner plan -no-color -var password=hunter2";
    project.write("nested", &format!("#!/bin/sh\n{plan} >seen 2>&1\necho {{}}\n"));
    let setup = format!("chmod 755 ..; chmod 777 inner ../home; cp {} tf", Tool::TERRAFORM.path().display());
    project.run(&setup).assert_code(0);
    for runs_it in [
        "resource \"terraform_data\" \"a\" {\nprovisioner \"local-exec\" { command = \"./nested\" }\n}",
        "data \"external\" \"a\" { program = [\"./nested\"] }",
    ] {
        project.write("outer/main.tf", runs_it);
        project.run("terraform init").assert_code(0);
        let [bare, direct, in_script] = ["", "tfwatch --", "tfwatch -- env"].map(|prefix| {
            project.run(&format!("rm -f seen *.tfstate; {prefix} {APPLY}")).assert_code(0);
            project.read("seen")
        });
        assert!(bare.contains("+ text = \"hello\""), "{bare}");
        assert_eq!([&direct, &in_script], [&bare; 2]);
    }
}
