//! The start and the end of the process. Nothing is torn down, but there may be something to report.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use zemock_os::interposition::{self, FindNext};
use zemock_os::{DefaultFloatMode, exit_status};
use zemock_session::fork::is_forked;
use zemock_session::pooling;

use super::{slots, state};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = constructor;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

extern "C" fn constructor() {
    pooling::at_load();
    exit_status::find_next_exit();
}

/// The stub of `zemock run` calls this once it has opened the library. It stands in for `_exit` in
/// our place, and so gets the function that corrects the status.
#[unsafe(no_mangle)]
extern "C" fn zemock_attach_stub(find_next: FindNext) -> extern "C" fn(c_int) -> c_int {
    extern "C" fn corrected(status: c_int) -> c_int {
        exit_status::corrected(status)
    }
    interposition::set_stub(find_next);
    corrected
}

/// No handler runs on this way out, so only standing in for it keeps an error from passing as success.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    exit_status::next_exit(exit_status::corrected(status))
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

/// Other libraries' destructors may still call us. A handler that is added now runs after them all.
extern "C" fn destructor() {
    extern "C" fn at_the_very_end(_status: i32, _: usize) {
        let _mode = DefaultFloatMode::enter();
        let finish = || state::session().map(|session| session.finish(slots::count_live));
        let _bug = catch_unwind(AssertUnwindSafe(finish));
    }
    if !is_forked() && state::session().is_some() {
        exit_status::at_exit(at_the_very_end);
    }
}
