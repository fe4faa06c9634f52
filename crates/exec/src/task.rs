//! The tasks that share a launch of a compiled kernel.
//!
//! A task claims ranges of chunks from those that are left, and runs them a batch at a time. Work is
//! measured in *fuel*, an estimate of instructions run, so that a task can return to its caller in
//! time without reading the clock often.
//!
//! A batch *stalls* when all its lanes spin. It may be waiting for work-items that have not
//! started, so the task sets it aside and starts more, as a card would have them all resident at
//! once.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::batch::{self, Batch, StorageLayout};
use crate::claims::Claims;
use crate::code::{Body, Code};
use crate::fault::{ExecResult, Fault};
use crate::lanes::Isa;
use crate::machine::{BatchStatus, LaunchPlan, Recorder};
use crate::{Task, TaskStatus, sanitizer};

/// Work that is worth waking another thread for, or reading the clock after.
pub const FUEL_PER_SLICE: i64 = 1 << 15;
/// How long a task works before it yields its thread.
const TIME_SLICE: Duration = Duration::from_micros(500);
/// What a task may have under way while it waits: as many work-items as the largest card holds.
const MAX_RESIDENT_CHUNKS: usize = 1 << 15;
const MAX_RESIDENT_BYTES: usize = 1 << 30;
/// A task that is stalled but changes memory still starts another batch after this many rounds.
const ROUNDS_BEFORE_GROWTH: usize = 16;
const MAX_POOLED_BYTES: usize = 4 << 20;

thread_local! {
// What the thread's last launch left, so that a small launch allocates nothing.
    static POOL: Cell<Option<Box<Batch>>> = const { Cell::new(None) };
    static RECORDER: Cell<Option<Box<Recorder>>> = const { Cell::new(None) };
}

/// A launch in one tier.
pub struct Form {
    pub plan: LaunchPlan,
    pub code: Arc<Code>,
}

/// Makes the tasks of a launch. Each takes the `later` form once it has proven local memory.
pub fn share(first: Form, later: Option<Box<Form>>, isa: Isa, tasks: u64) -> Vec<Box<dyn Task>> {
    let plan = &first.plan;
    // A claim is long enough for memory to stream, and short enough to share the work fairly.
    let batches = match tasks {
        _ if plan.layout.polls => 1,
        1 => plan.grid.chunks,
        _ => (plan.grid.chunks / (plan.chunks as u64 * tasks * 64)).clamp(1, 64),
    };
    let claim = batches.saturating_mul(plan.chunks as u64).min(plan.grid.chunks);
    // Work-groups that wait for others count on those before them having started.
    let claims = Claims::new(plan.grid.chunks, claim, if plan.layout.polls { 1 } else { tasks });
    let shared = Arc::new(SharedLaunch { first, later, isa, claims });
    let task = |shared| -> Box<dyn Task> {
        Box::new(BatchTask {
            shared,
            is_later: false,
            recorder: None,
            claimed: 0..0,
            stretch: None,
            current: None,
            stalled: VecDeque::new(),
            idle_turns: 0,
            turns: 0,
            allowance: 0,
        })
    };
    std::iter::repeat_n(shared, tasks as usize).map(task).collect()
}

/// What the tasks of a launch have in common.
struct SharedLaunch {
    first: Form,
    later: Option<Box<Form>>,
    isa: Isa,
    claims: Claims,
}

impl SharedLaunch {
    #[inline]
    fn form(&self, is_later: bool) -> &Form {
        self.later.as_deref().filter(|_| is_later).unwrap_or(&self.first)
    }
}

struct BatchTask {
    shared: Arc<SharedLaunch>,
    is_later: bool,
    recorder: Option<Box<Recorder>>,
    claimed: Range<u64>,
    /// See [`Claims::take`].
    stretch: Option<usize>,
    /// The batch to go on with, and whether it has lanes left.
    current: Option<(Box<Batch>, bool)>,
    stalled: VecDeque<Box<Batch>>,
    /// Stalls since memory last changed, and since a batch last started.
    idle_turns: usize,
    turns: usize,
    /// Batches that may start at once. Doubling their number keeps a large grid from crawling.
    allowance: usize,
}

impl BatchTask {
    /// The chunks for the next batch, if any are left.
    fn next_chunks(&mut self) -> Option<Range<u64>> {
        let (plan, claims) = (&self.shared.form(self.is_later).plan, &self.shared.claims);
        if self.claimed.is_empty() {
            self.claimed = claims.take(&mut self.stretch)?;
        }
        let start = self.claimed.start;
        self.claimed.start = self.claimed.end.min(start + plan.chunks as u64);
        Some(start..self.claimed.start)
    }

