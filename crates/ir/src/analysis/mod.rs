//! Analyses: facts about a function that passes and code generators ask for.
//!
//! Each is computed from scratch when it is needed, and is stale once the function changes.

mod cfg;
mod counters;
mod group_invariance;
mod loops;
mod low_bits;
mod origins;
mod polling;
mod provenance;
mod race_hints;
mod read_ahead;
mod shape;
mod vector_sizes;

pub use cfg::Cfg;
pub use counters::{Counter, find_counters};
pub use group_invariance::groups_use_local_memory_alike;
pub use loops::{Loop, Loops};
pub use low_bits::LowBits;
pub use origins::{Bases, Origins};
pub use polling::{Polling, polling_loops};
pub use provenance::Provenance;
pub use race_hints::RaceHints;
pub use read_ahead::read_aheads;
pub use shape::{Geometry, LaneMode, Shape, Shapes};
pub use vector_sizes::vector_sizes;
