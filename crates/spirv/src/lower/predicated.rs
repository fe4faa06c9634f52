//! Loads and stores that happen only if a predicate holds (SPV_INTEL_predicated_io).
//!
//! Each becomes a branch around a plain access, so a false predicate touches no memory.

use zemock_ir::ops::Width;
use zemock_ir::{Edge, Terminator};

use super::{Lowering, Operand};
use crate::error::Result;
use crate::words::{Id, Instruction};

/// `OpPredicatedLoadINTEL` and `OpPredicatedStoreINTEL`, which the `spirv` crate does not list.
pub const LOAD: u32 = 6258;
pub const STORE: u32 = 6259;

impl Lowering<'_> {
    pub(super) fn predicated_load(&mut self, instruction: Instruction) -> Result<()> {
        let [ty, id, pointer, predicate, default] = instruction.words()?;
        let (ty, default) = (self.module().ty(ty)?, self.parts(default)?);
        let (after, default) = (self.f.block(), self.typed(ty, default)?.parts);
        self.skip_unless(predicate, Edge { target: after, args: default })?;
        let loaded = self.load_through(ty, pointer, instruction.rest(5))?;
        let loaded = self.unpack(Operand { ty, parts: loaded })?.parts;
        self.f.terminate(Terminator::Jump(Edge { target: after, args: loaded }));
        self.f.current = after;
        let result = self.build(ty, |f, width| f.param(after, width))?;
        self.define(id, ty, result)
    }

    pub(super) fn predicated_store(&mut self, instruction: Instruction) -> Result<()> {
        let [pointer, value, predicate] = instruction.words()?;
        let after = self.f.block();
        self.skip_unless(predicate, after.into())?;
        self.store_through(pointer, value, instruction.rest(3))?;
        self.f.terminate(Terminator::Jump(after.into()));
        self.f.current = after;
        self.check_operand_types()
    }

    fn skip_unless(&mut self, predicate: Id, skip: Edge) -> Result<()> {
        let (predicate, access) = (self.sized(predicate, Width::W8)?, self.f.block());
        self.f.terminate(Terminator::Branch(predicate, [access.into(), skip]));
        self.f.current = access;
        Ok(())
    }
}
