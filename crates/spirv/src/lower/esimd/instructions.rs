//! SPIR-V's own instructions, where they can leave a long vector packed.

use spirv::{Op, StorageClass};
use zemock_ir::ops::{Func, Width};
use zemock_ir::vector::{Region, VectorKind};
use zemock_ir::{Value, Values};

use super::vector::{Vector, is_bool, is_long, is_packed, shape};
use crate::error::{Result, invalid};
use crate::lower::arithmetic::reduce;
use crate::lower::{Expression, Lowering, Operand, one};
use crate::types::{Kind, Type};

/// In `OpVectorShuffle`, the index of an element that may be anything.
const UNDEFINED: u32 = u32::MAX;

fn is_pointer(ty: &Type) -> bool {
    matches!(ty.kind, Kind::Pointer { .. })
}

fn is_local_pointer(ty: &Type) -> bool {
    matches!(ty.kind, Kind::Pointer { class: Some(StorageClass::Workgroup), .. })
}

/// The first index and the stride, if the defined indexes are evenly spaced.
fn progression(indexes: &[u32]) -> Option<(u32, i16)> {
    let first = *indexes.first().filter(|&&it| it != UNDEFINED)?;
    let second = indexes.get(1).copied().filter(|&it| it != UNDEFINED).unwrap_or(first);
    let stride = i64::from(second) - i64::from(first);
    let is_on_line =
        |(&index, i)| index == UNDEFINED || i64::from(index) == i64::from(first) + i * stride;
    indexes.iter().zip(0i64..).all(is_on_line).then_some((first, stride.try_into().ok()?))
}

impl<'a> Lowering<'a> {
    /// The result of an instruction, if it is one that explicit SIMD adds or lowers in its own way.
    #[inline(never)]
    pub(in crate::lower) fn simd_expression(
        &mut self,
        e: Expression<'a>,
    ) -> Result<Option<Values>> {
        match e.op {
            Op::MaskedGatherINTEL => {
                let [addresses, _, mask, old] = e.args.words()?;
                let operands = [self.held(addresses)?, self.held(mask)?, self.held(old)?];
                self.masked_gather(e.ty, operands.each_ref()).map(Some)
            }
            _ if !self.module().is_vector_compute => Ok(None),
            Op::ConvertUToPtr if is_local_pointer(e.ty.element()) => {
                let (offsets, local) = (self.held(e.args.word(0)?)?, self.local_surface()?);
                let address = |this: &mut Self, it: Vec<Operand>| {
                    Ok(local.address(&mut this.f, it[0].parts[0]))
                };
                self.by_element(e.ty, &[offsets], address).map(Some)
            }
            Op::Bitcast => {
                let source = self.held(e.args.word(0)?)?;
                self.bitcast_packed(e.ty, &source)
            }
            Op::CopyObject => Ok(Some(self.held(e.args.word(0)?)?.parts)),
            Op::Any | Op::All => {
                let func = if e.op == Op::Any { Func::Or } else { Func::And };
                let mask = self.held(e.args.word(0)?)?;
                Ok(Some(one(self.reduce(func, &mask)?)))
            }
            Op::CompositeExtract | Op::VectorExtractDynamic => {
                let vector = self.held(e.args.word(0)?)?;
                if !is_long(vector.ty) {
                    return Ok(None);
                }
                let (vector, index) = (self.pack(&vector)?, self.element_index(e, 1)?);
                Ok(Some(one(self.extract(vector, index))))
            }
            Op::CompositeInsert | Op::VectorInsertDynamic if is_long(e.ty) => {
                let [first, second] = e.args.words()?;
                let (vector, new) =
                    if e.op == Op::CompositeInsert { (second, first) } else { (first, second) };
                let (vector, new) = (self.held(vector)?, self.scalar(new)?);
                let (vector, index) = (self.pack(&vector)?, self.element_index(e, 2)?);
                Ok(Some(one(self.insert(vector, new, index).value)))
            }
            Op::VectorShuffle => {
                let sources = [self.held(e.args.word(0)?)?, self.held(e.args.word(1)?)?];
                if !is_long(e.ty) && !sources.iter().any(is_packed) {
                    return Ok(None);
                }
                let result = self.shuffle_packed(&sources, e.args.rest(2))?;
                self.finish(e.ty, result).map(Some)
            }
            Op::FAdd | Op::FSub => match self.contracted(e)? {
                None => self.elementwise(e),
                fused => Ok(fused),
            },
            _ => self.elementwise(e),
        }
    }

