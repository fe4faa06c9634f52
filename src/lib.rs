//! The Level Zero API over virtual Intel GPUs. This crate is only the C boundary.
//!
//! `ffi` turns the list of functions into exports, and holds what every call shares. `ze`, `zes` and
//! `zemock_h` have the bodies, which decode their arguments, call the runtime and encode the result.
//! `cl` is the part of OpenCL that libraries use as their compiler.

#![allow(non_snake_case, clippy::too_many_arguments)]

#[macro_use]
extern crate zemock_runtime;

mod cl;
mod ffi;
mod ze;
mod zemock_h;
mod zes;
