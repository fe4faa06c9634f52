//! The one thing that hosts and queues wait for. Events, fences and the progress of a queue are
//! all points on a [`Signal`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::thread::futex;

use super::Stream;
use super::pool::{WORKERS, linger};
use crate::driver::clock::Interval;
use crate::error::{Error, Result};

/// A sleep ends this much later than asked on a busy host, so the last of a timeout is spun away.
const OVERSLEEP: Duration = Duration::from_micros(250);
/// Running a job can overshoot a deadline by a slice, which only a long wait can afford.
const LONG_WAIT: Duration = Duration::from_millis(500);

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
    value: AtomicU64,
    /// The value that a wait begun now is for: the completions promised so far.
    promised: AtomicU64,
    /// The futex word. It changes with every raise, so even a brief pulse is seen.
    raises: AtomicU32,
    sleepers: AtomicU32,
    /// The first value that stands for work that did not run, or `u64::MAX`.
    failed_at: AtomicU64,
    has_parked: AtomicBool,
    parked: Mutex<Vec<Arc<Stream>>>,
    /// When the last command ran, for a signal that keeps time.
    times: Option<Mutex<Interval>>,
}

impl Signal {
    pub fn latch(timed: bool) -> Arc<Self> {
        Self::new(Kind::Latch, timed)
    }

    pub fn counter(timed: bool) -> Arc<Self> {
        Self::new(Kind::Counter, timed)
    }

    fn new(kind: Kind, timed: bool) -> Arc<Self> {
        Arc::new(Self {
            kind,
            value: 0.into(),
            promised: 0.into(),
            raises: 0.into(),
            sleepers: 0.into(),
            failed_at: u64::MAX.into(),
            has_parked: false.into(),
            parked: Mutex::default(),
            times: timed.then(Mutex::default),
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

    pub fn is_timed(&self) -> bool {
        self.times.is_some()
    }

    pub fn times(&self) -> Interval {
        self.times.as_ref().map(|times| *times.lock()).unwrap_or_default()
    }

    pub fn set_times(&self, interval: Interval) {
        if let Some(times) = &self.times {
            *times.lock() = interval;
        }
    }

    pub fn raise(&self) {
        match self.kind {
            Kind::Latch => self.value.store(1, SeqCst),
            Kind::Counter => drop(self.value.fetch_add(1, SeqCst)),
        }
        self.raises.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            let _ = futex::wake(&self.raises, futex::Flags::PRIVATE, i32::MAX as u32);
        }
        if self.has_parked.load(SeqCst) && self.has_parked.swap(false, SeqCst) {
            let parked = std::mem::take(&mut *self.parked.lock());
            parked.into_iter().for_each(Stream::unpark);
        }
    }

    /// Wakes the waiters with the news that the work will never be done.
    pub fn fail(&self) {
        let next = if self.kind == Kind::Latch { 1 } else { self.value.load(SeqCst) + 1 };
        self.failed_at.fetch_min(next, SeqCst);
        self.raise();
    }

    pub fn reset(&self) {
        self.value.store(0, SeqCst);
        self.failed_at.store(u64::MAX, SeqCst);
    }
}

/// A value that a signal is to reach.
#[derive(Clone)]
pub struct Point {
    signal: Arc<Signal>,
    value: u64,
}

/// A wait in progress.
pub struct Watch {
    point: Point,
    raises_at_start: u32,
}

impl Point {
    pub fn watch(self) -> Watch {
        Watch { raises_at_start: self.signal.raises.load(SeqCst), point: self }
    }

    /// Blocks the calling thread, which meanwhile does some of the work if there is time.
    pub fn wait(self, timeout: Timeout) -> Result<()> {
        let watch = self.watch();
        if !watch.is_over() {
            watch.block(timeout)?;
        }
        // The cause was printed when the device was lost.
        let lost = || error!(DeviceLost, "a device was lost before this work was done").quietly();
        if watch.has_failed() { Err(lost()) } else { Ok(()) }
    }
}

impl Watch {
    pub fn is_over(&self) -> bool {
        let Point { signal, value } = &self.point;
        // A latch may be reset again before a waiter gets a core, where a GPU would have seen it.
        signal.value.load(SeqCst) >= *value
            || signal.kind == Kind::Latch && signal.raises.load(SeqCst) != self.raises_at_start
    }

    pub fn has_failed(&self) -> bool {
        self.point.signal.failed_at.load(SeqCst) <= self.point.value
    }

    /// Has the next raise unpark `stream`. The caller then looks again, in case it came first.
    pub fn enlist(&self, stream: Arc<Stream>) {
        self.point.signal.parked.lock().push(stream);
        self.point.signal.has_parked.store(true, SeqCst);
    }

    fn block(&self, timeout: Timeout) -> Result<()> {
        if timeout == Timeout::POLL {
            return Err(Error::NOT_READY);
        }
        let (start, allowed) = (Instant::now(), Duration::from_nanos(timeout.0));
        while !self.is_over() {
            let left = allowed.checked_sub(start.elapsed()).ok_or(Error::NOT_READY)?;
            let may_help = left > LONG_WAIT;
            if left <= OVERSLEEP || may_help && WORKERS.help() {
                continue;
            }
            if !linger(|| self.is_over() || may_help && WORKERS.has_work()) {
                self.sleep(allowed.saturating_sub(start.elapsed() + OVERSLEEP));
            }
        }
        Ok(())
    }

    fn sleep(&self, at_most: Duration) {
        let signal = &self.point.signal;
        signal.sleepers.fetch_add(1, SeqCst);
        let raises = signal.raises.load(SeqCst);
        if !self.is_over() {
            // Whatever ends the sleep, the caller looks again.
            let _ = futex::wait(
                &signal.raises,
                futex::Flags::PRIVATE,
                raises,
                at_most.try_into().ok().as_ref(),
            );
        }
        signal.sleepers.fetch_sub(1, SeqCst);
    }
}
