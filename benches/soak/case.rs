//! What the seed picks for one pair of runs: the script, the moment and the way of stopping it.

use nix::sys::signal::Signal::{self, SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::support::Tool;
use crate::support::apply::APPLY;

pub const RESOURCES: usize = 4;

/// Those that can make the file `next` do so if they go on after an apply that did not succeed.
const WRAPPERS: [(&str, &str); 10] = [
    ("none", "APPLY"),
    ("sh", "sh -c 'APPLY || touch next'"),
    ("tee", "bash -o pipefail -c 'APPLY 2>&1 | tee log || touch next'"),
    ("make", "make"),
    ("retry", "sh -c 'APPLY || { touch next; APPLY; }'"),
    ("forwarding", "bash -c 'APPLY & trap \"kill -INT $!\" INT TERM; wait $! || wait $!'"),
    (
        "python",
        "python3 -Sc 'import subprocess; exit = subprocess.run(\"APPLY\".split()).returncode; \
         exit and open(\"next\", \"w\"); raise SystemExit(exit)'",
    ),
    ("terragrunt", "terragrunt apply -auto-approve --non-interactive"),
    ("absolute path", "sh -c 'DIRECTORY/APPLY || touch next'"),
    ("captured", "bash -c 'log=$(APPLY 2>&1) || { echo \"$log\"; touch next; }'"),
];

/// What starts the script. They pass signals on, kill it, reset its signals, or give it a terminal of its own.
const RUNNERS: [&str; 6] = [
    "./script",
    "timeout -k 1m 1h ./script",
    "make script-target",
    "python3 -Sc 'import subprocess; raise SystemExit(subprocess.run(\"./script\").returncode)'",
    "node -e 'child_process.execFileSync(\"./script\", {stdio: \"inherit\"})'",
    "env SHELL=/bin/sh script -qec ./script /dev/null",
];

/// A backend proxy that forks a helper for each connection.
pub const TUNNEL: &str = r#"#!/usr/bin/python3 -S
import os, select, socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    near = server.accept()[0]
    if os.fork() == 0:
        far = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        while True:
            for end in select.select([near, far], [], [])[0]:
                (far if end is near else near).sendall(end.recv(65536) or os._exit(0))
    near.close()
"#;

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    StartUp,
    Lock,
    Plan,
    Apply,
    Save,
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum To {
    Command,
    /// On a terminal, SIGINT is typed.
    Group,
    /// By its pid, past every wrapper.
    Terraform,
    /// The script's own `timeout`, which then signals its child and its group.
    Timeout,
}

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub to: To,
    pub signals: &'static [Signal],
}

const WAYS: [Way; 10] = [
    Way { to: To::Terraform, signals: &[SIGINT] },
    Way { to: To::Timeout, signals: &[SIGALRM] },
    Way { to: To::Group, signals: &[SIGINT] },
    Way { to: To::Group, signals: &[SIGINT] },
    Way { to: To::Group, signals: &[SIGINT, SIGINT, SIGINT] },
    Way { to: To::Group, signals: &[SIGINT, SIGTERM, SIGINT] },
    Way { to: To::Group, signals: &[SIGTERM] },
    Way { to: To::Command, signals: &[SIGTERM] },
    Way { to: To::Group, signals: &[SIGHUP] },
    Way { to: To::Group, signals: &[SIGKILL] },
];

/// What a script does around its wrapper.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extra {
    Trap,
    Tunnel,
    Daemon,
    ParallelJob,
}

#[derive(Debug)]
pub struct Case {
    pub runner: &'static str,
    pub wrapper: (&'static str, &'static str),
    pub extras: Vec<Extra>,
    pub on_terminal: bool,
    pub moment: Moment,
    pub way: Way,
    /// From 0 to 1: how far into the moment the first signal comes, and the gap after each.
    pub delays: [f64; 4],
}

impl Case {
    pub fn draw(random: &mut fastrand::Rng) -> Self {
        use Moment::{Apply, Exit, Lock, Plan, Save, StartUp};
        let mut extras = vec![Extra::Trap, Extra::Tunnel, Extra::Daemon, Extra::ParallelJob];
        extras.retain(|_| random.u8(..5) < 2);
        let way = random.choice(WAYS).unwrap();
        // The script's own `timeout` is found by its name, so there must be no other.
        let has_runner = random.bool() && way.to != To::Timeout;
        Self {
            runner: RUNNERS[if has_runner { random.usize(1..RUNNERS.len()) } else { 0 }],
            wrapper: random.choice(WRAPPERS).unwrap(),
            extras,
            on_terminal: random.u8(..3) == 0,
            moment: random.choice([StartUp, Lock, Plan, Apply, Apply, Save, Exit]).unwrap(),
            way,
            delays: [(); 4].map(|()| random.f64()),
        }
    }

    pub fn has(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }

    /// The signal is for one Terraform, so the script is meant to go on.
    pub fn is_stop(&self) -> bool {
        matches!(self.way.to, To::Command | To::Group)
    }

    /// While no Terraform runs below `script -c`, Ctrl-C is a key for it and no stop.
    pub fn may_pass_key(&self) -> bool {
        self.runner.contains("script -")
            && self.on_terminal
            && self.way.to == To::Group
            && self.way.signals[0] == SIGINT
    }

    /// With no extras the script is only an `exec`. `port` is the backend's.
    pub fn script(&self, port: &str) -> String {
        let directory = Tool::TERRAFORM.path().parent().unwrap().display().to_string();
        let line = self.wrapper.1.replace("APPLY", APPLY).replace("DIRECTORY", &directory);
        let line = if self.way.to == To::Timeout { format!("timeout 1h {line}") } else { line };
        if self.extras.is_empty() {
            return format!("#!/bin/bash\nexec {line}\n");
        }
        let lines = self.extras.iter().map(|extra| match extra {
            Extra::Trap => "trap 'echo cleaned > cleaned' EXIT; : > armed\n".to_owned(),
            Extra::Tunnel => format!(
                "mkfifo ../port; ./tunnel {port} > ../port 2>&- & read -r port < ../port\n\
                 export TF_HTTP_{{,LOCK_,UNLOCK_}}ADDRESS=http://127.0.0.1:$port/\n"
            ),
            Extra::Daemon => "sh -c ': > daemon-began; exec daemon 500' >&- 2>&- &\n".to_owned(),
            Extra::ParallelJob => {
                "{ : > job-began; until [ -e released ]; do sleep 0.5; done; : > job-ended; } >&- 2>&- & job=$!\n".to_owned()
            }
        });
        format!(
            "#!/bin/bash\n{}{line}\ncode=$?\n[ -z \"$job\" ] || wait $job\nexit $code\n",
            lines.collect::<String>()
        )
    }

    /// A resource exists, as far as the soak is concerned, once its provisioner has made a file.
    pub fn config(&self) -> String {
        let resource = |index: usize| {
            let after = if index < 2 { String::new() } else { format!("terraform_data.r{}", index - 2) };
            let service = index == 0 && self.has(Extra::Daemon);
            let service = if service { "nohup service 500 >/dev/null 2>&1 &" } else { "" };
            format!(
                "resource \"terraform_data\" \"r{index}\" {{\n depends_on = [{after}]\n \
                 provisioner \"local-exec\" {{ command = \": > $HERE/r{index}; sleep 0.4; {service}\" }}\n}}\n"
            )
        };
        "terraform {\n backend \"http\" {}\n}\n".to_owned()
            + &(0..RESOURCES).map(resource).collect::<String>()
    }
}
