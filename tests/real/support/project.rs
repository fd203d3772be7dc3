//! A Terraform project in a temporary directory, with a home and an environment of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::{Pid, setsid};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::wait_until;

/// A pinned program: its set in `scripts/tools.sh`, and its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tool(pub &'static str, pub &'static str);

impl Tool {
    pub const TERRAFORM: Self = Self("terraform", "terraform");
    pub const TERRAFORM_1_5: Self = Self("terraform-1.5", "terraform");
    pub const TERRAFORM_0_13: Self = Self("terraform-0.13", "terraform");
    pub const TOFU: Self = Self("tofu", "tofu");
    pub const TERRAGRUNT: Self = Self("terragrunt", "terragrunt");
    pub const TERRAGRUNT_0_67: Self = Self("terragrunt-0.67", "terragrunt");
    pub const AWS: Self = Self("aws", "aws");
    pub const FAKETIME: Self = Self("faketime", "faketime");

    pub fn path(self) -> PathBuf {
        let path = tools().join(self.0).join("bin").join(self.1);
        assert!(path.exists(), "{} is missing: run scripts/test", path.display());
        path
    }
}

fn tools() -> PathBuf {
    std::env::var_os("TFWATCH_TOOLS").expect("TFWATCH_TOOLS is not set: run scripts/test").into()
}

pub struct Project {
    root: TempDir,
    pub tool: Tool,
    pub env: BTreeMap<String, String>,
}

impl Project {
    /// A project whose `main.tf` is `config`, with `tool` and `tfwatch` on its `PATH`.
    pub fn new(tool: Tool, config: &str) -> Self {
        let root = tempfile::Builder::new().prefix("tfw").tempdir().unwrap();
        let at = |name: &str| root.path().join(name).display().to_string();
        for name in ["bin", "home", "work"] {
            fs::create_dir(at(name)).unwrap();
        }
        let mirror = tools().join("providers/plugins");
        let installation =
            format!("provider_installation {{\n filesystem_mirror {{\n path = {mirror:?}\n }}\n}}\n");
        fs::write(at("terraformrc"), installation).unwrap();
        let env = [
            ("PATH", format!("{}:/usr/bin:/bin", at("bin"))),
            ("HOME", at("home")),
            ("TERM", "xterm".into()),
            ("TF_CLI_CONFIG_FILE", at("terraformrc")),
            ("CHECKPOINT_DISABLE", "1".into()),
            // This machine's own settings may name a real webhook.
            ("TFWATCH_CONFIG", "/dev/null".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            // Marks every process of this project, so that leftovers can be found.
            ("TEST_PROJECT", at("")),
        ];
        let project = Self { root, tool, env: env.map(|(name, value)| (name.to_owned(), value)).into() };
        project
            .link("tfwatch", std::env::var_os("TFWATCH_BIN").unwrap_or(env!("CARGO_BIN_EXE_tfwatch").into()));
        project.link(tool.1, tool.path());
        project.write("main.tf", config);
        project
    }

    /// The same, after `init`.
    pub fn ready(tool: Tool, config: &str) -> Self {
        let project = Self::new(tool, config);
        project.run(&format!("{} init", tool.1)).assert_code(0);
        project
    }

    /// A path relative to the working directory; `../bin` is first on `PATH`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.path("../bin").join(name)).unwrap();
    }

    /// Writes a file; one that starts with `#!` is executable.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&path);
        fs::write(&path, text).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    #[track_caller]
    pub fn wait_for_file(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.has(name));
    }

    /// Starts a line of bash in a session of its own, with no terminal and nothing on stdin.
    pub fn spawn(&self, line: &str) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new_in(self.root.path()).unwrap());
        let append = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        let mut command = Command::new("/bin/bash");
        command.args(["-c", line]).current_dir(self.path("")).env_clear().envs(&self.env);
        command.stdin(Stdio::null()).stdout(append(&stdout)).stderr(append(&stderr));
        // SAFETY: the closure makes only async-signal-safe calls, and sets no handler.
        unsafe {
            command.pre_exec(|| {
                // Tests started with `&` or `nohup` have these ignored, and a shell could not trap them.
                for inherited in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP] {
                    signal(inherited, SigHandler::SigDfl)?;
                }
                Ok(setsid().map(drop)?)
            })
        };
        Running { child: command.spawn().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        self.spawn(line).finish()
    }

    /// The record of the newest run started here.
    #[track_caller]
    pub fn record(&self) -> Value {
        serde_json::from_str(&self.run("tfwatch report --format json").assert_code(0).stdout).unwrap()
    }

    /// Every living process that this project started, with its name.
    pub fn processes(&self) -> Vec<(Pid, String)> {
        let marked = |process: &procfs::process::Process| {
            let environment = process.environ().ok()?;
            let mark = environment.get(std::ffi::OsStr::new("TEST_PROJECT"))?;
            (*mark == *self.env["TEST_PROJECT"])
                .then_some((Pid::from_raw(process.pid), process.stat().ok()?.comm))
        };
        procfs::process::all_processes().unwrap().flatten().filter_map(|process| marked(&process)).collect()
    }

    /// The one process of this project whose name starts so.
    #[track_caller]
    pub fn pid_of(&self, name: &str) -> Pid {
        let processes = self.processes();
        let found: Vec<_> = processes.iter().filter(|(_, found)| found.starts_with(name)).collect();
        assert_eq!(found.len(), 1, "looking for {name} among {processes:?}");
        found[0].0
    }

    /// Whether every thread of a process has stopped. One that has yet to can still take a typed line
    /// from the shell.
    pub fn is_suspended(&self, pid: Pid) -> bool {
        let threads = procfs::process::Process::new(pid.as_raw()).unwrap().tasks().unwrap();
        threads.flatten().flat_map(|thread| thread.stat()).all(|thread| thread.state == 'T')
    }

    /// tfwatch's own processes get a moment to exit; anything else is a leftover at once, apart
    /// from a terminal's shell.
    #[track_caller]
    pub fn assert_no_process_left(&self) {
        let is_shell = |pid: &Pid| self.read(&format!("/proc/{pid}/cmdline")).ends_with("\0-i\0");
        let left = || self.processes().into_iter().filter(|(pid, _)| !is_shell(pid));
        let foreign: Vec<_> = left().filter(|(_, name)| !name.starts_with("tfw")).collect();
        assert_eq!(foreign, [], "processes were left behind");
        wait_until("tfwatch has gone", || left().next().is_none());
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        for (pid, _) in self.processes() {
            let _ = kill(pid, Signal::SIGKILL);
        }
    }
}

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Also the id of its process group. Bash becomes the command when the line is a simple one.
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(&format!("{text:?} is printed"), || {
            self.stdout().contains(text) || self.stderr().contains(text)
        });
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        wait_until("the command ends", || !self.is_running());
        let status = self.child.wait().unwrap();
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        Finished { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- stdout\n{}\n--- stderr\n{}", self.stdout(), self.stderr());
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn assert_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "--- stdout\n{}\n--- stderr\n{}", self.stdout, self.stderr);
        self
    }
}
