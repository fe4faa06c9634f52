//! Calls into the real loader: a method of [`Loader`] for each API function, and helpers for the
//! calling conventions of queries.

#![allow(non_snake_case)]

use std::ffi::{c_char, c_void};

use zemock_abi::*;

use crate::Loader;
use crate::error::{Error, Result};

macro_rules! calls {
    ($(fn $name:ident($($argument:ident: $ty:ty $([$length:ident])?),*) -> $outcome:ty;)*) => {
        #[allow(dead_code, clippy::too_many_arguments)]
        impl Loader {$(
            /// # Safety
            /// As for the C function.
            pub(crate) unsafe fn $name(&self, $($argument: $ty),*) -> Result<(&'static str, $outcome)> {
                let address = self.symbol(stringify!($name))?;
                // SAFETY: a loader's export has the type that the API gives its name.
                let function: unsafe extern "C" fn($($ty),*) -> $outcome = unsafe { std::mem::transmute(address) };
                // SAFETY: the caller's contract.
                Ok((stringify!($name), unsafe { function($($argument),*) }))
            }
        )*}
    };
}
for_each_function!(calls);

/// The name of the function that was called, and its result.
pub type Call = Result<(&'static str, ze_result_t)>;

pub fn succeeded(call: Call) -> Result<()> {
    match call? {
        (_, ZE_RESULT_SUCCESS) => Ok(()),
        (function, result) => {
            Err(Error::Call(function, result.name().unwrap_or("an unknown error")))
        }
    }
}

/// Makes a call that fills in one value.
pub fn value<T>(mut output: T, call: impl FnOnce(*mut T) -> Call) -> Result<T> {
    succeeded(call(&mut output)).map(|()| output)
}

/// Asks for the count, and then for that many.
pub fn list<T: Clone>(blank: T, call: impl Fn(*mut u32, *mut T) -> Call) -> Result<Vec<T>> {
    let mut items = vec![blank; value(0, |count| call(count, std::ptr::null_mut()))? as usize];
    if !items.is_empty() {
        let count = value(items.len() as u32, |count| call(count, items.as_mut_ptr()))?;
        items.truncate(count as usize);
    }
    Ok(items)
}

pub fn text(bytes: &[c_char]) -> String {
    let bytes: Vec<_> =
        bytes.iter().map(|byte| byte.cast_unsigned()).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A structure as the `pNext` of another.
pub fn as_next<T>(next: &mut T) -> *mut c_void {
    std::ptr::from_mut(next).cast()
}
