//! What commands do when their turn comes: launches, copies, fills, and a few small things.

mod control;
mod external;
mod launch;
mod launch_memory;
mod parallel;
mod transfer;

pub use control::{CopyTimestamps, HostFunction, ResetEvent, WriteTimestamp};
pub use external::{Condition, SignalSemaphores, WaitForSemaphores, WaitOnMemory, WriteToMemory};
pub use launch::GroupCount;
pub(crate) use launch::LaunchKernel;
pub(crate) use transfer::Fill;
pub use transfer::{Layout, Transfer};
