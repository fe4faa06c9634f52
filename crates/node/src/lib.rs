//! The state of a running node, as opposed to its description.

mod attendance;
mod ledger;

pub use attendance::Attendance;
pub use ledger::{Charge, Ledger, Shortfall, TileId};
