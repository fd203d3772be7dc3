//! Links and wrapper scripts named `terraform`, with the real one or a version manager behind them.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::apply::{APPLY, HeldApply};
use crate::support::{Project, Tool};

const MISE: Tool = Tool("mise", "mise");
const ONE: &str = "resource \"terraform_data\" \"one\" {}";

/// Makes a directory with one kind of `terraform` in it for each name that `on_path` takes.
fn lay_out(project: &Project) {
    let real = project.tool.path().display().to_string();
    for (directory, script) in [
        ("exec", "#!/bin/sh\nexec tfwatch -- terraform \"$@\"\n".to_owned()),
        (
            "call",
            "#!/usr/bin/env bash\necho >>\"$HOME/calls\"\ntfwatch -- terraform \"$@\"\nexit\n".to_owned(),
        ),
        // tfenv is a bash script that ends by running the chosen version by its full path.
        ("tfenv", format!("#!/usr/bin/env bash\nexec {real} \"$@\"\n")),
    ] {
        project.write(&format!("../{directory}/terraform"), &script);
    }
    let links = format!(
        "cd ..; mkdir link real mise; mv bin/terraform real; ln -s ../bin/tfwatch link/terraform; ln -s {} mise/terraform",
        MISE.path().display()
    );
    project.run(&links).assert_code(0);
}

/// The start of a line that puts these of `lay_out`'s directories first on `PATH`.
fn on_path(project: &Project, directories: &str) -> String {
    let path: String =
        directories.split(' ').map(|it| format!("{}:", project.path("..").join(it).display())).collect();
    format!("export MISE_OFFLINE=1 PATH={path}$PATH;")
}

/// The runs started in this project. `status` also lists any that this user has in the temporary directory.
fn runs(project: &Project) -> Vec<Value> {
    let all: Vec<Value> =
        serde_json::from_str(&project.run("tfwatch status --json").assert_code(0).stdout).unwrap();
    all.into_iter().filter(|run| project.path("").starts_with(run["directory"].as_str().unwrap())).collect()
}

#[test]
fn every_chain_of_links_and_wrappers_supervises_once() {
    let project = Project::new(Tool::TERRAFORM, ONE);
    lay_out(&project);
    let chains = [
        ("link real", ""),
        ("link real", "tfwatch --"),
        ("link tfenv", ""),
        // With no version chosen, mise runs the first other terraform on PATH, which is the link.
        ("link mise real", ""),
        ("mise link real", ""),
        ("exec real", ""),
        ("exec real", "tfwatch --"),
        ("exec tfenv", ""),
        ("exec mise real", ""),
        ("call tfenv", ""),
        ("link exec call real", ""),
        ("exec real", "tfwatch -- env"),
    ];
    for (done, (chain, prefix)) in chains.into_iter().enumerate() {
        let line = format!("{} {prefix} terraform plan -detailed-exitcode", on_path(&project, chain));
        let finished = project.run(&line).assert_code(2);
        assert_eq!(finished.stdout.matches("1 to add").count(), 1, "{chain}: {finished:?}");
        assert_eq!(runs(&project).len(), done + 1, "{chain}");
        assert!(project.record()["timeline"].to_string().contains("terraform_data.one"), "{chain}");
    }
    assert_eq!(project.read("../home/calls"), "\n\n", "a wrapper that waits for tfwatch is not run again");
}

#[test]
fn a_stop_through_a_chain_is_one_interrupt() {
    for (chain, prefix) in [("link real", ""), ("link mise real", ""), ("exec tfenv", "tfwatch -- env")] {
        let apply = HeldApply::new();
        lay_out(&apply);
        let run = apply.start(&format!("{} exec {prefix} {APPLY}", on_path(&apply, chain)));
        run.signal(Signal::SIGTERM);
        run.finish().assert_code(143);
        apply.assert_stopped_cleanly("stopped", 143, "sigterm");
    }
}

