//! Asks the kernel about TCP sockets (`sock_diag`): their peers, their states and what they have carried.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage, TCP_LISTEN, TCP_SYN_SENT};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::process::details::{Carried, TcpConnection};

// Where `tcp_info` has its fields. The struct grows with the kernel, so it is not parsed whole.
const LAST_DATA_SENT: usize = 44;
const LAST_DATA_RECEIVED: usize = 52;
const LAST_ACK_RECEIVED: usize = 56;
const BYTES_ACKED: usize = 120;
const BYTES_RECEIVED: usize = 128;
const DATA_SEGMENTS_IN: usize = 152;
const DATA_SEGMENTS_OUT: usize = 156;

pub struct TcpSocket {
    pub local_port: u16,
    /// `None` for one that listens.
    pub connection: Option<TcpConnection>,
}

/// Lists all of the machine's sockets only to find one that is new. A known one is asked for by its address.
#[derive(Default)]
pub struct SocketTable {
    addresses: FxHashMap<u64, (u8, SocketId)>,
}

impl SocketTable {
    /// The sockets with these inodes.
    pub fn read(&mut self, inodes: &FxHashSet<u64>) -> io::Result<FxHashMap<u64, TcpSocket>> {
        self.addresses.retain(|inode, _| inodes.contains(inode));
        let mut found = FxHashMap::default();
        if inodes.is_empty() {
            return Ok(found);
        }
        let (requests, flags) = if self.addresses.len() == inodes.len() {
            (self.addresses.values().cloned().collect(), NLM_F_REQUEST)
        } else {
            (vec![(AF_INET, SocketId::new_v4()), (AF_INET6, SocketId::new_v6())], NLM_F_REQUEST | NLM_F_DUMP)
        };
        let kernel = Socket::new(NETLINK_SOCK_DIAG)?;
        // The kernel answers within each call, so there is never anything to wait for.
        kernel.set_non_blocking(true)?;
        for (family, socket_id) in requests {
            ask(&kernel, family, socket_id, flags, |response| {
                let (header, inode) = (&response.header, u64::from(response.header.inode));
                if inodes.contains(&inode) {
                    self.addresses.insert(inode, (header.family, header.socket_id.clone()));
                    found.extend(describe(response).map(|socket| (inode, socket)));
                }
            })?;
        }
        Ok(found)
    }
}

fn ask(
    kernel: &Socket,
    family: u8,
    socket_id: SocketId,
    flags: u16,
    mut each: impl FnMut(&InetResponse),
) -> io::Result<()> {
    let open = StateFlags::ESTABLISHED | StateFlags::FIN_WAIT2 | StateFlags::CLOSE_WAIT;
    let states = open | StateFlags::SYN_SENT | StateFlags::LISTEN;
    let request =
        InetRequest { family, protocol: IPPROTO_TCP, extensions: ExtensionFlags::INFO, states, socket_id };
    let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
    request.header.flags = flags;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    kernel.send(&bytes, 0)?;
    loop {
        let (bytes, _) = kernel.recv_from_full()?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let message = NetlinkMessage::deserialize(rest).map_err(io::Error::other)?;
            rest = rest.get(message.header.length as usize..).unwrap_or_default();
            // Anything else ends a list, or says that the socket has gone.
            let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) = message.payload
            else {
                return Ok(());
            };
            each(&response);
        }
        if flags & NLM_F_DUMP == 0 {
            return Ok(());
        }
    }
}

fn describe(response: &InetResponse) -> Option<TcpSocket> {
    let (header, address) = (&response.header, &response.header.socket_id);
    if header.state == TCP_LISTEN {
        return Some(TcpSocket { local_port: address.source_port, connection: None });
    }
    let info =
        response.nlas.iter().find_map(|it| if let Nla::TcpInfo(info) = it { Some(info) } else { None })?;
    let small = |at: usize| Some(u32::from_ne_bytes(*info.get(at..)?.first_chunk()?));
    let large = |at: usize| Some(u64::from_ne_bytes(*info.get(at..)?.first_chunk()?));
    let ago = |at: usize| Some(Duration::from_millis(small(at)?.into()));
    let connection = TcpConnection {
        socket: header.inode.into(),
        peer: SocketAddr::new(address.destination_address.to_canonical(), address.destination_port),
        is_open: header.state != TCP_SYN_SENT,
        sent: Carried {
            // The kernel counts the opening SYN as a byte.
            bytes: large(BYTES_ACKED)?.saturating_sub(1),
            segments: small(DATA_SEGMENTS_OUT)?,
            ago: ago(LAST_DATA_SENT)?,
        },
        received: Carried {
            bytes: large(BYTES_RECEIVED)?,
            segments: small(DATA_SEGMENTS_IN)?,
            ago: ago(LAST_DATA_RECEIVED)?,
        },
        acknowledged_ago: ago(LAST_ACK_RECEIVED)?,
    };
    Some(TcpSocket { local_port: address.source_port, connection: Some(connection) })
}
