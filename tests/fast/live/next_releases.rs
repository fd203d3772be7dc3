//! Traces without the lines that Terraform 1.16 and OpenTofu 1.13 drop, and with those that they add.

use tfwatch::process::Role;
use tfwatch::record::{Action, Cause};
use tfwatch::state::KillRisk;

use super::scene::{SHARED, Scene, TERRAFORM, process, settings};

const READ_STATE: &str = "[TRACE] readResourceInstanceState: reading state for a.b";

fn applying(planned: &str, vertex: &str) -> Scene {
    let mut scene = Scene::new("terraform apply");
    scene.log(&format!(
        "[TRACE] DiffTransformer starting\n[TRACE] DiffTransformer: found {planned} change for a.b "
    ));
    scene.walk("Apply").start(vertex).log(READ_STATE);
    scene
}

#[test]
fn a_hung_destroy_provisioner_is_a_delete() {
    for planned in ["Delete", "DeleteThenCreate", "CreateThenDelete"] {
        let mut scene = applying(planned, "a.b (destroy)");
        scene.log("[TRACE] applyProvisioners: provisioning a.b with \"local-exec\"").idle(1);
        assert_eq!(scene.record().blockers[0].action, Some(Action::Delete), "{planned}");
    }
}

#[test]
fn an_action_inside_its_resource_has_the_window_of_a_change() {
    let mut scene = applying("Update", "a.b");
    scene.log("[DEBUG] NodeApplyableResourceInstance: invoking before actions for a.b");
    assert_eq!(scene.idle(200).stalled_at(), Some(180));
    assert_eq!(scene.interrupt().watch.kill_risk(SHARED), KillRisk::Changes(vec!["a.b".into()]));
}

#[test]
fn a_cut_create_is_known_to_be_tainted() {
    let mut scene = applying("Create", "a.b");
    scene.log("[DEBUG] a.b: applying the planned Create change").idle(1).interrupt();
    scene.log("[TRACE] taintState: a.b encountered an error during creation, so it is now marked as tainted");
    let advice = &scene.finish("a.b").record().unconfirmed[0].next_steps[0];
    assert!(advice.sentence.starts_with("It is tainted"), "{advice:?}");
}

#[test]
fn a_hung_backend_is_ended_although_no_arguments_are_logged() {
    let mut scene = Scene::script(settings(), "tofu plan");
    let mut tofu = process(TERRAFORM, 1, "tofu -chdir=a plan", Role::Terraform);
    tofu.trace = Some(SHARED);
    tofu.variables.insert("TF_CLI_ARGS_plan".into(), "-lock=false".into());
    scene.processes.members.push(tofu);
    scene.log("[TRACE] Meta.Backend: instantiated backend of type *http.Backend\n[DEBUG] GET http://b/s");
    assert_eq!(scene.idle(70).stalled_at(), Some(60));
    assert_eq!(scene.record().blockers[0].cause, Cause::StateBackend);
    let risk = scene.interrupt().watch.kill_risk(SHARED);
    assert_eq!(risk, KillRisk::NothingUnsaved { lock_may_remain: false });
}
