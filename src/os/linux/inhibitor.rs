//! Asks logind to hold off a shutdown, which gives a user's services only two minutes to stop.

use std::process::{Child, Command, Stdio};

use crate::failure::OrLog;

/// Held until it is dropped, or until this process dies. Where logind is missing or refuses, it
/// holds nothing.
pub struct Inhibitor(Option<Child>);

impl Inhibitor {
    pub fn hold(run_id: &str) -> Self {
        tracing::debug!("asking logind to hold off a shutdown, since changes have begun");
        let mut command = Command::new("systemd-inhibit");
        command.args(["--what=shutdown", "--mode=block", "--who=tfwatch"]);
        command.arg(format!("--why=Terraform is making changes in run {run_id}"));
        // `cat` ends when its input is closed.
        command.arg("cat").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(command.spawn().or_log("run systemd-inhibit"))
    }
}

impl Drop for Inhibitor {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            child.kill().and_then(|()| child.wait()).or_log("end systemd-inhibit");
        }
    }
}
