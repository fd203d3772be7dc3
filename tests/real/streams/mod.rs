//! Terminals, pipes, disks and the service: what lies between Terraform and its user.

mod disk;
mod faults;
mod logs;
mod secrets;
mod service_as_root;
mod terminal;
mod transparency;
