//! Terraform's errors and warnings, in a box or, with `-no-color` and before 0.15, without one.

use jiff::Timestamp;
use jiff::fmt::strtime;

use super::{job, plain};
use crate::parse::output_event::{ErrorPlace, OutputEvent};
use crate::record::Lock;

/// How errors begin that have no `Error: ` before them, from old versions and the `state` commands.
const BARE_ERRORS: [&str; 18] = [
    "Error acquiring the state lock",
    "Error applying plan",
    "Error asking for ",
    "Error configuring the backend",
    "Error inspecting states",
    "Error loading state",
    "Error locking state",
    "Error refreshing state",
    "Error releasing the state lock",
    "Error running plan",
    "Error saving the state",
    "Error writing state file",
    "Failed to load backend",
    "Failed to load state",
    "Failed to persist state",
    "Failed to save state",
    "Failed to write state",
    "error asking for ",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum DiagnosticPart {
    #[default]
    Outside,
    /// In an error whose address has not been shown.
    BeforePlace,
    /// In the rest of an error.
    Detail,
    Warning,
}

#[derive(Debug, Default)]
pub struct Diagnostics {
    part: DiagnosticPart,
    /// Between the corners of a box, which holds one diagnostic.
    pub is_boxed: bool,
    follows_blank: bool,
    lock: Option<Lock>,
}

impl Diagnostics {
    /// Returns nothing for a line that may be something other than a diagnostic.
    #[inline]
    pub fn read(&mut self, line: &str) -> Option<OutputEvent<'static>> {
        // The box's characters start with this byte.
        let may_begin = matches!(line.as_bytes().first(), None | Some(0xe2 | b'E' | b'e' | b'F' | b'W'));
        if self.part == DiagnosticPart::Outside && !may_begin {
            return None;
        }
        if line == "╷" || line == "╵" {
            *self = Self { is_boxed: line == "╷", ..Self::default() };
            return Some(OutputEvent::Other);
        }
        let inside = line.strip_prefix('│').map(|text| text.strip_prefix(' ').unwrap_or(text));
        let text = inside.unwrap_or(line);
        let follows_blank = std::mem::replace(&mut self.follows_blank, text.is_empty());
        // A detail may quote another program's errors.
        let can_begin = match self.part {
            DiagnosticPart::Outside => true,
            _ if self.is_boxed => inside.is_none(),
            _ => follows_blank,
        };
        let event = if let Some(event) = job::end(text).filter(|_| inside.is_none()) {
            Some(event)
        } else if let Some(summary) = text.strip_prefix("Error: ").filter(|_| can_begin) {
            Some(self.open_error(summary))
        } else if can_begin && text.starts_with("Warning: ") {
            (self.part, self.lock) = (DiagnosticPart::Warning, None);
            None
        } else if can_begin && inside.is_none() && BARE_ERRORS.iter().any(|start| text.starts_with(start)) {
            Some(self.open_error(text))
        } else {
            self.place(text).or_else(|| self.detail(text))
        };
        event.or((inside.is_some() || text.is_empty()).then_some(OutputEvent::Other))
    }

    pub fn is_open(&self) -> bool {
        self.part != DiagnosticPart::Outside
    }

    pub fn open_error(&mut self, summary: &str) -> OutputEvent<'static> {
        self.part = DiagnosticPart::BeforePlace;
        self.lock = None;
        OutputEvent::Error(summary.trim().to_owned())
    }

    /// Terraform has printed something else. A box goes on, since stdout can cut into stderr.
    pub fn close(&mut self) {
        if self.part != DiagnosticPart::Outside && !self.is_boxed {
            *self = Self::default();
        }
    }

    fn place(&mut self, text: &str) -> Option<OutputEvent<'static>> {
        if self.part != DiagnosticPart::BeforePlace {
            return None;
        }
        let text = text.trim_start();
        let place = match text.strip_prefix("with ").and_then(|address| address.strip_suffix(',')) {
            Some(address) => ErrorPlace::Address(address.to_owned()),
            None => {
                let (_, block) = text.strip_prefix("on ")?.split_once(".tf line ")?;
                match block.trim_end_matches(':').replace('"', "").split(' ').collect::<Vec<_>>()[..] {
                    [_, "in", "resource", block_type, name] => {
                        ErrorPlace::Block(format!("{block_type}.{name}"))
                    }
                    [_, "in", "data", block_type, name] => {
                        ErrorPlace::Block(format!("data.{block_type}.{name}"))
                    }
                    _ => ErrorPlace::Configuration,
                }
            }
        };
        self.part = DiagnosticPart::Detail;
        Some(OutputEvent::ErrorAt(place))
    }

    /// A line of the latest error's detail.
    pub fn detail(&mut self, text: &str) -> Option<OutputEvent<'static>> {
        if !matches!(self.part, DiagnosticPart::BeforePlace | DiagnosticPart::Detail) {
            return None;
        }
        if text.ends_with(" state push errored.tfstate") || text.contains("file \"errored.tfstate\"") {
            return Some(OutputEvent::ErroredState);
        }
        if text.ends_with("Lock Info:") {
            self.lock = Some(Lock::default());
        }
        let lock = self.lock.as_mut()?;
        let (name, value) = text.split_once(':')?;
        match name.trim_start() {
            "ID" => lock.id = Some(plain(value.trim())?),
            "Who" => lock.who = Some(plain(value.trim())?),
            "Created" => lock.created = go_time(value.trim()),
            _ => return None,
        }
        Some(OutputEvent::LockHeld(lock.clone()))
    }
}

/// `2027-01-01 22:00:00.123 +0000 UTC`
fn go_time(text: &str) -> Option<Timestamp> {
    strtime::BrokenDownTime::parse_prefix("%Y-%m-%d %H:%M:%S%.f %z", text).ok()?.0.to_timestamp().ok()
}
