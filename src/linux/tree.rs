//! The processes of a run, read from `/proc`.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{Io, Process as Entry, Stat};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::role_of;
use super::traffic::Traffic;
use crate::pipeline::{Process, Role, is_provisioner};

/// A process id with its start time, so that a reused id is never taken for the same process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    pub started: u64,
}

fn stat(pid: i32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

impl Identity {
    pub fn of(pid: i32) -> Option<Self> {
        stat(pid).map(|stat| Self { pid, started: stat.starttime })
    }

    fn stat(self) -> Option<Stat> {
        stat(self.pid).filter(|stat| stat.starttime == self.started && !has_exited(stat))
    }

    pub(super) fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    pub fn is_alive(self) -> bool {
        self.stat().is_some()
    }

    pub fn is_stopped(self) -> bool {
        self.stat().is_some_and(|stat| stat.state == 'T')
    }

    pub fn ignores(self, signal: Signal) -> bool {
        self.stat().is_some_and(|stat| stat.sigignore & (1 << (signal as u32 - 1)) != 0)
    }

    /// False for a process of another user, such as one below sudo.
    pub fn may_be_signalled(self) -> bool {
        kill(Pid::from_raw(self.pid), None).is_ok()
    }

    pub fn signal(self, signal: Signal) {
        if self.is_alive() {
            tracing::debug!(pid = self.pid, %signal, "signalling");
            let _ = kill(Pid::from_raw(self.pid), signal);
        }
    }

    pub fn directory(self) -> Option<PathBuf> {
        fs::read_link(self.path("cwd")).ok()
    }

    pub fn variable(self, name: &str) -> Option<std::ffi::OsString> {
        Entry::new(self.pid).ok()?.environ().ok()?.remove(OsStr::new(name))
    }
}

/// A process whose first thread has exited reads `Z` while its others still run.
fn has_exited(stat: &Stat) -> bool {
    matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: Identity,
    pub process: Process,
    /// It only relays for the Terraform that is its child, as Terraform did up to 1.0.
    pub is_outer_terraform: bool,
    /// The name that `ps` shows.
    pub short_name: String,
    threads: i64,
}

impl Member {
    pub fn is_terraform(&self) -> bool {
        self.process.role == Role::Terraform
    }

    pub fn name(&self) -> &str {
        let program = self.process.argv.first().map_or("", String::as_str);
        program.rsplit('/').next().unwrap_or(program)
    }
}

/// A run's processes at one moment, parents before children.
#[derive(Debug, Default)]
pub struct Tree {
    pub members: Vec<Member>,
}

impl Tree {
    pub fn terraforms(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_terraform())
    }

    /// Nearest first.
    pub fn ancestors<'a>(&'a self, of: &'a Member) -> impl Iterator<Item = &'a Member> {
        let parent = |child: &&Member| self.members.iter().find(|it| it.id.pid == child.process.parent);
        std::iter::successors(Some(of), parent).skip(1)
    }

    /// Parents before children.
    pub fn descendants(&self, of: Identity) -> impl Iterator<Item = &Member> {
        let mut family = FxHashSet::from_iter([of.pid]);
        self.members.iter().filter(move |it| family.contains(&it.process.parent) && family.insert(it.id.pid))
    }

    /// All that is not at or below a Terraform.
    pub fn others(&self) -> impl Iterator<Item = &Member> {
        let mut below = FxHashSet::default();
        self.members.iter().filter(move |it| {
            !((it.is_terraform() || below.contains(&it.process.parent)) && below.insert(it.id.pid))
        })
    }
}

/// Finds what descends from the keeper or shares its session.
#[derive(Default)]
pub struct Scanner {
    keeper: i32,
    /// The `/proc` inodes of processes outside the run, which are not read again.
    strangers: FxHashSet<(i32, u64)>,
    known: FxHashSet<Identity>,
    outer_terraforms: FxHashSet<Identity>,
    roles: FxHashMap<(u64, u64), Role>,
}

impl Scanner {
    pub fn new(keeper: i32) -> Self {
        Self { keeper, ..Self::default() }
    }

    /// For a run whose keeper has gone: finds these processes and what descends from them.
    pub fn around(known: Vec<Identity>) -> Self {
        Self { keeper: -1, known: known.into_iter().collect(), ..Self::default() }
    }

    /// An error means that nothing is known, not that nothing runs.
    pub fn scan(&mut self) -> std::io::Result<Tree> {
        let own = std::process::id() as i32;
        let mut strangers = FxHashSet::default();
        let mut children = FxHashMap::<i32, Vec<(u64, Stat)>>::default();
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            if pid == own || pid == self.keeper || self.strangers.contains(&(pid, entry.ino())) {
                strangers.insert((pid, entry.ino()));
            } else if let Some(stat) = stat(pid) {
                children.entry(stat.ppid).or_default().push((entry.ino(), stat));
            }
        }

        let belongs = |stat: &Stat| {
            let known = self.known.contains(&Identity { pid: stat.pid, started: stat.starttime });
            stat.ppid == self.keeper || stat.session == self.keeper || known
        };
        let inside: FxHashSet<i32> =
            children.values().flatten().filter(|(_, stat)| belongs(stat)).map(|(_, stat)| stat.pid).collect();
        let is_root =
            |(_, stat): &mut (u64, Stat)| inside.contains(&stat.pid) && !inside.contains(&stat.ppid);
        let mut found: Vec<_> = children.values_mut().flat_map(|all| all.extract_if(.., is_root)).collect();
        let mut next = 0;
        while let Some((_, stat)) = found.get(next) {
            found.extend(children.remove(&stat.pid).unwrap_or_default());
            next += 1;
        }
        // Only the child of a settled stranger is one for good: a process whose parent has just
        // exited may be on its way to the keeper.
        let mut settled: Vec<i32> = strangers.iter().map(|(pid, _)| *pid).chain([0]).collect();
        while let Some(parent) = settled.pop() {
            for (inode, stat) in children.remove(&parent).unwrap_or_default() {
                strangers.insert((stat.pid, inode));
                settled.push(stat.pid);
            }
        }
        self.strangers = strangers;

