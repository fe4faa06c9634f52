//! Runs one operation: at once if it is small, and otherwise as tasks that take turns on the pool.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use zemock_engine::{Fault, Observer, Step, Task};
use zemock_node::Pace;

use super::pool::{CALLERS, CORES, WORKERS};
use super::step::Call;
use super::{Failure, Operation, Site, Start, Stream, Work};
use crate::driver::clock::HostTime;
use crate::driver::{assertion, memory};

/// A spinning kernel is polled at once this many times, and then ever more slowly.
const EAGER_POLLS: u32 = 16;
const SLOWEST_POLL: Duration = Duration::from_millis(1);
/// A sleeping task is woken this often, to show its engine as busy and to notice faults.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
/// At a limit on threads, a host function waits this many sleeps for an earlier one to end.
const THREAD_RETRIES: u32 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Failed,
}

/// Returns the outcome if the operation is over. If not, it will resume the stream itself.
pub fn start(
    stream: &Arc<Stream>,
    operation: Arc<dyn Operation>,
    observer: Option<Arc<dyn Observer>>,
    started: HostTime,
) -> Option<Outcome> {
    let site = stream.site;
    let mut tasks = match time_slice(site, started, || {
        operation.clone().start(Start { site, threads: *CORES, observer })
    }) {
        None => return Some(Outcome::Failed),
        Some(Work::Done) => return Some(Outcome::Done),
        Some(Work::Tasks(tasks)) => tasks,
        Some(Work::Call(call)) => {
            // What the operation holds, such as a deferred free, must be gone when its step ends.
            drop(operation);
            hand_over(call, stream.clone(), started, THREAD_RETRIES);
            return None;
        }
    };
    // Most launches are one task and one slice, and need none of the bookkeeping below.
    if let [only] = &mut tasks[..] {
        match resume(site, started, &*operation, &mut **only) {
            None => return Some(Outcome::Failed),
            Some(Step::Done) => return Some(Outcome::Done),
            Some(_) => {}
        }
    } else if tasks.is_empty() {
        return Some(Outcome::Done);
    }
    let unfinished = tasks.len().into();
    let run = Arc::new(Run {
        stream: stream.clone(),
        operation,
        started,
        unfinished,
        failed: false.into(),
    });
    for task in tasks {
        Share { run: run.clone(), task, polls: 0 }.schedule(None);
    }
    None
}

/// Runs the application's function on a thread of its own.
fn hand_over(call: Call, stream: Arc<Stream>, started: HostTime, retries: u32) {
    let site = stream.site;
    match CALLERS.vacancy() {
        Ok(thread) => thread.fill(Box::new(move || {
            let outcome = guarded(site, call).map_or(Outcome::Failed, |()| Outcome::Done);
            stream.resume(outcome, started, false);
        })),
        Err(_) if retries > 0 => {
            let again = move || hand_over(call, stream, started, retries - 1);
            WORKERS.push_at(Instant::now() + LONGEST_SLEEP, Box::new(again));
        }
        Err(why) => {
            drop(call);
            site.device.card.lose(site.place, format_args!("a host function {why}"));
            stream.resume(Outcome::Failed, started, false);
        }
    }
}

struct Run {
    stream: Arc<Stream>,
    operation: Arc<dyn Operation>,
    started: HostTime,
    unfinished: AtomicUsize,
    failed: AtomicBool,
}

struct Share {
    run: Arc<Run>,
    task: Box<dyn Task>,
    /// How many slices in a row have only spun.
    polls: u32,
}

impl Share {
    fn schedule(self, time: Option<Instant>) {
        let job = Box::new(move || self.take_turn());
        match time {
            Some(time) => WORKERS.push_at(time, job),
            None => WORKERS.push(job),
        }
    }

    fn take_turn(mut self) {
        let site = self.run.stream.site;
        let is_wanted = !site.device.card.is_lost();
        let now = HostTime::now();
        site.was_busy(self.run.started, now);
        if !is_wanted {
            site.device.card.notice_loss();
        } else if site.ring.gauge.pace() == Pace::Hung {
            return self.schedule(Some(Instant::now() + LONGEST_SLEEP));
        }
        let step =
            is_wanted.then(|| resume(site, now, &*self.run.operation, &mut *self.task)).flatten();
        self.polls = if step == Some(Step::Spin) { self.polls.saturating_add(1) } else { 0 };
        match step {
            Some(Step::Yield) => self.schedule(None),
            Some(Step::Spin) => {
                let slow_polls = self.polls.checked_sub(EAGER_POLLS);
                let delay = slow_polls.map(|polls| SLOWEST_POLL / (1 << (6 - polls.min(6))));
                self.schedule(delay.map(|delay| Instant::now() + delay));
            }
            Some(Step::SleepUntil(time)) => {
                self.schedule(Some(time.min(Instant::now() + LONGEST_SLEEP)))
            }
            Some(Step::Done) => self.finish(),
            None => {
                self.run.failed.store(true, SeqCst);
                self.finish();
            }
        }
    }

    fn finish(self) {
        let Self { run, task, .. } = self;
        drop(task);
        if run.unfinished.fetch_sub(1, SeqCst) == 1 {
            let outcome = if run.failed.load(SeqCst) { Outcome::Failed } else { Outcome::Done };
            run.stream.clone().resume(outcome, run.started, true);
        }
    }
}

fn resume(
    site: Site,
    now: HostTime,
    operation: &dyn Operation,
    task: &mut dyn Task,
) -> Option<Step> {
    let step = || match task.resume() {
        Err(Fault::Assert { text }) => {
            assertion::record(text);
            site.device.card.stop();
            Ok(None)
        }
        other => other.map(Some).map_err(|fault| operation.explain(&fault, site)),
    };
    time_slice(site, now, step).flatten()
}

/// Runs work of our own that touches allocations, and that returns soon.
fn time_slice<T>(
    site: Site,
    now: HostTime,
    work: impl FnOnce() -> Result<T, Failure>,
) -> Option<T> {
    guarded(site, || {
        memory::pressure::watch(now, CORES.get() as u64)?;
        let _pinned = memory::pin();
        work()
    })
}

/// A failure loses the device, and so does a panic: a dead worker must still wake its waiters.
fn guarded<T>(site: Site, work: impl FnOnce() -> Result<T, Failure>) -> Option<T> {
    let result = catch_unwind(AssertUnwindSafe(work));
    let result = result.unwrap_or_else(|_| Err("a command met a bug in zemock".into()));
    result.map_err(|failure| site.device.card.lose(site.place, failure)).ok()
}
