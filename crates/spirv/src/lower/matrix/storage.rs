//! Where cooperative matrices are kept.
//!
//! A matrix as a value is the address of a private buffer with the work-item's fragment. Only the
//! instruction that defines the value writes that buffer.
//!
//! In a variable, a matrix takes eight bytes, because LLVM gives it the size of a pointer and
//! counts on that in the offsets that it computes. They hold the address of a buffer that the
//! variable gets when it is declared, and loads and stores copy from and to that.

use zemock_ir::ops::{Func, Width};
use zemock_ir::{self as ir, Align, Block, Value, Values};

use crate::error::Result;
use crate::lower::memory::{copy, pieces};
use crate::lower::{Lowering, one};
use crate::types::{Kind, Type};

/// Above this many bytes, one copy for each work-item is quicker than loads and stores.
const MAX_UNROLLED_COPY: u64 = 64;

/// The eight bytes of a matrix within a variable.
#[derive(Clone, Copy)]
pub struct Slot {
    address: Value,
    offset: u64,
    buffer: Value,
    bytes: u64,
}

impl Lowering<'_> {
    /// Gives each matrix within a new variable its buffer.
    pub fn declare_matrices(&mut self, ty: &Type, address: Value) -> Result<()> {
        let members = match &ty.kind {
            _ if !ty.has_matrix => return Ok(()),
            Kind::Array(_, count) => *count,
            Kind::Struct(members) => members.len() as u64,
            _ => {
                let bytes = self.fragment(ty)?.bytes();
                let buffer = self.f.private(bytes);
                self.f.store_aligned(address, buffer);
                let (variable, offset) = self.f.split_offset(address);
                let slots = self.matrix_slots.entry(variable).or_default();
                slots.push(Slot { address, offset, buffer, bytes });
                return Ok(());
            }
        };
        (0..members).try_for_each(|index| {
            self.f.charge(64)?;
            let (member, offset, _) = ty.member(index)?;
            let address = self.f.offset(address, offset);
            self.declare_matrices(member, address)
        })
    }

    /// Gives matrices their buffers back after `size` bytes at `target` have been overwritten, as
    /// when a struct is zeroed. After a copy, a slot may name another matrix, whose values it takes.
    pub fn repair_matrices(&mut self, target: Value, size: u64, is_copy: bool) {
        let (variable, start) = self.f.split_offset(target);
        let Some(slots) = self.matrix_slots.get(&variable) else { return };
        let is_hit = |slot: &&Slot| slot.offset.wrapping_sub(start) < size;
        let slots: Vec<_> = slots.iter().filter(is_hit).copied().collect();
        for Slot { address, buffer, bytes, .. } in slots {
            if is_copy {
                let copied = self.matrix_buffer(address);
                let is_null = self.f.compare_constant(Func::Eq, copied, 0);
                let source = self.f.select(is_null, buffer, copied);
                self.copy_fragment(buffer, source, bytes);
            }
            self.f.store_aligned(address, buffer);
        }
    }

    /// The buffer of the matrix that is at an address within a variable.
    pub fn matrix_buffer(&mut self, address: Value) -> Value {
        self.f.load(address, Width::W64, Width::W64.into())
    }

    pub(super) fn load_matrix(&mut self, ty: &Type, address: Value) -> Result<Value> {
        let (bytes, source) = (self.fragment(ty)?.bytes(), self.matrix_buffer(address));
        let buffer = self.f.private(bytes);
        self.copy_fragment(buffer, source, bytes);
        Ok(buffer)
    }

    pub fn store_matrix(&mut self, ty: &Type, address: Value, matrix: Value) -> Result<()> {
        let (bytes, target) = (self.fragment(ty)?.bytes(), self.matrix_buffer(address));
        self.copy_fragment(target, matrix, bytes);
        Ok(())
    }

    pub(super) fn copy_fragment(&mut self, target: Value, source: Value, bytes: u64) {
        if bytes <= MAX_UNROLLED_COPY {
            return copy(&mut self.f, target, source, bytes, [Align::BYTE; 2]);
        }
        let op = ir::Op::Copy { target_align: Align::BYTE, source_align: Align::BYTE };
        let size = self.f.constant(Width::W64, bytes);
        self.f.access(op, Width::W8, &[target, source, size]);
    }

    /// A new buffer that holds these scalars, one after another.
    pub(super) fn buffer_of(&mut self, bytes: u64, scalars: &[Value]) -> Value {
        let (buffer, mut offset) = (self.f.private(bytes), 0);
        for &scalar in scalars {
            let address = self.f.offset(buffer, offset);
            self.f.store(address, scalar, Align::BYTE);
            offset += self.f[scalar].width.bytes();
        }
        buffer
    }

    /// A matrix of which every element is `value`, or else zero.
    pub fn filled_matrix(&mut self, ty: &Type, value: Option<Value>) -> Result<Values> {
        let fragment = self.fragment(ty)?;
        let mut wide = value.unwrap_or_else(|| self.f.constant(fragment.element, 0));
        self.f.ill_typed |= self.f[wide].width != fragment.element;
        while self.f[wide].width < Width::W64 && !self.f.ill_typed {
            wide = self.f.concat(wide, wide);
        }
        let bytes = fragment.bytes();
        let scalars: Values = pieces(bytes).map(|(_, width)| self.f.resize(wide, width)).collect();
        Ok(one(self.buffer_of(bytes, &scalars)))
    }

    /// A phi. Its parameters are the contents and not the address, since the next iteration of a
    /// loop may overwrite the buffer that they came from.
    pub fn matrix_phi(&mut self, ty: &Type, block: Block) -> Result<Values> {
        let bytes = self.fragment(ty)?.bytes();
        let params: Values = pieces(bytes).map(|(_, width)| self.f.param(block, width)).collect();
        let current = std::mem::replace(&mut self.f.current, block);
        let buffer = self.buffer_of(bytes, &params);
        self.f.current = current;
        Ok(one(buffer))
    }

    /// What an edge passes to such a phi.
    pub fn matrix_contents(&mut self, ty: &Type, matrix: Value) -> Result<Values> {
        let bytes = self.fragment(ty)?.bytes();
        let load = |(offset, width)| {
            let address = self.f.offset(matrix, offset);
            self.f.load(address, width, Align::BYTE)
        };
        Ok(pieces(bytes).map(load).collect())
    }
}
