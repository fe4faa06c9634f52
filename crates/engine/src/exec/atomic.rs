//! Atomic steps and fences, all sequentially consistent.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

use super::code::{Handler, Outcome, Step};
use super::machine::Machine;
use crate::Access;
use crate::ir::{Atomic, Op};
use crate::lanes::{LANES, Lanes, Operands, bits};
use crate::ops::{Bits, Width, by_width};

pub unsafe fn fence(_: &Step, _: &mut Machine, _: &Lanes) -> Outcome {
    std::sync::atomic::fence(SeqCst);
    Ok(())
}

pub fn handler(width: Width) -> Handler {
    by_width!(width, T => atomic_lanes::<T>)
}

#[inline(always)]
pub fn atomic_host<T>(
    step: &Step,
    machine: &mut Machine,
    lane: usize,
    address: u64,
) -> Outcome<*mut T> {
    let access = if step.op == Op::Atomic(Atomic::Load) { Access::Read } else { Access::Write };
    let host = machine.host(step.site, lane, access, address, size_of::<T>() as u64)?.cast::<T>();
    if !host.is_aligned() {
        return Err(machine.trap(lane, format!("made a misaligned atomic access at {address:#x}")));
    }
    Ok(host)
}

pub trait Shared: Bits + Eq {
    /// Replaces the value in one step, and returns the old one. It writes only to change it.
    unsafe fn update(place: *mut Self, next: impl Fn(Self) -> Self) -> Self;
    unsafe fn add(place: *mut Self, value: Self);
}

macro_rules! shared {
    ($($type:ty => $atomic:ty),*) => {$(
        impl Shared for $type {
            #[inline(always)]
            unsafe fn update(place: *mut Self, next: impl Fn(Self) -> Self) -> Self {
                // SAFETY: the caller has checked the range and the alignment.
                let atomic = unsafe { <$atomic>::from_ptr(place) };
                let change = |old| Some(next(old)).filter(|&new| new != old);
                atomic.fetch_update(SeqCst, SeqCst, change).unwrap_or_else(|old| old)
            }

            #[inline(always)]
            unsafe fn add(place: *mut Self, value: Self) {
                // SAFETY: as above.
                unsafe { <$atomic>::from_ptr(place) }.fetch_add(value, SeqCst);
            }
        }
    )*};
}

shared!(u8 => AtomicU8, u16 => AtomicU16, u32 => AtomicU32, u64 => AtomicU64);

/// Lanes take effect in order. A run of them on one address takes one atomic operation of the host.
pub unsafe fn atomic_lanes<T: Shared>(
    step: &Step,
    machine: &mut Machine,
    lanes: &Lanes,
) -> Outcome {
    let Op::Atomic(atomic) = step.op else { return Ok(()) };
    let (Operands { result, args: [pointer, value, expected] }, registers) =
        (step.operands, machine.registers);
    // SAFETY: see `Handler`.
    let apply = |old: T, lane: usize| unsafe {
        registers.lane::<T>(result, lane).write(old);
        let value = registers.lane::<T>(value, lane).read();
        match atomic {
            Atomic::Load => old,
            Atomic::Exchange => value,
            Atomic::CompareExchange if old == registers.lane::<T>(expected, lane).read() => value,
            Atomic::CompareExchange => old,
            Atomic::Update(_) => T::of((step.scalar)(old.bits(), value.bits(), 0)),
        }
    };
    for chunk in bits(lanes.chunks()) {
        // SAFETY: see `Handler`.
        let addresses = unsafe { registers.chunk::<u64>(pointer, chunk).read() };
        let mut left = lanes.mask(chunk);
        while let Some(first) = bits(left).next() {
            let (address, lane) = (addresses[first % LANES], chunk * LANES + first);
            let host = atomic_host::<T>(step, machine, lane, address)?;
            let window = &machine.context.windows[step.site];
            let mut run = 1 << first;
            if window.per_lane == 0 && !machine.context.is_sink(host.cast()) {
                let same =
                    bits(left ^ run).take_while(|&other| addresses[other % LANES] == address);
                run = same.fold(run, |run, other| run | 1 << other);
            }
            left ^= run;
            let changed = std::cell::Cell::new(false);
            let next = |old| {
                let new = bits(run).fold(old, |value, lane| apply(value, chunk * LANES + lane));
                changed.set(new != old);
                new
            };
            // SAFETY: `host` is checked and aligned, and no other thread reaches our own memory.
            unsafe {
                if window.is_own() {
                    host.write(next(host.read()));
                } else {
                    T::update(host, next);
                }
            }
            machine.context.progressed |= changed.get();
        }
    }
    Ok(())
}
