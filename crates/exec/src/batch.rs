//! A batch: the work-items that a thread runs together, with all their storage.
//!
//! The storage is one block of memory: the registers of whichever tier runs, then the local memory
//! of each work-group, the private memory of each work-item, and any constant vectors. A batch is
//! prepared once for a launch, and then started on one range of chunks after another.

use std::ops::Range;

use zemock_ir::ops::Bits;
use zemock_ir::vcode::Uniform;
use zemock_ir::{UNWRITTEN, by_width};

use crate::code::{Body, Code};
use crate::fault::{ExecResult, Fault};
use crate::lanes::{FULL, LANES, Lanes, MAX_CHUNKS, Registers, bits, for_each_isa};
use crate::machine::{BatchContext, BatchStatus, LaunchPlan, Machine, Mapping, Recorder};
use crate::native::Native;
use crate::{interpreter, native, sanitizer};

/// See [`Registers`].
const SPARE_BYTES: usize = 128;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[allow(dead_code)] [u8; 64]);

/// Offsets in the storage of a batch.
pub struct StorageLayout {
    local: usize,
    private: usize,
    constants: usize,
    pub size: usize,
}

impl StorageLayout {
    pub fn of(plan: &LaunchPlan) -> Self {
        let sizes = plan.layout.sizes;
        let local = sizes.uniform as usize + plan.chunks * sizes.frame as usize + SPARE_BYTES;
        let groups = plan.chunks.div_ceil(plan.grid.group_chunks as usize);
        let private = local + groups * plan.local_size as usize;
        let constants = private + plan.chunks * LANES * plan.layout.private_size as usize;
        Self { local, private, constants, size: constants + plan.layout.vectors.constants.len() }
    }
}

#[derive(Default)]
pub struct Batch {
    storage: Vec<CacheLine>,
    /// The lanes that it was last started with.
    everyone: Lanes,
    /// The number of those chunks, if the next batch's ids may be made from theirs.
    regular: Option<usize>,
    /// One of these two is in use, by the tier.
    interpreter: interpreter::LanePositions,
    native: native::ChunkPositions,
    pub context: BatchContext,
}

impl Batch {
    /// Makes this ready for a launch. All later calls must be given the same plan and code.
    pub fn prepare(&mut self, plan: &LaunchPlan, code: &Code) -> ExecResult {
        let StorageLayout { local, private, constants, size } = StorageLayout::of(plan);
        let missing = size.div_ceil(size_of::<CacheLine>()).saturating_sub(self.storage.len());
        if self.storage.try_reserve_exact(missing).is_err() {
            let what = format!("needs {size} bytes for its batch, which the host does not have");
            return Err(Box::new(Fault::Trap { work_item: plan.launch.global_offset, what }));
        }
        self.storage.resize(self.storage.len() + missing, CacheLine([0; 64]));

        let (registers, context) = (self.registers(plan), &mut self.context);
        context.local = registers.base.wrapping_add(local);
        context.private = registers.base.wrapping_add(private);
        context.constants = registers.base.wrapping_add(constants);
        // SAFETY: the storage ends with room for them.
        unsafe {
            context.constants.copy_from(plan.layout.vectors.constants.as_ptr(), size - constants)
        };
        self.regular = None;
        context.mappings.clear();
        context.mappings.resize(plan.layout.sites.len(), Mapping::EMPTY);
        context.groups = [0; MAX_CHUNKS];
        if plan.layout.is_cooperative {
            let groups = context.groups[..plan.chunks].chunks_mut(plan.grid.group_chunks as usize);
            for (chunks, group) in groups.zip(0..) {
                chunks.fill(group);
            }
            context.locals = context.groups.map(|group| u64::from(group) * plan.local_size);
        }

        for &(register, width, uniform) in &plan.layout.uniforms {
            let bits = match uniform {
                Uniform::Constant(bits) => bits,
                Uniform::Input(input) => plan.launch.input(input),
            };
            // SAFETY: the storage now has room for the code's registers.
            unsafe {
                by_width!(width, T => registers.chunk(register, 0).write([T::of(bits); LANES]))
            };
        }
        let mut machine = Machine { registers, plan, context, recorder: None };
        sanitizer::prepare(&mut machine, matches!(code.body, Body::Native(_)));
        let mut first_chunk = Lanes::NONE;
        first_chunk.set(0, FULL);
        // SAFETY: as above.
        unsafe {
            interpreter::run_instructions(&code.prologue, &mut machine, &first_chunk, None)?;
            if let Body::Native(native) = &code.body {
                native.prepare(&mut self.native, &mut machine);
            }
        }
        Ok(())
    }

