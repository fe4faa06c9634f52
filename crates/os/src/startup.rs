//! Keeps what the `zemock` command was started with, for the program that it starts.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` in place of closed standard
//! descriptors. The program must see neither, so this code runs earlier still.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use libc::{c_int, sighandler_t};

/// The inherited dispositions of the signals for which this process needs its own.
static DISPOSITIONS: OnceLock<[(c_int, sighandler_t); 2]> = OnceLock::new();

/// The command runs this from its `.init_array`. The library must not.
pub extern "C" fn before_rust_runtime() {
    // Were SIGCHLD ignored, the kernel would discard the program's status.
    let own = [(libc::SIGPIPE, libc::SIG_IGN), (libc::SIGCHLD, libc::SIG_DFL)];
    // SAFETY: no handler is installed, and the path is a C string.
    unsafe {
        DISPOSITIONS.get_or_init(|| own.map(|(signal, own)| (signal, libc::signal(signal, own))));
        for standard in 0..3 {
            if libc::fcntl(standard, libc::F_GETFD) == -1 {
                // This takes the lowest free number, which is closed again on exec.
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
            }
        }
    }
}

/// Has the program start with the signal dispositions that this process did.
pub fn restore_signals(command: &mut Command) -> &mut Command {
    let restore = || {
        for &(signal, disposition) in DISPOSITIONS.get().into_iter().flatten() {
            // SAFETY: after an exec, a disposition is the default or to ignore.
            unsafe { libc::signal(signal, disposition) };
        }
        Ok(())
    };
    // SAFETY: `signal` is async-signal-safe.
    unsafe { command.pre_exec(restore) }
}
