//! A forked child has the driver's state but none of its threads, and shares its memory with the
//! parent, so it must not use it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::Result;

static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// From now on, a fork leaves the child without a driver.
pub fn watch_for_forks() {
    extern "C" fn in_child() {
        IS_FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores a flag, and the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

#[inline]
pub fn ensure_not_forked() -> Result<()> {
    ensure!(
        !IS_FORKED.load(Relaxed),
        Uninitialized,
        "this process was forked after its parent initialised Level Zero, and cannot use it; \
         fork before the first init call, or exec"
    );
    Ok(())
}
