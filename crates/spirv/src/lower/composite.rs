//! Taking composites apart and putting them together, which mostly costs no instruction.

use std::ops::Range;

use spirv::Op;
use zemock_ir::ops::Func;
use zemock_ir::{Function, Value, Values};

use super::{Expression, Lowering};
use crate::error::{Result, invalid};
use crate::types::Type;

impl<'a> Lowering<'a> {
    pub(super) fn composite(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        Ok(Some(match e.op {
            Op::Undef => self.undefined(e.ty)?,
            Op::CopyObject | Op::CopyLogical | Op::ExpectKHR | Op::ArithmeticFenceEXT => {
                self.parts(e.args.word(0)?)?
            }
            Op::CompositeConstruct => {
                e.ty.cost()?;
                self.flatten(e.args.operands)?
            }
            Op::CompositeExtract => {
                let whole = self.operand(e.args.word(0)?)?;
                whole.parts[locate(whole.ty, e.args.rest(1))?].into()
            }
            Op::CompositeInsert => {
                let (part, mut whole) =
                    (self.parts(e.args.word(0)?)?, self.operand(e.args.word(1)?)?);
                let place = locate(whole.ty, e.args.rest(2))?;
                if place.len() != part.len() {
                    return invalid("the member has another type");
                }
                whole.parts[place].copy_from_slice(&part);
                whole.parts
            }
            Op::VectorShuffle => {
                let both = self.flatten(&e.args.words::<2>()?)?;
                let (undefined, mut parts) = (self.zero(e.ty.element())?, Values::new());
                for &index in e.args.rest(2) {
                    let start = index as usize * undefined.len();
                    let component = both.get(start..start + undefined.len());
                    parts.extend_from_slice(component.unwrap_or(&undefined));
                }
                parts
            }
            Op::VectorExtractDynamic => {
                let (vector, index) = (self.parts(e.args.word(0)?)?, self.scalar(e.args.word(1)?)?);
                let limbs = e.ty.scalars as usize;
                let limb = |limb| {
                    let choices: Values =
                        vector.iter().copied().skip(limb).step_by(limbs).collect();
                    pick(&mut self.f, &choices, index)
                };
                (0..limbs).map(limb).collect::<Result<_>>()?
            }
            Op::VectorInsertDynamic => {
                let [vector, new, index] = e.args.words()?;
                let (mut vector, new) = (self.parts(vector)?, self.parts(new)?);
                let index = self.scalar(index)?;
                for (component, position) in vector.chunks_mut(new.len().max(1)).zip(0..) {
                    let here = self.f.compare_constant(Func::Eq, index, position);
                    for (old, &new) in component.iter_mut().zip(&new) {
                        *old = self.f.select(here, new, *old);
                    }
                }
                vector
            }
            _ => return Ok(None),
        }))
    }

    /// The scalars of several operands, one after another.
    pub(super) fn flatten(&mut self, ids: &[u32]) -> Result<Values> {
        let mut parts = Values::new();
        for &id in ids {
            parts.extend(self.parts(id)?);
        }
        Ok(parts)
    }
}

/// Where the scalars of a nested member are among those of the whole.
fn locate(mut ty: &Type, indices: &[u32]) -> Result<Range<usize>> {
    let mut start = 0;
    for &index in indices {
        let (member, _, position) = ty.member(index.into())?;
        (ty, start) = (member, start + position as usize);
    }
    Ok(start..start + ty.scalars as usize)
}

/// The component at an index that is known only when the kernel runs.
pub fn pick(f: &mut Function, vector: &[Value], index: Value) -> Result<Value> {
    f.charge(vector.len())?;
    let Some((&first, rest)) = vector.split_first() else { return invalid("a vector is empty") };
    Ok(rest.iter().zip(1..).fold(first, |other, (&component, position)| {
        let here = f.compare_constant(Func::Eq, index, position);
        f.select(here, component, other)
    }))
}
