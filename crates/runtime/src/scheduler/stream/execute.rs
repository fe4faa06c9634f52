//! Runs one operation: at once if it is small, and otherwise as tasks that take turns on the pool.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use zemock_exec::{Fault, Task, TaskStatus};
use zemock_node::{EngineHealth, HostTime};

use super::{Outcome, Stream};
use crate::observer::ExecutionObserver;
use crate::scheduler::command::{Execution, Failure, HostCall, Operation, Remaining};

/// A spinning kernel is polled at once this many times, and then ever more slowly.
const EAGER_POLLS: u32 = 16;
const SLOWEST_POLL: Duration = Duration::from_millis(1);
/// A sleeping task is woken this often, to show its engine as busy and to notice faults.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
/// At a limit on threads, a host function waits this many sleeps for an earlier one to end.
const THREAD_RETRIES: u32 = 100;

/// Returns the outcome if the operation is over. If not, it will resume the stream itself.
pub(super) fn start(
    stream: &Arc<Stream>,
    operation: Arc<dyn Operation>,
    observer: Option<Arc<dyn ExecutionObserver>>,
    started: HostTime,
) -> Option<Outcome> {
    let threads = stream.scheduler.workers.limit();
    let execution = Execution { engine: &stream.engine, threads, observer: observer.as_ref() };
    let mut tasks = match stream.time_slice(started, || operation.clone().start(execution)) {
        None => return Some(Outcome::Failed),
        Some(Remaining::Nothing) => return Some(Outcome::Done),
        Some(Remaining::Tasks(tasks)) => tasks,
        Some(Remaining::HostCall(call)) => {
            // What the operation holds must be gone by the time that its command ends.
            drop(operation);
            call_on_own_thread(call, stream.clone(), started, THREAD_RETRIES);
            return None;
        }
    };
    match &mut tasks[..] {
        [] => return Some(Outcome::Done),
        // Most launches are one task and one time slice, and need none of the bookkeeping below.
        [only] => {
            match stream.resume_task(started, &mut **only, &*operation, observer.as_deref()) {
                None => return Some(Outcome::Failed),
                Some(TaskStatus::Done) => return Some(Outcome::Done),
                Some(_) => {}
            }
        }
        _ => {}
    }
    let (stream, unfinished) = (stream.clone(), tasks.len().into());
    let running = Arc::new(Running {
        stream,
        operation,
        observer,
        started,
        unfinished,
        has_failed: false.into(),
    });
    for task in tasks {
        ScheduledTask { running: running.clone(), task, polls: 0 }.schedule(None);
    }
    None
}

fn call_on_own_thread(call: HostCall, stream: Arc<Stream>, started: HostTime, retries: u32) {
    let scheduler = stream.scheduler.clone();
    match scheduler.blocking.reserve_thread() {
        Ok(thread) => thread.run(Box::new(move || {
            let outcome =
                stream.lose_card_on_failure(call).map_or(Outcome::Failed, |()| Outcome::Done);
            stream.resume(outcome, started, false);
        })),
        Err(_) if retries > 0 => {
            let again = move || call_on_own_thread(call, stream, started, retries - 1);
            scheduler.workers.push_at(Instant::now() + LONGEST_SLEEP, Box::new(again));
        }
        Err(why) => {
            drop(call);
            stream.lose_card(format_args!("a host function {why}"));
            stream.resume(Outcome::Failed, started, false);
        }
    }
}

/// An operation that has outlasted its first time slice, or has several tasks.
struct Running {
    stream: Arc<Stream>,
    operation: Arc<dyn Operation>,
    observer: Option<Arc<dyn ExecutionObserver>>,
    started: HostTime,
    unfinished: AtomicUsize,
    has_failed: AtomicBool,
}

struct ScheduledTask {
    running: Arc<Running>,
    task: Box<dyn Task>,
    /// How many time slices in a row have only spun.
    polls: u32,
}

