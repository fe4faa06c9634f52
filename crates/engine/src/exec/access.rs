//! Steps that reach memory. Every access is checked, a whole chunk at once where its lanes are
//! next to one another.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

use super::code::{Handler, Outcome, Step};
use super::machine::{Machine, Window};
use super::moves::{Flag, No, Whole, Yes, write_lanes};
use crate::Access;
use crate::ir::{Atomic, Op};
use crate::lanes::{Chunk, Isa, LANES, Lanes, Operands, Registers, bits, each_lane, for_each_isa};
use crate::ops::{Bits, Width, by_width};

/// The first argument of a load or store is a base for each chunk, the second an index for each
/// lane, and the third what is stored.
#[derive(Clone, Copy)]
pub enum Addressing {
    /// A load of one value for each chunk.
    Row,
    /// The same, copied to all the lanes.
    Spread,
    Strided,
    Signed32,
    Unsigned32,
    Wide,
}

pub fn handler(addressing: Addressing, store: bool, width: Width, isa: Isa) -> Handler {
    fn either<T: Bits, I: Index>(store: bool, isa: Isa) -> Handler {
        if store { transfer::<T, I, Yes>(isa) } else { transfer::<T, I, No>(isa) }
    }
    by_width!(width, T => match addressing {
        Addressing::Row => load_flat::<T, No>(isa),
        Addressing::Spread => load_flat::<T, Yes>(isa),
        Addressing::Strided => either::<T, Strided>(store, isa),
        Addressing::Signed32 => either::<T, i32>(store, isa),
        Addressing::Unsigned32 => either::<T, u32>(store, isa),
        Addressing::Wide => either::<T, u64>(store, isa),
    })
}

/// How the lanes of a chunk differ from its base.
trait Index {
    /// What `first` needs to know of the step, if its accesses can be contiguous at all.
    type Pattern: Copy;

    fn pattern(step: &Step, size: u64) -> Option<Self::Pattern>;
    /// The first lane's offset, if the others follow it.
    unsafe fn first(
        step: &Step,
        pattern: Self::Pattern,
        registers: Registers,
        chunk: usize,
    ) -> Option<u64>;
    unsafe fn offsets(step: &Step, registers: Registers, chunk: usize) -> Chunk<u64>;
}

struct Strided;

impl Index for Strided {
    type Pattern = ();

    #[inline(always)]
    fn pattern(step: &Step, size: u64) -> Option<()> {
        (step.stride == size).then_some(())
    }

    #[inline(always)]
    unsafe fn first(_: &Step, (): (), _: Registers, _: usize) -> Option<u64> {
        Some(0)
    }

    #[inline(always)]
    unsafe fn offsets(step: &Step, _: Registers, _: usize) -> Chunk<u64> {
        each_lane(|lane| step.stride.wrapping_mul(lane as u64))
    }
}

macro_rules! indexes {
    ($($type:ty),*) => {$(
        impl Index for $type {
            type Pattern = Chunk<$type>;

            #[inline(always)]
            fn pattern(step: &Step, size: u64) -> Option<Self::Pattern> {
                let distance = size >> step.stride;
                (distance > 0).then_some(each_lane(|lane| (distance * lane as u64) as $type))
            }

            #[inline(always)]
            unsafe fn first(
                step: &Step,
                pattern: Self::Pattern,
                registers: Registers,
                chunk: usize,
            ) -> Option<u64> {
                // SAFETY: see `Handler`.
                let index = unsafe { registers.chunk::<$type>(step.operands.args[1], chunk).read() };
                let first = index[0];
                let wrong = each_lane(|lane| first.plus(pattern[lane]) ^ index[lane]);
                (wrong == [0; LANES] && first <= index[LANES - 1]).then_some((first as u64) << step.stride)
            }

            #[inline(always)]
            unsafe fn offsets(step: &Step, registers: Registers, chunk: usize) -> Chunk<u64> {
                // SAFETY: see `Handler`.
                let index = unsafe { registers.chunk::<$type>(step.operands.args[1], chunk).read() };
                each_lane(|lane| (index[lane] as u64) << step.stride)
            }
        }
    )*};
}

indexes!(i32, u32, u64);

/// The number of offsets in a window at which several lanes find the same `size` bytes.
#[inline(always)]
fn shared_room(window: &Window, size: usize) -> u64 {
    if window.per_lane == 0 { window.room(size as u64) } else { 0 }
}

for_each_isa! {
    fn transfer<T: Bits, I: Index, Store: Flag>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
        let (Operands { result, args: [base, _, stored] }, registers) = (step.operands, machine.registers);
        let register = if Store::SET { stored } else { result };
        let pattern = I::pattern(step, size_of::<T>() as u64);
        let mut window = machine.context.windows[step.site];
        let mut room = shared_room(&window, size_of::<Chunk<T>>());
        for chunk in bits(lanes.chunks()) {
            // SAFETY: see `Handler`. Memory is reached only within the window. Lanes that are not
            // active may be read there, but are never written.
            unsafe {
                let base = registers.lane::<u64>(base, chunk).read().wrapping_add(step.offset);
                let register = registers.chunk::<T>(register, chunk);
                if let Some(pattern) = pattern
                    && let Some(first) = I::first(step, pattern, registers, chunk)
                    && let offset = base.wrapping_add(first).wrapping_sub(window.start)
                    && offset < room
                {
                    let own = machine.group(chunk) * window.per_group;
                    let host = window.host.add(own + offset as usize).cast::<Chunk<T>>();
                    if Store::SET {
                        write_lanes(ISA, host, register.read(), lanes.mask(chunk));
                    } else {
                        register.write(host.read_unaligned());
                    }
                    continue;
                }
                let offsets = I::offsets(step, registers, chunk);
                let addresses = each_lane(|lane| base.wrapping_add(offsets[lane]));
                by_lane::<T, Store>(step, machine, chunk, lanes.mask(chunk), &addresses, register)?;
                window = machine.context.windows[step.site];
                room = shared_room(&window, size_of::<Chunk<T>>());
            }
        }
        machine.context.progressed |= Store::SET && !window.is_own();
        Ok(())
    }
}

