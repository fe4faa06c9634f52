//! The core API, a file for each area.

mod context;
mod copy;
mod counter_event;
pub mod device;
mod driver;
mod event;
mod extensions;
mod external_sync;
mod fabric;
mod graph;
mod image;
mod ipc;
mod kept_call;
mod kernel;
mod launch;
mod list;
mod memory;
mod memory_links;
mod module;
mod mutable;
pub mod pci;
mod queue;
mod virtual_memory;
mod visit;
