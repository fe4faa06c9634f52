//! Signal sets, and the signal mask of the calling thread.

use std::ffi::c_int;
use std::{mem, ptr};

/// The signals that a thread's own instructions raise. Blocking one would make it fatal.
pub(crate) const SYNCHRONOUS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP];

/// Runs `work` with all signals blocked but those that a thread's own instructions raise.
pub fn without_async_signals<T>(work: impl FnOnce() -> T) -> T {
    let previous = SignalSet::all_except(&SYNCHRONOUS).block();
    let result = work();
    previous.set_as_mask();
    result
}

/// All its methods are async-signal-safe.
#[derive(Clone, Copy)]
pub(crate) struct SignalSet(pub libc::sigset_t);

impl SignalSet {
    pub fn of(signals: &[c_int]) -> Self {
        // SAFETY: the set is plain data, which these calls initialise.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            for &signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            Self(set)
        }
    }

    pub fn all_except(signals: &[c_int]) -> Self {
        // SAFETY: the set is plain data, which these calls initialise.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigfillset(&mut set);
            for &signal in signals {
                libc::sigdelset(&mut set, signal);
            }
            Self(set)
        }
    }

    /// Returns the mask that the thread had before.
    pub fn block(&self) -> Self {
        self.change_mask(libc::SIG_BLOCK)
    }

    pub fn unblock(&self) {
        self.change_mask(libc::SIG_UNBLOCK);
    }

    pub fn set_as_mask(&self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    /// Drops those of these signals that are blocked and pending.
    pub fn discard_pending(&self) {
        let no_wait = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set is initialised, and no details are asked for.
        while unsafe { libc::sigtimedwait(&self.0, ptr::null_mut(), &no_wait) } > 0 {}
    }

    fn change_mask(&self, how: c_int) -> Self {
        let mut previous = Self::of(&[]);
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut previous.0) };
        previous
    }
}
