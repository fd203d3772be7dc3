//! In a live run, each line of output reaches the Terraform that printed it.

use tfwatch::record::{Outcome, Record};
use tfwatch::state::Origin;

use crate::live::scene::{Scene, settings};

const ERROR: &str = "╷\n│ Error: quota\n│ \n│   with a.b,\n╵\n";

fn failed(scene: &Scene) -> Record {
    let mut record = Record { outcome: Outcome::Failed, ..scene.record() };
    scene.watch.conclude(&mut record);
    record
}

fn errors(scene: &Scene) -> Vec<String> {
    let errors = failed(scene).errors.into_iter();
    errors
        .map(|it| format!("{} {} {}", it.unit.unwrap_or_default(), it.vertex.unwrap_or_default(), it.summary))
        .collect()
}

fn in_unit(unit: &str, text: &str) -> Vec<String> {
    text.lines().map(|line| format!("10:00:00.000 STDERR [{unit}] terraform: {line}\n")).collect()
}

#[test]
fn interleaved_errors_reach_their_units_after_those_have_exited() {
    let mut scene = Scene::script(settings(), "terragrunt run --all apply");
    for (pid, unit) in [(10, "/live/db"), (11, "/live/app"), (12, "/live/net")] {
        scene.unit(pid, unit).create("a.b").log("[TRACE] vertex \"a.b\": visit complete, with errors");
    }
    scene.idle(1).processes.members.clear();
    scene.idle(3);
    for (db, app) in in_unit("db", ERROR).iter().zip(in_unit("app", &ERROR.replace("quota", "denied"))) {
        scene.print(db).print(&app);
    }
    // Terragrunt then repeats what failed.
    scene.print("10:00:00.000 ERROR  [db] terraform invocation failed in ./db stderr=\n").print(ERROR);
    assert_eq!(errors(&scene), ["/live/db a.b quota", "/live/app a.b denied"]);
}

#[test]
fn an_error_goes_to_the_terraform_that_failed_though_a_later_one_has_started() {
    let mut scene = Scene::script(settings(), "./deploy");
    scene.unit(10, "first").create("a.b").log("[TRACE] vertex \"a.b\": visit complete, with errors");
    scene.unit(11, "second").print(ERROR);
    assert_eq!(errors(&scene), ["first a.b quota"]);
}

#[test]
fn an_error_that_could_be_any_of_several_is_given_to_none() {
    let mut scene = Scene::script(settings(), "./deploy");
    scene.unit(10, "first").unit(11, "second").idle(1).print(ERROR);
    assert_eq!(errors(&scene), [" a.b quota"]);
}

#[test]
fn a_scripts_own_error_is_not_that_of_a_terraform_that_succeeded() {
    let mut scene = Scene::script(settings(), "./deploy");
    scene
        .unit(10, "first")
        .print("Apply complete! Resources: 0 added, 0 changed, 0 destroyed.\nError: no tests\n");
    assert_eq!(errors(&scene), ["  no tests"]);
}

#[test]
fn the_rest_of_an_error_follows_it_when_older_traces_have_been_set_aside() {
    let mut scene = Scene::script(settings(), "./deploy");
    scene.unit(10, "old").idle(1).processes.members.clear();
    scene.trace = scene.watch.add_trace(Origin { unit: Some("new".into()), ..Origin::default() });
    scene
        .launch(11, 1, "terraform apply")
        .idle(3)
        .print("╷\n│ Error: quota\n")
        .idle(120)
        .print("│   with a.b,\n╵\n");
    assert_eq!(errors(&scene), ["new a.b quota"]);
}

#[test]
fn work_that_no_trace_has_is_known_while_its_lines_go_on() {
    let mut scene = Scene::new("terraform apply");
    scene.create("a.seen").idle(1);
    scene.print("a.seen: Still creating... [10s elapsed]\na.unseen: Still creating... [20m0s elapsed]\n");
    let unseen = |scene: &Scene| -> Vec<_> {
        let work = scene.watch.unseen_work(scene.now());
        work.map(|(_, address, change)| (address.to_owned(), change.elapsed.as_secs())).collect()
    };
    assert_eq!(unseen(&scene), [("a.unseen".to_owned(), 1200)]);
    assert_eq!(unseen(scene.idle(40)), []);
}
