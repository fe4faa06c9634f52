//! Shares the work of a builtin's launch among tasks.
//!
//! The work is cut into *pieces*, which any task may take, and a piece into *steps*, between which
//! a task may yield.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::Tasks;
use crate::{Fault, Task, TaskStatus};

const TIME_SLICE: Duration = Duration::from_millis(1);

/// A launch whose accesses are known to be valid, cut up in a way that depends on nothing but its
/// arguments.
pub(super) trait Job: Send + Sync + 'static {
    /// A task's own working memory.
    type Scratch: Default + Send;

    fn pieces(&self) -> u64;

    /// One task takes all the steps of a piece, in order. A step is short beside a time slice.
    fn steps(&self) -> u64 {
        1
    }

    fn step(&self, piece: u64, step: u64, scratch: &mut Self::Scratch);

    /// Runs once, after all pieces.
    fn finish(&self) {}
}

/// Makes as many tasks as are `worthwhile`, within the limit of `threads`.
pub(super) fn share<J: Job>(job: J, worthwhile: u64, threads: NonZeroUsize) -> Tasks {
    let count = worthwhile.min(job.pieces()).clamp(1, threads.get() as u64);
    // With no piece to do, the lone task still has to finish the job.
    let left = AtomicU64::new(job.pieces().max(1));
    let shared = Arc::new(Shared { job, next: AtomicU64::new(0), left });
    let worker = |_| -> Box<dyn Task> {
        let shared = Arc::clone(&shared);
        Box::new(Worker { shared, piece: 0, step: 0, scratch: J::Scratch::default() })
    };
    (0..count).map(worker).collect()
}

struct Shared<J> {
    job: J,
    next: AtomicU64,
    left: AtomicU64,
}

struct Worker<J: Job> {
    shared: Arc<Shared<J>>,
    piece: u64,
    step: u64,
    scratch: J::Scratch,
}

impl<J: Job> Task for Worker<J> {
    fn resume(&mut self) -> Result<TaskStatus, Fault> {
        let Shared { job, next, left } = &*self.shared;
        // Set after the first step, so that a small launch never reads the clock.
        let mut deadline = None;
        loop {
            if self.step == 0 {
                self.piece = next.fetch_add(1, Ordering::Relaxed);
                if self.piece >= job.pieces().max(1) {
                    return Ok(TaskStatus::Done);
                }
            }
            if self.piece < job.pieces() {
                job.step(self.piece, self.step, &mut self.scratch);
                self.step = (self.step + 1) % job.steps();
            }
            if self.step == 0 && left.fetch_sub(1, Ordering::AcqRel) == 1 {
                job.finish();
                return Ok(TaskStatus::Done);
            }
            let now = Instant::now();
            if now >= *deadline.get_or_insert(now + TIME_SLICE) {
                return Ok(TaskStatus::Yield);
            }
        }
    }
}
