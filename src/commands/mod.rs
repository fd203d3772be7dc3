//! What each of tfwatch's commands does, one file a command.

pub mod attach;
pub mod explain;
pub mod extend;
pub mod report;
pub mod run;
pub mod service;
pub mod status;
pub mod stop;
