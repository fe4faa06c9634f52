//! Sets of lanes, and the choice between two values by one.

use zemock_ir::ops::Width::{self, W32, W64};

use super::{GENERAL, VECTOR, Vector};
use crate::x64::buffer::CodeBuffer;
use crate::x64::x86::*;

/// A boolean for each lane. It stays in the form in which it was made until a use needs another.
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant)]
pub enum Mask {
    /// A bit for each lane. Those beyond the lanes mean nothing.
    Bits(Reg),
    Constant(u64),
    /// As a comparison of values of this width leaves it: a mask register for each part, or with
    /// AVX2 a vector whose signs count.
    Lanes(Width, Vector),
}

#[derive(Clone, Copy)]
pub enum Logic {
    And,
    Or,
    Xor,
}

impl CodeBuffer {
    fn mask_class(&self) -> RegClass {
        if self.has_avx512() { RegClass::Mask } else { VECTOR }
    }

    /// The bits of all the lanes.
    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes)
    }

    /// Compares each part by an instruction that gives a mask.
    pub(super) fn compare(
        &mut self,
        op: Opcode,
        width: Width,
        predicate: i32,
        args: [Vector; 2],
    ) -> Mask {
        let class = self.mask_class();
        let parts = self.by_part(args, |this, parts| this.operate(class, op, parts, predicate));
        Mask::Lanes(width.max(W32), parts)
    }

    pub fn compare_floats(&mut self, width: Width, predicate: i32, args: [Vector; 2]) -> Mask {
        self.compare(VFCMP.float(width), width, predicate, args)
    }

    pub fn bits(&mut self, mask: Mask) -> Reg {
        let (width, parts) = match mask {
            Mask::Bits(bits) => return bits,
            Mask::Constant(bits) => return self.constant(bits),
            Mask::Lanes(width, parts) => (width, parts),
        };
        let all = self.bits_of_part(width, parts.part(0));
        for index in 1..self.part_count(width) {
            let bits = self.bits_of_part(width, parts.part(index));
            self.push(SHL.only(bits).immediate((index * self.part_lanes(width)) as i32));
            self.push(OR.on(all, bits));
        }
        all
    }

    /// Not zero if any lane is in the mask, which is quicker to tell than which are.
    pub fn any(&mut self, mask: Mask) -> Reg {
        let Mask::Lanes(width, parts) = mask else { return self.bits(mask) };
        let each = parts.parts().iter().map(|&part| Mask::Lanes(width, Vector::splat(part)));
        match each.reduce(|left, right| self.logic(Logic::Or, left, right)) {
            Some(Mask::Lanes(_, union)) => self.bits_of_part(width, union.part(0)),
            _ => self.bits(mask),
        }
    }

    fn bits_of_part(&mut self, width: Width, part: Rm) -> Reg {
        let op = match (self.has_avx512(), width) {
            (true, W64) => KMOV_BYTE_TO_GENERAL,
            (true, _) => KMOV_TO_GENERAL,
            (false, _) => avx2::vsigns(width),
        };
        let part = self.in_register(self.mask_class(), part);
        self.compute(GENERAL, op, part)
    }

    /// The mask in the form that suits values of a width, which is worth keeping for several uses.
    pub fn for_width(&mut self, width: Width, mask: Mask) -> Mask {
        Mask::Lanes(width.max(W32), self.mask_parts(width, mask))
    }

    pub(super) fn mask_parts(&mut self, width: Width, mask: Mask) -> Vector {
        let (width, each) = (width.max(W32), self.part_lanes(width));
        let firsts = (0..self.lanes).step_by(each);
        match (mask, self.has_avx512()) {
            (Mask::Lanes(own, parts), _) if own == width => parts,
            (Mask::Constant(bits), true) => {
                firsts.map(|first| self.pooled(W32, |_| bits >> first)).collect()
            }
            (Mask::Constant(bits), false) => {
                self.constants(width, |lane| (bits >> lane & 1).wrapping_neg())
            }
            (_, true) => {
                let bits = self.bits(mask);
                let part = |first| {
                    let shift = |it| SHR.only(it).immediate(first as i32);
                    let bits = if first == 0 { bits } else { self.update(bits, shift) };
                    self.compute(RegClass::Mask, KMOV_FROM_GENERAL, bits)
                };
                firsts.map(part).collect()
            }
            (_, false) => {
                let bits = self.bits(mask);
                let words = self.own_words(width, bits);
                let to_sign = self.constants(width, |lane| width.bits() - 1 - lane as u64 % 32);
                self.binary(VSHL.of(width), words, to_sign)
            }
        }
    }

    /// In each lane, the 32 bits of a set that have the lane's own.
    pub fn own_words(&mut self, width: Width, bits: Reg) -> Vector {
        let high = self.update(bits, |it| SHR.only(it).immediate(32));
        let words = [bits, high].map(|word| self.broadcast(W32, word).part(0));
        (0..self.lanes).step_by(self.part_lanes(width)).map(|first| words[first / 32]).collect()
    }

    pub fn logic(&mut self, logic: Logic, left: Mask, right: Mask) -> Mask {
        if let (Mask::Lanes(width, left), Mask::Lanes(other, right)) = (left, right)
            && width == other
        {
            let class = self.mask_class();
            let ops = if self.has_avx512() { [KAND, KOR, KXOR] } else { [VAND, VOR, VXOR] };
            let parts = self.by_part([left, right], |this, parts| {
                let [left, right] = parts.map(|part| this.in_register(class, part));
                this.make(class, |to| ops[logic as usize].on(to, right).and(left)).into()
            });
            return Mask::Lanes(width, parts);
        }
        let [left, right] = [left, right].map(|mask| self.bits(mask));
        Mask::Bits(self.update(left, |it| [AND, OR, XOR][logic as usize].on(it, right)))
    }

    pub fn not(&mut self, mask: Mask) -> Mask {
        match mask {
            Mask::Bits(bits) => Mask::Bits(self.update(bits, |it| NOT.only(it))),
            Mask::Constant(bits) => Mask::Constant(!bits),
            Mask::Lanes(width, parts) if self.has_avx512() => {
                let inverse = self.by_part([parts], |this, [part]| {
                    let part = this.in_register(RegClass::Mask, part);
                    this.compute(RegClass::Mask, KNOT, part).into()
                });
                Mask::Lanes(width, inverse)
            }
            Mask::Lanes(width, parts) => {
                Mask::Lanes(width, self.with_constant(VXOR, W32, parts, u64::MAX))
            }
        }
    }

    pub fn choose_masks(&mut self, test: Mask, yes: Mask, no: Mask) -> Mask {
        let differences = self.logic(Logic::Xor, yes, no);
        let changes = self.logic(Logic::And, test, differences);
        self.logic(Logic::Xor, no, changes)
    }

    pub fn select(&mut self, width: Width, test: Mask, yes: Vector, no: Vector) -> Vector {
        let op = if self.has_avx512() { avx512::VBLEND.of(width) } else { avx2::vblend(width) };
        let (test, no) = (self.mask_parts(width, test), self.loaded_once(no));
        self.by_part([test, yes, no], |this, [test, yes, no]| {
            let (test, no) =
                (this.in_register(this.mask_class(), test), this.in_register(VECTOR, no));
            this.make(VECTOR, |to| op.on(to, yes).and(no).under(test)).into()
        })
    }

    /// Writes some lanes of a variable.
    pub fn assign_where(&mut self, width: Width, lanes: Mask, to: Vector, from: Vector) {
        let lanes = self.mask_parts(width, lanes);
        for (index, &part) in to.parts().iter().enumerate() {
            let (part, from) = (self.in_register(VECTOR, part), from.part(index));
            let lanes = self.in_register(self.mask_class(), lanes.part(index));
            self.push(match self.has_avx512() {
                true => VMOV.of(width).on(part, from).merging(lanes),
                false => avx2::vblend(width).on(part, from).and(part).under(lanes),
            });
        }
    }

    /// One in the lanes of the mask, and zero in the others.
    pub fn ones(&mut self, mask: Mask) -> Vector {
        if self.has_avx512() {
            let [one, zero] = [1, 0].map(|bits| self.splat(W32, bits));
            return self.select(W32, mask, one, zero);
        }
        let signs = self.mask_parts(W32, mask);
        self.with_constant(VSHR, W32, signs, 31)
    }
}
