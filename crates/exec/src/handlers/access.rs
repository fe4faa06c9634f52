//! Loads, stores and copies.
//!
//! Every access is checked against the mapping that its site last used. Where the lanes of a chunk
//! are next to one another, one check and one vector move serve them all. Otherwise they go one by
//! one, and a lane outside the mapping looks for a new one.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use zemock_ir::ops::{Bits, Width};
use zemock_ir::vcode::Addressing;
use zemock_ir::{Access, by_width};

use super::moves::{Flag, No, WrappingAdd, Yes, write_lanes};
use crate::bytecode::{Handler, Instruction};
use crate::fault::ExecResult;
use crate::lanes::{
    Chunk, Isa, LANES, Lanes, MAX_CHUNKS, Operands, Registers, bits, by_pack, each_lane,
    for_each_isa, nonzero_lanes,
};
use crate::machine::{Machine, Mapping, Request};

pub fn handler(addressing: Addressing, store: bool, width: Width, isa: Isa) -> Handler {
    fn either<T: Bits, I: Index>(store: bool, isa: Isa) -> Handler {
        if store { load_or_store::<T, I, Yes>(isa) } else { load_or_store::<T, I, No>(isa) }
    }
    by_width!(width, T => match addressing {
        Addressing::Scalar => load_scalar::<T, No>(isa),
        Addressing::Broadcast => load_scalar::<T, Yes>(isa),
        Addressing::Strided => either::<T, Strided>(store, isa),
        Addressing::Signed32 => either::<T, i32>(store, isa),
        Addressing::Unsigned32 => either::<T, u32>(store, isa),
        Addressing::Index64 => either::<T, u64>(store, isa),
    })
}

/// How the lanes of a chunk differ from its base.
trait Index {
    /// What `first` needs to know of the instruction, if its accesses can be contiguous at all.
    type Pattern: Copy;
    /// Whether a pattern alone says that the lanes follow the base.
    const AT_BASE: bool = false;

    fn pattern(inst: &Instruction, size: u64) -> Option<Self::Pattern>;
    /// The first lane's offset, if the others follow it.
    unsafe fn first(
        inst: &Instruction,
        pattern: Self::Pattern,
        registers: Registers,
        chunk: usize,
    ) -> Option<u64>;
    unsafe fn offsets(inst: &Instruction, registers: Registers, chunk: usize) -> Chunk<u64>;
}

struct Strided;

impl Index for Strided {
    type Pattern = ();
    const AT_BASE: bool = true;

    #[inline(always)]
    fn pattern(inst: &Instruction, size: u64) -> Option<()> {
        (inst.stride == size).then_some(())
    }

    #[inline(always)]
    unsafe fn first(_: &Instruction, (): (), _: Registers, _: usize) -> Option<u64> {
        Some(0)
    }

    #[inline(always)]
    unsafe fn offsets(inst: &Instruction, _: Registers, _: usize) -> Chunk<u64> {
        each_lane(|lane| inst.stride.wrapping_mul(lane as u64))
    }
}

macro_rules! indexes {
    ($($type:ty),*) => {$(
        impl Index for $type {
            type Pattern = Chunk<$type>;

            #[inline(always)]
            fn pattern(inst: &Instruction, size: u64) -> Option<Self::Pattern> {
                let distance = size >> inst.stride;
                (distance > 0).then_some(each_lane(|lane| (distance * lane as u64) as $type))
            }

            #[inline(always)]
            unsafe fn first(
                inst: &Instruction,
                pattern: Self::Pattern,
                registers: Registers,
                chunk: usize,
            ) -> Option<u64> {
                let register = registers.chunk::<$type>(inst.operands.args[1], chunk);
                // SAFETY: see `Handler`.
                let index = unsafe { register.read() };
                let first = index[0];
                let wrong = each_lane(|lane| first.plus(pattern[lane]) ^ index[lane]);
                let is_contiguous = wrong == [0; LANES] && first <= index[LANES - 1];
                is_contiguous.then_some((first as u64) << inst.stride)
            }

            #[inline(always)]
            unsafe fn offsets(
                inst: &Instruction,
                registers: Registers,
                chunk: usize,
            ) -> Chunk<u64> {
                let register = registers.chunk::<$type>(inst.operands.args[1], chunk);
                // SAFETY: see `Handler`.
                let index = unsafe { register.read() };
                each_lane(|lane| (index[lane] as u64) << inst.stride)
            }
        }
    )*};
}

