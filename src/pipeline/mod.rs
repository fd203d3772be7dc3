//! From bytes to a diagnosis. Nothing in here reads a clock, a file or a process: the supervisor
//! and `explain` pass in what they read, and when.

mod moment;
mod observed;
pub mod provider;
mod watch;

pub use moment::Moment;
pub use observed::{Attention, Origin, Process, Role, Sample, Stream, TerraformSample, TraceId};
pub use watch::{Exposure, Verdict, Watch};
