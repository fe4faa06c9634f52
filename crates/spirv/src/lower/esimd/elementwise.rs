//! Elementwise operations on long vectors.
//!
//! None is written twice. The operation is lowered for one element, on values that stand in for the
//! vectors, and each pure instruction that comes of it is then *lifted* to whole vectors.

use rustc_hash::FxHashMap;
use spirv::Op;
use zemock_ir::ops::{Std, Width};
use zemock_ir::vector::VectorKind;
use zemock_ir::{self as ir, Function, Value, Values};

use super::Call;
use super::vector::{Vector, is_bool, is_long, is_packed, shape};
use crate::error::{Result, invalid, unsupported};
use crate::lower::any_width::Operation;
use crate::lower::intrinsics::Intrinsic;
use crate::lower::{Expression, Lowering, Operand, one};
use crate::types::Type;
use crate::words::Id;

/// The operands of an instruction that treats each element of a vector as it would a scalar.
fn elementwise_operands<'a>(e: Expression<'a>) -> Option<&'a [Id]> {
    use Op::*;
    use Std::*;
    let ranges = [(ConvertFToU, GenericCastToPtr), (SNegate, VectorTimesScalar), (IsNan, BitCount)];
    let is_in = |&(first, last): &(Op, Op)| (first as u32..=last as u32).contains(&(e.op as u32));
    match e.op {
        ExtInst => match Std::from_u32(e.args.word(1).ok()?)? {
            select | shuffle | shuffle2 | normalize | fast_normalize => None,
            fract | frexp | lgamma_r | modf | remquo | sincos => None,
            vloadn | vload_halfn | vloada_halfn => None,
            _ => Some(e.args.rest(2)),
        },
        ConvertFToBF16INTEL | ConvertBF16ToFINTEL | FmaKHR => Some(e.args.operands),
        PtrAccessChain | InBoundsPtrAccessChain => Some(e.args.operands),
        _ => ranges.iter().any(is_in).then_some(e.args.operands),
    }
}

impl<'a> Lowering<'a> {
    /// Applies to vectors of `count` what `body` computes from one element of each.
    fn lift(
        &mut self,
        count: u16,
        vectors: &[Vector],
        body: impl FnOnce(&mut Self, &[Value]) -> Result<Value>,
    ) -> Result<Vector> {
        let holder = *self.simd.stand_ins.get_or_insert_with(|| self.f.block());
        let stand_ins: Values = vectors.iter().map(|it| self.f.param(holder, it.element)).collect();
        self.f[holder].params.clear();
        let mut lifted: FxHashMap<_, _> =
            stand_ins.iter().copied().zip(vectors.iter().copied()).collect();
        let block = self.f.current;
        let start = self.f[block].insts.len();
        let result = body(self, &stand_ins)?;
        for value in self.f[block].insts.split_off(start) {
            let ir::Inst { op, width, args, .. } = self.f[value].clone();
            let (ir::Op::Pure(func), true) = (op, self.f.current == block) else {
                return unsupported("this operation on a long vector");
            };
            if !args.iter().any(|arg| lifted.contains_key(arg)) {
                self.f[block].insts.push(value);
                continue;
            }
            let kind = VectorKind::Map(func, self.f[args[0]].width);
            let whole = |&arg| lifted.entry(arg).or_insert_with(|| self.splat(arg, count)).value;
            let args: Values = args.iter().map(whole).collect();
            lifted.insert(value, self.emit(kind, (width, count), &args));
        }
        Ok(lifted.get(&result).copied().unwrap_or_else(|| self.splat(result, count)))
    }

    /// The same for vectors of one length, and code that cannot fail.
    pub(super) fn map<const N: usize>(
        &mut self,
        vectors: [Vector; N],
        each: impl FnOnce(&mut Function, [Value; N]) -> Value,
    ) -> Result<Vector> {
        self.lift(vectors[0].count, &vectors, |this, elements| {
            Ok(each(&mut this.f, std::array::from_fn(|index| elements[index])))
        })
    }

