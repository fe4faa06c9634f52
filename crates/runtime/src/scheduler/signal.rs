//! The one thing that hosts and streams wait for. Events, fences and the progress of a stream are
//! all [`Signal`]s, and a wait is for a signal to reach a value: a [`SyncPoint`].

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use zemock_os::futex::{self, Scope};

use crate::clock::Interval;
use crate::memory::Block;
use crate::observer::{Attachments, PendingWait, SignalInfo};

/// Plain atomics, all zero at first, so that processes can share them.
#[repr(C)]
#[derive(Default)]
pub struct SignalState {
    value: AtomicU64,
    /// The first value that stands for work that did not run, or 0.
    failed_at: AtomicU64,
    /// The futex word. It changes with every raise, so even a brief pulse is seen.
    raises: AtomicU32,
    sleepers: AtomicU32,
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

/// Either a latch, which is set and reset, or a counter of completions.
pub struct Signal {
    pub info: SignalInfo,
    pub is_timed: bool,
    storage: Storage,
    /// The raises that have been promised so far. A wait that begins now is for the last of them.
    promised: AtomicU64,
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

    /// A counter that stands for no work at all.
    pub fn complete(is_timed: bool) -> Arc<Self> {
        let signal = Self::counter(is_timed);
        signal.raise();
        signal
    }

    fn new(is_counter: bool, storage: Storage, is_timed: bool) -> Arc<Self> {
        let is_shared = matches!(storage, Storage::Shared { .. });
        Arc::new(Self {
            info: SignalInfo {
                is_counter,
                is_shared,
                attachments: Attachments::default(),
                event_handle: 0.into(),
            },
            is_timed,
            storage,
            promised: 0.into(),
            has_wakers: false.into(),
            wakers: Mutex::default(),
        })
    }

    fn state(&self) -> &SignalState {
        match &self.storage {
            Storage::Private(state) => state,
            Storage::Shared { block, index } => {
                let count = block.size() as usize / size_of::<SignalState>();
                // SAFETY: the block is page-aligned, and any bytes are valid atomics.
                unsafe { &std::slice::from_raw_parts(block.start().cast(), count)[*index] }
            }
        }
    }

    fn scope(&self) -> Scope {
        if self.info.is_shared { Scope::Shared } else { Scope::Process }
    }

    /// Announces one more raise.
    pub fn promise(&self) {
        if self.info.is_counter {
            self.promised.fetch_add(1, SeqCst);
        }
    }

    /// The last raise that has been promised, or the first if none has.
    pub fn next_point(self: &Arc<Self>) -> SyncPoint {
        self.point_at(self.promised.load(SeqCst).max(1))
    }

    pub fn point_at(self: &Arc<Self>, value: u64) -> SyncPoint {
        SyncPoint { signal: self.clone(), value }
    }

    pub fn value(&self) -> u64 {
        self.state().value.load(SeqCst)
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
        let state = self.state();
        match self.info.is_counter {
            true => _ = state.value.fetch_add(1, SeqCst),
            false => state.value.store(1, SeqCst),
        }
        state.raises.fetch_add(1, SeqCst);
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
        self.state().value.store(0, SeqCst);
        self.state().failed_at.store(0, SeqCst);
    }

    /// Has this process's next raise call `waker`. The caller then looks again, in case it came first.
    pub(super) fn wake_on_raise(&self, waker: Waker) {
        self.wakers.lock().push(waker);
        self.has_wakers.store(true, SeqCst);
    }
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
    raises_at_start: u32,
}

impl Wait {
    pub fn begin(point: SyncPoint) -> Self {
        Self { raises_at_start: point.signal.state().raises.load(SeqCst), point }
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
        let (SyncPoint { signal, value }, state) = (&self.point, self.point.signal.state());
        // A latch may be reset again before a waiter gets a core, where a GPU would have seen it.
        state.value.load(SeqCst) >= *value
            || !signal.info.is_counter && state.raises.load(SeqCst) != self.raises_at_start
    }
}
