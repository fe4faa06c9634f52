//! What is known of each register before any code is generated, which decides how it is best kept.
//!
//! The facts are found optimistically and iterated to a fixed point, since moves on back edges feed
//! them round loops.

use zemock_ir::analysis::LowBits;
use zemock_ir::ops::{self, Func, Number, Std, Width};
use zemock_ir::vcode::{Class, Kind, Uniform, VCode, VInst, VReg};
use zemock_ir::{Input, Op};

/// Each pass carries facts round one more back edge.
const MAX_PASSES: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Facts {
    pub constant: Option<u64>,
    /// Whether it is always zero or one, and so can be a mask.
    pub is_boolean: bool,
    /// Whether it comes of floating-point arithmetic, and so is best left in a vector register.
    pub is_float: bool,
    /// `(first, stride)`, if lane `i` is known to hold `first + i * stride`.
    pub affine: Option<(VReg, u64)>,
    /// A value for the chunk and a uniform one, if it is their sum.
    pub sum: Option<[VReg; 2]>,
    /// Whether it is a product, and so no pointer.
    pub is_scaled: bool,
    /// Whether it depends on what the lanes have loaded, and so is unlikely to follow a pattern.
    pub is_loaded: bool,
    pub extended: Option<Extended>,
    /// Whether it is written in several places, as the counter of a loop is.
    pub is_variable: bool,
    /// A register from which it differs by the same amount in all lanes.
    pub parallel_to: Option<VReg>,
    /// The kernel's argument that it is, or that it adds to.
    pub argument: Option<VReg>,
}

/// A 64-bit value for each lane that is `addend.0 * addend.1 + index * scale`, where the index has
/// at most 32 bits and the addend is the same in all lanes. An access needs only these parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Extended {
    pub index: VReg,
    pub is_signed: bool,
    pub scale: u64,
    pub addend: Option<(VReg, u64)>,
}

impl Extended {
    pub fn times(self, factor: u64) -> Self {
        let addend = self.addend.map(|(addend, scale)| (addend, scale.wrapping_mul(factor)));
        Self { scale: self.scale.wrapping_mul(factor), addend, ..self }
    }
}

/// Whether each register is defined before it is used, which a damaged module can break.
fn is_in_order(code: &VCode) -> bool {
    let mut is_defined: Vec<bool> =
        code.registers.iter().map(|it| it.class == Class::Uniform).collect();
    for &(register, _) in &code.work_item_ids {
        is_defined[register.index()] = true;
    }
    let mut check = |args: &[VReg], result: VReg| {
        let is_ready = args.iter().all(|arg| is_defined[arg.index()]);
        is_defined[result.index()] = true;
        is_ready
    };
    code.blocks.iter().all(|block| {
        let mut moves = block.terminator.edges().iter().flat_map(|edge| &edge.moves);
        block.insts.iter().all(|inst| check(&inst.args, inst.result))
            && check(block.terminator.condition().as_slice(), VReg::NONE)
            && moves.all(|inst| check(&inst.args, inst.result))
    })
}

/// By register. None if the code is not fit to compile.
pub fn find_facts(code: &VCode) -> Option<Vec<Facts>> {
    if !is_in_order(code) {
        return None;
    }
    let optimistic = |width| Facts { is_boolean: width == Width::W8, ..Facts::default() };
    let mut facts: Vec<Facts> = code.registers.iter().map(|each| optimistic(each.width)).collect();
    for &(register, uniform) in &code.uniforms {
        let facts = &mut facts[register.index()];
        facts.constant = if let Uniform::Constant(bits) = uniform { Some(bits) } else { None };
        facts.argument =
            matches!(uniform, Uniform::Input(Input::Argument { .. })).then_some(register);
        facts.is_boolean &= facts.constant.is_some_and(|bits| bits <= 1);
    }
    facts[VReg::NONE.index()].constant = Some(0);
    // A value that is loaded for a float's sake is best loaded into a vector.
    for inst in code
        .instructions()
        .filter(|inst| matches!(inst.kind, Kind::Pure(func) if takes_floats(func)))
    {
        inst.args
            .iter()
            .for_each(|arg| facts[arg.index()].is_float = code[*arg].class == Class::PerChunk);
    }
    for _ in 0..MAX_PASSES {
        let mut changed = false;
        for inst in code.prologue.iter().chain(code.instructions()) {
            if inst.result == VReg::NONE {
                continue;
            }
            let result = inst.result.index();
            let new = infer(code, inst, &facts);
            changed |= std::mem::replace(&mut facts[result], new) != new;
        }
        if !changed {
            return Some(facts);
        }
    }
    None
}

fn takes_floats(func: Func) -> bool {
    use Func::*;
    matches!(func, FAdd | FSub | FMul | FDiv | FusedSub | Std(self::Std::fma))
}

