//! The commands of one queue, run in order. One thread at a time runs a stream, and none while it
//! waits.

mod execute;
mod shuffle;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Wake;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_node::{EngineHealth, HostTime};

use super::Scheduler;
use super::command::{Command, Operation};
use super::engine::Engine;
use super::ring::{Ring, Runnable, SequenceNumber};
use super::signal::{MEMORY_POLL, Signal, SyncPoint, Wait};
use crate::clock::Interval;
use crate::error::Result;
use crate::memory::Allocation;
use crate::observer::{
    CommandId, CommandInfo, CommandObserver, Completion, ExecutionObserver, Observer, OperationId,
    PendingWait, SignalInfo, Submission,
};

/// With no thread to spare, a stream looks this often at another process's signal.
const SHARED_POLL: Duration = Duration::from_millis(1);

pub struct Stream {
    pub engine: Engine,
    scheduler: Arc<Scheduler>,
    ring: Arc<Ring>,
    state: Mutex<State>,
    /// Counts the commands that are over.
    progress: Arc<Signal>,
    /// It waits with no thread. Whoever clears this must put it back on its ring.
    is_parked: AtomicBool,
    /// Its command has started, and only waits: it spins on memory, or its engine hangs.
    is_polling: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The first stays here while it runs, so that a free can see what it uses.
    entries: VecDeque<Entry>,
    submitted: u64,
    /// How many of the entries may use memory that they do not name.
    indirect: usize,
    /// It is on its ring, running or parked, so a submission need not start it.
    is_active: bool,
    /// The first of the first command's waits, once it has begun.
    wait: Option<Wait>,
    /// It waited for work on a lost device, so nothing after that can be trusted.
    is_poisoned: bool,
    /// The first command is held back until then.
    delayed_until: Option<Instant>,
}

struct Entry {
    number: SequenceNumber,
    command: Command,
    /// Someone waits for the stream to get this far, so no later command may come first.
    is_awaited: bool,
    /// Zero unless there is an observer or a shuffle.
    id: CommandId,
    observer: Option<Box<dyn CommandObserver>>,
}

/// What a stream is doing, for those who look for deadlocks.
pub enum StreamState {
    Empty,
    Running,
    Blocked(Arc<dyn PendingWait>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Done,
    Failed,
}

/// What the thread that runs a stream does next.
enum Action {
    Stop,
    /// Another stream's turn has come.
    Yield(SequenceNumber),
    Wait(Wait),
    /// Until a time, or else until the node changes.
    Sleep(Option<Instant>),
    /// The command cannot run, because a card is lost.
    Fail,
    Start(Option<Arc<dyn Operation>>, Option<Arc<dyn ExecutionObserver>>),
}

impl Stream {
    pub(super) fn new(scheduler: Arc<Scheduler>, engine: Engine, ring: Arc<Ring>) -> Arc<Self> {
        let (state, progress) = (Mutex::default(), Signal::counter(false));
        let (is_parked, is_polling) = Default::default();
        let stream =
            Arc::new(Self { engine, scheduler, ring, state, progress, is_parked, is_polling });
        stream.scheduler.register(&stream);
        stream
    }

    /// A new stream on the same engine.
    pub(crate) fn sibling(&self) -> Arc<Self> {
        Self::new(self.scheduler.clone(), self.engine.clone(), self.ring.clone())
    }

