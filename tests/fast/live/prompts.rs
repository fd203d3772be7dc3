//! When something that reads the terminal pauses the clock.

use tfwatch::live::{Attention, Stream};
use tfwatch::process::details::TerminalReader::{Keys, Line};
use tfwatch::process::details::{TerminalReader, TerminalUse};
use tfwatch::record::Cause;

use super::scene::{Act, Scene, TERRAFORM, settings};

const WRAPPER: i32 = 1;
const COMMAND: i32 = 200;

/// Terraform below a wrapper, with the terminal seeming to be read.
fn wrapped(wrapper: &str) -> Scene {
    let mut scene = Scene::script(settings(), wrapper);
    scene.add(WRAPPER, 0, wrapper).launch(TERRAFORM, WRAPPER, "terraform apply").attention =
        Attention::Prompt;
    scene
}

fn inherits(scene: &mut Scene, pid: i32, reader: Option<TerminalReader>) -> &mut Scene {
    scene.details(pid).terminal = Some(TerminalUse { is_deliberate: false, reader });
    scene
}

fn opens(scene: &mut Scene, pid: i32, reader: Option<TerminalReader>) -> &mut Scene {
    scene.details(pid).terminal = Some(TerminalUse { is_deliberate: true, reader });
    scene
}

fn hang(scene: &mut Scene) -> &mut Scene {
    scene.provision("a.b", COMMAND, "ssh bastion")
}

/// Gives this process a terminal other than its parent's.
fn relay(scene: &mut Scene, pid: i32) -> &mut Scene {
    let parent = scene.process(pid).parent;
    scene.process(parent).terminal = 1;
    scene.process(pid).terminal = 2;
    opens(scene, parent, Some(Keys))
}

#[test]
fn only_a_program_that_work_waits_for_pauses_the_clock() {
    const ASKS: &str = "[DEBUG] command: asking for input: \"var.x\"";
    let cases: &[(&str, Act, bool)] = &[
        ("Terraform's own question", |s| inherits(s.log(ASKS), TERRAFORM, Some(Line)), true),
        ("the same, answered through a wrapper", |s| inherits(s.log(ASKS), WRAPPER, Some(Line)), true),
        ("the same, on a pipe", |s| inherits(s.log(ASKS).print("Applying: "), WRAPPER, None), false),
        ("a command that reads", |s| opens(hang(s), COMMAND, Some(Line)), true),
        ("a command that waits in select", |s| opens(hang(s).print("Code: "), COMMAND, None), true),
        (
            "a command that asks below a relay",
            |s| opens(relay(hang(s), TERRAFORM), COMMAND, Some(Line)),
            true,
        ),
        ("an unfinished line", |s| inherits(hang(s).print("Applying: "), COMMAND, None), false),
        ("a relay above Terraform", |s| relay(hang(s), TERRAFORM), false),
        ("a relay in a command", |s| relay(hang(s).add(201, COMMAND, "sleep 9"), 201), false),
        ("a wrapper that reads keys", |s| inherits(hang(s), WRAPPER, Some(Line)), false),
    ];
    for (what, begin, pauses) in cases {
        let stalled_at = begin(&mut wrapped("./deploy")).idle(400).stalled_at();
        assert_eq!(stalled_at.is_none(), *pauses, "{what}");
    }
}

#[test]
fn with_no_terraform_a_question_pauses_unless_nothing_could_read_it() {
    for (leaf, pauses) in [("bash ask.sh", true), ("sleep 600", false)] {
        let mut scene = Scene::script(settings(), "./deploy");
        scene.add(WRAPPER, 0, "sh deploy").add(2, WRAPPER, leaf).print("Continue? ").attention =
            Attention::Prompt;
        inherits(inherits(&mut scene, WRAPPER, None), 2, None);
        assert_eq!(scene.idle(400).stalled_at().is_none(), pauses, "{leaf}");
    }
}

#[test]
fn the_clock_stands_still_for_a_person() {
    for (attention, notice_times) in
        [(Attention::Prompt, &[][..]), (Attention::DetachedPrompt, &[21, 1811, 3611]), (Attention::Held, &[])]
    {
        let mut scene = Scene::new("terraform apply");
        opens(hang(&mut scene).idle(10).print("Passphrase: "), COMMAND, Some(Line)).attention = attention;
        scene.idle(4000).attention = Attention::NotNeeded;
        let times: Vec<_> = scene.notices.iter().map(|(second, _)| *second).collect();
        assert_eq!(times, notice_times, "{attention:?}");
        assert_eq!(scene.idle(180).stalled_at(), Some(4180), "{attention:?}");
    }
}

#[test]
fn a_question_behind_a_spinner_gets_one_notice_that_names_the_program() {
    let mut scene = wrapped("./deploy");
    opens(hang(&mut scene).print("Passphrase: "), COMMAND, Some(Line))
        .play(400, |s| _ = s.print("\r| applying"));
    let [(at, notice)] = &scene.notices[..] else { panic!("{:?}", scene.notices) };
    assert!(*at <= 20 && notice.starts_with("ssh (pid 200) has waited"), "{at}: {notice}");
    let prompt = scene.record().blockers.pop().unwrap();
    assert_eq!((prompt.cause, prompt.process.unwrap().pid), (Cause::Prompt, Some(COMMAND)));
}

#[test]
fn a_question_that_has_just_been_answered_is_not_hidden() {
    let mut scene = wrapped("./deploy");
    opens(hang(&mut scene).print("Passphrase: "), COMMAND, Some(Line)).idle(400).print("\r\n").idle(1);
    assert_eq!(scene.notices, []);
}

#[test]
fn terraforms_own_question_gets_a_notice_only_if_it_went_to_a_file() {
    for unseen in [vec![], vec![Stream::Stdout]] {
        let mut scene = wrapped("./deploy");
        scene.watch = scene.watch.with_unseen_streams(unseen.clone());
        scene.log("[DEBUG] command: asking for input: \"var.x\"").print("  Enter a value: ");
        assert_eq!(inherits(&mut scene, TERRAFORM, Some(Line)).idle(400).notices.len(), unseen.len());
    }
}

#[test]
fn a_terraform_that_cannot_be_seen_below_a_relay_is_not_said_to_ask() {
    let mut scene = wrapped("sudo terraform apply");
    inherits(relay(&mut scene, TERRAFORM), TERRAFORM, None).process(TERRAFORM).trace = None;
    assert!(matches!(&scene.idle(400).notices[..], [(_, notice)] if notice.starts_with("cannot see")));
}
