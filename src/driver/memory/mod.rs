//! The address space: which allocation an address belongs to, and the host bytes behind it.
//! Copies and kernels reach memory through this module alone.

pub mod export;
pub mod pressure;
pub mod reservation;

mod allocation;
mod arena;
mod block;
mod ipc_handle;
mod mapping;
mod memcheck;
mod ranges;
mod reach;
mod relocate;
mod span;
mod sparse;
mod system;
mod table;
mod trace;

pub use allocation::{Allocation, MAX_ALIGNMENT, MAX_SIZE, Origin, Owner, Placement, Request};
pub use arena::hide_untouched;
pub use block::Block;
pub use ipc_handle::{Content, IpcHandle};
pub use mapping::PAGE;
pub use reach::Reach;
pub use relocate::pin;
pub use reservation::PhysicalMemory;
pub use span::Span;
pub use system::is_private;
pub use table::{Removal, all, describe, find, insert, is_plain, may_be_remote};
pub use trace::{Trace, trace};
