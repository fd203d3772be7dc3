//! From bytes to a diagnosis. Nothing in here reads a clock, a file or a process: the supervisor
//! and `explain` pass in what they read, and when.

// Bytes to events.
mod event;
mod head;
mod lines;
mod output;
mod quoted;

// Events to the state of a run.
mod graph;
mod invocation;
pub mod provider;
mod running;
mod stage;
mod timeline;
mod trace;

// What only a live run has: processes, a clock and a verdict.
mod exposure;
mod hearing;
mod moment;
mod notice;
mod observed;
mod scripts;
mod tail;
mod ties;
mod vitals;
mod watch;
mod watchdog;

// What only a saved log has.
mod framing;
mod replay;
mod saved;
mod stamps;

// State to diagnosis.
mod commands;
mod diagnosis;
mod frozen;
mod sighting;
mod steps;
mod waits;

pub use exposure::Exposure;
pub use framing::Framer;
pub use invocation::is_provisioner;
pub use moment::Moment;
pub use observed::{Attention, Origin, Process, Role, Sample, Stream, TerraformSample, TraceId};
pub use replay::{Replay, Unreadable};
pub use watch::{Verdict, Watch};

/// The longest line of a log that is read whole.
pub const MAX_LINE: usize = 8 << 20;

/// The most vertices that are followed in one trace.
pub const MAX_VERTICES: usize = 200_000;
