//! Starts zemock's own threads, and tells the deadlock check whether the application's are all blocked.

use std::{fmt, fs, io};

use crate::signal::without_async_signals;
use crate::{address_space, valgrind};

const FUTEX_COMMAND: u64 = 0x7f;
/// Our threads run the application's functions too, and this is what those get on a main thread.
const STACK_SIZE: usize = 8 << 20;

/// The kernel's number for a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(pub u32);

impl ThreadId {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get() as u32)
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

pub fn current_name() -> String {
    rustix::thread::name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Starts a thread that takes none of the signals meant for the application's threads.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = std::thread::Builder::new().name(name.into()).stack_size(STACK_SIZE);
    let body = || {
        valgrind::keep_tls_reachable();
        body();
    };
    // It inherits the mask.
    without_async_signals(|| builder.spawn(body)).map(drop)
}

/// If each thread but those in `apart_from` sleeps until another wakes it, this gives a text that
/// changes whenever one of them has run.
pub fn snapshot_if_all_blocked(apart_from: &[ThreadId]) -> Option<String> {
    let mut state = String::new();
    for entry in fs::read_dir("/proc/self/task").ok()? {
        let entry = entry.ok()?;
        let thread = ThreadId(entry.file_name().to_str()?.parse().ok()?);
        if !apart_from.contains(&thread) {
            if !waits_for_another_thread(&fs::read_to_string(entry.path().join("syscall")).ok()?)? {
                return None;
            }
            let status = fs::read_to_string(entry.path().join("status")).ok()?;
            state.extend(status.lines().filter(|line| line.contains("ctxt_switches")));
        }
    }
    Some(state)
}

/// Whether a line of `/proc/PID/syscall` shows a futex wait with no timeout, on memory that no other
/// process has. None if it shows no futex call.
fn waits_for_another_thread(call: &str) -> Option<bool> {
    let arguments = call.strip_prefix(&format!("{} ", libc::SYS_futex))?;
    let mut numbers = arguments
        .split(' ')
        .map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok());
    let [address, operation, _, timeout] =
        [numbers.next()??, numbers.next()??, numbers.next()??, numbers.next()??];
    let waits =
        [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&((operation & FUTEX_COMMAND) as i32));
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG as u64 != 0
        || address_space::mapping_at(address).is_some_and(|mapping| mapping.is_private);
    Some(waits && timeout == 0 && is_private)
}