impl ScheduledTask {
    fn schedule(self, time: Option<Instant>) {
        let workers = self.running.stream.scheduler.workers.clone();
        let job = Box::new(move || self.take_turn());
        match time {
            Some(time) => workers.push_at(time, job),
            None => workers.push(job),
        }
    }

    fn take_turn(mut self) {
        let Running { stream, operation, observer, started, .. } = &*self.running;
        let (card, now) = (&stream.engine.device.card, HostTime::now());
        stream.engine.count_busy_time(*started, now);
        let progress = if card.is_lost() {
            card.explain_loss_by_the_node();
            None
        } else if stream.engine.health() == EngineHealth::Hung {
            stream.is_polling.store(true, SeqCst);
            return self.schedule(Some(Instant::now() + LONGEST_SLEEP));
        } else {
            stream.resume_task(now, &mut *self.task, &**operation, observer.as_deref())
        };
        self.polls =
            if progress == Some(TaskStatus::Spin) { self.polls.saturating_add(1) } else { 0 };
        stream.is_polling.store(self.polls > EAGER_POLLS, SeqCst);
        match progress {
            Some(TaskStatus::Yield) => self.schedule(None),
            Some(TaskStatus::Spin) => {
                let slow_polls = self.polls.checked_sub(EAGER_POLLS);
                let delay = slow_polls.map(|polls| SLOWEST_POLL / (1 << (6 - polls.min(6))));
                self.schedule(delay.map(|delay| Instant::now() + delay));
            }
            Some(TaskStatus::SleepUntil(time)) => {
                self.schedule(Some(time.min(Instant::now() + LONGEST_SLEEP)))
            }
            Some(TaskStatus::Done) => self.finish(),
            None => {
                self.running.has_failed.store(true, SeqCst);
                self.finish();
            }
        }
    }

    fn finish(self) {
        let Self { running, task, .. } = self;
        drop(task);
        if running.unfinished.fetch_sub(1, SeqCst) == 1 {
            let outcome =
                if running.has_failed.load(SeqCst) { Outcome::Failed } else { Outcome::Done };
            running.stream.resume(outcome, running.started, true);
        }
    }
}

impl Stream {
    /// Gives a task one time slice. None if it has failed.
    fn resume_task(
        &self,
        now: HostTime,
        task: &mut dyn Task,
        operation: &dyn Operation,
        observer: Option<&dyn ExecutionObserver>,
    ) -> Option<TaskStatus> {
        let resume = || match task.resume() {
            Err(Fault::Assert { text }) => {
                self.scheduler.assertion.record(text);
                self.scheduler.stop_card(&self.engine.device.card);
                Ok(None)
            }
            Ok(TaskStatus::Spin) => {
                observer.into_iter().for_each(|observer| observer.spun());
                Ok(Some(TaskStatus::Spin))
            }
            other => other.map(Some).map_err(|fault| operation.explain(&fault, observer)),
        };
        self.time_slice(now, resume).flatten()
    }

    /// Runs work of our own that touches allocations, and that returns soon.
    fn time_slice<T>(&self, now: HostTime, work: impl FnOnce() -> Result<T, Failure>) -> Option<T> {
        let memory = &self.scheduler.memory;
        self.lose_card_on_failure(|| {
            memory.pressure.watch(now, self.scheduler.workers.limit().get() as u64)?;
            let _pinned = memory.pin();
            work()
        })
    }

    /// A panic is a failure too: a worker that has met a bug must still wake its waiters.
    fn lose_card_on_failure<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(work));
        let result = result.unwrap_or_else(|_| Err("a command met a bug in zemock".into()));
        result.map_err(|failure| self.lose_card(failure)).ok()
    }

    fn lose_card(&self, cause: impl Display) {
        let (card, place) = (&self.engine.device.card, self.engine.location());
        // The message comes first, since a waiter that wakes may end the process.
        card.explain_loss(format_args!("card {} tile {} is lost: {cause}", place.card, place.tile));
        self.scheduler.stop_card(card);
    }
}
