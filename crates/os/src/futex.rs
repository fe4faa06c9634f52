//! Futexes: sleeping until a word of memory changes, within one process or across several.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::thread::futex::{self, Flags};

/// Who may be asleep on a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Process,
    /// The word is in a file that other processes map too.
    Shared,
}

impl From<Scope> for Flags {
    fn from(scope: Scope) -> Self {
        if scope == Scope::Process { Self::PRIVATE } else { Self::empty() }
    }
}

/// Sleeps if `word` still holds `seen`. The sleep may end early, so the caller looks again.
pub fn wait(word: &AtomicU32, scope: Scope, seen: u32, at_most: Option<Duration>) {
    let timeout = at_most.and_then(|time| time.try_into().ok());
    let _ = futex::wait(word, scope.into(), seen, timeout.as_ref());
}

pub fn wake_all(word: &AtomicU32, scope: Scope) {
    let _ = futex::wake(word, scope.into(), i32::MAX as u32);
}
