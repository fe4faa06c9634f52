//! The vectoriser, which selects the vector instructions for each instruction of the IR.
//!
//! It walks the function backwards. So when it comes to a definition it knows in which classes the
//! value is wanted, and it drops the arithmetic that addressing modes have absorbed.

use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};

use super::checks::TableBuilder;
use super::slots::{self, SLOT_ALIGN, Slot};
use super::{
    Addressing, Check, Class, Kind, MemoryOrder, PRIVATE_ALIGN, Site, SiteKind, SpaceHint, Uniform,
    VBlock, VCode, VEdge, VInst, VReg, VRegInfo, VTerminator,
};
use crate::address::{Access, Space};
use crate::analysis::{
    Geometry, LaneMode, Loops, LowBits, Polling, Shape, Shapes, polling_loops, read_aheads,
};
use crate::chunk::LANES;
use crate::function::{Block, Edge, Function, Line, Terminator, TooLarge, Value};
use crate::op::{AtomicOp, GroupScope, Input, Op, Scope};
use crate::ops::{Func, Width};
use crate::vector::{Type, VectorKind, VectorOp};

const MAX_PRIVATE_SIZE: u64 = 1 << 21;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// The code gets [`Check`]s and their tables.
    Check,
}

/// Vectorises an optimised function for `mode`, or for [`LaneMode::Independent`] if it needs that.
pub fn build(
    f: &Function,
    loops: &Loops,
    mode: LaneMode,
    purpose: Purpose,
) -> Result<VCode, TooLarge> {
    build_for(f, loops, mode, purpose, None)
}

/// The same for launches of which more is known.
pub fn build_for(
    f: &Function,
    loops: &Loops,
    mode: LaneMode,
    purpose: Purpose,
    geometry: Option<Geometry>,
) -> Result<VCode, TooLarge> {
    let polling = polling_loops(f, loops)?;
    let polls = polling.iter().any(|&it| it != Polling::No);
    let mode = if polls { LaneMode::Independent } else { mode };
    let shapes = Shapes::for_geometry(f, loops, mode, geometry)?;
    let low_bits = LowBits::exactly(0);
    let none =
        VRegInfo { class: Class::Uniform, width: Width::W8, crosses_blocks: false, low_bits };
    let code = VCode {
        mode: shapes.mode,
        lanes: geometry.map_or(LANES, |geometry| geometry.lanes as usize),
        blocks: Vec::new(),
        registers: vec![none],
        uniforms: Vec::new(),
        prologue: Vec::new(),
        work_item_ids: Vec::new(),
        sites: Vec::new(),
        local_count: f.locals.len(),
        privates: Vec::new(),
        private_size: 0,
        vectors: Default::default(),
        is_cooperative: !f.locals.is_empty(),
        polls,
        checks: None,
    };
    let checks = (purpose == Purpose::Check)
        .then(|| TableBuilder::new(f, loops, &shapes.provenance))
        .transpose()?;
    let mut builder = Builder {
        f,
        loops,
        shapes,
        polling,
        read_aheads: read_aheads(f, loops),
        slots: slots::Allocation::new(f, loops)?,
        code,
        checks,
        constants: FxHashMap::default(),
        registers: vec![ValueRegisters::default(); f.value_count()],
        broadcast_ids: Vec::new(),
        insts: Vec::new(),
        rank: 0,
    };
    for (rank, &block) in loops.order.iter().enumerate().rev() {
        builder.rank = rank;
        builder.block(block);
    }
    let mut code = builder.code;
    code.blocks.reverse();
    code.prologue.reverse();
    code.checks = builder.checks.map(|checks| {
        checks.finish(is_plain(&code), code.instructions().any(VInst::orders_sub_group))
    });
    if !code.vectors.slots.is_empty() {
        code.vectors.start = code.private_size.next_multiple_of(SLOT_ALIGN);
        code.vectors.constants = builder.slots.constants;
        // An odd number of lines spreads the work-items' slots over all sets of the cache.
        code.private_size = (code.vectors.start + builder.slots.size) | SLOT_ALIGN;
    }
    if polls {
        // Lanes that went round a loop ahead of a suspended member of their sub-group would be
        // first in the order, and would meet without it. So they wait for it at the latch.
        for each in &loops.all {
            f.charge(each.blocks.len())?;
            let blocks = &mut code.blocks[each.blocks.clone()];
            blocks[blocks.len() - 1].is_convergent = blocks.iter().any(|block| block.is_convergent);
        }
    }
    if code.private_size > MAX_PRIVATE_SIZE {
        return Err(TooLarge { what: "a work-item's private memory", limit: MAX_PRIVATE_SIZE });
    }
    Ok(code)
}

