//! Shuffles in a sub-group that lies within one chunk.

use zemock_ir::chunk::LANES;
use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::vcode::VInst;

use super::Lowering;
use super::values::{Halves, Value};
use crate::avx512::x86::*;

impl Lowering<'_> {
    pub fn has_small_sub_groups(&self) -> bool {
        self.variant.sub_group_size as usize <= LANES || self.variant.has_small_groups
    }

    /// A lane that asks for one that is not active gets its own value.
    pub fn shuffle(&mut self, inst: &VInst) -> Value {
        let ([value, index, _], width) = (inst.args, inst.width);
        let within = u64::from(self.variant.sub_group_size) - 1;
        let (index, low_bits) = (self.vector(index), self.splat(W32, within));
        let (index, firsts) =
            (self.binary(VAND, index, low_bits), self.out.vector(W32, |lane| lane & !within));
        let sources = self.binary(VOR, index, [firsts.into(); 2]);

        let lanes = self.out.unary(RegClass::General, KMOV_TO_GENERAL, self.active);
        let (lanes, one) = (self.broadcast(W32, lanes), self.splat(W32, 1));
        let is_active = self.binary(VSHR, lanes, sources);
        let is_active = self.compare(VTEST, W32, 0, [is_active, one]);

        let (own, masks) = (self.vector(value), self.mask_halves(width, is_active));
        let fetched = self.fetch(width, own, sources);
        Value::Vector(self.blend(width, masks, fetched, own))
    }

    fn fetch(&mut self, width: Width, values: Halves, sources: Halves) -> Halves {
        if width < W64 {
            return self.binary(VPERMUTE, sources, values);
        }
        let parts = self.split_lanes(sources);
        self.unary(VZERO_EXTEND, parts).map(|sources| {
            let (result, sources) = (
                self.out.copy(RegClass::Vector, values[0]),
                self.out.in_register(RegClass::Vector, sources),
            );
            self.out.push(VPERMUTE_TWO.of(W64).on(result, values[1]).and(sources));
            result.into()
        })
    }
}
