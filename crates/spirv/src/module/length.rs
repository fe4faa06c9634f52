//! The lengths of arrays, which may be expressions of specialization constants.
//!
//! Types are laid out while a module is parsed, long before lowering evaluates constants. So the
//! parser evaluates each `OpSpecConstantOp` on scalars as it meets it.

use spirv::Op;
use zemock_ir::ops::{self, Func, Number, Width};

use super::Module;
use crate::error::{Result, unsupported};
use crate::opcodes::{binary, comparison};
use crate::types::{Kind, Type};
use crate::words::{Id, Instruction};

/// A scalar whose value is known.
#[derive(Clone, Copy)]
struct Scalar {
    width: Width,
    bits: u64,
}

impl Scalar {
    fn signed(self) -> i64 {
        let spare = 64 - self.width.bits();
        (self.bits << spare) as i64 >> spare
    }
}

impl Module {
    pub(super) fn array_length(&self, id: Id) -> Result<u64> {
        let known = self.scalars.get(&id).or(self.expressions.get(&id));
        let refuse = || unsupported(format!("the expression %{id} as the length of an array"));
        known.copied().map_or_else(refuse, Ok)
    }

    /// Records the value of an `OpSpecConstantOp`, unless it is an address or the like.
    pub(super) fn evaluate_expression(&mut self, instruction: Instruction) -> Option<()> {
        let [ty, id, opcode] = instruction.words().ok()?;
        let width = scalar_width(self.ty(ty).ok()?)?;
        let bits = self.evaluate(Op::from_u32(opcode)?, width, instruction.rest(3))?;
        self.expressions.insert(id, bits & width.mask());
        Some(())
    }

    fn evaluate(&self, op: Op, width: Width, operands: &[u32]) -> Option<u64> {
        if let (Op::CompositeExtract, [composite, indexes @ ..]) = (op, operands) {
            let member = indexes.iter().try_fold(*composite, |id, &index| self.member(id, index));
            return Some(self.known(member?)?.bits);
        }
        let operands: Vec<_> = operands.iter().map(|&id| self.known(id)).collect::<Option<_>>()?;
        let apply = |func, args: &[Scalar]| {
            let definition = ops::definition(func, args[0].width, width)?;
            Some(definition.evaluate(args.iter().map(|arg| arg.bits)))
        };
        Some(match (op, &operands[..]) {
            (Op::UConvert | Op::Bitcast, [a]) => a.bits,
            (Op::SConvert, [a]) => a.signed() as u64,
            (Op::ConvertFToU, [_]) => {
                apply(Func::Convert(Number::Float, Number::Unsigned), &operands)?
            }
            (Op::ConvertFToS, [_]) => {
                apply(Func::Convert(Number::Float, Number::Signed), &operands)?
            }
            (Op::SNegate, [a]) => a.bits.wrapping_neg(),
            (Op::Not, [a]) => !a.bits,
            (Op::LogicalNot, [a]) => a.bits ^ 1,
            (Op::Select, [test, yes, no]) => if test.bits != 0 { yes } else { no }.bits,
            (Op::SMod, [a, b]) => {
                let (a, b) = (i128::from(a.signed()), i128::from(b.signed()));
                ((a.checked_rem(b)? + b) % b) as u64
            }
            (Op::FMod, _) => return None,
            (_, &[a, b]) => match comparison(op) {
                Some((func, swapped, inverted)) => {
                    apply(func, &if swapped { [b, a] } else { [a, b] })? ^ u64::from(inverted)
                }
                None => apply(binary(op)?, &operands)?,
            },
            _ => return None,
        })
    }

    fn member(&self, composite: Id, index: u32) -> Option<Id> {
        let definition = self.definition(composite).ok()?;
        matches!(definition.op()?, Op::ConstantComposite | Op::SpecConstantComposite)
            .then(|| definition.rest(2).get(index as usize).copied())?
    }

    fn known(&self, id: Id) -> Option<Scalar> {
        let definition = self.definition(id).ok()?;
        let width = scalar_width(self.ty(definition.word(0).ok()?).ok()?)?;
        let bits = match definition.op()? {
            Op::ConstantNull => 0,
            _ => self.array_length(id).ok()?,
        };
        Some(Scalar { width, bits: bits & width.mask() })
    }
}

fn scalar_width(ty: &Type) -> Option<Width> {
    let is_scalar =
        matches!(ty.kind, Kind::Bool | Kind::Float(_) | Kind::Int { bits: 8 | 16 | 32 | 64 });
    ty.width().ok().filter(|_| is_scalar)
}
