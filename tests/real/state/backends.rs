//! Hangs in a backend that look like a write of state, and are none.

use crate::support::backend::Backend;
use crate::support::{Project, Tool};

const WATCHED: &str = "tfwatch --stall 3s --grace 1s --";
const ONE: &str = "resource \"terraform_data\" \"a\" {}\n";

/// Removes a resource from state while the backend is silent on `method`, and returns the cause.
fn hung_edit(tool: Tool, method: &'static str) -> (Backend, String) {
    let backend = Backend::start();
    let project = Project::ready(tool, &(backend.block() + ONE));
    project.run(&format!("{} apply -auto-approve", tool.1)).assert_code(0);
    backend.stored().silent = vec![method];
    project.run(&format!("{WATCHED} {} state rm terraform_data.a", tool.1)).assert_code(124);
    project.assert_no_process_left();
    let cause = project.record()["blockers"][0]["cause"].as_str().unwrap().to_owned();
    (backend, cause)
}

#[test]
fn state_rm_on_a_hung_lock_read_or_unlock_stalls_and_ends() {
    for (tool, method, cause, left) in [
        (Tool::TERRAFORM, "LOCK", "state_lock", 1),
        (Tool::TERRAFORM, "GET", "state_backend", 1),
        (Tool::TERRAFORM, "UNLOCK", "state_backend", 0),
        (Tool::TOFU, "GET", "state_backend", 1),
    ] {
        let (backend, found) = hung_edit(tool, method);
        assert_eq!((found.as_str(), backend.resources().len()), (cause, left), "{tool:?} {method}");
    }
}

/// GitLab's backend takes its lock with POST.
#[test]
fn a_lock_taken_with_another_method_is_no_write() {
    let backend = Backend::start();
    let block = backend.block().replace("\n }", "\n lock_method = \"PUT\"\n }");
    let project = Project::ready(Tool::TERRAFORM, &(block + ONE));
    backend.stored().silent = vec!["PUT"];
    for command in ["state rm terraform_data.a", "apply -auto-approve"] {
        project.run(&format!("{WATCHED} terraform {command}")).assert_code(124);
        assert_eq!(project.record()["blockers"][0]["cause"], "state_lock", "{command}");
    }
}

#[test]
fn the_sign_in_of_the_azurerm_backend_is_no_write() {
    let sign_in = Backend::start();
    sign_in.stored().silent = vec!["GET", "POST", "CONNECT"];
    let config = r#"terraform {
  backend "azurerm" {
    storage_account_name = "account"
    container_name       = "states"
    key                  = "a.tfstate"
    use_azuread_auth     = true
    tenant_id            = "00000000-0000-0000-0000-000000000001"
    client_id            = "00000000-0000-0000-0000-000000000002"
    client_secret        = "invented"
  }
}"#;
    let mut project = Project::new(Tool::TERRAFORM, config);
    project.env.insert("HTTPS_PROXY".into(), format!("http://{}", sign_in.address()));
    project.run(&format!("{WATCHED} terraform init")).assert_code(124);
    assert_eq!(sign_in.stored().requests[0], "CONNECT");
    assert_eq!(project.record()["blockers"][0]["cause"], "state_backend");
    project.assert_no_process_left();
}