/// See [`super::CheckTables::is_plain`].
fn is_plain(code: &VCode) -> bool {
    let is_simple = |inst: &VInst| {
        use Op::*;
        inst.kind != Kind::Other
            || matches!(inst.op, Atomic(_) | Fence | SubGroupBarrier | Clock)
            || matches!(inst.op, Shuffle(_) | Broadcast { .. } | Scan(..))
    };
    code.privates.is_empty()
        && code.instructions().all(is_simple)
        && code.uniforms.iter().all(|(_, it)| !matches!(it, Uniform::Input(Input::Unwritten)))
}

/// The registers that the uses of a value have asked for so far.
#[derive(Clone, Copy, Default)]
struct ValueRegisters {
    /// In the class of the value's own shape.
    own: Option<VReg>,
    /// A copy with a value for each lane, made right after the definition.
    per_lane: Option<VReg>,
    /// Whether that copy must preserve inactive lanes, which have left a loop with their values.
    is_masked: bool,
}

struct Builder<'a> {
    f: &'a Function,
    loops: &'a Loops,
    shapes: Shapes<'a>,
    /// By loop.
    polling: Vec<Polling>,
    read_aheads: FxHashSet<Value>,
    slots: slots::Allocation,
    code: VCode,
    checks: Option<TableBuilder<'a>>,
    /// The constants that the IR does not have.
    constants: FxHashMap<(Width, u64), VReg>,
    /// By value.
    registers: Vec<ValueRegisters>,
    /// The work-item ids that are wanted for each lane. The entry block broadcasts them.
    broadcast_ids: Vec<Value>,
    /// The instructions of the current block, last first, and its rank.
    insts: Vec<VInst>,
    rank: usize,
}

fn new_inst(kind: Kind, op: Op, width: Width, line: Line) -> VInst {
    let (result, args) = (VReg::NONE, [VReg::NONE; 3]);
    VInst {
        kind,
        result,
        args,
        stride: 0,
        offset: 0,
        site: 0,
        ignores_mask: false,
        op,
        width,
        line,
    }
}

