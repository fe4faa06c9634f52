//! Packed vectors, and the ways between them and scalars.
//!
//! An operand of a long vector type is in either form: it has one part, or one for each element.
//! Each use converts it as needed, so an instruction that knows nothing of packing still works.

use std::sync::Arc;

use zemock_ir::ops::{Func, Width};
use zemock_ir::vector::{Region, Type as IrType, VectorKind, VectorOp};
use zemock_ir::{Align, Block, Edge, Op, Terminator, Value, Values};

use crate::error::{Result, invalid};
use crate::lower::{Lowering, Operand, one};
use crate::types::{Kind, Type};

/// Up to this length, scalars are quicker: they run across work-items.
const MAX_SHORT: u64 = 4;

/// A vector of the IR, as elements of some width.
#[derive(Clone, Copy)]
pub struct Vector {
    pub value: Value,
    pub element: Width,
    pub count: u16,
}

impl Vector {
    pub fn bytes(self) -> u64 {
        self.element.bytes() * u64::from(self.count)
    }

    /// The same bytes, cut into other elements.
    pub fn cast(self, element: Width) -> Result<Self> {
        match u16::try_from(self.bytes() / element.bytes()) {
            Ok(count) if self.bytes().is_multiple_of(element.bytes()) => {
                Ok(Self { element, count, ..self })
            }
            _ => invalid("the size of a vector does not suit its use"),
        }
    }
}

/// The width and the number of the elements of a vector. A scalar counts as one.
pub fn shape(ty: &Type) -> Result<(Width, u16)> {
    Ok((ty.width()?, ty.scalars as u16))
}

/// Whether values of a type can be packed, and are worth it.
pub fn is_long(ty: &Type) -> bool {
    matches!(ty.kind, Kind::Vector(_, count) if count > MAX_SHORT)
        && (is_bool(ty) || !ty.has_odd_width())
        && ty.width().is_ok()
}

pub fn is_bool(ty: &Type) -> bool {
    matches!(ty.element().kind, Kind::Bool)
}

pub fn is_packed(operand: &Operand) -> bool {
    operand.parts.len() == 1 && is_long(operand.ty)
}

impl<'a> Lowering<'a> {
    /// Whether the code that is being read keeps values of this type packed.
    pub(super) fn packs(&self, ty: &Type) -> bool {
        self.module().is_vector_compute && is_long(ty)
    }

    /// Whether `parts` are a packed vector of this type.
    pub(in crate::lower) fn is_packed_as(&self, ty: &Type, parts: &[Value]) -> bool {
        let size = || ty.element().size * ty.scalars;
        matches!(parts, [value] if is_long(ty) && self.simd.sizes.get(value) == Some(&size()))
    }

    /// Appends an operation, and gives its result. That is a vector only if the operation's is.
    pub(super) fn emit(
        &mut self,
        kind: VectorKind,
        (element, count): (Width, u16),
        args: &[Value],
    ) -> Vector {
        let op = VectorOp { kind, element, count };
        let value = self.f.vector(op, args);
        let mut sizes = op.operands().into_iter().map(IrType::bytes).zip(args);
        self.f.ill_typed |= sizes.any(|(bytes, arg)| {
            bytes.is_some_and(|bytes| self.simd.sizes.get(arg) != Some(&bytes.into()))
        });
        let Some(IrType::Vector(element, count)) = op.result() else {
            return Vector { value, element, count };
        };
        let vector = Vector { value, element, count };
        self.simd.sizes.insert(value, vector.bytes());
        vector
    }

    pub(super) fn constant_vector(
        &mut self,
        element: Width,
        elements: impl Iterator<Item = u64>,
    ) -> Vector {
        let size = element.bytes() as usize;
        let bytes: Arc<[u8]> =
            elements.flat_map(|it| it.to_le_bytes().into_iter().take(size)).collect();
        // The next instruction that is read finds the budget spent.
        _ = self.f.charge(bytes.len() / 8);
        let count = (bytes.len() / size) as u16;
        let index = *self.simd.constants.entry(bytes).or_insert_with_key(|bytes| {
            self.f.constants.push(bytes.clone());
            self.f.constants.len() as u32 - 1
        });
        self.emit(VectorKind::Constant(index), (element, count), &[])
    }

