//! `tfwatch start`: makes a transient unit for one run.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{User, geteuid};

use super::{Handover, unit_name};
use crate::commands::run;
use crate::failure::OrLog;
use crate::os::program;
use crate::protocol;
use crate::settings::RunArgs;
use crate::store::Store;
use crate::text::printable;

const TEMPLATE: &str = include_str!("../../../systemd/tfwatch@.service");

/// Starts the service and prints its run id.
pub fn start(args: &RunArgs) -> Result<u8> {
    run::check(args)?;
    if program::find(&args.command[0], &program::search_path()).is_none() {
        let exists =
            Path::new(&args.command[0]).components().count() > 1 && Path::new(&args.command[0]).exists();
        let error = if exists { std::io::ErrorKind::PermissionDenied } else { std::io::ErrorKind::NotFound };
        let (message, code) = program::cannot_run(&args.command[0], &error.into());
        eprintln!("{message}");
        return Ok(code);
    }
    let run = Store::open().create_run()?;
    drop(run.live);
    start_unit(&run.id, &run.directory).inspect_err(|_| {
        fs::remove_dir_all(&run.directory).or_log("delete a run's directory");
    })?;
    println!("{}", run.id);
    let user = User::from_uid(geteuid()).ok().flatten();
    if let Some(user) = user.filter(|user| !Path::new("/var/lib/systemd/linger").join(&user.name).exists()) {
        eprintln!(
            "tfwatch: logging out would stop this run, as lingering is off. To turn it on: loginctl enable-linger {}",
            user.name
        );
    }
    Ok(0)
}

fn start_unit(id: &str, run_directory: &Path) -> Result<()> {
    let mask = umask(Mode::empty());
    umask(mask);

    let handover = Handover {
        run_id: id.to_owned(),
        arguments: env::args_os().collect(),
        environment: env::vars_os().collect(),
        directory: env::current_dir()?.into(),
        umask: mask.bits(),
    };
    // The runtime directory is in memory, so credentials never reach a disk.
    let in_memory =
        env::var_os("XDG_RUNTIME_DIR").and_then(|directory| tempfile::NamedTempFile::new_in(directory).ok());
    let file = in_memory.map_or_else(|| tempfile::NamedTempFile::new_in(run_directory), Ok)?;
    protocol::send(file.as_file(), &handover)?;

    let tfwatch = env::current_exe()?;
    let quoted = tfwatch.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
    let output = Command::new("systemd-run")
        .args([
            "--user",
            "--quiet",
            "--collect",
            "--unit",
            &unit_name(id),
            "--description",
            &format!("tfwatch run {id}"),
        ])
        .args(shared_settings(systemd_version()).flat_map(|setting| ["--property", setting]))
        .args(["--property", &format!("ExecStopPost=\"{quoted}\" service-stopped"), "--"])
        .args([tfwatch.as_os_str(), "take-handover".as_ref(), file.path().as_os_str()])
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run systemd-run, so nothing was started. {WITHOUT_SYSTEMD}"))?;
    let said = printable(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default());
    match output.status.success() {
        true => Ok(()),
        false if file.path().exists() => {
            bail!("no systemd user manager took the run ({said}), so nothing was started. {WITHOUT_SYSTEMD}")
        }
        false => bail!("the service did not start; see: journalctl --user -u {}", unit_name(id)),
    }
}

const WITHOUT_SYSTEMD: &str =
    "Without systemd, use `tfwatch -- COMMAND`: an apply outlives its terminal there too";

/// The template's settings from `Type=` on, which make stopping a service safe.
fn shared_settings(systemd: Option<u32>) -> impl Iterator<Item = &'static str> {
    // An older systemd refuses the setting, and never stops a service for one process's lack of memory.
    let knows_oom_policy = systemd.is_none_or(|version| version >= 243);
    TEMPLATE
        .lines()
        .skip_while(|line| !line.starts_with("Type="))
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .filter(move |line| knows_oom_policy || !line.starts_with("OOMPolicy="))
}

/// From a first line such as `systemd 239 (239-78.el8)`.
fn systemd_version() -> Option<u32> {
    let output = Command::new("systemd-run").arg("--version").output().or_log("ask for systemd's version")?;
    String::from_utf8_lossy(&output.stdout).split_whitespace().nth(1)?.parse().ok()
}
