//! What a record says was running, why, and what to type next.

use jiff::Timestamp;
use tfwatch::live::Attention;
use tfwatch::process::Role;
use tfwatch::record::{Action, Advice, Blocker, Outcome, ProcessState, Record};

use super::scene::{SHARED, Scene, TERRAFORM, process, settings};

fn commands(steps: &[Advice]) -> Vec<&str> {
    steps.iter().filter_map(|step| step.command.as_deref()).collect()
}

#[test]
fn queued_instances_and_their_parent_are_not_blockers() {
    let mut scene = Scene::new("terraform plan -parallelism=2");
    scene
        .walk("Plan")
        .start("a.b (expand)")
        .log("[TRACE] vertex \"a.b (expand)\": entering dynamic subgraph");
    for index in 0..40 {
        scene.start(&format!("a.b[{index}]"));
    }
    scene.log("[TRACE] NodeAbstractResourceInstance.refresh for a.b[7]\n[TRACE] NodeAbstractResourceInstance.refresh for a.b[31]");
    scene
        .waits("root", "output.far (expand)")
        .waits("output.far (expand)", "c.near")
        .waits("c.near", "a.b (expand)");
    assert_eq!(scene.idle(10).blockers(), ["a.b[7] ProviderSilent", "a.b[31] ProviderSilent"]);
    assert_eq!(scene.record().blockers[1].waiting, ["c.near", "output.far"]);
}

#[test]
fn a_vertex_that_logs_nothing_and_a_cycle_are_named() {
    let close = r#"provider["x/y/aws"] (close)"#;
    let mut scene = Scene::new("terraform plan");
    assert_eq!(scene.walk("Plan").start(close).idle(2).blockers(), [format!("{close} ProviderSilent")]);
    scene.finish(close).waits("a.x", "a.y").waits("a.y", "a.x").waits("a.z", "a.x");
    assert_eq!(scene.idle(2).blockers(), ["a.x GraphCycle", "a.y GraphCycle"]);
}

#[test]
fn each_command_is_tied_to_its_own_vertex() {
    let mut scene = Scene::new("terraform apply");
    scene.print("a.one (local-exec): Executing: [\"/bin/sh\" \"-c\" \"helm install --set pw=hunter2\"]\n");
    scene.provision("a.one", 201, "helm install --set pw=hunter2").provision(
        "a.two",
        200,
        "/bin/sh -c other",
    );
    scene.processes.members.push(process(202, 200, "/bin/sleep 9", Role::Other));
    let record = scene.print("a.two (local-exec): waiting\n").idle(2).record();
    let programs: Vec<_> = record.blockers.iter().map(|blocker| blocker.process.clone().unwrap()).collect();
    assert_eq!((&*programs[0].name, programs[0].pid), ("helm", Some(201)));
    assert_eq!((&*programs[1].name, programs[1].last_output.as_deref()), ("sleep", Some("waiting")));
    assert!(!serde_json::to_string(&record).unwrap().contains("hunter2"));
}

#[test]
fn a_stopped_provider_is_named_even_in_a_sleep() {
    let mut scene = Scene::new("terraform apply");
    scene
        .create("time_sleep.t")
        .spawn(300, "terraform-provider-time_v0.14.0", Role::Provider)
        .process(300)
        .state = ProcessState::Stopped;
    assert_eq!(scene.idle(200).stalled_at(), Some(180));
    let process = scene.record().blockers[0].process.clone().unwrap();
    assert_eq!((process.pid, process.state), (Some(300), Some(ProcessState::Stopped)));
}

#[test]
fn the_lock_is_learnt_after_the_interrupt() {
    let mut scene = Scene::new("tofu -chdir=envs/prod plan -var-file=p.tfvars");
    scene.log("[DEBUG] LOCK https://me:hunter2@b/s?token=hunter2").idle(60).interrupt();
    scene.print("│ Error: Error acquiring the state lock\n│ Lock Info:\n│   ID:        7d1c\n│   Who:       ci@7\n│   Created:   2027-01-01 22:01:30.123 +0000 UTC\n");
    let blocker = scene.record().blockers.remove(0);
    assert!(
        blocker.next_steps[0].sentence.starts_with("ci@7 has held the lock for 2h"),
        "{:?}",
        blocker.next_steps
    );
    assert_eq!(
        commands(&blocker.next_steps),
        [
            "tofu -chdir=envs/prod plan -var-file=p.tfvars -lock-timeout=60s",
            "tofu -chdir=envs/prod force-unlock -var-file=p.tfvars 7d1c"
        ]
    );
    assert!(!format!("{blocker:?}{:?}", scene.notices).contains("hunter2"));
}

