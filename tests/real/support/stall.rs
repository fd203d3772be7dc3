//! Runs that are meant to stall inside a provider, and what their records must hold.

use serde_json::Value;

use super::cloud::SECRET;
use super::{Finished, Project};

/// Gives resources and data sources these limits. All else keeps its default window, so that a
/// provider which is slow to start on a loaded machine is never the stall.
pub fn limit_resources(project: &Project, limits: &str) {
    let rules = ["*_*.*", "data.*"].map(|pattern| format!("[[rule]]\nmatch = \"{pattern}\"\n{limits}\n"));
    project.write("tfwatch.toml", &rules.concat());
}

pub struct Stall {
    pub record: Value,
    pub finished: Finished,
}

impl Stall {
    /// Checks what holds for every stall: one interrupt, nothing left running, no secret shown.
    #[track_caller]
    pub fn of(project: &Project, finished: Finished) -> Self {
        let finished = finished.assert_code(124);
        let record = project.record();
        assert_eq!(record["outcome"], "stalled");
        assert_eq!(record["interrupts"].as_array().unwrap().len(), 1, "{record:#}");
        project.assert_no_process_left();
        let notices: Vec<_> = finished.stderr.lines().filter(|line| line.starts_with("tfwatch")).collect();
        assert!(!notices.is_empty() && !notices.concat().contains(SECRET), "{}", finished.stderr);
        for format in ["text", "json", "markdown", "html"] {
            let report = project.run(&format!("tfwatch report --format {format}")).assert_code(0).stdout;
            assert!(!report.contains(SECRET), "{report}");
        }
        Self { record, finished }
    }

    /// Each blocker's vertex and cause must be these, in any order.
    #[track_caller]
    pub fn assert_blockers(&self, expected: &[(&str, &str)]) {
        let blockers = self.record["blockers"].as_array().unwrap().iter();
        let mut found: Vec<_> = blockers
            .map(|it| (it["vertex"].as_str().unwrap_or_default(), it["cause"].as_str().unwrap()))
            .collect();
        let mut expected = expected.to_vec();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{:#}", self.record["blockers"]);
    }

    #[track_caller]
    pub fn blocker(&self, vertex: &str) -> &Value {
        let mut blockers = self.record["blockers"].as_array().unwrap().iter();
        blockers.find(|blocker| blocker["vertex"].as_str().unwrap_or_default() == vertex).unwrap()
    }

    /// The blocker's `api` must have these members.
    #[track_caller]
    pub fn assert_api(&self, vertex: &str, expected: Value) {
        let api = &self.blocker(vertex)["api"];
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&api[key], value, "{key} of {api:#}");
        }
    }

    #[track_caller]
    pub fn assert_next_step(&self, vertex: &str, text: &str) {
        let steps = &self.blocker(vertex)["next_steps"];
        let has_text = |step: &Value| step.as_str().unwrap().contains(text);
        assert!(steps.as_array().unwrap().iter().any(has_text), "no {text:?} in {steps:#}");
    }
}
