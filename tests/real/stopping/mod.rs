//! How runs are stopped, whoever asks and whatever wraps Terraform.

mod control;
mod signals;
mod terragrunt;
mod wrappers;
