//! Variables, addresses, loads, stores and atomics.

use spirv::{MemoryAccess, Op, StorageClass};

use super::{Expression, Lowering, Operand, one};
use crate::ir::{self, Atomic, Function, Value, Values};
use crate::ops::{Func, Std, Width};
use crate::spirv::error::{Result, invalid};
use crate::spirv::types::{Kind, Type};
use crate::spirv::words::{Id, Instruction};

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

pub fn load_op(pointer: &Type, volatile: bool) -> ir::Op {
    use StorageClass::{CrossWorkgroup, UniformConstant, Workgroup};
    let shared = matches!(
        pointer.kind,
        Kind::Pointer { class: Some(CrossWorkgroup | UniformConstant | Workgroup), .. }
    );
    ir::Op::Load { shared, volatile }
}

fn is_volatile(memory_operands: Result<u32>) -> bool {
    memory_operands.unwrap_or(0) & MemoryAccess::VOLATILE.bits() != 0
}

impl<'a> Lowering<'a> {
    /// Returns whether the instruction is one of this family.
    pub(super) fn memory_statement(&mut self, op: Op, i: Instruction) -> Result<bool> {
        match op {
            Op::Store => {
                let (address, value) = (self.scalar(i.word(0)?)?, self.operand(i.word(1)?)?);
                self.store(address, value, is_volatile(i.word(2)))?;
            }
            Op::CopyMemory => {
                let [target, source] = i.words()?;
                let size = self.module().pointee(self.operand(target)?.ty)?.size;
                let (target, source) = (self.scalar(target)?, self.scalar(source)?);
                copy(&mut self.f, target, source, size);
            }
            Op::CopyMemorySized => {
                let [target, source, size] = i.words()?.map(|id| self.sized(id, Width::W64));
                let (target, source, size) = (target?, source?, size?);
                match self.f.as_constant(size) {
                    Some(size) => copy(&mut self.f, target, source, size),
                    None => drop(self.f.push(ir::Op::Copy, Width::W8, &[target, source, size])),
                }
            }
            Op::AtomicStore | Op::AtomicFlagClear => {
                let address = self.scalar(i.word(0)?)?;
                let value = match op {
                    Op::AtomicStore => self.scalar(i.word(3)?)?,
                    _ => self.f.constant(Width::W32, 0),
                };
                self.atomic(Atomic::Exchange, self.f[value].width, &[address, value]);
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
                let volatile = is_volatile(e.args.word(1));
                let (op, base) =
                    (load_op(self.operand(pointer)?.ty, volatile), self.scalar(pointer)?);
                self.read(e.ty, |f, offset, width| {
                    let address = f.offset(base, offset);
                    f.access(op, width, &[address])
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
            _ => return Ok(self.atomic_expression(e)?.map(one)),
        }))
    }

    pub(super) fn variable(&mut self, e: Expression<'a>) -> Result<Value> {
        let variable = self.f.private(self.module().pointee(e.ty)?.size);
        if let Ok(initialiser) = e.args.word(1) {
            let value = self.operand(initialiser)?;
            self.store(variable, value, false)?;
        }
        Ok(variable)
    }

    fn store(&mut self, base: Value, value: Operand, volatile: bool) -> Result<()> {
        self.write(&value, |f, offset, piece| {
            let address = f.offset(base, offset);
            f.access(ir::Op::Store { volatile }, f[piece].width, &[address, piece]);
            Ok(())
        })
    }

    fn access_chain(&mut self, e: Expression, steps_pointer: bool) -> Result<Value> {
        let base = e.args.word(0)?;
        let mut ty = self.module().pointee(self.operand(base)?.ty)?;
        let mut address = self.scalar(base)?;
        for (position, &id) in e.args.rest(1).iter().enumerate() {
            ty = match &ty.kind {
                _ if steps_pointer && position == 0 => ty,
                Kind::Array(element, _) | Kind::Vector(element, _) => element,
                _ => {
                    let (member, offset, _) = ty.member(self.known(id)?)?;
                    (ty, address) = (member, self.f.offset(address, offset));
                    continue;
                }
            };
            let index = self.scalar(id)?;
            address = self.f.index(address, index, ty.size);
        }
        Ok(address)
    }

    fn atomic_expression(&mut self, e: Expression) -> Result<Option<Value>> {
        let update = |func| (Atomic::Update(func), &[3][..]);
        let (atomic, operands) = match e.op {
            Op::AtomicLoad => (Atomic::Load, &[][..]),
            Op::AtomicExchange => (Atomic::Exchange, &[3][..]),
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                (Atomic::CompareExchange, &[4, 5][..])
            }
            Op::AtomicIIncrement | Op::AtomicIDecrement => (Atomic::Update(Func::Add), &[][..]),
            Op::AtomicFlagTestAndSet => (Atomic::Exchange, &[][..]),
            Op::AtomicIAdd => update(Func::Add),
            Op::AtomicISub => update(Func::Sub),
            Op::AtomicSMin => update(Func::Std(Std::s_min)),
            Op::AtomicUMin => update(Func::Std(Std::u_min)),
            Op::AtomicSMax => update(Func::Std(Std::s_max)),
            Op::AtomicUMax => update(Func::Std(Std::u_max)),
            Op::AtomicAnd => update(Func::And),
            Op::AtomicOr => update(Func::Or),
            Op::AtomicXor => update(Func::Xor),
            Op::AtomicFAddEXT => update(Func::FAdd),
            Op::AtomicFMinEXT => update(Func::Std(Std::fmin)),
            Op::AtomicFMaxEXT => update(Func::Std(Std::fmax)),
            _ => return Ok(None),
        };
        let is_flag = e.op == Op::AtomicFlagTestAndSet;
        let width = if is_flag { Width::W32 } else { e.ty.width()? };
        let ids = [0].iter().chain(operands).map(|&index| e.args.word(index));
        let mut args = ids.map(|id: Result<Id>| self.scalar(id?)).collect::<Result<Values>>()?;
        match e.op {
            Op::AtomicIIncrement | Op::AtomicFlagTestAndSet => args.push(self.f.constant(width, 1)),
            Op::AtomicIDecrement => args.push(self.f.constant(width, u64::MAX)),
            _ => {}
        }
        if let Atomic::Update(func) = atomic
            && self.f.routine(func, width, &[args[1], args[1]]).is_none()
        {
            return invalid("the type is wrong for the operation");
        }
        let old = self.atomic(atomic, width, &args);
        Ok(Some(if is_flag { self.f.compare_constant(Func::Ne, old, 0) } else { old }))
    }

    fn atomic(&mut self, atomic: Atomic, width: Width, args: &[Value]) -> Value {
        self.f.ill_typed |= args[1..].iter().any(|&arg| self.f[arg].width != width);
        self.f.access(ir::Op::Atomic(atomic), width, args)
    }
}

/// Copies between ranges that do not overlap.
pub fn copy(f: &mut Function, target: Value, source: Value, size: u64) {
    if size > MAX_UNROLLED_COPY {
        let (source, size) = (f.resize(source, Width::W64), f.constant(Width::W64, size));
        f.access(ir::Op::Copy, Width::W8, &[target, source, size]);
        return;
    }
    for (offset, width) in pieces(size) {
        let (to, from) = (f.offset(target, offset), f.offset(source, offset));
        let piece = f.access(ir::Op::Load { shared: false, volatile: false }, width, &[from]);
        f.store(to, piece);
    }
}
