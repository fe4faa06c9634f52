//! The address space: which allocation an address belongs to, and the host bytes behind it.
//!
//! Copies reach memory through a [`Span`] and kernels through a [`KernelMemory`], and by no other
//! way. From the bottom up:
//!
//! - the `arena` hands out pages of one sparse file, and a `block` owns some;
//! - an [`Allocation`] gives a block its device address, and the `table` finds it by that;
//! - `reservation`, `export` and `imports` are virtual memory, IPC and imported host pointers;
//! - `pressure` keeps work from exhausting the host.

mod allocation;
mod arena;
mod block;
mod export;
mod imports;
mod ipc_handle;
mod kernel_memory;
mod manager;
mod pressure;
mod ranges;
mod reservation;
mod span;
mod table;

pub use allocation::{
    Allocation, DEVICE_TAG, FreeCallback, MAX_ALIGNMENT, MAX_SIZE, Placement, Request, Source,
};
pub(crate) use block::Block;
pub(crate) use export::Opened;
pub use imports::Imports;
pub(crate) use ipc_handle::Content;
pub use ipc_handle::IpcHandle;
pub(crate) use kernel_memory::{DeviceView, KernelMemory};
pub use manager::{DebugOptions, MemoryManager};
pub use reservation::{HUGE_PAGE, PhysicalMemory, Reservations, page_size};
pub use span::Span;
pub(crate) use table::Published;
pub use table::nearest;
pub use zemock_os::mapping::PAGE;
