//! Values as bytes: how they are read from memory and written to it, and how a bitcast regroups
//! them.
//!
//! As in LLVM, an integer takes only the bytes that its bits need, and a vector's components follow
//! one another bit by bit, even if they are booleans.

use zemock_ir::ops::{Func, Width};
use zemock_ir::{Function, Value, Values};

use super::integer::repack;
use super::memory::pieces;
use super::{Lowering, Operand};
use crate::error::{Result, invalid};
use crate::types::{Kind, Type};

impl Lowering<'_> {
    /// Makes a value from the pieces that `load` finds at its byte offsets.
    pub(super) fn read(
        &mut self,
        ty: &Type,
        mut load: impl FnMut(&mut Function, u64, Width) -> Value,
    ) -> Result<Values> {
        self.f.charge(ty.cost()? as usize)?;
        let (f, mut parts) = (&mut self.f, Values::new());
        ty.visit(0, &mut |at, ty| {
            if ty.is_bit_packed() {
                let loaded = pieces(ty.stored_bytes()?)
                    .map(|(offset, width)| (load(f, at + offset, width), width.bits()));
                let loaded: Vec<_> = loaded.collect();
                parts.extend(repack(f, loaded, ty.fields()?));
            } else {
                let value = load(f, at, ty.width()?);
                let is_bool = matches!(ty.kind, Kind::Bool);
                parts.push(if is_bool { f.compare_constant(Func::Ne, value, 0) } else { value });
            }
            Ok(())
        })?;
        Ok(parts)
    }

    /// Gives `store` each piece of a value, with its byte offset.
    pub(super) fn write(
        &mut self,
        value: &Operand,
        mut store: impl FnMut(&mut Function, u64, Value) -> Result<()>,
    ) -> Result<()> {
        self.f.charge(value.ty.cost()? as usize)?;
        let (f, mut parts) = (&mut self.f, value.parts.iter().copied());
        value.ty.visit(0, &mut |at, ty| {
            let mut own = parts.by_ref().take(ty.scalars as usize);
            if !ty.is_bit_packed() {
                return own.try_for_each(|part| store(f, at, part));
            }
            let (bytes, fields) = (ty.stored_bytes()?, ty.fields()?.map(|(_, bits)| bits));
            let sizes = pieces(bytes).map(|(_, width)| (width, width.bits()));
            let mut packed = pieces(bytes).zip(repack(f, own.zip(fields), sizes));
            packed.try_for_each(|((offset, _), piece)| store(f, at + offset, piece))
        })
    }
}

pub fn bitcast(f: &mut Function, source: Operand, ty: &Type) -> Result<Values> {
    f.charge(ty.cost()? as usize)?;
    if source.ty.total_bits()? != ty.total_bits()? {
        return invalid("the types differ in size");
    }
    if !source.ty.has_odd_width() && !ty.has_odd_width() {
        return Ok(regroup(f, source.parts, ty.width()?));
    }
    let sizes = source.ty.fields()?.map(|(_, bits)| bits);
    Ok(repack(f, source.parts.into_iter().zip(sizes), ty.fields()?))
}

/// The same bits in scalars of another width, lowest first.
pub fn regroup(f: &mut Function, mut parts: Values, width: Width) -> Values {
    while let Some(&first) = parts.first() {
        parts = match f[first].width.cmp(&width) {
            std::cmp::Ordering::Greater if !f.ill_typed => {
                parts.iter().flat_map(|&part| f.halves(part)).collect()
            }
            std::cmp::Ordering::Less => {
                parts.chunks_exact(2).map(|pair| f.concat(pair[0], pair[1])).collect()
            }
            _ => break,
        };
    }
    parts
}
