//! Bytes to events: lines of a trace or of output, and what each one means.

pub mod colours;
pub mod core_event;
pub mod go_stack;
pub mod go_string;
pub mod json_line;
pub mod lines;
pub mod log_line;
pub mod output;
pub mod output_event;
pub mod prefix;
pub mod saved_line;
pub mod timestamp;

/// The longest line of a log that is read whole.
pub const MAX_LINE: usize = 8 << 20;
