//! The address space: which allocation an address belongs to, and the host bytes behind it.
//! Copies and kernels reach memory through this module alone.

mod allocation;
mod arena;
mod ranges;
mod reach;
mod span;
mod system;
mod table;

pub use allocation::{Allocation, MAX_ALIGNMENT, MAX_SIZE, Owner, Placement, Request};
pub use reach::Reach;
pub use span::Span;
pub use table::{Removal, describe, find, insert, is_plain};
