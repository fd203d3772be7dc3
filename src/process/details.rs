//! What a process holds open. It is read only while some work is slow, or the terminal is being read.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct ProcessDetails {
    /// Those that it has made, not those that it has accepted.
    pub connections: Vec<TcpConnection>,
    /// It accepts TCP connections, as a tunnel or a proxy does.
    pub listens: bool,
    /// The inode of the pipe that is its stdin.
    pub input_pipe: Option<u64>,
    /// Those that are its stdout and stderr.
    pub output_pipes: Vec<u64>,
    /// The other pipes that it reads, such as its children's output.
    pub other_read_pipes: Vec<u64>,
    /// For a Terraform, the bytes in its stdout's pipe that nothing has read yet.
    pub unread_output: u64,
    pub terminal: Option<TerminalUse>,
    /// Set if its variables show that Terragrunt started it, or an ancestor, as a hook.
    pub hook: Option<HookOrigin>,
    /// Its variables show that a Kubernetes client started it to get credentials.
    pub is_exec_plugin: bool,
}

/// One TCP connection, as the kernel counts it.
#[derive(Clone, Copy, Debug)]
pub struct TcpConnection {
    /// The inode of its socket.
    pub socket: u64,
    pub peer: SocketAddr,
    /// False while the peer has neither accepted nor refused it.
    pub is_open: bool,
    pub sent: Carried,
    pub received: Carried,
    /// Since the peer last acknowledged anything.
    pub acknowledged_ago: Duration,
}

/// The data that has gone one way on a connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Carried {
    pub bytes: u64,
    pub segments: u32,
    /// Since the last of it.
    pub ago: Duration,
}

/// A process's hold on a terminal from which it could read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TerminalUse {
    /// It has opened `/dev/tty`, which programs do to ask something. Otherwise it only inherited it.
    pub is_deliberate: bool,
    /// How that terminal is being read, by this process or another.
    pub reader: Option<TerminalReader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TerminalReader {
    /// Something waits for a line, as for an answer or a password.
    Line,
    /// Something takes single keys, as a pager, a menu or a relay does.
    Keys,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HookOrigin {
    pub name: String,
    /// Where it runs: its unit's directory, or that unit's cache.
    pub directory: Option<String>,
}

/// Splits `host:port` or `[::1]:port`. The port may be missing.
pub fn split_port(endpoint: &str) -> (&str, Option<u16>) {
    let split = endpoint.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
    split.and_then(|(host, port)| Some((host, Some(port.parse().ok()?)))).unwrap_or((endpoint, None))
}

/// The address that a host is, unless it is a name.
pub fn address_in(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}
