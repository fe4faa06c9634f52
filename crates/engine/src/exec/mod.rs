//! From the IR to steps over registers and on to native code, and from a launch to batches of lanes.

mod access;
mod allocate;
mod atomic;
mod batch;
mod code;
mod collective;
mod emit;
mod grid;
mod image;
mod machine;
mod moves;
mod native;
mod record;
mod report;
mod stray;
mod tally;
mod task;
mod tiers;

pub use task::Compiled;
pub use tiers::Tuning;