indexes!(i32, u32, u64);

/// The number of offsets in a mapping at which several lanes find the same `size` bytes.
#[inline(always)]
fn shared_limit(mapping: &Mapping, size: usize) -> u64 {
    if mapping.per_lane == 0 { mapping.limit(size as u64) } else { 0 }
}

/// Calls `each` with every chunk and the host's address for its base, a pack of chunks at a time,
/// while the instruction's mapping has `size` bytes at all of them. Returns the chunks that are
/// left.
#[inline(always)]
unsafe fn in_mapping(
    inst: &Instruction,
    machine: &Machine,
    mut chunks: u64,
    size: usize,
    mut each: impl FnMut(usize, *mut u8),
) -> u64 {
    let mapping = machine.context.mappings[inst.site];
    let (limit, shift) = (shared_limit(&mapping, size), inst.offset.wrapping_sub(mapping.start));
    for (pack, active) in by_pack(chunks) {
        // SAFETY: see `Handler`.
        let bases = unsafe { machine.registers.chunk::<u64>(inst.operands.args[0], pack).read() };
        let mut offsets = each_lane(|index| bases[index].wrapping_add(shift));
        if nonzero_lanes(each_lane(|index| u8::from(offsets[index] >= limit))) & active != 0 {
            break;
        }
        if mapping.per_group != 0 {
            let locals = &machine.context.locals.as_chunks::<LANES>().0[pack];
            offsets = each_lane(|index| offsets[index].wrapping_add(locals[index]));
        }
        for index in bits(active) {
            each(pack * LANES + index, mapping.host.wrapping_add(offsets[index % LANES] as usize));
        }
        chunks ^= u64::from(active) << (pack * LANES);
    }
    chunks
}

for_each_isa! {
    fn load_or_store<T: Bits, I: Index, Store: Flag>(
        inst: &Instruction,
        machine: &mut Machine,
        lanes: &Lanes,
    ) -> ExecResult {
        let (Operands { result, args: [base, _, stored] }, registers) =
            (inst.operands, machine.registers);
        let register = if Store::SET { stored } else { result };
        let pattern = I::pattern(inst, size_of::<T>() as u64);
        // SAFETY: it is given a whole chunk within the mapping. Lanes that are not active may be
        // read there, but are never written.
        let whole = |chunk, host: *mut u8| unsafe {
            // The host's own prefetcher loses a stream that comes a batch at a time.
            _mm_prefetch::<_MM_HINT_T1>(
                host.wrapping_add(MAX_CHUNKS * size_of::<Chunk<T>>()).cast(),
            );
            if Store::SET {
                write_lanes(
                    ISA,
                    host.cast(),
                    registers.chunk::<T>(stored, chunk).read(),
                    lanes.mask(chunk),
                );
            } else {
                registers.result(result, chunk).write(host.cast::<Chunk<T>>().read_unaligned());
            }
        };
        let mut chunks = lanes.chunks();
        if I::AT_BASE && pattern.is_some() {
            // SAFETY: see `Handler`.
            chunks = unsafe { in_mapping(inst, machine, chunks, size_of::<Chunk<T>>(), whole) };
        }
        let mut mapping = machine.context.mappings[inst.site];
        let mut limit = shared_limit(&mapping, size_of::<Chunk<T>>());
        for chunk in bits(chunks) {
            // SAFETY: see `Handler`.
            unsafe {
                let base = registers.lane::<u64>(base, chunk).read().wrapping_add(inst.offset);
                if let Some(pattern) = pattern
                    && let Some(first) = I::first(inst, pattern, registers, chunk)
                    && let offset = base.wrapping_add(first).wrapping_sub(mapping.start)
                    && offset < limit
                {
                    let own = machine.group(chunk) * mapping.per_group;
                    whole(chunk, mapping.host.add(own + offset as usize));
                    continue;
                }
                let offsets = I::offsets(inst, registers, chunk);
                let addresses = each_lane(|lane| base.wrapping_add(offsets[lane]));
                let register = registers.chunk::<T>(register, chunk);
                by_lane::<T, Store>(inst, machine, chunk, lanes.mask(chunk), &addresses, register)?;
                mapping = machine.context.mappings[inst.site];
                limit = shared_limit(&mapping, size_of::<Chunk<T>>());
            }
        }
        machine.context.progressed |= Store::SET && !mapping.is_thread_local();
        Ok(())
    }
}

