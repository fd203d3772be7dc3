//! Keeps a trace off the user's screen. A Terraform that cannot open `TF_LOG_PATH` (below
//! `sudo -E` in a provisioner, say) says so and then logs everything, secrets included, to stderr.

use std::borrow::Cow;

use bstr::ByteSlice;
use memchr::memmem;
use rustc_hash::FxHashSet;

use crate::parse::json_line;
use crate::parse::log_line::LogLine;
use crate::parse::output::{MAX_OUTPUT_LINE, without_colours};

const ANNOUNCEMENT: &str = "Error opening log file: open ";

/// How Terraform's own messages begin. Such a line ends a log record that spans lines.
const MESSAGE_STARTS: [&str; 12] = [
    "\x1b[",
    "╷",
    "Error: ",
    "Warning: ",
    "Terraform ",
    "OpenTofu ",
    "Plan: ",
    "No changes.",
    "Apply complete!",
    "Destroy complete!",
    "Do you ",
    "Interrupt received",
];

pub struct SpillFilter {
    announcement: memmem::Finder<'static>,
    has_spilled: bool,
    /// Whose latest line was part of a log record: the addresses of provisioners, and empty for all other output.
    in_record: FxHashSet<Vec<u8>>,
    /// The same for a line that has been read only in part.
    unfinished: Option<Vec<u8>>,
    /// The start of a line that does not yet show what it is.
    held: Vec<u8>,
}

impl SpillFilter {
    /// `directory` holds the traces: a user's own unwritable log is none of tfwatch's business.
    pub fn new(directory: &str) -> Self {
        let announcement = memmem::Finder::new(&format!("{ANNOUNCEMENT}{directory}")).into_owned();
        Self {
            announcement,
            has_spilled: false,
            in_record: FxHashSet::default(),
            unfinished: None,
            held: Vec::new(),
        }
    }

    pub fn has_spilled(&self) -> bool {
        self.has_spilled
    }

    /// Takes log records out of the output that `shown` has gained since `start`.
    pub fn clean(&mut self, shown: &mut Vec<u8>, mut start: usize) {
        if !self.has_spilled {
            let Some(found) = self.announcement.find(&shown[start..]) else { return };
            (start, self.has_spilled) = (start + found, true);
        }
        let mut text = std::mem::take(&mut self.held);
        text.extend(shown.drain(start..));
        for line in text.lines_with_terminator() {
            let is_whole = line.ends_with(b"\n");
            if !is_whole && self.is_too_short_to_tell(line) {
                self.held = line.to_vec();
                break;
            }
            let is_rest_of_line = self.unfinished.is_some();
            let (printer, text) = match self.unfinished.take() {
                Some(printer) => (printer, line.into()),
                None => split_provisioner(line),
            };
            if is_log_record(&text) || line.contains_str(ANNOUNCEMENT) {
                self.in_record.insert(printer.clone());
            } else if !self.in_record.contains(&printer) || (!is_rest_of_line && is_message(&text)) {
                self.in_record.remove(&printer);
                shown.extend_from_slice(line);
            }
            self.unfinished = (!is_whole).then_some(printer);
        }
    }

    /// A prompt has no line end either, but ends in a colon and a space.
    fn is_too_short_to_tell(&self, start: &[u8]) -> bool {
        let may_begin_record = start[0].is_ascii_digit() || json_line::starts_entry(start);
        let has_provisioner = self.in_record.iter().any(|printer| !printer.is_empty());
        (may_begin_record && start.len() < 64)
            || (has_provisioner
                && start.len() < MAX_OUTPUT_LINE
                && !without_colours(start).contains_str(": "))
    }
}

/// The address before a provisioner's line and the text after it, without colours. Any other line stays whole.
fn split_provisioner(line: &[u8]) -> (Vec<u8>, Cow<'_, [u8]>) {
    match without_colours(line).split_once_str("-exec): ") {
        Some((address, text)) => (address.to_vec(), text.to_vec().into()),
        None => (Vec::new(), line.into()),
    }
}

