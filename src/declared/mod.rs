//! The time limits that a configuration declares for its own resources. Work is never cut before its
//! limit, so that the provider gives up first and leaves state intact.
//!
//! A limit is asked for only once its work is slow. `lookup` answers, away from the supervisor's loop.

pub mod attributes;
pub mod configuration;
mod expression;
mod functions;
pub mod instance;
pub mod module;
pub mod stored;
#[cfg(test)]
mod tests;
mod value;
pub mod variables;

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::address::Kind;
use crate::calls::WorkId;
use crate::parse::core_event::Step;
use crate::record::Action;
use crate::settings::{Rule, Windows};
use crate::state::vertex::RunningVertex;
use crate::text::spoken;
use crate::time::{Limit, Moment};

/// What work gets when its limit cannot be worked out: as long as any provider's own limits are.
const BENEFIT_OF_DOUBT: Duration = Duration::from_hours(24);
/// The most time that a provider gets, past its limit, to give up and say why.
const MARGIN: Duration = Duration::from_mins(1);
/// A question that has had no answer for this long will get none.
const ANSWER_WAIT: Duration = Duration::from_mins(5);

/// Ordered by how long the work is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Declared {
    Nothing,
    Limit(Duration),
    /// There is or may be a limit, and its value cannot be worked out.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LimitQuestion {
    pub work: WorkId,
    pub vertex: String,
    pub action: Action,
}

/// How a vertex is treated if it declares nothing.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    pub windows: Windows,
    pub rule: Option<&'a Rule>,
    pub first_notice: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Inquiry {
    Asked(Moment),
    Answered(Declared),
    /// Its type is known to take up to this long.
    Inherent(Duration),
}

/// The limits of the slow work in one trace.
#[derive(Debug, Default)]
pub struct DeclaredLimits {
    inquiries: FxHashMap<WorkId, (Action, Inquiry)>,
    questions: Vec<LimitQuestion>,
    /// Something takes the questions, so answers are worth waiting for.
    is_served: bool,
}

impl DeclaredLimits {
    /// The window that this vertex must at least have. Asks for its limit once it is slow.
    pub fn least_window(
        &mut self,
        running: &RunningVertex,
        alive_at: Option<Moment>,
        patience: Patience<'_>,
        now: Moment,
    ) -> Option<Limit> {
        let has_ruled_window = patience.rule.is_some_and(|rule| rule.window.is_some());
        let action = match running.step {
            Step::Provision { .. } => None,
            _ if has_ruled_window => None,
            Step::Change(_) => running.action,
            _ => Some(Action::Read),
        };
        if self.inquiries.get(&running.id).is_some_and(|(asked, _)| Some(*asked) != action) {
            self.inquiries.remove(&running.id);
        }
        if !self.inquiries.contains_key(&running.id) && is_slow(running, alive_at, patience, now) {
            self.ask(running, action?, now);
        }
        let (_, inquiry) = self.inquiries.get_mut(&running.id)?;
        if matches!(*inquiry, Inquiry::Asked(at) if self.is_served && now.since(at) > ANSWER_WAIT) {
            tracing::debug!(work = running.id.0, "the look-up of a declared limit has not ended");
            *inquiry = Inquiry::Answered(Declared::Unknown);
        }
        let limit = match *inquiry {
            Inquiry::Asked(_) => return self.is_served.then_some(Limit::Never),
            Inquiry::Answered(Declared::Nothing) => return None,
            Inquiry::Answered(Declared::Unknown) => BENEFIT_OF_DOUBT,
            Inquiry::Answered(Declared::Limit(limit)) | Inquiry::Inherent(limit) => {
                limit.saturating_add(patience.windows.window.duration()?.min(MARGIN))
            }
        };
        // A rule's busy_window bounds how long the work may take, so a longer limit does not count.
        match patience.rule.and_then(|rule| rule.busy_window) {
            Some(busy_window) if busy_window < Limit::After(limit) => {
                let counted = alive_at.unwrap_or_default().max(running.stepped).since(running.began);
                Some(Limit::After(busy_window.duration()?.saturating_sub(counted)))
            }
            _ => Some(Limit::After(limit)),
        }
    }

    fn ask(&mut self, running: &RunningVertex, action: Action, now: Moment) {
        let kind = running.kind();
        let (Kind::Resource(name) | Kind::DataSource(name) | Kind::Action(name)) = kind else { return };
        let inquiry = match attributes::inherent_limit(name) {
            Some(limit) if action == Action::Read || matches!(kind, Kind::Action(_)) => {
                Inquiry::Inherent(limit)
            }
            // Terraform's own resources have no limits.
            _ if kind.provider().is_none() => Inquiry::Answered(Declared::Nothing),
            _ => {
                self.questions.push(LimitQuestion {
                    work: running.id,
                    vertex: running.label().into(),
                    action,
                });
                Inquiry::Asked(now)
            }
        };
        self.inquiries.insert(running.id, (action, inquiry));
    }

    /// Whether an answer is on its way, so that it is too early to say when an interrupt would come.
    pub fn is_pending(&self, work: WorkId) -> bool {
        self.is_served && matches!(self.inquiries.get(&work), Some((_, Inquiry::Asked(_))))
    }

    /// Why the work has a longer window, for its notice.
    pub fn reason(&self, work: WorkId) -> Option<String> {
        Some(match self.inquiries.get(&work)?.1 {
            Inquiry::Asked(_) | Inquiry::Answered(Declared::Nothing) => return None,
            Inquiry::Answered(Declared::Limit(limit)) => format!("its declared timeout is {}", spoken(limit)),
            Inquiry::Answered(Declared::Unknown) => "its declared timeout cannot be worked out".into(),
            Inquiry::Inherent(limit) => format!("such a call can take {}", spoken(limit)),
        })
    }

    pub fn take_questions(&mut self) -> Vec<LimitQuestion> {
        self.is_served = true;
        std::mem::take(&mut self.questions)
    }

    pub fn answer(&mut self, question: &LimitQuestion, declared: Declared) {
        tracing::debug!(work = question.work.0, action = ?question.action, ?declared, "declared limit");
        if let Some((action, inquiry)) = self.inquiries.get_mut(&question.work)
            && *action == question.action
        {
            *inquiry = Inquiry::Answered(declared);
        }
    }
}

/// Whether it is halfway to a notice, or to the end of its busy window. Work that polls is not slow.
fn is_slow(running: &RunningVertex, alive_at: Option<Moment>, patience: Patience<'_>, now: Moment) -> bool {
    let quiet = now.since(alive_at.unwrap_or_default().max(running.stepped));
    let age = now.since(running.began);
    quiet >= patience.first_notice / 2 || Limit::After(age.saturating_mul(2)) >= patience.windows.busy_window
}
