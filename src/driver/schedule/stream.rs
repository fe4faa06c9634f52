//! The commands of one queue, run in order. A stream is driven by one thread at a time, and by
//! none while it waits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_engine::{Observer, Place};
use zemock_node::{EngineId, Pace};

use super::pool::WORKERS;
use super::ring::{Ring, Ticket};
use super::run::{self, Outcome};
use super::signal::Watch;
use super::witness::{self, Note};
use super::{Operation, Point, Signal, Step, shuffle};
use crate::driver::Device;
use crate::driver::clock::{HostTime, Interval};
use crate::driver::memory::Allocation;
use crate::error::Result;
use crate::observe::{Actor, Deed, Past};

/// The engine that a stream stands for.
#[derive(Clone, Copy)]
pub struct Site {
    pub device: &'static Device,
    pub place: Place,
    pub ring: &'static Ring,
}

impl Site {
    pub fn actor(self, deed: Deed) -> Actor {
        let engine = self.ring.engine;
        Actor { deed, engine, computes: self.device.card.live().computes(engine) }
    }

    /// A handle that spans tiles computes on all of them, but has only its first's copy engines.
    pub(super) fn was_busy(self, from: HostTime, to: HostTime) {
        self.ring.gauge.was_busy(from, to);
        let (card, engine) = (self.device.card, self.ring.engine);
        for &tile in self.device.facts.tiles[1..].iter().filter(|_| card.live().computes(engine)) {
            card.member.gauge(EngineId { tile: card.tile(tile), ..engine }).was_busy(from, to);
        }
    }
}

pub struct Stream {
    pub site: Site,
    state: Mutex<State>,
    /// Counts the steps that are over.
    progress: Arc<Signal>,
    /// Whoever clears this takes over the driving.
    parked: AtomicBool,
}

pub(super) struct Entry {
    ticket: Ticket,
    pub step: Step,
    /// Someone waits for the stream to get this far, so no later step may come first.
    pub is_awaited: bool,
    pub note: Option<Box<Note>>,
}

impl Entry {
    /// The order, the ticket and who waits for it belong to the place.
    pub fn trade_commands(&mut self, later: &mut Self) {
        std::mem::swap(&mut self.step.operation, &mut later.step.operation);
        std::mem::swap(&mut self.step.signal, &mut later.step.signal);
        if let (Some(first), Some(later)) = (&mut self.note, &mut later.note) {
            first.trade_with(later);
        }
    }
}

#[derive(Default)]
struct State {
    /// The first stays here while it runs, so that a free can see what it uses.
    entries: VecDeque<Entry>,
    submitted: u64,
    /// How many of the entries may use memory that they do not name.
    indirect: usize,
    is_driven: bool,
    /// The first of the first step's waits, once it has begun.
    watch: Option<Arc<Watch>>,
    /// It waited for work on a lost device, so nothing after that can be trusted.
    is_broken: bool,
    /// The first step is held back until then.
    due: Option<Instant>,
    /// What all later steps follow, for the checks.
    inherited: Past,
}

enum Next {
    Rest,
    /// Another stream's turn has come.
    Defer(Ticket),
    Wait(Arc<Watch>),
    /// Until a time, or else until the node changes.
    Stall(Option<Instant>),
    Skip,
    Run(Option<Arc<dyn Operation>>, Option<Arc<dyn Observer>>),
}

impl Stream {
    pub fn new(site: Site) -> Arc<Self> {
        let (progress, parked) = (Signal::counter(false), false.into());
        let stream = Arc::new(Self { site, state: Mutex::default(), progress, parked });
        site.device.card.enrol(&stream);
        stream
    }

