//! Products of 64 bits, which the hardware builds in its first accumulator.
//!
//! `mul` leaves there the product of a word and the low half of another. `mach` or `macl` then adds
//! the product with the high half, and gives the high or the low word of the sum. If both name the
//! same factors, as they nearly always do, the first is dropped and the second multiplies at once.

use zemock_xe::isa::*;

use super::Result;
use super::emit::Emitter;
use super::integers::may_be_negative;
use super::operands::top_bit;
use super::value::{LONG, WORD};
use crate::ops::integer::*;
use crate::registers::Slot;

/// How far apart the two instructions may be.
const MAX_DISTANCE: usize = 64;
const FIRST: Register = Register::Architecture(ArchRegister::Accumulator, 0);
/// Holds the high words of the first. No kernel can use it for anything else.
const HIGH_WORDS: Register = Register::Architecture(ArchRegister::Accumulator, 15);

fn laid_out_as(destination: &Operand, register: Register, ty: Type) -> Operand {
    let byte = if let Place::Direct { byte, .. } = destination.place { byte } else { 0 };
    Operand::new(Place::Direct { register, byte }, ty, destination.region)
}

fn is_first(operand: &Operand) -> bool {
    matches!(operand.place, Place::Direct { register: FIRST, .. })
}

fn begins_product(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Mul
        && instruction.condition.is_none()
        && instruction
            .destination
            .is_some_and(|it| is_first(&it) && matches!(it.ty, Type::I32 | Type::U32))
}

/// The first of some instructions that uses the accumulator, unless a branch comes before.
fn nearest_user<'a>(
    instructions: impl Iterator<Item = &'a Instruction>,
) -> Option<&'a Instruction> {
    use Opcode::*;
    let mut straight =
        instructions.take(MAX_DISTANCE).take_while(|it| !matches!(it.detail, Detail::Branch(_)));
    straight.find(|it| {
        matches!(it.opcode, Mac | Mach | Macl | Addc | Subb)
            || it.sources.iter().chain([&it.destination]).flatten().any(is_first)
    })
}

/// Whether the second finishes just the product that the first begins.
fn is_pair(first: &Instruction, second: &Instruction) -> bool {
    let ([Some(a), Some(low), _], [Some(same), Some(b), _]) = (first.sources, second.sources)
    else {
        return false;
    };
    let channels = first.channels.count;
    let is_low_half = match (low.place, b.place) {
        (Place::Immediate(low), Place::Immediate(whole)) => {
            low == whole & 0xffff && b.ty.bytes() == 4
        }
        _ => {
            let doubled = b.region.stride(channels).map(|stride| 2 * stride);
            low.place == b.place && doubled.is_some() && low.region.stride(channels) == doubled
        }
    };
    begins_product(first)
        && matches!(second.opcode, Opcode::Mach | Opcode::Macl)
        && second.channels.count == channels
        && a == same
        && is_low_half
        && low.ty == Type::U16
        && !low.is_modified()
        && !b.is_modified()
}

impl Emitter<'_> {
    /// The accumulator that an instruction uses without naming it. It is laid out as the destination is.
    pub fn implicit_accumulator(&self, destination: &Operand, ty: Type) -> Operand {
        laid_out_as(destination, FIRST, ty)
    }

    /// Deals with a `mul` that a `mach` or a `macl` depends on. Returns whether this is one.
    pub fn begin_product(&mut self, sources: &[Operand], destination: &Operand) -> Result<bool> {
        let next = nearest_user(self.after.iter()).filter(|_| begins_product(self.instruction));
        match next {
            Some(next) if is_pair(self.instruction, next) => {}
            Some(next) if next.opcode == Opcode::Mach => {
                self.apply_predicate(false);
                let factors = self.read_all(sources, LONG.bytes)?;
                let product = self.compute::<Multiply<u64>>(&factors, &[]);
                self.write_halves(
                    product,
                    destination,
                    &laid_out_as(destination, HIGH_WORDS, Type::U32),
                )?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn write_halves(&mut self, value: Slot, low: &Operand, high: &Operand) -> Result {
        let upper = self.extract(value, LONG.bytes, 32, Type::U32, WORD.bytes);
        self.write_bits(upper, WORD.bytes, high)?;
        self.write_bits(value, LONG.bytes, low)
    }

    /// The instructions that leave a second result in the accumulator.
    pub fn with_accumulator(&mut self, sources: &[Operand], destination: &Operand) -> Result {
        let (instruction, accumulator) =
            (self.instruction, laid_out_as(destination, FIRST, Type::U32));
        if instruction.saturate || instruction.condition == Some(Condition::Overflow) {
            return Err("saturation or a test for overflow".into());
        }
        let earlier = nearest_user(self.before.iter().rev());
        let is_whole = earlier.is_some_and(|earlier| is_pair(earlier, instruction));
        if !is_whole && matches!(instruction.opcode, Opcode::Mach | Opcode::Macl) {
            return self.finish_product(sources, destination, earlier);
        }
        let replaces = |it: &Instruction| {
            begins_product(it)
                && !it.sources.iter().flatten().any(is_first)
                && it.channels.count >= instruction.channels.count
        };
        let values = self.read_all(sources, WORD.bytes)?;
        let second = (!nearest_user(self.after.iter()).is_some_and(replaces)).then(|| {
            match instruction.opcode {
                Opcode::Addc => self.compute::<Carry>(&values, &[]),
                Opcode::Subb => self.compute::<Borrow>(&values, &[]),
                _ => self.compute::<Multiply<u32>>(&values, &[]),
            }
        });
        let signs = [0, 1]
            .map(|index| if may_be_negative(&sources[index]) { top_bit(WORD.bytes) } else { 0 });
        let first = match instruction.opcode {
            Opcode::Addc => self.compute::<Add<u32>>(&values, &[]),
            Opcode::Subb => self.compute::<Subtract<u32>>(&values, &[]),
            Opcode::Mach => self.compute::<MultiplyHigh>(&values, &signs),
            _ => self.compute::<Multiply<u32>>(&values, &[]),
        };
        self.finish(WORD.with(first), destination)?;
        second.map_or(Ok(()), |second| self.write_bits(second, WORD.bytes, &accumulator))
    }

    /// Adds to what the accumulator holds.
    fn finish_product(
        &mut self,
        sources: &[Operand],
        destination: &Operand,
        earlier: Option<&Instruction>,
    ) -> Result {
        let (is_high, accumulator) =
            (self.instruction.opcode == Opcode::Mach, laid_out_as(destination, FIRST, Type::U32));
        let mut sum = self.read_bits(&accumulator, LONG.bytes)?;
        if is_high {
            if !earlier.is_some_and(begins_product) {
                return Err("no product in the accumulator".into());
            }
            let high =
                self.read_bits(&laid_out_as(destination, HIGH_WORDS, Type::U32), LONG.bytes)?;
            let unit = self.constant(1 << 32);
            sum = self.compute::<MultiplyAdd<u64>>(&[sum, high, unit], &[]);
        }
        let (factors, high_half) = (self.read_all(sources, LONG.bytes)?, self.constant(!0xffff));
        let rest = self.compute::<And<u64>>(&[factors[1], high_half], &[]);
        let sum = self.compute::<MultiplyAdd<u64>>(&[sum, factors[0], rest], &[]);
        let word =
            self.extract(sum, LONG.bytes, if is_high { 32 } else { 0 }, Type::U32, WORD.bytes);
        self.finish(WORD.with(word), destination)?;
        self.write_bits(sum, LONG.bytes, &accumulator)
    }
}
