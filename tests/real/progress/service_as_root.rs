//! A service's progress reaches systemd, and its result can be had after it has ended.

use super::STACK;
use crate::support::systemd::UserManager;
use crate::support::{Project, Tool, wait_until};

#[test]
fn systemd_shows_the_progress_and_an_ended_service_keeps_its_output_and_code() {
    let (project, manager) = (Project::ready(Tool::TERRAFORM, STACK), UserManager::start());
    let run = |command: &str| project.run(&format!("{} {command}", manager.enter));
    run("systemctl --user import-environment TEST_PROJECT").assert_code(0);
    let started = run("tfwatch start -- sh -c 'terraform apply -auto-approve; exit 3'").assert_code(0);
    let status = format!("systemctl --user status --full tfwatch-{}", started.stdout.trim());
    wait_until("systemd shows the progress", || {
        run(&status).stdout.contains("0 of 3 changes done; terraform_data.gate: creating")
    });
    let follower = project.spawn("tfwatch logs --follow");
    follower.wait_for("terraform_data.gate: Creating");
    project.write("open", "");
    project.run("tfwatch wait").assert_code(3);
    for shown in [follower.finish().assert_code(0), project.run("tfwatch attach").assert_code(3)] {
        assert_eq!(shown.stdout.matches("Apply complete").count(), 1, "{shown:?}");
    }
}
