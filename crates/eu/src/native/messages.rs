//! Loads and stores whose channels have one address, or neighbouring ones. Each checks that it lies
//! within the [`Transfer`] of its site, and moves nothing unless all of it does.

use std::mem::offset_of;

use zemock_ir::ops::Width::{self, W32};
use zemock_jit::routine::x86::*;
use zemock_jit::routine::{CodeBuffer, Comparison, LANES, Label, Logic, Mask};
use zemock_xe::isa::message::{MemoryMessage, Message, Operation, Shape, Surface};

use super::branches;
use super::frame::{self, register_bytes};
use crate::code::{MAX_POLLS, Send};
use crate::registers::{self, channels};
use crate::spacing::Spacing;
use crate::transfer::{Keeper, PREFETCH_BYTES, Transfer, address_mask};

const GENERAL: RegClass = RegClass::General;

struct Access<'a> {
    out: &'a mut CodeBuffer,
    send: &'a Send,
    message: MemoryMessage,
    /// Where the code goes if it cannot do the message.
    missed: Label,
    /// The widths of an address, and of an element in memory and in a register.
    address: Width,
    element: Width,
    register: Width,
    data: usize,
}

/// The message of a `send`, if native code may be able to do it.
pub fn native_message(send: &Send) -> Option<MemoryMessage> {
    let Some(Message::Memory(message)) = send.message else { return None };
    let sizes = (message.memory_bytes, message.register_bytes);
    let has_shape = match message.shape {
        Shape::Transposed(_) => true,
        // Addresses of 32 bits could wrap between neighbours, but not within local memory.
        Shape::Components(_) => {
            matches!(send.channels, 1 | 16 | 32)
                && matches!(sizes, (1 | 2 | 4, 4) | (8, 8))
                && (message.address_bytes == 8 || message.surface == Surface::Local)
        }
    };
    let is_plain = !matches!(message.operation, Operation::Atomic(_)) && !send.ends_thread;
    (has_shape && is_plain).then_some(message)
}

pub fn is_fence_within_group(send: &Send) -> bool {
    send.message == Some(Message::Fence { is_within_group: true }) && !send.ends_thread
}

/// It only counts as a poll. The one that would be too many is left to the interpreter.
pub fn fence_within_group(out: &mut CodeBuffer, missed: Label) {
    let polls = out.copy(GENERAL, frame::polls()).at(0);
    out.push(CMP.with_constant().of(W32).only(polls).immediate(MAX_POLLS as i32 - 1));
    out.jump_if(Cond::AboveOrEqual, missed);
    out.push(ADD.with_constant().of(W32).only(polls).immediate(1));
}

pub fn translate(out: &mut CodeBuffer, send: &Send, message: MemoryMessage, missed: Label) {
    let loads = message.operation == Operation::Load;
    // A prefetch does nothing.
    let Some(data) = (if loads { send.destination } else { Some(send.data) }) else { return };
    let [address, element, register] =
        [message.address_bytes, message.memory_bytes, message.register_bytes]
            .map(|bytes| Width::of_bytes(bytes.into()).unwrap_or(W32));
    if send.enable.mask != registers::Mask::All {
        let span = send.enable.span();
        let enabled = branches::channels(out, send.enable.mask, span);
        out.push(CMP.with_constant().of(W32).only(enabled).immediate(span as i32));
        out.jump_if(Cond::NotEqual, missed);
    }
    let mut access = Access { out, send, message, missed, address, element, register, data };
    match message.shape {
        Shape::Transposed(count) => access.transposed(count.into(), loads),
        Shape::Components(set) if send.channels == 1 => access.single(set, loads),
        Shape::Components(set) => access.by_channel(set, loads),
    }
}