/// A wrapper such as Terragrunt may put words of its own before the record.
fn is_log_record(line: &[u8]) -> bool {
    let is_ui_json = line.contains_str(".ui\"");
    (json_line::level_and_source(line).is_some() && !is_ui_json)
        || memchr::memchr_iter(b'[', line).any(|bracket| LogLine::around_level(line, bracket).is_some())
}

fn is_message(line: &[u8]) -> bool {
    let is_progress = || {
        ["ing...", "ing... [", " complete after ", "Refreshing state..."]
            .iter()
            .any(|it| line.contains_str(it))
    };
    line.contains_str(".ui\"")
        || MESSAGE_STARTS.iter().any(|start| line.starts_with_str(start))
        || (line.first().is_some_and(u8::is_ascii_alphabetic) && is_progress())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPILL: &str = "2027-01-02T00:18:31.382Z [DEBUG] provider.x: Request:\nPOST / HTTP/1.1\n\
        Authorization: secret\n\n{\"password\": \"secret\"}\na.b: Creating...\n\
        2027-01-02T00:18:31.384-0800 [TRACE] secret\n\x1b[1mApply complete!\n\nOutputs:\n";

    fn pass(filter: &mut SpillFilter, bytes: &[u8], shown: &mut Vec<u8>) {
        shown.extend_from_slice(bytes);
        filter.clean(shown, shown.len() - bytes.len());
    }

    #[test]
    fn records_are_dropped_and_messages_kept_however_the_bytes_are_split() {
        for record_start in [0, SPILL.rfind("2027").unwrap()] {
            for split in record_start..record_start + 40 {
                let (mut filter, mut shown) = (SpillFilter::new("/runs/1"), Vec::new());
                pass(
                    &mut filter,
                    b"hello\nError opening log file: open /runs/1/trace.log: denied\n",
                    &mut shown,
                );
                pass(&mut filter, &SPILL.as_bytes()[..split], &mut shown);
                pass(&mut filter, &SPILL.as_bytes()[split..], &mut shown);
                assert_eq!(shown.as_bstr(), "hello\na.b: Creating...\n\x1b[1mApply complete!\n\nOutputs:\n");
            }
        }
    }

    #[test]
    fn a_provisioners_records_are_dropped_whole_while_others_print() {
        let behind =
            |name: &str, text: &str| format!("\x1b[0m\x1b[1m{name} (local-exec):\x1b[0m \x1b[0m{text}\n");
        let record = behind("a.b", "2027-01-02T00:18:31.382Z [DEBUG] provider.x: Response:");
        let kept = [
            behind("c.d", "hello"),
            "a.b: Still creating... [10s elapsed]\n".into(),
            behind("a.b", "Apply complete!"),
        ];
        let body = behind("a.b", "  | {\"SecretString\":\"secret\"}");
        for split in 0..body.len() {
            let (mut filter, mut shown) = (SpillFilter::new("/runs/1"), Vec::new());
            let start = format!(
                "Error opening log file: open /runs/1/trace.log: denied\n{record}{body}{}{}",
                kept[0], kept[1]
            );
            for piece in [&start, &body[..split], &body[split..], &kept[2], "  Enter a value: "] {
                pass(&mut filter, piece.as_bytes(), &mut shown);
            }
            assert_eq!(shown.as_bstr(), kept.concat() + "  Enter a value: ", "split at {split}");
        }
    }

    #[test]
    fn a_users_own_log_is_left_alone() {
        let text = format!("Error opening log file: open /theirs.log: denied\n{SPILL}");
        let (mut filter, mut shown) = (SpillFilter::new("/runs/1"), Vec::new());
        pass(&mut filter, text.as_bytes(), &mut shown);
        assert_eq!(shown.as_bstr(), text);
    }
}
