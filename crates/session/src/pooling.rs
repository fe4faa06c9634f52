//! Turns off SYCL's memory pool, which would hide the ends of small allocations from the checks.
//!
//! That takes a variable. `zemock run` sets it for its program. Without the command, it is set here,
//! which is safe only while the process has one thread.

use zemock_config::{Choice, NO_POOLING, SYCL_POOL_VARIABLE, Variable};

/// A preload is loaded before the program has started any thread of its own.
pub fn at_load() {
    if Variable::CHECK.choice() == Choice::On {
        turn_off();
    }
}

pub(crate) fn turn_off() {
    zemock_os::process::set_default_variable(SYCL_POOL_VARIABLE, NO_POOLING);
}
