//! The one thing that hosts and streams wait for. Events, fences and the progress of a stream are
//! all [`Signal`]s, and a wait is for a signal to reach a value: a [`SyncPoint`].

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use zemock_exec::Address;
use zemock_os::futex::{self, Scope};

use super::word::Word;
use crate::clock::Interval;
use crate::error::Result;
use crate::memory::Block;
use crate::observer::{Attachments, PendingWait, SignalInfo};

/// Nothing tells of a write to memory, so a wait for one looks this often.
pub(super) const MEMORY_POLL: Duration = Duration::from_micros(250);
/// The values that the word of a latch has on a card. Any but the first counts as set.
const CLEARED: u32 = u32::MAX;
const SET: u32 = 2;

/// Plain atomics, all zero at first, so that processes can share them.
#[repr(C)]
#[derive(Default)]
pub struct SignalState {
    /// A latch has its state in the lowest bit, and counts its raises above that. So even a brief pulse
    /// is seen, and no raise is counted after someone has seen it.
    value: AtomicU64,
    /// The raises that have been promised so far. A wait that begins now is for the last of them.
    promised: AtomicU64,
    /// The first value that stands for work that did not run, or 0.
    failed_at: AtomicU64,
    /// The futex word. It changes after every raise.
    raises: AtomicU32,
    sleepers: AtomicU32,
    /// For a shared counter, how many [`Signal`]s stand for it in all processes.
    users: AtomicU32,
    /// When the last command ran, for a signal that keeps time.
    times: [AtomicU64; 4],
}

enum Storage {
    Private(SignalState),
    /// One of an array that fills a block.
    Shared {
        block: Arc<Block>,
        index: usize,
    },
}

/// How a signal shows in the application's memory.
enum InMemory {
    /// The word says whether all that was promised is done. To write to that of a latch sets or
    /// resets it.
    Mirror { word: Word, updating: Mutex<()> },
    /// The word is the counter, and a raise adds to it.
    Counter { word: Word, increment: u64, completion: u64 },
}

/// Either a latch, which is set and reset, or a counter of completions.
pub struct Signal {
    pub info: SignalInfo,
    pub is_timed: bool,
    storage: Storage,
    in_memory: OnceLock<Box<InMemory>>,
    has_wakers: AtomicBool,
    wakers: Mutex<Vec<Waker>>,
}

impl Signal {
    pub fn latch(is_timed: bool) -> Arc<Self> {
        Self::new(false, Storage::Private(SignalState::default()), is_timed)
    }

    /// A latch that other processes can see, at `index` among the [`SignalState`]s of the block.
    pub fn shared_latch(block: Arc<Block>, index: usize, is_timed: bool) -> Arc<Self> {
        Self::new(false, Storage::Shared { block, index }, is_timed)
    }

    pub fn counter(is_timed: bool) -> Arc<Self> {
        Self::new(true, Storage::Private(SignalState::default()), is_timed)
    }

    /// A counter that other processes can see, at `index` among the [`SignalState`]s of the block.
    pub fn shared_counter(block: Arc<Block>, index: usize) -> Arc<Self> {
        shared_state(&block, index).users.fetch_add(1, SeqCst);
        Self::new(true, Storage::Shared { block, index }, false)
    }

    /// The same, from zero, if no process has a use for the one that is there.
    pub fn unused_shared_counter(block: &Arc<Block>, index: usize) -> Option<Arc<Self>> {
        shared_state(block, index).users.compare_exchange(0, 1, SeqCst, SeqCst).ok()?;
        let signal = Self::new(true, Storage::Shared { block: block.clone(), index }, false);
        signal.state().promised.store(0, SeqCst);
        signal.reset();
        Some(signal)
    }

    /// A counter of the application's. Every wait is for it to reach `completion`.
    pub fn external_counter(
        word: Word,
        increment: u64,
        completion: u64,
        is_timed: bool,
    ) -> Arc<Self> {
        let signal = Self::counter(is_timed);
        signal.show_in(InMemory::Counter { word, increment, completion });
        signal
    }

    /// A counter that stands for no work at all.
    pub fn complete() -> Arc<Self> {
        let signal = Self::counter(false);
        signal.raise();
        signal
    }

    fn new(is_counter: bool, storage: Storage, is_timed: bool) -> Arc<Self> {
        let is_shared = matches!(storage, Storage::Shared { .. });
        Arc::new(Self {
            info: SignalInfo {
                is_counter,
                is_shared,
                is_in_memory: false.into(),
                attachments: Attachments::default(),
                event_handle: 0.into(),
            },
            is_timed,
            storage,
            in_memory: OnceLock::new(),
            has_wakers: false.into(),
            wakers: Mutex::default(),
        })
    }

