//! The supervisor's sockets: to the keeper, to the client that launched the run, and to whoever
//! connects later. Each has tasks and a bounded queue of its own, so none can hold up the run.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::{self, Sender};
use tokio::task::JoinSet;

use crate::failure::OrLog;
use crate::protocol;
use crate::protocol::{CommandStatus, Reply, Request};

use std::os::unix::net as blocking;

const LONGEST_REQUEST: u64 = 64 << 10;
const MOST_CLIENTS: usize = 64;
const QUEUED_REPLIES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClientId(u64);

/// The client that launched the run.
pub const OWNER: ClientId = ClientId(0);

#[derive(Debug)]
pub enum Event {
    Connected(UnixStream),
    /// `None` when the client has gone, or sent something that is no request.
    Client(ClientId, Option<Request>),
    /// `None` when the keeper has gone.
    Keeper(Option<CommandStatus>),
    /// The supervisor itself was signalled, most likely along with every process of the run.
    Signalled,
    TraceGrew,
}

struct Link {
    id: ClientId,
    replies: Sender<Reply>,
    is_attached: bool,
}

pub struct Links {
    events: Sender<Event>,
    links: Vec<Link>,
    writers: JoinSet<()>,
    next_id: u64,
}

impl Links {
    pub fn open(
        events: Sender<Event>,
        keeper: blocking::UnixStream,
        owner: blocking::UnixStream,
        control: Option<blocking::UnixListener>,
    ) -> io::Result<Self> {
        let adopt = |socket: blocking::UnixStream| {
            socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket))
        };
        tokio::spawn(read_messages(adopt(keeper)?, events.clone(), Event::Keeper));
        if let Some(control) = control {
            control.set_nonblocking(true)?;
            tokio::spawn(accept(UnixListener::from_std(control)?, events.clone()));
        }
        let mut links = Self { events, links: Vec::new(), writers: JoinSet::new(), next_id: OWNER.0 };
        links.add(adopt(owner)?);
        Ok(links)
    }

    pub fn add(&mut self, socket: UnixStream) {
        // Idle connections make way, so that they cannot shut out `tfwatch stop`.
        if self.links.len() >= MOST_CLIENTS {
            let idlest =
                self.links.iter().filter(|link| link.id != OWNER).min_by_key(|link| link.is_attached);
            self.remove(idlest.map_or(OWNER, |link| link.id));
        }
        while self.writers.try_join_next().is_some() {}
        let id = ClientId(self.next_id);
        self.next_id += 1;
        let (replies, mut queue) = mpsc::channel(QUEUED_REPLIES);
        let (reader, mut writer) = socket.into_split();
        let reading = tokio::spawn(read_messages(reader, self.events.clone(), move |request| {
            Event::Client(id, request)
        }));
        self.writers.spawn(async move {
            // A failed write is left for the reader to report.
            while let Some(reply) = queue.recv().await {
                writer.write_all(&protocol::encode(&reply)).await.or_log("answer a client");
            }
            reading.abort();
        });
        self.links.push(Link { id, replies, is_attached: false });
    }

    pub fn remove(&mut self, id: ClientId) {
        self.links.retain(|link| link.id != id);
    }

    pub fn attach(&mut self, id: ClientId) {
        self.links.iter_mut().filter(|link| link.id == id).for_each(|link| link.is_attached = true);
    }

    pub fn has_attached(&self) -> bool {
        self.links.iter().any(|link| link.is_attached)
    }

    /// A client that has fallen behind misses it.
    pub fn send(&self, id: ClientId, reply: Reply) {
        if let Some(link) = self.links.iter().find(|link| link.id == id) {
            link.replies.try_send(reply).or_log("queue a reply");
        }
    }

    pub fn show_attached(&self, output: &[u8]) {
        // The last place in the queue is kept for the exit code.
        for link in self.links.iter().filter(|link| link.is_attached && link.replies.capacity() > 1) {
            link.replies.try_send(Reply::Output(output.to_vec())).or_log("queue output");
        }
    }

    /// Gives the waiting clients their exit code, and all of them a moment to take it.
    pub async fn close(mut self, code: u8) {
        for link in self.links.drain(..).filter(|link| link.id == OWNER || link.is_attached) {
            link.replies.try_send(Reply::Exit(code)).or_log("queue the exit code");
        }
        tokio::time::timeout(Duration::from_secs(1), self.writers.join_all())
            .await
            .or_log("reach every client");
    }
}

async fn accept(listener: UnixListener, events: Sender<Event>) {
    let owner = nix::unistd::geteuid().as_raw();
    loop {
        match listener.accept().await {
            Ok((socket, _)) if socket.peer_cred().is_ok_and(|peer| peer.uid() == owner) => {
                events.send(Event::Connected(socket)).await.or_log("take in a client");
            }
            Ok(_) => {}
            Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}

async fn read_messages<T: DeserializeOwned>(
    socket: impl AsyncRead + Unpin,
    events: Sender<Event>,
    event: impl Fn(Option<T>) -> Event,
) {
    let mut socket = BufReader::new(socket);
    loop {
        let mut line = Vec::new();
        (&mut socket).take(LONGEST_REQUEST).read_until(b'\n', &mut line).await.or_log("read a message");
        let message = serde_json::from_slice(&line).ok();
        let is_last = message.is_none();
        if events.send(event(message)).await.is_err() || is_last {
            return;
        }
    }
}
