//! Signs of life in processes and connections, and which work they count for.

pub mod attribution;
pub mod beside;
mod commands;
pub mod connections;
pub mod prompts;
pub mod script_output;
pub mod scripts;
pub mod signs_of_life;
pub mod usage;
