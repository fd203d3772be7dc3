//! An HTTP server on loopback that keeps what it is sent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread;

use tiny_http::{Response, Server};

pub struct Received {
    pub url: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Receiver {
    server: Arc<Server>,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Receiver {
    pub fn start() -> Self {
        Self::answering(|_| (200, Vec::new()))
    }

    /// `answer` gives the status and the body for a URL.
    pub fn answering(answer: impl Fn(&str) -> (u16, Vec<u8>) + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let (accepting, kept) = (server.clone(), received.clone());
        thread::spawn(move || {
            for mut request in accepting.incoming_requests() {
                let mut body = Vec::new();
                request.as_reader().read_to_end(&mut body).unwrap();
                let headers = request.headers().iter();
                let headers = headers.map(|it| (it.field.to_string().to_lowercase(), it.value.to_string()));
                kept.lock().unwrap().push(Received {
                    url: request.url().into(),
                    headers: headers.collect(),
                    body,
                });
                let (status, body) = answer(request.url());
                request.respond(Response::from_data(body).with_status_code(status)).unwrap();
            }
        });
        Self { server, received }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    /// What has come since the last call.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.received.lock().unwrap())
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
