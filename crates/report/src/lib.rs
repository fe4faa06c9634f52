//! What the processes of a run record in their node's journal, and how that is shown.

#![forbid(unsafe_code)]

mod record;
mod table;

pub use record::{EngineUsage, Record, TileUsage, Usage, idle_rules};
pub use table::{bytes_text, table};
