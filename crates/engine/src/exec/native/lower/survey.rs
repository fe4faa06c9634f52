//! What is known of each register before any is lowered, which decides the form that it is kept in.

use crate::exec::allocate::{Class, Draft};
use crate::exec::code::{Exit, Kind, Preset, Step};
use crate::lanes::Register;
use crate::ops::{Func, Number, Std, Width};

/// Each pass carries facts round one more back edge.
const MAX_PASSES: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Facts {
    pub constant: Option<u64>,
    /// Whether it is always zero or one, and so can be a mask.
    pub is_boolean: bool,
    /// Whether it comes of floating-point arithmetic, and so is best left in a vector register.
    pub is_float: bool,
    /// The register and stride that all its lanes were spread from.
    pub spread_from: Option<(Register, u64)>,
    /// A value for the chunk and a uniform one, if it is their sum.
    pub sum: Option<[Register; 2]>,
    /// Whether it is a product, and so no pointer.
    pub is_scaled: bool,
}

/// A damaged module can use a value before it defines it.
fn is_in_order(draft: &Draft) -> bool {
    let mut defined: Vec<bool> =
        draft.virtuals.iter().map(|it| it.class == Class::Uniform).collect();
    draft.code.positions.iter().for_each(|position| defined[position.0.offset as usize] = true);
    let mut check = |args: &[Register], result: Register| {
        let is_ready = args.iter().all(|arg| defined[arg.offset as usize]);
        defined[result.offset as usize] = true;
        is_ready
    };
    draft.blocks.iter().all(|(block, exit)| {
        let tested = if let Exit::Branch { condition, .. } = *exit {
            condition
        } else {
            Register::default()
        };

        block.steps.iter().all(|step| check(&step.operands.args, step.operands.result))
            && check(&[tested], tested)
            && block
                .moves
                .iter()
                .flatten()
                .all(|step| check(&step.operands.args, step.operands.result))
    })
}

pub fn survey(draft: &Draft) -> Option<Vec<Facts>> {
    if !is_in_order(draft) {
        return None;
    }
    let hopeful = |width| Facts { is_boolean: width == Width::W8, ..Facts::default() };
    let mut facts: Vec<Facts> = draft.virtuals.iter().map(|each| hopeful(each.width)).collect();
    for &(register, _, preset) in &draft.code.presets {
        let facts = &mut facts[register.offset as usize];
        facts.constant = if let Preset::Constant(bits) = preset { Some(bits) } else { None };
        facts.is_boolean &= facts.constant.is_some_and(|bits| bits <= 1);
    }
    for _ in 0..MAX_PASSES {
        let mut changed = false;
        for step in draft.code.prologue.iter().chain(draft.steps()) {
            let result = step.operands.result.offset as usize;
            let new = infer(draft, step, &facts);
            changed |= std::mem::replace(&mut facts[result], new) != new;
        }
        if !changed {
            return Some(facts);
        }
    }
    None
}

fn infer(draft: &Draft, step: &Step, facts: &[Facts]) -> Facts {
    use Func::*;
    let [a, b, c] = step.operands.args.map(|arg| facts[arg.offset as usize]);
    let mut result = facts[step.operands.result.offset as usize];
    let (is_boolean, is_float) = match step.kind {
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
    let [from, other, _] = step.operands.args;
    result.is_scaled = matches!(step.kind, Kind::Pure(Mul | Shl));
    result.sum = match (step.kind, draft[from].class, draft[other].class) {
        (Kind::Pure(Add), Class::Row, Class::Uniform) => Some([from, other]),
        (Kind::Pure(Add), Class::Uniform, Class::Row) => Some([other, from]),
        _ => None,
    };
    if step.kind == (Kind::Move { spares: false }) && draft[from].class == Class::Row {
        result.spread_from = Some((from, step.stride));
    }
    result
}
