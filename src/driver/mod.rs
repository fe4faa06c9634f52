//! The objects of a Level Zero driver, in safe terms: no handle and no C pointer gets this far.

pub mod check;
pub mod clock;
pub mod command;
pub mod image;
pub mod memory;
pub mod module;
pub mod process;
pub mod sysman;

mod assertion;
mod card;
mod context;
mod device;
mod event;
mod fabric;
mod fault;
mod fence;
mod list;
mod membership;
mod node;
mod queue;
mod schedule;
mod traffic;

pub use card::{Card, Tiles};
pub use context::{Context, FreePolicy};
pub use device::{Device, Driver};
pub use event::{Event, EventPool, Scopes};
pub use fabric::{Edge, Vertex};
pub use fence::Fence;
pub use image::{Image, Sampler};
pub use list::{Dependencies, List, MUTABLE};
pub use memory::PhysicalMemory;
pub use module::{BuildLog, Kernel, Module};
pub use node::{Kinds, Node, Sysman};
pub use queue::{Engine, Queue};
pub use schedule::Timeout;

/// The handle by which the application knows an object, for objects that getters hand out.
pub type Identity = once_cell::sync::OnceCell<usize>;

macro_rules! identified {
    ($($object:ty),*) => {$(
        impl AsRef<Identity> for $object {
            fn as_ref(&self) -> &Identity {
                &self.identity
            }
        }
    )*};
}
identified!(Card, Context, Device, Driver, Edge, EventPool, Sysman, Vertex);
