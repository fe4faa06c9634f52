//! The C boundary, a file for each area of the API. Bodies decode, call the driver and encode.

#![allow(non_snake_case, clippy::too_many_arguments)]

mod boundary;

mod context;
mod copy;
mod device;
mod driver;
mod event;
mod extensions;
mod fabric;
mod image;
mod ipc;
mod kernel;
mod launch;
mod list;
mod loader;
mod memory;
mod module;
mod mutable;
mod queue;
mod sysman;
mod virtual_memory;
mod zemock;

/// What nearly every body needs.
mod prelude {
    pub use std::ffi::{CStr, c_char, c_void};
    pub use std::sync::Arc;
    pub use std::sync::atomic::Ordering::Relaxed;

    pub use zemock_abi::*;
    pub use zemock_engine::Address;

    pub use super::boundary::*;
    pub use crate::driver::clock::HostTime;
    pub use crate::driver::sysman::*;
    pub use crate::driver::*;
    pub use crate::error::Result;

    pub type Signal = Option<Arc<Event>>;
    pub type Waits = Handles<Arc<Event>>;
}
