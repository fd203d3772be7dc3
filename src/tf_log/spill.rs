//! Keeps a trace off the user's screen. A Terraform that cannot open `TF_LOG_PATH` (below
//! `sudo -E` in a provisioner, say) says so and then logs everything, secrets included, to stderr.

use bstr::ByteSlice;
use memchr::memmem;

use crate::parse::json_line;
use crate::parse::log_line::LogLine;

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
    state: Position,
    /// The start of a log line that has not ended yet.
    held: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Clean,
    BetweenRecords,
    InRecord,
}

impl SpillFilter {
    /// `directory` holds the traces: a user's own unwritable log is none of tfwatch's business.
    pub fn new(directory: &str) -> Self {
        let announcement = memmem::Finder::new(&format!("{ANNOUNCEMENT}{directory}")).into_owned();
        Self { announcement, state: Position::Clean, held: Vec::new() }
    }

    pub fn has_spilled(&self) -> bool {
        self.state != Position::Clean
    }

    /// Takes log records out of the output that `shown` has gained since `start`.
    pub fn clean(&mut self, shown: &mut Vec<u8>, mut start: usize) {
        if self.state == Position::Clean {
            let Some(found) = self.announcement.find(&shown[start..]) else { return };
            (start, self.state) = (start + found, Position::BetweenRecords);
        }
        let mut text = std::mem::take(&mut self.held);
        text.extend(shown.drain(start..));
        for line in text.lines_with_terminator() {
            let may_begin_record = line[0].is_ascii_digit() || json_line::starts_entry(line);
            if !line.ends_with(b"\n") && may_begin_record && line.len() < 64 {
                self.held = line.to_vec();
            } else if is_log_record(line) || line.contains_str(ANNOUNCEMENT) {
                self.state = Position::InRecord;
            } else if self.state == Position::BetweenRecords || is_message(line) {
                self.state = Position::BetweenRecords;
                shown.extend_from_slice(line);
            }
        }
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
        ["ing...", "ing... [", " complete after ", "Refreshing state...", "-exec): "]
            .iter()
            .any(|it| line.contains_str(it))
    };
    line.contains_str(".ui\"")
        || MESSAGE_STARTS.iter().any(|start| line.starts_with_str(start))
        || (line[0].is_ascii_alphabetic() && is_progress())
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
    fn a_users_own_log_is_left_alone() {
        let text = format!("Error opening log file: open /theirs.log: denied\n{SPILL}");
        let (mut filter, mut shown) = (SpillFilter::new("/runs/1"), Vec::new());
        pass(&mut filter, text.as_bytes(), &mut shown);
        assert_eq!(shown.as_bstr(), text);
    }
}
