//! A Terraform `http` backend on loopback, which can be slow or silent.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::Value;
use tiny_http::{Request, Response, Server};

#[derive(Default)]
pub struct Stored {
    pub state: Option<String>,
    /// The holder's lock info, as JSON.
    pub lock: Option<String>,
    /// Seconds that each save takes.
    pub save_delay: f64,
    /// Seconds that each answer to a lock, an unlock or a read takes to arrive.
    pub answer_delay: f64,
    /// Methods that are never answered.
    pub silent: Vec<&'static str>,
    /// Methods that are answered with 403.
    pub refused: Vec<&'static str>,
    /// The method of every request so far.
    pub requests: Vec<String>,
    unanswered: Vec<Request>,
}

pub struct Backend {
    server: Arc<Server>,
    stored: Arc<Mutex<Stored>>,
}

impl Backend {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let stored = Arc::<Mutex<Stored>>::default();
        let (accepting, shared) = (server.clone(), stored.clone());
        thread::spawn(move || {
            for request in accepting.incoming_requests() {
                let shared = shared.clone();
                thread::spawn(move || answer(request, &shared));
            }
        });
        Self { server, stored }
    }

    /// Its host and port.
    pub fn address(&self) -> String {
        self.server.server_addr().to_string()
    }

    /// The `terraform` block that uses this backend.
    pub fn block(&self) -> String {
        let url = format!("http://{}/state", self.address());
        format!(
            "terraform {{\n backend \"http\" {{\n address = \"{url}\"\n lock_address = \"{url}\"\n \
             unlock_address = \"{url}\"\n }}\n}}\n"
        )
    }

    pub fn stored(&self) -> MutexGuard<'_, Stored> {
        self.stored.lock().unwrap()
    }

    pub fn is_locked(&self) -> bool {
        self.stored().lock.is_some()
    }

    /// The names of the saved resources, sorted, each with ` (tainted)` if it is.
    pub fn resources(&self) -> Vec<String> {
        let state: Value = serde_json::from_str(self.stored().state.as_deref().unwrap_or("{}")).unwrap();
        let mut names = Vec::new();
        for resource in state["resources"].as_array().into_iter().flatten() {
            for instance in resource["instances"].as_array().unwrap() {
                let mark = if instance["status"] == "tainted" { " (tainted)" } else { "" };
                names.push(format!("{}{mark}", resource["name"].as_str().unwrap()));
            }
        }
        names.sort();
        names
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn answer(mut request: Request, shared: &Mutex<Stored>) {
    let method = request.method().to_string();
    let mut body = String::new();
    let _ = request.as_reader().read_to_string(&mut body);
    let mut stored = shared.lock().unwrap();
    stored.requests.push(method.clone());
    if stored.silent.contains(&method.as_str()) {
        return stored.unanswered.push(request);
    }
    let answer_delay = stored.answer_delay;
    let (status, text) = match method.as_str() {
        method if stored.refused.contains(&method) => (403, String::new()),
        "GET" => stored.state.clone().map_or((404, String::new()), |state| (200, state)),
        "LOCK" if stored.lock.is_some() => (423, stored.lock.clone().unwrap()),
        "LOCK" | "UNLOCK" => {
            stored.lock = (method == "LOCK").then_some(body);
            (200, String::new())
        }
        _ => {
            let delay = stored.save_delay;
            drop(stored);
            super::sleep(delay);
            shared.lock().unwrap().state = Some(body);
            return drop(request.respond(Response::empty(200)));
        }
    };
    drop(stored);
    super::sleep(answer_delay);
    let _ = request.respond(Response::from_string(text).with_status_code(status));
}
