//! Every `tests/corpus/NAME.log` must be explained as its `NAME.expected.json` says.
//!
//! The expectation is a subset of `tfwatch explain --format json`: objects may leave keys out, and
//! arrays must match item for item. Its `about` key says how the log was made.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::sandbox::Sandbox;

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

/// Every log of the corpus, in order of name.
pub fn logs() -> Vec<PathBuf> {
    let corpus = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus")).unwrap();
    let mut logs: Vec<_> = corpus.map(|entry| entry.unwrap().path()).collect();
    logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    logs.sort();
    assert!(!logs.is_empty());
    logs
}

#[test]
fn every_log_gets_its_diagnosis() {
    let mut faults = Vec::new();
    for log in logs() {
        let name = log.file_stem().unwrap().to_string_lossy();
        let expected = fs::read(log.with_extension("expected.json"));
        let mut expected: Value = serde_json::from_slice(&expected.expect(&name)).expect(&name);
        expected.as_object_mut().unwrap().remove("about");
        assert!(expected.get("blockers").is_some(), "{name} expects nothing of the blockers");
        let answer = Sandbox::new().run(&format!("tfwatch explain --format json {log:?}"));
        match serde_json::from_str(&answer.stdout) {
            Ok(found) if answer.code == 0 => differences(&name, &expected, &found, &mut faults),
            _ => faults.push(format!("{name}: {}", answer.stderr)),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
