//! The Action, the alias, shared settings and alerts.

mod action;
mod alerts;
mod alias;
mod container;
mod receiver;
mod units;

/// A resource whose creation hangs in silence.
const HANG: &str = r#"
resource "terraform_data" "hang" {
  provisioner "local-exec" { command = "sleep 1000" }
}
"#;

/// Only `hang` has a short window, so that a slow start on a loaded machine is never the stall.
const HANG_RULE: &str = "[[rule]]\nmatch = 'terraform_data.hang'\nwindow = '2s'\n";
