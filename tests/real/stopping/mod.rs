//! How runs are stopped, whoever asks and whatever wraps Terraform.

mod clean_up;
mod control;
mod forwarders;
mod grace;
mod hangups;
mod relays;
mod shim;
mod signals;
mod terragrunt;
mod twins;
mod wrappers;
