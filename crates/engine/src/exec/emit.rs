//! Chooses the steps for each instruction. It goes backwards, so it knows in which forms a value
//! is wanted when it comes to the definition, and drops those that addressing has absorbed.

use std::mem::take;

use super::access::{self, Addressing};
use super::allocate::{Class, Draft, DraftBlock, Virtual};
use super::code::{Action, Exit, Kind, Preset, Role, Site, Spaces, Step, Way};
use super::stray::PRIVATE_ALIGN;
use super::{atomic, collective, image, moves, report, tally};
use crate::ir::{
    Atomic, Block, Edge, End, Function, Loops, Mode, Op, Shape, Shapes, TooLarge, Value,
};
use crate::lanes::{Isa, Operands, Register};
use crate::ops::{Func, Width};
use crate::{Access, Space};

const MAX_PRIVATE_SIZE: u64 = 1 << 21;

pub fn draft(f: &Function, loops: &Loops, mode: Mode, isa: Isa) -> Result<Draft, TooLarge> {
    let polling = loops.polling(f)?;
    let polls = polling.contains(&true);
    let shapes = Shapes::new(f, loops, if polls { Mode::Independent } else { mode })?;
    let mut emitter = Emitter {
        f,
        loops,
        isa,
        polling,
        draft: Draft::new(shapes.mode),
        shapes,
        forms: vec![Forms::default(); f.value_count()],
        floating: Vec::new(),
        steps: Vec::new(),
        rank: 0,
    };
    for (rank, &block) in loops.order.iter().enumerate().rev() {
        emitter.rank = rank;
        emitter.block(block);
    }
    let mut draft = emitter.draft;
    draft.blocks.reverse();
    // Lanes that went round a loop ahead of a mate that polls would be first in the order, and would
    // meet without it.
    for each in loops.all.iter().filter(|_| polls) {
        f.spend(each.blocks.len())?;
        let blocks = &mut draft.blocks[each.blocks.clone()];
        blocks[blocks.len() - 1].0.convergent = blocks.iter().any(|block| block.0.convergent);
    }
    draft.code.prologue.reverse();
    draft.code.polls = polls;
    draft.code.grouped |= !f.locals.is_empty();
    if draft.code.private_size > MAX_PRIVATE_SIZE {
        return Err(TooLarge { what: "a work-item's private memory", limit: MAX_PRIVATE_SIZE });
    }
    Ok(draft)
}

/// The registers of a value.
#[derive(Clone, Copy, Default)]
struct Forms {
    /// In the value's own shape.
    own: Option<Register>,
    /// A copy with a value for each lane, made right after the definition.
    copy: Option<Register>,
    /// Whether the copy must leave alone the lanes that are not active.
    escapes: bool,
}

struct Emitter<'a> {
    f: &'a Function,
    loops: &'a Loops,
    shapes: Shapes<'a>,
    isa: Isa,
    polling: Vec<bool>,
    draft: Draft,
    forms: Vec<Forms>,
    /// The positions that are wanted, which belong to no block.
    floating: Vec<Value>,
    /// Those of the current block, last first.
    steps: Vec<Step>,
    rank: usize,
}

fn class(shape: Shape) -> Class {
    match shape {
        Shape::Uniform => Class::Uniform,
        Shape::Row { .. } => Class::Row,
        Shape::Lane => Class::Lane,
    }
}

