//! Gathers of neighbouring fields, as of a particle's coordinates or a block of quantised weights.
//!
//! One load for each lane fetches 16 bytes, which a transposition turns into four words. Each field
//! is then cut from those where its own load stands.

use zemock_ir::Access;
use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::vcode::{Kind, SiteKind, VInst};

use super::interleave::is_arithmetic;
use crate::x64::lower::Lowering;
use crate::x64::lower::values::Value;
use crate::x64::simd::{ROW_BYTES, Vector};
use crate::x64::x86::*;

/// The most instructions from the first of the loads to the last.
const MAX_RUN: usize = 256;

/// Where a load finds its result: from so many bits into the first of two words.
#[derive(Clone, Copy)]
pub struct Field {
    words: [Vector; 2],
    shift: u64,
}

impl Lowering<'_> {
    /// The loads that can be made with the first instruction, which is one of them, if there are several.
    pub fn neighbouring_fields<'a>(&self, insts: &'a [VInst]) -> Option<Vec<&'a VInst>> {
        let is_load = |inst: &VInst| {
            matches!(inst.kind, Kind::Access(..))
                && self.code.sites[inst.site].kind == SiteKind::Plain(Access::Read)
        };
        let is_open = |inst: &VInst| is_load(inst) && !self.fields.contains_key(&inst.result);
        let first = insts.first().filter(|&first| is_open(first))?;
        let Kind::Access(addressing, hint) = first.kind else { return None };
        if self.likely_pattern(first, addressing, hint).is_some() {
            return None;
        }
        let is_near = |inst: &&VInst| {
            let distance = inst.offset.wrapping_sub(first.offset);
            (inst.kind, inst.stride, &inst.args[..2])
                == (first.kind, first.stride, &first.args[..2])
                && distance <= ROW_BYTES - inst.width.bytes()
                && distance.is_multiple_of(inst.width.min(W32).bytes())
                && is_open(inst)
        };
        let run =
            insts.iter().take(MAX_RUN).take_while(|&inst| is_arithmetic(inst) || is_load(inst));
        Some(Vec::from_iter(run.filter(is_near))).filter(|loads| loads.len() > 1)
    }

    /// Near the end of the bounds, the loads go one by one.
    pub fn gather_fields(&mut self, loads: &[&VInst]) {
        let (first, [apart, done]) = (loads[0], self.labels());
        let Kind::Access(addressing, hint) = first.kind else { return };
        self.begin(first, "with its neighbours: ");
        let access = self.begin_access(first, self.addresses(first, addressing), hint, None);
        let (base, indexes, scale) = self.checked_indexes(access, ROW_BYTES, apart);
        let words = [(); 4].map(|()| self.out.variable(self.out.part_count(W32)));
        let rows = self.out.gather_rows(base, indexes, scale);
        words.into_iter().zip(rows).for_each(|(word, row)| self.out.assign(word, row));
        let place = |inst: &VInst| {
            let distance = inst.offset.wrapping_sub(first.offset);
            (distance as usize / 4, distance % 4 * 8)
        };
        let known = self.available.clone();
        self.cold(apart, done, |this| {
            let mut packed = [this.out.splat(W32, 0); 4];
            for &inst in loads {
                this.instruction(inst);
                let ((index, shift), value) = (place(inst), this.vector(inst.result));
                let pieces = match inst.width {
                    W64 => vec![this.out.pick_words(value, 0), this.out.pick_words(value, 1)],
                    _ => vec![this.out.scale(W32, value, 1 << shift)],
                };
                for (word, piece) in packed[index..].iter_mut().zip(pieces) {
                    *word = this.out.binary(VOR, *word, piece);
                }
                this.values[inst.result.index()] = None;
            }
            words.into_iter().zip(packed).for_each(|(word, packed)| this.out.assign(word, packed));
        });
        self.available = known;
        self.out.place(done);
        for &inst in loads {
            let (index, shift) = place(inst);
            self.fields.insert(
                inst.result,
                Field { words: [words[index], words[(index + 1) % 4]], shift },
            );
        }
    }

    pub(super) fn cut_field(&mut self, width: Width, Field { words, shift }: Field) -> Value {
        Value::Vector(match (width, shift) {
            (W64, _) => self.concatenate(W64, words),
            (_, 0) => self.out.trim(width, words[0]),
            _ => {
                let lowered = self.out.shift_by(VSHR, W32, words[0], shift);
                self.out.trim(width, lowered)
            }
        })
    }
}
