//! Private variables, address arithmetic, loads, stores and copies.

use spirv::{MemoryAccess, Op, StorageClass};
use zemock_ir::ops::{Func, Width};
use zemock_ir::{self as ir, Align, Function, Value, Values};

use super::{Expression, Lowering, Operand, one};
use crate::error::Result;
use crate::types::{Kind, Type};
use crate::words::Instruction;

/// A copy of up to this many bytes becomes loads and stores, which promotion can remove.
pub const MAX_UNROLLED_COPY: u64 = 1024;

/// Covers `size` bytes with the widest scalars that fit.
pub fn pieces(size: u64) -> impl Iterator<Item = (u64, Width)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let width = Width::of_bytes(1 << (size - at).min(8).checked_ilog2()?)?;
        at += width.bytes();
        Some((at - width.bytes(), width))
    })
}

/// The operation for a load through a pointer of this type.
pub fn load_op(pointer: &Type, volatile: bool, align: Align) -> ir::Op {
    use StorageClass::{CrossWorkgroup, UniformConstant, Workgroup};
    let non_private = matches!(
        pointer.kind,
        Kind::Pointer { class: Some(CrossWorkgroup | UniformConstant | Workgroup), .. }
    );
    ir::Op::Load { non_private, volatile, align }
}

/// What the memory operands of an access say.
#[derive(Clone, Copy)]
struct MemoryOperands {
    volatile: bool,
    align: Align,
}

impl MemoryOperands {
    /// Reads a mask and its parameters. Without an alignment among them, `natural` holds.
    fn read(words: &[u32], natural: u64) -> Self {
        let mask = MemoryAccess::from_bits_retain(words.first().copied().unwrap_or(0));
        let stated = words.get(1).filter(|_| mask.contains(MemoryAccess::ALIGNED));
        let align = Align::of_bytes(stated.map_or(natural, |&bytes| bytes.into()));
        Self { volatile: mask.contains(MemoryAccess::VOLATILE), align }
    }

    /// The alignments of a copy's target and source. One set of operands stands for both.
    fn of_copy(words: &[u32], natural: u64) -> [Align; 2] {
        let without_parameter =
            MemoryAccess::VOLATILE | MemoryAccess::NONTEMPORAL | MemoryAccess::NON_PRIVATE_POINTER;
        let parameters =
            words.first().map_or(0, |mask| (mask & !without_parameter.bits()).count_ones());
        let second = words.get(1 + parameters as usize..).filter(|rest| !rest.is_empty());
        [words, second.unwrap_or(words)].map(|words| Self::read(words, natural).align)
    }
}

impl<'a> Lowering<'a> {
    /// Returns whether the instruction is one of this family.
    pub(super) fn memory_statement(&mut self, op: Op, i: Instruction) -> Result<bool> {
        match op {
            Op::Store => {
                let (address, value) = (self.scalar(i.word(0)?)?, self.operand(i.word(1)?)?);
                self.store(address, &value, MemoryOperands::read(i.rest(2), value.ty.align))?;
            }
            Op::CopyMemory => {
                let [target, source] = i.words()?;
                let ty = self.module().pointee(self.operand(target)?.ty)?;
                let aligns = MemoryOperands::of_copy(i.rest(2), ty.align);
                let (target, source) = (self.scalar(target)?, self.scalar(source)?);
                copy(&mut self.f, target, source, ty.size, aligns);
            }
            Op::CopyMemorySized => {
                let [target, source, size] = i.words()?.map(|id| self.sized(id, Width::W64));
                let (target, source, size) = (target?, source?, size?);
                let aligns @ [target_align, source_align] = MemoryOperands::of_copy(i.rest(3), 1);
                if let Some(size) = self.f.as_constant(size) {
                    copy(&mut self.f, target, source, size, aligns);
                } else {
                    self.f.push(
                        ir::Op::Copy { target_align, source_align },
                        Width::W8,
                        &[target, source, size],
                    );
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn memory(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        Ok(Some(match e.op {
            Op::Variable => one(self.variable(e)?),
            Op::Load => {
                let pointer = e.args.word(0)?;
                let MemoryOperands { volatile, align } =
                    MemoryOperands::read(e.args.rest(1), e.ty.align);
                let (pointer_type, base) = (self.operand(pointer)?.ty, self.scalar(pointer)?);
                self.read(e.ty, |f, offset, width| {
                    let address = f.offset(base, offset);
                    f.access(
                        load_op(pointer_type, volatile, align.at_offset(offset)),
                        width,
                        &[address],
                    )
                })?
            }
            Op::AccessChain | Op::InBoundsAccessChain => one(self.access_chain(e, false)?),
            Op::PtrAccessChain | Op::InBoundsPtrAccessChain => one(self.access_chain(e, true)?),
            Op::PtrDiff => {
                let size = self.module().pointee(self.operand(e.args.word(0)?)?.ty)?.size;
                let width = e.ty.width()?;
                self.zip(e.args.words()?, |f, pointers: [Value; 2]| {
                    let bytes = f.apply(Func::Sub, pointers);
                    let elements = f.with_constant(Func::SDiv, bytes, size);
                    f.resize(elements, width)
                })?
            }
            Op::SizeOf => {
                let size = self.module().pointee(self.operand(e.args.word(0)?)?.ty)?.size;
                one(self.f.constant(e.ty.width()?, size))
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn variable(&mut self, e: Expression<'a>) -> Result<Value> {
        let variable = self.f.private(self.module().pointee(e.ty)?.size);
        if let Ok(initialiser) = e.args.word(1) {
            let value = self.operand(initialiser)?;
            self.store(variable, &value, MemoryOperands::read(&[], value.ty.align))?;
        }
        Ok(variable)
    }

    fn store(&mut self, base: Value, value: &Operand, operands: MemoryOperands) -> Result<()> {
        self.write(value, |f, offset, piece| {
            let address = f.offset(base, offset);
            let op = ir::Op::Store {
                volatile: operands.volatile,
                align: operands.align.at_offset(offset),
            };
            f.access(op, f[piece].width, &[address, piece]);
            Ok(())
        })
    }

    /// With `has_element`, the first index steps over whole pointees, as in `OpPtrAccessChain`.
    fn access_chain(&mut self, e: Expression, has_element: bool) -> Result<Value> {
        let base = e.args.word(0)?;
        let mut ty = self.module().pointee(self.operand(base)?.ty)?;
        let mut address = self.scalar(base)?;
        for (position, &id) in e.args.rest(1).iter().enumerate() {
            ty = match &ty.kind {
                _ if has_element && position == 0 => ty,
                Kind::Array(element, _) | Kind::Vector(element, _) => element,
                _ => {
                    let (member, offset, _) = ty.member(self.constant_operand(id)?)?;
                    (ty, address) = (member, self.f.offset(address, offset));
                    continue;
                }
            };
            let index = self.scalar(id)?;
            address = self.f.index(address, index, ty.size);
        }
        Ok(address)
    }
}

/// Copies between ranges that do not overlap.
pub fn copy(
    f: &mut Function,
    target: Value,
    source: Value,
    size: u64,
    [target_align, source_align]: [Align; 2],
) {
    if size > MAX_UNROLLED_COPY {
        let (source, size) = (f.resize(source, Width::W64), f.constant(Width::W64, size));
        f.access(ir::Op::Copy { target_align, source_align }, Width::W8, &[target, source, size]);
        return;
    }
    for (offset, width) in pieces(size) {
        let (to, from) = (f.offset(target, offset), f.offset(source, offset));
        let piece = f.load(from, width, source_align.at_offset(offset));
        f.store(to, piece, target_align.at_offset(offset));
    }
}
