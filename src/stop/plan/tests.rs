use super::*;

const ID: Identity = Identity { pid: 7, started: 1 };

fn at(seconds: u64) -> Moment {
    Moment(Duration::from_secs(seconds))
}

fn plan(force_after: Option<u64>) -> Plan {
    let force_after = force_after.map_or(Limit::Never, |seconds| Limit::After(at(seconds).0));
    Plan::new(Limit::After(at(60).0), force_after, "Ctrl-\\".into(), at(0))
}

fn target(kill_risk: KillRisk) -> Target {
    Target {
        id: ID,
        name: "terraform".into(),
        kill_risk,
        writes_state: false,
        interrupt: InterruptState::Had,
        has_nested: false,
        has_orphans: false,
    }
}

fn changing() -> KillRisk {
    KillRisk::Changes(vec!["a.b".into()])
}

/// Ticks once a second, and returns what was done to processes, and when.
fn actions(plan: &mut Plan, seconds: std::ops::Range<u64>, kill_risk: &KillRisk) -> Vec<(u64, StopAction)> {
    let targets = [target(kill_risk.clone())];
    let steps = seconds.flat_map(|now| plan.next(&targets, at(now)).into_iter().map(move |step| (now, step)));
    steps
        .filter(|(_, step)| {
            !matches!(step, StopAction::Say(_) | StopAction::Note(_) | StopAction::ShowDiagnosis)
        })
        .collect()
}

#[test]
fn what_is_ended_after_grace_depends_on_what_it_would_cost() {
    let unlocked = KillRisk::NothingUnsaved { lock_may_remain: false };
    let locked = KillRisk::NothingUnsaved { lock_may_remain: true };
    let ended_at = |at| vec![(at, StopAction::EndProviders(ID)), (at + 2, StopAction::KillProviders(ID))];
    for (kill_risk, hurry, expected) in [
        (KillRisk::Reads, false, ended_at(60)),
        (KillRisk::Reads, true, ended_at(1)),
        (unlocked.clone(), false, vec![(60, StopAction::Kill(ID))]),
        (unlocked, true, vec![(1, StopAction::Kill(ID))]),
        (locked, true, vec![(60, StopAction::Kill(ID))]),
        (KillRisk::OwnRead { lock_may_remain: true }, true, vec![(60, StopAction::Kill(ID))]),
        (changing(), true, vec![]),
        (KillRisk::StateWrite, true, vec![]),
        (KillRisk::Unsure, true, vec![]),
    ] {
        let mut plan = plan(None);
        if hurry {
            plan.hurry();
        }
        assert_eq!(actions(&mut plan, 0..9000, &kill_risk), expected, "{kill_risk:?}");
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
        let (mut plan, targets) = (plan(None), [Target { has_orphans: true, ..target(kill_risk) }]);
        let ends = [0, 59, 60].map(|now| plan.next(&targets, at(now)).contains(&StopAction::EndOrphans(ID)));
        assert_eq!(ends, [false, false, expected]);
        assert!(!plan.next(&[target(targets[0].kill_risk.clone())], at(61)).contains(&StopAction::Kill(ID)));
    }
}

#[test]
fn an_unlock_after_a_long_change_gets_a_grace_of_its_own() {
    let mut plan = plan(None);
    assert_eq!(actions(&mut plan, 0..500, &changing()), []);
    let unlocking = KillRisk::NothingUnsaved { lock_may_remain: true };
    assert_eq!(actions(&mut plan, 500..900, &unlocking), [(560, StopAction::Kill(ID))]);
}

#[test]
fn force_after_ends_the_work_and_never_terraform() {
    let expected = [(90, StopAction::EndAllWork(ID)), (92, StopAction::KillProviders(ID))];
    assert_eq!(actions(&mut plan(Some(90)), 0..9000, &changing()), expected);
}

#[test]
fn force_goes_one_step_at_a_time_however_fast_it_is_asked_for() {
    let mut plan = plan(None);
    (0..5).for_each(|_| _ = plan.force(at(0)));
    assert_eq!(actions(&mut plan, 0..2, &changing()), [(1, StopAction::EndAllWork(ID))]);
    plan.force(at(1));
    assert_eq!(actions(&mut plan, 2..100, &changing()), [(3, StopAction::KillProviders(ID))]);
    plan.force(at(100));
    let steps = plan.next(&[target(changing())], at(100));
    assert!(
        matches!(&steps[..], [StopAction::Note(note), StopAction::Kill(ID), ..] if note.contains("lock stays held")),
        "{steps:?}"
    );
}

#[test]
fn a_nested_terraform_is_interrupted_first() {
    let outer = Target { interrupt: InterruptState::Due, has_nested: true, ..target(changing()) };
    let inner = Target { id: Identity { pid: 8, started: 2 }, has_nested: false, ..outer.clone() };
    let mut plan = plan(None);
    assert_eq!(plan.next(&[outer.clone(), inner.clone()], at(0)), [StopAction::Interrupt(inner.id)]);
    assert_eq!(plan.next(&[Target { has_nested: false, ..outer }], at(5)), [StopAction::Interrupt(ID)]);
}

#[test]
fn a_change_that_ignores_the_interrupt_is_diagnosed_once_and_explained_at_growing_intervals() {
    let mut plan = plan(None);
    let look = |now| plan.next(&[target(changing())], at(now)).into_iter().map(move |step| (now, step));
    let steps: Vec<_> = (0..600).flat_map(look).collect();
    assert_eq!(steps[0], (5, StopAction::ShowDiagnosis));
    assert_eq!(steps[1..].iter().map(|(at, _)| *at).collect::<Vec<_>>(), [5, 61, 123, 247, 495]);
    for (_, step) in &steps[1..] {
        let StopAction::Say(text) = step else { panic!("{step:?}") };
        assert!(
            text.contains("waiting for terraform to finish changing a.b") && text.contains("--force-after")
        );
    }
}

#[test]
fn a_deferred_interrupt_goes_out_when_forced_and_a_presumed_one_never() {
    for (interrupt, expected) in [(InterruptState::Deferred, true), (InterruptState::Presumed, false)] {
        let (mut plan, targets) = (plan(None), [Target { interrupt, ..target(changing()) }]);
        assert_eq!(plan.next(&targets, at(0)), []);
        plan.force(at(0));
        assert_eq!(plan.next(&targets, at(2)).contains(&StopAction::Interrupt(ID)), expected);
    }
}
