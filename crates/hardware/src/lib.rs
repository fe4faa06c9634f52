//! The machine's real Level Zero loader, and what its drivers say of their cards. Only the cargo
//! feature `hardware` uses this.

mod capture;
mod loader;
mod query;
mod search;

pub use capture::capture;
pub use loader::{Error, Loader};