        let living = found.iter().map(|(_, stat)| stat).filter(|stat| !has_exited(stat));
        let mut members: Vec<_> = living.map(|stat| self.describe(stat)).collect();
        self.known = members.iter().map(|member| member.id).collect();
        settle_roles(&mut members);
        self.outer_terraforms.extend(members.iter().filter(|it| it.is_outer_terraform).map(|it| it.id));
        for member in members.iter_mut().filter(|it| self.outer_terraforms.contains(&it.id)) {
            (member.is_outer_terraform, member.process.role) = (true, Role::Other);
        }
        add_traffic(&mut members);
        Ok(Tree { members })
    }

    fn describe(&mut self, stat: &Stat) -> Member {
        let id = Identity { pid: stat.pid, started: stat.starttime };
        let executable = id.path("exe");
        let role = fs::metadata(&executable).map_or(Role::Other, |file| {
            let key = (file.dev(), file.ino());
            let role = self.roles.get(&key).copied().unwrap_or_else(|| role_of(&executable));
            // The process may have run another program between the two looks.
            if fs::metadata(&executable).is_ok_and(|again| (again.dev(), again.ino()) == key) {
                self.roles.insert(key, role);
            }
            role
        });
        let line = fs::read(id.path("cmdline")).unwrap_or_default();
        let argv: Vec<_> = String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect();
        let role = if is_provisioner(&argv) { Role::Other } else { role };
        let io = Io::from_file(id.path("io")).ok();
        let ticks = |count: u64| Duration::from_millis(count * 1000 / procfs::ticks_per_second());
        let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default();
        let process = Process {
            pid: stat.pid,
            parent: stat.ppid,
            argv,
            role,
            state: stat.state,
            age: uptime.saturating_sub(ticks(stat.starttime)),
            cpu: ticks(stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64),
            read: io.as_ref().map_or(0, |io| io.rchar),
            written: io.as_ref().map_or(0, |io| io.wchar),
        };
        Member {
            id,
            process,
            is_outer_terraform: false,
            short_name: stat.comm.clone(),
            threads: stat.num_threads,
        }
    }
}

/// Terraform and its providers are Go programs, whose traffic their own counters already hold.
fn add_traffic(members: &mut [Member]) {
    let traffic = LazyCell::new(Traffic::read);
    for Member { id, process, .. } in members.iter_mut().filter(|it| it.process.role == Role::Other) {
        for (received, sent) in id.sockets().map(|socket| traffic.on(socket)) {
            (process.read, process.written) = (process.read + received, process.written + sent);
        }
    }
}

/// Up to 1.0, Terraform starts itself again to catch panics, and marks that child with this variable.
const PANICWRAP_COOKIE: &str = "cccf35992f8f3cd8d1d28f0109dd953e26664531";

/// Sorts out the children of each Terraform, some of which run its own executable.
fn settle_roles(members: &mut [Member]) {
    for index in 0..members.len() {
        let (earlier, [child, ..]) = members.split_at_mut(index) else { continue };
        let Some(parent) =
            earlier.iter_mut().find(|it| it.is_terraform() && it.id.pid == child.process.parent)
        else {
            continue;
        };
        let is_plugin =
            || child.id.variable("TF_PLUGIN_MAGIC_COOKIE").is_some() && !is_provisioner(&child.process.argv);
        if !child.is_terraform() {
            if is_plugin() {
                child.process.role = Role::Provider;
            }
        } else if child.threads == 1 {
            // Forked, but not yet another program.
            child.process.role = Role::Other;
        } else if child.id.variable(PANICWRAP_COOKIE).is_some()
            && child.process.argv.get(1..) == parent.process.argv.get(1..)
        {
            parent.is_outer_terraform = true;
        }
    }
}

/// Whether the nearest Terraform or Terragrunt above this process has this role.
pub fn has_ancestor(role: Role) -> bool {
    let parent = |pid: &i32| stat(*pid).map(|stat| stat.ppid).filter(|&pid| pid > 0);
    let ancestors = std::iter::successors(Some(nix::unistd::getppid().as_raw()), parent);
    let mut roles = ancestors.map(|pid| role_of(Path::new(&format!("/proc/{pid}/exe"))));
    roles.find(|found| *found != Role::Other) == Some(role)
}

/// The other processes in this one's control group: in a service, all that survives of it.
pub fn cgroup_neighbours() -> Vec<Identity> {
    let own = fs::read("/proc/self/cgroup").ok();
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    all.filter(|it| it.pid != std::process::id() as i32)
        .filter_map(|it| Identity::of(it.pid))
        .filter(|id| own.is_some() && fs::read(id.path("cgroup")).ok() == own && id.is_alive())
        .collect()
}

/// The systemd service that this process runs in.
pub fn own_unit() -> Option<String> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    groups
        .lines()
        .filter_map(|line| line.rsplit('/').next())
        .find(|name| name.ends_with(".service"))
        .map(str::to_owned)
}
