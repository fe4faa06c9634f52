//! Native code whose instructions another crate selects.
//!
//! A *routine* has any number of entries. It runs until it *leaves* with a number, and calls nothing.
//! Its author fills a [`CodeBuffer`] with operations on [`LANES`] lanes and virtual registers, none of
//! which may be live at an entry or across a jump backwards. [`STORAGE`] and [`FRAME`] hold two
//! pointers from the caller, and [`FUEL`] a count that goes back to it.

use std::ops::Range;

use memmap2::Mmap;
pub use zemock_ir::chunk::LANES;
use zemock_ir::ops::Width::W32;

use super::buffer::Item;
pub use super::buffer::{CodeBuffer, Label};
use super::encoder::{Encoder, in_layout_order};
use super::operands::CALLEE_SAVED;
pub use super::operands::{FRAME, FUEL, STORAGE};
pub use super::simd::{Comparison, Extreme, Logic, Mask, Rounding, Vector};
use super::x86::*;
use super::{fold_loads, regalloc};
use crate::Backend;

/// The instructions and their operands.
pub mod x86 {
    pub use super::super::x86::*;
}

/// The first label of a routine's buffer.
const LEAVE: Label = Label(0);

pub struct Routine {
    pages: Mmap,
    enter: usize,
    labels: Vec<usize>,
}

/// The address of a label, which is valid as long as its routine is.
#[derive(Clone, Copy)]
pub struct Entry(usize);

/// What comes back in `RAX` and `RDX`.
#[repr(C)]
struct Outcome {
    number: u64,
    fuel: i64,
}

impl Backend {
    /// An empty buffer for a [`Routine`].
    pub fn begin_routine(self) -> CodeBuffer {
        let mut buffer = CodeBuffer::new(self.0, LANES);
        assert_eq!(buffer.label(), LEAVE);
        buffer
    }
}

impl CodeBuffer {
    /// Returns from a routine.
    pub fn leave(&mut self, number: u32) {
        self.push(MOV_CONSTANT.of(W32).only(RAX).immediate(number as i32));
        self.jump(LEAVE);
    }

    /// What lies between this and [`Self::end_cold`] is put out of the way, and must end in a jump.
    pub fn begin_cold(&mut self) {
        self.items.push(Item::BeginCold);
    }

    pub fn end_cold(&mut self) {
        self.items.push(Item::EndCold);
    }

    /// How many of the host's vectors a value may stay in without being spilled.
    pub fn vector_registers(&self) -> usize {
        super::operands::allocatable(self.isa, RegClass::Vector).len()
    }
}

impl Routine {
    /// `spills` are the bytes from [`STORAGE`] that are for values without a register. None if they
    /// are too few, or the system forbids new executable memory.
    pub fn new(mut buffer: CodeBuffer, spills: Range<usize>) -> Option<Self> {
        buffer.remove_dead();
        fold_loads::fold_loads(&mut buffer);
        let allocation = regalloc::allocate(&buffer, 0, spills.start);
        if allocation.shared_end > spills.end {
            return None;
        }
        let mut out = Encoder::new(&buffer, &allocation);
        let enter = out.offset();
        CALLEE_SAVED.into_iter().for_each(|number| out.put(PUSH.only(Reg::general(number))));
        for (to, argument) in [(STORAGE, RDI), (FRAME, RSI), (FUEL, RDX)] {
            out.put(MOV.on(to, argument));
        }
        out.put(JMP.only(RCX));
        out.item(&Item::Label(LEAVE));
        out.put(MOV.on(RDX, FUEL));
        out.bytes(VZEROUPPER);
        CALLEE_SAVED.into_iter().rev().for_each(|number| out.put(POP.only(Reg::general(number))));
        out.bytes(RET);
        in_layout_order(&buffer.items, |item, _| out.item(item));
        let labels = out.labels.clone();
        Some(Self { pages: crate::code::executable(&out.finish())?, enter, labels })
    }

    pub fn entry(&self, label: Label) -> Entry {
        Entry(self.pages.as_ptr().expose_provenance() + self.labels[label.0])
    }

    /// Its instructions, without the constants that come before them.
    pub fn code(&self) -> &[u8] {
        &self.pages[self.enter..]
    }

    /// Returns the number that it leaves with.
    ///
    /// # Safety
    /// The entry is one of this routine's. The pointers allow all that the author's instructions do
    /// with them, and `storage` has the room for spills.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        entry: Entry,
        storage: *mut u8,
        frame: *mut u8,
        fuel: &mut i64,
    ) -> usize {
        // SAFETY: `new` has put such a function there, for an instruction set that the host has. The
        // caller vouches for the rest.
        let outcome = unsafe {
            let enter: unsafe extern "sysv64" fn(*mut u8, *mut u8, i64, usize) -> Outcome =
                std::mem::transmute(self.pages.as_ptr().add(self.enter));
            enter(storage, frame, *fuel, entry.0)
        };
        *fuel = outcome.fuel;
        outcome.number as usize
    }
}