/// The general path: checks and moves the lanes of one chunk one by one.
#[inline(never)]
unsafe fn by_lane<T: Bits, Store: Flag>(
    inst: &Instruction,
    machine: &mut Machine,
    chunk: usize,
    mut mask: u16,
    addresses: &Chunk<u64>,
    register: *mut Chunk<T>,
) -> ExecResult {
    let (size, first) = (size_of::<T>() as u64, chunk * LANES);
    let mut mapping = machine.context.mappings[inst.site];
    loop {
        let own = machine.group(chunk) * mapping.per_group + first * mapping.per_lane;
        let (host, limit) = (mapping.host.wrapping_add(own), mapping.limit(size));
        let missed = loop {
            let Some(lane) = bits(mask).next() else { return Ok(()) };
            let offset = addresses[lane % LANES].wrapping_sub(mapping.start);
            if offset >= limit {
                break lane;
            }
            // SAFETY: the mapping holds these bytes, and the caller gives a whole register.
            unsafe {
                let host = host.add(lane * mapping.per_lane + offset as usize).cast::<T>();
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
        mapping =
            machine.remap(inst.site, first + missed, access, addresses[missed % LANES], size)?;
    }
}

for_each_isa! {
    /// A load of one value for each chunk.
    fn load_scalar<T: Bits, Broadcast: Flag>(
        inst: &Instruction,
        machine: &mut Machine,
        lanes: &Lanes,
    ) -> ExecResult {
        let (Operands { result, args: [base, ..] }, registers) = (inst.operands, machine.registers);
        // SAFETY: it is given an element within the mapping.
        let load = |chunk, host: *mut u8| unsafe {
            let value = host.cast::<T>().read_unaligned();
            if Broadcast::SET {
                registers.result(result, chunk).write([value; LANES]);
            } else {
                registers.lane::<T>(result, chunk).write(value);
            }
        };
        // SAFETY: see `Handler`.
        unsafe {
            for chunk in bits(in_mapping(inst, machine, lanes.chunks(), size_of::<T>(), load)) {
                let address = registers.lane::<u64>(base, chunk).read().wrapping_add(inst.offset);
                let lane = chunk * LANES + lanes.mask(chunk).trailing_zeros() as usize;
                load(
                    chunk,
                    machine.host(inst.site, lane, Access::Read, address, size_of::<T>() as u64)?,
                );
            }
        }
        Ok(())
    }
}

/// Copies a range of bytes for each lane.
pub unsafe fn copy(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
    for lane in lanes.iter() {
        // SAFETY: see `Handler`. Both ranges are checked, and may overlap.
        unsafe {
            let [to, from, size] =
                inst.operands.args.map(|arg| machine.registers.lane::<u64>(arg, lane).read());
            if size > 0 {
                let read =
                    Request { site: inst.site, lane, access: Access::Read, address: from, size };
                let write =
                    Request { site: inst.site + 1, access: Access::Write, address: to, ..read };
                let source = machine.resolve_range(read)?;
                machine.resolve_range(write)?.copy_from(&source);
            }
        }
    }
    machine.context.progressed = true;
    Ok(())
}
