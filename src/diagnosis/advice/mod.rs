//! What to do next: about a blocker, about a change that an interrupt cut, and to resume a run.
//!
//! Every command repeats the user's own, never covers more resources than it did, and asks before it
//! changes any. `docs/advice.md` has the rules.

pub mod aws;
mod causes;
pub mod commands;
mod culprits;
mod cut_changes;
mod resume;
mod shell;
mod terragrunt;
mod typed;
mod variables;

pub use causes::Case;
pub use culprits::for_failure;
pub use cut_changes::for_cut_change;

use crate::record::Advice;
use crate::text::printable;

const ID_UNKNOWN: &str = "Its id is unknown: put that in place of ID.";

/// Advice with no command.
fn say(sentence: &str) -> Advice {
    Advice { sentence: printable(sentence), command: None }
}
