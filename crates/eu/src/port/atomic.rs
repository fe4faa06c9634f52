//! Atomic messages. Their channels take turns, in order.

use zemock_exec::{Access as Direction, AccessKind, HostAtomic};
use zemock_math::{Half, Real, real};
use zemock_xe::isa::message::AtomicOperation;

use super::piece::Piece;
use super::{Access, Request, Result};
use crate::mapping::{Mapping, Owner};
use crate::ops::Word;
use crate::registers::{Registers, channels};

impl Access<'_> {
    #[inline(never)]
    pub(super) fn atomic(
        &mut self,
        operation: AtomicOperation,
        request: &Request,
        registers: &mut Registers,
    ) -> Result {
        match request.message.memory_bytes {
            2 => self.atomic_on::<u16, Half>(operation, request, registers),
            4 => self.atomic_on::<u32, f32>(operation, request, registers),
            _ => self.atomic_on::<u64, f64>(operation, request, registers),
        }
    }

    fn atomic_on<T: Word + HostAtomic, F: Real>(
        &mut self,
        operation: AtomicOperation,
        request: &Request,
        registers: &mut Registers,
    ) -> Result {
        let wide = usize::from(request.message.register_bytes);
        let (mut olds, mut has_changed, mut last_address) = ([0u64; 32], false, 0);
        // The mapping that the last channel has been allowed to update.
        let mut allowed: Option<Mapping> = None;
        self.begin_message(AccessKind::AtomicWrite);
        for channel in channels(request.enabled) {
            let operand = request.data + channel * wide;
            let (a, b) =
                (registers.get::<T>(operand), registers.get::<T>(operand + request.stride));
            // Compilers load by an `or` with zero.
            let only_reads = operation == AtomicOperation::Load
                || operation == AtomicOperation::Or && a.is_zero();
            let (direction, kind) = match only_reads {
                true => (Direction::Read, AccessKind::AtomicRead),
                false => (Direction::Write, AccessKind::AtomicWrite),
            };
            last_address = request.address(channel, registers);
            let is_plain = only_reads || operation == AtomicOperation::Store;
            let known = allowed.and_then(|it| Some((it, it.host(last_address, size_of::<T>())?)));
            let (mapping, host) = match known.filter(|it| it.1.cast::<T>().is_aligned()) {
                Some(place) => place,
                None => {
                    let surface = request.message.surface;
                    let piece = Piece::new(surface, last_address, direction, size_of::<T>());
                    let place = self.atomic_place(Piece { kind, channel, ..piece }, is_plain)?;
                    let is_reusable = !is_plain && self.port.checks.is_none();
                    allowed = place.filter(|_| is_reusable).map(|it| it.0);
                    let Some(place) = place else { continue };
                    place
                }
            };
            let (host, next) = (host.cast::<T>(), |old| apply::<T, F>(operation, old, a, b));
            // SAFETY: the place is aligned, and may be written unless the value stays the same.
            let old = unsafe {
                match mapping.owner {
                    // No other thread of the host can reach that.
                    Owner::Group => host.replace(next(host.read())),
                    _ => T::update(host, next),
                }
            };
            olds[channel] = Word::bits(old);
            has_changed |= next(old) != old;
        }
        if let Some(destination) = self.send.destination {
            for channel in channels(request.enabled) {
                let bytes = &olds[channel].to_le_bytes()[..wide];
                registers.bytes_mut(destination + channel * wide, wide).copy_from_slice(bytes);
            }
            self.port.may_wait = true;
            if !has_changed {
                self.port.poll(self.send.site, last_address);
            }
        }
        Ok(())
    }

    /// Where an atomic's element is on the host, and in which mapping.
    /// `is_plain` is for a load or a store, which even memory without atomics allows.
    fn atomic_place(&mut self, piece: Piece, is_plain: bool) -> Result<Option<(Mapping, *mut u8)>> {
        let Piece { address, element, channel, .. } = piece;
        let mapping = self.mapping(piece.surface, address, piece.direction);
        let Some((mapping, host)) = mapping.and_then(|it| Some((it, it.host(address, element)?)))
        else {
            return self.out_of_bounds(piece).map(|()| None);
        };
        if host.addr() % element != 0 {
            return Err(
                self.trap(channel, format!("made a misaligned atomic access at {address:#x}"))
            );
        }
        if let Owner::Application { region, .. } = mapping.owner
            && !is_plain
            && !self.port.regions.get(region).has_atomics()
        {
            return Err(self.trap(channel, zemock_exec::atomic_on_host(address)));
        }
        if self.port.checks.is_some() {
            // SAFETY: there are no data.
            unsafe { self.check(piece, mapping, element, std::ptr::null()) };
        }
        Ok(Some((mapping, host)))
    }
}

/// The new value, from the old one and the operands. `F` is the float of this size.
#[inline(always)]
fn apply<T: Word, F: Real>(operation: AtomicOperation, old: T, a: T, b: T) -> T {
    use AtomicOperation::*;
    let sign = T::one().unsigned_shl(<T as zemock_math::Integer>::BITS - 1);
    let [x, y] = [old, a].map(|bits| F::from_raw(bits.bits()));
    let float = |value: F| T::of(value.to_raw());
    match operation {
        Increment => old.wrapping_add(&T::one()),
        Decrement => old.wrapping_sub(&T::one()),
        Load => old,
        Store => a,
        Add => old.wrapping_add(&a),
        Subtract => old.wrapping_sub(&a),
        SignedMin => (old ^ sign).min(a ^ sign) ^ sign,
        SignedMax => (old ^ sign).max(a ^ sign) ^ sign,
        UnsignedMin => old.min(a),
        UnsignedMax => old.max(a),
        And => old & a,
        Or => old | a,
        Xor => old ^ a,
        FloatAdd => float(F::narrow(x.widen() + y.widen())),
        FloatSubtract => float(F::narrow(x.widen() - y.widen())),
        FloatMin => float(real::fmin(x, y)),
        FloatMax => float(real::fmax(x, y)),
        CompareExchange if old == a => b,
        FloatCompareExchange if x.widen() == y.widen() => b,
        CompareExchange | FloatCompareExchange => old,
    }
}
