//! No secret that a run was given reaches its record, its notices or its hooks.

use crate::support::{Project, Tool};

/// Runs the line to a stall, and returns all that tfwatch said, stored and handed on.
#[track_caller]
fn all_that_tfwatch_tells(project: &Project, variables: &str, command: &str) -> String {
    let hook = "[hooks]\non_stall = [\"sh\", \"-c\", \"cat >hook.json\"]\n";
    project.write("../home/.config/tfwatch/config.toml", hook);
    let line =
        format!("rm -f *.tfstate; {variables} tfwatch --stall 3s --grace 2s --report run.json -- {command}");
    let run = project.run(&line).assert_code(124);
    let notices: String = run.stderr.lines().filter(|line| line.starts_with("tfwatch: ")).collect();
    let stored = project.run("cat ~/.local/state/tfwatch/*.json hook.json run.json; tfwatch report");
    notices + &stored.assert_code(0).stdout
}

#[test]
fn values_that_a_script_gives_its_terraform_and_passwords_in_keys_are_masked() {
    let config = r#"
    variable "one" {}
    variable "two" {}
    variable "three" {}
    variable "db" {}
    locals { urls = toset(["https://ann:planted-in-key@db.test/a"]) }
    resource "terraform_data" "held" {
      for_each = local.urls
      provisioner "local-exec" { command = "echo got '${var.one} ${var.two} ${var.three} ${var.db.password}' $API_TOKEN; sleep 500" }
    }
    resource "terraform_data" "waits" {
      for_each   = local.urls
      depends_on = [terraform_data.held]
    }"#;
    let project = Project::ready(Tool::TERRAFORM, config);
    project.write("db.auto.tfvars", "db = { password = \"in-a-file-planted\" }");
    for terraform in ["terraform".into(), Tool::TERRAFORM.path().display().to_string()] {
        project.write(
            "deploy",
            &format!(
                "#!/bin/sh\nexport TF_VAR_two=planted:two@x API_TOKEN=planted\n{terraform} apply -auto-approve -var three=planted-three\n"
            ),
        );
        let told = all_that_tfwatch_tells(&project, "TF_VAR_one=cGxhbnRlZA==", "./deploy");
        assert!(
            told.contains("got *** *** *** *** ***") && told.contains("https://ann:***@db.test/a"),
            "{told}"
        );
        assert!(!told.contains("planted") && !told.contains("cGxhbnRlZA"), "{told}");
        assert_eq!(
            project.run("find ~/.local/state -type f ! -name '*.log' -path '*/tfwatch/*/*'").stdout,
            ""
        );
    }
}

#[test]
fn a_variable_file_is_masked_however_it_is_named() {
    let config = r#"
    variable "db_password" {}
    resource "terraform_data" "held" {
      provisioner "local-exec" { command = "echo got ${var.db_password}; sleep 500" }
    }"#;
    let project = Project::ready(Tool::TERRAFORM, config);
    project.write("s.tfvars", "db_password = \"planted\"");
    let named = "TF_CLI_ARGS_apply=-var-file=s.tfvars";
    for (variables, command) in [
        (named, "terraform apply -auto-approve"),
        (named, "sh -c 'terraform apply -auto-approve; :'"),
        ("", "sh -c 'terraform apply -auto-approve -var-file=/dev/stdin <s.tfvars; :'"),
    ] {
        let told = all_that_tfwatch_tells(&project, variables, command);
        assert!(told.contains("got ***") && !told.contains("planted"), "{command}: {told}");
    }
}

#[test]
fn runner_commands_and_traced_arguments_are_not_kept() {
    let project = Project::new(Tool::TERRAFORM, "");
    project.write("../bin/db", "#!/bin/sh\nexec sleep 500\n");
    for (script, kept) in [
        ("echo ::add-mask::planted; db", "local_command"),
        ("echo ::add-mask::planted; echo using planted; db", "using ***"),
        ("set -x; db -pplanted", "+ db"),
    ] {
        project.write("deploy", &format!("#!/bin/bash\n{script}\n"));
        let told = all_that_tfwatch_tells(&project, "", "./deploy");
        assert!(told.contains(kept) && !told.contains("planted"), "{script}: {told}");
    }
}

#[test]
fn the_id_of_an_import_is_masked() {
    let project = Project::ready(Tool::TERRAFORM, r#"resource "random_password" "db" { length = 7 }"#);
    project.write("deploy", "#!/bin/sh\nterraform import random_password.db planted\n");
    // The second fails, as the password is there already.
    for command in ["terraform import random_password.db planted", "./deploy"] {
        project.run(&format!("tfwatch -- {command}"));
        let record = project.record().to_string();
        assert!(record.contains(command.split(' ').next().unwrap()), "{record}");
        assert!(!record.contains("planted"), "{record}");
    }
    assert!(project.read("terraform.tfstate").contains("planted"));
}
