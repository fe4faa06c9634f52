//! Shares a large transfer among threads, in slices short enough for other queues to get a turn.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zemock_exec::{Fault, Task, TaskStatus};

use crate::scheduler::Remaining;

/// About a millisecond's work when every page has to be faulted in.
pub const PIECE: u64 = 1 << 20;

/// Calls `each` on ranges that make up `0..total`, each starting at a multiple of `piece`.
pub fn in_pieces(
    total: u64,
    piece: u64,
    threads: NonZeroUsize,
    each: impl Fn(Range<u64>) + Send + Sync + 'static,
) -> Remaining {
    if total <= piece {
        each(0..total);
        return Remaining::Nothing;
    }
    let shared = Arc::new(Pieces { each, total, piece, next: 0.into() });
    let tasks = total.div_ceil(piece).min(threads.get() as u64);
    Remaining::Tasks((0..tasks).map(|_| Box::new(PieceTask(shared.clone())) as _).collect())
}

struct Pieces<F> {
    each: F,
    total: u64,
    piece: u64,
    next: AtomicU64,
}

/// Takes the next piece in each time slice.
struct PieceTask<F>(Arc<Pieces<F>>);

impl<F: Fn(Range<u64>) + Send + Sync> Task for PieceTask<F> {
    fn resume(&mut self) -> Result<TaskStatus, Fault> {
        let Pieces { each, total, piece, next } = &*self.0;
        let start = next.fetch_add(*piece, Relaxed).min(*total);
        let end = (start + piece).min(*total);
        each(start..end);
        Ok(if end < *total { TaskStatus::Yield } else { TaskStatus::Done })
    }
}
