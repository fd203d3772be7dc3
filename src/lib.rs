//! tfwatch supervises Terraform, OpenTofu and Terragrunt. The library serves the `tfwatch`
//! program and its tests; only the program's interface is stable.
//!
//! A module imports only from those listed before it, which `tests/fast/layout.rs` checks.
//! `docs/architecture.md` has the glossary.

// Vocabulary: pure.
pub mod failure;

pub mod text;

pub mod time;

pub mod address;

pub mod record;

pub mod masking;

pub mod process;

pub mod settings;

// Decisions: pure. Nothing in these reads a clock, a file or a process.
pub mod parse;

pub mod calls;

pub mod state;

pub mod history;

pub mod declared;

pub mod activity;

pub mod diagnosis;

pub mod watchdog;

pub mod live;

pub mod saved;

pub mod stop;

pub mod report;

// System: input and output.
pub mod os;

#[cfg(target_os = "linux")]
pub mod identify;

#[cfg(target_os = "linux")]
pub mod inspect;

#[cfg(target_os = "linux")]
pub mod tf_log;

#[cfg(target_os = "linux")]
pub mod protocol;

pub mod store;

pub mod integrations;

#[cfg(target_os = "linux")]
pub mod lookup;

// The processes of a run.
pub mod alias;

#[cfg(target_os = "linux")]
pub mod shim;

#[cfg(target_os = "linux")]
pub mod client;

#[cfg(target_os = "linux")]
pub mod launch;

#[cfg(target_os = "linux")]
pub mod supervisor;

#[cfg(target_os = "linux")]
pub mod keeper;

// Entry.
pub mod cli;

pub mod commands;

/// The exit code for tfwatch's own errors, as in GNU timeout.
pub const OWN_ERROR: u8 = 125;