    pub(super) fn splat(&mut self, scalar: Value, count: u16) -> Vector {
        let element = self.f[scalar].width;
        match self.f.as_constant(scalar) {
            Some(bits) => self.constant_vector(element, std::iter::repeat_n(bits, count.into())),
            None => self.emit(VectorKind::Splat, (element, count), &[scalar]),
        }
    }

    pub(super) fn zeros(&mut self, (element, count): (Width, u16)) -> Vector {
        self.constant_vector(element, std::iter::repeat_n(0, count.into()))
    }

    pub(super) fn index(&mut self, position: impl Into<u64>) -> Value {
        self.f.constant(Width::W32, position.into())
    }

    pub(super) fn insert(&mut self, vector: Vector, scalar: Value, index: Value) -> Vector {
        self.emit(
            VectorKind::Insert,
            (vector.element, vector.count),
            &[vector.value, scalar, index],
        )
    }

    /// Looks through what makes a scalar into a vector, since LLVM does that to repeat one.
    pub(super) fn extract(&mut self, vector: Vector, index: Value) -> Value {
        let source = &self.f[vector.value];
        if let Op::Vector(op) = source.op
            && op.element == vector.element
            && let Some(position) = self.f.as_constant(index).filter(|&it| it < vector.count.into())
        {
            match op.kind {
                VectorKind::Splat => return source.args[0],
                VectorKind::Insert if source.args[2] == index => return source.args[1],
                VectorKind::Constant(number) => {
                    let size = op.element.bytes() as usize;
                    let bytes =
                        &self.f.constants[number as usize][position as usize * size..][..size];
                    let bits = bytes.iter().rev().fold(0, |high, &it| high << 8 | u64::from(it));
                    return self.f.constant(op.element, bits);
                }
                _ => {}
            }
        }
        self.emit(VectorKind::Extract, (vector.element, vector.count), &[vector.value, index]).value
    }

    pub(super) fn read_region(
        &mut self,
        whole: Vector,
        region: Region,
        count: u16,
        start: Value,
    ) -> Vector {
        if self.is_whole(region, count, start) {
            return whole;
        }
        self.emit(VectorKind::Read(region), (whole.element, count), &[whole.value, start])
    }

    pub(super) fn write_region(
        &mut self,
        whole: Vector,
        region: Region,
        part: Vector,
        start: Value,
    ) -> Vector {
        if self.is_whole(region, part.count, start) {
            return part;
        }
        let args = [whole.value, part.value, start];
        self.emit(VectorKind::Write(region), (whole.element, part.count), &args)
    }

    fn is_whole(&self, region: Region, count: u16, start: Value) -> bool {
        let whole = Region::contiguous(count, count);
        region == whole && self.f.as_constant(start) == Some(0)
    }

    /// `count` neighbouring elements from a constant position.
    pub(super) fn slice(&mut self, whole: Vector, start: u16, count: u16) -> Vector {
        let start = self.index(start);
        self.read_region(whole, Region::contiguous(whole.count, count), count, start)
    }

    pub(super) fn with_slice(&mut self, whole: Vector, start: u16, part: Vector) -> Vector {
        let start = self.index(start);
        self.write_region(whole, Region::contiguous(whole.count, part.count), part, start)
    }

    /// An operand as a packed vector, whatever its length.
    pub(super) fn pack(&mut self, operand: &Operand) -> Result<Vector> {
        let (element, count) = shape(operand.ty)?;
        let parts = &operand.parts;
        if is_packed(operand) {
            return Ok(Vector { value: parts[0], element, count });
        }
        if parts.iter().all(|&part| part == parts[0]) {
            return Ok(self.splat(parts[0], count));
        }
        let known: Vec<_> = parts.iter().map(|&part| self.f.as_constant(part)).collect();
        let mut vector = self.constant_vector(element, known.iter().map(|it| it.unwrap_or(0)));
        for position in (0..count).filter(|&it| known[usize::from(it)].is_none()) {
            let index = self.index(position);
            vector = self.insert(vector, parts[usize::from(position)], index);
        }
        Ok(vector)
    }

