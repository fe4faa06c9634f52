//! The memory that native code and the interpreter share, and its fields as operands.

use std::mem::{MaybeUninit, offset_of};
use std::ops::Range;

use zemock_jit::routine::x86::Mem;
use zemock_jit::routine::{FRAME, STORAGE};

use crate::flow::Flow;
use crate::registers::{END, Mask, Registers};
use crate::transfer::Transfer;

const SPILL_BYTES: usize = 3072;

/// What a thread's instructions change.
#[repr(C)]
pub struct Frame {
    pub registers: Registers,
    pub flow: Flow,
}

/// What native code needs besides.
#[repr(C, align(64))]
pub struct Storage {
    spills: MaybeUninit<[u8; SPILL_BYTES]>,
    /// The task's, by site.
    transfers: *const Transfer,
    local: *mut u8,
    private: *mut u8,
    /// The count that the port keeps.
    polls: *mut u32,
}

impl Storage {
    pub const SPILLS: Range<usize> = 0..SPILL_BYTES;

    #[inline(always)]
    pub fn new(
        transfers: &[Transfer],
        polls: &mut u32,
        local: &mut [u8],
        private: &mut [u8],
    ) -> Self {
        let (spills, transfers) = (MaybeUninit::uninit(), transfers.as_ptr());
        Self { spills, transfers, polls, local: local.as_mut_ptr(), private: private.as_mut_ptr() }
    }
}

/// As for the interpreter, the offset wraps, and there is room after it for any vector or message.
pub fn register_bytes(offset: usize) -> Mem {
    FRAME.at(offset_of!(Frame, registers) + offset % END)
}

pub fn mask_place(mask: Mask) -> Mem {
    FRAME.at(offset_of!(Frame, registers) + Registers::mask_offset(mask))
}

pub fn waiting() -> Mem {
    FRAME.at(offset_of!(Frame, flow.waiting))
}

pub fn waiting_places() -> Mem {
    FRAME.at(offset_of!(Frame, flow.places))
}

pub fn called() -> Mem {
    FRAME.at(offset_of!(Frame, flow.called))
}

pub fn transfers() -> Mem {
    STORAGE.at(offset_of!(Storage, transfers))
}

pub fn local() -> Mem {
    STORAGE.at(offset_of!(Storage, local))
}

pub fn private() -> Mem {
    STORAGE.at(offset_of!(Storage, private))
}

pub fn polls() -> Mem {
    STORAGE.at(offset_of!(Storage, polls))
}
