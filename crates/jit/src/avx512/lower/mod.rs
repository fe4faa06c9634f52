//! Instruction selection: from vector code to x86 instructions on virtual registers.
//!
//! `Lowering::instruction` dispatches on the kind of an instruction, and the child modules each
//! handle one kind. Whatever none of them handles becomes a sync point, so a new operation of the
//! IR works before this back end knows it.

mod access;
mod float;
mod flow;
mod guard;
mod integer;
mod scalar;
mod shuffle;

mod values;

use std::ops::Range;

use values::Value;
use zemock_ir::ops::{Func, Width};
use zemock_ir::vcode::{Class, Kind, VCode, VInst, VReg};
use zemock_ir::{GroupScope, Op};

use super::buffer::{CodeBuffer, Item, Label};
use super::operands::{STORAGE, header, operand_slot, state};
use super::x86::*;
use crate::abi::{ID_CHUNK_BYTES, Inputs, RESULT_SLOT, variable_offset};
use crate::code::{AccessCheck, Guard, Request, SlowPath, SyncPoint, Variant};
use crate::facts::{Facts, find_facts};

/// The code, and the parts of its [`crate::Interface`] that lowering decides.
pub struct Lowered {
    pub buffer: CodeBuffer,
    pub sync_points: Vec<SyncPoint>,
    pub slow_paths: Vec<SlowPath>,
    pub interpreted: Vec<VInst>,
    pub guards: Vec<Guard>,
    pub waiting_lanes: Range<usize>,
}

struct Lowering<'a> {
    code: &'a VCode,
    inputs: &'a Inputs,
    variant: Variant,
    is_annotating: bool,
    /// These two are by register of the vector code.
    facts: Vec<Facts>,
    values: Vec<Option<Value>>,
    out: CodeBuffer,
    sync_points: Vec<SyncPoint>,
    slow_paths: Vec<SlowPath>,
    interpreted: Vec<VInst>,
    guards: Vec<Guard>,
    /// By register: how many sync points came before it was expanded to all lanes.
    expanded_at: Vec<usize>,
    /// The mask of the lanes that run. It is never empty.
    active: Reg,
    /// Whether other lanes of the chunk may be waiting, with values that moves must preserve.
    others_wait: bool,
    in_loop: bool,
    /// The addresses of local variables that have been loaded since the last label or sync point.
    variables: Vec<(usize, Reg)>,
}

pub fn lower(Request { code, loops, variant, inputs, annotate }: Request) -> Option<Lowered> {
    let mut out = CodeBuffer::default();
    let mut lowering = Lowering {
        code,
        inputs,
        variant,
        is_annotating: annotate,
        facts: find_facts(code)?,
        values: vec![None; code.registers.len()],
        active: out.fresh(RegClass::Mask),
        out,
        sync_points: vec![SyncPoint::Converge],
        slow_paths: Vec::new(),
        interpreted: Vec::new(),
        guards: Vec::new(),
        expanded_at: vec![0; code.registers.len()],
        others_wait: false,
        in_loop: false,
        variables: Vec::new(),
    };
    lowering.start();
    let waiting_lanes = lowering.blocks(loops, variable_offset(code.local_count))?;
    let Lowering { out: buffer, sync_points, slow_paths, interpreted, guards, .. } = lowering;
    Some(Lowered { buffer, sync_points, slow_paths, interpreted, guards, waiting_lanes })
}

