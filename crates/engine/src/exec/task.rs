//! A SPIR-V kernel behind the launch interface.

use std::cell::Cell;
use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::batch::{self, Batch, Pause};
use super::code::Outcome;
use super::machine::{Plan, local_room};
use super::record::Recorder;
use super::report;
use super::tiers::{Tiers, Tuning};
use crate::ir::{Function, Local, TooLarge};
use crate::lanes::{Isa, LANES, MAX_CHUNKS};
use crate::{Argument, Fault, Kernel, Launch, Signature, Step, Task};

/// The registers of a batch should fit in the first cache, and all its storage in the second.
const REGISTER_BYTES: u64 = 28 << 10;
const STORAGE_BYTES: u64 = 512 << 10;
/// Below this many chunks, choosing steps costs more than the cache saves.
const MIN_CHUNKS: u64 = 16;
/// Lanes that contend for one address take time in the square of their number.
const POLLING_CHUNKS: u64 = 4;
const LOCAL_ALIGN: u64 = 64;
/// Work that is worth waking another thread for, or reading the clock after.
const SLICE: i64 = 1 << 15;
const TURN: Duration = Duration::from_micros(500);
/// What a task may have under way while it waits: as many work-items as the largest card holds.
const MAX_RESIDENT_CHUNKS: usize = 1 << 15;
const MAX_RESIDENT_BYTES: usize = 1 << 30;
/// A task that is stalled but changes memory still starts another batch after this many rounds.
const ROUNDS_BEFORE_GROWTH: usize = 16;
const MAX_POOLED_BYTES: usize = 4 << 20;

thread_local! {
    static POOL: Cell<Option<Box<Batch>>> = const { Cell::new(None) };
    static RECORDER: Cell<Option<Box<Recorder>>> = const { Cell::new(None) };
}

pub struct Compiled {
    signature: Signature,
    tiers: Tiers,
}

impl Compiled {
    pub fn new(signature: Signature, function: Function, tuning: Tuning) -> Result<Self, TooLarge> {
        // Native code runs the chunks of a sub-group apart. A kernel that asks for two may count on
        // a card's lockstep to pass values through local memory, which the interpreter keeps.
        let needs_lockstep =
            signature.required_sub_group_size > Some(LANES as u32) && !function.locals.is_empty();
        let tuning = match tuning {
            Tuning::Best | Tuning::Eager if needs_lockstep => Tuning::Interpreted,
            _ => tuning,
        };
        let tiers = Tiers::new(function, tuning)?;
        let (local_memory, private_memory) =
            (tiers.function.local_memory() as u32, tiers.private_size() as u32);
        Ok(Self { signature: Signature { local_memory, private_memory, ..signature }, tiers })
    }

    fn plan(&self, launch: Launch, threads: u64) -> Result<(Plan, u64), String> {
        if !matches!(launch.sub_group_size, 1 | 2 | 4 | 8 | 16 | 32) {
            return Err(format!(
                "is in a sub-group of {}, which is not supported",
                launch.sub_group_size
            ));
        }
        let refusal = |TooLarge { what, limit }| format!("cannot start: {what} exceeds {limit}");
        let (code, grid) = self.tiers.choose(&launch).map_err(refusal)?;
        let unit = if code.grouped { grid.group_chunks } else { 1 };
        if unit > MAX_CHUNKS as u64 {
            return Err(format!(
                "is in a group of more than {} that works together",
                MAX_CHUNKS * LANES
            ));
        }
        let (locals, local_size) = self.lay_out_locals(&launch);

        let work = grid.chunks.saturating_mul(code.cost);
        let tasks = if work < 2 * SLICE as u64 { 1 } else { threads.min(grid.chunks / unit) };
        let (frame, private) = (u64::from(code.frame_size), LANES as u64 * code.private_size);
        let mut chunks = if code.polls { POLLING_CHUNKS } else { MAX_CHUNKS as u64 };
        while chunks > 1
            && (chunks > MIN_CHUNKS && chunks * u64::from(code.lane_size) > REGISTER_BYTES
                || chunks * (frame + private) > 4 * STORAGE_BYTES
                || chunks * local_size > STORAGE_BYTES * unit
                || tasks > 1 && chunks * tasks > grid.chunks)
        {
            chunks /= 2;
        }
        let chunks = (if unit == 1 { chunks } else { (chunks / unit).max(1) * unit })
            .min(grid.chunks) as usize;
        let function = self.tiers.function.clone();
        Ok((Plan { function, code, launch, grid, locals, local_size, chunks }, tasks))
    }

    fn lay_out_locals(&self, launch: &Launch) -> (Vec<Range<u64>>, u64) {
        let mut total = 0;
        let place = |local: &Local| {
            let size = match *local {
                Local::Fixed { size } => size,
                Local::Argument { index } => match launch.arguments.get(index) {
                    Some(&Argument::Local { size }) => size.into(),
                    _ => 0,
                },
            };
            let start = total;
            total += local_room(size).next_multiple_of(LOCAL_ALIGN);
            start..start + size
        };
        (self.tiers.function.locals.iter().map(place).collect(), total)
    }
}

