//! What Intel's driver adds to the specification: structures, and functions that are found by name.

#[macro_use]
mod functions;
mod device;
mod kernel;
mod list;
mod memory;

pub use device::*;
pub use kernel::*;
pub use list::*;
pub use memory::*;
