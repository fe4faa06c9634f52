//! Control flow. Each function here does in native code what its namesake in [`crate::flow`] does.

use zemock_ir::ops::Width::W32;
use zemock_jit::routine::x86::*;
use zemock_jit::routine::{self, CodeBuffer, Comparison, LANES};
use zemock_xe::isa::MAX_CHANNELS;

use super::frame::{self, mask_place};
use crate::code::{Branch, BranchKind, Label};
use crate::registers::{Enable, Mask};

const GENERAL: RegClass = RegClass::General;

/// Where the native code is of the blocks that a branch may lead to.
pub struct Ways {
    pub next: routine::Label,
    pub target: routine::Label,
    pub skip: routine::Label,
}

/// Those of one of the thread's sets that are within a span.
pub fn channels(out: &mut CodeBuffer, mask: Mask, span: u32) -> Reg {
    let all = out.compute(GENERAL, MOV.of(W32), mask_place(mask));
    if span != u32::MAX {
        out.push(AND.with_constant().of(W32).only(all).immediate(span as i32));
    }
    all
}

pub fn jump(out: &mut CodeBuffer, enable: Enable, target: routine::Label) {
    if enable.mask == Mask::All {
        return out.jump(target);
    }
    let enabled = channels(out, enable.mask, enable.span());
    out.jump_by_zero(enabled, Cond::NotEqual, target);
}

/// Where the places of each 16 channels are, with the first of those.
fn places() -> impl Iterator<Item = (Mem, usize)> {
    let firsts = (0..MAX_CHANNELS).step_by(LANES);
    firsts.map(|first| (frame::waiting_places().plus(first * size_of::<Label>()), first))
}

pub fn resume(out: &mut CodeBuffer, block: Label) {
    let done = out.label();
    let resumed = out.compute(GENERAL, MOV.of(W32), frame::waiting());
    out.jump_by_zero(resumed, Cond::Equal, done);
    let (own, here) = (out.splat(W32, block.into()), out.constant(0));
    for (place, first) in places() {
        let places = out.load_vector(W32, place);
        let is_here = out.compare_integers(Comparison::Equal, false, W32, [places, own]);
        let bits = out.bits(is_here);
        out.push(SHL.only(bits).immediate(first as i32));
        out.push(OR.on(here, bits));
    }
    out.push(AND.on(resumed, here));
    out.push(AND.of(W32).on(resumed, frame::called()));
    out.push(XOR.reversed().of(W32).on(resumed, frame::waiting()));
    out.push(OR.reversed().of(W32).on(resumed, mask_place(Mask::Active)));
    out.place(done);
}

/// The channels are active ones.
fn park(out: &mut CodeBuffer, parked: Reg, at: Label) {
    let (done, at) = (out.label(), out.splat(W32, at.into()));
    out.jump_by_zero(parked, Cond::Equal, done);
    for (place, first) in places() {
        let own = out.update(parked, |it| SHR.only(it).immediate(first as i32));
        let old = out.load_vector(W32, place);
        let new = out.select(W32, routine::Mask::Bits(own), at, old);
        out.store_vector(W32, place, new);
    }
    out.push(OR.reversed().of(W32).on(parked, frame::waiting()));
    out.push(XOR.reversed().of(W32).on(parked, mask_place(Mask::Active)));
    out.place(done);
}

pub fn branch(out: &mut CodeBuffer, branch: Branch, next: Label, ways: Ways) {
    let enable = branch.enable;
    let span = if enable.own == 1 { u32::MAX } else { enable.span() };
    let own = channels(out, Mask::Active, span);
    let mut taken = channels(out, enable.mask, enable.span());
    if enable.own == 1 {
        // The one channel's bit fills the word.
        out.push(SHR.only(taken).immediate(enable.first.into()));
        let zero = out.constant(0);
        taken = out.update(zero, |it| SUB.on(it, taken));
    }
    out.push(AND.on(taken, own));
    let others = out.update(own, |it| XOR.on(it, taken));
    let left = match branch.kind {
        BranchKind::Backward => {
            out.jump_by_zero(taken, Cond::Equal, ways.next);
            park(out, others, next);
            return out.jump(ways.target);
        }
        BranchKind::Forward => {
            park(out, taken, branch.target);
            others
        }
        BranchKind::Join => own,
    };
    out.jump_by_zero(left, Cond::NotEqual, ways.next);
    let was_active = channels(out, Mask::Active, u32::MAX);
    resume(out, next);
    out.push(CMP.of(W32).on(was_active, mask_place(Mask::Active)));
    out.jump_if(Cond::Equal, ways.skip);
}