#[inline(never)]
unsafe fn by_lane<T: Bits, Store: Flag>(
    step: &Step,
    machine: &mut Machine,
    chunk: usize,
    mut mask: u16,
    addresses: &Chunk<u64>,
    register: *mut Chunk<T>,
) -> Outcome {
    let (size, first) = (size_of::<T>() as u64, chunk * LANES);
    let mut window = machine.context.windows[step.site];
    loop {
        let own = machine.group(chunk) * window.per_group + first * window.per_lane;
        let (host, room) = (window.host.wrapping_add(own), window.room(size));
        let missed = loop {
            let Some(lane) = bits(mask).next() else { return Ok(()) };
            let offset = addresses[lane % LANES].wrapping_sub(window.start);
            if offset >= room {
                break lane;
            }
            // SAFETY: the window holds these bytes, and the caller gives a whole register.
            unsafe {
                let host = host.add(lane * window.per_lane + offset as usize).cast::<T>();
                let register = register.cast::<T>().add(lane);
                if Store::SET {
                    host.write_unaligned(register.read());
                } else {
                    register.write(host.read_unaligned());
                }
            }
            mask &= mask - 1;
        };
        let access = if Store::SET { Access::Write } else { Access::Read };
        window =
            machine.open(step.site, first + missed, access, addresses[missed % LANES], size)?;
    }
}

for_each_isa! {
    fn load_flat<T: Bits, Spread: Flag>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
        let (Operands { result, args: [base, ..] }, registers) = (step.operands, machine.registers);
        let size = size_of::<T>() as u64;
        let mut window = machine.context.windows[step.site];
        let mut room = window.room(size);
        for chunk in bits(lanes.chunks()) {
            // SAFETY: see `Handler`. Memory is reached only within the window.
            unsafe {
                let address = registers.lane::<u64>(base, chunk).read().wrapping_add(step.offset);
                if address.wrapping_sub(window.start) >= room {
                    let lane = chunk * LANES + lanes.mask(chunk).trailing_zeros() as usize;
                    window = machine.open(step.site, lane, Access::Read, address, size)?;
                    room = window.room(size);
                }
                let offset = address.wrapping_sub(window.start) as usize;
                let host = window.host.add(machine.group(chunk) * window.per_group + offset);
                let value = host.cast::<T>().read_unaligned();
                if Spread::SET {
                    registers.chunk(result, chunk).write([value; LANES]);
                } else {
                    registers.lane::<T>(result, chunk).write(value);
                }
            }
        }
        Ok(())
    }
}

pub unsafe fn copy(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    for lane in lanes.iter() {
        // SAFETY: see `Handler`. Both ranges are checked, and may overlap.
        unsafe {
            let [to, from, size] =
                step.operands.args.map(|arg| machine.registers.lane::<u64>(arg, lane).read());
            if size > 0 {
                let from = machine.host(step.site, lane, Access::Read, from, size)?;
                let to = machine.host(step.site + 1, lane, Access::Write, to, size)?;
                to.copy_from(from, size as usize);
            }
        }
    }
    machine.context.progressed = true;
    Ok(())
}

pub unsafe fn fence(_: &Step, _: &mut Machine, _: &Lanes) -> Outcome {
    std::sync::atomic::fence(SeqCst);
    Ok(())
}

pub fn atomic(width: Width) -> Handler {
    by_width!(width, T => atomic_lanes::<T>)
}

trait Shared: Bits + Eq {
    /// Replaces the value in one step, and returns the old one. It writes only to change it.
    unsafe fn update(place: *mut Self, next: impl Fn(Self) -> Self) -> Self;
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
        }
    )*};
}

shared!(u8 => AtomicU8, u16 => AtomicU16, u32 => AtomicU32, u64 => AtomicU64);

/// Lanes take effect in order. A run of them on one address takes one atomic operation of the host.
unsafe fn atomic_lanes<T: Shared>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    let Op::Atomic(atomic) = step.op else { return Ok(()) };
    let (Operands { result, args: [pointer, value, expected] }, registers) =
        (step.operands, machine.registers);
    let access = if atomic == Atomic::Load { Access::Read } else { Access::Write };
    let size = size_of::<T>() as u64;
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
            let host = machine.host(step.site, lane, access, address, size)?.cast::<T>();
            if !host.is_aligned() {
                return Err(
                    machine.trap(lane, format!("made a misaligned atomic access at {address:#x}"))
                );
            }
            let window = &machine.context.windows[step.site];
            let mut run = 1 << first;
            if window.per_lane == 0 {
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