impl Lowering<'_> {
    /// Loads a chunk's active lanes and its work-item ids.
    fn start(&mut self) {
        self.annotate(|_| "start of a chunk".into());
        let chunk = self.out.copy(RegClass::General, header!(chunk));
        self.out.push(KMOV.on(self.active, state!(lanes).indexed(chunk, 2)));
        for &(register, _) in &self.code.work_item_ids {
            let array = STORAGE.at(self.inputs.offset(register));
            let value = if self.code[register].class == Class::PerChunk {
                Value::Scalar(self.out.copy(RegClass::General, array.indexed(chunk, 8)))
            } else {
                let offset = self.out.make(RegClass::General, |offset| {
                    IMUL_CONSTANT.on(offset, chunk).immediate(ID_CHUNK_BYTES as i32)
                });
                Value::Vector(self.load_vector(Width::W64, array.indexed(offset, 1)))
            };
            self.define(register, value);
        }
    }

    /// Says, for a dump, what the code from here on is for.
    fn annotate(&mut self, text: impl FnOnce(&VCode) -> String) {
        if self.is_annotating {
            self.out.items.push(Item::Annotation(self.out.annotations.len()));
            self.out.annotations.push(text(self.code));
        }
    }

    fn instruction(&mut self, inst: &VInst) {
        self.annotate(|code| code.describe(inst));
        match inst.kind {
            Kind::Pure(func) => {
                let value = self.pure(inst, func).unwrap_or_else(|| self.at_sync_point(inst));
                self.define(inst.result, value);
            }
            Kind::Move { masked } => {
                self.expanded_at[inst.result.index()] = self.sync_points.len();
                self.lower_move(inst, masked.then_some(self.active));
            }
            Kind::Access(addressing, hint) => self.access(inst, addressing, hint),
            Kind::Other if inst.op == Op::Fence => self.out.items.push(Item::Bytes(MFENCE)),
            // A sub-group within one chunk is always together.
            Kind::Other if inst.op == Op::SubGroupBarrier && self.has_small_sub_groups() => {}
            Kind::Other if inst.op == Op::SubGroupBarrier => self.sync_point(SyncPoint::Converge),
            Kind::Other
                if inst.op == Op::Shuffle(GroupScope::SubGroup) && self.has_small_sub_groups() =>
            {
                let value = self.shuffle(inst);
                self.define(inst.result, value);
            }
            // A checker takes native code only where it has nothing to look for in these.
            Kind::Check(_) => {}
            Kind::Other | Kind::AtomicSum { .. } => {
                let value = self.at_sync_point(inst);
                self.define(inst.result, value);
            }
        }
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
        self.variables.clear();
        self.out.items.push(Item::SyncPoint);
    }

    /// Leaves an instruction to the executor, for the whole batch.
    fn at_sync_point(&mut self, inst: &VInst) -> Value {
        self.pass_operands(inst);
        self.interpreted.push(inst.clone());
        self.sync_point(SyncPoint::Interpret(self.interpreted.len() - 1));
        self.take_result(inst)
    }

    /// Leaves an instruction to the executor, for this chunk. Its operands must be in their slots.
    fn slow_path(&mut self, inst: VInst, check: Option<AccessCheck>) {
        self.out.items.push(Item::Suspend(self.slow_paths.len() as u32));
        self.slow_paths.push(SlowPath { inst: self.interpreted.len(), check });
        self.interpreted.push(inst);
    }

    /// Emits code out of the way, which starts at `label` and then goes to `back`.
    fn cold(&mut self, label: Label, back: Label, body: impl FnOnce(&mut Self)) {
        self.out.items.extend([Item::BeginCold, Item::Label(label)]);
        body(self);
        self.out.items.extend([Item::Jump(None, back), Item::EndCold]);
    }

    /// Tells the executor which lanes of this chunk are active.
    fn publish_lanes(&mut self, lanes: Reg) {
        let chunk = self.out.copy(RegClass::General, header!(chunk));
        self.out.push(Inst::save(state!(lanes).indexed(chunk, 2), lanes));
    }

    /// Puts the arguments in the operand slots, and says which lanes are to compute. A value for
    /// the whole chunk is computed in the first lane.
    fn pass_operands(&mut self, inst: &VInst) {
        for (slot, &arg) in inst.args.iter().enumerate() {
            if arg != VReg::NONE {
                let vector = self.vector(arg);
                self.store_vector(self.code[arg].width, operand_slot(slot), vector, None);
            }
        }
        if !inst.ignores_mask {
            let is_per_chunk = self.code[inst.result].class == Class::PerChunk;
            let lanes = if is_per_chunk { self.constant_mask(1) } else { self.active };
            self.publish_lanes(lanes);
        }
    }

    /// Loads what the executor has computed.
    fn take_result(&mut self, inst: &VInst) -> Value {
        let (width, place) = (inst.width, operand_slot(RESULT_SLOT));
        match self.code[inst.result].class {
            Class::PerChunk => Value::Vector([self.load_splat(width, place); 2]),
            _ => Value::Vector(self.load_vector(width, place)),
        }
    }
}
