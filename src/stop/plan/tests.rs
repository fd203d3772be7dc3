use super::*;

const ID: Identity = Identity { pid: 7, started: 1 };

fn at(seconds: u64) -> Moment {
    Moment(Duration::from_secs(seconds))
}

fn plan(force_after: Option<u64>) -> Plan {
    let force_after = force_after.map_or(Limit::Never, |seconds| Limit::After(at(seconds).0));
    Plan::new(Limit::After(at(60).0), force_after, "Ctrl-\\".into(), at(0))
}

fn target(kill_risk: Option<KillRisk>) -> Target {
    Target {
        id: ID,
        name: "terraform".into(),
        kill_risk,
        is_interrupted: true,
        has_nested: false,
        has_orphans: false,
    }
}

fn changing() -> KillRisk {
    KillRisk::Changes(vec!["a.b".into()])
}

/// Ticks once a second, and returns what was done to processes, and when.
fn actions(
    plan: &mut Plan,
    seconds: std::ops::Range<u64>,
    kill_risk: &KillRisk,
    has_changed: bool,
) -> Vec<(u64, StopAction)> {
    let targets = [target(Some(kill_risk.clone()))];
    let steps = seconds
        .flat_map(|now| plan.next(&targets, has_changed, at(now)).into_iter().map(move |step| (now, step)));
    steps.filter(|(_, step)| !matches!(step, StopAction::Say(_) | StopAction::Note(_))).collect()
}

#[test]
fn what_is_ended_after_grace_depends_on_what_it_would_cost() {
    let unlocked = KillRisk::NothingUnsaved { lock_may_remain: false };
    let locked = KillRisk::NothingUnsaved { lock_may_remain: true };
    for (kill_risk, has_changed, hurry, expected) in [
        (KillRisk::Reads, true, false, vec![(60, StopAction::EndProviders(ID))]),
        (KillRisk::Reads, true, true, vec![(1, StopAction::EndProviders(ID))]),
        (
            KillRisk::Reads,
            false,
            false,
            vec![(60, StopAction::EndProviders(ID)), (120, StopAction::Kill(ID))],
        ),
        (unlocked.clone(), false, false, vec![(60, StopAction::Kill(ID))]),
        (unlocked, false, true, vec![(1, StopAction::Kill(ID))]),
        (locked, false, true, vec![(10, StopAction::Kill(ID))]),
        (changing(), true, true, vec![]),
        (KillRisk::StateWrite, true, true, vec![]),
        (KillRisk::Unsure, false, true, vec![]),
    ] {
        let mut plan = plan(None);
        if hurry {
            plan.hurry();
        }
        assert_eq!(actions(&mut plan, 0..9000, &kill_risk, has_changed), expected, "{kill_risk:?}");
    }
}

#[test]
fn orphans_are_ended_after_grace_unless_work_may_need_them() {
    for (kill_risk, expected) in [
        (KillRisk::Unsure, true),
        (KillRisk::NothingUnsaved { lock_may_remain: true }, true),
        (KillRisk::StateWrite, false),
        (changing(), false),
    ] {
        let (mut plan, targets) = (plan(None), [Target { has_orphans: true, ..target(Some(kill_risk)) }]);
        let ends =
            [0, 59, 60].map(|now| plan.next(&targets, true, at(now)).contains(&StopAction::EndOrphans(ID)));
        assert_eq!(ends, [false, false, expected]);
        assert!(
            !plan.next(&[target(targets[0].kill_risk.clone())], true, at(61)).contains(&StopAction::Kill(ID))
        );
    }
}

#[test]
fn an_unlock_after_a_long_change_gets_a_grace_of_its_own() {
    let mut plan = plan(None);
    assert_eq!(actions(&mut plan, 0..500, &changing(), true), []);
    let unlocking = KillRisk::NothingUnsaved { lock_may_remain: true };
    assert_eq!(actions(&mut plan, 500..900, &unlocking, true), [(560, StopAction::Kill(ID))]);
}

#[test]
fn force_after_ends_the_work_and_never_terraform() {
    assert_eq!(actions(&mut plan(Some(90)), 0..9000, &changing(), true), [(90, StopAction::EndAllWork(ID))]);
}

#[test]
fn force_goes_one_step_at_a_time_however_fast_it_is_asked_for() {
    let mut plan = plan(None);
    (0..5).for_each(|_| _ = plan.force(at(0)));
    assert_eq!(actions(&mut plan, 0..2, &changing(), true), [(1, StopAction::EndAllWork(ID))]);
    plan.force(at(1));
    assert_eq!(actions(&mut plan, 2..100, &changing(), true), []);
    plan.force(at(100));
    let steps = plan.next(&[target(Some(changing()))], true, at(100));
    assert!(
        matches!(&steps[..], [StopAction::Note(note), StopAction::Kill(ID), ..] if note.contains("lock stays held")),
        "{steps:?}"
    );
}

#[test]
fn a_nested_terraform_is_interrupted_first() {
    let outer = Target { is_interrupted: false, has_nested: true, ..target(Some(changing())) };
    let inner = Target { id: Identity { pid: 8, started: 2 }, has_nested: false, ..outer.clone() };
    let mut plan = plan(None);
    assert_eq!(plan.next(&[outer.clone(), inner.clone()], true, at(0)), [StopAction::Interrupt(inner.id)]);
    assert_eq!(plan.next(&[Target { has_nested: false, ..outer }], true, at(5)), [StopAction::Interrupt(ID)]);
}

#[test]
fn a_long_wait_is_explained_at_growing_intervals() {
    let mut plan = plan(None);
    let said: Vec<_> =
        (0..600).flat_map(|now| plan.next(&[target(Some(changing()))], true, at(now))).collect();
    assert_eq!(said.len(), 4);
    assert!(
        matches!(&said[0], StopAction::Say(text) if text.contains("waiting for terraform to finish changing a.b"))
    );
}
