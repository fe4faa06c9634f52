//! What every call shares: the exports, the wrapper round each call, handles, and the conversion of
//! C arguments into values that safe code can use.

pub mod arguments;
pub mod exports;
pub mod handles;
pub mod intercept;
pub mod prelude;
pub mod state;

pub use call::MAX_MESSAGES;

mod call;
mod chain;
mod checkpoint;
mod dlopen;
#[cfg(feature = "hardware")]
mod forward;
mod header;
mod lifecycle;
mod loader;
mod outcome;
mod placement;
mod slots;
mod tables;
mod text;
mod thread_locals;
mod tracers;
mod tracing;
mod watch;

/// The bodies of the exported functions are associated with this type, each under its C name.
/// A function that has none gets the stub of the same name from [`exports::Stubs`].
pub struct Api;
