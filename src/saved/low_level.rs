//! Evidence in a log below TRACE, which names no vertices and logs the end of no change.

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use crate::address;
use crate::calls::CallStatus;
use crate::parse::core_event::{CoreEvent, Step};
use crate::parse::log_line::LogLine;
use crate::record::Action;
use crate::state::MAX_VERTICES;
use crate::state::printed::Printed;
use crate::state::terraform::provider_at;
use crate::time::Moment;

const MAX_PROVIDERS: usize = 200;

#[derive(Debug, Default)]
pub struct LowLevelEvidence {
    /// At INFO a change is logged without its action.
    pub unknown_actions: FxHashSet<String>,
    /// The types of the providers that have exited and logged nothing since.
    exited: Vec<String>,
    /// An error or a provider's exit has been logged, and no provider has logged anything since.
    pub is_winding_down: bool,
}

impl LowLevelEvidence {
    pub fn read(&mut self, entry: &LogLine<'_>, event: &CoreEvent<'_>, printed: &mut Printed, now: Moment) {
        match event {
            CoreEvent::Stepped(address, Step::Prepare(None)) => {
                let address = address.to_str_lossy();
                if !printed.unended.contains_key(&*address) && self.unknown_actions.len() < MAX_VERTICES {
                    // Cutting a create does the most harm, so that is what advice prepares for.
                    printed.note_change(&address, Action::Create, now);
                    self.unknown_actions.insert(address.into_owned());
                }
                self.is_winding_down = false;
            }
            CoreEvent::Stepped(address, _) => {
                self.unknown_actions.remove(&*address.to_str_lossy());
                self.is_winding_down = false;
            }
            CoreEvent::Errored { .. } => self.is_winding_down = true,
            CoreEvent::Walk(_) => self.is_winding_down = false,
            _ if matches!(entry.source, b"provider" | b"plugin") => self.read_plugin(entry.text),
            _ if entry.source.contains_str("terraform-provider-") => {
                self.exited.retain(|name| !entry.source.contains_str(name));
                self.is_winding_down = false;
            }
            _ => {}
        }
    }

    /// Whether the provider that made this call is known to have gone.
    pub fn has_ended(&self, call: &CallStatus) -> bool {
        match call.api.as_ref().and_then(|api| api.provider.as_ref()) {
            Some(provider) => self.exited.contains(provider),
            None => self.is_winding_down,
        }
    }

    fn read_plugin(&mut self, text: &[u8]) {
        self.is_winding_down =
            text.starts_with(b"plugin exited") || text.starts_with(b"plugin process exited");
        let Some(fields) = text.strip_prefix(b"plugin process exited: ") else { return };
        let name =
            fields.fields_with(|letter| letter == ' ').find_map(|field| provider_at(&field.to_str_lossy()));
        if let Some((name, _)) = name.filter(|_| self.exited.len() < MAX_PROVIDERS) {
            self.exited.push(address::provider_type(name.as_str()).to_owned());
        }
    }
}
