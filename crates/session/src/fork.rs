//! Keeps a forked child from using its parent's driver. The child has the driver's state but none
//! of its threads, and shares its memory with the parent.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use zemock_node::NodeFile;
use zemock_runtime::{Result, ensure};

static IS_FORKED: AtomicBool = AtomicBool::new(false);
/// The node files to close in a child: the run's, and this process's if that is another.
static FILES: [OnceLock<Arc<NodeFile>>; 2] = [OnceLock::new(), OnceLock::new()];

/// From now on, a fork leaves the child without a driver.
pub(crate) fn install_handler() {
    extern "C" fn in_child() {
        if !IS_FORKED.swap(true, Relaxed) {
            for file in FILES.iter().filter_map(OnceLock::get) {
                // SAFETY: every later call is refused, so nothing uses the file again.
                unsafe { file.close_in_child() };
            }
        }
    }
    // SAFETY: the handler is async-signal-safe, and the library is never unloaded.
    unsafe { zemock_os::process::on_fork_in_child(in_child) };
}

/// Otherwise a child would keep the node running.
pub(crate) fn close_in_children(file: &Arc<NodeFile>) {
    for place in &FILES {
        if place.set(file.clone()).is_ok() {
            break;
        }
    }
}

#[inline]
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
