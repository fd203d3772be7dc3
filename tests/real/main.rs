//! tfwatch in front of the real terraform, tofu, terragrunt, providers and systemd.
//! `scripts/test` installs them. Only the cloud's answers are faked, on loopback.

mod support;

// Providers and their faults.
mod providers;
mod providers_aws;

// Reports.
mod aws_health;
mod report_page;
mod reports;

// Stalls outside providers.
mod stalls;

// Supervision.
mod control;
mod faults;
mod service;
mod stopping;
mod terminal;
mod terragrunt;
mod transparency;
mod wrappers;
