//! Finds waits that nothing can end.
//!
//! The host may signal any event. So a deadlock takes every stream to be blocked and every thread of
//! the application to be asleep, with no change between two looks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use zemock_os::thread::{self, ThreadId};
use zemock_report::{Finding, Kind};
use zemock_runtime::observer::{Observer, PendingWait, WaitObserver};
use zemock_runtime::scheduler::{Scheduler, Stream, StreamState};

use crate::CheckState;
use crate::event_reset::EventResets;
use crate::host_access::HostAccesses;
use crate::stack::Stack;

/// How long all must stand still.
const STILL: Duration = Duration::from_millis(250);
/// Of the chain of waits that a finding shows.
const MAX_LINKS: usize = 64;

#[derive(Clone)]
pub struct Deadlocks {
    state: Arc<CheckState>,
    host_accesses: Arc<HostAccesses>,
    resets: Arc<EventResets>,
    blocked: Arc<Mutex<Vec<BlockedThread>>>,
}

/// A thread that waits with no time limit.
#[derive(Clone)]
struct BlockedThread {
    id: ThreadId,
    wait: Arc<dyn PendingWait>,
}

/// Looks for a deadlock on behalf of one such thread.
struct Detector {
    check: Deadlocks,
    wait: Arc<dyn PendingWait>,
    /// What the process looked like when it was first found to stand still.
    first_seen: Option<(Instant, Snapshot)>,
}

/// This changes whenever a command or a thread has run.
#[derive(PartialEq, Eq)]
struct Snapshot {
    commands_done: Vec<u64>,
    threads: String,
}

impl Deadlocks {
    pub fn new(
        state: Arc<CheckState>,
        host_accesses: Arc<HostAccesses>,
        resets: Arc<EventResets>,
    ) -> Self {
        Self { state, host_accesses, resets, blocked: Arc::default() }
    }

    /// None if anything can still move.
    fn snapshot(&self, scheduler: &Scheduler, streams: &[Arc<Stream>]) -> Option<Snapshot> {
        let is_stuck = |wait: &dyn PendingWait| !wait.is_over() && !wait.signal().is_external();
        let is_still = |stream: &Arc<Stream>| match stream.state() {
            StreamState::Empty => true,
            StreamState::Running => false,
            StreamState::Blocked(wait) => is_stuck(&*wait),
        };
        let blocked = self.blocked.lock().clone();
        if !streams.iter().all(is_still) || !blocked.iter().all(|thread| is_stuck(&*thread.wait)) {
            return None;
        }
        let mut known = scheduler.threads();
        known.extend(blocked.iter().map(|thread| thread.id).chain(self.host_accesses.reporter()));
        let commands_done = streams.iter().map(|stream| stream.commands_done()).collect();
        Some(Snapshot { commands_done, threads: thread::snapshot_if_all_blocked(&known)? })
    }
}

impl Observer for Deadlocks {
    fn host_blocked(&self, wait: Arc<dyn PendingWait>) -> Option<Box<dyn WaitObserver>> {
        self.blocked.lock().push(BlockedThread { id: ThreadId::current(), wait: wait.clone() });
        Some(Box::new(Detector { check: self.clone(), wait, first_seen: None }))
    }
}

impl WaitObserver for Detector {
    /// Ends the process if it is deadlocked.
    fn still_blocked(&mut self) {
        let Some(runtime) = self.check.state.runtime() else { return };
        let (streams, findings) = (runtime.scheduler().streams(), &self.check.state.findings);
        match (self.check.snapshot(runtime.scheduler(), &streams), &self.first_seen) {
            (Some(now), Some((since, then))) if now == *then => {
                let stack = Stack::here();
                let finding =
                    || Finding { stack: stack.describe(), ..explain(self.wait.clone(), &streams) };
                if since.elapsed() > STILL {
                    // One of those may be the cause.
                    self.check.resets.finish();
                    if findings.report(Kind::Deadlock, finding) {
                        findings.terminate();
                    }
                }
            }
            (now, _) => self.first_seen = now.map(|now| (Instant::now(), now)),
        }
    }
}

impl Drop for Detector {
    fn drop(&mut self) {
        self.check.blocked.lock().retain(|thread| thread.id != ThreadId::current());
    }
}

/// Follows the chain from the host's wait to the command that should end it, and so on.
fn explain(mut wait: Arc<dyn PendingWait>, streams: &[Arc<Stream>]) -> Finding {
    let (mut notes, mut visited) = (Vec::new(), Vec::new());
    let message = loop {
        let (who, signal) = (if visited.is_empty() { "the host" } else { "that" }, wait.signal());
        let raiser =
            |(index, stream): (usize, &Arc<Stream>)| Some((index, stream.first_to_raise(signal)?));
        let Some((index, command)) = streams.iter().enumerate().find_map(raiser) else {
            notes.push(format!("{who} waits for {signal}, which no submitted command signals"));
            break "the host waits for an event that nothing will signal";
        };
        notes.push(format!("{who} waits for {signal}, which needs {command}"));
        match streams[index].state() {
            StreamState::Blocked(next)
                if !visited.contains(&index) && visited.len() < MAX_LINKS =>
            {
                wait = next
            }
            _ => break "commands wait for each other in a cycle",
        }
        visited.push(index);
    };
    Finding { notes, ..Finding::new(Kind::Deadlock, message) }
}
