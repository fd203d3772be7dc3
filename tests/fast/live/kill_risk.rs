//! What force would put at risk. Being wrongly safe loses state.

use tfwatch::state::KillRisk;

use super::scene::{SHARED, Scene};

#[test]
fn exposure_is_never_wrongly_safe() {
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
        ("state push s", |s| s.log(BACKEND), KillRisk::Unsure),
        ("state rm a.b", |s| s.log(BACKEND), KillRisk::Unsure),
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
