//! Reads a run's processes from `/proc`.

use std::fs;
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use procfs::FromRead;
use procfs::process::{Io, Stat};
use rustc_hash::{FxHashMap, FxHashSet};

use super::identity::{has_exited, stat};
use crate::process::{Identity, Process, ProcessTree};
use crate::record::ProcessState;

/// Processes outside the run, which are not read again. A `/proc` inode tells a reused pid apart.
#[derive(Default)]
pub struct Outsiders(FxHashSet<(i32, u64)>);

impl Outsiders {
    /// Every process of this moment. Before a run starts, none of them can be its own, and listing them
    /// costs far less than reading each. A crowded machine is seldom listed at all.
    pub fn all_so_far() -> Self {
        if is_crowded() {
            Self::default()
        } else {
            Self(pids_and_inodes().into_iter().flatten().flatten().collect())
        }
    }
}

/// Whether listing every process costs more than following a run's children. `/proc` has a link for each.
fn is_crowded() -> bool {
    fs::metadata("/proc").is_ok_and(|found| found.nlink() > 600)
}

/// The children of all its threads. `None` if it has gone, or the kernel does not list children.
fn children_of(pid: i32) -> Option<Vec<i32>> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    Some(lists.reduce(|all, more| all + &more)?.split_whitespace().flat_map(str::parse).collect())
}

fn pids_and_inodes() -> io::Result<impl Iterator<Item = io::Result<(i32, u64)>>> {
    let process = |entry: fs::DirEntry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()));
    Ok(fs::read_dir("/proc")?.filter_map(move |entry| entry.map(process).transpose()))
}

/// Finds what descends from the keeper or shares its session.
#[derive(Default)]
pub struct Lister {
    keeper: i32,
    outsiders: Outsiders,
    known: FxHashSet<Identity>,
}

impl Lister {
    pub fn new(keeper: i32, outsiders: Outsiders) -> Self {
        Self { keeper, outsiders, ..Self::default() }
    }

    /// For a run whose keeper has gone: finds these processes and what descends from them.
    pub fn around(known: Vec<Identity>) -> Self {
        Self { keeper: -1, known: known.into_iter().collect(), ..Self::default() }
    }

    /// Like [`Self::list`], at a cost that does not grow with the machine. On a crowded one it can miss a
    /// new process whose sibling exits just then, so it is no basis for a signal.
    pub fn glance(&mut self) -> io::Result<ProcessTree> {
        match is_crowded().then(|| self.follow_children()).flatten() {
            Some(found) => Ok(self.tree_of(found.iter())),
            None => self.list(),
        }
    }

    /// What descends from the keeper, parents first.
    fn follow_children(&self) -> Option<Vec<Stat>> {
        let mut seen = FxHashSet::from_iter([std::process::id() as i32]);
        let mut new = |pids: Vec<i32>| {
            pids.into_iter().filter(|&pid| seen.insert(pid)).filter_map(stat).collect::<Vec<_>>()
        };
        let mut found = new(children_of(self.keeper)?);
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            found.extend(new(children_of(parent.pid).unwrap_or_default()));
            next += 1;
        }
        let is_missed = |known: &Identity| !seen.contains(&known.pid) && known.is_alive();
        (!self.known.iter().any(is_missed)).then_some(found)
    }

    /// An error means that nothing is known, not that nothing runs.
    pub fn list(&mut self) -> io::Result<ProcessTree> {
        let own = std::process::id() as i32;
        let mut outsiders = FxHashSet::default();
        let mut children = FxHashMap::<i32, Vec<(u64, Stat)>>::default();
        for entry in pids_and_inodes()? {
            let (pid, inode) = entry?;
            if pid == own || pid == self.keeper || self.outsiders.0.contains(&(pid, inode)) {
                outsiders.insert((pid, inode));
            } else if let Some(stat) = stat(pid) {
                children.entry(stat.ppid).or_default().push((inode, stat));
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
        // A process is known to be outside the run only if its parent is. One whose parent has just
        // exited may be about to be adopted by the keeper, so it is read again next time.
        let mut parents: Vec<i32> = outsiders.iter().map(|(pid, _)| *pid).chain([0]).collect();
        while let Some(parent) = parents.pop() {
            for (inode, stat) in children.remove(&parent).unwrap_or_default() {
                outsiders.insert((stat.pid, inode));
                parents.push(stat.pid);
            }
        }
        self.outsiders = Outsiders(outsiders);

        Ok(self.tree_of(found.iter().map(|(_, stat)| stat)))
    }

    fn tree_of<'a>(&mut self, found: impl Iterator<Item = &'a Stat>) -> ProcessTree {
        let members: Vec<_> = found.filter(|stat| !has_exited(stat)).map(describe).collect();
        self.known = members.iter().map(|member| member.id).collect();
        ProcessTree { members }
    }
}

fn describe(stat: &Stat) -> Process {
    let id = Identity { pid: stat.pid, started: stat.starttime };
    let line = fs::read(id.path("cmdline")).unwrap_or_default();
    let io = Io::from_file(id.path("io")).ok();
    let ticks = |count: u64| Duration::from_millis(count * 1000 / procfs::ticks_per_second());
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default();
    Process {
        id,
        parent: stat.ppid,
        group: stat.pgrp,
        session: stat.session,
        short_name: stat.comm.clone(),
        threads: stat.num_threads,
        argv: String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect(),
        state: match stat.state {
            'R' => ProcessState::Running,
            'D' => ProcessState::WaitingForIo,
            'T' | 't' => ProcessState::Stopped,
            'Z' => ProcessState::Exited,
            _ => ProcessState::Sleeping,
        },
        age: uptime.saturating_sub(ticks(stat.starttime)),
        cpu: ticks(stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64),
        read: io.as_ref().map_or(0, |io| io.rchar),
        written: io.as_ref().map_or(0, |io| io.wchar),
        reaped: stat.cminflt,
        // An agent that only forbids debugging, such as ssh-agent, is still ours.
        is_hidden: io.is_none() && !id.may_be_signalled() && id.is_alive(),
        terminal: stat.tty_nr,
        ..Process::default()
    }
}

#[test]
fn following_children_finds_what_a_listing_does() {
    use std::io::Read;
    use std::process::{Command, Stdio};

    let script = "exec 3<&0; sh -c 'cat <&3 & echo; wait'; true";
    let mut command = Command::new("sh");
    let mut root = command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    root.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let mut lister = Lister::new(root.id() as i32, Outsiders::default());
    let listed: Vec<_> = lister.list().unwrap().members.iter().map(|it| it.id.pid).collect();
    let followed = lister.follow_children().map(|found| found.iter().map(|it| it.pid).collect::<Vec<_>>());
    drop(root.stdin.take());
    root.wait().unwrap();
    assert_eq!((listed.len(), followed), (2, Some(listed)));
}
