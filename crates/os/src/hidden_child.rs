//! Runs a program without the application noticing.
//!
//! An ordinary child sends SIGCHLD, can be reaped by the application's `wait`, and leaves no status
//! where that signal is ignored. A child that is cloned with no exit signal does none of this, but
//! `execve` gives it the signal back. So such a child, the supervisor, stands between: it starts
//! the program as its own child, and waits for it.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::thread;

use rustix::process::{Resource, getrlimit};

use crate::signal::without_async_signals;

const SUPERVISOR_STACK: usize = 256 << 10;
/// The supervisor's exit statuses follow the shell's.
const NOT_STARTED: c_int = 127;
const SIGNAL_BASE: c_int = 128;

unsafe extern "C" {
    /// `clone`, by the name that ThreadSanitizer leaves alone. It takes the other for a fork.
    fn __clone(
        body: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
        ...
    ) -> c_int;
}

/// Gives the exit status as a shell would. `environment` has entries of the form `NAME=value`.
/// `stdio` must be above the standard descriptors, and is all that the program inherits.
pub fn run(
    program: &Path,
    arguments: &[impl AsRef<OsStr>],
    environment: &[impl AsRef<OsStr>],
    stdio: [BorrowedFd; 3],
) -> io::Result<i32> {
    let arguments = [program.as_os_str()].into_iter().chain(arguments.iter().map(AsRef::as_ref));
    let arguments = c_strings(arguments)?;
    let environment = c_strings(environment.iter().map(AsRef::as_ref))?;
    let stdio = stdio.map(|fd| fd.as_raw_fd());
    let start = || {
        let (arguments, environment) = (pointers(&arguments), pointers(&environment));
        start_supervisor(&mut Job { arguments, environment, stdio, error: 0 })
    };
    // The thread that clones is suspended until the end, and the caller's must go on taking signals.
    // The supervisor inherits the mask, and so runs none of the application's handlers.
    thread::scope(|scope| {
        let thread = without_async_signals(|| thread::Builder::new().spawn_scoped(scope, start))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Job {
    arguments: Vec<*mut c_char>,
    environment: Vec<*mut c_char>,
    stdio: [RawFd; 3],
    /// Why the program did not start.
    error: c_int,
}

fn c_strings<'a>(texts: impl Iterator<Item = &'a OsStr>) -> io::Result<Vec<CString>> {
    texts.map(|text| Ok(CString::new(text.as_bytes())?)).collect()
}

fn pointers(texts: &[CString]) -> Vec<*mut c_char> {
    texts.iter().map(|text| text.as_ptr().cast_mut()).chain([null_mut()]).collect()
}

fn start_supervisor(job: &mut Job) -> io::Result<i32> {
    let mut stack = vec![0_u128; SUPERVISOR_STACK / size_of::<u128>()];
    let (top, flags) = (stack.as_mut_ptr_range().end, libc::CLONE_VM | libc::CLONE_VFORK);
    let mut status = 0;
    // SAFETY: this thread is suspended while the supervisor uses the stack, the job and its locals.
    let has_ended = unsafe {
        let pid = __clone(supervise, top.cast(), flags, (&raw mut *job).cast());
        pid > 0 && libc::waitpid(pid, &mut status, libc::__WCLONE) == pid
    };
    match job.error {
        _ if !has_ended => Err(io::Error::last_os_error()),
        0 => Ok(as_in_a_shell(status)),
        error => Err(io::Error::from_raw_os_error(error)),
    }
}

/// It shares the application's memory, so it neither allocates nor locks. It makes raw system calls
/// where a sanitizer would take the C library's function for a change to the application.
extern "C" fn supervise(job: *mut c_void) -> c_int {
    // SAFETY: the pointer is `start_supervisor`'s job. Descriptors and signal actions are this
    // process's own copies, and every structure is initialised before it is read.
    unsafe {
        let job = &mut *job.cast::<Job>();
        // It must not keep the memory of a dead application, nor be stopped by the terminal while
        // a thread that cannot stop waits for it.
        libc::syscall(libc::SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize, 0, 0, 0);
        libc::setpgid(0, 0);
        let default_action = [0_u64; 4];
        libc::syscall(libc::SYS_rt_sigaction, libc::SIGCHLD, &default_action, 0_usize, 8_usize);
        for (standard, fd) in job.stdio.into_iter().enumerate() {
            if libc::syscall(libc::SYS_dup3, fd, standard, 0) < 0 {
                return NOT_STARTED;
            }
        }
        // Linux has this call since 5.9.
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            for fd in 3..getrlimit(Resource::Nofile).current.unwrap_or(0) {
                libc::syscall(libc::SYS_close, fd);
            }
        }

        let (mut attributes, no_signals) = (std::mem::zeroed(), std::mem::zeroed());
        libc::posix_spawnattr_init(&mut attributes);
        libc::posix_spawnattr_setsigmask(&mut attributes, &no_signals);
        libc::posix_spawnattr_setflags(&mut attributes, libc::POSIX_SPAWN_SETSIGMASK as _);
        let (arguments, environment) = (job.arguments.as_ptr(), job.environment.as_ptr());
        let (mut pid, mut status) = (0, 0);
        job.error =
            libc::posix_spawn(&mut pid, *arguments, null(), &attributes, arguments, environment);
        if job.error != 0 || libc::waitpid(pid, &mut status, 0) != pid {
            return NOT_STARTED;
        }
        as_in_a_shell(status)
    }
}

fn as_in_a_shell(status: c_int) -> c_int {
    match libc::WIFSIGNALED(status) {
        true => SIGNAL_BASE + libc::WTERMSIG(status),
        false => libc::WEXITSTATUS(status),
    }
}
