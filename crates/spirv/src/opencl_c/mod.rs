//! OpenCL C's builtin functions, which some compilers leave as imports under mangled names.
//!
//! Nearly each is one instruction of SPIR-V. This module finds which, from the name alone, and
//! `lower::opencl_c` gives that instruction its operands. Each child module knows some chapters of
//! the language's specification.

mod atomic;
mod builtin;
mod group;
mod library;
mod mangling;

pub use builtin::{Builtin, Input, Order, Output, Template};
pub use mangling::plain_name;

/// What a symbol does, if it has the name and the number of parameters of a builtin.
pub fn builtin_named(symbol: &str) -> Option<Builtin> {
    let Some((name, parameters)) = mangling::parse(symbol) else {
        return library::unmangled(symbol);
    };
    let chapters = [atomic::named, group::named, library::named];
    chapters.into_iter().find_map(|chapter| chapter(name, &parameters))
}
