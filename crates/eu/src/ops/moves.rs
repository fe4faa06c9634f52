//! Moves between regions of registers and dense vectors.
//!
//! An element with a stride is taken as part of a wider *container*: every second word of 32 bits is
//! the low half of one of 64. So the common regions need only vector shifts and masks. The rest go a
//! channel at a time.

use std::marker::PhantomData;

use zemock_os::HostTime;
use zemock_xe::isa::{REGISTER_BYTES, Region};

use super::{Form, Op, Operands, Operation, Word, channelwise};
use crate::registers::*;

channelwise! {
    Move<T: Word> [] (value: T) -> T { value } => Move;
    /// An immediate for which there was no room among the registers.
    Constant [bits] () -> u64 { bits } => Constant;
    /// Takes a field from each container. `sign` is its top bit if it has a sign, and else zero.
    Extract<C: Word, T: Word> [shift, mask, sign] (container: C) -> T {
        let field = T::of((container >> (shift as usize % C::BITS as usize)).bits()) & T::of(mask);
        (field ^ T::of(sign)).wrapping_sub(&T::of(sign))
    } => Extract;
    /// Puts a value into a field of each container. `mask` has the bits of that field.
    Insert<T: Word, C: Word> [shift, mask] (value: T, container: C) -> C {
        let field = C::of(value.bits()) << (shift as usize % C::BITS as usize);
        container & !C::of(mask) | field & C::of(mask)
    } => Insert;
}

/// Where the elements of any region are.
#[derive(Clone, Copy)]
pub struct Walk {
    /// The offset of the first, or what is added to the addresses.
    pub start: i32,
    /// The first word of `a0` that holds an address, if the operand is indirect.
    pub address: Option<u8>,
    pub region: Region,
}

impl Walk {
    /// As the parameters of a step.
    pub fn packed(self) -> [u64; 3] {
        let Region { vertical, width, horizontal } = self.region;
        let optional = |it: Option<u8>| it.unwrap_or(u8::MAX);
        let bytes = [optional(self.address), optional(vertical), width, horizontal];
        [self.start as u64, u32::from_le_bytes(bytes).into(), 0]
    }

    #[inline(always)]
    fn unpack([start, bytes, _]: [u64; 3]) -> Self {
        let [address, vertical, width, horizontal] = (bytes as u32).to_le_bytes();
        let optional = |it: u8| (it != u8::MAX).then_some(it);
        let region = Region { vertical: optional(vertical), width, horizontal };
        Self { start: start as i32, address: optional(address), region }
    }

    /// The offset of each channel's element.
    #[inline(always)]
    pub fn offsets<const N: usize>(self, size: usize, registers: &Registers) -> [u32; N] {
        let Region { vertical, width, horizontal } = self.region;
        let shift = width.trailing_zeros() % 8;
        let [along, down] =
            [horizontal, vertical.unwrap_or(0)].map(|it| u32::from(it) * size as u32);
        let within: [u32; N] = each(|channel| {
            let (row, column) = (channel as u32 >> shift, channel as u32 % (1 << shift));
            (row * down + column * along).wrapping_add_signed(self.start)
        });
        let Some(word) = self.address else { return within };
        let first = ADDRESS + 2 * usize::from(word);
        let addresses: [u16; N] = match (vertical, shift) {
            (Some(_), _) => [registers.get(first); N],
            (None, 0) => registers.get(first),
            (None, _) => each(|channel| registers.get(first + 2 * (channel >> shift))),
        };
        each(|i| within[i].wrapping_add(addresses[i].into()) % GENERAL_BYTES as u32)
    }
}

/// Reads a region. The parameters are a [`Walk`].
pub struct Gather<T>(PhantomData<T>);

impl<T: Word> Op for Gather<T> {
    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        let offsets = Walk::unpack(operands.parameters).offsets::<N>(size_of::<T>(), registers);
        let values: [T; N] = each(|i| registers.get(offsets[i] as usize));
        registers.write(operands.destination.offset(), registers.enabled(operands.enable), values);
    }
}

/// The source of `movi`. The first address gives a register, and each channel's a place in that. The
/// parameters are a [`Walk`].
pub struct Permute<T>(PhantomData<T>);

impl<T: Word> Op for Permute<T> {
    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        let offsets = Walk::unpack(operands.parameters).offsets::<N>(size_of::<T>(), registers);
        let start = offsets[0] as usize / REGISTER_BYTES * REGISTER_BYTES;
        let values: [T; N] = each(|i| registers.get(start + offsets[i] as usize % REGISTER_BYTES));
        registers.write(operands.destination.offset(), registers.enabled(operands.enable), values);
    }
}

/// Writes a region. The parameters are a [`Walk`].
pub struct Scatter<T>(PhantomData<T>);

impl<T: Word> Op for Scatter<T> {
    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        let offsets = Walk::unpack(operands.parameters).offsets::<N>(size_of::<T>(), registers);
        let values = registers.read::<T, N>(operands.sources[0]);
        for channel in channels(registers.enabled(operands.enable)) {
            registers.set(offsets[channel % N] as usize, values[channel % N]);
        }
    }
}

/// Moves a few elements that are evenly spaced. The parameters are their number, and the bytes from
/// each to the next in the source and in the destination.
pub struct MoveFew<T>(PhantomData<T>);

impl<T> MoveFew<T> {
    pub const MOST: usize = 8;
}

impl<T: Word> Op for MoveFew<T> {
    const FORM: Option<Form> = Form::of(Some(Operation::MoveFew), &[], size_of::<T>());

    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        let ([count, from, to], source) =
            (operands.parameters.map(|it| it as usize), operands.sources[0].offset());
        let mut values = [T::zero(); MoveFew::<()>::MOST];
        for (i, value) in values.iter_mut().enumerate().take(count) {
            *value = registers.get(source + i * from);
        }
        for i in channels(registers.enabled(operands.enable)) {
            registers.set(operands.destination.offset() + i * to, values[i % Self::MOST]);
        }
    }
}

/// Brings the register `ce` up to date.
pub struct ReadChannelEnable;

impl Op for ReadChannelEnable {
    fn run<const N: usize>(_: &Operands, _: FloatMode, registers: &mut Registers) {
        registers.set(CHANNEL_ENABLE, registers.mask(Mask::Active));
    }
}

/// Brings the register `tm0` up to date. It counts as the clock of other kernels does.
pub struct ReadTimestamp;

impl Op for ReadTimestamp {
    fn run<const N: usize>(_: &Operands, _: FloatMode, registers: &mut Registers) {
        registers.set(TIMESTAMP, HostTime::now().0);
    }
}
