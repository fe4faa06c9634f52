//! A forked child has the driver's state but none of its
//! threads, and shares its memory with the parent, so it must not use it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::sync::OnceCell;
use zemock_node::NodeFile;

use crate::error::Result;

static IS_FORKED: AtomicBool = AtomicBool::new(false);
/// The run's, and the node's if that is another.
static FILES: [OnceCell<&NodeFile>; 2] = [OnceCell::new(), OnceCell::new()];

/// From now on, a fork leaves the child without a driver.
pub fn watch_for_forks() {
    extern "C" fn in_child() {
        if !IS_FORKED.swap(true, Relaxed) {
            // SAFETY: every later call is refused, so nothing uses the files again.
            FILES
                .iter()
                .filter_map(OnceCell::get)
                .for_each(|file| unsafe { file.close_in_child() });
        }
    }
    // SAFETY: the handler is async-signal-safe, and the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn close_on_fork(file: &'static NodeFile) {
    FILES.iter().any(|place| place.set(file).is_ok());
}

pub fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

#[inline]
pub fn ensure_not_forked() -> Result<()> {
    ensure!(
        !is_forked(),
        Uninitialized,
        "this process was forked after its parent initialised Level Zero, and cannot use it; \
         fork before the first init call, or exec"
    );
    Ok(())
}
