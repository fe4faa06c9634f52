//! Topology files, and what an environment sees of them.
//!
//! [`Description::parse`] turns a preset or a TOML file into a validated node. [`View::new`] applies the variables that
//! Intel's driver reads, and gives the drivers and devices that a program then enumerates.

#![forbid(unsafe_code)]

mod card;
mod environment;
mod error;
mod fabric;
mod fault;
mod kernel;
mod load;
mod model;
mod pci;
mod preset;
mod properties;
mod reader;
mod shape;
mod sysman;
mod topology;
mod view;

pub use card::{Card, Family, Peers, QueueGroup, Uuid};
pub use environment::{Environment, Hierarchy};
pub use error::Error;
pub use fabric::{Link, Port, Tile};
pub use fault::{Effect, FaultRule, MAX_FAULT_RULES, Schedule, Stage, Trigger, draw};
pub use kernel::{KernelRule, glob_matches};
pub use load::Description;
pub use pci::{PciAddress, PciSpeed};
pub use preset::{DEFAULT_PRESET, PRESETS, Preset};
pub use properties::Properties;
pub use reader::size_text;
pub use shape::{Form, Shape};
pub use sysman::{Pinned, Sysman};
pub use topology::{Driver, Topology};
pub use view::{Device, DeviceId, View, VisibleDriver};

/// Most cards in one node, and so most drivers.
pub const MAX_CARDS: u32 = 256;
/// Most tiles on one card.
pub const MAX_TILES: u32 = 16;
/// Most c-slices on one tile.
pub const MAX_CSLICES: u32 = 16;
/// Most queue groups on one tile.
pub const MAX_QUEUE_GROUPS: usize = 16;
/// Most queues in one group.
pub const MAX_QUEUES: u32 = 64;
/// Most physical memory on one tile, in bytes.
pub const MAX_MEMORY: u64 = 4 << 40;
/// Longest topology file, in bytes.
pub const MAX_FILE_SIZE: u64 = 1 << 20;
