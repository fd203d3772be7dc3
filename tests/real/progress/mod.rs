//! The estimate, the live view and the rules from history, with real tools.

mod estimate;
mod rules;
mod service_as_root;
mod view;

use serde_json::Value;
use tfwatch::record::Record;

use crate::support::{Project, wait_until};

/// `gate` runs until the file `open` exists, and the two of `after` wait for it. A new `round` replaces all.
const STACK: &str = r#"
variable "round" { default = 0 }
resource "terraform_data" "gate" {
  triggers_replace = var.round
  provisioner "local-exec" { command = "until [ -e open ]; do sleep 0.1; done" }
}
locals { gate = terraform_data.gate.id }
resource "terraform_data" "after" {
  count            = 2
  triggers_replace = local.gate
}
"#;

/// The newest run's record, once it passes this test.
#[track_caller]
fn status_when(project: &Project, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut record = Value::Null;
    wait_until(what, || {
        let all: Value =
            serde_json::from_str(&project.run("tfwatch status --json").assert_code(0).stdout).unwrap();
        record = all[0].clone();
        record["outcome"] == "running" && holds(&record)
    });
    record
}

fn is_at_gate(record: &Value) -> bool {
    let gate = &record["blockers"][0];
    gate["vertex"] == "terraform_data.gate" && gate["cause"] == "local_command"
}

/// Rewrites the newest record, so that its creates took 1,000 s each and the run ended with them.
fn pretend_it_was_slow(project: &Project) {
    let mut record = project.record();
    let is_create = |span: &&mut Value| span["action"] == "create";
    for span in record["timeline"].as_array_mut().unwrap().iter_mut().filter(is_create) {
        span["end_ms"] = (span["start_ms"].as_u64().unwrap() + 1_000_000).into();
    }

    let path = format!("../home/.local/state/tfwatch/{}.json", record["id"].as_str().unwrap());
    project.write(&path, &tfwatch::text::json(&serde_json::from_value::<Record>(record).unwrap()));
}
