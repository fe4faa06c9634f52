//! Private variables, address arithmetic, loads, stores and copies.

use spirv::{MemoryAccess, Op, StorageClass};
use zemock_ir::ops::{Func, Width};
use zemock_ir::{self as ir, Align, Function, Value, Values};

use super::{Expression, Lowering, Operand, one};
use crate::error::Result;
use crate::types::{Kind, Type};
use crate::words::{Id, Instruction};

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
    ir::Op::Load { non_private: is_non_private(pointer), volatile, align }
}

fn is_non_private(pointer: &Type) -> bool {
    use StorageClass::{CrossWorkgroup, UniformConstant, Workgroup};
    matches!(
        pointer.kind,
        Kind::Pointer { class: Some(CrossWorkgroup | UniformConstant | Workgroup), .. }
    )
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
                self.store_through(i.word(0)?, i.word(1)?, i.rest(2))?;
            }
            Op::CopyMemory => {
                let [target, source] = i.words()?;
                let is_untyped = self.operand(target)?.ty.is_untyped_pointer();
                let typed = self.operand(if is_untyped { source } else { target })?;
                let ty = self.module().pointee(typed.ty)?;
                let aligns = MemoryOperands::of_copy(i.rest(2), ty.align);
                let size = self.f.constant(Width::W64, ty.size);
                let operands = [self.scalar(target)?, self.scalar(source)?, size];
                self.copy_memory(operands, aligns)?;
            }
            Op::CopyMemorySized => {
                let [target, source, size] = i.words()?.map(|id| self.sized(id, Width::W64));
                let aligns = MemoryOperands::of_copy(i.rest(3), 1);
                self.copy_memory([target?, source?, size?], aligns)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn memory(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        Ok(Some(match e.op {
            Op::Variable | Op::UntypedVariableKHR => one(self.variable(e)?),
            // It marks the stack for variable-length arrays, which are refused where they are made.
            Op::SaveMemoryINTEL => one(self.f.constant(Width::W64, 0)),
            Op::Load => self.load_through(e.ty, e.args.word(0)?, e.args.rest(1))?,
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain => {
                let base = e.args.word(0)?;
                let ty = self.module().pointee(self.operand(base)?.ty)?;
                let ty = self.indexed_type(ty, e)?;
                let has_element = matches!(e.op, Op::PtrAccessChain | Op::InBoundsPtrAccessChain);
                one(self.access_chain(ty, base, e.args.rest(1), has_element)?)
            }
            Op::UntypedAccessChainKHR
            | Op::UntypedInBoundsAccessChainKHR
            | Op::UntypedPtrAccessChainKHR
            | Op::UntypedInBoundsPtrAccessChainKHR => {
                let [ty, base] = e.args.words()?;
                let has_element = matches!(
                    e.op,
                    Op::UntypedPtrAccessChainKHR | Op::UntypedInBoundsPtrAccessChainKHR
                );
                one(self.access_chain(self.module().ty(ty)?, base, e.args.rest(2), has_element)?)
            }
            Op::PtrDiff => {
                let size = match self.operand(e.args.word(0)?)?.ty {
                    pointer if pointer.is_untyped_pointer() => 1,
                    pointer => self.module().pointee(pointer)?.size,
                };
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

    /// The operands are the target, the source and the size.
    pub(super) fn copy_memory(&mut self, operands: [Value; 3], aligns: [Align; 2]) -> Result<()> {
        let [target, source, size] = operands;
        copy_sized(&mut self.f, operands, aligns);
        self.copy_shadow(target, Some(source), size)
    }

    pub(super) fn variable(&mut self, e: Expression<'a>) -> Result<Value> {
        let (ty, initialiser) = match e.op {
            Op::UntypedVariableKHR => (self.module().ty(e.args.word(1)?)?, e.args.word(2)),
            _ => (self.module().pointee(e.ty)?, e.args.word(1)),
        };
        let variable = self.private_variable(ty)?;
        if let Ok(initialiser) = initialiser {
            let value = self.operand(initialiser)?;
            self.store(variable, &value, MemoryOperands::read(&[], value.ty.align))?;
        }
        Ok(variable)
    }

    /// What `OpLoad` does, with its memory operands.
    pub(super) fn load_through(&mut self, ty: &Type, pointer: Id, how: &[u32]) -> Result<Values> {
        let MemoryOperands { volatile, align } = MemoryOperands::read(how, ty.align);
        let (pointer_type, base) = (self.operand(pointer)?.ty, self.scalar(pointer)?);
        if !volatile && let Some(parts) = self.load_packed(ty, base, align)? {
            return Ok(parts);
        }
        let mut parts = self.read(ty, |f, offset, width| {
            let address = f.offset(base, offset);
            f.access(load_op(pointer_type, volatile, align.at_offset(offset)), width, &[address])
        })?;
        if ty.has_matrix {
            self.load_matrices(ty, base, &mut parts)?;
        } else if !is_non_private(pointer_type) {
            self.load_shadow(base, &parts)?;
        }
        Ok(parts)
    }

    /// What `OpStore` does, with its memory operands.
    pub(super) fn store_through(&mut self, pointer: Id, value: Id, how: &[u32]) -> Result<()> {
        let (address, value) = (self.scalar(pointer)?, self.held(value)?);
        self.store(address, &value, MemoryOperands::read(how, value.ty.align))
    }

    fn store(&mut self, base: Value, value: &Operand<'a>, operands: MemoryOperands) -> Result<()> {
        if !operands.volatile && self.store_packed(base, value, operands.align)? {
            return Ok(());
        }
        let mut value = self.unpack(value.clone())?;
        if value.ty.has_matrix {
            self.store_matrices(value.ty, base, &mut value.parts)?;
        } else {
            self.store_shadow(base, &value.parts)?;
        }
        self.write(&value, |f, offset, piece| {
            let address = f.offset(base, offset);
            let op = ir::Op::Store {
                volatile: operands.volatile,
                align: operands.align.at_offset(offset),
            };
            f.access(op, f[piece].width, &[address, piece]);
            Ok(())
        })
    }

    /// The type that an access chain starts in. DPC++ may reach a matrix's element through a
    /// pointer to an aggregate that begins with the matrix, since LLVM's pointers have no types.
    fn indexed_type(&mut self, mut ty: &'a Type, e: Expression<'a>) -> Result<&'a Type> {
        let (Op::AccessChain, &[index], true) = (e.op, e.args.rest(1), ty.has_matrix) else {
            return Ok(ty);
        };
        let result = self.module().pointee(e.ty)?;
        let member = self.constant_operand(index).and_then(|index| ty.member(index));
        if result.has_matrix || member.is_ok_and(|(member, ..)| std::ptr::eq(member, result)) {
            return Ok(ty);
        }
        while matches!(ty.kind, Kind::Struct(_) | Kind::Array(..)) {
            ty = ty.member(0)?.0;
        }
        Ok(ty)
    }

    /// With `has_element`, the first index steps over whole pointees, as in `OpPtrAccessChain`.
    fn access_chain(
        &mut self,
        mut ty: &Type,
        base: Id,
        indexes: &[Id],
        has_element: bool,
    ) -> Result<Value> {
        let mut address = self.scalar(base)?;
        for (position, &id) in indexes.iter().enumerate() {
            ty = match &ty.kind {
                _ if has_element && position == 0 => ty,
                Kind::Array(element, _) | Kind::Vector(element, _) => element,
                Kind::Matrix(element, _) => {
                    address = self.fragment_at(ty, address)?;
                    element
                }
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

/// Copies a number of bytes that need not be a constant.
pub fn copy_sized(f: &mut Function, [target, source, size]: [Value; 3], aligns: [Align; 2]) {
    let [target_align, source_align] = aligns;
    match f.as_constant(size) {
        Some(size) => copy(f, target, source, size, aligns),
        None => {
            let op = ir::Op::Copy { target_align, source_align };
            f.access(op, Width::W8, &[target, source, size]);
        }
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
