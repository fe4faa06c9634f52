//! Makes a process fail that would otherwise exit with 0, so that an error which zemock has found
//! fails the job even when no `zemock run` is there to do that.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, Ordering::SeqCst};

/// The process that had the error, or 0. A child inherits this memory, but must not fail for it.
static FAILED: AtomicU32 = AtomicU32::new(0);
static STATUS: AtomicU8 = AtomicU8::new(0);

/// The `_exit` that the library's stands in front of, which may be a sanitizer's.
static NEXT_EXIT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    /// What `at_quick_exit` calls. glibc gives the handler the status as well.
    fn __cxa_at_quick_exit(handler: extern "C" fn(usize, c_int), library: *mut c_void) -> c_int;
    fn quick_exit(status: c_int) -> !;
}

/// From now on, an exit with 0 becomes one with `status`. This may be called while the process exits.
///
/// If a handler exits again, glibc goes on with the handlers that are left, runs the destructors,
/// flushes the streams and ends with the new status. So nothing is lost.
pub fn fail(status: u8) {
    extern "C" fn at_exit(status: c_int, _: usize) {
        if corrected(status) != status {
            // SAFETY: see above.
            unsafe { libc::exit(corrected(status)) }
        }
    }
    extern "C" fn at_quick_exit(_: usize, status: c_int) {
        if corrected(status) != status {
            // SAFETY: see above.
            unsafe { quick_exit(corrected(status)) }
        }
    }
    STATUS.store(status, SeqCst);
    if FAILED.swap(std::process::id(), SeqCst) == 0 {
        // SAFETY: the library is never unloaded.
        unsafe {
            on_exit(at_exit, 0);
            __cxa_at_quick_exit(at_quick_exit, ptr::null_mut());
        }
    }
}

/// The status to end with, in place of the program's. This is async-signal-safe.
pub fn corrected(status: c_int) -> c_int {
    let failed = FAILED.load(SeqCst);
    // A parent sees only the low byte.
    let is_hidden = failed != 0 && status as u8 == 0 && failed == std::process::id();
    if is_hidden { STATUS.load(SeqCst).into() } else { status }
}

/// Ends the process without running its exit handlers and destructors.
pub fn exit_at_once(status: u8) -> ! {
    // SAFETY: this takes one integer, and does not return.
    unsafe { libc::_exit(status.into()) }
}

/// Has `handler` called with the exit status. One that is added during `exit` runs next.
pub fn at_exit(handler: extern "C" fn(c_int, usize)) {
    // SAFETY: the library is never unloaded.
    unsafe { on_exit(handler, 0) };
}

/// Prepares for [`next_exit`], which runs in signal handlers and after `vfork`, where no symbol can
/// be looked up.
pub fn find_next_exit() {
    // SAFETY: the name is a C string.
    NEXT_EXIT.store(unsafe { libc::dlsym(libc::RTLD_NEXT, c"_exit".as_ptr()) }, SeqCst);
}

/// Does what `_exit` would if the library did not define it.
pub fn next_exit(status: c_int) -> ! {
    type Exit = unsafe extern "C" fn(c_int);
    // SAFETY: the pointer is null or a function of this type, and the system call takes one integer.
    unsafe {
        if let Some(next) = std::mem::transmute::<*mut c_void, Option<Exit>>(NEXT_EXIT.load(SeqCst))
        {
            next(status);
        }
        loop {
            libc::syscall(libc::SYS_exit_group, status);
        }
    }
}
