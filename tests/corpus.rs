//! Every `tests/corpus/NAME.log` must be explained as its `NAME.expected.json` says.
//!
//! The expectation is a subset of `tfwatch explain --format json`: objects may leave keys out, and
//! arrays must match item for item. Its `about` key says how the log was made.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

fn differences(path: &str, expected: &Value, found: &Value, all: &mut Vec<String>) {
    match (expected, found) {
        (Value::Object(expected), Value::Object(_)) => {
            for (key, value) in expected {
                differences(&format!("{path}.{key}"), value, &found[key], all);
            }
        }
        (Value::Array(expected), Value::Array(found)) if expected.len() == found.len() => {
            for (index, (expected, found)) in expected.iter().zip(found).enumerate() {
                differences(&format!("{path}[{index}]"), expected, found, all);
            }
        }
        _ if expected == found => {}
        _ => all.push(format!("{path}: expected {expected}, found {found}")),
    }
}

#[test]
fn every_log_gets_its_diagnosis() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus");
    let mut logs: Vec<_> = fs::read_dir(corpus).unwrap().map(|entry| entry.unwrap().path()).collect();
    logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    logs.sort();
    assert!(!logs.is_empty());
    let mut faults = Vec::new();
    for log in logs {
        let name = log.file_stem().unwrap().to_string_lossy();
        let expected = fs::read(log.with_extension("expected.json"));
        let mut expected: Value = serde_json::from_slice(&expected.expect(&name)).expect(&name);
        expected.as_object_mut().unwrap().remove("about");
        assert!(expected.get("blockers").is_some(), "{name} expects nothing of the blockers");
        let mut explain = Command::new(env!("CARGO_BIN_EXE_tfwatch"));
        let output = explain.args(["explain", "--format", "json"]).arg(&log).output().unwrap();
        match serde_json::from_slice(&output.stdout) {
            Ok(found) if output.status.success() => differences(&name, &expected, &found, &mut faults),
            _ => faults.push(format!("{name}: {}", String::from_utf8_lossy(&output.stderr))),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