impl Access<'_> {
    /// The first of each 16 channels.
    fn firsts(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.send.channels.into()).step_by(LANES)
    }

    fn address_place(&self, channel: usize) -> Mem {
        register_bytes(self.send.addresses + channel * self.address.bytes() as usize)
    }

    /// Where a channel has the nth of the components that the message moves.
    fn data_place(&self, channel: usize, nth: usize) -> Mem {
        let stride = self.send.component_stride(self.message);
        register_bytes(self.data + nth * stride + channel * self.register.bytes() as usize)
    }

    /// The host's addresses for some channels, each checked against the limit at this offset of the transfer.
    fn hosts(&mut self, firsts: impl Iterator<Item = usize>, limit: usize) -> Vec<Mem> {
        let all = self.out.copy(GENERAL, frame::transfers());
        let field = |offset| all.at(self.send.site * size_of::<Transfer>() + offset);
        let is_local = self.message.surface == Surface::Local;
        let own = field(offset_of!(Transfer, host));
        let host = self.out.copy(GENERAL, if is_local { frame::local() } else { own });
        if self.message.surface == Surface::Flat {
            let keeper = CMP.with_constant().of(W32).only(field(offset_of!(Transfer, keeper)));
            self.out.push(keeper.immediate(Keeper::Thread as i32));
            self.out.push(CMOV.when(Cond::Equal).on(host, frame::private()));
        }
        let checked = |channel| {
            let place = self.address_place(channel);
            let offset = self.out.compute(GENERAL, MOV.of(self.address), place);
            if self.message.offset != 0 {
                self.out.push(ADD.with_constant().only(offset).immediate(self.message.offset));
            }
            self.out.push(match is_local {
                true => {
                    AND.with_constant().only(offset).immediate(address_mask(Surface::Local) as i32)
                }
                false => SUB.on(offset, field(offset_of!(Transfer, start))),
            });
            self.out.push(CMP.on(offset, field(limit)));
            self.out.jump_if(Cond::AboveOrEqual, self.missed);
            host.at(0).indexed(offset, 1)
        };
        firsts.map(checked).collect()
    }

    fn transposed(&mut self, count: usize, loads: bool) {
        let host = self.hosts(0..1, offset_of!(Transfer, limit))[0];
        let own = register_bytes(self.data);
        let (from, to) = if loads { (host, own) } else { (own, host) };
        let (mut done, size) = (0, count * self.element.bytes() as usize);
        let vector_bytes = self.out.part_lanes(W32) * size_of::<u32>();
        while done < size {
            let bytes = vector_bytes.min(1 << (size - done).ilog2());
            let (class, [load, save]) = match (Width::of_bytes(bytes as u64), bytes) {
                (Some(width), _) => (GENERAL, [zero_extend(width), store(width)]),
                (_, 16) => (RegClass::Vector, [VMOV, VSTORE].map(Opcode::short)),
                (_, 32) => (RegClass::Vector, [VMOV, VSTORE].map(Opcode::medium)),
                _ => (RegClass::Vector, [VMOV, VSTORE]),
            };
            let piece = self.out.compute(class, load, from.plus(done));
            self.out.push(save.on(piece, to.plus(done)));
            done += bytes;
        }
    }

    fn single(&mut self, components: u8, loads: bool) {
        let host = self.hosts(0..1, offset_of!(Transfer, limit))[0];
        for (nth, component) in channels(components.into()).enumerate() {
            let element = (self.element, host.plus(component * self.element.bytes() as usize));
            let own = (self.register, self.data_place(0, nth));
            let (from, to) = if loads { (element, own) } else { (own, element) };
            let value = self.out.compute(GENERAL, zero_extend(from.0), from.1);
            self.out.push(store(to.0).on(value, to.1));
        }
    }

    /// Jumps unless the addresses within each 16 channels are so many bytes apart.
    fn expect_spacing(&mut self, bytes: u64, otherwise: Label) {
        let (width, firsts) = (self.address, self.firsts());
        let differs = |first| {
            let place = self.address_place(first);
            let (all, mut expected) =
                (self.out.load_vector(width, place), self.out.load_splat(width, place));
            if bytes != 0 {
                let distances = self.out.iota(width, bytes);
                expected = self.out.binary(vadd(width), expected, distances);
            }
            self.out.compare_integers(Comparison::NotEqual, false, width, [expected, all])
        };
        let each: Vec<Mask> = firsts.map(differs).collect();
        let all = each[1..].iter().fold(each[0], |all, &one| self.out.logic(Logic::Or, all, one));
        let any = self.out.any(all);
        self.out.jump_by_zero(any, Cond::NotEqual, otherwise);
    }

    fn by_channel(&mut self, components: u8, loads: bool) {
        // Channels that store to the same bytes must do so in order.
        let is_native = |spacing: &Spacing| match spacing {
            Spacing::Dense => loads || components == 1,
            Spacing::Uniform => loads,
            _ => self.element >= W32,
        };
        let expected = self.send.spacings.expected().filter(is_native);
        let spacings =
            Vec::from_iter(expected.filter_map(|it| Some((it, it.bytes(self.message)?))));
        let done = self.out.label();
        for (index, &(spacing, bytes)) in spacings.iter().enumerate() {
            let next = self.out.label();
            self.expect_spacing(
                bytes,
                if index + 1 == spacings.len() { self.missed } else { next },
            );
            match spacing {
                Spacing::Dense => self.dense(components, loads),
                Spacing::Uniform => self.uniform(components),
                _ => self.records(components.count_ones() as usize, loads),
            }
            self.out.jump(done);
            self.out.place(next);
        }
        if spacings.is_empty() {
            self.out.jump(self.missed);
        }
        self.out.place(done);
    }

    fn prefetch(&mut self, host: Mem) {
        if self.message.surface != Surface::Local {
            self.out.push(PREFETCH.only(host.plus(PREFETCH_BYTES)));
        }
    }

    fn dense(&mut self, components: u8, loads: bool) {
        let hosts = self.hosts(self.firsts(), offset_of!(Transfer, dense_limit));
        for (first, host) in self.firsts().zip(hosts) {
            self.prefetch(host);
            for (nth, component) in channels(components.into()).enumerate() {
                let place = host.plus(component * self.element.bytes() as usize);
                let own = self.data_place(first, nth);
                if loads {
                    let values = self.out.load_vector(self.element, place);
                    self.out.store_vector(self.register, own, values);
                } else {
                    let values = self.out.load_vector(self.register, own);
                    let values = self.out.trim(self.element, values);
                    self.out.store_vector(self.element, place, values);
                }
            }
        }
    }

    fn records(&mut self, count: usize, loads: bool) {
        let (width, hosts) =
            (self.element, self.hosts(self.firsts(), offset_of!(Transfer, records_limit)));
        for (first, host) in self.firsts().zip(hosts) {
            self.prefetch(host);
            let places = Vec::from_iter((0..count).map(|nth| self.data_place(first, nth)));
            if loads {
                let all = self.out.load_lanes(width, host, count * LANES);
                for (nth, place) in places.into_iter().enumerate() {
                    let (parts, source) = (self.out.part_count(width), |lane| lane * count + nth);
                    let values = self.out.rearrange(width, parts, all.parts(), source);
                    self.out.store_vector(width, place, values);
                }
            } else {
                let values = places.into_iter().map(|place| self.out.load_vector(width, place));
                let values = Vec::from_iter(values);
                self.out.store_interleaved(width, host, &values);
            }
        }
    }

    fn uniform(&mut self, components: u8) {
        let hosts = self.hosts(self.firsts(), offset_of!(Transfer, limit));
        for (first, host) in self.firsts().zip(hosts) {
            for (nth, component) in channels(components.into()).enumerate() {
                let place = host.plus(component * self.element.bytes() as usize);
                let value = self.out.load_splat(self.element, place);
                self.out.store_vector(self.register, self.data_place(first, nth), value);
            }
        }
    }
}
