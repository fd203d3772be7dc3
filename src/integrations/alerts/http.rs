//! One HTTP request, through the user's proxy and with the system's certificates.

use std::env;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Request, StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Error, Proxy};

/// Sends the request within the limit, and trusts `own_roots` beside the system's certificates.
/// The error says what went wrong without any part of the URL.
pub fn send(
    request: Request<Vec<u8>>,
    limit: Duration,
    own_roots: &[Certificate<'static>],
) -> Result<(), String> {
    let system = rustls_native_certs::load_native_certs().certs;
    let roots =
        system.iter().map(|der| Certificate::from_der(der).to_owned()).chain(own_roots.iter().cloned());
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and easy to cross-compile"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::from(roots))
        .build();
    let agent: Agent = Agent::config_builder()
        .tls_config(tls)
        .proxy(proxy_for(request.uri())?)
        .timeout_global(Some(limit))
        .user_agent(concat!("tfwatch/", env!("CARGO_PKG_VERSION")))
        // A redirected POST would arrive as a GET, with no body, and look delivered.
        .max_redirects(0)
        .http_status_as_error(false)
        .build()
        .into();
    let status: StatusCode = agent.run(request).map_err(reason)?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
}

/// Chooses as Terraform does: by the URL's scheme, and never for this machine or a host in `NO_PROXY`.
fn proxy_for(uri: &Uri) -> Result<Option<Proxy>, String> {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    if is_local || Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(uri)) {
        return Ok(None);
    }
    let names = if uri.scheme_str() == Some("https") {
        ["HTTPS_PROXY", "https_proxy"]
    } else {
        ["HTTP_PROXY", "http_proxy"]
    };
    let address = names.iter().filter_map(|name| env::var(name).ok()).find(|address| !address.is_empty());
    address.map(|address| Proxy::new(&address).map_err(reason)).transpose()
}

/// Only errors that are known to hold no URL are passed on in their own words.
fn reason(error: Error) -> String {
    match error {
        Error::Timeout(_) => "it did not answer in time".into(),
        Error::HostNotFound => "its host name does not resolve".into(),
        Error::InvalidProxyUrl => "the proxy's address is not a URL".into(),
        Error::ConnectProxyFailed(_) => "the proxy did not connect to it".into(),
        Error::Http(_) | Error::BadUri(_) => "its address is not a URL".into(),
        Error::Io(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            "TLS failed: is its certificate valid, and trusted by this system?".into()
        }
        Error::Io(error) => error.to_string(),
        _ => "the request failed".into(),
    }
}
