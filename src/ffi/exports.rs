//! Turns the function list into exports.

use std::cell::Cell;
use std::ffi::{c_char, c_void};

use zemock_abi::*;

use super::{Api, tracing};
use zemock_runtime::{Error, Result};

/// What the expansion of [`export`] refers to.
pub mod support {
    pub use super::super::arguments::{Decode, Length, Parameter};
    pub use super::super::call::{Function, guard};
    #[cfg(feature = "hardware")]
    pub use super::super::forward::RealFunction;
    pub use super::super::outcome::Outcome;
    pub use zemock_check::Argument;
}

/// Leaves the closure round it with the real loader's answer, if there is to be one.
macro_rules! forward {
    ($name:ident($($argument:ident: $ty:ty),*) -> $outcome:ty) => {
        #[cfg(feature = "hardware")]
        {
            static REAL: $crate::ffi::exports::support::RealFunction = $crate::ffi::exports::support::RealFunction::new();
            type Signature = unsafe extern "C" fn($($ty),*) -> $outcome;
            // SAFETY: the real export has the same contract as ours.
            #[allow(unused_unsafe)]
            let call = |address| unsafe { std::mem::transmute::<*mut std::ffi::c_void, Signature>(address)($($argument),*) };
            if let Some(outcome) = REAL.call(stringify!($name), call)? {
                return Ok(outcome);
            }
        }
    };
}
pub(crate) use forward;

/// Defines C functions that decode their arguments for the body of the same name in [`Api`]. One
/// may have a block of its own, which runs first.
macro_rules! export {
    ($($(#[$attribute:meta])* fn $name:ident($($argument:ident: $ty:ty $([$length:ident])?),*) -> $outcome:ty $($first:block)?;)*) => {$(
        /// # Safety
        /// The arguments are as the C declaration demands.
        $(#[$attribute])*
        pub unsafe extern "C" fn $name($($argument: $ty),*) -> $outcome {
            use $crate::ffi::exports::support::*;
            static FUNCTION: Function = Function::new(stringify!($name));
            $($first)?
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
                    $crate::ffi::exports::forward!($name($($argument: $ty),*) -> $outcome);
                    $crate::ffi::Api::$name($(Decode::decode(
                        $argument,
                        Parameter { name: stringify!($argument), length: 0 $(+ $length.length())? },
                    )?),*).map(Outcome::success)
                })
            }
        }
    )*};
}
pub(crate) use export;

/// As [`export`], with the functions in the library's table of symbols.
macro_rules! export_unmangled {
    ($(fn $name:ident $arguments:tt -> $outcome:ty;)*) => {
        export! { $(#[unsafe(no_mangle)] fn $name $arguments -> $outcome;)* }
    };
}
pub(crate) use export_unmangled;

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
            fn $name($($argument: $ty $([$length])?),*) -> $outcome {
                if const { tracing::can_trace(FunctionId::$name) } && tracing::is_due() {
                    // The arguments need addresses only here, so other calls keep them in registers.
                    #[cold]
                    #[inline(never)]
                    unsafe extern "C" fn traced($($argument: $ty),*) -> $outcome {
                        $(let $argument = Cell::new($argument);)*
                        let parameters = &mut [$($argument.as_ptr().cast()),*];
                        // SAFETY: these are the function's arguments, and its caller vouches for them.
                        unsafe { tracing::trace(FunctionId::$name, parameters, &|| $name($($argument.get()),*)) }
                    }
                    // SAFETY: the caller's contract.
                    return unsafe { traced($($argument),*) };
                }
            };
        )*}
    };
}
for_each_function!(export_api);

impl Stubs for Api {}

/// We do not know the parameters of these. All are integers or pointers, and to pass on more than
/// the caller gave does no harm.
macro_rules! export_opaque {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_variables)]
        extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize) -> ze_result_t {
            static FUNCTION: support::Function = support::Function::new(stringify!($name));
            answer(&FUNCTION, &|| {
                forward!($name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize) -> ze_result_t);
                Err(not_implemented())
            })
        }
    )*};
}
for_each_opaque_export!(export_opaque);

/// For exports that have no arguments to show.
#[inline(never)]
pub(super) fn answer(
    function: &support::Function,
    body: &dyn Fn() -> Result<ze_result_t>,
) -> ze_result_t {
    support::guard(function, |visit| visit(&[]), body)
}

fn not_implemented() -> Error {
    error!(UnsupportedFeature, "not implemented")
}
