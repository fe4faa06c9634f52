//! The results of a run, as data, text and JSON.
//!
//! Each process appends [`Record`]s to its node's journal: the [`Finding`]s of `--check`, what became
//! of fault rules, and which engines it used. A [`Report`] sums up a journal, and is what `--report`
//! writes and `--summary` prints. This crate opens no file.

#![forbid(unsafe_code)]

mod demangle;
mod finding;
mod record;
mod report;
mod rule_history;
mod suppression;
mod text;
mod usage;

pub use demangle::demangle;
pub use finding::{AllocationDetails, Finding, Kind, Location, Severity};
pub use record::{CallSite, Record};
pub use report::Report;
pub use rule_history::RuleHistory;
pub use suppression::Suppression;
pub use text::{bytes_text, numbered, ranges_text, table};
pub use usage::{Binding, EngineUsage, TileUsage, Usage, engine_name};

/// The exit status after an error that `--check` found, or a fault rule that never fired.
pub const ERROR_EXIT_STATUS: u8 = 66;
