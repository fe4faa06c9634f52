//! The identity of this process, its environment, and what happens when it forks.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use rustix::process::{geteuid, getgid, getuid};

pub fn effective_user() -> u32 {
    geteuid().as_raw()
}

pub fn host_name() -> CString {
    rustix::system::uname().nodename().into()
}

/// Whether executing this file would change the user or the group, by its setuid or setgid bit.
pub fn changes_identity(program: &Metadata) -> bool {
    let has_bit = |bit| program.mode() & bit != 0;
    has_bit(libc::S_ISUID) && program.uid() != getuid().as_raw()
        || has_bit(libc::S_ISGID) && program.gid() != getgid().as_raw()
}

/// Has `handler` run in the child of every later fork.
///
/// # Safety
/// The handler is async-signal-safe, and its code is never unloaded.
pub unsafe fn on_fork_in_child(handler: extern "C" fn()) {
    // SAFETY: the caller's contract.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Sets a variable that is not set. It does nothing if the process has a second thread, since
/// `setenv` can crash one that is in `getenv`.
pub fn set_default_variable(name: &CStr, value: &CStr) {
    type SetEnv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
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
