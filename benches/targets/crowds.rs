//! Rows with many Terraforms, or with many other processes on the machine.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use jiff::{Timestamp, ToSpan};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::figures::{beside, cpu_share, figure, memory, time};
use crate::workshop::{APPLY, RUN_ALL, Workshop, provisioned};

/// Long enough to hold the slowest thing that a quiet run repeats, the refresh of a large record.
const IDLE_SECONDS: i64 = 45;

pub fn idle_after(shop: &Workshop, runs: usize) {
    println!("idle: a script that sleeps after it has run Terraform {runs} times");
    shop.clear();
    let script = format!("seq {runs} | xargs -P2 -I. terraform workspace show; sleep {IDLE_SECONDS}");
    idle_load(shop, &format!("tfwatch -- sh -c '{script}'"));
}

pub fn crowd(shop: &Workshop, size: usize) {
    println!("crowd: a quiet apply beside {size} other processes and {size} connections");
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    shop.project(&provisioned(&format!("exec 3<>/dev/tcp/127.0.0.1/$(cat port); sleep {IDLE_SECONDS}")));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    fs::write(shop.path("port"), address.port().to_string()).unwrap();
    let connect = |_| (TcpStream::connect(address).unwrap(), listener.accept().unwrap());
    let _connections: Vec<_> = (0..size).map(connect).collect();
    // Each `cat` ends when its input closes. They leave this process's tree, which is sampled.
    nix::sys::prctl::set_child_subreaper(false).unwrap();
    let script = format!("exec 3<&0; for _ in $(seq {size}); do cat <&3 & done");
    let mut starter = Command::new("sh").args(["-c", &script]).stdin(Stdio::piped()).spawn().unwrap();
    let _input = starter.stdin.take();
    starter.wait().unwrap();
    nix::sys::prctl::set_child_subreaper(true).unwrap();
    idle_load(shop, &format!("tfwatch -- {APPLY}"));
    let [watched, bare] =
        shop.turns(shop.pairs * 10, ["tfwatch -- terraform version", "terraform version"], || ());
    beside("bare `version`", &watched, &bare, "at most 1.2");
}

/// The command must end with `IDLE_SECONDS` in which nothing happens.
fn idle_load(shop: &Workshop, line: &str) {
    let cost = shop.run(line, 0);
    let end = Timestamp::now() - 1.second();
    figure(
        "tfwatch's CPU, of one core",
        "%",
        [cost.load_in(end - (IDLE_SECONDS - 3).seconds()..end)],
        "under 0.5",
    );
    memory(&[cost], "32");
}

pub fn units(shop: &Workshop, count: usize, resources: usize) {
    println!("units: a plan of {count} Terragrunt units of {resources} resources, ten at once");
    shop.units(count, resources);
    let plan = &format!("{RUN_ALL} plan");
    shop.run(plan, 0);
    let [watched, bare] = shop.turns(shop.pairs, [&format!("tfwatch -- {plan}"), plan], || ());
    time("tfwatch", &watched, "");
    beside("bare", &watched, &bare, "at most 1");
    cpu_share(&watched);
    let shims = watched.iter().map(|cost| 100.0 * cost.shim_cpu / (cost.all_cpu - cost.own_cpu));
    figure("the shims' part of that", "%", shims, "");
    memory(&watched, "64");
}