    /// Queues the steps and returns their end. A caller that is about to wait for that end says
    /// so with `drive_here`, which saves a trip to another thread.
    pub fn submit(
        self: &Arc<Self>,
        steps: impl IntoIterator<Item = Step>,
        drive_here: bool,
    ) -> Result<Point> {
        self.site.device.card.status()?;
        let mut state = self.state.lock();
        let (before, ticket) = (state.entries.len(), self.site.ring.ticket());
        for step in steps {
            let note = witness::is_wanted().then(|| Note::new(&step, self));
            state.indirect += usize::from(step.is_indirect());
            state.entries.push_back(Entry { ticket, step, is_awaited: drive_here, note });
        }
        state.submitted += (state.entries.len() - before) as u64;
        let end = self.progress.point_at(state.submitted);
        let was_driven = std::mem::replace(&mut state.is_driven, true);
        drop(state);
        if !was_driven {
            self.site.ring.admit(ticket, self.clone(), drive_here);
        }
        Ok(end)
    }

    /// The end of all that has been submitted.
    pub fn end(&self) -> Point {
        let mut state = self.state.lock();
        state.entries.back_mut().into_iter().for_each(|last| last.is_awaited = true);
        self.progress.point_at(state.submitted)
    }

    /// The end of the last step that may touch `allocation`.
    pub fn end_of_use(&self, allocation: &Arc<Allocation>) -> Option<Point> {
        let uses = |entry: &Entry| entry.step.operation.iter().any(|op| op.may_use(allocation));
        let mut state = self.state.lock();
        // Each command that names an allocation owns it, as do the table and the caller.
        if state.indirect == 0 && Arc::strong_count(allocation) <= 2 {
            return None;
        }
        let index = state.entries.iter().rposition(uses)?;
        state.entries[index].is_awaited = true;
        Some(self.progress.point_at(state.submitted - (state.entries.len() - 1 - index) as u64))
    }

    /// The first such step that is not over.
    pub fn find(&self, is_it: impl Fn(&Step) -> bool) -> Option<Actor> {
        let state = self.state.lock();
        let found = state.entries.iter().find(|entry| is_it(&entry.step))?;
        Some(self.site.actor(found.step.deed()))
    }

    pub(super) fn raiser_of(&self, signal: &Arc<Signal>) -> Option<Actor> {
        self.find(|step| step.raises(signal) || Arc::ptr_eq(signal, &self.progress))
    }

    /// What it waits for, which is nothing if it is empty. None if it is under way.
    pub(super) fn obstacle(&self) -> Option<Option<Watch>> {
        let state = self.state.lock();
        if state.entries.is_empty() {
            Some(None)
        } else {
            state.watch.as_deref().cloned().map(Some)
        }
    }

    pub(super) fn steps_done(&self) -> u64 {
        self.progress.value()
    }

    pub fn unpark(self: Arc<Self>) {
        if self.parked.swap(false, SeqCst) {
            self.schedule(false);
        }
    }

    fn schedule(self: Arc<Self>, drive_here: bool) {
        let mut state = self.state.lock();
        let first = state.entries.front().map(|entry| entry.ticket);
        state.is_driven = first.is_some();
        drop(state);
        if let Some(ticket) = first {
            self.site.ring.admit(ticket, self, drive_here);
        }
    }

    /// Runs steps until the stream is empty, has to wait, or has to let others go first.
    pub(super) fn drive(self: Arc<Self>, end_of_turn: HostTime) {
        let mut is_late = false;
        loop {
            let missed_the_wake = match self.next(is_late) {
                Next::Rest => return,
                Next::Defer(ticket) => return self.site.ring.admit(ticket, self, false),
                Next::Wait(watch) => {
                    self.parked.store(true, SeqCst);
                    watch.enlist(self.clone());
                    watch.is_over()
                }
                Next::Stall(due) => {
                    self.parked.store(true, SeqCst);
                    if let Some(due) = due {
                        let stream = self.clone();
                        WORKERS.push_at(due, Box::new(|| stream.unpark()));
                    }
                    due.is_none() && self.site.ring.gauge.pace() != Pace::Hung
                }
                Next::Skip => {
                    self.site.device.card.notice_loss();
                    self.retire(Outcome::Failed, HostTime::now());
                    continue;
                }
                Next::Run(operation, observer) => {
                    let started = HostTime::now();
                    let start = |operation| run::start(&self, operation, observer, started);
                    let Some(outcome) = operation.map_or(Some(Outcome::Done), start) else {
                        return;
                    };
                    is_late = self.retire(outcome, started) > end_of_turn;
                    continue;
                }
            };
            let must_go_on = missed_the_wake || self.site.device.card.is_lost();
            if !(must_go_on && self.parked.swap(false, SeqCst)) {
                return;
            }
        }
    }

