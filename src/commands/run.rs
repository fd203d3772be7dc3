//! Starts a run as three processes. This one stays as the client. The keeper, in a session of its
//! own, is the command's parent and holds its terminal and pipes open. The supervisor does the rest.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use jiff::Timestamp;
use nix::sys::wait::waitpid;
use nix::unistd::{AccessFlags, ForkResult, access, fork};

use crate::client::{Client, Seat, Terminal};
use crate::failure::OrLog;
use crate::launch::{Launch, Run, Streams};
use crate::settings::{RunArgs, Settings};
use crate::store::files::open_private;
use crate::store::ledger::Ledger;
use crate::store::run_directory::{RunDirectory, Setup};
use crate::store::{NewRun, Store, run_directory};
use crate::tf_log::copy::Destinations;
use crate::tf_log::levels;
use crate::tf_log::levels::UserLog;
use crate::{alias, client, identify, keeper, os, shim, store};

/// The unit that a service runs in, and the id that `tfwatch start` gave its run.
pub struct Service {
    pub unit: String,
    pub run_id: Option<String>,
}

/// Runs the command under supervision, and returns tfwatch's exit code.
pub fn supervise(mut args: RunArgs, service: Option<Service>) -> Result<u8> {
    let inherited = os::inherited_descriptors();
    let settings = check(&args)?;
    let report_stream = args.report.take_if(|report| is_stream(report)).map(|report| {
        File::options().append(true).open(&report).with_context(|| format!("--report {}", report.display()))
    });
    let report_stream = report_stream.transpose()?;
    let signals = client::catch_signals()?;
    let mut command = alias::command(&args.command);
    let run = match prepare(&mut command, &args, service.as_ref().and_then(|it| it.run_id.as_deref())) {
        Ok(run) => run,
        Err(error) if service.is_none() => {
            writeln!(io::stderr(), "tfwatch: cannot see this run, and will not interrupt it: {error:#}")
                .or_log("write to stderr");
            nix::sys::signal::SigSet::empty().thread_set_mask()?;
            return Ok(alias::exec(&args.command));
        }
        Err(error) => return Err(error),
    };
    let terminal = if service.is_some() { None } else { Terminal::find() };
    let streams = match service {
        Some(_) => Streams::for_service(&mut command),
        None => Streams::like_ours(terminal.as_ref(), &mut command),
    };
    let streams = streams.context("cannot set up the command's terminal and pipes")?;
    let seat = if service.is_some() { Seat::Service } else { Seat::Foreground };
    let (link, client) = UnixStream::pair()?;
    let launch = Launch {
        args,
        settings,
        run,
        started_at: Timestamp::now(),
        service: service.map(|service| service.unit),
        streams,
        user_logs: Destinations::new(UserLog::wanted_in(&levels::current_variables())),
        report_stream,
        client,
        outsiders: os::Outsiders::all_so_far(),
    };
    // Forking twice takes the run out of this process's tree, which a CI system may kill whole.
    // SAFETY: no thread has been started.
    match unsafe { fork() }.context("cannot start the supervisor")? {
        ForkResult::Child => {
            drop((link, signals));
            keeper::detach_and_run(launch, command, &inherited)
        }
        ForkResult::Parent { child } => {
            drop((launch, command));
            waitpid(child, None).or_log("reap the keeper's parent");
            Ok(Client::new(seat, link, terminal, signals).run())
        }
    }
}

/// Refuses, before anything starts, what would go wrong only later.
pub fn check(args: &RunArgs) -> Result<Settings> {
    let settings = Settings::load(&args.flags, &identify::working_directory(&args.command))?;
    if let Some(report) = &args.report {
        anyhow::ensure!(!report.is_dir(), "--report {}: that is a directory; name a file", report.display());
        let path = std::path::absolute(report)?;
        let directory = path.parent().unwrap_or(&path);
        let target = if path.exists() { &path } else { directory };
        let is_writable = fs::create_dir_all(directory).and_then(|()| Ok(access(target, AccessFlags::W_OK)?));
        is_writable.with_context(|| {
            format!("--report {}: cannot write to {}", report.display(), target.display())
        })?;
    }
    Ok(settings)
}

/// A pipe, a device or one of this process's descriptors, which the supervisor could not open by name.
fn is_stream(path: &Path) -> bool {
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self"].iter().any(|it| path.starts_with(it));
    is_descriptor || path.metadata().is_ok_and(|found| !found.is_file())
}

/// Makes the run's files, and points the command's environment at them.
fn prepare(command: &mut Command, args: &RunArgs, id: Option<&str>) -> Result<Run> {
    let store = Store::open();
    let NewRun { id, directory, live } = match id.map(|id| (id.to_owned(), store.run_directory(id))) {
        Some((id, directory)) => NewRun { id, live: store::hold_live(&directory)?, directory },
        None => store.create_run()?,
    };
    let directory = RunDirectory(directory);
    let given = levels::current_variables();
    let program = Path::new(command.get_program());
    let mut set =
        levels::for_program(program, &args.command, &given, &directory.shared_trace(), args.keep_logs);
    set.insert(run_directory::VARIABLE.into(), directory.0.to_string_lossy().into());
    shim::set_log_variables(command, &set);
    shim::set_path(command, &directory);
    let files = || {
        open_private(&directory.shared_trace())?;
        run_directory::write_json(&directory.setup(), &Setup { given, set, keep_logs: args.keep_logs })?;
        Ledger::create(&directory)
    };
    let ledger = files().with_context(|| format!("cannot write to {}", directory.0.display()));
    let ledger = ledger.inspect_err(|_| {
        fs::remove_dir_all(&directory.0).or_log("remove the run's directory");
    })?;
    // Some file systems hold no links or sockets. The run is watched without them.
    shim::install(&directory).or_log("make the shims");
    let control = directory.listen().or_log("listen for clients");
    Ok(Run { id, store, directory, live, ledger, control })
}
