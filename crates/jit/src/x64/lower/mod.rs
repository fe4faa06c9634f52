//! Instruction selection: from vector code to x86 instructions on virtual registers.
//!
//! `Lowering::instruction` dispatches on the kind of an instruction, and the child modules each
//! handle one kind. Whatever none of them handles becomes a sync point, so a new operation of the
//! IR works before this back end knows it.

mod access;
mod collective;
mod float;
mod flow;
mod guard;
mod integer;
mod lockstep;
mod maths;
mod scalar;
mod values;

use std::ops::Range;

use lockstep::Unordered;
use rustc_hash::{FxHashMap, FxHashSet};
use values::Value;
use zemock_ir::Op;
use zemock_ir::analysis::LowBits;
use zemock_ir::chunk::LANES;
use zemock_ir::ops::{Func, Width};
use zemock_ir::vcode::{Class, Kind, VCode, VInst, VReg};

use super::buffer::{CodeBuffer, Item, Label};
use super::operands::{STORAGE, header, state};
use super::simd::{Mask, Vector};
use super::x86::*;
use crate::abi::{
    ID_CHUNK_BYTES, Inputs, OPERAND_BYTES, OPERAND_SLOT_BYTES, RESULT_SLOT, variable_offset,
};
use crate::code::{AccessCheck, Guard, Logged, Request, SlowPath, SyncPoint, Variant};
use crate::facts::{Facts, find_facts, find_lane_bits};

const GENERAL: RegClass = RegClass::General;

/// The code, and the parts of its [`crate::Interface`] that lowering decides.
pub struct Lowered {
    pub buffer: CodeBuffer,
    pub sync_points: Vec<SyncPoint>,
    pub slow_paths: Vec<SlowPath>,
    pub interpreted: Vec<VInst>,
    pub guards: Vec<Guard>,
    pub logged: Vec<Logged>,
    pub zeroed: Range<usize>,
}

struct Lowering<'a> {
    code: &'a VCode,
    /// See [`Request::logged`].
    to_log: &'a [Vec<VInst>],
    inputs: &'a Inputs,
    variant: Variant,
    is_annotating: bool,
    /// These three are by register of the vector code.
    facts: Vec<Facts>,
    lane_bits: Vec<Option<Box<[LowBits]>>>,
    values: Vec<Option<Value>>,
    loaded_arguments: FxHashSet<VReg>,
    /// By their results: the loads that have been made with a neighbour.
    fields: FxHashMap<VReg, access::Field>,
    out: CodeBuffer,
    sync_points: Vec<SyncPoint>,
    slow_paths: Vec<SlowPath>,
    interpreted: Vec<VInst>,
    guards: Vec<Guard>,
    logged: Vec<Logged>,
    /// By register: how many sync points came before it was expanded to all lanes.
    expanded_at: Vec<usize>,
    /// The first virtual register that the present instruction has made.
    first_new: usize,
    /// The end of what a frame holds, apart from spill slots.
    frame_end: usize,
    /// The bits of the lanes that run. There are always some, and none beyond the chunk.
    active: Reg,
    /// Whether other lanes of the chunk may be waiting, with values that moves must preserve.
    others_wait: bool,
    in_loop: bool,
    is_cold: bool,
    /// Whether a barrier may be left to a reduction that follows it.
    merges_barriers: bool,
    /// At the end of each block so far.
    unordered: Vec<Unordered>,
    available: Available,
}

/// What has been computed since the last label or sync point, and need not be again.
#[derive(Clone, Default)]
struct Available {
    /// The addresses of local variables.
    variables: Vec<(usize, Reg)>,
    /// The registers that are in the state's slots for broadcasts.
    broadcasts: Vec<VReg>,
    /// For an index and a step: the active lanes that do not follow the first by that step.
    uneven_lanes: Vec<((VReg, u64), Reg)>,
}

pub fn lower(request: Request) -> Option<Lowered> {
    let lowered = lower_with(request, true)?;
    // Chunks that wait elsewhere first would come to a reduction out of order, which floats show.
    let is_barrier = |sync_point: &SyncPoint| matches!(sync_point, SyncPoint::Barrier);
    let has_group_sum = request.code.instructions().any(flow::is_group_reduction);
    match has_group_sum && !lowered.sync_points[1..].iter().all(is_barrier) {
        true => lower_with(request, false),
        false => Some(lowered),
    }
}