    /// A constant, if it is a local pointer that is really an offset. Null is the offset 0.
    pub(in crate::lower) fn local_constant(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        const FROM_INTEGER: u32 = Op::ConvertUToPtr as u32;
        let offset = match (e.op, e.args.operands) {
            _ if !self.module().is_vector_compute || !is_local_pointer(e.ty) => return Ok(None),
            (Op::ConstantNull, _) => self.index(0u8),
            (Op::SpecConstantOp, &[FROM_INTEGER, offset]) => self.scalar(offset)?,
            _ => return Ok(None),
        };
        Ok(Some(one(self.local_surface()?.address(&mut self.f, offset))))
    }

    /// An operand that is an index, either as a literal or as a value.
    fn element_index(&mut self, e: Expression, position: usize) -> Result<Value> {
        let word = e.args.word(position)?;
        match e.op {
            Op::CompositeExtract | Op::CompositeInsert => Ok(self.index(word)),
            _ => self.sized(word, Width::W32),
        }
    }

    pub(super) fn reduce(&mut self, func: Func, operand: &Operand) -> Result<Value> {
        if !is_packed(operand) {
            return reduce(&mut self.f, func, &operand.parts);
        }
        Ok(self.emit(VectorKind::Reduce(func), shape(operand.ty)?, &operand.parts).value)
    }

    fn bitcast_packed(&mut self, ty: &'a Type, source: &Operand<'a>) -> Result<Option<Values>> {
        if !is_long(ty) && !is_long(source.ty) {
            return Ok(None);
        }
        let is_word = |ty: &Type| matches!(ty.kind, Kind::Int { .. }) && !ty.has_odd_width();
        let first = self.index(0u8);
        let vector = match (source.ty, ty) {
            // DPC++ passes a pointer to `invoke_simd` through a vector that is larger than it.
            (from, to) if is_pointer(from) && to.total_bits()? > 64 => {
                let zeros = self.zeros(shape(to)?).cast(Width::W64)?;
                self.insert(zeros, source.parts[0], first)
            }
            (from, to) if is_pointer(to) && from.total_bits()? > 64 => {
                let words = self.pack(source)?.cast(Width::W64)?;
                return Ok(Some(one(self.extract(words, first))));
            }
            (from, to) if from.total_bits()? != to.total_bits()? => {
                return invalid("the types differ in size");
            }
            (from, to) if is_bool(from) && is_word(to) => {
                let (mask, bits) = (self.pack(source)?, self.single_bits(to.width()?));
                let set = self.map([mask, bits], |f, [is_set, bit]| {
                    let zero = f.constant(f[bit].width, 0);
                    f.select(is_set, bit, zero)
                })?;
                let kind = VectorKind::Reduce(Func::Or);
                return Ok(Some(one(self
                    .emit(kind, (set.element, set.count), &[set.value])
                    .value)));
            }
            (from, to) if is_word(from) && is_bool(to) => {
                let bits = self.single_bits(from.width()?);
                self.map([bits], |f, [bit]| {
                    let bit = f.apply(Func::And, [bit, source.parts[0]]);
                    f.compare_constant(Func::Ne, bit, 0)
                })?
            }
            (from, to) if from.has_odd_width() || to.has_odd_width() => return Ok(None),
            _ => self.pack(source)?,
        };
        self.finish(ty, vector).map(Some)
    }

    /// A vector whose element `i` has only bit `i` set.
    fn single_bits(&mut self, width: Width) -> Vector {
        self.constant_vector(width, (0..width.bits()).map(|bit| 1 << bit))
    }

    fn shuffle_packed(
        &mut self,
        [first, second]: &[Operand; 2],
        indexes: &[u32],
    ) -> Result<Vector> {
        let (count, mut source) = (indexes.len() as u16, self.pack(first)?);
        if indexes.iter().any(|&index| index != UNDEFINED && index >= source.count.into()) {
            let second = self.pack(second)?;
            let both = self.zeros((source.element, source.count + second.count));
            let both = self.with_slice(both, 0, source);
            source = self.with_slice(both, source.count, second);
        }
        Ok(match progression(indexes) {
            Some((start, 0)) => {
                let start = self.index(start);
                let element = self.extract(source, start);
                self.splat(element, count)
            }
            Some((start, stride)) => {
                let (region, start) = (Region::contiguous(source.count, count), self.index(start));
                self.read_region(source, Region { stride, ..region }, count, start)
            }
            None => {
                let indexes = self.constant_vector(Width::W32, indexes.iter().map(|&it| it.into()));
                self.permute(source, indexes)
            }
        })
    }

    pub(super) fn permute(&mut self, source: Vector, indexes: Vector) -> Vector {
        let kind = VectorKind::Permute { length: source.count };
        self.emit(kind, (source.element, indexes.count), &[source.value, indexes.value])
    }
}
