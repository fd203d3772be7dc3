//! Real providers in front of a fake cloud.

mod aws;
mod declared;
mod various;
mod waits;

use serde_json::{Value, json};

/// A state file that holds `(type, name, instance)`, which spares an apply.
fn state(objects: &[(&str, &str, Value)]) -> String {
    let resource = |(kind, name, instance): &(&str, &str, Value)| {
        let provider =
            format!("provider[\"registry.terraform.io/hashicorp/{}\"]", kind.split('_').next().unwrap());
        json!({ "mode": "managed", "type": kind, "name": name, "provider": provider, "instances": [instance] })
    };
    let resources: Vec<_> = objects.iter().map(resource).collect();
    json!({ "version": 4, "serial": 1, "lineage": "test", "resources": resources }).to_string()
}
