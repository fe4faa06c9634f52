//! Functions that are written for one lane, as with `[[intel::sycl_esimd_vectorize]]`.
//!
//! A card runs all the lanes of such a function together. Here they run one after another.

use spirv::Decoration;
use zemock_ir::Values;

use crate::error::{Result, invalid};
use crate::lower::{Lowering, Operand};
use crate::scope::Symbol;
use crate::types::Type;

/// As many as a card's thread has.
const MAX_LANES: u32 = 32;

impl<'a> Lowering<'a> {
    /// Calls a function once for each of its lanes, if it has any.
    pub(super) fn simt_call(
        &mut self,
        callee: Symbol<'a>,
        ty: &Type,
        arguments: &[Operand<'a>],
    ) -> Result<Option<Values>> {
        let lanes = callee.unit.module.decoration_value(callee.id, Decoration::SIMTCallINTEL);
        // A call from within one lane stays in that lane.
        let (Some(lanes), None) = (lanes, self.simd.lane) else { return Ok(None) };
        if lanes > MAX_LANES || ty.scalars != 0 {
            return invalid(format!("{} has too many lanes, or a result", callee.name()));
        }
        for lane in 0..lanes {
            self.simd.lane = Some(lane);
            self.inline(callee, arguments.iter().map(|it| it.parts.clone()).collect(), true)?;
        }
        self.simd.lane = None;
        Ok(Some(Values::new()))
    }
}
