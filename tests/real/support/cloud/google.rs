//! Compute Engine's networks, and the operations that create and delete them; GKE's node pools; and
//! Cloud SQL's databases.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::Fault::{Pending, Queued, Silent, Throttled};
use super::{Reply, Request, SECRET, World};

pub fn settings(address: SocketAddr) -> String {
    format!(
        "project = \"demo\"\nregion = \"europe-west1\"\naccess_token = \"{SECRET}\"\npoll_interval = \"1s\"\n\
         compute_custom_endpoint = \"http://{address}/compute/v1/\"\n\
         container_custom_endpoint = \"http://{address}/container/v1/\"\n\
         sql_custom_endpoint = \"http://{address}/sql/v1beta4/\""
    )
}

pub fn answer(world: &mut World, request: &Request, path: &[&str]) -> Option<Reply> {
    let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let name = body["name"].as_str().unwrap_or(path[path.len() - 1]).trim_start_matches("operation-");
    let operation = |status| json!({ "name": format!("operation-{name}"), "status": status });
    let faults = if path.contains(&"operations") { &[Pending][..] } else { &[Throttled, Silent] };
    let answer = match (world.meet(name, faults), request.method.as_str()) {
        (Some(Silent), _) => return None,
        (Some(Throttled), _) => return error(429, "rateLimitExceeded"),
        (Some(_), _) => operation("RUNNING"),
        _ if path.contains(&"operations") => operation("DONE"),
        (_, "POST") => {
            world.objects.insert(name.into(), request.body.clone());
            // Once interrupted, the provider gives up on any operation that it would have to poll.
            operation(if name.contains("pending") { "RUNNING" } else { "DONE" })
        }
        (_, "DELETE") => {
            world.objects.remove(name);
            operation("RUNNING")
        }
        _ => match world.objects.get(name) {
            Some(_) => {
                json!({ "name": name, "id": "1", "selfLink": request.path, "autoCreateSubnetworks": true })
            }
            None => return error(404, "notFound"),
        },
    };
    Some(Reply::json(200, answer))
}

pub fn answer_gke(world: &mut World, request: &Request, path: &[&str]) -> Option<Reply> {
    let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let name = body["nodePool"]["name"].as_str().unwrap_or(path[path.len() - 1]);
    let pool = |name: &str| {
        let link = format!(
            "https://container.test/v1/projects/demo/locations/europe-west1/clusters/main/nodePools/{name}"
        );
        json!({ "name": name, "selfLink": link, "status": "RUNNING", "config": {}, "management": {} })
    };
    let answer = match (request.method.as_str(), path[path.len() - 2]) {
        ("POST", _) if world.meet(name, &[Queued]).is_some() => return error(400, "failedPrecondition"),
        ("POST", _) => {
            world.objects.insert(name.into(), request.body.clone());
            json!({ "name": "operation-1", "status": "DONE" })
        }
        (_, "nodePools") if !world.objects.contains_key(name) => return error(404, "notFound"),
        (_, "nodePools") => pool(name),
        // The cluster, or its list of pools.
        _ => {
            json!({ "status": "RUNNING", "nodePools": world.objects.keys().map(|name| pool(name)).collect::<Vec<_>>() })
        }
    };
    Some(Reply::json(200, answer))
}

pub fn answer_sql(world: &mut World, request: &Request) -> Option<Reply> {
    if request.method == "POST" && world.meet(&request.body, &[Queued]).is_some() {
        return error(409, "operationInProgress");
    }
    // It serves as the operation and as the database.
    Some(Reply::json(
        200,
        json!({ "name": "queued", "instance": "main", "project": "demo", "selfLink": "x", "status": "DONE" }),
    ))
}

fn error(status: u16, reason: &str) -> Option<Reply> {
    let error = json!({ "code": status, "message": SECRET, "errors": [{ "reason": reason }] });
    Some(Reply::json(status, json!({ "error": error })))
}