    fn state(&self) -> &SignalState {
        match &self.storage {
            Storage::Private(state) => state,
            Storage::Shared { block, index } => shared_state(block, *index),
        }
    }

    pub fn shared_index(&self) -> Option<usize> {
        if let Storage::Shared { index, .. } = self.storage { Some(index) } else { None }
    }

    fn in_memory(&self) -> Option<&InMemory> {
        self.in_memory.get().map(Box::as_ref)
    }

    /// Whether it can change without a raise, so that whoever waits must look again and again.
    pub(super) fn needs_polling(&self) -> bool {
        match self.in_memory() {
            Some(InMemory::Counter { .. }) => true,
            Some(InMemory::Mirror { .. }) => !self.info.is_counter,
            None => false,
        }
    }

    /// An address, and the value that it holds once a wait that began now would be over.
    pub fn expose(&self, new_word: impl FnOnce() -> Result<Word>) -> Result<(Address, u64)> {
        let in_memory = match self.in_memory() {
            Some(in_memory) => in_memory,
            None => {
                let word = new_word()?;
                word.atomic().store(self.mirrored_value(), SeqCst);
                self.show_in(InMemory::Mirror { word, updating: Mutex::default() })
            }
        };
        Ok(match in_memory {
            InMemory::Counter { word, completion, .. } => (word.span().address, *completion),
            InMemory::Mirror { word, .. } if self.info.is_counter => (word.span().address, 1),
            InMemory::Mirror { word, .. } => (word.span().address, SET.into()),
        })
    }

    fn show_in(&self, memory: InMemory) -> &InMemory {
        let in_memory = self.in_memory.get_or_init(|| Box::new(memory));
        self.info.is_in_memory.store(true, SeqCst);
        // A raise that came meanwhile may have missed the word, and a parked stream must start to poll.
        fence(SeqCst);
        self.update_mirror();
        self.wake();
        in_memory
    }

    fn mirrored_value(&self) -> u64 {
        let state = self.state();
        let is_done = self.own_value() >= state.promised.load(SeqCst).max(1);
        match self.info.is_counter {
            true => is_done.into(),
            false => (if is_done { SET } else { CLEARED }).into(),
        }
    }

    fn update_mirror(&self) {
        if let Some((word, _alone)) = self.lock_mirror() {
            word.atomic().store(self.mirrored_value(), SeqCst);
        }
    }

    fn scope(&self) -> Scope {
        if self.info.is_shared { Scope::Shared } else { Scope::Process }
    }

    /// Announces one more raise.
    pub fn promise(&self) {
        if self.info.is_counter {
            self.state().promised.fetch_add(1, SeqCst);
            self.update_mirror();
        }
    }

    /// The last raise that has been promised, or the first if none has.
    pub fn next_point(self: &Arc<Self>) -> SyncPoint {
        self.point_at(match self.in_memory() {
            Some(InMemory::Counter { completion, .. }) => *completion,
            _ => self.state().promised.load(SeqCst).max(1),
        })
    }

    pub fn point_at(self: &Arc<Self>, value: u64) -> SyncPoint {
        SyncPoint { signal: self.clone(), value }
    }

    pub fn value(&self) -> u64 {
        match self.in_memory() {
            Some(InMemory::Counter { word, .. }) => word.atomic().load(SeqCst),
            Some(InMemory::Mirror { word, .. }) if !self.info.is_counter => {
                (word.atomic().load(SeqCst) as u32 != CLEARED).into()
            }
            _ => self.own_value(),
        }
    }

    /// Whatever the application has written to its memory.
    fn own_value(&self) -> u64 {
        self.state().value.load(SeqCst) & if self.info.is_counter { u64::MAX } else { 1 }
    }

    /// How often a latch has been set. Its mirror shows each of those raises by now.
    fn pulses(&self) -> u64 {
        let _alone = self.lock_mirror();
        self.state().value.load(SeqCst) >> 1
    }

    fn lock_mirror(&self) -> Option<(&Word, MutexGuard<'_, ()>)> {
        let InMemory::Mirror { word, updating } = self.in_memory()? else { return None };
        Some((word, updating.lock()))
    }

    pub fn times(&self) -> Interval {
        let [start, end, host_start, host_end] =
            self.state().times.each_ref().map(|it| it.load(Relaxed));
        Interval { ticks: [start, end], host: [host_start, host_end] }
    }

    /// The raise that follows publishes them.
    pub fn set_times(&self, Interval { ticks, host }: Interval) {
        for (word, &time) in self.state().times.iter().zip([ticks, host].as_flattened()) {
            word.store(time, Relaxed);
        }
    }

