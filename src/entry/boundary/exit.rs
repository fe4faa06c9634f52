//! The end of the process. Nothing is torn down, but there may be something to report.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::slots;
use crate::driver::Node;
use crate::driver::process::is_forked;
use crate::observe::status;

/// The `_exit` that ours stands in front of, which may be a sanitizer's.
static NEXT_EXIT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = constructor;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

/// `_exit` is called in signal handlers and after `vfork`, where no symbol can be looked up.
extern "C" fn constructor() {
    // SAFETY: the name is a C string.
    NEXT_EXIT.store(unsafe { libc::dlsym(libc::RTLD_NEXT, c"_exit".as_ptr()) }, Relaxed);
}

/// No handler runs on this way out, so only standing in for it keeps an error from passing as success.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    type Exit = unsafe extern "C" fn(c_int);
    let status = status::corrected(status);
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
        let _bug =
            std::panic::catch_unwind(|| Node::started().map(|node| node.take_leave(slots::census)));
    }
    if !is_forked() && Node::started().is_some() {
        // SAFETY: the library is never unloaded.
        unsafe { on_exit(at_the_very_end, 0) };
    }
}
