//! Finds waits that nothing can end. The host may signal any event, so that takes every queue to be
//! blocked and every thread to be asleep, twice in a row.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use zemock_report::{Finding, Kind, NOT_CLEAN};

use super::signal::Watch;
use super::threads::{self, ThreadId};
use super::{Point, Stream};
use crate::driver::Node;
use crate::observe::{Stack, findings};

/// How long all must stand still.
const STILL: Duration = Duration::from_millis(250);
const MAX_LINKS: usize = 64;

static WAITERS: Mutex<Vec<(ThreadId, Watch)>> = Mutex::new(Vec::new());

/// A thread that waits with no time limit.
pub struct Waiter {
    point: Point,
    /// What the process looked like when it was first found to stand still.
    last: Option<(Instant, String)>,
}

impl Waiter {
    pub fn new(watch: &Watch) -> Self {
        WAITERS.lock().push((ThreadId::current(), watch.clone()));
        Self { point: watch.point.clone(), last: None }
    }

    /// Ends the process if it is deadlocked.
    pub fn look_around(&mut self) {
        let Some(node) = Node::started() else { return };
        let streams: Vec<_> = node.streams().collect();
        match (standstill(&streams), &self.last) {
            (Some(now), Some((since, then))) if now == *then => {
                let stack = Stack::here();
                if since.elapsed() > STILL
                    && findings::report(Kind::Deadlock, || self.describe(&streams, &stack))
                {
                    node.conclude();
                    // SAFETY: `exit` would run destructors that wait for the same work.
                    unsafe { libc::_exit(NOT_CLEAN.into()) }
                }
            }
            (now, _) => self.last = now.map(|now| (Instant::now(), now)),
        }
    }

    fn describe(&self, streams: &[Arc<Stream>], stack: &Stack) -> Finding {
        let (mut notes, mut visited) = (Vec::new(), Vec::new());
        let (mut who, mut point) = ("the host".to_owned(), self.point.clone());
        let message = loop {
            let name = point.signal.name();
            let mut raisers = streams.iter().enumerate();
            let Some((index, actor)) =
                raisers.find_map(|(index, it)| Some((index, it.raiser_of(&point.signal)?)))
            else {
                notes.push(format!("{who} waits for {name}, which no submitted command signals"));
                break "the host waits for an event that nothing will signal";
            };
            notes.push(format!("{who} waits for {name}, which needs {actor}"));
            match streams[index].obstacle() {
                Some(Some(next)) if !visited.contains(&index) && visited.len() < MAX_LINKS => {
                    point = next.point
                }
                _ => break "commands wait for each other in a cycle",
            }
            visited.push(index);
            who = "that".into();
        };
        Finding { stack: stack.describe(), notes, ..Finding::new(Kind::Deadlock, message) }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        WAITERS.lock().retain(|&(thread, _)| thread != ThreadId::current());
    }
}

/// If nothing can move, a text that changes when anything has.
fn standstill(streams: &[Arc<Stream>]) -> Option<String> {
    let is_hopeless = |watch: &Watch| !watch.is_over() && !watch.point.signal.is_shared();
    let waiters = WAITERS.lock().clone();
    let are_blocked =
        streams.iter().all(|stream| stream.obstacle().is_some_and(|it| it.iter().all(is_hopeless)))
            && waiters.iter().all(|(_, watch)| is_hopeless(watch));
    let waiting: Vec<_> = waiters.iter().map(|&(thread, _)| thread).collect();
    let progress: Vec<_> = streams.iter().map(|stream| stream.steps_done()).collect();
    are_blocked.then(|| Some(format!("{progress:?} {}", threads::all_asleep(&waiting)?)))?
}