    /// Sets a latch, or adds one to a counter.
    pub fn raise(&self) {
        let (state, mirror) = (self.state(), self.lock_mirror());
        match self.info.is_counter {
            true => _ = state.value.fetch_add(1, SeqCst),
            false => _ = state.value.fetch_update(SeqCst, SeqCst, |value| Some((value | 1) + 2)),
        }
        if let Some(InMemory::Counter { word, increment, .. }) = self.in_memory() {
            word.atomic().fetch_add(*increment, SeqCst);
        }
        match mirror {
            Some((word, _alone)) => word.atomic().store(self.mirrored_value(), SeqCst),
            // It may have got one meanwhile.
            None => self.update_mirror(),
        }
        state.raises.fetch_add(1, SeqCst);
        self.wake();
    }

    fn wake(&self) {
        let state = self.state();
        if state.sleepers.load(SeqCst) > 0 {
            futex::wake_all(&state.raises, self.scope());
        }
        if self.has_wakers.load(SeqCst) && self.has_wakers.swap(false, SeqCst) {
            let wakers = std::mem::take(&mut *self.wakers.lock());
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Wakes the waiters with the news that the work will never be done.
    pub fn fail(&self) {
        let next = if self.info.is_counter { self.value() + 1 } else { 1 };
        let _earlier = self.state().failed_at.compare_exchange(0, next, SeqCst, SeqCst);
        self.raise();
    }

    pub fn reset(&self) {
        self.state().value.fetch_and(if self.info.is_counter { 0 } else { !1 }, SeqCst);
        self.state().failed_at.store(0, SeqCst);
        self.update_mirror();
    }

    /// Has this process's next raise call `waker`. The caller then looks again, in case it came first.
    pub(super) fn wake_on_raise(&self, waker: Waker) {
        self.wakers.lock().push(waker);
        self.has_wakers.store(true, SeqCst);
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        if self.info.is_shared && self.info.is_counter {
            self.state().users.fetch_sub(1, SeqCst);
        }
    }
}

fn shared_state(block: &Block, index: usize) -> &SignalState {
    let count = block.size() as usize / size_of::<SignalState>();
    // SAFETY: the block is page-aligned, and any bytes are valid atomics.
    unsafe { &std::slice::from_raw_parts(block.start().cast(), count)[index] }
}

/// A value that a signal is to reach.
#[derive(Clone)]
pub struct SyncPoint {
    pub signal: Arc<Signal>,
    value: u64,
}

/// A wait for a point, from the moment that it began.
#[derive(Clone)]
pub struct Wait {
    pub point: SyncPoint,
    pulses_at_start: u64,
}

impl Wait {
    pub fn begin(point: SyncPoint) -> Self {
        Self { pulses_at_start: point.signal.pulses(), point }
    }

    pub fn has_failed(&self) -> bool {
        (1..=self.point.value).contains(&self.point.signal.state().failed_at.load(SeqCst))
    }

    /// Sleeps until the next raise. The sleep may end early, so the caller looks again.
    pub fn sleep(&self, at_most: Duration) {
        let (signal, state) = (&self.point.signal, self.point.signal.state());
        state.sleepers.fetch_add(1, SeqCst);
        let raises = state.raises.load(SeqCst);
        if !self.is_over() {
            let at_most = if signal.needs_polling() { at_most.min(MEMORY_POLL) } else { at_most };
            futex::wait(&state.raises, signal.scope(), raises, Some(at_most));
        }
        state.sleepers.fetch_sub(1, SeqCst);
    }
}

impl PendingWait for Wait {
    fn signal(&self) -> &SignalInfo {
        &self.point.signal.info
    }

    fn is_over(&self) -> bool {
        let SyncPoint { signal, value } = &self.point;
        // A latch may be reset again before a waiter gets a core, where a GPU would have seen it.
        signal.value() >= *value
            || !signal.info.is_counter && signal.pulses() != self.pulses_at_start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_after_a_reset_does_not_end_with_the_raise_before_it() {
        let (latch, asked) = (Signal::latch(false), AtomicU32::new(0));
        let spin_until = |holds: &dyn Fn() -> bool| {
            while !(0..100).any(|_| holds()) {
                std::thread::yield_now();
            }
        };
        let (rounds, mut early) = (1..=200_000, 0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for round in rounds.clone() {
                    spin_until(&|| asked.load(SeqCst) >= round);
                    latch.raise();
                }
            });
            for round in rounds.clone() {
                latch.reset();
                let wait = Wait::begin(latch.next_point());
                asked.store(round, SeqCst);
                spin_until(&|| wait.is_over());
                early += u32::from(latch.value() == 0);
                spin_until(&|| latch.value() == 1);
            }
        });
        assert_eq!(early, 0);
    }
}
