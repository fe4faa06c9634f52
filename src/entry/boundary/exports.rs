//! Turns the function list into exports.

use std::ffi::{c_char, c_void};

use zemock_abi::*;

use super::Api;
use crate::error::{Error, Result};

/// What the expansion of [`export`] refers to.
pub mod support {
    pub use super::super::arguments::{Decode, Length, Parameter};
    pub use super::super::call::{Function, Outcome, guard};
    pub use crate::observe::calls::Argument;
}

/// Defines C functions that decode their arguments for the body of the same name in [`Api`].
macro_rules! export {
    ($($(#[$attribute:meta])* fn $name:ident($($argument:ident: $ty:ty $([$length:ident])?),*) -> $outcome:ty;)*) => {$(
        /// # Safety
        /// The arguments are as the C declaration demands.
        $(#[$attribute])*
        pub unsafe extern "C" fn $name($($argument: $ty),*) -> $outcome {
            use $crate::entry::boundary::support::*;
            static FUNCTION: Function = Function::new(stringify!($name));
            // SAFETY: the caller's contract covers the decoding, and the few bodies that follow
            // a raw pointer themselves.
            #[allow(unused_unsafe)]
            unsafe {
                let arguments = move |visit: &mut dyn FnMut(&[Argument])| visit(&[$(Argument {
                    name: stringify!($argument),
                    value: &$argument,
                    length: None $(.or(Some($length.length())))?,
                }),*]);
                guard(&FUNCTION, arguments, || {
                    $crate::entry::boundary::Api::$name($(Decode::decode(
                        $argument,
                        Parameter { name: stringify!($argument), length: 0 $(+ $length.length())? },
                    )?),*).map(Outcome::success)
                })
            }
        }
    )*};
}
pub(in crate::entry) use export;

macro_rules! export_api {
    ($(fn $name:ident($($argument:ident: $ty:ty $([$length:ident])?),*) -> $outcome:ty;)*) => {
        /// An associated function of [`Api`] hides the stub of the same name.
        #[allow(dead_code, clippy::too_many_arguments)]
        pub trait Stubs {
            $(fn $name<T>($(_: $ty),*) -> Result<T> {
                Err(not_implemented())
            })*
        }

        export! {$(
            #[unsafe(no_mangle)]
            fn $name($($argument: $ty $([$length])?),*) -> $outcome;
        )*}
    };
}
for_each_function!(export_api);

impl Stubs for Api {}

macro_rules! export_opaque {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ze_result_t {
            static FUNCTION: support::Function = support::Function::new(stringify!($name));
            refuse(&FUNCTION)
        }
    )*};
}
for_each_opaque_export!(export_opaque);

#[inline(never)]
fn refuse(function: &support::Function) -> ze_result_t {
    support::guard(function, |visit| visit(&[]), || Err(not_implemented()))
}

fn not_implemented() -> Error {
    error!(UnsupportedFeature, "not implemented")
}
