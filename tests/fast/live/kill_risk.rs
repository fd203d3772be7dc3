//! What force would put at risk. Being wrongly safe loses state.

use tfwatch::state::KillRisk;

use super::scene::{SHARED, Scene};

#[test]
fn a_kill_is_safe_only_on_positive_evidence() {
    const BACKEND: &str =
        "[TRACE] Meta.Backend: instantiated backend of type *http.Backend\n[DEBUG] GET http://b/s";
    const SAVE: &str = "[DEBUG] states/remote: state read serial is: 1; serial is: 1";
    const STOP: &str = "[TRACE] backend/local: waiting for the running operation to stop";
    let safe = |lock_may_remain| KillRisk::NothingUnsaved { lock_may_remain };
    type Act = fn(&mut Scene) -> &mut Scene;
    let cases: &[(&str, Act, KillRisk)] = &[
        ("apply", |s| s.refresh("a.b"), KillRisk::Reads),
        ("apply", |s| s.refresh("a.b").log(SAVE), KillRisk::StateWrite),
        ("apply", |s| s.refresh("a.b").log(SAVE).log(STOP), KillRisk::Reads),
        ("apply", |s| s.create("a.b").refresh("a.c"), KillRisk::Changes(vec!["a.b".into()])),
        (
            "apply",
            |s| s.walk("Apply").start("a.b").log("[TRACE] readDiff: Read Update change from plan for a.b"),
            KillRisk::Changes(vec!["a.b".into()]),
        ),
        ("apply", |s| s.create("a.b").finish("a.b"), KillRisk::Unsure),
        (
            "apply",
            |s| s.create("a.b").finish("a.b").log(SAVE).log("[DEBUG] GET http://b/s"),
            KillRisk::StateWrite,
        ),
        (
            "apply",
            |s| {
                s.log("[DEBUG] LOCK http://b/s")
                    .create("a.b")
                    .finish("a.b")
                    .log(SAVE)
                    .log("[DEBUG] UNLOCK http://b/s")
            },
            safe(true),
        ),
        (
            "apply",
            |s| s.create("a.b").finish("a.b").launch(101, 1, "terraform plan").refresh("a.c").idle(1),
            KillRisk::Unsure,
        ),
        ("plan", |s| s.log("[DEBUG] LOCK http://b/s").log("[DEBUG] GET http://b/s"), safe(true)),
        ("init", |s| s.log(BACKEND), safe(false)),
        ("init", |s| s.log("[DEBUG] Module installer: begin m"), safe(false)),
        ("init", |s| s.log("[INFO]  backendMigrateState: need to migrate").log(BACKEND), KillRisk::Unsure),
        ("state pull", |s| s.log(BACKEND), safe(false)),
        ("state push s", |s| s.log(BACKEND), safe(true)),
        ("state rm a.b", |s| s.log(BACKEND).log("[DEBUG] LOCK http://b/s"), safe(true)),
        ("state rm a.b", |s| s.log(BACKEND).log("[DEBUG] POST http://b/s/lock"), safe(true)),
        ("state rm a.b", |s| s.log(BACKEND).log("[DEBUG] POST http://b/s?ID=1"), KillRisk::StateWrite),
        ("state rm a.b", |s| s.log(BACKEND).log(SAVE).log("[DEBUG] UNLOCK http://b/s"), safe(true)),
        (
            "state rm a.b",
            |s| s.log(BACKEND).log("[DEBUG] a later release's word for a save"),
            KillRisk::Unsure,
        ),
        (
            "state rm a.b",
            |s| s.log("[TRACE] Meta.Backend: instantiated backend of type *gcs.Backend"),
            KillRisk::Unsure,
        ),
        // Nothing shows what it is doing: it may be encrypting state.
        ("apply", |s| s, KillRisk::Unsure),
        (
            "apply",
            |s| s.refresh("a.b").finish("a.b").walk("Apply").start("output.o").finish("output.o"),
            KillRisk::Unsure,
        ),
        ("apply", |s| s.walk("Apply").log(BACKEND), KillRisk::Unsure),
        ("refresh", |s| s.refresh("a.b").finish("a.b").log(BACKEND), KillRisk::Unsure),
        ("plan", |s| s.refresh("a.b").finish("a.b"), KillRisk::Unsure),
        ("apply", |s| s.log(BACKEND).log("[DEBUG] POST https://login.test/token"), safe(false)),
        (
            "apply",
            |s| s.refresh("a.b").finish("a.b").log("[DEBUG] command: asking for input: \"Do you want to?\""),
            safe(false),
        ),
        (
            "plan",
            |s| s.log("[DEBUG] LOCK http://b/s").refresh("data.terraform_remote_state.a"),
            KillRisk::OwnRead { lock_may_remain: true },
        ),
        // Terraform 1.16 logs nothing between reading a resource's state and running its actions.
        (
            "apply",
            |s| {
                s.log("[TRACE] DiffTransformer: found Update change for a.b ")
                    .walk("Apply")
                    .start("a.b")
                    .idle(2)
            },
            KillRisk::Changes(vec!["a.b".into()]),
        ),
        ("apply", |s| s.walk("Apply").start("a.b").idle(2), KillRisk::Unsure),
        ("import a.b id", |s| s.refresh("a.b").finish("a.b"), KillRisk::Unsure),
        ("test", |s| s.refresh("a.b"), KillRisk::Unsure),
        ("something-new", |s| s.log(BACKEND), KillRisk::Unsure),
    ];
    for (index, (arguments, act, kill_risk)) in cases.iter().enumerate() {
        let mut scene = Scene::new(&format!("terraform {arguments}"));
        assert_eq!(
            act(&mut scene).interrupt().watch.kill_risk(SHARED),
            *kill_risk,
            "case {index}: {arguments}"
        );
    }
}
