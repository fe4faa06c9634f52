//! The Level Zero API over virtual Intel GPUs. The library's interface is its C exports.

#[macro_use]
mod error;

mod driver;
mod entry;
mod message;
mod observe;
mod role;
