//! One look-up and one connection to an endpoint that a provider keeps failing to reach, to learn
//! why. Nothing is sent on it.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use crate::process::details::{address_in, split_port};
use crate::record::{Connection, ConnectionState};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Instance metadata services that are outside the link-local ranges.
const METADATA: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

/// The `host:port` that a Go program with these variables connects to, to reach an endpoint: its proxy, or
/// the endpoint itself. `None` if that is in doubt, so that no proxy is ever passed by.
pub fn first_hop(endpoint: &str, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let setting = |name: &str| {
        [name.to_uppercase(), name.to_owned()]
            .iter()
            .find_map(|name| variable(name).filter(|it| !it.is_empty()))
    };
    let (host, port) = split_port(endpoint);
    let port = port.unwrap_or(443);
    let is_loopback = host == "localhost" || address_in(host).is_some_and(|address| address.is_loopback());
    let exceptions = setting("no_proxy").unwrap_or_default().to_lowercase();
    let is_excepted = exceptions.split(',').any(|entry| excepts(entry.trim(), &host.to_lowercase(), port));
    let (plain, secure) = (setting("http_proxy"), setting("https_proxy"));
    let proxy = match port {
        _ if is_loopback || is_excepted => None,
        80 => plain,
        443 => secure,
        // The port does not show the scheme, and so which of the two applies.
        _ if plain != secure => return None,
        _ => secure,
    };
    let Some(proxy) = proxy else { return Some(format!("{host}:{port}")) };
    // Whether a range such as 10.0.0.0/8 holds the address is left open.
    if address_in(host).is_some() && exceptions.contains('/') {
        return None;
    }
    let (scheme, rest) = proxy.split_once("://").unwrap_or(("http", &proxy));
    let (host, port) = split_port(rest.rsplit('@').next()?.split('/').next()?);
    let usual_port = match scheme {
        "http" => 80,
        "https" => 443,
        _ => 1080,
    };
    Some(format!("{host}:{}", port.unwrap_or(usual_port)))
}

/// Whether one entry of `NO_PROXY` covers a host.
fn excepts(entry: &str, host: &str, port: u16) -> bool {
    let (name, only_port) = split_port(entry);
    let domain = name.trim_start_matches('*');
    let is_below =
        || host.strip_suffix(domain.trim_start_matches('.')).is_some_and(|rest| rest.ends_with('.'));
    entry == "*"
        || !domain.is_empty() && only_port.is_none_or(|only| only == port) && (host == domain || is_below())
}

fn may_connect_to(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_link_local && !METADATA.contains(&address)
}

/// What is wrong with `host:port`. `None` if it accepts the connection, or may not be tried.
pub fn connect(peer: &str) -> Option<Connection> {
    let found = |state| Some(Connection { peer: peer.to_owned(), state });
    let addresses: Vec<_> = match peer.to_socket_addrs() {
        Ok(addresses) => addresses.collect(),
        Err(error) if error.kind() == ErrorKind::InvalidInput => return None,
        Err(_) => return found(ConnectionState::Unresolved),
    };
    if !addresses.iter().all(|address| may_connect_to(address.ip())) {
        return None;
    }
    // Many machines have no route for IPv6, which says nothing about the endpoint.
    let address = addresses.iter().min_by_key(|address| address.is_ipv6())?;
    match TcpStream::connect_timeout(address, CONNECT_TIMEOUT).err()?.kind() {
        ErrorKind::ConnectionRefused => found(ConnectionState::Refused),
        ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => found(ConnectionState::Unreachable),
        ErrorKind::TimedOut => found(ConnectionState::Connecting),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn the_proxy_is_never_passed_by() {
        let proxy = "HTTPS_PROXY=http://me:p%40ss@proxy.test:3128/";
        for (endpoint, variables, expected) in [
            ("api.test", "", Some("api.test:443")),
            ("api.test:443", proxy, Some("proxy.test:3128")),
            ("api.test:80", proxy, Some("api.test:80")),
            ("api.test:80", "http_proxy=proxy.test", Some("proxy.test:80")),
            ("api.test:6443", proxy, None),
            ("api.test:6443", "HTTPS_PROXY=socks5://p.test HTTP_PROXY=socks5://p.test", Some("p.test:1080")),
            ("[::1]:8200", proxy, Some("[::1]:8200")),
            ("a.api.test", &format!("{proxy} no_proxy=x,.API.test"), Some("a.api.test:443")),
            ("api.test", &format!("{proxy} NO_PROXY=*"), Some("api.test:443")),
            ("myapi.test", &format!("{proxy} NO_PROXY=api.test,"), Some("proxy.test:3128")),
            ("api.test", &format!("{proxy} NO_PROXY=api.test:8443"), Some("proxy.test:3128")),
            ("192.0.2.1", &format!("{proxy} NO_PROXY=192.0.2.0/24"), None),
        ] {
            let variable = |name: &str| {
                variables
                    .split(' ')
                    .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            assert_eq!(first_hop(endpoint, variable).as_deref(), expected, "{endpoint} with {variables}");
        }
    }

    /// Only the rule is asked: nothing connects to these.
    #[test]
    fn link_local_addresses_are_ruled_out() {
        for address in ["169.254.7.7", "::ffff:169.254.7.7", "fe80::7"] {
            assert!(!may_connect_to(address.parse().unwrap()), "{address}");
        }
        assert!(may_connect_to(Ipv4Addr::LOCALHOST.into()));
    }

    #[test]
    fn it_tells_why_and_sends_nothing() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = listener.local_addr().unwrap().to_string();
        assert_eq!(connect(&peer), None);
        assert_eq!(listener.accept().unwrap().0.read(&mut [0]).unwrap(), 0);
        // The port of a connected socket is taken, and nothing listens on it.
        let client = TcpStream::connect(&peer).unwrap();
        assert_eq!(
            connect(&client.local_addr().unwrap().to_string()).unwrap().state,
            ConnectionState::Refused
        );
        // A name with an empty label fails before any query is made.
        assert_eq!(connect("no..such.invalid:443").unwrap().state, ConnectionState::Unresolved);
    }
}
