//! Reads and writes the bits of operands, whatever their regions.

use zemock_xe::isa::*;

use super::Result;
use super::emit::{Emitter, by_size, by_word};
use crate::ops::moves::*;
use crate::registers::*;

/// So many bytes of ones.
pub fn ones(bytes: usize) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

/// The top bit of so many bytes.
pub fn top_bit(bytes: usize) -> u64 {
    1 << (8 * bytes - 1)
}

/// Where a register starts among those of a thread.
pub fn register_offset(register: Register) -> Result<usize> {
    use ArchRegister::*;
    let (kind, number) = match register {
        Register::General(number) => return Ok(usize::from(number) * REGISTER_BYTES),
        Register::Architecture(kind, number) => (kind, usize::from(number)),
    };
    Ok(match (kind, number) {
        (Accumulator, _) => ACCUMULATORS + number * REGISTER_BYTES,
        (Flag, ..4) => FLAGS + number * size_of::<u32>(),
        (Address, 0) => ADDRESS,
        (State, 0) => STATE,
        (Control, 0) => CONTROL,
        (Timestamp, 0) => TIMESTAMP,
        (Notification, 0) => NOTIFICATION,
        (ChannelEnable, _) => CHANNEL_ENABLE,
        _ => return Err(format!("the register {register}")),
    })
}

/// The value of an integer immediate, or of one element of a packed vector.
pub fn immediate_value(bits: u64, ty: Type, channel: usize) -> u64 {
    let (bits, width) = match ty {
        Type::UnsignedVector | Type::SignedVector => (bits >> (4 * (channel % 8)), 4),
        _ => (bits, 8 * ty.bytes()),
    };
    let top = bits << (64 - width);
    if ty.is_signed() { (top as i64 >> (64 - width)) as u64 } else { top >> (64 - width) }
}

/// The float of 8 bits, with a bias of 3, that a packed vector has for a channel.
fn packed_float(bits: u64, channel: usize) -> u64 {
    let byte = bits >> (8 * (channel % 4)) & 0xff;
    let magnitude = if byte & 0x7f == 0 { 0 } else { ((byte & 0x7f) << 19) + (124 << 23) };
    byte >> 7 << 31 | magnitude
}

/// Where the elements of an operand are.
enum Layout {
    /// Each is in a container of so many bytes, and the first starts at the offset. A scalar's has its own size.
    Regular {
        offset: usize,
        container: usize,
        is_scalar: bool,
    },
    Irregular(Walk),
}