    /// Truncates the elements, or extends them with zeros.
    pub(super) fn resized(&mut self, vector: Vector, width: Width) -> Result<Vector> {
        self.map([vector], |f, [element]| f.resize(element, width))
    }

    /// A result of type `ty`, each element of which `each` computes from those of the operands. A
    /// scalar among them is repeated.
    pub(super) fn by_element(
        &mut self,
        ty: &Type,
        operands: &[Operand<'a>],
        mut each: impl FnMut(&mut Self, Vec<Operand<'a>>) -> Result<Value>,
    ) -> Result<Values> {
        let is_vector = |operand: &Operand| operand.ty.scalars > 1;
        if !operands.iter().all(|it| [1, ty.scalars].contains(&it.ty.scalars)) {
            return invalid("vectors differ in length");
        }
        let element = |of: &Operand<'a>, value| Operand { ty: of.ty.element(), parts: one(value) };
        let count = shape(ty)?.1;
        if !is_long(ty) {
            let operands = self.unpack_all(operands)?;
            let at =
                |i: usize| operands.iter().map(move |it| element(it, it.parts[i % it.parts.len()]));
            return (0..count.into()).map(|position| each(self, at(position).collect())).collect();
        }
        let vectors = operands.iter().filter(|it| is_vector(it)).map(|it| self.pack(it));
        let vectors = vectors.collect::<Result<Vec<_>>>()?;
        let result = self.lift(count, &vectors, |this, stand_ins| {
            let mut stand_ins = stand_ins.iter().copied();
            let scalar = |it| {
                element(
                    it,
                    is_vector(it).then(|| stand_ins.next()).flatten().unwrap_or(it.parts[0]),
                )
            };
            each(this, operands.iter().map(scalar).collect())
        })?;
        Ok(one(result.value))
    }

    /// An instruction of SPIR-V whose result is a long vector, if it is elementwise.
    pub(super) fn elementwise(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        let Some(ids) = elementwise_operands(e).filter(|_| is_long(e.ty)) else { return Ok(None) };
        let operands = ids.iter().map(|&id| self.held(id)).collect::<Result<Vec<_>>>()?;
        if !operands.iter().all(|it| is_long(it.ty) || it.ty.scalars == 1) {
            return Ok(None);
        }
        let parts = self.by_element(e.ty, &operands, |this, elements| {
            let bind = |(&id, element)| (id, this.frame.values.insert(id, element));
            let hidden: Vec<_> = ids.iter().zip(elements).map(bind).collect();
            let ty = e.ty.element();
            let result = this.evaluate(Expression { ty, ..e }).and_then(|it| this.typed(ty, it));
            for (id, operand) in hidden.into_iter().rev() {
                match operand {
                    Some(operand) => this.frame.values.insert(id, operand),
                    None => this.frame.values.remove(&id),
                };
            }
            Ok(result?.parts[0])
        });
        parts.map(Some)
    }

    /// A call to one of LLVM's intrinsics, if it is on long vectors and need not split them.
    pub(super) fn llvm_on_vectors(&mut self, call: Call<'_, 'a>) -> Result<Option<Values>> {
        if !self.module().is_vector_compute {
            return Ok(None);
        }
        let is_plain = |it: &Operand| is_long(it.ty) || it.ty.scalars == 1;
        Ok(match (Intrinsic::named(call.name), call.arguments) {
            (Some(intrinsic @ Intrinsic::Each(Operation::Plain(_), _)), arguments)
                if is_long(call.ty) && !call.ty.is_bfloat() && arguments.iter().all(is_plain) =>
            {
                let ty = call.ty.element();
                Some(self.by_element(call.ty, arguments, |this, elements| {
                    let parts = intrinsic.lower(&mut this.f, ty, &elements)?;
                    Ok(this.typed(ty, parts)?.parts[0])
                })?)
            }
            (Some(Intrinsic::Reduce(func)), [vector])
                if is_packed(vector) && !is_bool(vector.ty) && !vector.ty.is_bfloat() =>
            {
                Some(one(self.reduce(func, vector)?))
            }
            _ => None,
        })
    }
}
