//! The commands of one queue, run in order. A stream is driven by one thread at a time, and by
//! none while it waits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_engine::Place;
use zemock_node::Pace;

use super::pool::WORKERS;
use super::ring::{Ring, Ticket};
use super::run::{self, Outcome};
use super::signal::Watch;
use super::{Operation, Point, Signal};
use crate::driver::Device;
use crate::driver::clock::{HostTime, Interval};
use crate::driver::memory::Allocation;
use crate::error::Result;

/// The engine that a stream stands for.
#[derive(Clone, Copy)]
pub struct Site {
    pub device: &'static Device,
    pub place: Place,
    pub ring: &'static Ring,
}

/// A command as submitted, with everything that it waits for.
pub struct Step {
    pub waits: SmallVec<[Point; 1]>,
    pub operation: Option<Arc<dyn Operation>>,
    pub signal: Option<Arc<Signal>>,
}

pub struct Stream {
    pub site: Site,
    state: Mutex<State>,
    /// Counts the steps that are over.
    progress: Arc<Signal>,
    /// Whoever clears this takes over the driving.
    parked: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The first stays here while it runs, so that a free can see what it uses.
    steps: VecDeque<(Ticket, Step)>,
    submitted: u64,
    is_driven: bool,
    /// The wait that the first step is in.
    watch: Option<Arc<Watch>>,
    /// It waited for work on a lost device, so nothing after that can be trusted.
    is_broken: bool,
    /// The first step is held back until then.
    due: Option<Instant>,
}

enum Next {
    Rest,
    /// Another stream's turn has come.
    Defer(Ticket),
    Wait(Arc<Watch>),
    /// Until a time, or else until the node changes.
    Stall(Option<Instant>),
    Skip,
    Run(Option<Arc<dyn Operation>>),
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
        let (before, ticket) = (state.steps.len(), self.site.ring.ticket());
        state.steps.extend(steps.into_iter().map(|step| (ticket, step)));
        state.submitted += (state.steps.len() - before) as u64;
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
        self.progress.point_at(self.state.lock().submitted)
    }

    /// The end of the last step that may touch `allocation`.
    pub fn end_of_use(&self, allocation: &Arc<Allocation>) -> Option<Point> {
        let uses = |step: &Step| step.operation.as_ref().is_some_and(|op| op.may_use(allocation));
        let state = self.state.lock();
        let after = state.steps.iter().rev().position(|(_, step)| uses(step))?;
        Some(self.progress.point_at(state.submitted - after as u64))
    }

    pub fn unpark(self: Arc<Self>) {
        if self.parked.swap(false, SeqCst) {
            self.schedule(false);
        }
    }

    fn schedule(self: Arc<Self>, drive_here: bool) {
        let mut state = self.state.lock();
        let first = state.steps.front().map(|&(ticket, _)| ticket);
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
            match self.next(is_late) {
                Next::Rest => return,
                Next::Defer(ticket) => return self.site.ring.admit(ticket, self, false),
                Next::Wait(watch) => {
                    self.parked.store(true, SeqCst);
                    watch.enlist(self.clone());
                    let missed_the_wake = watch.is_over() || self.site.device.card.is_lost();
                    if !(missed_the_wake && self.parked.swap(false, SeqCst)) {
                        return;
                    }
                }
                Next::Stall(due) => {
                    self.parked.store(true, SeqCst);
                    if let Some(due) = due {
                        return WORKERS.push_at(due, Box::new(|| self.unpark()));
                    }
                    let missed_the_wake = self.site.ring.gauge.pace() != Pace::Hung
                        || self.site.device.card.is_lost();
                    if !(missed_the_wake && self.parked.swap(false, SeqCst)) {
                        return;
                    }
                }
                Next::Skip => {
                    self.site.device.card.notice_loss();
                    self.retire(Outcome::Failed, HostTime::now());
                }
                Next::Run(operation) => {
                    let started = HostTime::now();
                    match operation.map_or(Some(Outcome::Done), |op| run::start(&self, op, started))
                    {
                        Some(outcome) => is_late = self.retire(outcome, started) > end_of_turn,
                        None => return,
                    }
                }
            }
        }
    }

    fn next(&self, is_late: bool) -> Next {
        let state = &mut *self.state.lock();
        let Some((ticket, step)) = state.steps.front_mut() else {
            state.is_driven = false;
            return Next::Rest;
        };
        if is_late || self.site.ring.has_older_than(*ticket) {
            return Next::Defer(*ticket);
        }
        while !state.is_broken && !self.site.device.card.is_lost() {
            if let Some(watch) = &state.watch {
                if !watch.is_over() {
                    return Next::Wait(watch.clone());
                }
                state.is_broken = watch.has_failed();
                state.watch = None;
            } else if step.waits.is_empty() {
                return match self.site.ring.gauge.pace() {
                    Pace::Hung => Next::Stall(None),
                    Pace::Slow(delay) if step.operation.is_some() => {
                        match *state.due.get_or_insert_with(|| Instant::now() + delay) {
                            due if due > Instant::now() => Next::Stall(Some(due)),
                            _ => Next::Run(step.operation.clone()),
                        }
                    }
                    _ => Next::Run(step.operation.clone()),
                };
            } else {
                state.watch = Some(Arc::new(step.waits.remove(0).watch()));
            }
        }
        Next::Skip
    }

    /// Called when a step that left its thread is over.
    pub(super) fn resume(self: Arc<Self>, outcome: Outcome, started: HostTime, drive_here: bool) {
        self.retire(outcome, started);
        self.schedule(drive_here);
    }

    /// Returns the time.
    fn retire(&self, outcome: Outcome, started: HostTime) -> HostTime {
        let (mut state, now) = (self.state.lock(), HostTime::now());
        let step = state.steps.pop_front();
        (state.due, state.watch) = (None, None);
        drop(state);
        let (had_work, signal) =
            step.map(|(_, step)| (step.operation.is_some(), step.signal)).unzip();
        if had_work == Some(true) {
            self.site.ring.gauge.was_busy(started, now);
        }
        let signal = signal.flatten();
        if let Some(signal) = signal.as_ref().filter(|signal| signal.is_timed()) {
            signal.set_times(Interval::new(self.site.device.clock, started, now));
        }
        for signal in signal.iter().chain([&self.progress]) {
            match outcome {
                Outcome::Done => signal.raise(),
                Outcome::Failed => signal.fail(),
            }
        }
        now
    }
}
