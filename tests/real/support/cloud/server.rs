//! HTTP and HTTPS on one loopback port, with a thread for each connection, so that any number of
//! requests can be left unanswered.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Request {
    pub method: String,
    /// Without the query.
    pub path: String,
    pub query: String,
    pub body: String,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    /// How long it takes to come.
    pub delay: Duration,
}

impl Reply {
    pub fn xml(status: u16, body: String) -> Self {
        Self { status, headers: vec![("Content-Type", "text/xml".into())], body, delay: Duration::ZERO }
    }

    pub fn json(status: u16, body: serde_json::Value) -> Self {
        Self {
            headers: vec![("Content-Type", "application/json".into())],
            ..Self::xml(status, body.to_string())
        }
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}

/// Serves until the test process ends. `None` leaves a request unanswered. Returns the address and
/// the certificate to trust.
pub fn start(
    answer: impl Fn(SocketAddr, &Request) -> Option<Reply> + Send + Sync + 'static,
) -> (SocketAddr, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring is quick to build, and loopback needs no post-quantum keys")]
    let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap());
    let answer = Arc::new(move |request: &Request| answer(address, request));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (tls, answer) = (tls.clone(), answer.clone());
            thread::spawn(move || {
                if starts_tls(&stream)? {
                    converse(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &*answer)
                } else {
                    converse(stream, &*answer)
                }
            });
        }
    });
    (address, identity.cert.pem())
}

fn starts_tls(stream: &TcpStream) -> io::Result<bool> {
    const HANDSHAKE: u8 = 0x16;
    let mut first = [0];
    stream.peek(&mut first)?;
    Ok(first == [HANDSHAKE])
}

fn converse(stream: impl Read + Write, answer: &impl Fn(&Request) -> Option<Reply>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = receive(&mut stream)?;
        let Some(reply) = answer(&request) else {
            return io::copy(&mut stream, &mut io::sink()).map(drop);
        };
        thread::sleep(reply.delay);
        let mut text =
            format!("HTTP/1.1 {} Status\r\nContent-Length: {}\r\n", reply.status, reply.body.len());
        text.extend(reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        text += "\r\n";
        if request.method != "HEAD" {
            text += &reply.body;
        }
        stream.get_mut().write_all(text.as_bytes())?;
        stream.get_mut().flush()?;
    }
}

fn receive(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let length = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let mut body = vec![0; length.map_or(0, |header| str::from_utf8(header.value).unwrap().parse().unwrap())];
    stream.read_exact(&mut body)?;
    let target = parsed.path.unwrap();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Ok(Request {
        method: parsed.method.unwrap().into(),
        path: path.into(),
        query: query.into(),
        body: String::from_utf8_lossy(&body).into_owned(),
    })
}
