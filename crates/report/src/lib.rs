//! What the processes of a run record in their node's journal, and how that is shown.

#![forbid(unsafe_code)]

mod finding;
mod record;
mod report;
mod table;
mod timeline;

pub use finding::{AllocationFacts, Finding, Kind, Location, Severity, Suppression};
pub use record::{EngineUsage, Record, Site, TileUsage, Usage, engine_name, idle_rules};
pub use report::Report;
pub use table::{bytes_text, table};
pub use timeline::Timeline;

/// The exit status of a run that zemock has something against.
pub const NOT_CLEAN: u8 = 66;
