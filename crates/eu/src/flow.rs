//! Divergent control flow. A thread has one instruction pointer, so channels that branch elsewhere
//! wait at their target until the thread comes there. The compiler lays the code out so that it does.

use zemock_xe::isa::MAX_CHANNELS;

use crate::code::{Branch, BranchKind, Label};
use crate::registers::{Enable, Mask, Registers, channels};

#[derive(Default)]
pub struct Flow {
    /// The channels that wait, and where each does.
    pub waiting: u32,
    pub places: [Label; MAX_CHANNELS],
    /// The channels that are in the current function. Only those may go on, since its callers' may be
    /// waiting at the same places.
    pub called: u32,
}

impl Flow {
    pub fn start(&mut self, dispatched: u32, registers: &mut Registers) {
        (self.waiting, self.called) = (0, dispatched);
        registers.set_mask(Mask::Active, dispatched);
    }

    /// Changes the channels that the thread has. Those that wait go on doing so.
    pub fn redispatch(&mut self, dispatched: u32, registers: &mut Registers) {
        (self.waiting, self.called) = (self.waiting & dispatched, dispatched);
        registers.set_mask(Mask::Active, dispatched & !self.waiting);
    }

    /// The thread has come to a block.
    #[inline(always)]
    pub fn resume(&mut self, block: Label, registers: &mut Registers) {
        if self.waiting != 0 {
            let here = crate::vectorised::those::<MAX_CHANNELS>(|i| self.places[i] == block);
            let resumed = here & self.waiting & self.called;
            self.waiting &= !resumed;
            registers.set_mask(Mask::Active, registers.mask(Mask::Active) | resumed);
        }
    }

    #[inline(always)]
    fn park(&mut self, parked: u32, at: Label, registers: &mut Registers) {
        if parked == 0 {
            return;
        } else if self.waiting == 0 {
            self.places = [at; MAX_CHANNELS];
        } else {
            channels(parked).for_each(|channel| self.places[channel % MAX_CHANNELS] = at);
        }
        self.waiting |= parked;
        registers.set_mask(Mask::Active, registers.mask(Mask::Active) & !parked);
    }

    /// Returns the block to go on with. `next` is the one after the branch.
    #[inline(always)]
    pub fn branch(&mut self, branch: Branch, next: Label, registers: &mut Registers) -> Label {
        let (own, taken) = split(branch.enable, registers);
        match branch.kind {
            BranchKind::Backward if taken == 0 => return next,
            BranchKind::Backward => {
                self.park(own & !taken, next, registers);
                return branch.target;
            }
            BranchKind::Forward => self.park(taken, branch.target, registers),
            BranchKind::Join => {}
        }
        if split(branch.enable, registers).0 != 0 {
            return next;
        }
        // After an `else`, the channels that did not take the `if` are waiting right here.
        let was_active = registers.mask(Mask::Active);
        self.resume(next, registers);
        if registers.mask(Mask::Active) == was_active { branch.skip } else { next }
    }

    /// Returns the caller's channels, if the call is made.
    pub fn call(&mut self, enable: Enable, next: Label, registers: &mut Registers) -> Option<u32> {
        let (own, taken) = split(enable, registers);
        if registers.enabled(enable) == 0 && taken == 0 {
            return None;
        }
        self.park(own & !taken, next, registers);
        Some(std::mem::replace(&mut self.called, registers.mask(Mask::Active)))
    }

    /// Returns whether the function is over, since all its channels have come back.
    pub fn leave(
        &mut self,
        enable: Enable,
        to: Label,
        callers: u32,
        registers: &mut Registers,
    ) -> bool {
        let (_, taken) = split(enable, registers);
        self.park(taken, to, registers);
        self.called &= !taken;
        let is_over = self.called & if enable.own == 1 { u32::MAX } else { enable.span() } == 0;
        if is_over {
            self.called = callers;
        }
        is_over
    }
}

/// The active channels of a branch, and those of them that take it. If it has one channel, that
/// decides for the whole thread.
#[inline(always)]
fn split(enable: Enable, registers: &Registers) -> (u32, u32) {
    let active = registers.mask(Mask::Active);
    match enable.own {
        1 => (active, if registers.enabled(enable) == 0 { 0 } else { active }),
        _ => (active & enable.span(), active & enable.span() & registers.mask(enable.mask)),
    }
}
