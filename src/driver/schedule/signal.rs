//! The one thing that hosts and queues wait for. Events, fences and the progress of a queue are
//! all points on a [`Signal`].

use std::sync::Arc;
use std::sync::atomic::{
    AtomicBool, AtomicU64, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::thread::futex;

use super::Stream;
use super::cell::{Cell, Home};
use super::deadlock::Waiter;
use super::pool::{CALLERS, WORKERS, linger};
use super::witness::{self, Trail};
use crate::driver::assertion;
use crate::driver::clock::Interval;
use crate::driver::memory::Block;
use crate::error::{Error, Result};
use crate::observe::is_checking;

/// A sleep ends this much later than asked on a busy host, so the last of a timeout is spun away.
const OVERSLEEP: Duration = Duration::from_micros(250);
/// Running a job can overshoot a deadline by a slice, which only a long wait can afford.
const LONG_WAIT: Duration = Duration::from_millis(500);
/// A waiting thread looks this often at whether its wait can still end.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// With no thread to spare, a stream looks this often at another process's signal.
const SHARED_POLL: Duration = Duration::from_millis(1);

/// Nanoseconds, as the API gives them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Timeout(pub u64);

impl Timeout {
    pub const POLL: Self = Self(0);
    pub const FOREVER: Self = Self(u64::MAX);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Set and reset.
    Latch,
    /// Counts completions, and is never reset.
    Counter,
}

pub struct Signal {
    kind: Kind,
    cell: Home,
    is_timed: bool,
    /// The value that a wait begun now is for: the completions promised so far.
    promised: AtomicU64,
    has_parked: AtomicBool,
    parked: Mutex<Vec<Arc<Stream>>>,
    pub(super) trail: Mutex<Trail>,
    /// Of its event, for messages.
    pub handle: AtomicUsize,
}

impl Signal {
    pub fn latch(is_timed: bool) -> Arc<Self> {
        Self::new(Kind::Latch, Home::Private(Cell::default()), is_timed)
    }

    /// A latch that other processes can see, at `index` among the cells of the block.
    pub fn shared_latch(block: Arc<Block>, index: usize, is_timed: bool) -> Arc<Self> {
        Self::new(Kind::Latch, Home::Shared { block, index }, is_timed)
    }

    pub fn counter(is_timed: bool) -> Arc<Self> {
        Self::new(Kind::Counter, Home::Private(Cell::default()), is_timed)
    }

    /// Stands for no work at all.
    pub fn complete(is_timed: bool) -> Arc<Self> {
        let signal = Self::counter(is_timed);
        signal.raise();
        signal
    }

    fn new(kind: Kind, cell: Home, is_timed: bool) -> Arc<Self> {
        Arc::new(Self {
            kind,
            cell,
            is_timed,
            promised: 0.into(),
            has_parked: false.into(),
            parked: Mutex::default(),
            trail: Mutex::default(),
            handle: 0.into(),
        })
    }

    /// Announces one more raise.
    pub fn promise(&self) {
        if self.kind == Kind::Counter {
            self.promised.fetch_add(1, SeqCst);
        }
    }

    /// The last raise promised, or the first if none is yet.
    pub fn point(self: &Arc<Self>) -> Point {
        self.point_at(self.promised.load(SeqCst).max(1))
    }

    pub fn point_at(self: &Arc<Self>, value: u64) -> Point {
        Point { signal: self.clone(), value }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.cell, Home::Shared { .. })
    }

    pub(super) fn counts(&self) -> bool {
        self.kind == Kind::Counter
    }

    pub fn is_set(&self) -> bool {
        self.value() > 0
    }

    pub(super) fn value(&self) -> u64 {
        self.cell.value.load(SeqCst)
    }

    pub(super) fn name(&self) -> String {
        match self.handle.load(Relaxed) {
            0 => "a queue's progress".into(),
            handle => format!("event {handle:#x}"),
        }
    }

    pub fn is_timed(&self) -> bool {
        self.is_timed
    }

    pub fn times(&self) -> Interval {
        let [start, end, host_start, host_end] =
            self.cell.times.each_ref().map(|time| time.load(Relaxed));
        Interval { ticks: [start, end], host: [host_start, host_end] }
    }

    /// The raise that follows publishes them.
    pub fn set_times(&self, Interval { ticks, host }: Interval) {
        self.cell
            .times
            .iter()
            .zip([ticks, host].as_flattened())
            .for_each(|(cell, &time)| cell.store(time, Relaxed));
    }

    pub fn raise(&self) {
        match self.kind {
            Kind::Latch => self.cell.value.store(1, SeqCst),
            Kind::Counter => drop(self.cell.value.fetch_add(1, SeqCst)),
        }
        self.cell.raises.fetch_add(1, SeqCst);
        if self.cell.sleepers.load(SeqCst) > 0 {
            let _ = futex::wake(&self.cell.raises, self.cell.futex_flags(), i32::MAX as u32);
        }
        if self.has_parked.load(SeqCst) && self.has_parked.swap(false, SeqCst) {
            let parked = std::mem::take(&mut *self.parked.lock());
            parked.into_iter().for_each(Stream::unpark);
        }
    }

    /// Wakes the waiters with the news that the work will never be done.
    pub fn fail(&self) {
        let next = if self.kind == Kind::Latch { 1 } else { self.cell.value.load(SeqCst) + 1 };
        let _earlier = self.cell.failed_at.compare_exchange(0, next, SeqCst, SeqCst);
        self.raise();
    }

    pub fn reset(&self) {
        self.cell.value.store(0, SeqCst);
        self.cell.failed_at.store(0, SeqCst);
    }
}

