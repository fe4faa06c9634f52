//! The functions of the C library that this one stands in for, a module for each kind.
//!
//! glibc's own calls do not pass through a preloaded library. So each function that takes a path
//! needs a hook, under each of its names, and those that walk folders are written anew.

/// Defines and exports a function under each of its names. In the body, `next` is the function of
/// that name that would have been called. The body is unsafe code: it relies on its caller keeping
/// the C function's contract.
///
/// On x86-64 a variadic function, such as `open`, takes integers as any other does.
macro_rules! hooks {
    ($($(#[$doc:meta])* fn $($name:ident)|+ ($($parameters:tt)*) -> $result:ty = |$next:ident| $body:expr;)*) => {
        $(hooks!(@each $($name)+, ($($parameters)*) $result, $next, $body);)*
    };
    (@each $($name:ident)+, $parameters:tt $result:ty, $next:ident, $body:expr) => {
        $(hooks!(@one $name $parameters $result, $next, $body);)+
    };
    (@one $name:ident ($($parameter:ident: $type:ty),* $(,)?) $result:ty, $next:ident, $body:expr) => {
        #[cfg_attr(sysfs, unsafe(no_mangle))]
        #[allow(clippy::unused_unit)]
        pub unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            static NEXT: $crate::next::Next = $crate::next::Next::new();
            // SAFETY: the next function of this name has this type, and the caller keeps its contract.
            unsafe {
                match core::mem::transmute::<*mut c_void, Option<Function>>(NEXT.get(stringify!($name))) {
                    Some($next) => $body,
                    None => fail(ENOSYS),
                }
            }
        }
    };
}

mod change;
mod fts;
mod ftw;
mod listing;
mod names;
mod open;
mod search;
mod status;

use crate::abi::{AT_SYMLINK_NOFOLLOW, c_int};

/// Whether a link at the end of the path is followed.
const FOLLOW: bool = true;
const NO_FOLLOW: bool = false;

fn follows(at_flags: c_int) -> bool {
    at_flags & AT_SYMLINK_NOFOLLOW == 0
}
