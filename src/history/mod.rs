//! What earlier runs teach: how long work usually takes, when a live run should end, and which
//! windows would have spared the runs that finished. None of it reaches the watchdog.

pub mod course;
pub mod estimate;
pub mod rules;
mod schedule;
pub mod silences;
pub mod summary;
pub mod times;
pub mod usual;
mod walk;

use std::path::Path;

use crate::record::{Outcome, Record};
use crate::state::terraform::Terraform;
use crate::state::vertex::RunningVertex;
use course::RunCourse;
use times::Activity;
use usual::{Usual, UsualTimes};

pub use walk::plan_counts;

/// The earlier runs of one directory and workspace, as a live run needs them.
#[derive(Debug, Default)]
pub struct History {
    /// The directory that the runs started in.
    pub directory: String,
    pub usual: UsualTimes,
    /// The order of plans and applies in the latest successful run of the same command.
    pub course: Option<RunCourse>,
}

impl History {
    /// `earlier` is newest first, and holds only runs that [`is_earlier_run_of`] accepts.
    pub fn for_run(run: &Record, earlier: &[Record]) -> Self {
        let alike = earlier.iter().filter(|record| record.command == run.command);
        Self {
            directory: run.directory.clone().unwrap_or_default(),
            usual: UsualTimes::of(earlier),
            course: alike.filter(|record| record.outcome == Outcome::Succeeded).find_map(RunCourse::of),
        }
    }

    pub fn usual_of(&self, terraform: &Terraform, running: &RunningVertex) -> Option<Usual> {
        let activity = Activity::of(running.phase, running.action);
        self.usual.of_work(self.stack_of(terraform), running.label(), activity)
    }

    fn stack_of<'a>(&self, terraform: &'a Terraform) -> &'a str {
        let directory = terraform.origin.unit.as_deref().or(terraform.origin.directory.as_deref());
        stack(directory.or_else(|| terraform.invocation.as_ref()?.chdir()), &self.directory)
    }
}

pub fn is_earlier_run_of(run: &Record, other: &Record) -> bool {
    other.outcome != Outcome::Running
        && other.directory == run.directory
        && workspace(other) == workspace(run)
}

pub fn workspace(record: &Record) -> &str {
    record.origin.as_ref().and_then(|origin| origin.workspace.as_deref()).unwrap_or("default")
}

/// Names a Terraform's directory or unit from the directory that its run started in, which is `""`.
/// Runs on different machines then agree on it.
pub fn stack<'a>(directory: Option<&'a str>, run_directory: &str) -> &'a str {
    let path = Path::new(directory.unwrap_or_default());
    let below = path.strip_prefix(run_directory).unwrap_or(path);
    below.strip_prefix(".").unwrap_or(below).to_str().unwrap_or_default()
}
