//! The objects of a Level Zero driver, in Rust types: devices, contexts, memory, command lists,
//! queues, events and modules. No handle and no C pointer gets this far.
//!
//! All the state is in one [`Runtime`], which a test can make and drop. The runtime tells an
//! [`observer::Observer`] what happens, and knows nothing of what that does with it.
//!
//! The modules are listed from the bottom up, and each uses only those before it.

#[macro_use]
mod error;

pub mod message;

pub mod clock;

mod handle_cell;

pub mod observer;

mod card;

mod device;

mod faults;

pub mod memory;

pub mod scheduler;

mod host_kernels;

mod services;

mod context;

mod event;

mod semaphore;

mod queue;

mod fence;

pub mod module;

pub mod operation;

pub mod image;

mod list;

mod fabric;

pub mod sysman;

mod runtime;

pub use card::{Card, Tiles};
pub use context::{Context, FreePolicy};
pub use device::{Device, Driver};
pub use error::{Error, ErrorKind, Misuse, Result};
pub use event::{Event, EventPool, ExternalCounter, Scopes};
pub use fabric::{Edge, Fabric, Vertex};
pub use faults::FaultInjector;
pub use fence::Fence;
pub use handle_cell::HandleCell;
pub use host_kernels::HostFunction;
pub use list::{
    Call, Callback, ChangedLaunch, Dependencies, ExecutableGraph, Graph, LaunchUpdate, List,
};
pub use queue::Queue;
pub use runtime::{DriverKinds, Runtime};
pub use semaphore::{Semaphore, SemaphoreKind};
pub use services::{KernelDumps, Options};
