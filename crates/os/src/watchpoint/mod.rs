//! Sees each access that the application's threads make to some memory, and lets it happen.
//!
//! The pages are protected. A thread that faults on one gets the page for one instruction, and the
//! trap after that closes it again and calls the listener. Linux does not fault like that on behalf of
//! a system call, so `calls` lifts the protection for as long as one may need it.

mod calls;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::mapping::{PAGE, Protection, READ_WRITE, protect};
use crate::page_fault::{self, Disposition, PageFault};
use crate::signal::without_async_signals;
use crate::thread::ThreadId;

/// Gets an access that has just been made, and the address of the next instruction. It runs in a signal
/// handler. That has interrupted the access and nothing else, so the listener may allocate.
pub type Listener = fn(&PageFault, usize);

static LISTENER: OnceLock<Listener> = OnceLock::new();
/// The process that watches. A child has no page protected, and must not take the lock.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// All memory that was ever added lies between these, which most addresses can be told by at once.
static LOWEST: AtomicU64 = AtomicU64::new(u64::MAX);
static HIGHEST: AtomicU64 = AtomicU64::new(0);
static STATE: Mutex<State> = Mutex::new(State {
    added: BTreeMap::new(),
    watched: BTreeMap::new(),
    suspensions: 0,
    steps: Vec::new(),
});

struct State {
    /// The end of each range, by its start.
    added: BTreeMap<u64, u64>,
    /// By its start, whether a range still has all its pages closed.
    watched: BTreeMap<u64, bool>,
    /// While there is one, no page is protected.
    suspensions: usize,
    /// The accesses that are being made now.
    steps: Vec<(ThreadId, PageFault)>,
}

/// Handlers take the lock too, so none may interrupt its holder.
fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    without_async_signals(|| work(&mut STATE.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// False for most addresses that were never added.
pub fn may_be_added(address: u64) -> bool {
    (LOWEST.load(SeqCst)..HIGHEST.load(SeqCst)).contains(&address)
}

fn is_in_charge() -> bool {
    PROCESS.load(SeqCst) == std::process::id()
}

/// Says that whole pages may be watched from now on. A process has one listener, which is the first.
///
/// # Safety
/// They are readable and writable, and stay mapped until [`remove`]. Only the application uses them.
pub unsafe fn add(pages: Range<u64>, listener: Listener) {
    LISTENER.get_or_init(|| {
        PROCESS.store(std::process::id(), SeqCst);
        calls::start();
        listener
    });
    LOWEST.fetch_min(pages.start, SeqCst);
    HIGHEST.fetch_max(pages.end, SeqCst);
    with_state(|state| state.added.insert(pages.start, pages.end));
}

pub fn remove(start: u64) {
    unwatch(start);
    with_state(|state| state.added.remove(&start));
}

/// Closes all the pages that were added from `start`, if that can be done safely. That costs two of
/// the mappings that a process may have.
pub fn watch(start: u64) {
    calls::cover_new_files();
    with_state(|state| {
        if state.added.contains_key(&start)
            && state.watched.insert(start, true) != Some(true)
            && state.suspensions == 0
            && has_handlers()
        {
            state.protect_all_of(start, Protection::empty());
        }
    });
}

pub fn unwatch(start: u64) {
    with_state(|state| {
        if state.watched.remove(&start).is_some() && state.suspensions == 0 {
            state.protect_all_of(start, READ_WRITE);
        }
    });
}

/// Lets reads of some pages of a range pass unseen, and perhaps writes, until it is watched again.
pub fn open(pages: Range<u64>, for_writes: bool) {
    with_state(|state| {
        if let Some(start) = state.watched_at(pages.start) {
            state.watched.insert(start, false);
            state.protect(start, pages, if for_writes { READ_WRITE } else { Protection::READ });
        }
    });
}

/// Opens all pages until the matching [`resume`].
fn suspend() {
    with_state(|state| {
        state.suspensions += 1;
        if state.suspensions == 1 {
            state.watched.keys().for_each(|&start| state.protect_all_of(start, READ_WRITE));
        }
    });
}

fn resume() {
    with_state(|state| {
        state.suspensions -= 1;
        if state.suspensions == 0 && !state.watched.is_empty() && has_handlers() {
            let closed = Protection::empty();
            state.watched.keys().for_each(|&start| state.protect_all_of(start, closed));
        }
    });
}

/// Puts our handlers back in front of any that the application has installed since.
fn has_handlers() -> bool {
    page_fault::intercept(on_fault).and_then(|()| page_fault::intercept_steps(on_step)).is_ok()
}

impl State {
    /// The start of the range that holds `address`.
    fn added_at(&self, address: u64) -> Option<u64> {
        let (&start, &end) = self.added.range(..=address).next_back()?;
        (address < end).then_some(start)
    }

    /// The same, if its pages may be protected now.
    fn watched_at(&self, address: u64) -> Option<u64> {
        self.added_at(address).filter(|it| self.suspensions == 0 && self.watched.contains_key(it))
    }

    fn protect_all_of(&self, start: u64, protection: Protection) {
        if let Some(end) = self.added.get(&start) {
            // SAFETY: see `add`, and a thread that faults is let through.
            let _ = unsafe { protect(start, end - start, protection) };
        }
    }

    /// Changes some pages of the range at `start`. With no mapping to spare, it opens all of them.
    fn protect(&self, start: u64, pages: Range<u64>, protection: Protection) {
        let size = pages.end.min(self.added[&start]) - pages.start;
        // SAFETY: as above.
        if unsafe { protect(pages.start, size, protection) }.is_err() {
            self.protect_all_of(start, READ_WRITE);
        }
    }
}

fn page_of(address: u64) -> Range<u64> {
    address / PAGE * PAGE..address / PAGE * PAGE + PAGE
}

/// This may be on a small stack, so the work is left to [`on_step`].
fn on_fault(fault: &PageFault) -> Disposition {
    let is_jump = fault.address == fault.instruction as u64;
    if is_jump || !may_be_added(fault.address) || !is_in_charge() {
        return Disposition::PassOn;
    }
    with_state(|state| match state.watched_at(fault.address) {
        Some(start) => {
            state.protect(start, page_of(fault.address), READ_WRITE);
            state.steps.push((ThreadId::current(), *fault));
            Disposition::Step
        }
        // Another thread has opened the page meanwhile.
        None if state.added_at(fault.address).is_some()
            && page_fault::is_writable(fault.address) =>
        {
            Disposition::Retry
        }
        None => Disposition::PassOn,
    })
}

fn on_step(next_instruction: usize) {
    let thread = ThreadId::current();
    let steps = with_state(|state| {
        let own: Vec<_> = state.steps.extract_if(.., |step| step.0 == thread).collect();
        for (_, fault) in &own {
            if let Some(start) = state.watched_at(fault.address) {
                state.protect(start, page_of(fault.address), Protection::empty());
            }
        }
        own
    });
    if let Some(listener) = LISTENER.get() {
        steps.iter().for_each(|(_, fault)| listener(fault, next_instruction));
    }
}