impl Builder<'_> {
    fn new_register(&mut self, class: Class, width: Width, crosses_blocks: bool) -> VReg {
        let low_bits = LowBits::UNKNOWN;
        self.code.registers.push(VRegInfo { class, width, crosses_blocks, low_bits });
        VReg(self.code.registers.len() as u32 - 1)
    }

    fn constant(&mut self, width: Width, bits: u64) -> VReg {
        if let Some(&register) = self.constants.get(&(width, bits)) {
            return register;
        }
        let register = self.new_register(Class::Uniform, width, false);
        self.code.uniforms.push((register, Uniform::Constant(bits)));
        self.constants.insert((width, bits), register);
        register
    }

    /// The register that holds a value in the class of its own shape.
    fn own(&mut self, value: Value) -> VReg {
        if let Some(register) = self.registers[value.index()].own {
            return register;
        }
        let (op, width) = (self.f[value].op, self.f[value].width);
        let class = match self.shapes.of(value) {
            Shape::Uniform => Class::Uniform,
            Shape::Strided { .. } => Class::PerChunk,
            Shape::Varying => Class::PerLane,
        };
        let register = self.new_register(class, width, matches!(op, Op::Param | Op::WorkItemId(_)));
        self.registers[value.index()].own = Some(register);
        let code = &mut self.code;
        code.registers[register.index()].low_bits = self.shapes.low_bits(value);
        match self.shapes.constant(value).map_or(op, Op::Const) {
            Op::Const(bits) => code.uniforms.push((register, Uniform::Constant(bits))),
            Op::Input(input) => code.uniforms.push((register, Uniform::Input(input))),
            Op::WorkItemId(id) => code.work_item_ids.push((register, id)),
            Op::Private { size } => {
                let address = Space::Private.address(code.privates.len());
                code.uniforms.push((register, Uniform::Constant(address)));
                code.privates.push(code.private_size..code.private_size + size);
                code.private_size += size.next_multiple_of(PRIVATE_ALIGN);
            }
            _ => {}
        }
        register
    }

    /// A register from which each lane can read a value, as the block at `rank` needs it.
    fn per_lane_at(&mut self, value: Value, rank: usize) -> VReg {
        let (op, escapes) = (self.f[value].op, self.shapes.escapes(value, rank));
        let is_ready = match self.shapes.of(value) {
            Shape::Uniform => true,
            Shape::Strided { .. } => false,
            // Only masked moves write a parameter, so it survives in inactive lanes.
            Shape::Varying => !escapes || matches!(op, Op::Param | Op::WorkItemId(_)),
        };
        if is_ready {
            return self.own(value);
        }
        self.registers[value.index()].is_masked |= escapes;
        if let Some(copy) = self.registers[value.index()].per_lane {
            return copy;
        }
        if let Op::WorkItemId(_) = op {
            self.broadcast_ids.push(value);
        }
        let copy = self.new_register(Class::PerLane, self.f[value].width, true);
        *self.registers[value.index()].per_lane.insert(copy)
    }

    fn per_lane(&mut self, value: Value) -> VReg {
        self.per_lane_at(value, self.rank)
    }

    /// An instruction that stands for `value`.
    fn inst(&self, value: Value, kind: Kind, result: VReg, args: &[VReg]) -> VInst {
        let source = &self.f[value];
        let mut inst = VInst { result, ..new_inst(kind, source.op, source.width, source.line) };
        inst.args[..args.len()].copy_from_slice(args);
        inst
    }

    fn masked_move(&self, value: Value, to: VReg, from: VReg, stride: u64) -> VInst {
        VInst { stride, ..self.inst(value, Kind::Move { masked: true }, to, &[from]) }
    }

    fn block(&mut self, block: Block) {
        let data = &self.f[block];
        let [first, second] = self.edges(data.terminator.edges());
        let terminator = match data.terminator {
            Terminator::Trap(code) => VTerminator::Trap(code),
            Terminator::Return | Terminator::Jump(_) => VTerminator::Jump(first),
            Terminator::Barrier { ordering, line, .. } => {
                self.code.is_cooperative = true;
                self.host_fence(ordering[0], line);
                self.check_order(Check::Barrier(GroupScope::Group), &ordering, line);
                VTerminator::Barrier(first, line)
            }
            Terminator::Branch(condition, _) => {
                let is_divergent = self.shapes.at(condition, self.rank).stride() != Some(0);
                let line = self.f[condition].line;
                let condition =
                    if is_divergent { self.per_lane(condition) } else { self.own(condition) };
                self.check(Check::Branch, condition, line, MemoryOrder::default());
                VTerminator::Branch { condition, is_divergent, edges: [first, second] }
            }
        };
        let mut is_convergent = false;
        for &value in data.insts.iter().rev() {
            is_convergent |= self.instruction(value);
        }
        for &param in &data.params {
            self.copy_to_lanes(param);
        }
        if block == Block::ENTRY {
            for id in take(&mut self.broadcast_ids) {
                self.copy_to_lanes(id);
            }
        }
        self.code.is_cooperative |= is_convergent;
        let mut insts = take(&mut self.insts);
        insts.reverse();
        self.code.blocks.push(VBlock { insts, terminator, is_convergent });
    }

    /// The edges of the current block. Those that it does not have end the work-item.
    fn edges(&mut self, edges: &[Edge]) -> [VEdge; 2] {
        let mut built = <[VEdge; 2]>::default();
        // This comes first, since it asks which parameters the code after the loop wants.
        for (built, edge) in built.iter_mut().zip(edges) {
            built.in_place = self.updatable_in_place(edge, edges.len() == 1);
        }
        for (built, edge) in built.iter_mut().zip(edges) {
            if !self.f[edge.target].only_returns() {
                let target = self.loops.rank(edge.target);
                let is_back_edge = target <= self.rank;
                built.target = Some(target);
                built.moves = self.moves(edge, target);
                built.polling = if is_back_edge { self.polling_at(target) } else { Polling::No };
            }
        }
        built
    }

    /// A loop within a spin loop counts as one, but not a loop within one that only may be.
    fn polling_at(&self, rank: usize) -> Polling {
        let around = || self.loops.around(rank).map(|index| self.polling[index]);
        around().find(|&it| it == Polling::Yes).or(around().next()).unwrap_or_default()
    }

    /// The parameters of a loop whose next values may overwrite them in all lanes, for all that
    /// the code after the loop cares.
    fn updatable_in_place(&mut self, edge: &Edge, is_only_edge: bool) -> Vec<VReg> {
        let header = self.loops.rank(edge.target);
        if header > self.rank || self.shapes.mode == LaneMode::Independent {
            return Vec::new();
        }
        // Lanes that have left this loop, or one around it, may still need what they had.
        let is_divergent = self.loops.around(header).any(|index| self.shapes.is_divergent(index));
        let mut params = self.f[edge.target].params.clone();
        params.retain(|param| {
            let is_used_later = self.registers[param.index()].own.is_some();
            let is_in_lockstep = self.shapes.of(*param) != Shape::Varying || !is_divergent;
            !self.slots.is_vector(*param) && (!is_used_later || (is_only_edge && is_in_lockstep))
        });
        params.into_iter().map(|param| self.own(param)).collect()
    }

    /// The moves that pass an edge's arguments to the block at rank `target`.
    fn moves(&mut self, edge: &Edge, target: usize) -> Vec<VInst> {
        let rank = if self.shapes.mode == LaneMode::Independent { self.rank } else { target };
        let mut moves = Vec::new();
        for (&param, &arg) in self.f[edge.target].params.iter().zip(&edge.args) {
            if self.slots.is_vector(param) {
                continue;
            }
            let stride = self.shapes.at(arg, rank).stride();
            let from = if stride.is_some() { self.own(arg) } else { self.per_lane_at(arg, rank) };
            let to = self.own(param);
            if to != from {
                moves.push(self.masked_move(param, to, from, stride.unwrap_or(0)));
            }
        }
        // The moves are parallel, so a source that is also a target is saved first.
        let targets: FxHashSet<VReg> = moves.iter().map(|inst| inst.result).collect();
        let mut saves = Vec::new();
        for inst in moves.iter_mut().filter(|inst| targets.contains(&inst.args[0])) {
            let VRegInfo { class, width, .. } = self.code[inst.args[0]];
            let saved = self.new_register(class, width, false);
            saves.push(VInst { result: saved, stride: 0, ..inst.clone() });
            inst.args[0] = saved;
        }
        saves.extend(moves);
        for (op, [to, from]) in self.slots.copies(self.f, edge) {
            saves.push(self.vector_inst(op, [to, from, Slot::ZEROS, Slot::ZEROS], None));
        }
        saves
    }

    /// Makes the copy of a value for each lane, if a use has asked for one.
    fn copy_to_lanes(&mut self, value: Value) {
        let ValueRegisters { per_lane: Some(copy), is_masked, .. } = self.registers[value.index()]
        else {
            return;
        };
        let (own, stride) = (self.own(value), self.shapes.of(value).stride().unwrap_or(0));
        let inst = self.inst(value, Kind::Move { masked: is_masked }, copy, &[own]);
        self.insts.push(VInst { stride, ..inst });
    }

    /// Returns whether the instruction needs its sub-group or group to be together.
    fn instruction(&mut self, value: Value) -> bool {
        let inst = &self.f[value];
        if let Op::Load { .. } = inst.op
            && let ValueRegisters { own: None, per_lane: Some(copy), is_masked: false } =
                self.registers[value.index()]
        {
            // A load that is only wanted for each lane can broadcast its value itself.
            self.access(value, copy);
            return false;
        }
        self.copy_to_lanes(value);
        let is_used = self.registers[value.index()].own.is_some();
        if !is_used && !inst.op.has_effect() && !self.slots.is_vector(value) {
            return false;
        }
        match inst.op {
            Op::Const(_) | Op::Input(_) | Op::WorkItemId(_) | Op::Param | Op::Private { .. } => {}
            Op::Pure(func) => self.pure(value, func),
            Op::Vector(op) => self.vector(value, op),
            Op::Store { .. } => self.access(value, VReg::NONE),
            Op::Load { .. } => {
                let result = self.own(value);
                self.access(value, result);
            }
            Op::Fence => {
                self.host_fence(inst.args[0], inst.line);
                self.check_order(Check::Fence, &inst.args, inst.line);
            }
            Op::SubGroupBarrier => {
                self.check_order(Check::Barrier(GroupScope::SubGroup), &inst.args, inst.line);
                if self.f.as_constant(inst.args[0]) == Some(Scope::Invocation as u64)
                    && self.f.as_constant(inst.args[1]) == Some(0)
                {
                    return self.checks.is_some();
                }
                self.on_lanes(value, Kind::Other, &[]);
                self.host_fence(inst.args[0], inst.line);
            }
            Op::Copy { .. } => {
                self.on_lanes(
                    value,
                    Kind::Other,
                    &[Access::Read, Access::Write].map(SiteKind::Plain),
                );
            }
            Op::Atomic(atomic) => {
                let is_sum = atomic == AtomicOp::Update(Func::Add) && !is_used;
                let kind = if is_sum {
                    Kind::AtomicSum { is_last: self.is_at_end() }
                } else {
                    Kind::Other
                };
                let site =
                    SiteKind::Synchronising { reads: is_used, writes: atomic != AtomicOp::Load };
                self.on_lanes(value, kind, &[site]);
                self.code.is_cooperative |=
                    self.checks.as_ref().is_some_and(TableBuilder::depends_on_groups);
            }
            Op::MatrixProduct(_) => self.on_lanes(value, Kind::Other, &[SiteKind::Other; 3]),
            Op::BlockAccess(block) => {
                let sites = [SiteKind::Plain(block.access), SiteKind::Other, SiteKind::Other];
                self.on_lanes(value, Kind::Other, &sites);
            }
            Op::Clock | Op::Shuffle(_) | Op::Broadcast { .. } | Op::Scan(..) => {
                self.on_lanes(value, Kind::Other, &[])
            }
            // One site is for the operand block, and one for the texels or strings.
            Op::Image(_) | Op::Print(_) => self.on_lanes(value, Kind::Other, &[SiteKind::Other; 2]),
        }
        inst.op.execution_scope().is_some()
    }

    /// An instruction that takes a value for each lane in all its arguments.
    fn on_lanes(&mut self, value: Value, kind: Kind, sites: &[SiteKind]) {
        let f = self.f;
        let args: Vec<VReg> = f[value].data_args().iter().map(|&arg| self.per_lane(arg)).collect();
        let (result, site) = (self.own(value), self.add_sites(value, sites));
        self.insts.push(VInst { site, ..self.inst(value, kind, result, &args) });
    }

    fn vector_inst(&mut self, op: VectorOp, slots: [Slot; 4], line: Line) -> VInst {
        let offset = self.code.vectors.slots.len() as u64;
        self.code.vectors.slots.push(slots);
        VInst { offset, ..new_inst(Kind::Other, Op::Vector(op), op.element, line) }
    }

    /// An operation on long vectors. Only its scalars are in registers.
    fn vector(&mut self, value: Value, op: VectorOp) {
        if let VectorKind::Constant(_) = op.kind {
            return;
        }
        let source = &self.f[value];
        let (mut slots, mut args) = ([self.slots.slot(value); 4], [VReg::NONE; 3]);
        for (position, (&arg, ty)) in source.args.iter().zip(op.operands()).enumerate() {
            match ty {
                Type::Scalar(_) => args[position] = self.per_lane(arg),
                Type::Vector(..) => slots[1 + position] = self.slots.slot(arg),
            }
        }
        let divides = op.function().is_some_and(|(func, _)| func.divides_integers());
        let kind = op.access().map(SiteKind::Plain).or(divides.then_some(SiteKind::Other));
        let is_scalar = matches!(op.result(), Some(Type::Scalar(_)));
        let result = if is_scalar { self.own(value) } else { VReg::NONE };
        let site = self.add_sites(value, kind.as_slice());
        let inst = self.vector_inst(op, slots, source.line);
        self.insts.push(VInst { result, args, site, ..inst });
    }

    /// A fence of the host, if a memory scope needs one.
    fn host_fence(&mut self, scope: Value, line: Line) {
        if self.f.may_span_groups(scope) {
            self.insts.push(new_inst(Kind::Other, Op::Fence, Width::W8, line));
        }
    }

    /// An instruction for a checker, if there is one. It has a site of its own.
    fn check(&mut self, check: Check, operand: VReg, line: Line, order: MemoryOrder) {
        let Some(checks) = &mut self.checks else { return };
        checks.add_check(line, order);
        let (site, kind) = (self.code.sites.len(), SiteKind::Other);
        self.code.sites.push(Site { line, kind, is_local: false, is_read_ahead: false });
        let inst = new_inst(Kind::Check(check), Op::Fence, self.code[operand].width, line);
        self.insts.push(VInst { site, args: [operand, VReg::NONE, VReg::NONE], ..inst });
    }

    fn check_order(&mut self, check: Check, ordering: &[Value], line: Line) {
        self.code.is_cooperative |= self.checks.is_some();
        self.check(check, VReg::NONE, line, MemoryOrder::of_fence(self.f, ordering));
    }

    /// Gives an instruction a site of each kind, and returns the first.
    fn add_sites(&mut self, value: Value, kinds: &[SiteKind]) -> usize {
        let (inst, first) = (&self.f[value], self.code.sites.len());
        for &kind in kinds {
            let is_source =
                matches!((inst.op, kind), (Op::Copy { .. }, SiteKind::Plain(Access::Read)));
            let is_local = self.shapes.provenance.is_local(inst.args[usize::from(is_source)]);
            let is_read_ahead = self.read_aheads.contains(&value);
            self.code.sites.push(Site { line: inst.line, kind, is_local, is_read_ahead });
            if let Some(checks) = &mut self.checks {
                let access = if let SiteKind::Plain(access) = kind { Some(access) } else { None };
                checks.add_access(value, access, self.rank);
            }
        }
        first
    }

    /// Whether a work-item does nothing after the current instruction, and none waits for it.
    fn is_at_end(&self) -> bool {
        let returns = match &self.f[self.loops.order[self.rank]].terminator {
            Terminator::Jump(edge) => self.f[edge.target].only_returns(),
            other => matches!(other, Terminator::Return),
        };
        returns && self.insts.is_empty() && !self.code.polls
    }

    fn pure(&mut self, value: Value, mut func: Func) {
        let (inst, shape) = (&self.f[value], self.shapes.of(value));
        let operand = if shape == Shape::Varying { Self::per_lane } else { Self::own };
        let args: Vec<VReg> = match self.f.as_with_constant(value, Func::Mul) {
            // The IR keeps shifts as products, for the sake of strides. Shifts are quicker.
            Some((left, factor)) if factor.is_power_of_two() => {
                func = Func::Shl;
                vec![operand(self, left), self.constant(inst.width, factor.ilog2().into())]
            }
            _ => inst.args.iter().map(|&arg| operand(self, arg)).collect(),
        };
        let Some(definition) = self.f.definition(func, inst.width, &inst.args) else { return };
        let result = self.own(value);
        let inst = self.inst(value, Kind::Pure(func), result, &args);
        let insts = if shape == Shape::Uniform { &mut self.code.prologue } else { &mut self.insts };
        insts.push(VInst { ignores_mask: definition.has_chunk_form, ..inst });
        // A uniform division is made in the prologue, whether or not any work-item comes to it.
        if self.checks.is_some()
            && func.divides_integers()
            && let [_, divisor] = self.f[value].args[..]
            && self.f.as_constant(divisor).is_none_or(|it| it == 0)
        {
            let divisor = self.per_lane(divisor);
            self.check(Check::Divisor, divisor, self.f[value].line, MemoryOrder::default());
        }
    }

    /// A load into `result`, or a store.
    fn access(&mut self, value: Value, result: VReg) {
        let (f, inst) = (self.f, &self.f[value]);
        let (address, offset) = f.split_offset(inst.args[0]);
        let (addressing, stride, base, index) = match self.shapes.at(address, self.rank).stride() {
            Some(stride) => {
                let addressing = match (self.shapes.of(value), self.code[result].class) {
                    (Shape::Strided { .. }, Class::PerChunk) => Addressing::Scalar,
                    (Shape::Strided { .. }, _) => Addressing::Broadcast,
                    _ => Addressing::Strided,
                };
                (addressing, stride, self.own(address), VReg::NONE)
            }
            None => self.indexed(address),
        };
        let stored = inst.args.get(1).map_or(VReg::NONE, |&stored| self.per_lane(stored));
        let is_store = matches!(inst.op, Op::Store { .. });
        let site = match inst.op {
            Op::Load { volatile: true, .. } | Op::Store { volatile: true, .. } => {
                SiteKind::Synchronising { reads: !is_store, writes: is_store }
            }
            _ => SiteKind::Plain(if is_store { Access::Write } else { Access::Read }),
        };
        let hint = match f.base_object(address) {
            Some(Op::Input(_)) => SpaceHint::Global,
            Some(Op::Private { .. }) => SpaceHint::Private,
            _ => SpaceHint::Any,
        };
        let site = self.add_sites(value, &[site]);
        let inst = self.inst(value, Kind::Access(addressing, hint), result, &[base, index, stored]);
        self.insts.push(VInst { stride, offset, site, ..inst });
    }

    /// Matches `base + (index << shift)` in a varying address. Returns the addressing mode, the
    /// shift, the base and the index.
    fn indexed(&mut self, address: Value) -> (Addressing, u64, VReg, VReg) {
        let f = self.f;
        let is_chunk_uniform = |value| self.shapes.at(value, self.rank).stride() == Some(0);
        let (base, scaled) = match f.as_pure(address, Func::Add) {
            Some([base, scaled]) if is_chunk_uniform(base) => (self.own(base), scaled),
            Some([scaled, base]) if is_chunk_uniform(base) => (self.own(base), scaled),
            _ => (self.constant(Width::W64, 0), address),
        };
        let (index, shift) = match f.as_with_constant(scaled, Func::Mul) {
            Some((index, factor)) if factor.is_power_of_two() => (index, factor.ilog2()),
            _ => (scaled, 0),
        };
        let extended = |func| f.as_pure(index, func).filter(|&[low]| f[low].width == Width::W32);
        let (addressing, index) = match (extended(Func::SignExtend), extended(Func::Resize)) {
            (Some([low]), _) => (Addressing::Signed32, low),
            (_, Some([low])) => (Addressing::Unsigned32, low),
            _ => (Addressing::Index64, index),
        };
        (addressing, shift.into(), base, self.per_lane(index))
    }
}