fn lower_with(request: Request, merges_barriers: bool) -> Option<Lowered> {
    let Request { isa, code, logged: to_log, loops, variant, inputs, annotate } = request;
    let (mut out, facts) = (CodeBuffer::new(isa, code.lanes), find_facts(code)?);
    let loads = code.instructions().filter(|inst| matches!(inst.op, Op::Load { .. }));
    let mut lowering = Lowering {
        code,
        to_log,
        inputs,
        variant,
        is_annotating: annotate,
        lane_bits: find_lane_bits(code, &facts),
        loaded_arguments: loads.filter_map(|inst| facts[inst.args[0].index()].argument).collect(),
        facts,
        values: vec![None; code.registers.len()],
        active: out.fresh(GENERAL),
        out,
        sync_points: vec![SyncPoint::Converge],
        slow_paths: Vec::new(),
        interpreted: Vec::new(),
        guards: Vec::new(),
        logged: Vec::new(),
        expanded_at: vec![0; code.registers.len()],
        fields: FxHashMap::default(),
        first_new: 0,
        frame_end: variable_offset(code.local_count),
        others_wait: false,
        in_loop: false,
        is_cold: false,
        merges_barriers,
        unordered: Vec::new(),
        available: Available::default(),
    };
    lowering.start();
    lowering.blocks(loops)?;
    let zeroed = variable_offset(code.local_count)..lowering.frame_end;
    let Lowering { out: buffer, sync_points, slow_paths, interpreted, guards, logged, .. } =
        lowering;
    Some(Lowered { buffer, sync_points, slow_paths, interpreted, guards, logged, zeroed })
}