    /// Lets go of all that belongs to the launch, and returns how many bytes are left for reuse.
    pub fn clear(&mut self) -> usize {
        self.interpreter.clear();
        self.context.regions.clear();
        self.context.checks = None;
        size_of_val(&self.storage[..])
    }

    fn registers(&mut self, plan: &LaunchPlan) -> Registers {
        Registers { base: self.storage.as_mut_ptr().cast(), frame: plan.layout.sizes.frame }
    }
}

/// Gives the local and private variables of some lanes the contents that they start with.
///
/// # Safety
/// The context was prepared for the plan, and the lanes are in its batch.
#[inline(always)]
unsafe fn fill_variables(context: &BatchContext, plan: &LaunchPlan, lanes: &Lanes) {
    let BatchContext { local, private, .. } = *context;
    let stride = plan.layout.private_size as usize;
    // Long vectors follow the variables, and are written before they are read.
    let variables = plan.layout.privates.last().map_or(0, |last| last.end as usize);
    // SAFETY: the storage has these bytes for each group and each lane.
    unsafe {
        let all_groups = private.offset_from_unsigned(local);
        if all_groups > 0 {
            local.write_bytes(plan.launch.local_fill, all_groups);
        }
        for bytes in plan.zeroed_locals() {
            for start in (bytes.start..all_groups).step_by(plan.local_size.max(1) as usize) {
                local.add(start).write_bytes(0, bytes.len());
            }
        }
        for chunk in bits(if variables > 0 { lanes.chunks() } else { 0 }) {
            let first = private.add(chunk * LANES * stride);
            if plan.layout.vectors.slots.is_empty() {
                first.write_bytes(UNWRITTEN, LANES * stride);
            } else {
                bits(lanes.mask(chunk))
                    .for_each(|lane| first.add(lane * stride).write_bytes(UNWRITTEN, variables));
            }
        }
    }
}

for_each_isa! {
    /// Goes on with a batch that was prepared for the plan, or starts it on some chunks of the
    /// launch, no more than it has room for.
    pub fn runner<>(
        batch: &mut Batch,
        plan: &LaunchPlan,
        code: &Code,
        start: Option<Range<u64>>,
        recorder: Option<&mut Recorder>,
        fuel: &mut i64,
    ) -> ExecResult<BatchStatus> {
        let registers = batch.registers(plan);
        let Batch { everyone, regular, interpreter, native: scheduler, context, .. } = batch;
        let is_new = start.is_some();
        // SAFETY: the batch has room for the code's registers, and lanes only come from `fill`.
        unsafe {
            if let Some(Range { start, end }) = start {
                context.first = start;
                let count = (end - start) as usize;
                // The interpreter reuses the registers of ids, but native code leaves them.
                let first = plan.grid.ids(start, 0);
                let (ids, is_regular) = match code.body {
                    Body::Interpreted(_) => (registers, false),
                    Body::Native(_) => (Native::id_registers(registers), plan.grid.is_regular(&first, count)),
                };
                if is_regular && *regular == Some(count) {
                    plan.grid.shift(&plan.layout, ids, &first, count);
                } else {
                    *everyone = plan.grid.fill(&plan.layout, ids, start, count);
                }
                *regular = is_regular.then_some(count);
                fill_variables(context, plan, everyone);
            }
            let mut machine = Machine { registers, plan, context, recorder };
            if is_new && plan.checks.is_some() {
                sanitizer::start_batch(&mut machine, everyone);
            }
            match &code.body {
                Body::Native(native) => native.run(scheduler, &mut machine, everyone, is_new, fuel),
                Body::Interpreted(bytecode) => {
                    if is_new {
                        interpreter.start(everyone);
                    }
                    interpreter.run(bytecode, &mut machine, everyone, fuel)
                }
            }
        }
    }
}
