//! GitHub's users, behind its rate limit.

use std::net::SocketAddr;

use serde_json::json;

use super::Fault::Throttled;
use super::{Reply, SECRET, World};

/// How long a rate limit lasts.
const RESET_SECONDS: i64 = 20;

pub fn settings(address: SocketAddr) -> String {
    format!("base_url = \"http://{address}/\"\nowner = \"demo\"\ntoken = \"{SECRET}\"")
}

pub fn answer(world: &mut World, path: &[&str]) -> Option<Reply> {
    let name = path[path.len() - 1];
    Some(match world.meet(name, &[Throttled]) {
        Some(_) => Reply::json(403, json!({ "message": format!("API rate limit exceeded for {SECRET}") }))
            .with("X-RateLimit-Limit", 5000)
            .with("X-RateLimit-Remaining", 0)
            .with("X-RateLimit-Reset", jiff::Timestamp::now().as_second() + RESET_SECONDS),
        None if name.ends_with("keys") => Reply::json(200, json!([])),
        None => Reply::json(200, json!({ "login": name, "id": 1 })),
    })
}
