//! Kubernetes' config maps, and namespaces, which can only be deleted.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::Fault::{Pending, Silent, Throttled};
use super::{Reply, Request, SECRET, World};

pub fn settings(address: SocketAddr) -> String {
    format!("host = \"https://{address}\"\ninsecure = true\ntoken = \"{SECRET}\"")
}

pub fn answer(world: &mut World, request: &Request, path: &[&str]) -> Option<Reply> {
    let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let name = body["metadata"]["name"].as_str().unwrap_or(path[path.len() - 1]);
    Some(match world.meet(name, &[Throttled, Silent, Pending]) {
        Some(Silent) => return None,
        Some(Pending) => {
            let (metadata, status) = (json!({ "name": name }), json!({ "phase": "Terminating" }));
            Reply::json(
                200,
                json!({ "kind": "Namespace", "apiVersion": "v1", "metadata": metadata, "status": status }),
            )
        }
        Some(_) => {
            let status =
                json!({ "kind": "Status", "reason": "TooManyRequests", "message": SECRET, "code": 429 });
            Reply::json(429, status).with("Retry-After", 1)
        }
        None => {
            let metadata = json!({ "name": name, "namespace": "default" });
            Reply::json(200, json!({ "kind": "ConfigMap", "apiVersion": "v1", "metadata": metadata }))
        }
    })
}
