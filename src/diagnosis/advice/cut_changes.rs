//! How to find out, and put right, what state says about a change that an interrupt cut.

use super::commands::Commands;
use super::{ID_UNKNOWN, culprits, say};
use crate::address::Kind;
use crate::diagnosis::blockers::InFlight;
use crate::record::{Action, Advice};
use crate::state::vertex::Fate;

/// `id` is the remote object's, if it is known and may be shown.
pub fn for_cut_change(work: &InFlight, vertex: &str, id: Option<&str>, commands: &Commands) -> Vec<Advice> {
    let kind = Kind::of(vertex);
    if matches!(kind, Kind::Action(_)) {
        return vec![say("State does not track an action: check whether it took effect.")];
    }
    if commands.asked.as_ref().is_some_and(|asked| asked.verb() == "test") {
        return vec![say("A test keeps no state: if the object exists, delete it by hand.")];
    }
    let on_it = |subcommand: &str| commands.command(&commands.other(subcommand, &[vertex]));
    let targeted = |subcommand: &str| commands.other(subcommand, &[]).with("target", vertex);
    let import = |purpose: &str| {
        let command = commands.command(&commands.other("import", &[vertex, id.unwrap_or("ID")]));
        let caveat = match id {
            Some(_) => "A few resource types are imported by something other than their id.",
            None => ID_UNKNOWN,
        };
        command.with_caveat(caveat).advice(purpose)
    };
    let mut steps = match (work.blocker.action, work.fate.unwrap_or(Fate::Unknown)) {
        (Some(Action::Create), Fate::Absent) => {
            vec![import("It is not in state, but it may exist. If it does, import it before you resume")]
        }
        (Some(Action::Create), Fate::Completed) => vec![
            commands
                .command(&targeted("apply").with("replace", vertex))
                .with_caveat("The plan also has any change that is due to what it depends on.")
                .advice("State has it as complete. If the interrupt left it half done, replace it"),
        ],
        (Some(Action::Create), Fate::Tainted) => vec![
            on_it("untaint")
                .advice("It is tainted, so the next apply replaces it. If it is sound, keep it instead"),
        ],
        (Some(Action::Create), _) => vec![
            on_it("state show").advice("See whether state has it"),
            on_it("untaint").advice("If it is tainted but sound, keep it"),
            import("If it exists but state lacks it, import it"),
        ],
        (Some(Action::Delete), Fate::Absent | Fate::Completed) => vec![import(
            "Terraform dropped it from state, but a provider can report a cut delete as complete. If it still exists, import it again",
        )],
        (Some(Action::Delete), _) => vec![
            on_it("state show").advice("It may be partly deleted. Check that state still has it"),
            import("If it still exists but state lacks it, import it again"),
        ],
        _ => vec![
            commands.command(&targeted("plan")).advice("It may be partly updated. See what is left to do"),
        ],
    };
    steps.extend(culprits::left_by_cut(kind));
    steps
}
