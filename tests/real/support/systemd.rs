//! A private, real `systemd --user`.

use nix::sys::signal::{Signal, kill};

use super::{Project, Running, Tool, wait_until};

pub struct UserManager {
    running: Running,
    host: Project,
    /// Put before a command, runs it where the manager can be reached.
    pub enter: String,
}

impl UserManager {
    pub fn start() -> Self {
        let host = Project::new(Tool::TERRAFORM, "");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/support/with-user-systemd");
        let mut running = host.spawn(&format!(
            "PATH=$PATH:/usr/sbin:/sbin {script} sh -c 'ln -s $UNIT_DIR units; exec tail -f /dev/null'"
        ));
        wait_until("the manager is up", || {
            assert!(running.is_running(), "a private systemd needs root: {}", running.stderr());
            host.processes().iter().any(|(_, name)| name == "tail")
        });
        let enter = format!(
            "nsenter --target {} --mount --pid --wd=. env XDG_RUNTIME_DIR=/run/xdg",
            host.pid_of("tail")
        );
        Self { host, running, enter }
    }

    pub fn install_unit(&self, name: &str, text: &str) {
        self.host.write(&format!("units/{name}"), text);
    }

    /// Writes a file below the manager's `~/.config`.
    pub fn write_config(&self, name: &str, text: &str) {
        self.host.write(&format!("units/../.config/{name}"), text);
    }

    /// Starts a real logind, on a system bus of its own in the manager's private `/run`.
    pub fn start_logind(&self) {
        let start = "mkdir -p /run/dbus && dbus-daemon --system --fork --nopidfile && { /lib/systemd/systemd-logind & }";
        self.host.run(&format!("{} sh -c '{start}'", self.enter)).assert_code(0);
        wait_until("logind answers", || {
            self.host.run(&format!("{} systemd-inhibit --list", self.enter)).code == 0
        });
    }
}

impl Drop for UserManager {
    fn drop(&mut self) {
        let _ = kill(self.host.pid_of("tail"), Signal::SIGTERM);
        wait_until("the manager has gone", || !self.running.is_running());
    }
}
