//! Follows TCP connections from sample to sample, to tell a poll from a keep-alive and from a
//! request that gets no answer.

use std::net::SocketAddr;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::process::details::TcpConnection;
use crate::process::{Process, ProcessTree};
use crate::record::{Connection, ConnectionState};
use crate::time::Moment;

/// A ping and its reply together are at most this long, in HTTP/2, WebSocket or SSH, with TLS around them.
const KEEP_ALIVE_BYTES: u64 = 96;

/// All the pings of one connection between two samples are less than this.
const KEEP_ALIVES_PER_SAMPLE: u64 = 256;

/// A request, or an attempt to connect, that is younger than this is only under way.
const ROUND_TRIP: Duration = Duration::from_millis(500);

/// Polls that were seen this long ago, or three of their intervals if that is longer, have stopped.
const POLLS_STOP_AFTER: Duration = Duration::from_secs(10);

/// What the connections of one process have carried since the last sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Without keep-alives.
    pub received: u64,
    pub sent: u64,
    pub keep_alives_received: u64,
    pub keep_alives_sent: u64,
}

#[derive(Clone, Copy, Debug)]
struct Followed {
    seen: TcpConnection,
    first_seen: Moment,
    is_unanswered: bool,
}

/// The samples in which one process got answers.
#[derive(Clone, Copy, Debug)]
struct Answers {
    last: Moment,
    /// Before the last. `None` after only one.
    interval: Option<Duration>,
    peer: Option<SocketAddr>,
}

/// How the connections of some processes stand.
#[derive(Clone, Debug, Default)]
pub struct Peers {
    /// Requests keep getting answers.
    pub is_polling: bool,
    /// The connection that is polled, or else the one that has waited longest.
    pub connection: Option<Connection>,
    pub has_waiting_connection: bool,
    /// The peer of the connection that was used last.
    pub last_used: Option<SocketAddr>,
}

#[derive(Debug, Default)]
pub struct Connections {
    /// By the holder's pid and the socket's inode.
    followed: FxHashMap<(i32, u64), Followed>,
    answers: FxHashMap<i32, Answers>,
}

impl Connections {
    /// `over` is the time since the last sample.
    pub fn measure(
        &mut self,
        processes: &ProcessTree,
        over: Duration,
        now: Moment,
    ) -> FxHashMap<i32, Traffic> {
        let earlier = std::mem::take(&mut self.followed);
        let mut answers = std::mem::take(&mut self.answers);
        let mut all_traffic = FxHashMap::<i32, Traffic>::default();
        for process in &processes.members {
            let pid = process.id.pid;
            self.answers.extend(answers.remove_entry(&pid));
            for &seen in connections_of(process) {
                let before = earlier.get(&(pid, seen.socket));
                let (sent, received, is_keep_alive) = carried(&seen, before.map(|it| &it.seen));
                let is_unanswered =
                    looks_unanswered(&seen) || (is_keep_alive && before.is_some_and(|it| it.is_unanswered));
                let first_seen = before.map_or(now, |it| it.first_seen);
                self.followed.insert((pid, seen.socket), Followed { seen, first_seen, is_unanswered });

                // All that a connection has carried before it was first seen may be old, or a handshake.
                let is_recent = seen.received.ago.min(seen.sent.ago) <= over;
                if before.is_none() && (!is_recent || seen.sent.ago < seen.received.ago || is_unanswered) {
                    continue;
                }
                let traffic = all_traffic.entry(pid).or_default();
                if is_keep_alive {
                    traffic.keep_alives_received += received;
                    traffic.keep_alives_sent += sent;
                } else {
                    traffic.received += received;
                    traffic.sent += sent;
                    if received > 0 {
                        self.note_answer(pid, Some(seen.peer), now);
                    }
                }
            }
        }
        all_traffic
    }

    /// `peer` is `None` for a connection that opened and closed between two samples.
    pub fn note_answer(&mut self, pid: i32, peer: Option<SocketAddr>, now: Moment) {
        let answers = self.answers.entry(pid).or_insert(Answers { last: now, interval: None, peer });
        if answers.last < now {
            answers.interval = Some(now.since(answers.last));
            answers.last = now;
        }
        answers.peer = peer.or(answers.peer);
    }