fn infer(code: &VCode, inst: &VInst, facts: &[Facts]) -> Facts {
    use Func::*;
    let [a, b, c] = inst.args.map(|arg| facts[arg.index()]);
    let mut result = facts[inst.result.index()];
    let (is_boolean, is_float) = match inst.kind {
        Kind::Move { .. } => (a.is_boolean, a.is_float),
        Kind::Pure(Eq | Ne | ULt | ULe | SLt | SLe | FEq | FNe | FLt | FLe | FOrdered) => {
            (true, false)
        }
        Kind::Pure(And | Or | Xor) => (a.is_boolean && b.is_boolean, a.is_float || b.is_float),
        Kind::Pure(Select) => (b.is_boolean && c.is_boolean, b.is_float || c.is_float),
        Kind::Pure(FAdd | FSub | FMul | FDiv | FusedSub | Convert(_, Number::Float)) => {
            (false, true)
        }
        Kind::Pure(Std(function)) => {
            (false, a.is_float || matches!(function, self::Std::fma | self::Std::sqrt))
        }
        _ => (false, false),
    };
    result.is_boolean &= is_boolean;
    result.is_float |= is_float;
    let [from, other, _] = inst.args;
    result.is_scaled = matches!(inst.kind, Kind::Pure(Mul | Shl));
    result.sum = match (inst.kind, code[from].class, code[other].class) {
        (Kind::Pure(Add), Class::PerChunk, Class::Uniform) => Some([from, other]),
        (Kind::Pure(Add), Class::Uniform, Class::PerChunk) => Some([other, from]),
        _ => None,
    };
    result.is_loaded |= match inst.kind {
        Kind::Pure(_) | Kind::Move { .. } => a.is_loaded || b.is_loaded || c.is_loaded,
        Kind::Access(addressing, _) => addressing.is_indexed() || inst.stride != 0,
        _ => matches!(inst.op, Op::Atomic(_)),
    };
    let is_splat = |register: VReg| {
        code[register].class == Class::Uniform
            || matches!(facts[register.index()].affine, Some((_, 0)))
    };
    result.parallel_to = match inst.kind {
        Kind::Pure(Add) if is_splat(other) => a.parallel_to.or(Some(from)),
        Kind::Pure(Add) if is_splat(from) => b.parallel_to.or(Some(other)),
        _ => None,
    };
    result.argument = a.argument.filter(|_| inst.kind == Kind::Pure(Add));
    result.is_variable = inst.kind == Kind::Move { masked: true };
    result.extended = extended(code, inst, facts);
    if inst.kind == (Kind::Move { masked: false }) && code[from].class == Class::PerChunk {
        result.affine = Some((from, inst.stride));
    }
    result
}

fn extended(code: &VCode, inst: &VInst, facts: &[Facts]) -> Option<Extended> {
    let (Kind::Pure(func), Class::PerLane, Width::W64) =
        (inst.kind, code[inst.result].class, inst.width)
    else {
        return None;
    };
    let [left, right, _] = inst.args;
    let [a, b] = [left, right].map(|arg| facts[arg.index()]);
    let sum = |extended: Option<Extended>, other: VReg| {
        let addend = match facts[other.index()].affine {
            Some((per_chunk, 0)) => per_chunk,
            _ if code[other].class == Class::Uniform => other,
            _ => return None,
        };
        Some(Extended { addend: Some((addend, 1)), ..extended.filter(|it| it.addend.is_none())? })
    };
    match (func, code[left].width) {
        (Func::SignExtend, Width::W32) | (Func::Resize, Width::W8 | Width::W16 | Width::W32) => {
            Some(Extended { index: left, is_signed: func != Func::Resize, scale: 1, addend: None })
        }
        (Func::Mul, _) => Some(a.extended?.times(b.constant?)),
        (Func::Shl, _) => Some(a.extended?.times(1 << (b.constant? % 64))),
        (Func::Add, _) => sum(a.extended, right).or_else(|| sum(b.extended, left)),
        _ => None,
    }
}

/// By register, the known bits of each lane, where there are any. These show the values that depend
/// only on a lane's place, such as its id in the sub-group and the sources of most shuffles.
pub fn find_lane_bits(code: &VCode, facts: &[Facts]) -> Vec<Option<Box<[LowBits]>>> {
    let mut known: Vec<Option<Box<[LowBits]>>> = vec![None; code.registers.len()];
    for inst in code.blocks.iter().flat_map(|block| &block.insts) {
        let of = |arg: VReg, lane: usize| match (&known[arg.index()], facts[arg.index()].constant) {
            (Some(lanes), _) => lanes[lane],
            (_, Some(bits)) => LowBits::exactly(bits),
            _ => code[arg].low_bits,
        };
        let lanes: Box<[_]> = match (inst.kind, facts[inst.result.index()].affine) {
            (Kind::Move { .. }, Some((first, stride))) => {
                let plus = |lane| code[first].low_bits.plus(stride.wrapping_mul(lane), inst.width);
                (0..code.lanes as u64).map(plus).collect()
            }
            (Kind::Pure(func), _) if inst.args.iter().any(|arg| known[arg.index()].is_some()) => {
                let Some(definition) = ops::definition(func, code[inst.args[0]].width, inst.width)
                else {
                    continue;
                };
                let after =
                    |lane| LowBits::after(func, &definition, inst.args.map(|it| of(it, lane)));
                (0..code.lanes).map(after).collect()
            }
            _ => continue,
        };
        if lanes.iter().all(|&bits| bits != LowBits::UNKNOWN) {
            known[inst.result.index()] = Some(lanes);
        }
    }
    known
}
