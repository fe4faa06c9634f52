//! A kernel that is compiled from the IR, and the planning of its launches: which code runs, how
//! large a batch is, and how many tasks share the work.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use zemock_ir::{Function, Local, Signature, TooLarge};

use crate::code::Code;
use crate::grid::Grid;
use crate::lanes::{LANES, MAX_CHUNKS};
use crate::layout::Layout;
use crate::machine::LaunchPlan;
use crate::machine::checks::LaunchChecks;
use crate::task::{self, FUEL_PER_SLICE, Form};
use crate::tiers::{Choice, CompileOptions, Tiers};
use crate::{Argument, Fault, Kernel, Launch, Task, TaskStatus};

/// The registers of a batch should fit in the first cache, and all its storage in the second.
const REGISTER_BYTES: u64 = 28 << 10;
const STORAGE_BYTES: u64 = 512 << 10;
/// Below this many chunks, dispatching instructions costs more than the cache saves.
const MIN_CHUNKS: u64 = 16;
/// Lanes that contend for one address take time in the square of their number.
const POLLING_CHUNKS: u64 = 4;
/// The private memory of a batch, if each instruction goes through long vectors in it.
const VECTOR_BYTES: u64 = 64 << 10;
const LOCAL_ALIGN: u64 = 64;

pub struct CompiledKernel {
    signature: Signature,
    tiers: Tiers,
}

impl CompiledKernel {
    /// Optimises a function as a front end has made it, and compiles it for the interpreter.
    pub fn new(
        signature: Signature,
        function: Function,
        options: CompileOptions,
    ) -> Result<Self, TooLarge> {
        let tiers = Tiers::new(&signature, function, options)?;
        let local_memory = tiers.function().local_memory() as u32;
        let private_memory = tiers.private_size() as u32;
        Ok(Self { signature: Signature { local_memory, private_memory, ..signature }, tiers })
    }

    /// The tasks of a launch, or what keeps it from starting, as the rest of a sentence about a
    /// work-item.
    fn plan(&self, launch: Launch, threads: u64) -> Result<Vec<Box<dyn Task>>, String> {
        let sub_group_size = launch.sub_group_size;
        if !matches!(sub_group_size, 1 | 2 | 4 | 8 | 16 | 32) {
            return Err(format!("is in a sub-group of {sub_group_size}, which is not supported"));
        }
        let Choice { code, later, grid, survey } =
            self.tiers.choose(&launch).map_err(|error| format!("cannot start: {error}"))?;
        if indivisible_chunks(&code.layout, &grid) > MAX_CHUNKS as u64 {
            return Err(format!(
                "is in a group of more than {} that works together",
                MAX_CHUNKS * LANES
            ));
        }
        let (locals, local_size) = self.lay_out_locals(&launch);
        let tasks = task_count(&code, &grid, threads);
        let checks =
            survey.map(|it| Arc::new(LaunchChecks::new(self.signature.name.as_str().into(), it)));
        let form = |code: Arc<Code>, launch, grid, locals, checks| {
            let (function, layout) = (self.tiers.function().clone(), code.layout.clone());
            let chunks = batch_chunks(&layout, &grid, local_size, tasks);
            Form {
                plan: LaunchPlan {
                    function,
                    layout,
                    launch,
                    grid,
                    locals,
                    local_size,
                    chunks,
                    checks,
                },
                code,
            }
        };
        let later = later.map(|code| {
            Box::new(form(code, launch.clone(), grid.clone(), locals.clone(), checks.clone()))
        });
        Ok(task::share(form(code, launch, grid, locals, checks), later, self.tiers.isa(), tasks))
    }

    /// The bytes of each local variable, and the size of a work-group's local memory.
    fn lay_out_locals(&self, launch: &Launch) -> (Vec<Range<u64>>, u64) {
        let (mut ranges, mut total) = (Vec::new(), 0);
        for local in &self.tiers.function().locals {
            let size = match *local {
                Local::Fixed { size } | Local::Zeroed { size } => size,
                Local::Argument { index } => match launch.arguments.get(index) {
                    Some(&Argument::Local { size }) => size.into(),
                    _ => 0,
                },
            };
            ranges.push(total..total + size);
            total += size.next_multiple_of(LOCAL_ALIGN);
        }
        (ranges, granted_local_size(total))
    }
}

impl Kernel for CompiledKernel {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn start(self: Arc<Self>, launch: Launch, threads: NonZeroUsize) -> Vec<Box<dyn Task>> {
        let work_item = launch.global_offset;
        self.plan(launch, threads.get() as u64)
            .unwrap_or_else(|what| vec![Box::new(Refused(Fault::Trap { work_item, what }))])
    }
}

/// The one task of a launch that cannot start.
pub struct Refused(pub Fault);

impl Task for Refused {
    fn resume(&mut self) -> Result<TaskStatus, Fault> {
        Err(self.0.clone())
    }
}

/// The local memory of a work-group that asks for `size` bytes. Cards give it out in powers of two
/// from 1 KiB, and also halfway between them from 16 KiB. oneMKL's Cholesky uses the surplus.
pub fn granted_local_size(size: u64) -> u64 {
    let power = size.next_power_of_two();
    match size {
        0 => 0,
        1..=0x4000 => power.max(0x400),
        _ => size.next_multiple_of(power / 4),
    }
}

/// How many chunks must stay in one batch.
fn indivisible_chunks(layout: &Layout, grid: &Grid) -> u64 {
    // Work-items that all update the same memory do so once, if they run in lockstep.
    let is_one_repeated_row = grid.group_chunks == 2 && !layout.uses_x();
    let is_whole_group = layout.is_cooperative || is_one_repeated_row;
    if is_whole_group { grid.group_chunks } else { (layout.lanes / LANES) as u64 }
}

fn task_count(code: &Code, grid: &Grid, threads: u64) -> u64 {
    let is_small = grid.chunks.saturating_mul(code.cost) < 2 * FUEL_PER_SLICE as u64;
    if is_small {
        1
    } else {
        threads.min(grid.chunks.div_ceil(indivisible_chunks(&code.layout, grid)))
    }
}

/// The most chunks in a batch: as many as stay in the caches and leave work for every task.
fn batch_chunks(layout: &Layout, grid: &Grid, local_size: u64, tasks: u64) -> usize {
    let unit = indivisible_chunks(layout, grid);
    let bytes_per_chunk = u64::from(layout.sizes.frame) + LANES as u64 * layout.private_size;
    let is_too_many = |chunks: u64| {
        let registers_miss =
            chunks > MIN_CHUNKS && chunks * u64::from(layout.sizes.hot) > REGISTER_BYTES;
        let storage_misses = chunks * bytes_per_chunk > 4 * STORAGE_BYTES
            || chunks * local_size > STORAGE_BYTES * unit;
        let starves_tasks = tasks > 1 && chunks * tasks > grid.chunks;
        let vectors_miss =
            !layout.vectors.slots.is_empty() && chunks * bytes_per_chunk > VECTOR_BYTES;
        registers_miss || vectors_miss || storage_misses || starves_tasks
    };
    let mut chunks = if layout.polls { POLLING_CHUNKS } else { MAX_CHUNKS as u64 };
    while chunks > 1 && is_too_many(chunks) {
        chunks /= 2;
    }
    // A launch is mostly not cooperative, and is then spared the division.
    let whole_units = if unit == 1 { chunks } else { (chunks / unit).max(1) * unit };
    (whole_units.min(grid.chunks) as usize).next_multiple_of(layout.lanes / LANES)
}