/// A value that a signal is to reach.
#[derive(Clone)]
pub struct Point {
    pub signal: Arc<Signal>,
    value: u64,
}

/// A wait in progress.
#[derive(Clone)]
pub struct Watch {
    pub point: Point,
    raises_at_start: u32,
}

impl Point {
    pub fn watch(self) -> Watch {
        Watch { raises_at_start: self.signal.cell.raises.load(SeqCst), point: self }
    }

    /// Blocks the calling thread, which meanwhile does some of the work if there is time.
    pub fn wait(self, timeout: Timeout) -> Result<()> {
        self.wait_while(timeout, || Ok(()))
    }

    /// The same, but it gives up soon after `is_possible` starts to fail.
    pub fn wait_while(self, timeout: Timeout, is_possible: impl Fn() -> Result<()>) -> Result<()> {
        let watch = self.watch();
        if !watch.is_over() {
            watch.block(timeout, &is_possible)?;
        }
        if watch.has_failed() {
            assertion::abort_if_failed();
            // The cause was printed when the device was lost.
            return Err(error!(DeviceLost, "a device was lost before this work was done").quietly());
        }
        if witness::is_wanted() {
            watch.point.signal.seen_by_host();
        }
        Ok(())
    }
}

impl Watch {
    pub fn is_over(&self) -> bool {
        let Point { signal, value } = &self.point;
        // A latch may be reset again before a waiter gets a core, where a GPU would have seen it.
        signal.cell.value.load(SeqCst) >= *value
            || signal.kind == Kind::Latch && signal.cell.raises.load(SeqCst) != self.raises_at_start
    }

    pub fn has_failed(&self) -> bool {
        (1..=self.point.value).contains(&self.point.signal.cell.failed_at.load(SeqCst))
    }

    /// Has the next raise unpark `stream`. The caller then looks again, in case it came first.
    pub fn enlist(self: &Arc<Self>, stream: Arc<Stream>) {
        if self.point.signal.is_shared() {
            // Another process can wake only a thread, so one sleeps on the stream's behalf.
            let Ok(thread) = CALLERS.vacancy() else {
                return WORKERS.push_at(Instant::now() + SHARED_POLL, Box::new(|| stream.unpark()));
            };
            let watch = self.clone();
            return thread.fill(Box::new(move || {
                while !watch.is_over() && !stream.site.device.card.is_lost() {
                    watch.sleep(Duration::from_secs(1));
                }
                stream.unpark();
            }));
        }
        self.point.signal.parked.lock().push(stream);
        self.point.signal.has_parked.store(true, SeqCst);
    }

    fn block(&self, timeout: Timeout, is_possible: &dyn Fn() -> Result<()>) -> Result<()> {
        is_possible()?;
        if timeout == Timeout::POLL {
            return Err(Error::NOT_READY);
        }
        let (start, allowed) = (Instant::now(), Duration::from_nanos(timeout.0));
        let (mut has_slept, mut waiter) = (false, None);
        while !self.is_over() {
            let left = allowed.checked_sub(start.elapsed()).ok_or(Error::NOT_READY)?;
            let may_help = left > LONG_WAIT;
            if left <= OVERSLEEP || may_help && WORKERS.help() {
                has_slept = false;
            } else if has_slept || !linger(|| self.is_over() || may_help && WORKERS.has_work()) {
                is_possible()?;
                if has_slept && timeout == Timeout::FOREVER && is_checking() {
                    waiter.get_or_insert_with(|| Waiter::new(self)).look_around();
                }
                self.sleep(allowed.saturating_sub(start.elapsed() + OVERSLEEP).min(LONGEST_SLEEP));
                has_slept = true;
            }
        }
        Ok(())
    }

    fn sleep(&self, at_most: Duration) {
        let signal = &self.point.signal;
        signal.cell.sleepers.fetch_add(1, SeqCst);
        let raises = signal.cell.raises.load(SeqCst);
        if !self.is_over() {
            // Whatever ends the sleep, the caller looks again.
            let _ = futex::wait(
                &signal.cell.raises,
                signal.cell.futex_flags(),
                raises,
                at_most.try_into().ok().as_ref(),
            );
        }
        signal.cell.sleepers.fetch_sub(1, SeqCst);
    }
}