    pub(super) fn elements(&mut self, vector: Vector) -> Values {
        let element = |position| {
            let index = self.index(position);
            self.extract(vector, index)
        };
        (0..vector.count).map(element).collect()
    }

    /// An operand with a part for each of its scalars.
    pub(in crate::lower) fn unpack(&mut self, operand: Operand<'a>) -> Result<Operand<'a>> {
        if !is_packed(&operand) {
            return Ok(operand);
        }
        let vector = self.pack(&operand)?;
        self.f.charge(vector.count.into())?;
        Ok(Operand { parts: self.elements(vector), ..operand })
    }

    pub(in crate::lower) fn unpack_all(
        &mut self,
        operands: &[Operand<'a>],
    ) -> Result<Vec<Operand<'a>>> {
        operands.iter().map(|operand| self.unpack(operand.clone())).collect()
    }

    /// The parts of a result of type `ty`, which has the bytes of `vector`.
    pub(super) fn finish(&mut self, ty: &Type, vector: Vector) -> Result<Values> {
        let vector = vector.cast(ty.width()?)?;
        Ok(if is_long(ty) { one(vector.value) } else { self.elements(vector) })
    }

    /// Gives a block the parameters for a value.
    pub(in crate::lower) fn block_params(&mut self, ty: &Type, block: Block) -> Result<Values> {
        if !self.packs(ty) {
            return self.build(ty, |f, width| f.param(block, width));
        }
        let param = self.f.param(block, Width::W64);
        self.simd.sizes.insert(param, ty.element().size * ty.scalars);
        Ok(one(param))
    }

    /// A value in the form that those parameters take.
    pub(in crate::lower) fn block_args(&mut self, ty: &'a Type, parts: Values) -> Result<Values> {
        let operand = self.typed(ty, parts)?;
        Ok(if self.packs(ty) {
            one(self.pack(&operand)?.value)
        } else {
            self.unpack(operand)?.parts
        })
    }

    /// The value that `body` gives if a condition holds, and else `otherwise`.
    pub(super) fn when(
        &mut self,
        condition: Value,
        otherwise: Value,
        body: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        if let Some(bits) = self.f.as_constant(condition) {
            return if bits == 0 { Ok(otherwise) } else { body(self) };
        }
        let target = self.f.block();
        let merged = self.f.param(target, self.f[otherwise].width);
        if let Some(&size) = self.simd.sizes.get(&otherwise) {
            self.simd.sizes.insert(merged, size);
        }
        let is_skipped = self.f.compare_constant(Func::Eq, condition, 0);
        self.f.branch_if(is_skipped, Edge { target, args: one(otherwise) });
        let args = one(body(self)?);
        self.f.ill_typed |= self.f[args[0]].width != self.f[otherwise].width;
        self.f.terminate(Terminator::Jump(Edge { target, args }));
        self.f.current = target;
        Ok(merged)
    }

    /// Runs `body` only if a condition holds.
    pub(super) fn only_if(
        &mut self,
        condition: Value,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.when(condition, condition, |this| body(this).map(|()| condition)).map(drop)
    }

    /// Loads a value whole, if it is one that is kept packed. Booleans are bits in memory.
    pub(in crate::lower) fn load_packed(
        &mut self,
        ty: &Type,
        address: Value,
        align: Align,
    ) -> Result<Option<Values>> {
        if !self.packs(ty) || is_bool(ty) {
            return Ok(None);
        }
        Ok(Some(one(self.emit(VectorKind::Load(align), shape(ty)?, &[address]).value)))
    }

    /// The same for a store. Returns whether it was made.
    pub(in crate::lower) fn store_packed(
        &mut self,
        address: Value,
        value: &Operand,
        align: Align,
    ) -> Result<bool> {
        let is_whole = self.packs(value.ty) && !is_bool(value.ty);
        if is_whole {
            let vector = self.pack(value)?;
            self.store_vector_at(address, vector, align);
        }
        Ok(is_whole)
    }

    pub(super) fn store_vector_at(&mut self, address: Value, vector: Vector, align: Align) {
        self.emit(
            VectorKind::Store(align),
            (vector.element, vector.count),
            &[address, vector.value],
        );
    }
}