    pub fn peers(&self, processes: &[&Process], now: Moment) -> Peers {
        let goes_on = |answers: &&Answers| {
            answers
                .interval
                .is_some_and(|interval| now.since(answers.last) < POLLS_STOP_AFTER.max(interval * 3))
        };
        let answers = processes.iter().filter_map(|process| self.answers.get(&process.id.pid));
        let polls = answers.filter(goes_on).max_by_key(|answers| answers.last);

        let followed = || {
            processes.iter().flat_map(|process| {
                connections_of(process)
                    .iter()
                    .filter_map(|it| self.followed.get(&(process.id.pid, it.socket)))
            })
        };
        let waiting = || followed().filter_map(|it| Some((it.waiting_state(now)?, it)));
        let longest_waiting = waiting().max_by_key(|(state, it)| (*state, it.seen.sent.ago));
        // A request that has waited since the last answer, and for longer than polls are apart, ends them.
        let polls = polls.filter(|polls| {
            let is_overdue = now.since(polls.last) > polls.interval.unwrap_or_default() * 2 + ROUND_TRIP;
            !(is_overdue && longest_waiting.is_some())
        });
        let connection = match polls {
            Some(polls) => polls.peer.map(|peer| (peer, ConnectionState::Answered)),
            None => longest_waiting.map(|(state, it)| (it.seen.peer, state)),
        };
        Peers {
            is_polling: polls.is_some(),
            connection: connection.map(|(peer, state)| Connection { peer: peer.to_string(), state }),
            has_waiting_connection: longest_waiting.is_some(),
            last_used: followed()
                .filter(|it| it.seen.is_open)
                .min_by_key(|it| it.seen.sent.ago)
                .map(|it| it.seen.peer),
        }
    }
}

impl Followed {
    fn waiting_state(&self, now: Moment) -> Option<ConnectionState> {
        if !self.seen.is_open {
            (now.since(self.first_seen) >= ROUND_TRIP).then_some(ConnectionState::Connecting)
        } else {
            self.is_unanswered.then_some(ConnectionState::Unanswered)
        }
    }
}

fn connections_of(process: &Process) -> &[TcpConnection] {
    process.details.as_ref().map_or(&[], |details| &details.connections)
}

/// The bytes sent and received since `before`, and whether they are no more than keep-alives.
fn carried(seen: &TcpConnection, before: Option<&TcpConnection>) -> (u64, u64, bool) {
    let (sent_before, received_before) = before.map(|it| (it.sent, it.received)).unwrap_or_default();
    let sent = seen.sent.bytes.saturating_sub(sent_before.bytes);
    let received = seen.received.bytes.saturating_sub(received_before.bytes);
    let segments_out = seen.sent.segments.wrapping_sub(sent_before.segments);
    let segments_in = seen.received.segments.wrapping_sub(received_before.segments);
    let exchanges = match segments_out.min(segments_in) {
        0 => segments_out.max(segments_in),
        both_ways => both_ways,
    };
    let most = (KEEP_ALIVE_BYTES * u64::from(exchanges)).min(KEEP_ALIVES_PER_SAMPLE);
    (sent, received, sent + received <= most)
}

/// Whether the last data on a connection was a request.
fn looks_unanswered(seen: &TcpConnection) -> bool {
    /// The kernel's times are in ticks of up to 10 ms.
    const TICK: Duration = Duration::from_millis(10);
    let TcpConnection { sent, received, .. } = seen;
    if !seen.is_open || sent.segments == 0 || sent.ago < ROUND_TRIP {
        return false;
    }
    if received.bytes == 0 || sent.ago != received.ago {
        return received.bytes == 0 || sent.ago < received.ago;
    }
    // On a fast link, an answer and the next request fall in one tick. An answer carries the
    // acknowledgement of its request, so one that came alone, a little later, shows that none came.
    let delay = sent.ago.saturating_sub(seen.acknowledged_ago);
    (TICK..ROUND_TRIP).contains(&delay) || sent.segments > received.segments
}
