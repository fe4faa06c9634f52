//! What commands do when their turn comes: launches, copies, fills, and a few small things.

mod launch;
mod parallel;
mod small;
mod transfer;

pub use launch::GroupCount;
pub(crate) use launch::LaunchKernel;
pub use small::{CopyTimestamps, HostFunction, ResetEvent, WriteTimestamp};
pub(crate) use transfer::Fill;
pub use transfer::{Layout, Transfer};
