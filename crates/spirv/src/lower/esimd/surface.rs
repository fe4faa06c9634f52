//! Surfaces: the memory that an intrinsic's offsets count from.
//!
//! On a card, a work-group's local memory is flat, and its addresses are offsets of 32 bits. Here
//! each variable has an address of its own, so that accesses can be checked against it. The low half
//! of that address has its top bit set, and names the variable. Any other offset leads into the
//! memory of `slm_init`.

use spirv::StorageClass;
use zemock_ir::address::{NUMBER_SHIFT, SHORT_SHIFT, SHORT_VARIABLES};
use zemock_ir::ops::{Func, Width};
use zemock_ir::{Function, Local, Space, Value};

use crate::error::{Result, check_limit, unsupported};
use crate::lower::{Lowering, Operand};

/// The surface indexes of local memory, and of all global memory.
const LOCAL: u64 = 254;
const STATELESS: u64 = 255;

#[derive(Clone, Copy)]
pub enum Surface {
    /// Offsets are whole addresses.
    Stateless,
    /// Offsets count from this address.
    Based(Value),
    /// Offsets count from this address, unless they are the low halves of local addresses.
    Local(Value),
}

impl Surface {
    pub fn address(self, f: &mut Function, offset: Value) -> Value {
        let (Self::Based(base) | Self::Local(base)) = self else {
            return f.resize(offset, Width::W64);
        };
        let short = f.resize(offset, Width::W32);
        let offset = f.resize(short, Width::W64);
        let plain = f.apply(Func::Add, [offset, base]);
        if let Self::Based(_) = self {
            return plain;
        }
        let low = f.with_constant(Func::And, offset, i32::MAX as u64);
        let variable = f.with_constant(Func::LShr, low, SHORT_SHIFT);
        let high = f.with_constant(Func::Shl, variable, NUMBER_SHIFT);
        let distance = f.apply(Func::Or, [high, low]);
        let whole = f.offset(distance, Space::Local.address(0));
        let is_address = f.compare_constant(Func::SLt, short, 0);
        f.select(is_address, whole, plain)
    }
}

impl<'a> Lowering<'a> {
    /// Gives the work-group at least so many bytes of local memory, at offset 0.
    pub(in crate::lower) fn reserve_local(&mut self, size: u64) {
        match self.simd.shared_local.map(|index| &mut self.f.locals[index]) {
            Some(Local::Fixed { size: reserved }) => *reserved = size.max(*reserved),
            _ if size == 0 => {}
            _ => {
                self.simd.shared_local = Some(self.f.locals.len());
                self.f.locals.push(Local::Fixed { size });
            }
        }
    }

    pub(super) fn local_surface(&mut self) -> Result<Surface> {
        let count = self.f.locals.len() as u64;
        check_limit("the number of local variables in ESIMD", count, SHORT_VARIABLES as u64)?;
        let start = Space::Local.address(self.simd.shared_local.unwrap_or(0));
        let base = self.f.constant(Width::W64, start);
        let mut variables = self.scope.0.iter().flat_map(|unit| &unit.module.variables);
        let has_addresses = self.f.locals.iter().any(|it| matches!(it, Local::Argument { .. }))
            || variables.any(|variable| variable.class == Some(StorageClass::Workgroup));
        Ok(if has_addresses { Surface::Local(base) } else { Surface::Based(base) })
    }

    /// The index by which a kernel names the buffer of an accessor.
    pub(super) fn surface_index(&mut self, buffer: Value) -> Result<u64> {
        let surfaces = &mut self.simd.surfaces;
        if !self.f[buffer].op.is_leaf() {
            return unsupported("a surface that is not an argument of the kernel");
        } else if !surfaces.contains(&buffer) {
            surfaces.push(buffer);
        }
        check_limit("the number of surfaces", surfaces.len() as u64, LOCAL - 1)?;
        Ok(surfaces.iter().take_while(|&&it| it != buffer).count() as u64 + 1)
    }

    /// An index that names no surface leads to the null address.
    pub(super) fn surface(&mut self, index: &Operand) -> Result<Surface> {
        let index = self.only(index)?;
        match self.f.as_constant(index) {
            Some(LOCAL) => return self.local_surface(),
            Some(STATELESS) => return Ok(Surface::Stateless),
            _ => {}
        }
        let mut base = self.f.constant(Width::W64, 0);
        for (&buffer, number) in self.simd.surfaces.iter().zip(1..) {
            let is_it = self.f.compare_constant(Func::Eq, index, number);
            base = self.f.select(is_it, buffer, base);
        }
        Ok(Surface::Based(base))
    }
}
