//! The servers that providers wait on in these tests, all on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, geteuid};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::wait_until;

/// Accepts connections and never says a word.
pub fn silent() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().collect::<Vec<_>>());
    address
}

/// A port that refuses connections for as long as this lives, since a connected socket has it.
pub struct ClosedPort(TcpStream);

impl ClosedPort {
    pub fn new() -> Self {
        Self(TcpStream::connect(silent()).unwrap())
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}

/// As much of Kubernetes as it takes for Helm, with its releases in memory, to install one pod and wait for it.
pub struct Cluster {
    pub address: SocketAddr,
    is_ready: Arc<AtomicBool>,
}

impl Cluster {
    /// Unless it `keeps_connections`, it closes each after one answer.
    pub fn start(keeps_connections: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cluster = Self { address: listener.local_addr().unwrap(), is_ready: Arc::default() };
        let (is_ready, pod) = (cluster.is_ready.clone(), Arc::new(Mutex::new(None)));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (is_ready, pod) = (is_ready.clone(), pod.clone());
                thread::spawn(move || {
                    let mut stream = BufReader::new(stream);
                    while let Some((line, body)) = read_request(&mut stream) {
                        let (status, reply) = answer(&line, body, &is_ready, &mut pod.lock().unwrap());
                        let (reply, close) =
                            (reply.to_string(), if keeps_connections { "keep-alive" } else { "close" });
                        let reply = format!(
                            "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nConnection: {close}\r\n\
                             Content-Length: {}\r\n\r\n{reply}",
                            reply.len()
                        );
                        if stream.get_mut().write_all(reply.as_bytes()).is_err() {
                            break;
                        }
                    }
                });
            }
        });
        cluster
    }

    pub fn make_pod_ready(&self) {
        self.is_ready.store(true, Ordering::Relaxed);
    }
}

/// The first line of an HTTP request, and its body.
fn read_request(stream: &mut BufReader<TcpStream>) -> Option<(String, Vec<u8>)> {
    let head: Vec<_> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).ok()?;
    Some((head.first()?.clone(), body))
}

fn answer(line: &str, body: Vec<u8>, is_ready: &AtomicBool, pod: &mut Option<Value>) -> (u16, Value) {
    let mut words = line.split([' ', '?']);
    let (method, path) = (words.next().unwrap(), words.next().unwrap());
    let pods = json!({"name": "pods", "kind": "Pod", "namespaced": true, "verbs": ["create", "get"]});
    let found = match (method, path) {
        ("GET", "/version") => Some(json!({"major": "1", "minor": "33", "gitVersion": "v1.33.0"})),
        ("GET", "/api") => Some(json!({"kind": "APIVersions", "versions": ["v1"]})),
        ("GET", "/apis") => Some(json!({"kind": "APIGroupList", "groups": []})),
        ("GET", "/api/v1") => Some(json!({"groupVersion": "v1", "resources": [pods]})),
        ("GET", "/api/v1/namespaces/default/pods/web") => pod.clone().map(|mut pod| {
            let ready = if is_ready.load(Ordering::Relaxed) { "True" } else { "False" };
            pod["status"] = json!({"conditions": [{"type": "Ready", "status": ready}]});
            pod
        }),
        ("POST", "/api/v1/namespaces/default/pods") => {
            *pod = serde_json::from_slice(&body).ok();
            pod.clone()
        }
        _ => None,
    };
    let missing =
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
    found.map_or((404, missing), |found| (200, found))
}

/// A real PostgreSQL server, which trusts the user `postgres`.
pub struct Postgres {
    pub port: u16,
    server: Child,
    _data: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let data = tempfile::tempdir().unwrap();
        // The server refuses to run as root.
        let user = geteuid().is_root().then(|| User::from_name("nobody").unwrap().unwrap());
        if let Some(user) = &user {
            chown(data.path(), Some(user.uid.as_raw()), None).unwrap();
        }
        std::fs::set_permissions(data.path(), PermissionsExt::from_mode(0o700)).unwrap();
        let program = |name| {
            let mut command = postgres_program(name);
            command.arg("-D").arg(data.path()).current_dir("/").stdout(Stdio::null());
            if let Some(user) = &user {
                command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            }
            command
        };
        assert!(
            program("initdb")
                .args(["-U", "postgres", "-A", "trust", "--no-sync"])
                .status()
                .unwrap()
                .success()
        );
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let options = ["-h", "127.0.0.1", "-p", &port.to_string(), "-k", "", "-F"];
        let server = program("postgres").args(options).stderr(Stdio::null()).spawn().unwrap();
        let postgres = Self { port, server, _data: data };
        wait_until("PostgreSQL is up", || {
            postgres.psql().args(["-c", "select 1"]).output().unwrap().status.success()
        });
        postgres
    }

    /// Runs statements in a transaction that stays open until the session is dropped.
    pub fn hold(&self, statements: &str) -> Child {
        let mut session = self.psql().arg("-q").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(session.stdin.as_mut().unwrap(), "begin; {statements};\n\\echo held").unwrap();
        let mut line = String::new();
        BufReader::new(session.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "held\n");
        session
    }

    fn psql(&self) -> Command {
        let mut command = postgres_program("psql");
        command.args(["-X", "-h", "127.0.0.1", "-U", "postgres", "-p", &self.port.to_string()]);
        command
    }
}

/// Debian's, which any user can reach.
fn postgres_program(name: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is missing: run scripts/test");
    let servers = versions.map(|version| version.unwrap().path().join("bin"));
    Command::new(servers.filter(|programs| programs.join("postgres").exists()).max().unwrap().join(name))
}

impl Drop for Postgres {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.server.id() as i32), Signal::SIGQUIT).unwrap();
        self.server.wait().unwrap();
    }
}
