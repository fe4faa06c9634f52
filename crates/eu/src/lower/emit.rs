//! Appends the steps of one instruction to the code.

use rustc_hash::FxHashMap;
use zemock_exec::Isa;
use zemock_xe::isa::{Instruction, PredicateControl};

use crate::code::Code;
use crate::ops::flags::Predicate;
use crate::ops::moves::Constant;
use crate::ops::{Op, Operands, Step};
use crate::registers::*;

/// The immediates of a kernel, each once.
#[derive(Default)]
pub struct Constants {
    bytes: Vec<u8>,
    offsets: FxHashMap<Vec<u8>, usize>,
}

impl Constants {
    /// None if there is no room. Scalars leave some, since vectors have nowhere else to go.
    fn offset(&mut self, bytes: &[u8]) -> Option<usize> {
        let room = (END - CONSTANTS) / if bytes.len() > size_of::<u64>() { 1 } else { 2 };
        if !self.offsets.contains_key(bytes) && self.bytes.len() + bytes.len() <= room {
            self.offsets.insert(bytes.to_vec(), CONSTANTS + self.bytes.len());
            self.bytes.extend(bytes);
        }
        self.offsets.get(bytes).copied()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

pub struct Emitter<'a> {
    pub instruction: &'a Instruction,
    /// The other instructions of its section.
    pub before: &'a [Instruction],
    pub after: &'a [Instruction],
    pub code: &'a mut Code,
    /// The channels that write the destination.
    pub enable: Enable,
    isa: Isa,
    constants: &'a mut Constants,
    temporaries: usize,
    has_steps: bool,
    /// The result of the last step, if that could as well be written elsewhere.
    movable: Option<Slot>,
}

/// Calls a generic function of the emitter with the integer type of so many bytes.
macro_rules! by_size {
    ($bytes:expr, $type:ident in [$($size:literal: $each:ty),*] => $call:expr) => {
        match $bytes {
            $($size => {
                type $type = $each;
                $call
            })*
            _ => {
                type $type = u64;
                $call
            }
        }
    };
    ($bytes:expr, $type:ident => $call:expr) => {
        by_size!($bytes, $type in [1: u8, 2: u16, 4: u32] => $call)
    };
}
pub(super) use by_size;

/// The same for the two sizes of arithmetic on integers, and on floats.
macro_rules! by_word {
    ($bytes:expr, $type:ident => $call:expr) => {
        $crate::lower::emit::by_size!($bytes, $type in [4: u32] => $call)
    };
}
pub(super) use by_word;

macro_rules! by_float {
    ($bytes:expr, $type:ident => $call:expr) => {
        if $bytes == size_of::<f32>() {
            type $type = f32;
            $call
        } else {
            type $type = f64;
            $call
        }
    };
}
pub(super) use by_float;

impl<'a> Emitter<'a> {
    pub fn new(
        section: &'a [Instruction],
        index: usize,
        isa: Isa,
        code: &'a mut Code,
        constants: &'a mut Constants,
    ) -> Self {
        let (before, instruction, after) =
            (&section[..index], &section[index], &section[index + 1..]);
        let mask = if instruction.no_mask { Mask::All } else { Mask::Active };
        let own = u32::MAX >> (32 - instruction.channels.count);
        let enable = Enable { mask, first: instruction.channels.first, own };
        Self {
            instruction,
            before,
            after,
            code,
            enable,
            isa,
            constants,
            temporaries: 0,
            has_steps: false,
            movable: None,
        }
    }

    pub fn channels(&self) -> u8 {
        self.instruction.channels.count
    }

    /// The offset of the instruction's flag.
    pub fn flag(&self) -> usize {
        FLAGS + 2 * usize::from(self.instruction.flag.0)
    }

    /// Narrows [`Self::enable`] to the channels of the predicate, or to the others.
    pub fn apply_predicate(&mut self, is_opposite: bool) {
        let Some(predicate) = self.instruction.predicate else { return };
        let inverted = [u64::from(predicate.is_inverted != is_opposite).wrapping_neg(), 0, 0];
        let operands = self.operands(Slot::default(), &[Slot::scalar(self.flag())], &inverted);
        match predicate.control {
            PredicateControl::Each => self.push::<Predicate<false, false>>(1, operands),
            PredicateControl::Any => self.push::<Predicate<true, false>>(1, operands),
            PredicateControl::All => self.push::<Predicate<false, true>>(1, operands),
        }
        self.enable.mask = Mask::Predicated;
    }

    pub fn constant(&mut self, bits: u64) -> Slot {
        match self.constants.offset(&bits.to_le_bytes()) {
            Some(offset) => Slot::scalar(offset),
            None => {
                let slot = self.compute::<Constant>(&[], &[bits]);
                // It has eight bytes, whatever the type that it is read as.
                self.movable = None;
                slot
            }
        }
    }

    pub fn constant_vector(&mut self, bytes: &[u8]) -> super::Result<Slot> {
        let offset =
            self.constants.offset(bytes).ok_or("too many different vectors as immediates")?;
        Ok(if self.channels() == 1 { Slot::scalar(offset) } else { Slot::vector(offset) })
    }

    /// Room that is the instruction's own. None needs more than there is.
    pub fn temporary(&mut self) -> usize {
        self.temporaries += 1;
        TEMPORARIES + (self.temporaries - 1) % TEMPORARY_COUNT * VECTOR_BYTES
    }

    /// A step whose result is a temporary. Of scalars it makes a scalar.
    pub fn compute<O: Op>(&mut self, sources: &[Slot], parameters: &[u64]) -> Slot {
        let is_scalar = sources.iter().all(|source| source.is_scalar());
        self.compute_for::<O>(if is_scalar { 1 } else { self.channels() }, sources, parameters)
    }

    /// The same, for an operation whose channels differ even if its sources are scalars.
    pub fn compute_for<O: Op>(
        &mut self,
        channels: u8,
        sources: &[Slot],
        parameters: &[u64],
    ) -> Slot {
        let offset = self.temporary();
        let result = if channels == 1 { Slot::scalar(offset) } else { Slot::vector(offset) };
        let operands =
            Operands { enable: Enable::ALL, ..self.operands(result, sources, parameters) };
        self.push::<O>(channels, operands);
        self.movable = (channels == self.channels()).then_some(result);
        result
    }

    /// A step that writes the enabled channels at an offset.
    pub fn write<O: Op>(&mut self, offset: usize, sources: &[Slot], parameters: &[u64]) {
        let operands = self.operands(Slot::vector(offset), sources, parameters);
        self.push::<O>(self.channels(), operands);
    }

    /// Has the step that computed a value write it at an offset instead. Returns whether it can.
    pub fn redirect(&mut self, value: Slot, offset: usize) -> bool {
        let step = self.code.steps.last_mut().filter(|_| self.movable.take() == Some(value));
        step.map(|it| {
            (it.operands.destination, it.operands.enable) = (Slot::vector(offset), self.enable)
        })
        .is_some()
    }

    fn operands(&self, destination: Slot, sources: &[Slot], parameters: &[u64]) -> Operands {
        Operands {
            destination,
            sources: std::array::from_fn(|i| sources.get(i).copied().unwrap_or_default()),
            enable: self.enable,
            parameters: std::array::from_fn(|i| parameters.get(i).copied().unwrap_or(0)),
        }
    }

    fn push<O: Op>(&mut self, channels: u8, operands: Operands) {
        let is_first = !std::mem::replace(&mut self.has_steps, true);
        self.code.steps.push(Step::new::<O>(self.isa, channels, operands, is_first));
        self.movable = None;
    }
}
