//! What nearly every body needs.

pub use std::ffi::{CStr, c_char, c_void};
pub use std::sync::Arc;
pub use std::sync::atomic::Ordering::Relaxed;

pub use zemock_abi::*;
pub use zemock_exec::Address;
pub use zemock_runtime::clock::HostTime;
pub use zemock_runtime::image::{Image, Sampler};
pub use zemock_runtime::memory::PhysicalMemory;
pub use zemock_runtime::module::{BuildLog, Kernel, Module};
pub use zemock_runtime::scheduler::Timeout;
pub use zemock_runtime::sysman::*;
pub use zemock_runtime::*;

pub use super::Api;
pub use super::arguments::{Decode, Out, OutList, Parameter, Unchecked, given, slice};
pub use super::call::last_error;
pub use super::chain::{Chain, Desc, Link, Properties};
pub(crate) use super::exports::export;
pub use super::handles::{Handles, Owned};
pub use super::state::runtime;
pub use super::text::{Content, c_array, c_str, write_sized};
pub use super::{exports, handles, state};

/// The event that a command signals, and those that it waits for.
pub type SignalEvent = Option<Arc<Event>>;
pub type WaitEvents = Handles<Arc<Event>>;
