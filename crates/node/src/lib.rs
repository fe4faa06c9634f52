//! The state of a running node, which all its processes share: memory in use, engine activity,
//! sysman settings, injected faults, and a journal of what has happened.
//!
//! A node is one memory file with no name in any folder, so it goes away with its last process,
//! however that ends. The state in it is plain atomics, and the only locks are the kernel's locks on
//! bytes of the file, which die with their holder. No process waits long for another, which may be
//! stopped under a debugger.
//!
//! A [`NodeFile`] is the open file, a [`Node`] is the file mapped into this process, and a [`Member`]
//! is a process that has joined the node to use its cards.

mod discovery;
mod error;
mod faults;
mod file;
mod header;
mod journal;
mod layout;
mod member;
mod memory;
mod meter;
mod name;
mod node;
mod power;
mod state;

pub use discovery::running_nodes;
pub use error::Error;
pub use faults::EngineHealth;
pub use file::NodeFile;
pub use journal::Journal;
pub use layout::EngineId;
pub use member::{Member, Process};
pub use memory::{Charge, OutOfMemory};
pub use meter::EngineMeter;
pub use name::NodeName;
pub use node::{Node, host_serial};
pub use power::Reading;
pub use state::{CardState, PortState, RAS_CATEGORIES, RasCounters, TileState};
pub use zemock_os::HostTime;

/// How many processes a node can have at one time.
pub const MAX_PROCESSES: usize = 1024;
