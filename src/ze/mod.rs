//! The core API, a file for each area.

mod context;
mod copy;
pub mod device;
mod driver;
mod event;
mod extensions;
mod fabric;
mod image;
mod ipc;
mod kernel;
mod launch;
mod list;
mod memory;
mod module;
mod mutable;
mod queue;
mod virtual_memory;
