//! Fuses a product into the sum or difference that uses it.
//!
//! Intel's compiler does so in all explicit SIMD, even under `ContractionOff`, and code relies on
//! it: DPC++'s own `esimd::fmod` gives wrong remainders if its product is rounded.

use spirv::{Decoration, Op};
use zemock_ir::ops::{Func, Std};
use zemock_ir::vector::{VectorKind, VectorOp};
use zemock_ir::{self as ir, Value, Values};

use super::vector::{is_packed, shape};
use crate::error::Result;
use crate::lower::{Expression, Lowering, Operand};

impl<'a> Lowering<'a> {
    /// The result of `OpFAdd` or `OpFSub`, if an operand is a product. The first one is preferred.
    pub(super) fn contracted(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        // With `invoke_simd`, the module also has ordinary functions.
        let is_simd = |&(_, function): &_| {
            self.module().is_decorated(function, Decoration::VectorComputeFunctionINTEL)
        };
        if !self.active.last().is_some_and(is_simd) || e.ty.is_bfloat() {
            return Ok(None);
        }
        let [left, right] = e.args.words()?;
        let (left, right) = (self.held(left)?, self.held(right)?);
        // What a difference negates is the addend, or else a factor.
        let (operands, subtracted) = match (self.factors(&left), self.factors(&right)) {
            (Some([a, b]), _) => ([a, b, right], 2),
            (_, Some([a, b])) => ([a, b, left], 1),
            _ => return Ok(None),
        };
        let parts = self.by_element(e.ty, &operands, |this, elements| {
            let mut args: [Value; 3] = std::array::from_fn(|index| elements[index].parts[0]);
            if e.op == Op::FSub {
                let sign = this.f[args[subtracted]].width.sign_bit();
                args[subtracted] = this.f.with_constant(Func::Xor, args[subtracted], sign);
            }
            Ok(this.f.apply(Func::Std(Std::fma), args))
        });
        parts.map(Some)
    }

    /// What an operand is the product of, if it is one.
    fn factors(&self, product: &Operand<'a>) -> Option<[Operand<'a>; 2]> {
        let (element, count) = shape(product.ty).ok()?;
        let whole = VectorOp { kind: VectorKind::Map(Func::FMul, element), element, count };
        let op = if is_packed(product) { ir::Op::Vector(whole) } else { ir::Op::Pure(Func::FMul) };
        let parts = || product.parts.iter().map(|&part| &self.f[part]);
        let factor = |index: usize| Operand {
            ty: product.ty,
            parts: parts().map(|it| it.args[index]).collect(),
        };
        parts().all(|it| it.op == op).then(|| [0, 1].map(factor))
    }
}