impl Emitter<'_> {
    fn layout(&self, operand: &Operand) -> Result<Layout> {
        let (size, region) = (operand.ty.bytes(), operand.region);
        let offset = match operand.place {
            Place::Direct { register, byte } => register_offset(register)? + usize::from(byte),
            Place::Indirect { word, offset } => {
                return Ok(Layout::Irregular(Walk {
                    start: offset.into(),
                    address: Some(word),
                    region,
                }));
            }
            Place::Immediate(_) => return Err("an immediate in place of a register".into()),
        };
        Ok(match region.stride(self.channels()).map(usize::from) {
            _ if offset % size != 0 => return Err("an operand that is not aligned".into()),
            Some(0) => Layout::Regular { offset, container: size, is_scalar: true },
            Some(stride) if stride * size <= size_of::<u64>() => {
                Layout::Regular { offset, container: stride * size, is_scalar: false }
            }
            _ => Layout::Irregular(Walk { start: offset as i32, address: None, region }),
        })
    }

    /// The elements of a source as integers of so many bytes, extended as their type says. A float
    /// gives its bits. Modifiers are not applied.
    pub fn read_bits(&mut self, source: &Operand, bytes: usize) -> Result<Slot> {
        let (ty, size) = (source.ty, source.ty.bytes());
        match (source.place, source.architecture_register()) {
            (Place::Immediate(bits), _) => return self.immediate(bits, ty, bytes),
            (_, Some(ArchRegister::Null)) => return Ok(self.constant(0)),
            (_, Some(ArchRegister::InstructionPointer)) => {
                return Ok(self.constant(self.instruction.offset.into()));
            }
            (_, Some(ArchRegister::ChannelEnable)) => {
                _ = self.compute::<ReadChannelEnable>(&[], &[])
            }
            (_, Some(ArchRegister::Timestamp)) => _ = self.compute::<ReadTimestamp>(&[], &[]),
            _ => {}
        }
        let (slot, container, shift) = match self.layout(source)? {
            Layout::Regular { offset, is_scalar: true, .. } => (Slot::scalar(offset), size, 0),
            Layout::Regular { offset, container, .. } => {
                (Slot::vector(offset - offset % container), container, 8 * (offset % container))
            }
            Layout::Irregular(walk) if self.instruction.opcode == Opcode::Movi => {
                let walk =
                    Walk { region: Region { vertical: None, ..Region::SCALAR }, ..walk }.packed();
                (
                    by_size!(size, T => self.compute_for::<Permute<T>>(self.channels(), &[], &walk)),
                    size,
                    0,
                )
            }
            Layout::Irregular(walk) => {
                let is_scalar = walk.region.stride(self.channels()) == Some(0);
                let channels = if is_scalar { 1 } else { self.channels() };
                (
                    by_size!(size, T => self.compute_for::<Gather<T>>(channels, &[], &walk.packed())),
                    size,
                    0,
                )
            }
        };
        // The low bytes of a scalar are where it starts.
        if size == bytes && container == bytes
            || slot.is_scalar() && size > bytes && slot.offset() < TEMPORARIES
        {
            return Ok(slot);
        }
        Ok(self.extract(slot, container, shift, ty, bytes))
    }

    /// From bit `shift` of containers of so many bytes, takes elements of a type.
    pub fn extract(
        &mut self,
        slot: Slot,
        container: usize,
        shift: usize,
        ty: Type,
        bytes: usize,
    ) -> Slot {
        let sign = if ty.is_signed() { top_bit(ty.bytes()) } else { 0 };
        let parameters = [shift as u64, ones(ty.bytes()), sign];
        by_size!(container, C => by_word!(bytes, T => self.compute::<Extract<C, T>>(&[slot], &parameters)))
    }

    fn immediate(&mut self, bits: u64, ty: Type, bytes: usize) -> Result<Slot> {
        // Packed integers become eight words, which line up with the destination's bytes. The
        // manuals allow only a destination of words, but oneMKL counts on this for wider ones.
        let apart = |it: Operand| {
            it.ty.bytes() * usize::from(it.region.stride(self.channels()).unwrap_or(1))
        };
        let words = self.instruction.destination.map_or(1, |it| apart(it).div_ceil(2).max(1));
        let element = |channel| match ty {
            Type::FloatVector => packed_float(bits, channel),
            _ => immediate_value(bits, ty, channel * words),
        };
        if !ty.is_packed_vector() {
            return Ok(self.constant(element(0)));
        }
        let elements = (0..MAX_CHANNELS.min(self.channels().into())).map(element);
        let all = elements.flat_map(|it| it.to_le_bytes().into_iter().take(bytes));
        self.constant_vector(&Vec::from_iter(all))
    }

    /// Moves a source to a destination of its size, if one step can. Returns whether it has.
    pub fn try_copy(&mut self, source: &Operand, destination: &Operand) -> Result<bool> {
        let size = destination.ty.bytes();
        if size == source.ty.bytes() && self.try_copy_few(source, destination) {
            return Ok(true);
        }
        let is_dense = |it: &Operand| {
            it.architecture_register().is_none()
                && matches!(self.layout(it), Ok(Layout::Regular { container, .. }) if container == size)
        };
        let is_scalar =
            matches!(source.place, Place::Immediate(_)) && !source.ty.is_packed_vector();
        if size != source.ty.bytes() || !is_dense(destination) || !(is_dense(source) || is_scalar) {
            return Ok(false);
        }
        let value = self.read_bits(source, size)?;
        self.write_bits(value, size, destination).map(|()| true)
    }

    /// The same for a few elements that are too far apart for a vector.
    fn try_copy_few(&mut self, source: &Operand, destination: &Operand) -> bool {
        let (size, count) = (source.ty.bytes(), self.channels());
        let spacing = |it: &Operand| match it.place {
            Place::Direct { register: Register::General(number), byte }
                if usize::from(byte) % size == 0 =>
            {
                let offset = usize::from(number) * REGISTER_BYTES + usize::from(byte);
                Some((offset, size * usize::from(it.region.stride(count)?)))
            }
            _ => None,
        };
        let (Some((from, read)), Some((to, written))) = (spacing(source), spacing(destination))
        else {
            return false;
        };
        let suits = usize::from(count) <= MoveFew::<()>::MOST
            && read.max(written) > size_of::<u64>()
            && written > 0;
        if suits {
            let parameters = [count.into(), read as u64, written as u64];
            by_size!(size, T => self.write::<MoveFew<T>>(to, &[Slot::vector(from)], &parameters));
        }
        suits
    }

    fn is_dispatch_mask(&self, operand: &Operand) -> bool {
        let is_word = self.channels() == 1 && operand.ty.bytes() <= size_of::<u32>();
        is_word && matches!(self.layout(operand), Ok(Layout::Regular { offset: DISPATCH_MASK, .. }))
    }

    /// Writes the low bits of integers of so many bytes, which are at least as many as it has.
    pub fn write_bits(&mut self, value: Slot, bytes: usize, destination: &Operand) -> Result {
        use ArchRegister::*;
        match destination.architecture_register() {
            // To write the timestamp register makes the thread pause.
            Some(Null | Timestamp) => return Ok(()),
            Some(State) if self.is_dispatch_mask(destination) => {}
            Some(kind @ (State | ChannelEnable | Notification)) => {
                return Err(format!("a write to {}", kind.name()));
            }
            _ => {}
        }
        let size = destination.ty.bytes();
        match self.layout(destination)? {
            Layout::Regular { is_scalar: true, .. } if self.channels() > 1 => {
                return Err("a destination with a stride of zero".into());
            }
            Layout::Regular { offset, container, .. } if container == size && size == bytes => {
                if !self.redirect(value, offset) {
                    by_size!(size, T => self.write::<Move<T>>(offset, &[value], &[]));
                }
            }
            Layout::Regular { offset, container, .. } => {
                let (start, shift) = (offset - offset % container, 8 * (offset % container));
                let (sources, field) =
                    ([value, Slot::vector(start)], [shift as u64, ones(size) << shift]);
                by_word!(bytes, T => by_size!(container, C => self.write::<Insert<T, C>>(start, &sources, &field)));
            }
            Layout::Irregular(walk) => {
                let (sources, field) = ([value, value], [0, u64::MAX]);
                let narrow = match size == bytes {
                    true => value,
                    false => {
                        by_word!(bytes, T => by_size!(size, C => self.compute::<Insert<T, C>>(&sources, &field)))
                    }
                };
                by_size!(size, T => self.write::<Scatter<T>>(0, &[narrow], &walk.packed()));
            }
        }
        Ok(())
    }
}
