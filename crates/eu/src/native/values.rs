//! Reads and writes a thread's registers during one run of steps, 16 channels at a time.
//!
//! A result goes to memory at once, and stays in the host's registers for a while. A temporary goes
//! there only if it is read in another shape, or by the interpreter.

use zemock_ir::ops::Width::{self, W32, W64};
use zemock_jit::routine::x86::*;
use zemock_jit::routine::{self, CodeBuffer, LANES, Vector};

use super::frame::{mask_place, register_bytes};
use crate::registers::{CONSTANTS, Enable, Mask, Slot, TEMPORARIES};

const GENERAL: RegClass = RegClass::General;
const VECTOR: RegClass = RegClass::Vector;
/// The host's vectors that are left for the step at hand.
const WORKING_REGISTERS: usize = 6;
/// Up to so many equal elements are stored one by one.
const FEW: usize = 4;

/// Neighbouring elements in the registers: 1, 2, 4, 8 or 16.
#[derive(Clone, Copy)]
pub struct Elements {
    pub offset: usize,
    pub width: Width,
    pub count: usize,
}

/// Channels of an instruction, from `first` on.
#[derive(Clone, Copy)]
pub struct Channels {
    pub first: usize,
    pub count: usize,
}

/// A value that the host's registers have.
struct Known {
    elements: Elements,
    value: Vector,
    is_stored: bool,
}

/// Some channels of one of the thread's sets, for values of a width.
#[derive(Clone, Copy, PartialEq, Eq)]
struct MaskUse {
    mask: Mask,
    first: usize,
    count: usize,
    width: Width,
}

pub struct Values<'a> {
    pub out: &'a mut CodeBuffer,
    constants: &'a [u8],
    /// Whether all the channels of the steps are active.
    is_converged: bool,
    /// The oldest first.
    known: Vec<Known>,
    /// By [`Mask`].
    sets: [Option<Reg>; 4],
    masks: Vec<(MaskUse, routine::Mask)>,
}

impl Elements {
    fn bytes(self) -> usize {
        self.count * self.width.bytes() as usize
    }

    fn overlaps(self, other: Self) -> bool {
        self.offset < other.offset + other.bytes() && other.offset < self.offset + self.bytes()
    }
}

impl Channels {
    /// Those of a step.
    pub fn all(channels: u8) -> impl Iterator<Item = Self> {
        let count = usize::from(channels).min(LANES);
        (0..channels.into()).step_by(LANES).map(move |first| Self { first, count })
    }

    pub fn of(self, slot: Slot, width: Width) -> Elements {
        let (first, count) = if slot.is_scalar() { (0, 1) } else { (self.first, self.count) };
        Elements { offset: slot.offset() + first * width.bytes() as usize, width, count }
    }
}

impl<'a> Values<'a> {
    pub fn new(out: &'a mut CodeBuffer, constants: &'a [u8], is_converged: bool) -> Self {
        let (known, sets, masks) = Default::default();
        Self { out, constants, is_converged, known, sets, masks }
    }

    /// Drops the temporaries, and the oldest values that are more than the host's registers hold.
    pub fn begin_instruction(&mut self) {
        self.known.retain(|it| it.is_stored);
        let mut room = self.out.vector_registers() - WORKING_REGISTERS;
        let fits = |it: &Known| room.checked_sub(it.value.parts().len()).map(|it| room = it);
        let kept = self.known.iter().rev().map_while(fits).count();
        self.known.drain(..self.known.len() - kept);
    }

    pub fn store_temporaries(&mut self) {
        self.store_where(|_| true);
    }

    fn store_where(&mut self, is_wanted: impl Fn(Elements) -> bool) {
        for known in self.known.iter_mut().filter(|it| !it.is_stored && is_wanted(it.elements)) {
            store_elements(self.out, known.elements, known.value);
            known.is_stored = true;
        }
    }