impl Kernel for Compiled {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn start(self: Arc<Self>, launch: Launch, threads: NonZeroUsize) -> Vec<Box<dyn Task>> {
        let work_item = launch.global_offset;
        let (plan, tasks) = match self.plan(launch, threads.get() as u64) {
            Ok(planned) => planned,
            Err(what) => return vec![Box::new(Refused(Fault::Trap { work_item, what }))],
        };
        // A claim is long enough for memory to stream, and short enough to share the work fairly.
        let batches = match tasks {
            _ if plan.code.polls => 1,
            1 => plan.grid.chunks,
            _ => (plan.grid.chunks / (plan.chunks as u64 * tasks * 64)).clamp(1, 64),
        };
        let claim = batches.saturating_mul(plan.chunks as u64).min(plan.grid.chunks);
        let shared = Arc::new(Shared { plan, isa: self.tiers.isa, claim, next: AtomicU64::new(0) });
        let task = |shared| -> Box<dyn Task> {
            Box::new(Share {
                shared,
                recorder: None,
                claimed: 0..0,
                current: None,
                stalled: VecDeque::new(),
                idle_turns: 0,
                turns: 0,
                allowance: 0,
            })
        };
        std::iter::repeat_n(shared, tasks as usize).map(task).collect()
    }
}

struct Refused(Fault);

impl Task for Refused {
    fn resume(&mut self) -> Result<Step, Fault> {
        Err(self.0.clone())
    }
}

struct Shared {
    plan: Plan,
    isa: Isa,
    /// How many chunks a task takes at once, and the first that none has taken.
    claim: u64,
    next: AtomicU64,
}

struct Share {
    shared: Arc<Shared>,
    recorder: Option<Box<Recorder>>,
    claimed: Range<u64>,
    /// The batch to go on with, and whether it has lanes left.
    current: Option<(Box<Batch>, bool)>,
    stalled: VecDeque<Box<Batch>>,
    /// Stalls since memory last changed, and since a batch last started.
    idle_turns: usize,
    turns: usize,
    /// Batches that may start at once. Doubling their number keeps a large grid from crawling.
    allowance: usize,
}

impl Share {
    fn next_chunks(&mut self) -> Option<Range<u64>> {
        let Shared { plan, claim, next, .. } = &*self.shared;
        if self.claimed.is_empty() {
            let take = |start: u64| (start < plan.grid.chunks).then(|| start + claim);
            let start = next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
            self.claimed = start..plan.grid.chunks.min(start + claim);
        }
        let start = self.claimed.start;
        self.claimed.start = self.claimed.end.min(start + plan.chunks as u64);
        Some(start..self.claimed.start)
    }

    /// Whether to start on new work-items, rather than give a stalled batch another turn.
    fn may_grow(&self) -> bool {
        let (plan, stalled) = (&self.shared.plan, self.stalled.len());
        stalled == 0
            || stalled * plan.chunks < MAX_RESIDENT_CHUNKS
                && stalled * plan.storage()[2] < MAX_RESIDENT_BYTES
                && (self.allowance > 0
                    || self.idle_turns >= stalled
                    || self.turns >= ROUNDS_BEFORE_GROWTH * stalled)
    }

    /// Runs one batch until it pauses. Returns whether there was one to run.
    fn turn(&mut self, fuel: &mut i64) -> Outcome<bool> {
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
        let plan = &self.shared.plan;
        let (batch, running) = match &mut self.current {
            Some(current) => current,
            empty => {
                let mut batch = POOL.try_with(Cell::take).ok().flatten().unwrap_or_default();
                batch.prepare(plan)?;
                empty.insert((batch, true))
            }
        };
        if plan.launch.observer.is_some() && start.is_some() {
            let fresh = || {
                let mut recorder = RECORDER.try_with(Cell::take).ok().flatten().unwrap_or_default();
                recorder.prepare(plan);
                recorder
            };
            self.recorder.get_or_insert_with(fresh).start_batch();
        }
        let recorder = self.recorder.as_deref_mut();
        // SAFETY: the batch was prepared for this plan, and `next_chunks` gives what fits in it.
        let pause = unsafe { batch::runner(self.shared.isa)(batch, plan, start, recorder, fuel) };
        if !batch.context.output.is_empty() {
            report::print(&std::mem::take(&mut batch.context.output));
        }
        let pause = pause?;
        *running = matches!(pause, Pause::OutOfFuel);
        if std::mem::take(&mut batch.context.progressed) || matches!(pause, Pause::Finished) {
            self.idle_turns = 0;
        } else if let Pause::Stalled = pause {
            self.idle_turns += 1;
        }
        if let Pause::Stalled = pause {
            self.turns += 1;
            self.stalled.extend(self.current.take().map(|(batch, _)| batch));
        }
        Ok(true)
    }
}

impl Task for Share {
    fn resume(&mut self) -> Result<Step, Fault> {
        let mut began = None;
        loop {
            let mut fuel = SLICE;
            while fuel > 0 {
                if !self.turn(&mut fuel).map_err(|fault| *fault)? {
                    self.end_slice(fuel);
                    self.release();
                    return Ok(Step::Done);
                }
            }
            self.end_slice(fuel);
            // Two rounds without a change: the second has seen all that the first did.
            let exhausted =
                self.shared.next.load(Ordering::Relaxed) >= self.shared.plan.grid.chunks;
            if self.idle_turns > 2 * (self.stalled.len() + 1) && (exhausted || !self.may_grow()) {
                return Ok(Step::Spin);
            }
            if began.get_or_insert_with(Instant::now).elapsed() > TURN {
                return Ok(Step::Yield);
            }
        }
    }
}

impl Share {
    fn end_slice(&mut self, fuel_left: i64) {
        if let Some((batch, _)) = &mut self.current {
            batch.context.tally.settle();
        }
        let code = &self.shared.plan.code;
        if code.native.is_none() {
            code.spent.fetch_add((SLICE - fuel_left) as u64, Ordering::Relaxed);
        }
    }

    /// Tells the observer what is left to tell, and keeps the storage for the thread's next launch.
    fn release(&mut self) {
        let plan = &self.shared.plan;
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
