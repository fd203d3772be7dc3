//! Help, completions and the man page come from one source, and agree.

use crate::sandbox::{Sandbox, assert_holds};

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

#[test]
fn a_beginners_mistake_is_answered_with_what_to_type() {
    let sandbox = Sandbox::new();
    sandbox.write("work/job.log", "a.b: Still creating... [47m10s elapsed]\n");
    sandbox.stdout("tfwatch explain --format json job.log >run.json");
    for (line, hint) in [
        ("tfwatch terraform plan", "after two dashes"),
        ("tfwatch --stall 5m terraform start", "after two dashes"),
        ("tfwatch start terraform apply", "after two dashes"),
        ("tfwatch --stall 5m start -- true", "tfwatch start --stall"),
        ("tfwatch stauts", "Did you mean: tfwatch status"),
        ("tfwatch report --json", "tfwatch report --format json"),
        ("tfwatch report job.log", "use: tfwatch explain"),
        ("tfwatch explain run.json", "use tfwatch report"),
    ] {
        assert_holds(&sandbox.refusal(line), &[hint]);
    }
    let misplaced = sandbox.run("tfwatch -- --stall 5m terraform plan");
    assert_eq!(misplaced.code, 127);
    assert_holds(&misplaced.stderr, &["options go before the two dashes"]);
}
