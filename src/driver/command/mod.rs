//! What commands do when their turn comes.

mod bookkeeping;
mod launch;
mod pieces;
mod transfer;

pub use bookkeeping::{CopyTimestamps, HostCall, ResetEvent, WriteTimestamp};
pub use launch::{Groups, LaunchKernel};
pub use transfer::{Fill, Layout, Transfer};
