//! Reads a run's processes from `/proc`, and tells what each is.

use std::cell::LazyCell;
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use procfs::FromRead;
use procfs::process::{Io, Stat};
use rustc_hash::{FxHashMap, FxHashSet};

use super::identity::{has_exited, stat};
use super::traffic::Traffic;
use super::{Identity, Member, Tree, role_of};
use crate::pipeline::{Process, Role, is_provisioner};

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