#[test]
fn the_version_that_mise_chooses_is_the_one_that_runs() {
    let project = Project::new(Tool::TERRAFORM, ONE);
    lay_out(&project);
    let old = Tool::TERRAFORM_1_5.path();
    project.write("../home/.config/mise/config.toml", "[tools]\nterraform = \"1.5.7\"\n");
    let install = format!(
        "d=~/.local/share/mise/installs/terraform/1.5.7; mkdir -p $d/bin; ln -s {0} $d; ln -s {0} $d/bin",
        old.display()
    );
    project.run(&install).assert_code(0);
    project.run(&format!("{} terraform plan", on_path(&project, "link mise real"))).assert_code(0);
    assert_eq!(project.record()["versions"][0]["version"], "1.5.7");
}

#[test]
fn a_provisioners_terraform_goes_through_the_version_manager_again() {
    let config = "resource \"terraform_data\" \"one\" {\n provisioner \"local-exec\" { command = \"terraform -chdir=inner apply -auto-approve\" }\n}";
    let project = Project::new(Tool::TERRAFORM, config);
    project.write("inner/main.tf", ONE);
    lay_out(&project);
    project.run(&format!("{} {APPLY}", on_path(&project, "link tfenv"))).assert_code(0);
    assert!(project.has("inner/terraform.tfstate"));
    assert_eq!(runs(&project).len(), 1);
}

#[test]
fn a_link_or_wrapper_with_nothing_behind_it_is_not_found() {
    let project = Project::new(Tool::TERRAFORM, ONE);
    lay_out(&project);
    for chain in ["link", "exec", "call", "link exec"] {
        for command in ["terraform plan", "terraform version", "TFWATCH_DISABLE=1 terraform plan"] {
            let finished = project.run(&format!("{} {command}", on_path(&project, chain))).assert_code(127);
            assert_eq!(finished.stderr, "tfwatch: cannot run terraform: command not found\n");
        }
    }
}

#[test]
fn disabled_it_runs_the_command_and_reads_no_settings() {
    let project = Project::new(Tool::TERRAFORM, ONE);
    lay_out(&project);
    project.write("tfwatch.toml", "broken");
    for (chain, command) in [
        ("link real", "TFWATCH_DISABLE=1 terraform plan"),
        ("exec tfenv", "TFWATCH_DISABLE=true terraform plan"),
        ("real", "TFWATCH_DISABLE=1 tfwatch --stall 1s -- sh -c 'test -z \"$TF_LOG_PATH\"'"),
        ("link real", "terraform version"),
    ] {
        assert_eq!(project.run(&format!("{} {command}", on_path(&project, chain))).assert_code(0).stderr, "");
    }
    assert_eq!(runs(&project).len(), 0);
    project
        .run(&format!("{} TFWATCH_DISABLE=0 terraform plan", on_path(&project, "link real")))
        .assert_code(125);
}

#[test]
fn tofu_terragrunt_and_the_names_that_atlantis_uses_have_links_too() {
    let project = Project::new(Tool::TOFU, ONE);
    project.link("terragrunt", Tool::TERRAGRUNT.path());
    project.link("terraform1.5.7", Tool::TERRAFORM_1_5.path());
    project.write("terragrunt.hcl", "");
    let names = ["terraform1.5.7", "tofu", "terragrunt"];
    for (done, name) in names.into_iter().enumerate() {
        project.run(&format!("mkdir -p ../link; ln -s ../bin/tfwatch ../link/{name}")).assert_code(0);
        // Atlantis runs the full path that it has found.
        project.run(&format!("{} $(command -v {name}) plan", on_path(&project, "link"))).assert_code(0);
        let record = project.record();
        assert_eq!(record["command"], serde_json::json!([name, "plan"]));
        assert!(record["timeline"].to_string().contains("terraform_data.one"), "{record:#}");
        assert_eq!(runs(&project).len(), done + 1);
    }
}