impl Lowering<'_> {
    /// Loads a chunk's active lanes and its work-item ids.
    fn start(&mut self) {
        self.annotate(|code| format!("start of a chunk of {} lanes", code.lanes));
        self.out.items.push(Item::ChunkNumber);
        let chunk = self.out.copy(GENERAL, RAX);
        self.out
            .push(zero_extend(self.lanes_width()).on(self.active, state!(lanes).indexed(chunk, 2)));
        for &(register, _) in &self.code.work_item_ids {
            let array = STORAGE.at(self.inputs.offset(register));
            let value = if self.code[register].class == Class::PerChunk {
                Value::Scalar(self.out.copy(GENERAL, array.indexed(chunk, 8)))
            } else {
                let offset = self.out.make(GENERAL, |offset| {
                    IMUL_CONSTANT.on(offset, chunk).immediate(ID_CHUNK_BYTES as i32)
                });
                Value::Vector(self.out.load_vector(Width::W64, array.indexed(offset, 1)))
            };
            self.define(register, value);
        }
    }

    /// That of an integer with a bit for each lane.
    fn lanes_width(&self) -> Width {
        Width::of_bytes(self.code.lanes as u64 / 8).unwrap_or(Width::W64)
    }

    fn labels<const N: usize>(&mut self) -> [Label; N] {
        [(); N].map(|()| self.out.label())
    }

    /// Starts on an instruction.
    fn begin(&mut self, inst: &VInst, prefix: &str) {
        self.annotate(|code| format!("{prefix}{}", code.describe(inst)));
        self.first_new = self.out.classes.len();
    }

    /// Says, for a dump, what the code from here on is for.
    fn annotate(&mut self, text: impl FnOnce(&VCode) -> String) {
        if self.is_annotating {
            self.out.items.push(Item::Annotation(self.out.annotations.len()));
            self.out.annotations.push(text(self.code));
        }
    }

    fn instruction(&mut self, inst: &VInst) {
        self.begin(inst, "");
        let value = match inst.kind {
            Kind::Pure(func) => self.pure(inst, func),
            Kind::Move { masked } => {
                return self.lower_move(inst, masked.then_some(Mask::Bits(self.active)));
            }
            Kind::Access(addressing, hint) => return self.access(inst, addressing, hint),
            Kind::Other if inst.op == Op::Fence => return self.out.items.push(Item::Bytes(MFENCE)),
            // A sub-group within one chunk is always together.
            Kind::Other if inst.op == Op::SubGroupBarrier && self.has_small_sub_groups() => return,
            Kind::Other if inst.op == Op::SubGroupBarrier => {
                return self.sync_point(SyncPoint::Converge);
            }
            Kind::Check(_) => return self.log(&self.to_log[inst.offset as usize]),
            Kind::Other | Kind::AtomicSum { .. } => {
                self.atomic(inst).or_else(|| self.collective(inst).map(Value::Vector))
            }
        };
        let value = value.unwrap_or_else(|| self.at_sync_point(inst));
        self.define(inst.result, value);
    }

    /// None if the host has no short way to compute it.
    fn pure(&mut self, inst: &VInst, func: Func) -> Option<Value> {
        let result = inst.result;
        if self.code[result].class == Class::PerChunk
            && !self.facts(result).is_float
            && let Some(scalar) = self.scalar_operation(inst, func)
        {
            return Some(Value::Scalar(scalar));
        }
        self.integer_operation(inst, func).or_else(|| self.float_operation(inst, func))
    }

    fn sync_point(&mut self, sync_point: SyncPoint) {
        self.sync_points.push(sync_point);
        self.available = Default::default();
        self.out.items.push(Item::SyncPoint);
    }

    /// Leaves an instruction to the executor, for the whole batch.
    fn at_sync_point(&mut self, inst: &VInst) -> Value {
        self.pass_operands(inst);
        self.interpreted.push(inst.clone());
        self.sync_point(SyncPoint::Interpret(self.interpreted.len() - 1));
        Value::Vector(self.take_result(inst))
    }

    /// Leaves an instruction to the executor, for this chunk. Its operands must be in their places.
    fn slow_path(&mut self, inst: VInst, check: Option<AccessCheck>) {
        self.out.items.push(Item::Suspend(self.slow_paths.len() as u32));
        self.slow_paths.push(SlowPath { inst: self.interpreted.len(), check });
        self.interpreted.push(inst);
    }

    /// If an active lane is one for which `result` may be wrong, has the executor compute it again.
    fn interpret_if_any(&mut self, lanes: Mask, inst: &VInst, result: Vector) {
        let [slow_path, done] = self.labels();
        let any = self.out.any(lanes);
        self.out.jump_by_zero(any, Cond::NotEqual, slow_path);
        self.cold(slow_path, done, |this| {
            this.jump_by_lanes(lanes, Cond::Equal, done);
            this.pass_operands(inst);
            this.slow_path(inst.clone(), None);
            let exact = this.take_result(inst);
            this.out.assign(result, exact);
        });
        self.out.place(done);
    }

    /// Jumps by whether the active lanes of a mask are none.
    fn jump_by_lanes(&mut self, lanes: Mask, cond: Cond, label: Label) {
        let bits = self.out.bits(lanes);
        self.out.push(TEST.on(bits, self.active));
        self.out.jump_if(cond, label);
    }

    /// The bits of the active lanes that are not in the mask.
    fn active_outside(&mut self, lanes: Mask) -> Reg {
        let bits = self.out.bits(lanes);
        self.out.make(GENERAL, |to| ANDN.on(to, self.active).and(bits))
    }

    /// Jumps if any lane is not active.
    fn jump_unless_whole(&mut self, label: Label) {
        let all = self.out.all_lanes() as i32;
        self.out.push(CMP.of(self.lanes_width()).with_constant().only(self.active).immediate(all));
        self.out.jump_if(Cond::NotEqual, label);
    }

    /// Emits code out of the way, which starts at `label` and then goes to `back`.
    fn cold(&mut self, label: Label, back: Label, body: impl FnOnce(&mut Self)) {
        self.out.items.extend([Item::BeginCold, Item::Label(label)]);
        let was_cold = std::mem::replace(&mut self.is_cold, true);
        body(self);
        self.is_cold = was_cold;
        self.out.items.extend([Item::Jump(None, back), Item::EndCold]);
    }

    /// Tells the executor which lanes of this chunk are active.
    fn publish_lanes(&mut self, lanes: Reg) {
        let chunk = self.out.copy(GENERAL, header!(chunk));
        self.out.push(store(self.lanes_width()).on(lanes, state!(lanes).indexed(chunk, 2)));
    }

    /// One of the operand slots, for each 16 of this chunk's lanes.
    fn operand_slots(&mut self, slot: usize) -> impl Iterator<Item = Mem> + use<> {
        let first = self.out.copy(GENERAL, header!(operand_slots)).at(slot * OPERAND_SLOT_BYTES);
        (0..self.code.lanes / LANES).map(move |chunk| first.plus(chunk * OPERAND_BYTES))
    }

    /// Puts the arguments in the operand slots, and says which lanes are to compute. A value for
    /// the whole chunk is computed in the first lane.
    fn pass_operands(&mut self, inst: &VInst) {
        for (slot, &arg) in inst.args.iter().enumerate().filter(|(_, arg)| **arg != VReg::NONE) {
            let (width, vector) = (self.width(arg), self.vector(arg));
            for (chunk, place) in self.operand_slots(slot).enumerate() {
                self.out.store_parts(width, place, self.out.chunk_of(width, vector, chunk));
            }
        }
        if !inst.ignores_mask {
            let is_per_chunk = self.code[inst.result].class == Class::PerChunk;
            let lanes = if is_per_chunk { self.out.constant(1) } else { self.active };
            self.publish_lanes(lanes);
        }
    }

    /// Loads what the executor has computed.
    fn take_result(&mut self, inst: &VInst) -> Vector {
        let places = Vec::from_iter(self.operand_slots(RESULT_SLOT));
        if self.code[inst.result].class == Class::PerChunk {
            return self.out.load_splat(inst.width, places[0]);
        }
        let chunks =
            Vec::from_iter(places.iter().map(|&it| self.out.load_lanes(inst.width, it, LANES)));
        chunks.iter().flat_map(Vector::parts).copied().collect()
    }
}
