//! Loads, stores and copies. Every access is checked, a whole chunk at once where its lanes are
//! next to one another.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use super::code::{Handler, Outcome, Step};
use super::machine::{Machine, Window};
use super::moves::{Flag, No, Whole, Yes, write_lanes};
use super::stray::Request;
use crate::Access;
use crate::lanes::{
    Chunk, FULL, Isa, LANES, Lanes, MAX_CHUNKS, Operands, Registers, bits, by_row, each_lane,
    for_each_isa, truths,
};
use crate::ops::{Bits, Width, by_width};

/// The first argument of a load or store is a base for each chunk, the second an index for each
/// lane, and the third what is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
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

impl Addressing {
    pub fn is_indexed(self) -> bool {
        matches!(self, Self::Signed32 | Self::Unsigned32 | Self::Wide)
    }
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
    /// Whether a pattern alone says that the lanes follow the base.
    const AT_BASE: bool = false;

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
    const AT_BASE: bool = true;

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

/// Calls `each` with every chunk and the host's address for its base, a row of chunks at a time,
/// while the step's window has `size` bytes at all of them. Returns the chunks that are left.
#[inline(always)]
unsafe fn in_window(
    step: &Step,
    machine: &Machine,
    mut chunks: u64,
    size: usize,
    mut each: impl FnMut(usize, *mut u8),
) -> u64 {
    let window = machine.context.windows[step.site];
    let (room, shift) = (shared_room(&window, size), step.offset.wrapping_sub(window.start));
    for (row, active) in by_row(chunks) {
        // SAFETY: see `Handler`.
        let bases = unsafe { machine.registers.chunk::<u64>(step.operands.args[0], row).read() };
        let mut offsets = each_lane(|place| bases[place].wrapping_add(shift));
        if truths(each_lane(|place| u8::from(offsets[place] >= room))) & active != 0 {
            break;
        }
        if window.per_group != 0 {
            let locals = &machine.context.locals.as_chunks::<LANES>().0[row];
            offsets = each_lane(|place| offsets[place].wrapping_add(locals[place]));
        }
        for place in bits(active) {
            each(row * LANES + place, window.host.wrapping_add(offsets[place % LANES] as usize));
        }
        chunks ^= u64::from(active) << (row * LANES);
    }
    chunks
}

for_each_isa! {
    fn transfer<T: Bits, I: Index, Store: Flag>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
        let (Operands { result, args: [base, _, stored] }, registers) = (step.operands, machine.registers);
        let register = if Store::SET { stored } else { result };
        let pattern = I::pattern(step, size_of::<T>() as u64);
        // SAFETY: it is given a whole chunk within the window. Lanes that are not active may be read
        // there, but are never written.
        let whole = |chunk, host: *mut u8| unsafe {
            // The host's own prefetcher loses a stream that comes a batch at a time.
            _mm_prefetch::<_MM_HINT_T1>(host.wrapping_add(MAX_CHUNKS * size_of::<Chunk<T>>()).cast());
            if Store::SET {
                write_lanes(ISA, host.cast(), registers.chunk::<T>(stored, chunk).read(), lanes.mask(chunk));
            } else {
                registers.result(result, chunk).write(host.cast::<Chunk<T>>().read_unaligned());
            }
        };
        let mut chunks = lanes.chunks();
        if I::AT_BASE && pattern.is_some() {
            // SAFETY: see `Handler`.
            chunks = unsafe { in_window(step, machine, chunks, size_of::<Chunk<T>>(), whole) };
        }
        let mut window = machine.context.windows[step.site];
        let mut room = shared_room(&window, size_of::<Chunk<T>>());
        for chunk in bits(chunks) {
            // SAFETY: see `Handler`.
            unsafe {
                let base = registers.lane::<u64>(base, chunk).read().wrapping_add(step.offset);
                if let Some(pattern) = pattern
                    && let Some(first) = I::first(step, pattern, registers, chunk)
                    && let offset = base.wrapping_add(first).wrapping_sub(window.start)
                    && offset < room
                {
                    let own = machine.group(chunk) * window.per_group;
                    whole(chunk, window.host.add(own + offset as usize));
                    continue;
                }
                let offsets = I::offsets(step, registers, chunk);
                let addresses = each_lane(|lane| base.wrapping_add(offsets[lane]));
                let register = registers.chunk::<T>(register, chunk);
                by_lane::<T, Store>(step, machine, chunk, lanes.mask(chunk), &addresses, register)?;
                window = machine.context.windows[step.site];
                room = shared_room(&window, size_of::<Chunk<T>>());
            }
        }
        machine.context.progressed |= Store::SET && !window.is_own();
        if machine.is_recording(step.site) {
            // SAFETY: see `Handler`.
            unsafe { record::<I>(step, machine, lanes) };
        }
        Ok(())
    }
}

/// Records what a step has reached.
#[inline(never)]
unsafe fn record<I: Index>(step: &Step, machine: &mut Machine, lanes: &Lanes) {
    let (registers, size) = (machine.registers, step.width.bytes());
    let pattern = I::pattern(step, size);
    for chunk in bits(lanes.chunks()) {
        let mask = lanes.mask(chunk);
        // SAFETY: see `Handler`.
        unsafe {
            let base = registers.lane::<u64>(step.operands.args[0], chunk).read();
            let base = base.wrapping_add(step.offset);
            if mask == FULL
                && let Some(first) = pattern.and_then(|it| I::first(step, it, registers, chunk))
            {
                machine.touch(step.site, base.wrapping_add(first), size, LANES as u64);
            } else if machine.is_recording(step.site) {
                let offsets = I::offsets(step, registers, chunk);
                for lane in bits(mask) {
                    machine.touch(step.site, base.wrapping_add(offsets[lane % LANES]), size, 1);
                }
            }
        }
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
        // SAFETY: it is given an element within the window.
        let load = |chunk, host: *mut u8| unsafe {
            let value = host.cast::<T>().read_unaligned();
            if Spread::SET {
                registers.result(result, chunk).write([value; LANES]);
            } else {
                registers.lane::<T>(result, chunk).write(value);
            }
        };
        // SAFETY: see `Handler`.
        unsafe {
            for chunk in bits(in_window(step, machine, lanes.chunks(), size_of::<T>(), load)) {
                let address = registers.lane::<u64>(base, chunk).read().wrapping_add(step.offset);
                let lane = chunk * LANES + lanes.mask(chunk).trailing_zeros() as usize;
                load(chunk, machine.host(step.site, lane, Access::Read, address, size_of::<T>() as u64)?);
            }
            if machine.is_recording(step.site) {
                for chunk in bits(lanes.chunks()) {
                    let address = registers.lane::<u64>(base, chunk).read().wrapping_add(step.offset);
                    machine.touch(step.site, address, size_of::<T>() as u64, 1);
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
                let read =
                    Request { site: step.site, lane, access: Access::Read, address: from, size };
                let write =
                    Request { site: step.site + 1, access: Access::Write, address: to, ..read };
                let source = machine.backed(read)?;
                machine.backed(write)?.copy_from(&source);
                for (site, address) in [(step.site, from), (step.site + 1, to)] {
                    if machine.is_recording(site) {
                        machine.touch(site, address, size, 1);
                    }
                }
            }
        }
    }
    machine.context.progressed = true;
    Ok(())
}
