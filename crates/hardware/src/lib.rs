//! Reaches the machine's real Level Zero loader. Only the cargo feature `hardware` uses this crate.
//!
//! [`Loader`] finds and opens that loader, so that `zemock run --hardware` can forward calls to it.
//! [`capture`] asks its drivers about their cards, and writes the answers as a topology file.

mod capture;
mod error;
mod loader;
mod query;
mod search;

pub use capture::capture;
pub use error::Error;
pub use loader::Loader;