    /// The value of a scalar that is an immediate.
    pub fn constant(&self, elements: Elements) -> Option<u64> {
        let bytes = self.constants.get(elements.offset.checked_sub(CONSTANTS)?..)?;
        let bytes = bytes.get(..elements.bytes()).filter(|_| elements.count == 1)?;
        Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    /// One element fills all the lanes. Beyond several, the lanes hold anything.
    pub fn read(&mut self, elements: Elements) -> Vector {
        let has = |it: &&Known| {
            let Elements { offset, width, count } = it.elements;
            (offset, width) == (elements.offset, elements.width)
                && count >= elements.count
                && (elements.count > 1 || it.value.is_splat())
        };
        if let Some(bits) = self.constant(elements) {
            return self.out.splat(elements.width, bits);
        } else if let Some(known) = self.known.iter().find(has) {
            return known.value;
        }
        self.store_where(|it| it.overlaps(elements));
        let value = load_elements(self.out, elements);
        if elements.count == 1 {
            self.known.push(Known { elements, value, is_stored: true });
        }
        value
    }

    /// For some bytes that are about to be changed in memory.
    pub fn forget(&mut self, elements: Elements) {
        self.known.retain(|it| !it.elements.overlaps(elements));
    }

    pub fn write(
        &mut self,
        elements: Elements,
        enable: Enable,
        channels: Channels,
        mut value: Vector,
    ) {
        let width = elements.width;
        if !self.is_full(enable.mask) {
            let (old, first) = (self.read(elements), usize::from(enable.first) + channels.first);
            value = self.select(enable.mask, Channels { first, ..channels }, width, [value, old]);
        }
        if elements.count == 1 {
            value = Vector::splat(value.part(0));
        }
        self.forget(elements);
        let is_stored = !(TEMPORARIES..CONSTANTS).contains(&elements.offset);
        if is_stored {
            store_elements(self.out, elements, value);
        }
        self.known.push(Known { elements, value, is_stored });
    }

    /// Whether a set is known to have all the channels that matter.
    pub fn is_full(&self, mask: Mask) -> bool {
        mask == Mask::All || mask == Mask::Active && self.is_converged
    }

    /// One of the thread's sets of channels. The register must not be changed.
    pub fn set(&mut self, mask: Mask) -> Reg {
        *self.sets[mask as usize]
            .get_or_insert_with(|| self.out.compute(GENERAL, MOV.of(W32), mask_place(mask)))
    }

    pub fn change_set(&mut self, mask: Mask, channels: Reg) {
        self.out.push(store(W32).on(channels, mask_place(mask)));
        self.sets[mask as usize] = Some(channels);
        self.masks.retain(|it| it.0.mask != mask);
    }

    /// The first value in the channels of a set, and the second in the others. `channels` count from
    /// the thread's first.
    pub fn select(
        &mut self,
        mask: Mask,
        Channels { first, count }: Channels,
        width: Width,
        [yes, no]: [Vector; 2],
    ) -> Vector {
        let width = width.max(W32);
        let wanted = MaskUse { mask, first, count, width };
        let lanes =
            self.masks.iter().find(|it| it.0 == wanted).map(|it| it.1).unwrap_or_else(|| {
                let set = self.set(mask);
                // A scalar is in all the lanes, so its bit must be.
                let bits = match count {
                    1 => {
                        let top =
                            self.out.update(set, |it| SHL.only(it).immediate(63 - first as i32));
                        self.out.update(top, |it| SAR.only(it).immediate(63))
                    }
                    _ if first == 0 => set,
                    _ => self.out.update(set, |it| SHR.only(it).immediate(first as i32)),
                };
                let lanes = self.out.for_width(width, routine::Mask::Bits(bits));
                self.masks.push((wanted, lanes));
                lanes
            });
        self.out.select(width, lanes, yes, no)
    }
}

/// The instruction that moves just these elements, if they are a part of one vector.
fn narrowed(out: &CodeBuffer, elements: Elements, op: Opcode) -> Option<Opcode> {
    let is_short = elements.width >= W32 && elements.count < out.part_lanes(elements.width);
    match elements.bytes() {
        16 if is_short => Some(op.short()),
        32 if is_short => Some(op.medium()),
        _ => None,
    }
}

/// A load that reaches no further than its elements can take them from a store that is under way.
fn load_elements(out: &mut CodeBuffer, elements: Elements) -> Vector {
    let (Elements { width, count, .. }, place) = (elements, register_bytes(elements.offset));
    let first = match narrowed(out, elements, VMOV) {
        _ if count == 1 => return out.load_splat(width, place),
        Some(op) => out.compute(VECTOR, op, place).into(),
        None if (width, count) == (W32, 2) => out.load_splat(W64, place).part(0),
        None => return out.load_vector(width, place),
    };
    out.in_full(width, Vector::splat(first))
}

fn store_elements(out: &mut CodeBuffer, elements: Elements, value: Vector) {
    let (Elements { width, count, .. }, place) = (elements, register_bytes(elements.offset));
    let is_pair = (width, count) == (W32, 2);
    let whole = narrowed(out, elements, VSTORE)
        .or(is_pair.then(|| VMOV_TO_GENERAL.of(W64)))
        .or((count == 1 && width >= W32).then(|| VMOV_TO_GENERAL.of(width)));
    if let Some(op) = whole {
        let part = out.in_register(VECTOR, value.part(0));
        out.push(op.on(part, place));
    } else if count == LANES || width >= W32 {
        out.store_parts(width, place, value.slice(0..count / out.part_lanes(width)));
    } else if value.is_splat() && count <= FEW {
        let (bits, size) = (out.first_lane(W32, value), width.bytes() as usize);
        (0..count).for_each(|index| out.push(store(width).on(bits, place.plus(index * size))));
    } else {
        let (old, own) = (out.load_vector(width, place), routine::Mask::Constant((1 << count) - 1));
        let merged = out.select(W32, own, value, old);
        out.store_vector(width, place, merged);
    }
}
