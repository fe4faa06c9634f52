//! What every entry point shares: the exports, the wrapper round each call, and the conversion
//! of C arguments into values that safe code can use.

mod arguments;
mod call;
mod chain;
mod dlopen;
mod exit;
pub mod exports;
mod float_mode;
#[cfg(feature = "hardware")]
mod forward;
pub mod handles;
mod slots;
mod tables;
mod text;
mod thread_locals;
mod watch;

pub use arguments::{Decode, Out, OutList, Parameter, Unchecked, slice};
pub use call::last_error;
pub use chain::{Chain, Desc, Properties};
pub(super) use exports::export;
pub use exports::support;
pub use handles::{Handles, Owned};
pub use text::{Content, c_array, c_str, write_sized};

/// The bodies of the exported functions are associated with this type, each under its C name.
/// A function that has none gets the stub of the same name from [`exports::Stubs`].
pub struct Api;
