//! Cooperative matrices as values, alone or within structs and arrays.
//!
//! Among the scalars of a value, a matrix is the address of a private buffer with the work-item's
//! fragment. Only the instruction that defines the matrix writes that buffer, so most instructions
//! can pass the address on like any scalar. Loads, stores and phis copy the fragment.

use zemock_ir::ops::Width;
use zemock_ir::{self as ir, Align, Block, Value, Values};

use super::fragment::Fragment;
use crate::error::Result;
use crate::lower::Lowering;
use crate::lower::memory;
use crate::types::Type;

/// Above this many bytes, one copy for each work-item is quicker than loads and stores.
const MAX_UNROLLED_COPY: u64 = 64;

/// The pieces in which a fragment is passed on. None is wider than a sum, so that a loop can keep each
/// in a vector register as it is.
fn pieces(bytes: u64) -> impl Iterator<Item = (u64, Width)> {
    memory::pieces(bytes).flat_map(|(offset, width)| {
        let piece = width.min(Width::W32);
        (offset..offset + width.bytes()).step_by(piece.bytes() as usize).map(move |at| (at, piece))
    })
}

/// One matrix within a type.
struct Member {
    /// Its place among the scalars of a value, and in memory.
    position: usize,
    offset: u64,
    fragment: Fragment,
}

impl Lowering<'_> {
    fn matrices_in(&mut self, ty: &Type) -> Result<Vec<Member>> {
        let (mut members, mut position) = (Vec::new(), 0);
        if ty.has_matrix {
            self.f.charge(ty.cost()? as usize)?;
            ty.visit(0, &mut |offset, part| {
                if part.has_matrix {
                    let fragment = self.fragment(part)?;
                    self.f.charge(fragment.bytes() as usize)?;
                    members.push(Member { position, offset, fragment });
                }
                position += part.scalars as usize;
                Ok(())
            })?;
        }
        Ok(members)
    }

    /// Completes a value whose other scalars have been loaded from `base`.
    pub fn load_matrices(&mut self, ty: &Type, base: Value, parts: &mut Values) -> Result<()> {
        for Member { position, offset, fragment } in self.matrices_in(ty)? {
            let (address, bytes) = (self.f.offset(base, offset), fragment.bytes());
            let (stored, source) = self.stored_matrix(bytes, address)?;
            self.check_stamp(stored);
            parts[position] = self.f.private(bytes);
            self.copy_fragment(parts[position], source, bytes);
        }
        Ok(())
    }

    /// Stores the matrices of a value, and leaves their stamps in their place among its scalars.
    pub fn store_matrices(&mut self, ty: &Type, base: Value, parts: &mut Values) -> Result<()> {
        for Member { position, offset, fragment } in self.matrices_in(ty)? {
            let (address, bytes) = (self.f.offset(base, offset), fragment.bytes());
            let (stored, target) = self.stored_matrix(bytes, address)?;
            self.copy_fragment(target, parts[position], bytes);
            parts[position] = self.renew_stamp(stored);
        }
        Ok(())
    }

    /// Completes a value whose other scalars are zero.
    pub fn zero_matrices(&mut self, ty: &Type, parts: &mut Values) -> Result<()> {
        for Member { position, fragment, .. } in self.matrices_in(ty)? {
            let zero = self.f.constant(fragment.element, 0);
            parts[position] = self.filled_matrix(fragment, zero);
        }
        Ok(())
    }

    /// Completes a phi, with more parameters for the contents of its matrices. Their addresses will
    /// not do, since the next iteration of a loop may overwrite the buffers that they came from.
    pub fn matrix_params(&mut self, ty: &Type, block: Block, parts: &mut Values) -> Result<()> {
        for Member { position, fragment, .. } in self.matrices_in(ty)? {
            let bytes = fragment.bytes();
            let params: Values =
                pieces(bytes).map(|(_, width)| self.f.param(block, width)).collect();
            let current = std::mem::replace(&mut self.f.current, block);
            parts[position] = self.buffer_of(bytes, &params);
            self.f.current = current;
        }
        Ok(())
    }

    /// Adds what an edge passes to those parameters.
    pub fn matrix_args(&mut self, ty: &Type, parts: &mut Values) -> Result<()> {
        for Member { position, fragment, .. } in self.matrices_in(ty)? {
            for (offset, width) in pieces(fragment.bytes()) {
                let address = self.f.offset(parts[position], offset);
                parts.push(self.f.load(address, width, Align::BYTE));
            }
        }
        Ok(())
    }

    pub(super) fn copy_fragment(&mut self, target: Value, source: Value, bytes: u64) {
        if bytes <= MAX_UNROLLED_COPY {
            for (offset, width) in pieces(bytes) {
                let [to, from] = [target, source].map(|start| self.f.offset(start, offset));
                let piece = self.f.load(from, width, Align::BYTE);
                self.f.store(to, piece, Align::BYTE);
            }
            return;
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

    /// A matrix of which every element is `value`.
    pub(super) fn filled_matrix(&mut self, fragment: Fragment, value: Value) -> Value {
        self.f.ill_typed |= self.f[value].width != fragment.element;
        let mut wide = value;
        while self.f[wide].width < Width::W32 && !self.f.ill_typed {
            wide = self.f.concat(wide, wide);
        }
        let bytes = fragment.bytes();
        let scalars: Values = pieces(bytes).map(|(_, width)| self.f.resize(wide, width)).collect();
        self.buffer_of(bytes, &scalars)
    }
}
