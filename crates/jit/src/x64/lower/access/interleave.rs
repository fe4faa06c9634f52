//! Stores that fill a short vector or a struct between them, as each work-item's `float4` does.
//!
//! Alone, each would write every few elements under a mask. Together they write whole vectors.

use zemock_ir::Access;
use zemock_ir::ops::Width::W32;
use zemock_ir::vcode::{Kind, SiteKind, SpaceHint, VInst};

use super::Pattern;
use crate::x64::lower::Lowering;
use crate::x64::operands::bounds;
use crate::x64::x86::*;

/// The most instructions from the first of the stores to the last.
const MAX_RUN: usize = 64;

impl Lowering<'_> {
    /// How many instructions it takes for such stores to be complete, if the first is one of them.
    /// No other among those reaches memory.
    pub fn interleaved_run(&self, insts: &[VInst]) -> Option<usize> {
        let first = insts.first()?;
        let Kind::Access(addressing, SpaceHint::Global | SpaceHint::Any) = first.kind else {
            return None;
        };
        let Some(Pattern::Pitch(pitch @ 2..)) =
            self.pattern_of(first.width, self.addresses(first, addressing))
        else {
            return None;
        };
        let is_alike = |inst: &VInst| {
            (inst.kind, inst.width, inst.stride, &inst.args[..2])
                == (first.kind, first.width, first.stride, &first.args[..2])
                && self.code.sites[inst.site].kind == SiteKind::Plain(Access::Write)
        };
        let others =
            insts.iter().enumerate().take(MAX_RUN).filter(|(_, inst)| !is_arithmetic(inst));
        let stores =
            Vec::from_iter(others.take(pitch as usize).take_while(|(_, inst)| is_alike(inst)));
        let lowest = stores.iter().map(|(_, inst)| inst.offset as i64).min()? as u64;
        let has = |field| {
            stores
                .iter()
                .any(|(_, inst)| inst.offset == lowest.wrapping_add(field * first.width.bytes()))
        };
        (0..pitch).all(has).then(|| stores[stores.len() - 1].0 + 1)
    }

    /// Lowers such a run. The stores wait for the last, and go one by one unless all lanes are active.
    pub fn interleave(&mut self, insts: &[VInst]) {
        let (arithmetic, stores): (Vec<&VInst>, Vec<&VInst>) =
            insts.iter().partition(|inst| is_arithmetic(inst));
        arithmetic.into_iter().for_each(|inst| self.instruction(inst));
        let mut fields = stores.clone();
        fields.sort_by_key(|inst| inst.offset as i64);
        let (lowest, pitch, [apart, done]) = (fields[0], fields.len(), self.labels());
        let Kind::Access(addressing, hint) = lowest.kind else { return };
        self.begin(lowest, "interleaved: ");
        // That store's own check covers the gaps between its lanes.
        let access = self.begin_access(lowest, self.addresses(lowest, addressing), hint, None);
        self.jump_unless_whole(apart);
        let offset = self.first_offset(access, pitch as u64 * lowest.width.bytes(), apart);
        self.out.push(CMP.on(offset, bounds!(lowest.site, chunk_limit)));
        self.out.jump_if(Cond::AboveOrEqual, apart);
        let place = self.host(access).at(0).indexed(offset, 1);
        let (mut width, mut values) =
            (lowest.width, Vec::from_iter(fields.iter().map(|inst| self.vector(inst.args[2]))));
        while width < W32 && values.len() > 1 {
            let pairs = values.chunks(2).map(|pair| {
                let high = self.out.shift_by(VSHL, W32, pair[1], width.bits());
                self.out.binary(VOR, pair[0], high)
            });
            (values, width) = (pairs.collect(), width.double());
        }
        match values[..] {
            [only] => self.out.store_vector(width, place, only),
            _ => self.out.store_interleaved(width, place, &values),
        }
        let known = self.available.clone();
        self.cold(apart, done, |this| stores.into_iter().for_each(|inst| this.instruction(inst)));
        self.available = known;
        self.out.place(done);
    }
}

/// An entry of the access log counts, since it comes before its access whenever that is made.
pub(super) fn is_arithmetic(inst: &VInst) -> bool {
    matches!(inst.kind, Kind::Pure(_) | Kind::Move { .. } | Kind::Check(_))
}