#[test]
fn a_cut_change_gets_the_line_for_what_became_of_it() {
    let address = r#"a.b["it's $x"]"#;
    let quoted = r#"'a.b["it'\''s $x"]'"#;
    let tainted = format!(
        "[TRACE] maybeTainted: {address} encountered an error during creation, so it is now marked as tainted"
    );
    let removed = format!(
        "[TRACE] NodeAbstractResourceInstance.writeResourceInstanceState: removing state object for {address}"
    );
    for (suffix, action, after, line) in [
        ("", Action::Create, &tainted, format!("(cd db && terragrunt run -- untaint {quoted})")),
        ("", Action::Create, &removed, format!("(cd db && terragrunt import {quoted} ID)")),
        (" (destroy)", Action::Delete, &removed, format!("(cd db && terragrunt import {quoted} ID)")),
    ] {
        let mut scene = Scene::script(settings(), "terragrunt apply");
        let vertex = format!("{address}{suffix}");
        scene.unit(TERRAFORM, "/work/db").walk("Apply").start(&vertex).start("a.queued");
        scene.log(&format!("[DEBUG] {address}: applying the planned {action:?} change"));
        assert_eq!(scene.record().unconfirmed, []);
        let record = scene.interrupt().log(after).finish(&vertex).idle(1).record();
        let [cut] = &record.unconfirmed[..] else { panic!("{record:?}") };
        assert_eq!((&*cut.vertex, cut.action, cut.unit.as_deref()), (address, action, Some("/work/db")));
        assert_eq!(commands(&cut.next_steps), [line]);
    }
}

#[test]
fn terraforms_that_share_a_trace_keep_each_others_work() {
    let mut scene = Scene::new("terraform apply");
    scene.create("a.b").launch(101, 1, "terraform apply").refresh("a.b").finish("a.b").idle(1);
    scene.processes.members.pop();
    assert_eq!(scene.idle(200).stalled_at(), Some(182));
    assert_eq!(scene.record().blockers[0].action, Some(Action::Create));
    scene.processes.members.clear();
    assert_eq!(scene.idle(3).blockers(), ["- LocalCommand"]);
}

#[test]
fn a_prompt_shows_while_the_clock_is_paused() {
    let mut scene = Scene::new("terraform apply");
    scene.attention = Attention::DetachedPrompt;
    scene.log("[DEBUG] command: asking for input: \"\\nDo you want to perform these actions?\"").idle(5);
    assert_eq!(scene.blockers(), ["- Prompt"]);
}

#[test]
fn only_terraforms_own_words_are_an_interrupt() {
    let words = |prefix: &str| {
        format!(
            "{prefix}Interrupt received.\n{prefix}Please wait for Terraform to exit or data loss may occur.\n"
        )
    };
    let json = format!("{{\"@level\":\"info\",\"@message\":{:?},\"type\":\"log\"}}\n", words(""));
    for (command, text, is_interrupt) in [
        ("apply", words(""), true),
        ("apply", words("12:00:00.000 STDOUT terraform: "), true),
        ("apply", json, true),
        ("apply", words("a.b (local-exec): "), false),
        ("apply", words("        "), false),
        ("apply", words("12:00:00.000 STDOUT terraform:       "), false),
        ("apply", "Interrupt received.\nby a script\n".into(), false),
        ("output -raw log", words(""), false),
    ] {
        let mut scene = Scene::new(&format!("terraform {command}"));
        assert_eq!(scene.print(&text).watch.interrupt_in_output(), is_interrupt, "{text}");
    }
    let mut scene = Scene::new("terraform apply");
    scene.log(
        "[WARN]  provider.terraform-provider-x_v1: terraform: Stop called, initiating interrupt sequence",
    );
    assert_eq!(scene.watch.interrupts_in_trace(SHARED), 0);
    scene.log("[WARN]  tofu: Stop called, initiating interrupt sequence");
    assert_eq!(scene.watch.interrupts_in_trace(SHARED), 1);
}

#[test]
fn the_timeline_links_each_span_to_the_one_that_let_it_start() {
    let mut scene = Scene::new("terraform apply");
    scene.create("a.quick").create("a.slow").idle(1).finish("a.quick").idle(4).finish("a.slow");
    scene.start("local.between").finish("local.between").create("a.last");
    let spans: Vec<_> = scene
        .watch
        .timeline()
        .into_iter()
        .map(|span| (span.vertex, span.start_ms, span.end_ms, span.after))
        .collect();
    assert_eq!(
        spans,
        [
            ("a.quick".into(), 0, Some(1000), None),
            ("a.slow".into(), 0, Some(5000), None),
            ("a.last".to_owned(), 5000, None, Some(1))
        ]
    );
}

#[test]
fn a_run_that_fails_on_the_lock_names_its_holder() {
    let mut scene = Scene::new("terraform plan");
    scene.idle(1).print(
        "│ Error: Error acquiring the state lock\n│ Lock Info:\n│   ID:        7d1c\n│   Who:       ci@7\n",
    );
    let mut record = Record { outcome: Outcome::Failed, ..scene.record() };
    scene.watch.conclude(&mut record);
    assert_eq!(record.notes, ["The state lock was held by ci@7. Its id is 7d1c."]);
}

#[test]
fn a_run_is_named_by_its_stuck_work_before_its_busy_work() {
    let blocker =
        |busy, second| Blocker { busy, since: Timestamp::from_second(second).ok(), ..Blocker::default() };
    let record = Record {
        blockers: vec![blocker(true, 1), blocker(false, 3), blocker(false, 2)],
        ..Record::default()
    };
    assert_eq!(record.main_blocker(), record.blockers.last());
}
