//! Turns off SYCL's memory pool, which would hide the ends of small allocations from the checks.
//!
//! That takes a variable, and `setenv` can crash another thread that is in `getenv`. `zemock run`
//! sets it for its program. Without the command, it is set here if the process has one thread.

use std::ffi::{c_char, c_int, c_void};

use zemock_node::{Choice, Variable};
use zemock_report::NO_POOLING;

/// A preload is loaded before the program has started any thread of its own.
pub fn at_load() {
    if Variable::CHECK.choice() == Choice::On {
        turn_off();
    }
}

pub(crate) fn turn_off() {
    type SetEnv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    let [name, value] = NO_POOLING;
    // SAFETY: the strings are C strings, and `setenv` has this type. No other thread exists, so
    // none can be started either.
    unsafe {
        if libc::getenv(name.as_ptr()).is_null() && has_one_thread() {
            // bash has a `setenv` of its own, which must not run before its `main`.
            let next = libc::dlsym(libc::RTLD_NEXT, c"setenv".as_ptr());
            let next = std::mem::transmute::<*mut c_void, Option<SetEnv>>(next);
            next.unwrap_or(libc::setenv)(name.as_ptr(), value.as_ptr(), 0);
        }
    }
}

fn has_one_thread() -> bool {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    status.split(|&byte| byte == b'\n').any(|line| line == b"Threads:\t1")
}
