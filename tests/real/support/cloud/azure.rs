//! Azure's metadata and sign-in, and public IP addresses, whose creation is a polled operation.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::Fault::{Pending, Queued, Silent, Throttled};
use super::{Reply, Request, SECRET, World};

const ID: &str = "00000000-0000-0000-0000-000000000001";
/// Unsigned, with the claims `{"oid":"1","tid":"1","appid":"1"}`.
const TOKEN: &str = "e30.eyJvaWQiOiIxIiwidGlkIjoiMSIsImFwcGlkIjoiMSJ9";

pub fn settings(address: SocketAddr) -> String {
    format!(
        "features {{}}\nmetadata_host = \"{address}\"\nsubscription_id = \"{ID}\"\ntenant_id = \"{ID}\"\n\
         client_id = \"{ID}\"\nclient_secret = \"{SECRET}\"\nuse_cli = false\n\
         resource_provider_registrations = \"none\""
    )
}

pub fn answer(world: &mut World, address: SocketAddr, request: &Request, path: &[&str]) -> Option<Reply> {
    let here = format!("https://{address}");
    let name = path[path.len() - 1];
    let error = |status, code| Reply::json(status, json!({ "error": { "code": code, "message": SECRET } }));
    let answer = match name {
        "endpoints" => json!({
            "name": "Loopback", "resourceManager": here, "microsoftGraphResourceId": here,
            "authentication": { "loginEndpoint": here, "audiences": [here], "tenant": "common", "identityProvider": "AAD" },
            "suffixes": { "storage": "storage.invalid", "keyVaultDns": "vault.invalid" },
        }),
        "token" => {
            json!({ "access_token": format!("{TOKEN}.{SECRET}"), "token_type": "Bearer", "expires_in": 3600 })
        }
        "providers" | "locations" => json!({ "value": [] }),
        _ if path.contains(&"operations") => {
            json!({ "status": if world.meet(name, &[Pending]).is_some() { "InProgress" } else { "Succeeded" } })
        }
        _ if request.method == "PUT" && world.meet(name, &[Queued]).is_some() => {
            let details = json!([{ "code": "RetryableErrorDueToAnotherOperation", "message": SECRET }]);
            let error =
                json!({ "error": { "code": "RetryableError", "message": SECRET, "details": details } });
            return Some(Reply::json(429, error).with("Retry-After", 1));
        }
        _ => match (world.meet(name, &[Throttled, Silent]), request.method.as_str()) {
            (Some(Silent), _) => return None,
            (Some(_), _) => return Some(error(429, "TooManyRequests").with("Retry-After", 1)),
            (_, "PUT") => {
                let mut object: Value = serde_json::from_str(&request.body).unwrap();
                object["id"] = json!(request.path);
                world.objects.insert(name.into(), object.to_string());
                let operation = format!(
                    "{here}/subscriptions/{ID}/providers/Microsoft.Network/locations/westeurope/operations/{name}\
                     ?api-version=2025-01-01&s={SECRET}"
                );
                return Some(
                    Reply::json(201, object).with("Azure-AsyncOperation", operation).with("Retry-After", 1),
                );
            }
            _ => match world.objects.get(name) {
                Some(object) => serde_json::from_str(object).unwrap(),
                None => return Some(error(404, "ResourceNotFound")),
            },
        },
    };
    Some(Reply::json(200, answer).with("Retry-After", 1))
}
