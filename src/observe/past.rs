//! Which commands are known to be over before something happens.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::{Mutex, MutexGuard};
use smallvec::{SmallVec, smallvec};

/// Beyond this, the oldest gaps are closed. That can hide a race, and never invents one.
const MAX_RUNS: usize = 128;

static NEXT: AtomicU64 = AtomicU64::new(0);
static HOST: Mutex<Past> = Mutex::new(Past(SmallVec::new_const()));

/// Commands are numbered as they are submitted, across all queues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CommandId(pub u64);

impl CommandId {
    pub fn next() -> Self {
        Self(NEXT.fetch_add(1, SeqCst))
    }
}

/// Runs of ids, ascending and apart. A program that waits for its work needs only one.
#[derive(Clone, Default)]
pub struct Past(SmallVec<[Range<u64>; 2]>);

impl Past {
    /// What any thread has waited for. Threads can tell each other in ways that we cannot see.
    pub fn of_host() -> MutexGuard<'static, Self> {
        HOST.lock()
    }

    /// For one who may have learnt anything, through memory or from another process.
    pub fn everything() -> Self {
        Self(smallvec![0..NEXT.load(SeqCst)])
    }

    pub fn has(&self, CommandId(id): CommandId) -> bool {
        self.0.get(self.0.partition_point(|run| run.end <= id)).is_some_and(|run| run.contains(&id))
    }

    pub fn add(&mut self, CommandId(id): CommandId) {
        self.join(&Self(smallvec![id..id + 1]));
    }

    pub fn join(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
        // Two sorted runs, which this sort merges in one pass.
        self.0.sort_by_key(|run| run.start);
        self.0.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        if let Some(excess @ 1..) = self.0.len().checked_sub(MAX_RUNS) {
            self.0[excess].start = self.0[0].start;
            self.0.drain(..excess);
        }
    }
}