impl Emitter<'_> {
    fn own(&mut self, value: Value) -> Register {
        if let Some(register) = self.forms[value.index()].own {
            return register;
        }
        let (op, width) = (self.f[value].op, self.f[value].width);
        let kept = matches!(op, Op::Param | Op::Position(_));
        let register = self.draft.register(class(self.shapes.of(value)), width, kept);
        self.forms[value.index()].own = Some(register);
        let code = &mut self.draft.code;
        match op {
            Op::Const(bits) => code.presets.push((register, width, Preset::Constant(bits))),
            Op::Input(input) => code.presets.push((register, width, Preset::Input(input))),
            Op::Position(position) => code.positions.push((register, position)),
            Op::Private { size } => {
                let address = Space::Private.address(code.privates.len());
                code.presets.push((register, width, Preset::Constant(address)));
                code.privates.push(code.private_size..code.private_size + size);
                code.private_size += size.next_multiple_of(PRIVATE_ALIGN);
            }
            _ => {}
        }
        register
    }

    /// A register with a value for each lane, as the block at `rank` needs it.
    fn lanes_at(&mut self, value: Value, rank: usize) -> Register {
        let (op, escapes) = (self.f[value].op, self.shapes.escapes(value, rank));
        match self.shapes.of(value) {
            Shape::Uniform => return self.own(value),
            // Only moves write a parameter, and they spare the lanes that are not active.
            Shape::Lane if !escapes || matches!(op, Op::Param | Op::Position(_)) => {
                return self.own(value);
            }
            _ => {}
        }
        let forms = &mut self.forms[value.index()];
        forms.escapes |= escapes;
        *forms.copy.get_or_insert_with(|| {
            if let Op::Position(_) = op {
                self.floating.push(value);
            }
            self.draft.register(Class::Lane, self.f[value].width, true)
        })
    }

    fn lanes(&mut self, value: Value) -> Register {
        self.lanes_at(value, self.rank)
    }

    fn step(&self, value: Value, action: Action, result: Register, args: &[Register]) -> Step {
        let inst = &self.f[value];
        let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or_default());
        Step {
            action,
            kind: Kind::Other,
            operands: Operands { result, args },
            stride: 0,
            offset: 0,
            site: 0,
            scalar: |_, value, _| value,
            vector: None,
            params: [None; 3],
            op: inst.op,
            width: inst.width,
            line: inst.line,
        }
    }

    /// A step that gives the active lanes of `to` the value that `from` holds in some shape.
    fn transfer(&self, value: Value, to: Register, from: Register, stride: u64) -> Step {
        let (width, isa) = (self.f[value].width, self.isa);
        let handler = match (self.draft[to].class, self.draft[from].class) {
            (Class::Row, _) => moves::rows(width, isa),
            (_, Class::Row) => moves::spread(width, isa, true),
            _ => moves::lanes(width, isa),
        };
        Step {
            stride,
            kind: Kind::Move { spares: true },
            ..self.step(value, Action::Call(handler), to, &[from])
        }
    }

    fn block(&mut self, block: Block) {
        let data = &self.f[block];
        let mut draft = DraftBlock::default();
        let ways = self.ways(block, &mut draft);
        let exit = match (&data.end, ways) {
            (End::Trap(what), _) => Exit::Trap(what),
            (&End::Branch(condition, _), ways) => {
                let per_lane = self.shapes.at(condition, self.rank).stride() != Some(0);
                let condition = if per_lane { self.lanes(condition) } else { self.own(condition) };
                Exit::Branch { condition, per_lane, ways }
            }
            (&End::Barrier(_, line), [way, _]) => {
                self.draft.code.grouped = true;
                Exit::Barrier(way, line)
            }
            (_, [way, _]) => Exit::Jump(way),
        };
        for &value in data.insts.iter().rev() {
            draft.convergent |= self.instruction(value);
        }
        data.params.iter().for_each(|&param| self.copy_to_lanes(param));
        if block == Block::ENTRY {
            take(&mut self.floating).into_iter().for_each(|value| self.copy_to_lanes(value));
        }
        self.draft.code.grouped |= draft.convergent;
        draft.steps = take(&mut self.steps);
        draft.steps.reverse();
        self.draft.blocks.push((draft, exit));
    }

    fn ways(&mut self, block: Block, draft: &mut DraftBlock) -> [Way; 2] {
        let edges = self.f[block].end.edges();
        for (index, edge) in edges.iter().enumerate() {
            draft.in_place[index] = self.updatable_in_place(edge, edges.len() == 1);
        }
        std::array::from_fn(|index| {
            let Some(edge) = edges.get(index).filter(|edge| !self.f[edge.target].only_returns())
            else {
                return Way { moves: 0..0, target: None, polls: false };
            };
            let target = self.loops.rank(edge.target);
            draft.moves[index] = self.moves(edge, target);
            let mut around = self.loops.around(target).filter(|_| target <= self.rank);
            Way { moves: 0..0, target: Some(target), polls: around.any(|each| self.polling[each]) }
        })
    }

    /// The parameters of a loop whose next values may overwrite them, for all that the code after
    /// the loop cares.
    fn updatable_in_place(&mut self, edge: &Edge, only_edge: bool) -> Vec<Register> {
        let header = self.loops.rank(edge.target);
        if header > self.rank || self.shapes.mode == Mode::Independent {
            return Vec::new();
        }
        // Lanes that have left this loop, or one around it, may still need what they had.
        let divergent = self.loops.around(header).any(|index| self.shapes.is_divergent(index));
        let mut params = self.f[edge.target].params.clone();
        params.retain(|param| {
            let together = self.shapes.of(*param) != Shape::Lane || !divergent;
            self.forms[param.index()].own.is_none() || (only_edge && together)
        });
        params.into_iter().map(|param| self.own(param)).collect()
    }

    fn moves(&mut self, edge: &Edge, target: usize) -> Vec<Step> {
        let rank = if self.shapes.mode == Mode::Independent { self.rank } else { target };
        let mut pairs = Vec::new();
        for (&param, &arg) in self.f[edge.target].params.iter().zip(&edge.args) {
            let stride = self.shapes.at(arg, rank).stride();
            let from = if stride.is_some() { self.own(arg) } else { self.lanes_at(arg, rank) };
            let to = self.own(param);
            pairs.extend((to != from).then_some((param, to, from, stride.unwrap_or(0))));
        }
        // The moves happen as one, so a source that is also a target is saved first.
        let targets: rustc_hash::FxHashSet<u32> = pairs.iter().map(|pair| pair.1.offset).collect();
        let (mut saves, mut moves) = (Vec::new(), Vec::new());
        for (param, to, mut from, stride) in pairs {
            if targets.contains(&from.offset) {
                let Virtual { class, width, .. } = self.draft[from];
                let saved = self.draft.register(class, width, false);
                saves.push(self.transfer(param, saved, from, 0));
                from = saved;
            }
            moves.push(self.transfer(param, to, from, stride));
        }
        saves.extend(moves);
        saves
    }

    fn copy_to_lanes(&mut self, value: Value) {
        let Forms { copy: Some(copy), escapes, .. } = self.forms[value.index()] else { return };
        let (own, stride) = (self.own(value), self.shapes.of(value).stride());
        let mut step = self.transfer(value, copy, own, stride.unwrap_or(0));
        if !escapes {
            step.action = Action::Call(moves::spread(step.width, self.isa, false));
            step.kind = Kind::Move { spares: false };
        }
        self.steps.push(step);
    }

    /// Returns whether it needs its sub-group or group to be together.
    fn instruction(&mut self, value: Value) -> bool {
        let (inst, forms) = (&self.f[value], self.forms[value.index()]);
        if let (Op::Load { .. }, None, Some(copy), false) =
            (inst.op, forms.own, forms.copy, forms.escapes)
        {
            // A load that is only wanted in lanes can spread its value itself.
            self.access(value, copy);
            return false;
        }
        self.copy_to_lanes(value);
        let wanted = self.forms[value.index()].own;
        if wanted.is_none() && !inst.op.has_effect() {
            return false;
        }
        let handler = match inst.op {
            Op::Pure(func) => {
                self.pure(value, func);
                return false;
            }
            Op::Store { .. } => {
                self.access(value, Register::default());
                return false;
            }
            Op::Load { .. } => {
                let register = self.own(value);
                self.access(value, register);
                return false;
            }
            Op::Const(_) | Op::Input(_) | Op::Position(_) | Op::Param | Op::Private { .. } => {
                return false;
            }
            Op::Converge => collective::converge,
            Op::Copy => access::copy,
            Op::Atomic(Atomic::Update(Func::Add)) if wanted.is_none() => {
                tally::handler(inst.width, self.is_at_end())
            }
            Op::Atomic(_) => atomic::handler(inst.width),
            Op::Fence => atomic::fence,
            Op::Shuffle(_) => collective::shuffle(inst.width),
            Op::Scan(_, _, kind) => collective::scan(kind, inst.width, self.isa),
            Op::Image(_) => image::image,
            Op::Report(_) => report::report,
        };
        let args: Vec<Register> = inst.args.iter().map(|&arg| self.lanes(arg)).collect();
        let result = self.own(value);
        let mut step = self.step(value, Action::Call(handler), result, &args);
        let roles = match inst.op {
            Op::Copy => &[Role::Plain(Access::Read), Role::Plain(Access::Write)][..],
            Op::Atomic(atomic) => {
                &[Role::Signal { listens: wanted.is_some(), speaks: atomic != Atomic::Load }]
            }
            _ => &[Role::Other; 2],
        };
        step.site = self.sites(value, roles);
        if let Op::Scan(_, func, _) | Op::Atomic(Atomic::Update(func)) = inst.op
            && let Some(routine) = crate::ops::routine(func, inst.width, inst.width)
        {
            step.scalar = routine.scalar;
            step.vector = routine.vector.map(|vector| vector(self.isa));
        }
        self.steps.push(step);
        matches!(inst.op, Op::Converge | Op::Shuffle(_) | Op::Scan(..))
    }

    /// Gives an instruction a site for each role, and returns the first.
    fn sites(&mut self, value: Value, roles: &[Role]) -> usize {
        let (inst, sites) = (&self.f[value], &mut self.draft.code.sites);
        for &role in roles {
            let is_source = inst.op == Op::Copy && role == Role::Plain(Access::Read);
            let address = inst.args.get(usize::from(is_source));
            let is_local = address.is_some_and(|&it| self.shapes.provenance.is_local(it));
            sites.push(Site { line: inst.line, role, is_local });
        }
        sites.len() - roles.len()
    }

    /// Whether a work-item does nothing after the step that is being chosen, and none waits for it.
    fn is_at_end(&self) -> bool {
        let returns = match &self.f[self.loops.order[self.rank]].end {
            End::Jump(edge) => self.f[edge.target].only_returns(),
            end => matches!(end, End::Return),
        };
        returns && self.steps.is_empty() && !self.polling.contains(&true)
    }

    fn pure(&mut self, value: Value, mut func: Func) {
        let (inst, shape) = (&self.f[value], self.shapes.of(value));
        let shift =
            self.f.as_with_constant(value, Func::Mul).filter(|(_, by)| by.is_power_of_two());
        let operand = if shape == Shape::Lane { Self::lanes } else { Self::own };
        let args: Vec<Register> = match shift {
            Some((left, factor)) => {
                func = Func::Shl;
                vec![operand(self, left), self.draft.constant(inst.width, factor.ilog2().into())]
            }
            None => inst.args.iter().map(|&arg| operand(self, arg)).collect(),
        };
        let Some(routine) = self.f.routine(func, inst.width, &inst.args) else { return };
        let action = match (routine.vector.map(|vector| vector(self.isa)), shape) {
            (Some(vector), Shape::Row { .. }) => {
                Action::Rows(vector, moves::rows(inst.width, self.isa))
            }
            (Some(vector), _) => Action::Lanes(vector),
            (None, Shape::Row { .. }) => Action::Call(moves::scalar_rows),
            (None, _) => Action::Call(moves::scalar_lanes),
        };
        let result = self.own(value);
        let mut step = self.step(value, action, result, &args);
        step.kind = Kind::Pure(func);
        step.scalar = routine.scalar;
        step.params = routine.params;
        if shape == Shape::Uniform {
            self.draft.code.prologue.push(step)
        } else {
            self.steps.push(step)
        }
    }

    fn access(&mut self, value: Value, result: Register) {
        let (f, inst) = (self.f, &self.f[value]);
        let (address, offset) = f.split_offset(inst.args[0]);
        let (addressing, stride, base, index) = match self.shapes.at(address, self.rank).stride() {
            Some(stride) => {
                let addressing = match self.shapes.of(value) {
                    Shape::Row { .. } if self.draft[result].class == Class::Row => Addressing::Row,
                    Shape::Row { .. } => Addressing::Spread,
                    _ => Addressing::Strided,
                };
                (addressing, stride, self.own(address), Register::default())
            }
            None => self.indexed(address),
        };
        let stored = inst.args.get(1).map(|&stored| self.lanes(stored)).unwrap_or_default();
        let store = matches!(inst.op, Op::Store { .. });
        let role = match inst.op {
            Op::Load { volatile: true, .. } | Op::Store { volatile: true } => {
                Role::Signal { listens: !store, speaks: store }
            }
            _ => Role::Plain(if store { Access::Write } else { Access::Read }),
        };
        let handler = access::handler(addressing, store, inst.width, self.isa);
        let step = self.step(value, Action::Call(handler), result, &[base, index, stored]);
        let spaces = match f.root(address) {
            Some(Op::Input(_)) => Spaces::Global,
            Some(Op::Private { .. }) => Spaces::Private,
            _ => Spaces::Any,
        };
        let (kind, site) = (Kind::Access(addressing, spaces), self.sites(value, &[role]));
        self.steps.push(Step { kind, stride, offset, site, ..step });
    }

    /// Finds `base + (index << shift)` in an address that differs between lanes.
    fn indexed(&mut self, address: Value) -> (Addressing, u64, Register, Register) {
        let f = self.f;
        let is_flat = |value| self.shapes.at(value, self.rank).stride() == Some(0);
        let (base, scaled) = match f.as_pure(address, Func::Add) {
            Some([base, scaled]) if is_flat(base) => (self.own(base), scaled),
            Some([scaled, base]) if is_flat(base) => (self.own(base), scaled),
            _ => (self.draft.constant(Width::W64, 0), address),
        };
        let (index, shift) = match f.as_with_constant(scaled, Func::Mul) {
            Some((index, factor)) if factor.is_power_of_two() => (index, factor.ilog2()),
            _ => (scaled, 0),
        };
        let narrow = |func| f.as_pure(index, func).filter(|&[low]| f[low].width == Width::W32);
        let (addressing, index) = match (narrow(Func::SignExtend), narrow(Func::Resize)) {
            (Some([low]), _) => (Addressing::Signed32, low),
            (_, Some([low])) => (Addressing::Unsigned32, low),
            _ => (Addressing::Wide, index),
        };
        (addressing, shift.into(), base, self.lanes(index))
    }
}
