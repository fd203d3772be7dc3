//! The one rule for a prompt: the run waits for a person if its work waits for a program that reads
//! a terminal. A relay such as `script` or `sudo`, or a line left unfinished, is not enough.

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use crate::parse::output::without_colours;
use crate::process::details::{TerminalReader, TerminalUse};
use crate::process::{Process, ProcessTree, Role, Subtree};
use crate::record::Program;

/// A question that the cursor stands on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    /// `Enter a value:`. Terraform may be reading its answer from a pipe.
    Terraforms,
    Other,
}

/// The end of one stream's output, since its last line ending.
#[derive(Debug, Default)]
pub struct CursorLine {
    text: Vec<u8>,
    /// It stands while the answer is typed behind it.
    pub question: Option<Question>,
}

impl CursorLine {
    const MAX_LENGTH: usize = 256;

    pub fn read(&mut self, bytes: &[u8]) {
        // Echoed keys come a few at a time, and do not move the cursor away.
        let may_be_typed = bytes.len() <= 8 && memchr::memchr3(b'\n', b'\r', b'\x1b', bytes).is_none();
        self.text.extend(&bytes[bytes.len().saturating_sub(Self::MAX_LENGTH)..]);
        let start = memchr::memrchr2(b'\n', b'\r', &self.text).map_or(0, |end| end + 1);
        self.text.drain(..start.max(self.text.len().saturating_sub(Self::MAX_LENGTH)));
        if !may_be_typed || self.question.is_none() {
            self.question = Question::of(&self.text);
        }
    }
}

impl Question {
    /// The question that an unfinished line asks, if it is one.
    pub fn of(line: &[u8]) -> Option<Self> {
        let line = without_colours(line);
        let ends_as_question = matches!(line.trim_ascii_end().last(), Some(b':' | b'?'))
            || [") ", "] ", "> "].iter().any(|end| line.ends_with_str(end));
        if line.contains_str("Enter a value:") {
            Some(Question::Terraforms)
        } else {
            ends_as_question.then_some(Question::Other)
        }
    }
}

/// The program for which the run waits, and which waits for a person.
#[derive(Clone, Debug, PartialEq)]
pub struct Asker {
    pub program: Program,
    /// A pager or a menu takes single keys and draws its own screen, so it has no question to hide.
    pub has_own_screen: bool,
}

/// `prompting` are the Terraforms that wait for an answer by their own account, and `question` is the one
/// that the run's output ends in.
pub fn find_asker(
    processes: &ProcessTree,
    prompting: &[&Process],
    question: Option<Question>,
) -> Option<Asker> {
    let terminal = |process: &Process| process.details.as_ref()?.terminal;
    let asker = |process: &Process, program| Asker {
        program,
        has_own_screen: terminal(process).is_some_and(|it| it.reader == Some(TerminalReader::Keys))
            && !processes.ancestors(process).any(Process::is_terraform),
    };
    // A wrapper may pass the answer on through a pipe.
    let has_reader = || processes.members.iter().filter_map(terminal).any(|it| it.reader.is_some());
    if let Some(terraform) = prompting.iter().find(|it| terminal(it).is_some() || has_reader()) {
        return Some(asker(terraform, terraform.program()));
    }

    let has_terraform = processes.terraforms().next().is_some();
    let relays = relays_in(processes);
    let asks = |process: &&Process, tree: &Subtree<'_>| {
        let Some(TerminalUse { is_deliberate, reader }) = terminal(process) else { return false };
        // A program that waits in `select` leaves no trace in the kernel, so its question is all there is.
        let may_have_asked =
            is_deliberate || (!has_terraform && tree.is_leaf(process) && process.name() != "sleep");
        let has_asked = may_have_asked && question == Some(Question::Other);
        let may_read = match process.role {
            // These inherit the terminal, and never read it in the middle of their work.
            Role::Terraform | Role::OuterTerraform => false,
            Role::Provider => is_deliberate,
            Role::Terragrunt => !has_terraform || reader == Some(TerminalReader::Line),
            _ => true,
        };
        may_read && !relays.contains(&process.id.pid) && (reader.is_some() || has_asked)
    };
    let trees = Subtree::group(awaited(processes));
    let candidates = trees.iter().flat_map(|tree| {
        tree.members.iter().copied().filter(|it| asks(it, tree)).map(move |process| (tree, process))
    });
    // Its parents have the terminal too. The last is the deepest.
    let (tree, process) = candidates.max_by_key(|(_, it)| terminal(it).is_some_and(|it| it.is_deliberate))?;
    Some(asker(process, tree.program(process)))
}

/// The processes that the run's work may be waiting for. Without a Terraform, that is all of them.
fn awaited(processes: &ProcessTree) -> impl Iterator<Item = &Process> {
    let has_terraform = processes.terraforms().next().is_some();
    // A pager, for one.
    let is_reader_behind =
        processes.terraforms().any(|it| it.details.as_ref().is_some_and(|it| it.unread_output > 0));
    let readers = if is_reader_behind { processes.readers_of_terraform() } else { FxHashSet::default() };
    let mut below = FxHashSet::default();
    processes.members.iter().filter(move |process| {
        let starts_work = matches!(process.role, Role::Terraform | Role::Terragrunt);
        if starts_work || below.contains(&process.parent) {
            below.insert(process.id.pid);
        }
        let is_tool = process.is_terraform_or_outer();
        !is_tool && (!has_terraform || below.contains(&process.id.pid) || readers.contains(&process.id.pid))
    })
}

/// The processes that have given another terminal to one below them. They read their own only to pass
/// keys on.
fn relays_in(processes: &ProcessTree) -> FxHashSet<i32> {
    let below_relays = processes.members.iter().filter(|process| processes.relay_of(process).is_some());
    below_relays.flat_map(|process| processes.ancestors(process)).map(|above| above.id.pid).collect()
}

#[test]
fn questions_are_told_from_progress() {
    for (output, expected) in [
        ("MFA code: ", Some(Question::Other)),
        ("plan\n\x1b[1mContinue? [y/N] \x1b[0m", Some(Question::Other)),
        ("\x1b[1m  Enter a value:\x1b[0m \x1b[0m", Some(Question::Terraforms)),
        ("Passphrase: \r| applying", None),
        ("Code: 123456", Some(Question::Other)),
        ("Password:\n", None),
        ("Downloading...", None),
        ("[=====>    ]", None),
        ("", None),
    ] {
        let mut line = CursorLine::default();
        output.as_bytes().chunks(3).for_each(|chunk| line.read(chunk));
        assert_eq!(line.question, expected, "{output:?}");
    }
}
