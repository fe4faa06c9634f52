//! What is known of each register before any code is generated, which decides how it is best kept.
//!
//! The facts are found optimistically and iterated to a fixed point, since moves on back edges feed
//! them round loops.

use zemock_ir::ops::{Func, Number, Std, Width};
use zemock_ir::vcode::{Class, Kind, Uniform, VCode, VInst, VReg};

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
        facts.is_boolean &= facts.constant.is_some_and(|bits| bits <= 1);
    }
    for _ in 0..MAX_PASSES {
        let mut changed = false;
        for inst in code.prologue.iter().chain(code.instructions()) {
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
    if inst.kind == (Kind::Move { masked: false }) && code[from].class == Class::PerChunk {
        result.affine = Some((from, inst.stride));
    }
    result
}