    pub(crate) fn shares_ring_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ring, &other.ring)
    }

    /// Queues the commands and returns their end. A caller that is about to wait for that end says
    /// so with `run_here`, which saves a trip to another thread.
    pub(crate) fn submit(
        self: &Arc<Self>,
        commands: impl IntoIterator<Item = Command>,
        run_here: bool,
    ) -> Result<SyncPoint> {
        self.engine.device.card.status()?;
        let Scheduler { observer, shuffle_seed, next_command, .. } = &*self.scheduler;
        let mut state = self.state.lock();
        let number = self.ring.next_number();
        for command in commands {
            let is_counted = observer.is_some() || shuffle_seed.is_some();
            let id = CommandId(if is_counted { next_command.fetch_add(1, SeqCst) } else { 0 });
            let observer = observer.as_deref().and_then(|it| self.announce(it, id, &command));
            state.indirect += usize::from(command.is_indirect());
            state.submitted += 1;
            state.entries.push_back(Entry { number, command, is_awaited: run_here, id, observer });
        }
        let end = self.progress.point_at(state.submitted);
        let was_active = std::mem::replace(&mut state.is_active, true);
        drop(state);
        if !was_active {
            self.ring.enqueue(number, self.clone(), run_here);
        }
        Ok(end)
    }

    fn announce(
        &self,
        observer: &dyn Observer,
        id: CommandId,
        command: &Command,
    ) -> Option<Box<dyn CommandObserver>> {
        let waits: SmallVec<[_; 4]> = command.waits.iter().map(|wait| &wait.signal.info).collect();
        let named = command.operation.iter().flat_map(|operation| operation.allocations());
        let allocations: SmallVec<[_; 4]> = named.map(|allocation| &***allocation).collect();
        observer.submitted(&Submission {
            id,
            command: self.engine.describe(command.kind()),
            operation: command.operation.as_ref().map(OperationId::of),
            waits: &waits,
            signal: command.signal.as_ref().map(|signal| &signal.info),
            progress: self.progress(),
            allocations: &allocations,
            launch: command.operation.as_ref().and_then(|operation| operation.launch_info()),
        })
    }

    /// The end of all that has been submitted.
    pub(crate) fn end(&self) -> SyncPoint {
        let mut state = self.state.lock();
        if let Some(last) = state.entries.back_mut() {
            last.is_awaited = true;
        }
        self.progress.point_at(state.submitted)
    }

    /// The end of the last command that may touch `allocation`.
    pub(super) fn last_use(&self, allocation: &Arc<Allocation>) -> Option<SyncPoint> {
        let mut state = self.state.lock();
        // Each command that names an allocation owns it, as do the table and the caller.
        if state.indirect == 0 && Arc::strong_count(allocation) <= 2 {
            return None;
        }
        let index = state.entries.iter().rposition(|entry| entry.command.may_use(allocation))?;
        state.entries[index].is_awaited = true;
        Some(self.progress.point_at(state.submitted - (state.entries.len() - 1 - index) as u64))
    }

    pub fn progress(&self) -> &SignalInfo {
        &self.progress.info
    }

    pub fn commands_done(&self) -> u64 {
        self.progress.value()
    }

    pub fn state(&self) -> StreamState {
        let state = self.state.lock();
        match &state.wait {
            _ if state.entries.is_empty() => StreamState::Empty,
            Some(wait) => StreamState::Blocked(Arc::new(wait.clone())),
            None => StreamState::Running,
        }
    }

    /// Whether it has a command that gets nearer its end with no help from anyone.
    pub(super) fn is_advancing(&self) -> bool {
        let state = self.state.lock();
        let is_waiting = self.is_parked.load(SeqCst) || self.is_polling.load(SeqCst);
        state.delayed_until.is_some_and(|time| time > Instant::now())
            || state.is_active && !is_waiting
    }

    /// The first of its commands that is to raise `signal`.
    pub fn first_to_raise(&self, signal: &SignalInfo) -> Option<CommandInfo> {
        let raises = |entry: &&Entry| {
            entry
                .command
                .signal
                .iter()
                .chain([&self.progress])
                .any(|it| std::ptr::eq(&it.info, signal))
        };
        self.state
            .lock()
            .entries
            .iter()
            .find(raises)
            .map(|entry| self.engine.describe(entry.command.kind()))
    }

    pub(super) fn unpark(self: Arc<Self>) {
        if self.is_parked.swap(false, SeqCst) {
            self.reschedule(false);
        }
    }

    /// Puts it back on its ring, unless it is empty.
    fn reschedule(self: &Arc<Self>, run_here: bool) {
        let mut state = self.state.lock();
        let first = state.entries.front().map(|entry| entry.number);
        state.is_active = first.is_some();
        drop(state);
        if let Some(number) = first {
            self.ring.enqueue(number, self.clone(), run_here);
        }
    }

    fn next_action(&self, is_turn_over: bool) -> Action {
        let state = &mut *self.state.lock();
        let Some(first) = state.entries.front_mut() else {
            state.is_active = false;
            return Action::Stop;
        };
        if is_turn_over || self.ring.has_older_than(first.number) {
            return Action::Yield(first.number);
        }
        while !state.is_poisoned && !self.engine.device.card.is_lost() {
            let Some(point) = first.command.waits.first() else {
                return self.start_or_delay(state);
            };
            let wait = state.wait.take().unwrap_or_else(|| Wait::begin(point.clone()));
            if !wait.is_over() {
                return Action::Wait(state.wait.insert(wait).clone());
            }
            first.observer.iter_mut().for_each(|it| it.waited(wait.signal(), self.progress()));
            first.command.waits.remove(0);
            state.is_poisoned = wait.has_failed();
        }
        Action::Fail
    }

    /// The first command has nothing left to wait for.
    fn start_or_delay(&self, state: &mut State) -> Action {
        let (first, seed) = (&state.entries[0], self.scheduler.shuffle_seed);
        let delay = match self.engine.health() {
            EngineHealth::Hung => return Action::Sleep(None),
            EngineHealth::Slow(delay) if first.command.operation.is_some() => Some(delay),
            _ => seed.and_then(|seed| shuffle::delay(seed, first)),
        };
        if let Some(delay) = delay {
            let due = *state.delayed_until.get_or_insert_with(|| Instant::now() + delay);
            if due > Instant::now() {
                return Action::Sleep(Some(due));
            }
            seed.into_iter().for_each(|seed| shuffle::reorder(seed, &mut state.entries));
        }
        let Entry { command, observer, .. } = &mut state.entries[0];
        let observer = observer.as_mut().and_then(|it| it.started(command.order, self.progress()));
        Action::Start(command.operation.clone(), observer)
    }

    /// Has the end of a wait unpark the stream.
    fn wake_after(self: &Arc<Self>, wait: &Wait) {
        if wait.point.signal.needs_polling() {
            return self.wake_at(Instant::now() + MEMORY_POLL);
        }
        let stream = self.clone();
        if !wait.signal().is_shared {
            return wait.point.signal.wake_on_raise(stream.into());
        }
        // Another process can wake only a thread, so one sleeps on the stream's behalf.
        let Ok(thread) = self.scheduler.blocking.reserve_thread() else {
            return self.wake_at(Instant::now() + SHARED_POLL);
        };
        let wait = wait.clone();
        thread.run(Box::new(move || {
            while !wait.is_over() && !stream.engine.device.card.is_lost() {
                wait.sleep(Duration::from_secs(1));
            }
            stream.unpark();
        }));
    }

    fn wake_at(self: &Arc<Self>, time: Instant) {
        let stream = self.clone();
        self.scheduler.workers.push_at(time, Box::new(|| stream.unpark()));
    }

    /// Called when a command that left the stream's thread is over.
    fn resume(self: &Arc<Self>, outcome: Outcome, started: HostTime, run_here: bool) {
        self.is_polling.store(false, SeqCst);
        self.retire(outcome, started);
        self.reschedule(run_here);
    }

    /// Takes the first command off the stream and raises its signals. Returns the time.
    fn retire(&self, outcome: Outcome, start: HostTime) -> HostTime {
        let (mut state, end) = (self.state.lock(), HostTime::now());
        let Some(Entry { mut command, observer, .. }) = state.entries.pop_front() else {
            return end;
        };
        (state.delayed_until, state.wait) = (None, None);
        state.indirect -= usize::from(command.is_indirect());
        drop(state);
        let (signal, has_failed) = (command.signal.take(), outcome == Outcome::Failed);
        if command.operation.is_some() {
            self.engine.count_busy_time(start, end);
        }
        if let Some(observer) = observer {
            let signal = signal.as_ref().map(|signal| &signal.info);
            observer.finished(&Completion {
                start,
                end,
                has_failed,
                signal,
                progress: self.progress(),
            });
        }
        // What it holds must be let go before anyone learns that it is over.
        drop(command);
        for signal in signal.iter().chain([&self.progress]) {
            if signal.is_timed {
                signal.set_times(Interval::new(self.engine.device.clock, start, end));
            }
            if has_failed { signal.fail() } else { signal.raise() }
        }
        end
    }
}

