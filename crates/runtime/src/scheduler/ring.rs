//! The order among the streams of one engine. A card puts their commands into one ring buffer, and
//! real clients lean on that: SYCL's graphs reset an event in one queue and then wait for it in another.
//!
//! So one thread at a time starts an engine's commands, oldest first. Unlike on a card, a stream
//! that waits, or whose command outlasts its first time slice, steps aside and holds up no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use zemock_node::HostTime;

use super::pool::ThreadPool;

/// How long a ring keeps its thread before others get a turn.
const TURN_NANOSECONDS: u64 = 1_000_000;

/// A submission's place in the engine's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SequenceNumber(u64);

/// A stream that has commands to start.
pub trait Runnable: Send + Sync {
    /// Starts commands until it is empty, has to wait, or has to let others go first.
    fn run(self: Arc<Self>, end_of_turn: HostTime);
}

pub struct Ring {
    workers: ThreadPool,
    /// Its work goes before that of others when it becomes ready, and then takes turns with them.
    is_urgent: bool,
    submissions: AtomicU64,
    /// The first key of `State::ready`, or `u64::MAX`.
    oldest: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Streams that can go on, by the number of their first command.
    ready: BTreeMap<SequenceNumber, Arc<dyn Runnable>>,
    has_thread: bool,
}

impl Ring {
    pub fn new(workers: ThreadPool, is_urgent: bool) -> Self {
        Self {
            workers,
            is_urgent,
            submissions: 0.into(),
            oldest: u64::MAX.into(),
            state: Mutex::default(),
        }
    }

    pub fn next_number(&self) -> SequenceNumber {
        SequenceNumber(self.submissions.fetch_add(1, SeqCst))
    }

    pub fn has_older_than(&self, number: SequenceNumber) -> bool {
        self.oldest.load(SeqCst) < number.0
    }

    /// With `run_here`, the calling thread does the work if no other is doing it.
    pub fn enqueue(
        self: &Arc<Self>,
        number: SequenceNumber,
        stream: Arc<dyn Runnable>,
        run_here: bool,
    ) {
        let mut state = self.state.lock();
        state.ready.insert(number, stream);
        self.oldest.fetch_min(number.0, SeqCst);
        let had_thread = std::mem::replace(&mut state.has_thread, true);
        drop(state);
        match (had_thread, run_here) {
            (true, _) => {}
            (false, true) => self.serve(),
            (false, false) if self.is_urgent => self.workers.push_first(self.job()),
            (false, false) => self.workers.push(self.job()),
        }
    }

    fn job(self: &Arc<Self>) -> super::pool::Job {
        let ring = self.clone();
        Box::new(move || ring.serve())
    }

    fn serve(self: &Arc<Self>) {
        let end_of_turn = HostTime(HostTime::now().0 + TURN_NANOSECONDS);
        while let Some(stream) = self.take_oldest() {
            stream.run(end_of_turn);
            if self.oldest.load(SeqCst) != u64::MAX && HostTime::now() > end_of_turn {
                return self.workers.push(self.job());
            }
        }
    }

    fn take_oldest(&self) -> Option<Arc<dyn Runnable>> {
        let mut state = self.state.lock();
        let first = state.ready.pop_first();
        let next = state.ready.first_key_value().map_or(u64::MAX, |(number, _)| number.0);
        self.oldest.store(next, SeqCst);
        state.has_thread = first.is_some();
        first.map(|(_, stream)| stream)
    }
}
