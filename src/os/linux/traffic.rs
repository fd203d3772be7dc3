//! The bytes that TCP connections have carried. A process's own I/O counters leave out `send` and
//! `recv`, which is how Python, curl and most C programs use the network.

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use rustc_hash::FxHashMap;

/// Where `tcp_info` has these two counters. The struct grows with the kernel, so it is not parsed whole.
const BYTES_ACKED: usize = 120;
const BYTES_RECEIVED: usize = 128;

/// The bytes received and sent on each connection, by its socket's inode.
#[derive(Default)]
pub struct Traffic(FxHashMap<u64, (u64, u64)>);

impl Traffic {
    /// Empty where the kernel does not tell.
    pub fn read() -> Self {
        let mut traffic = Self::default();
        traffic.add_family(AF_INET, SocketId::new_v4());
        traffic.add_family(AF_INET6, SocketId::new_v6());
        traffic
    }

    pub fn on(&self, socket: u64) -> (u64, u64) {
        self.0.get(&socket).copied().unwrap_or_default()
    }

    fn add_family(&mut self, family: u8, socket_id: SocketId) -> Option<()> {
        let states = StateFlags::ESTABLISHED | StateFlags::FIN_WAIT2 | StateFlags::CLOSE_WAIT;
        let request = InetRequest {
            family,
            protocol: IPPROTO_TCP,
            extensions: ExtensionFlags::INFO,
            states,
            socket_id,
        };
        let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
        request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
        request.finalize();
        let mut bytes = vec![0; request.buffer_len()];
        request.serialize(&mut bytes);
        let socket = Socket::new(NETLINK_SOCK_DIAG).ok()?;
        // The kernel answers within each call, so there is never anything to wait for.
        socket.set_non_blocking(true).and_then(|()| socket.send(&bytes, 0)).ok()?;
        loop {
            let (bytes, _) = socket.recv_from_full().ok()?;
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let message = NetlinkMessage::deserialize(rest).ok()?;
                rest = rest.get(message.header.length as usize..)?;
                let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) = message.payload
                else {
                    return Some(());
                };
                self.0.extend(counters(&found).map(|counters| (found.header.inode.into(), counters)));
            }
        }
    }
}

fn counters(connection: &InetResponse) -> Option<(u64, u64)> {
    let info =
        connection.nlas.iter().find_map(|it| if let Nla::TcpInfo(info) = it { Some(info) } else { None })?;
    let counter = |at: usize| Some(u64::from_ne_bytes(*info.get(at..)?.first_chunk()?));
    counter(BYTES_RECEIVED).zip(counter(BYTES_ACKED))
}
