//! Stands in for `libzemock.so` until a process needs it, much as a loader does for a driver.
//!
//! | Module | Job |
//! |---|---|
//! | `forward` | the exports that go straight to the library |
//! | `interpose` | the functions of the C library that it stands in for, which must work without it |
//! | `library` | opens it |

// The lists of exports, as macros. This crate is built without dependencies.
#[rustfmt::skip]
#[macro_use]
#[path = "../../../abi/src/generated/functions.rs"]
mod functions;
#[macro_use]
#[path = "../../../abi/src/loader_exports.rs"]
mod loader_exports;
#[rustfmt::skip]
#[macro_use]
#[path = "../../../abi/src/generated/tables.rs"]
mod tables;
#[rustfmt::skip]
#[macro_use]
#[path = "../../../abi/src/generated/tracing.rs"]
mod tracing;

mod forward;
mod interpose;
mod library;

use crate::environment::{switch, variable};

/// Under the checks, the library's constructor sets SYCL's variable for its pool, which it can only do
/// before the program has threads. That is due only where a child of the run has turned the checks on.
pub fn at_load() {
    if switch("ZEMOCK_CHECK") == Some(true) && variable("UR_L0_USM_ALLOCATOR").is_none() {
        library::open();
    }
}
