//! Help, completions and the man page come from one source, and agree.

use std::process::Command;

fn tfwatch(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_tfwatch")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().replace("\\-", "-")
}

#[test]
fn every_command_and_option_is_in_each() {
    let commands =
        ["start", "status", "attach", "extend", "stop", "report", "explain", "config", "completions"];
    let options = ["stall", "timeout", "grace", "force-after", "warn-only", "keep-logs", "quiet"];
    for source in [
        &["--help"][..],
        &["man"],
        &["completions", "bash"],
        &["completions", "zsh"],
        &["completions", "fish"],
    ] {
        let text = tfwatch(source);
        for word in commands.iter().chain(&options) {
            assert!(text.contains(word), "{source:?} lacks {word}");
        }
        assert!(!text.contains("take-handover") && !text.contains("service-stopped"), "{source:?}");
    }
}
