//! What the processes of a run record in their node's journal, and how that is shown.

#![forbid(unsafe_code)]

mod demangle;
mod finding;
mod record;
mod report;
mod rules;
mod table;

pub use demangle::demangle;
pub use finding::{AllocationFacts, Finding, Kind, Location, Severity, Suppression};
pub use record::{EngineUsage, Record, Site, TileUsage, Usage, engine_name};
pub use report::Report;
pub use rules::Rules;
pub use table::{bytes_text, table};

/// The exit status of a run that zemock has something against.
pub const NOT_CLEAN: u8 = 66;

/// A variable and its value. SYCL's pool would put small allocations side by side in one of ours,
/// and hide their ends. This leaves it nothing to pool; removing it would break `async_malloc`.
pub const NO_POOLING: [&std::ffi::CStr; 2] = [c"UR_L0_USM_ALLOCATOR", c"1;0;0"];
