//! The C interface of Level Zero 1.17 in Rust: its types under their C names, and the list of its
//! functions.
//!
//! `cargo xtask abi` writes `generated/` from Intel's headers. The macros `for_each_function!` and
//! `for_each_table!` hand the list to a macro of the caller's, and that is how the exports, the dispatch
//! tables and the calls into a real loader are made.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

#[macro_use]
mod macros;
mod extensions;
#[macro_use]
mod intel;
mod loader;
mod loader_exports;
mod show;
mod zemock;

#[rustfmt::skip]
#[macro_use]
mod generated {
    #[macro_use]
    mod functions;
    mod tables;
    mod tracing;
    pub mod types;
}

pub use extensions::EXTENSIONS;
pub use generated::types::*;
pub use intel::*;
pub use loader::*;
pub use loader_exports::{SONAME, names_the_loader};
pub use show::{Printer, Show};
pub use zemock::*;

/// An array of optional callbacks, in the order of `for_each_core_callback!`.
pub type ze_callbacks_t = std::ffi::c_void;

/// A structure that starts with `stype` and `pNext`, and so can be a link of an extension chain.
///
/// # Safety
/// The type is `repr(C)`, starts with those two fields, and any bit pattern is a valid value.
pub unsafe trait Tagged: Copy + Default {
    const STYPE: u32;

    /// All zero, but for the tag.
    fn tagged() -> Self;
}

/// Packs a version as `ZE_MAKE_VERSION` does.
pub const fn make_version(major: u16, minor: u16) -> u32 {
    (major as u32) << 16 | minor as u32
}

macro_rules! names {
    ($(fn $name:ident($($arguments:tt)*) -> $outcome:ty;)*) => {
        /// The names of all API functions.
        pub const FUNCTIONS: &[&str] = &[$(stringify!($name)),*];

        /// An API function, by its place in [`FUNCTIONS`].
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum FunctionId {
            $($name),*
        }
    };
}
for_each_function!(names);
