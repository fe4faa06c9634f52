//! A kernel's failed `assert`. Intel's driver prints it and aborts the process when the host next
//! looks at the work, and programs and their tests expect just that.

use std::io::Write;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

static FAILED: OnceCell<String> = OnceCell::new();

pub fn record(text: String) {
    let _earlier = FAILED.set(text);
}

/// Called wherever the host is about to learn that work was not done.
pub fn abort_if_failed() {
    if let Some(text) = FAILED.get() {
        // Other threads stop here, so the text is printed once.
        static ENDING: Mutex<()> = Mutex::new(());
        let _ending = ENDING.lock();
        let _ = std::io::stderr().write_all(text.as_bytes());
        std::process::abort();
    }
}
