//! An apply that is held in the middle, for tests to stop or to let finish. Its backend takes
//! seconds to save, so that a second signal would land.

use std::ops::Deref;

use serde_json::Value;

use super::backend::Backend;
use super::{Project, Running, Tool, wait_until};

pub const APPLY: &str = "terraform apply -auto-approve";

/// `held` waits, in silence, for a line on the FIFO `gate` in the directory `$HERE`.
pub const RESOURCES: &str = r#"
resource "terraform_data" "first" {}
resource "terraform_data" "held" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "touch $HERE/started; read line < $HERE/gate; eval \"$line\"" }
}
resource "terraform_data" "last" { depends_on = [terraform_data.held] }
"#;

pub struct HeldApply {
    pub project: Project,
    pub backend: Backend,
}

impl Deref for HeldApply {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl HeldApply {
    pub fn new() -> Self {
        Self::with(Tool::TERRAFORM, RESOURCES)
    }

    pub fn with(tool: Tool, resources: &str) -> Self {
        let backend = Backend::start();
        backend.stored().save_delay = 2.0;
        let mut project = Project::ready(tool, &(backend.block() + resources));
        project.env.insert("HERE".into(), project.path("").display().to_string());
        project.run("mkfifo gate").assert_code(0);
        Self { project, backend }
    }

    /// Starts this line, and waits until the apply is held.
    #[track_caller]
    pub fn start(&self, line: &str) -> Running {
        let run = self.spawn(line);
        self.wait_for_file("started");
        run
    }

    /// Lets the apply go on, once its provisioner has run this command.
    pub fn release(&self, command: &str) {
        std::fs::write(self.path("gate"), format!("{command}\n")).unwrap();
    }

    #[track_caller]
    pub fn final_record(&self) -> Value {
        wait_until("the run has ended", || !self.record()["ended_at"].is_null());
        self.record()
    }

    /// One interrupt, state saved, lock released, nothing further started, nothing left, a true record.
    #[track_caller]
    pub fn assert_stopped_cleanly(&self, outcome: &str, exit_code: i32, reason: &str) -> Value {
        let record = self.final_record();
        assert_eq!(
            (&record["outcome"], &record["exit_code"]),
            (&outcome.into(), &exit_code.into()),
            "{record:#}"
        );
        assert_eq!(record["interrupts"].as_array().unwrap().len(), 1, "{record:#}");
        assert!(reason.split('|').any(|reason| record["interrupts"][0]["reason"] == reason), "{record:#}");
        if matches!(outcome, "stalled" | "timed_out") {
            let logs = record["logs"].as_array().unwrap().iter().map(|log| self.read(log.as_str().unwrap()));
            let logs: String = logs.collect();
            assert!(logs.contains("Stop called") && !logs.contains("Two interrupts received"), "{record:#}");
        }
        self.assert_saved_as_interrupted();
        record
    }

    /// After a second interrupt, `held` would be missing from the state.
    #[track_caller]
    pub fn assert_saved_as_interrupted(&self) {
        assert_eq!(self.backend.resources(), ["first", "held (tainted)"]);
        assert!(!self.backend.is_locked());
        assert!(!self.has("next"), "a further command ran");
        self.assert_no_process_left();
    }

    #[track_caller]
    pub fn assert_finished(&self, outcome: &str) {
        let record = self.final_record();
        assert_eq!(
            (&record["outcome"], &record["interrupts"]),
            (&outcome.into(), &Value::Array(vec![])),
            "{record:#}"
        );
        assert_eq!(self.backend.resources(), ["first", "held", "last"]);
        assert!(!self.backend.is_locked());
    }
}

/// Each blocker's vertex and cause.
pub fn blockers(record: &Value) -> Vec<(&str, &str)> {
    let all = record["blockers"].as_array().unwrap().iter();
    all.map(|it| (it["vertex"].as_str().unwrap_or(""), it["cause"].as_str().unwrap())).collect()
}

pub const HELD: [(&str, &str); 1] = [("terraform_data.held", "local_command")];
