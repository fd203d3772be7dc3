//! Runs the built tfwatch in a temporary directory, with a home and an environment of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub struct Sandbox {
    root: TempDir,
}

#[derive(Debug)]
pub struct Answer {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self { root: tempfile::tempdir().unwrap() };
        for name in ["home", "tmp", "work"] {
            fs::create_dir(sandbox.path(name)).unwrap();
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Runs a line of sh in `work`.
    pub fn run(&self, line: &str) -> Answer {
        let programs = PathBuf::from(env!("CARGO_BIN_EXE_tfwatch")).with_file_name("");
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]).current_dir(self.path("work")).env_clear();
        // This machine's own settings may name a real webhook.
        command.env("TFWATCH_CONFIG", "/dev/null");
        command.env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
        let output = command.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp")).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Answer {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// The output of a line that must succeed.
    #[track_caller]
    pub fn stdout(&self, line: &str) -> String {
        let answer = self.run(line);
        assert_eq!(answer.code, 0, "{answer:?}");
        answer.stdout
    }

    /// The message of a line that tfwatch must refuse.
    #[track_caller]
    pub fn refusal(&self, line: &str) -> String {
        let answer = self.run(line);
        assert_eq!((answer.code, answer.stdout.as_str()), (125, ""), "{answer:?}");
        answer.stderr
    }
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
