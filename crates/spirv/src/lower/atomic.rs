//! Atomic instructions.
//!
//! All have the same operands in the same order: the pointer, the memory scope, the semantics, and
//! then any values. A compare-exchange has second semantics, for when it fails.

use spirv::Op;
use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::{self as ir, AtomicOp, Value, Values};

use super::{Expression, Lowering, one};
use crate::error::{Result, invalid};
use crate::words::Instruction;

/// The function by which an instruction combines the old value with its operand.
fn update_function(op: Op) -> Option<Func> {
    Some(match op {
        Op::AtomicIAdd => Func::Add,
        Op::AtomicISub => Func::Sub,
        Op::AtomicSMin => Func::Std(Std::s_min),
        Op::AtomicUMin => Func::Std(Std::u_min),
        Op::AtomicSMax => Func::Std(Std::s_max),
        Op::AtomicUMax => Func::Std(Std::u_max),
        Op::AtomicAnd => Func::And,
        Op::AtomicOr => Func::Or,
        Op::AtomicXor => Func::Xor,
        Op::AtomicFAddEXT => Func::FAdd,
        Op::AtomicFMinEXT => Func::Std(Std::fmin),
        Op::AtomicFMaxEXT => Func::Std(Std::fmax),
        _ => return None,
    })
}

impl<'a> Lowering<'a> {
    /// Returns whether the instruction is one of this family.
    pub(super) fn atomic_statement(&mut self, op: Op, i: Instruction) -> Result<bool> {
        let value = match op {
            Op::AtomicStore => self.scalar(i.word(3)?)?,
            Op::AtomicFlagClear => self.f.constant(Width::W32, 0),
            _ => return Ok(false),
        };
        self.atomic_access(AtomicOp::Exchange, self.f[value].width, i, &[value])?;
        Ok(true)
    }

    pub(super) fn atomic(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        let (atomic, values) = match e.op {
            Op::AtomicLoad => (AtomicOp::Load, Values::new()),
            Op::AtomicExchange => (AtomicOp::Exchange, one(self.scalar(e.args.word(3)?)?)),
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                let values = [self.scalar(e.args.word(4)?)?, self.scalar(e.args.word(5)?)?];
                (AtomicOp::CompareExchange, values[..].into())
            }
            Op::AtomicIIncrement | Op::AtomicIDecrement => {
                let addend = if e.op == Op::AtomicIIncrement { 1 } else { u64::MAX };
                (AtomicOp::Update(Func::Add), one(self.f.constant(e.ty.width()?, addend)))
            }
            Op::AtomicFlagTestAndSet => {
                let set = self.f.constant(Width::W32, 1);
                let old = self.atomic_access(AtomicOp::Exchange, Width::W32, e.args, &[set])?;
                return Ok(Some(one(self.f.compare_constant(Func::Ne, old, 0))));
            }
            _ => {
                let Some(func) = update_function(e.op) else { return Ok(None) };
                let value = self.scalar(e.args.word(3)?)?;
                if self.f.definition(func, e.ty.width()?, &[value, value]).is_none() {
                    return invalid("the type is wrong for the operation");
                }
                (AtomicOp::Update(func), one(value))
            }
        };
        Ok(Some(one(self.atomic_access(atomic, e.ty.width()?, e.args, &values)?)))
    }

    /// Appends the operation, with the pointer and the ordering from `args`.
    fn atomic_access(
        &mut self,
        atomic: AtomicOp,
        width: Width,
        args: Instruction,
        values: &[Value],
    ) -> Result<Value> {
        let op = ir::Op::Atomic(atomic);
        let mut operands = one(self.scalar(args.word(0)?)?);
        operands.extend_from_slice(values);
        for index in 1..=op.ordering_operands() {
            operands.push(self.sized(args.word(index)?, Width::W32)?);
        }
        self.f.ill_typed |= values.iter().any(|&value| self.f[value].width != width);
        Ok(self.f.access(op, width, &operands))
    }
}
