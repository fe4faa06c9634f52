//! Whether the application's threads could still act, as the kernel sees them.

use std::fs;

use parking_lot::Mutex;

const FUTEX_COMMAND: u64 = 0x7f;

static OWN: Mutex<Vec<ThreadId>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(u32);

impl ThreadId {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get() as u32)
    }
}

/// The calling thread is one of the driver's.
pub fn enlist() {
    OWN.lock().push(ThreadId::current());
}

/// If only another thread could wake each of the others, a text that changes when any has run.
pub fn all_asleep(apart_from: &[ThreadId]) -> Option<String> {
    let (own, mut state) = (OWN.lock().clone(), String::new());
    for entry in fs::read_dir("/proc/self/task").ok()? {
        let entry = entry.ok()?;
        let thread = ThreadId(entry.file_name().to_str()?.parse().ok()?);
        if !own.contains(&thread) && !apart_from.contains(&thread) {
            awaits_a_thread(&fs::read_to_string(entry.path().join("syscall")).ok()?)?;
            let status = fs::read_to_string(entry.path().join("status")).ok()?;
            state.extend(status.lines().filter(|line| line.contains("ctxt_switches")));
        }
    }
    Some(state)
}

/// A futex wait with no time limit, on memory that no other process has.
fn awaits_a_thread(call: &str) -> Option<()> {
    let arguments = call.strip_prefix(&format!("{} ", libc::SYS_futex))?;
    let mut numbers = arguments
        .split(' ')
        .map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok());
    let [address, operation, _, timeout] =
        [numbers.next()??, numbers.next()??, numbers.next()??, numbers.next()??];
    let waits =
        [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&((operation & FUTEX_COMMAND) as i32));
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG as u64 != 0
        || crate::driver::memory::is_private(zemock_engine::Address(address));
    (waits && timeout == 0 && is_private).then_some(())
}
