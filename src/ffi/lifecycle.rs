//! The start and the end of the process. Nothing is torn down, but there may be something to report.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use zemock_os::{DefaultFloatMode, exit_status};
use zemock_session::fork::is_forked;
use zemock_session::pooling;

use super::{slots, state};

/// The `_exit` that ours stands in front of, which may be a sanitizer's.
static NEXT_EXIT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = constructor;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

extern "C" fn constructor() {
    pooling::at_load();
    // `_exit` is called in signal handlers and after `vfork`, where no symbol can be looked up.
    // SAFETY: the name is a C string.
    NEXT_EXIT.store(unsafe { libc::dlsym(libc::RTLD_NEXT, c"_exit".as_ptr()) }, Relaxed);
}

/// No handler runs on this way out, so only standing in for it keeps an error from passing as success.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    type Exit = unsafe extern "C" fn(c_int);
    let status = exit_status::corrected(status);
    // SAFETY: the pointer is null or a function of this type, and the system call takes one integer.
    unsafe {
        if let Some(next) =
            std::mem::transmute::<*mut c_void, Option<Exit>>(NEXT_EXIT.load(Relaxed))
        {
            next(status);
        }
        loop {
            libc::syscall(libc::SYS_exit_group, status);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

/// Other libraries' destructors may still call us. A handler that is added now runs after them all.
extern "C" fn destructor() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(i32, usize), argument: usize) -> i32;
    }
    extern "C" fn at_the_very_end(_status: i32, _: usize) {
        let _mode = DefaultFloatMode::enter();
        let finish = || state::session().map(|session| session.finish(slots::count_live));
        let _bug = catch_unwind(AssertUnwindSafe(finish));
    }
    if !is_forked() && state::session().is_some() {
        // SAFETY: the library is never unloaded.
        unsafe { on_exit(at_the_very_end, 0) };
    }
}
