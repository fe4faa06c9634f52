//! The types that exported functions return. Most give a `ze_result_t`, and a few give a value.

use std::ffi::c_void;

use zemock_abi::*;

/// A C return type, and what it makes of success and failure.
pub trait Outcome: Show + Copy {
    type Value;
    fn success(value: Self::Value) -> Self;
    fn failure(code: ze_result_t) -> Self;

    fn code(self) -> Option<ze_result_t> {
        None
    }
}

impl Outcome for ze_result_t {
    type Value = ();

    fn success((): ()) -> Self {
        ZE_RESULT_SUCCESS
    }

    fn failure(code: Self) -> Self {
        code
    }

    fn code(self) -> Option<Self> {
        Some(self)
    }
}

macro_rules! outcomes {
    ($($ty:ty = $failure:expr),*) => {$(
        impl Outcome for $ty {
            type Value = Self;

            fn success(value: Self) -> Self {
                value
            }

            fn failure(_: ze_result_t) -> Self {
                $failure
            }
        }
    )*};
}
outcomes!(u32 = u32::MAX, usize = 0, *mut c_void = std::ptr::null_mut(), bool = false, () = (), ze_device_handle_t = Self(0), ze_context_handle_t = Self(0));
