//! Shares the chunks of a launch among its tasks.
//!
//! The launch is cut into one stretch for each task. A task works through the stretch that belongs to
//! its CPU, and then helps with the others. An application mostly launches over the same arrays again
//! and again, so each part of them is then still in the caches of the CPU that needs it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

pub struct Claims {
    chunks: u64,
    /// How many chunks a task takes at once, and how many a stretch has: a multiple of that.
    claim: u64,
    stretch: u64,
    /// For each stretch, the first chunk that no task has taken.
    next: SmallVec<[AtomicU64; 4]>,
}

impl Claims {
    /// With one stretch, chunks are started in their order.
    pub fn new(chunks: u64, claim: u64, stretches: u64) -> Self {
        let stretch = if stretches == 1 {
            chunks
        } else {
            chunks.div_ceil(stretches).next_multiple_of(claim)
        };
        Self {
            chunks,
            claim,
            stretch,
            next: (0..stretches).map(|it| AtomicU64::new(it * stretch)).collect(),
        }
    }

    fn end_of(&self, stretch: usize) -> u64 {
        self.chunks.min((stretch as u64 + 1) * self.stretch)
    }

    /// Takes some chunks, if any are left. `stretch` is where the task took its last.
    pub fn take(&self, stretch: &mut Option<usize>) -> Option<Range<u64>> {
        let count = self.next.len();
        let home = || if count == 1 { 0 } else { zemock_os::cpus::current() % count };
        let first = stretch.unwrap_or_else(home);
        (first..count).chain(0..first).find_map(|index| {
            let end = self.end_of(index);
            let take = |start: u64| (start < end).then(|| start + self.claim);
            let start = self.next[index].fetch_update(Relaxed, Relaxed, take).ok()?;
            *stretch = Some(index);
            Some(start..end.min(start + self.claim))
        })
    }

    pub fn are_exhausted(&self) -> bool {
        self.next.iter().enumerate().all(|(index, next)| next.load(Relaxed) >= self.end_of(index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_is_taken_once() {
        for (chunks, claim, stretches) in [(1, 1, 1), (100, 8, 3), (9, 8, 5), (64, 4, 2)] {
            let (claims, mut tasks) = (Claims::new(chunks, claim, stretches), [None, Some(0)]);
            let turns = (0..).map_while(|turn| claims.take(&mut tasks[turn % 2]));
            let mut taken =
                Vec::from_iter(turns.inspect(|it| assert_eq!(it.start % claim, 0)).flatten());
            taken.sort_unstable();
            assert!(taken.into_iter().eq(0..chunks) && claims.are_exhausted());
        }
    }
}
