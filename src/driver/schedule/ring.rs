//! The streams of one engine. A card runs their commands in the order of submission, and real
//! clients lean on that: SYCL's graphs reset an event in one queue and then wait for it in another.
//!
//! So one thread at a time starts an engine's commands, oldest first. Unlike on a card, a stream
//! that waits, or whose command outlasts its first slice, steps aside and holds up no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use zemock_node::{EngineId, Gauge, HostTime};

use super::Stream;
use super::pool::WORKERS;

/// How long an engine keeps its thread before others get a turn.
const TURN_NANOSECONDS: u64 = 1_000_000;

/// A submission's place in the engine's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

pub struct Ring {
    pub engine: EngineId,
    pub gauge: Gauge,
    /// Its work goes before that of others when it becomes ready, and then takes turns with them.
    is_urgent: bool,
    tickets: AtomicU64,
    /// The first key of `State::ready`, or `u64::MAX`.
    oldest: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Streams that can go on, by the ticket of their first step.
    ready: BTreeMap<Ticket, Arc<Stream>>,
    is_served: bool,
}

impl Ring {
    pub fn new(engine: EngineId, gauge: Gauge, is_urgent: bool) -> Self {
        Self {
            engine,
            gauge,
            is_urgent,
            tickets: 0.into(),
            oldest: u64::MAX.into(),
            state: Mutex::default(),
        }
    }

    pub(super) fn ticket(&self) -> Ticket {
        Ticket(self.tickets.fetch_add(1, SeqCst))
    }

    pub(super) fn has_older_than(&self, ticket: Ticket) -> bool {
        self.oldest.load(SeqCst) < ticket.0
    }

    /// With `serve_here`, the calling thread does the work if no other is doing it.
    pub(super) fn admit(&'static self, ticket: Ticket, stream: Arc<Stream>, serve_here: bool) {
        let mut state = self.state.lock();
        state.ready.insert(ticket, stream);
        self.oldest.fetch_min(ticket.0, SeqCst);
        let was_served = std::mem::replace(&mut state.is_served, true);
        drop(state);
        match (was_served, serve_here) {
            (true, _) => {}
            (false, true) => self.serve(),
            (false, false) if self.is_urgent => WORKERS.push_first(Box::new(|| self.serve())),
            (false, false) => WORKERS.push(Box::new(|| self.serve())),
        }
    }

    fn serve(&'static self) {
        let end_of_turn = HostTime(HostTime::now().0 + TURN_NANOSECONDS);
        while let Some(stream) = self.next() {
            stream.drive(end_of_turn);
            if self.oldest.load(SeqCst) != u64::MAX && HostTime::now() > end_of_turn {
                return WORKERS.push(Box::new(|| self.serve()));
            }
        }
    }

    fn next(&self) -> Option<Arc<Stream>> {
        let mut state = self.state.lock();
        let first = state.ready.pop_first();
        self.oldest
            .store(state.ready.first_key_value().map_or(u64::MAX, |(ticket, _)| ticket.0), SeqCst);
        state.is_served = first.is_some();
        first.map(|(_, stream)| stream)
    }
}