    fn next(&self, is_late: bool) -> Next {
        let state = &mut *self.state.lock();
        let Some(first) = state.entries.front_mut() else {
            state.is_driven = false;
            return Next::Rest;
        };
        if is_late || self.site.ring.has_older_than(first.ticket) {
            return Next::Defer(first.ticket);
        }
        while !state.is_broken && !self.site.device.card.is_lost() {
            let Some(wait) = first.step.waits.first() else { return self.next_to_run(state) };
            // Most waits are over by now, and need nothing kept.
            let watch = state.watch.as_deref().cloned().unwrap_or_else(|| wait.clone().watch());
            if !watch.is_over() {
                return Next::Wait(state.watch.get_or_insert_with(|| Arc::new(watch)).clone());
            }
            first.note.iter_mut().for_each(|note| note.has_waited_for(&watch.point.signal));
            first.step.waits.remove(0);
            (state.is_broken, state.watch) = (watch.has_failed(), None);
        }
        Next::Skip
    }

    /// The first step has nothing left to wait for.
    fn next_to_run(&self, state: &mut State) -> Next {
        let first = &state.entries[0];
        let delay = match self.site.ring.gauge.pace() {
            Pace::Hung => return Next::Stall(None),
            Pace::Slow(delay) if first.step.operation.is_some() => Some(delay),
            _ => shuffle::delay(first),
        };
        if let Some(delay) = delay {
            let due = *state.due.get_or_insert_with(|| Instant::now() + delay);
            if due > Instant::now() {
                return Next::Stall(Some(due));
            }
            shuffle::reorder(&mut state.entries);
        }
        let Entry { step, note, .. } = &mut state.entries[0];
        let start = |note: &mut Box<Note>| {
            note.start(step, self.site.actor(step.deed()), &mut state.inherited, &self.progress)
        };
        Next::Run(step.operation.clone(), note.as_mut().and_then(start))
    }

    /// Called when a step that left its thread is over.
    pub(super) fn resume(self: Arc<Self>, outcome: Outcome, started: HostTime, drive_here: bool) {
        self.retire(outcome, started);
        self.schedule(drive_here);
    }

    /// Returns the time.
    fn retire(&self, outcome: Outcome, started: HostTime) -> HostTime {
        let (mut state, now) = (self.state.lock(), HostTime::now());
        let Some(Entry { mut step, note, .. }) = state.entries.pop_front() else { return now };
        (state.due, state.watch) = (None, None);
        state.indirect -= usize::from(step.is_indirect());
        if note.as_ref().is_some_and(|note| note.has_listened()) {
            state.inherited = Past::everything();
        }
        drop(state);
        let signal = step.signal.take();
        let signals: SmallVec<[_; 2]> = signal.iter().chain([&self.progress]).collect();
        if step.operation.is_some() {
            self.site.was_busy(started, now);
        }
        if let Some(note) = note {
            note.end(
                &self.site.actor(step.deed()),
                [started, now],
                outcome == Outcome::Failed,
                &signals,
            );
        }
        // What it holds must be let go before anyone learns that it is over.
        drop(step);
        for signal in signals {
            if signal.is_timed() {
                signal.set_times(Interval::new(self.site.device.clock, started, now));
            }
            match outcome {
                Outcome::Done => signal.raise(),
                Outcome::Failed => signal.fail(),
            }
        }
        now
    }
}
