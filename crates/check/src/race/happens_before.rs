//! The set of commands that are known to be over before something happens.
//!
//! Unlike a vector clock, this can order some commands of a list and not others, and its size does
//! not grow with the number of queues.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use zemock_runtime::observer::CommandId;

/// Beyond this, the oldest gaps are closed. That can hide a race, and never invents one.
const MAX_RUNS: usize = 128;

/// Runs of ids, ascending and apart. A program that waits for its work needs only one.
#[derive(Clone, Default)]
pub struct HappensBefore(SmallVec<[Range<u64>; 2]>);

impl HappensBefore {
    /// The first `count` commands.
    pub fn all(count: u64) -> Self {
        Self(smallvec![0..count])
    }

    pub fn contains(&self, CommandId(id): CommandId) -> bool {
        self.0.get(self.0.partition_point(|run| run.end <= id)).is_some_and(|run| run.contains(&id))
    }

    pub fn insert(&mut self, CommandId(id): CommandId) {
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
