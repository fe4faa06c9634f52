//! Topologies: which drivers and cards a virtual node has, and which of them a program sees.
//!
//! Two steps lead from a file to devices, and neither has any state:
//!
//! 1. [`Description::parse`] turns a preset or a TOML file into a validated [`Topology`].
//! 2. [`View::new`] applies the variables that Intel's driver reads, such as `ZE_AFFINITY_MASK`, and
//!    gives the drivers and devices that a program then enumerates.
//!
//! A card's numbers are data, in the files under `topologies/`, which `preset.rs` lists. The keys of a
//! device are read in `load/model.rs`, `properties.rs`, `matrix.rs` and `sysman.rs`. The JSON Schema
//! follows from that code, by way of [`Schema`].

#![forbid(unsafe_code)]

mod card;
mod constraint;
mod description;
mod environment;
mod error;
mod fabric;
mod family;
mod fault;
mod glob;
mod kernel;
mod load;
mod matrix;
mod notation;
mod pci;
mod preset;
mod properties;
mod reader;
mod schema;
mod stage;
mod sysman;
mod sysman_support;
mod topology;
mod view;

pub use card::{Card, Peers, QueueGroup, Uuid};
pub use constraint::ValueType;
pub use description::Description;
pub use environment::{Environment, Hierarchy};
pub use error::Error;
pub use fabric::{Link, Port, Tile};
pub use family::Family;
pub use fault::{Effect, FaultRule, MAX_FAULT_RULES, Schedule, Trigger, splitmix64};
pub use glob::glob_matches;
pub use kernel::KernelRule;
pub use matrix::{Combination, MatrixElement, MatrixUnits};
pub use notation::size_text;
pub use pci::{Bar, PciAddress, PciSpeed};
pub use preset::{DEFAULT_PRESET, PRESETS, Preset};
pub use properties::{GRAPH_FLAGS, MUTABLE_COMMAND_FLAGS, Properties};
pub use schema::Schema;
pub use stage::Stage;
pub use sysman::{Pinned, Sysman};
pub use sysman_support::{KernelDriver, SysmanFeature, SysmanSupport};
pub use topology::{Driver, Topology};
pub use view::{Device, DeviceId, View, VisibleDriver};

/// Most cards in one node, and so most drivers.
pub const MAX_CARDS: u32 = 256;
/// Most CPU sockets in one node.
pub const MAX_SOCKETS: u32 = 64;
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
