//! Loads and stores a piece at a time, and what becomes of an access that is out of bounds.

use zemock_exec::{Access as Direction, AccessKind, Address, Fault, Space};
use zemock_xe::isa::message::{Operation, Shape, Surface};
use zemock_xe::zebin::{Buffer, Interface};

use super::checks::Mistake;
use super::piece::Piece;
use super::{Access, Request, Result};
use crate::plan::{buffer_address, is_near};
use crate::registers::{Registers, channels};

impl Access<'_> {
    #[inline(never)]
    pub(super) fn in_pieces(&mut self, request: &Request, registers: &mut Registers) -> Result {
        let message = request.message;
        let (element, wide) =
            (usize::from(message.memory_bytes), usize::from(message.register_bytes));
        // A load may overwrite its addresses.
        let addresses: [u64; 32] =
            std::array::from_fn(|channel| request.address(channel, registers));
        let mut piece = Piece::new(message.surface, addresses[0], request.access(), element);
        let is_load = message.operation == Operation::Load;
        if message.is_uncached {
            piece.kind = if is_load { AccessKind::AtomicRead } else { AccessKind::AtomicWrite };
        }
        self.begin_message(piece.kind);
        let components = match message.shape {
            Shape::Transposed(count) => {
                return self
                    .piece(piece, registers.bytes_mut(request.data, usize::from(count) * element));
            }
            Shape::Components(components) => components,
        };
        let mut left = request.enabled;
        while let Some(channel) = channels(left).next() {
            let follows = |&i: &usize| {
                left >> i & 1 != 0
                    && addresses[i]
                        == addresses[channel].wrapping_add(((i - channel) * element) as u64)
            };
            let is_shared = element == wide && components == 1;
            let count = if is_shared { (channel..32).take_while(follows).count() } else { 1 };
            left &= !(u32::MAX >> (32 - count) << channel);
            for (index, component) in channels(components.into()).enumerate() {
                let bytes = registers.bytes_mut(
                    request.data + index * request.stride + channel * wide,
                    count * wide,
                );
                if is_load {
                    bytes.fill(0);
                }
                let address = addresses[channel].wrapping_add((component * element) as u64);
                self.piece(
                    Piece { address, channel, is_shared, ..piece },
                    &mut bytes[..count * element],
                )?;
            }
        }
        Ok(())
    }

    /// Reads some bytes, or writes them.
    pub(super) fn piece(&mut self, piece: Piece, bytes: &mut [u8]) -> Result {
        let mapping = self.mapping(piece.surface, piece.address, piece.direction);
        if let Some((mapping, host)) =
            mapping.and_then(|it| Some((it, it.host(piece.address, bytes.len())?)))
        {
            // SAFETY: the mapping holds these bytes and allows the access, and they are not registers.
            unsafe {
                if piece.direction == Direction::Read {
                    self.check(piece, mapping, bytes.len(), std::ptr::null());
                    bytes.as_mut_ptr().copy_from_nonoverlapping(host, bytes.len());
                } else {
                    self.check(piece, mapping, bytes.len(), bytes.as_ptr());
                    host.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                }
            }
            return Ok(());
        }
        // Those elements that are within bounds are moved, and the fault is at the first that is not.
        if bytes.len() > piece.element {
            return bytes.chunks_mut(piece.element).enumerate().try_for_each(|(index, bytes)| {
                let address = piece.address.wrapping_add((index * piece.element) as u64);
                let channel = piece.channel + if piece.is_shared { index } else { 0 };
                self.piece(Piece { address, channel, ..piece }, bytes)
            });
        }
        let within = mapping
            .map_or(0, |it| it.limit(1).saturating_sub(piece.address.wrapping_sub(it.start)));
        if piece.direction == Direction::Read {
            bytes.fill(0);
            if within > 0 {
                let element = within as usize;
                self.piece(Piece { element, ..piece }, &mut bytes[..element])?;
            }
        }
        self.out_of_bounds(Piece { straddles_end: within > 0, ..piece })
    }

    /// Returns if a card would go on, with zeros for a read and the write dropped.
    #[cold]
    pub(super) fn out_of_bounds(&mut self, piece: Piece) -> Result {
        let Piece { address, direction: access, .. } = piece;
        let (work_item, size) = (self.work_item(piece.channel), piece.element as u64);
        let Interface { private, scratch, .. } = self.plan.kernel.interface;
        let variable = |space, offset: i64, length| Fault::Variable {
            work_item,
            access,
            space,
            offset,
            size,
            length,
        };
        let is_read_ahead = piece.straddles_end && access == Direction::Read;
        let stray = |address| Fault::Memory {
            work_item,
            access,
            address: Address(address),
            size,
            is_read_ahead,
        };
        let harmless = match piece.surface {
            Surface::Local => {
                variable(Space::Local, (address << 40) as i64 >> 40, self.plan.used_local_bytes)
            }
            Surface::Scratch(slot) => {
                variable(Space::Private, (address as i32).into(), scratch[usize::from(slot) % 2])
            }
            Surface::Flat if is_near(Buffer::Private, address) => variable(
                Space::Private,
                address.wrapping_sub(buffer_address(Buffer::Private)) as i64,
                private,
            ),
            Surface::Bound(index) => match self.bound_pointer(index) {
                Some(base) => stray(base.wrapping_add(address)),
                None => {
                    return Err(
                        self.trap(piece.channel, format!("used the unbound surface {index}"))
                    );
                }
            },
            Surface::Indirect => {
                return Err(self.trap(
                    piece.channel,
                    format!("made an invalid {access} at offset {address} of its payloads"),
                ));
            }
            Surface::Flat => {
                let fault = self.plan.located(self.address(), stray(address));
                return if self.plan.launch.memory.tolerates(&fault) { Ok(()) } else { Err(fault) };
            }
        };
        self.report(Mistake::Overrun, || harmless);
        Ok(())
    }
}
