//! Terminals, pipes, disks and the service: what lies between Terraform and its user.

mod faults;
mod service_as_root;
mod terminal;
mod transparency;
