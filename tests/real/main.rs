//! tfwatch in front of the real terraform, tofu, terragrunt, providers and systemd.
//! `scripts/test` installs them. Only the cloud's answers are faked, on loopback.

mod explain;
mod liveness;
mod progress;
mod providers;
mod reports;
mod rollout;
mod state;
mod stopping;
mod streams;
mod support;
