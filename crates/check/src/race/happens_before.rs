//! The set of commands that are known to be over before something happens.
//!
//! Unlike a vector clock, this can order some commands of a list and not others, and its size does
//! not grow with the number of queues.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use zemock_runtime::observer::CommandId;

/// Beyond this, the oldest gaps are closed. That can hide a race, and never invents one.
const MAX_RUNS: usize = 128;

#[derive(Clone, Default)]
pub struct HappensBefore {
    /// Runs of ids, ascending and apart. A program that waits for its work needs only one.
    runs: SmallVec<[Range<u64>; 2]>,
    /// So many of the host's own accesses to shared memory are over too.
    pub host_accesses: u64,
}

impl HappensBefore {
    /// The first `count` commands.
    pub fn all(count: u64) -> Self {
        Self { runs: smallvec![0..count], host_accesses: 0 }
    }

    pub fn contains(&self, CommandId(id): CommandId) -> bool {
        self.runs
            .get(self.runs.partition_point(|run| run.end <= id))
            .is_some_and(|run| run.contains(&id))
    }

    /// Whether it has this command, or any that was submitted later.
    pub fn reaches(&self, CommandId(id): CommandId) -> bool {
        self.runs.last().is_some_and(|run| run.end > id)
    }

    pub fn insert(&mut self, CommandId(id): CommandId) {
        self.join(&Self { runs: smallvec![id..id + 1], host_accesses: 0 });
    }

    pub fn join(&mut self, other: &Self) {
        self.host_accesses = self.host_accesses.max(other.host_accesses);
        self.runs.extend(other.runs.iter().cloned());
        // Two sorted runs, which this sort merges in one pass.
        self.runs.sort_by_key(|run| run.start);
        self.runs.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        if let Some(excess @ 1..) = self.runs.len().checked_sub(MAX_RUNS) {
            self.runs[excess].start = self.runs[0].start;
            self.runs.drain(..excess);
        }
    }
}
