//! Help, completions and the man page come from one source, and agree.

use crate::sandbox::Sandbox;

const COMMANDS: [&str; 12] = [
    "start",
    "status",
    "wait",
    "logs",
    "history",
    "attach",
    "extend",
    "stop",
    "report",
    "explain",
    "config",
    "completions",
];
const OPTIONS: [&str; 7] = ["stall", "timeout", "grace", "force-after", "warn-only", "keep-logs", "quiet"];

/// Each source must define every command and option in its own syntax: the prose has those words too.
#[test]
fn every_command_and_option_is_defined_in_each() {
    for (source, command, option) in [
        ("--help", "\n  NAME ", "      --NAME "),
        ("man", ".SH TFWATCH CAPITALS\n", ".TP\n\\fB--NAME\\fR"),
        ("completions bash", "tfwatch,NAME)", " --NAME "),
        ("completions zsh", "(NAME)\n_arguments", "\n'--NAME"),
        ("completions fish", "-a \"NAME\"", " -l NAME "),
    ] {
        let text = Sandbox::new().stdout(&format!("tfwatch {source}")).replace("\\-", "-");
        let names =
            COMMANDS.map(|name| (name, command)).into_iter().chain(OPTIONS.map(|name| (name, option)));
        for (name, form) in names {
            let definition = form.replace("NAME", name).replace("CAPITALS", &name.to_uppercase());
            assert!(text.contains(&definition), "{source} lacks {definition:?}");
        }
        assert!(!text.contains("take-handover") && !text.contains("service-stopped"), "{source}");
    }
}