    /// Whether to start on new work-items, rather than give a stalled batch another turn.
    fn may_grow(&self) -> bool {
        let (plan, stalled) = (&self.shared.first.plan, self.stalled.len());
        stalled == 0
            || stalled * plan.chunks < MAX_RESIDENT_CHUNKS
                && stalled * StorageLayout::of(plan).size < MAX_RESIDENT_BYTES
                && (self.allowance > 0
                    || self.idle_turns >= stalled
                    || self.turns >= ROUNDS_BEFORE_GROWTH * stalled)
    }

    /// Runs one batch until it pauses. Returns whether there was one to run.
    fn turn(&mut self, fuel: &mut i64) -> ExecResult<bool> {
        let mut start = None;
        if !matches!(self.current, Some((_, true))) {
            start = if self.may_grow() { self.next_chunks() } else { None };
            if start.is_some() {
                self.turns = 0;
                self.allowance = self.allowance.checked_sub(1).unwrap_or(self.stalled.len());
            } else if let Some(batch) = self.stalled.pop_front() {
                self.current = Some((batch, true));
            } else {
                return Ok(false);
            }
        }
        let (Form { plan, code }, isa) = (self.shared.form(self.is_later), &self.shared.isa);
        let (batch, running) = match &mut self.current {
            Some(current) => current,
            empty => {
                let mut batch = POOL.try_with(Cell::take).ok().flatten().unwrap_or_default();
                batch.prepare(plan, code)?;
                empty.insert((batch, true))
            }
        };
        if plan.launch.observer.is_some() && start.is_some() {
            let fresh = || {
                let mut recorder = RECORDER.try_with(Cell::take).ok().flatten().unwrap_or_default();
                recorder.prepare(plan);
                recorder
            };
            self.recorder.get_or_insert_with(fresh);
        }
        let recorder = self.recorder.as_deref_mut();
        // SAFETY: the batch was prepared for this plan, and `next_chunks` gives what fits in it.
        let status = unsafe { batch::runner(*isa)(batch, plan, code, start, recorder, fuel) };
        if !batch.context.output.is_empty() {
            zemock_os::c_stdout::write(&std::mem::take(&mut batch.context.output));
        }
        let status = status?;
        *running = matches!(status, BatchStatus::OutOfFuel);
        if std::mem::take(&mut batch.context.progressed) || matches!(status, BatchStatus::Finished)
        {
            self.idle_turns = 0;
        } else if let BatchStatus::Stalled = status {
            self.idle_turns += 1;
        }
        if matches!(status, BatchStatus::Finished)
            && sanitizer::end_batch(plan, &mut batch.context)
            && let Some(later) = self.shared.later.as_ref().filter(|_| self.stalled.is_empty())
        {
            batch.context.pending_sums.flush();
            batch.prepare(&later.plan, &later.code)?;
            self.is_later = true;
        }
        if let BatchStatus::Stalled = status {
            self.turns += 1;
            self.stalled.extend(self.current.take().map(|(batch, _)| batch));
        }
        Ok(true)
    }
}

impl Task for BatchTask {
    fn resume(&mut self) -> Result<TaskStatus, Fault> {
        let mut began = None;
        loop {
            let mut fuel = FUEL_PER_SLICE;
            while fuel > 0 {
                if !self.turn(&mut fuel).map_err(|fault| *fault)? {
                    self.end_slice(fuel);
                    self.release();
                    return Ok(TaskStatus::Done);
                }
            }
            self.end_slice(fuel);
            // Two rounds without a change: the second has seen all that the first did.
            if self.idle_turns > 2 * (self.stalled.len() + 1)
                && (self.shared.claims.are_exhausted() || !self.may_grow())
            {
                return Ok(TaskStatus::Spin);
            }
            if began.get_or_insert_with(Instant::now).elapsed() > TIME_SLICE {
                return Ok(TaskStatus::Yield);
            }
        }
    }
}

impl BatchTask {
    fn end_slice(&mut self, fuel_left: i64) {
        if let Some((batch, _)) = &mut self.current {
            batch.context.pending_sums.flush();
        }
        let code = &self.shared.form(self.is_later).code;
        match code.body {
            Body::Interpreted(_) => {
                _ = code.fuel_used.fetch_add((FUEL_PER_SLICE - fuel_left) as u64, Ordering::Relaxed)
            }
            // SAFETY: every x86-64 has it. It orders the stores that have passed the caches.
            Body::Native(_) => unsafe { std::arch::x86_64::_mm_sfence() },
        }
    }

    /// Tells the observer what is left to tell, and keeps the storage for the thread's next launch.
    fn release(&mut self) {
        let plan = &self.shared.first.plan;
        if let (Some(mut recorder), Some(observer)) = (self.recorder.take(), &plan.launch.observer)
        {
            recorder.deliver(plan, &**observer);
            let _ = RECORDER.try_with(|pool| pool.set(Some(recorder)));
        }
        if let Some((mut batch, _)) = self.current.take()
            && batch.clear() <= MAX_POOLED_BYTES
        {
            // A thread that is ending has no pool any more.
            let _ = POOL.try_with(|pool| pool.set(Some(batch)));
        }
    }
}
