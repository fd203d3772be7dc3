//! Signs of life in processes and connections, and which work they count for.

pub mod attribution;
pub mod scripts;
pub mod signs_of_life;
pub mod usage;
