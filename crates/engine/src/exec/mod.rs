//! The interpreter: from the IR to steps over registers, and from a launch to batches of lanes.

mod access;
mod allocate;
mod batch;
mod code;
mod collective;
mod emit;
mod grid;
mod image;
mod machine;
mod moves;
mod record;
mod report;
mod task;

pub use task::{Interpreted, Tuning};