impl Wake for Stream {
    fn wake(self: Arc<Self>) {
        self.unpark();
    }
}

impl Runnable for Stream {
    fn run(self: Arc<Self>, end_of_turn: HostTime) {
        let mut is_turn_over = false;
        loop {
            let has_missed_the_wake = match self.next_action(is_turn_over) {
                Action::Stop => return,
                Action::Yield(number) => return self.ring.enqueue(number, self.clone(), false),
                Action::Wait(wait) => {
                    self.is_parked.store(true, SeqCst);
                    self.wake_after(&wait);
                    wait.is_over()
                }
                Action::Sleep(until) => {
                    self.is_parked.store(true, SeqCst);
                    until.into_iter().for_each(|time| self.wake_at(time));
                    until.is_none() && self.engine.health() != EngineHealth::Hung
                }
                Action::Fail => {
                    self.engine.device.card.explain_loss_by_the_node();
                    self.retire(Outcome::Failed, HostTime::now());
                    continue;
                }
                Action::Start(operation, observer) => {
                    let started = HostTime::now();
                    let start = |operation| execute::start(&self, operation, observer, started);
                    let Some(outcome) = operation.map_or(Some(Outcome::Done), start) else {
                        return;
                    };
                    is_turn_over = self.retire(outcome, started) > end_of_turn;
                    continue;
                }
            };
            let must_go_on = has_missed_the_wake || self.engine.device.card.is_lost();
            if !(must_go_on && self.is_parked.swap(false, SeqCst)) {
                return;
            }
        }
    }
}
