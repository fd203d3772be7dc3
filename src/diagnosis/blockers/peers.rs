//! Puts what the kernel shows of a blocker's connections into its record and its words.

use crate::process::details::{address_in, split_port};
use crate::record::{Api, Blocker, Cause, Connection, ConnectionState};
use crate::state::vertex::Observed;

/// Adds a connection to a blocker whose cause is known from elsewhere.
pub fn add_connection(blocker: &mut Blocker, connection: Option<&Connection>) {
    let Some(mut connection) = connection.cloned() else { return };
    name_peer(&mut connection, blocker.api.as_ref());
    let is_implied = matches!(
        (blocker.cause, connection.state),
        (Cause::ApiPolling, ConnectionState::Answered) | (Cause::ApiUnanswered, ConnectionState::Unanswered)
    );
    blocker.detail +=
        &if is_implied { format!(" at {}", connection.peer) } else { format!("; {}", fact(&connection)) };
    blocker.connection = Some(connection);
}

/// The kernel knows only an address, and a failed look-up only a name. The call's host completes either.
pub fn name_peer(connection: &mut Connection, api: Option<&Api>) {
    let Some(host) = api.and_then(|api| api.host.as_deref()) else { return };
    let (name, port) = split_port(host);
    let port = port.unwrap_or(443);
    let is_same = match split_port(&connection.peer) {
        (peer, None) => peer == name,
        (peer, Some(peer_port)) => {
            peer_port == port && address_in(peer).is_some() && address_in(name).is_none()
        }
    };
    if is_same {
        connection.peer = format!("{name}:{port}");
    }
}

/// The cause and detail that a provider's connections give, where its log says nothing.
pub fn describe_silent_provider(blocker: &mut Blocker, title: &str, observed: &Observed) {
    blocker.connection.clone_from(&observed.connection);
    (blocker.cause, blocker.detail) = match (&observed.connection, &observed.idle_peer) {
        (Some(connection), _) if observed.is_polling => {
            (Cause::ApiPolling, format!("{title} is polling {}, which answers", connection.peer))
        }
        (None, _) if observed.is_polling => {
            (Cause::ApiPolling, format!("{title} is polling, and gets answers"))
        }
        (Some(connection), _) if connection.state != ConnectionState::Answered => {
            (Cause::ApiUnanswered, format!("{title} is waiting: {}", fact(connection)))
        }
        (_, Some(peer)) => {
            (Cause::ProviderSilent, format!("{title} has not answered; its connection to {peer} is silent"))
        }
        _ => (Cause::ProviderSilent, format!("{title} has not answered")),
    };
}

fn fact(connection: &Connection) -> String {
    let peer = &connection.peer;
    match connection.state {
        ConnectionState::Connecting => format!("the connection to {peer} does not open"),
        ConnectionState::Refused => format!("the connection to {peer} is refused"),
        ConnectionState::Unresolved => format!("the name {} does not resolve", split_port(peer).0),
        ConnectionState::Unreachable => format!("there is no route to {peer}"),
        ConnectionState::Unanswered => format!("a request to {peer} has had no answer"),
        ConnectionState::Answered => format!("its requests to {peer} get answers"),
    }
}
