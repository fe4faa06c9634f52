//! Atomics and fences. All are sequentially consistent, whatever their scope and semantics.

use std::sync::atomic::Ordering::SeqCst;

use zemock_ir::ops::Width;
use zemock_ir::vcode::SiteKind;
use zemock_ir::{Access, Address, AtomicOp, Op, Space, by_width};

use super::moves::{Flag, No, WrappingAdd, Yes};
use crate::Region;
use crate::bytecode::{Handler, Instruction};
use crate::fault::ExecResult;
use crate::host_atomic::HostAtomic;
use crate::lanes::{LANES, Lanes, Operands, bits};
use crate::machine::Machine;

pub unsafe fn fence(_: &Instruction, _: &mut Machine, _: &Lanes) -> ExecResult {
    std::sync::atomic::fence(SeqCst);
    Ok(())
}

pub fn handler(width: Width) -> Handler {
    by_width!(width, T => atomic_lanes::<T>)
}

/// The host's address for one lane's atomic access, after checking its bounds and alignment.
#[inline(always)]
fn atomic_host<T>(
    inst: &Instruction,
    machine: &mut Machine,
    lane: usize,
    address: u64,
) -> ExecResult<*mut T> {
    let access =
        if matches!(inst.op, Op::Atomic(AtomicOp::Load)) { Access::Read } else { Access::Write };
    let is_new = !machine.context.mappings[inst.site].holds(address, size_of::<T>() as u64);
    let host = machine.host(inst.site, lane, access, address, size_of::<T>() as u64)?.cast::<T>();
    if is_new {
        ensure_supported(inst, machine, lane, address)?;
    }
    if !host.is_aligned() {
        return Err(machine.trap(lane, format!("made a misaligned atomic access at {address:#x}")));
    }
    Ok(host)
}

/// An atomic load or store is a plain access on the bus, and so works everywhere.
#[cold]
fn ensure_supported(
    inst: &Instruction,
    machine: &Machine,
    lane: usize,
    address: u64,
) -> ExecResult {
    let is_unused = matches!(
        machine.plan.layout.sites[inst.site].kind,
        SiteKind::Synchronising { reads: false, .. }
    );
    let is_plain = inst.op == Op::Atomic(AtomicOp::Load)
        || inst.op == Op::Atomic(AtomicOp::Exchange) && is_unused;
    let lacks_atomics =
        |region: &Region| !region.has_atomics() && region.host(Address(address), 1).is_some();
    if !is_plain && machine.context.regions.iter().any(lacks_atomics) {
        let what = crate::fault::atomic_on_host(address);
        return Err(machine.trap(lane, what));
    }
    Ok(())
}

/// Lanes take effect in order. A run of them on one address takes one atomic operation of the host.
unsafe fn atomic_lanes<T: HostAtomic>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let Op::Atomic(atomic) = inst.op else { return Ok(()) };
    let (Operands { result, args: [pointer, value, expected] }, registers) =
        (inst.operands, machine.registers);
    // SAFETY: see `Handler`.
    let apply = |old: T, lane: usize| unsafe {
        registers.lane::<T>(result, lane).write(old);
        let value = registers.lane::<T>(value, lane).read();
        match atomic {
            AtomicOp::Load => old,
            AtomicOp::Exchange => value,
            AtomicOp::CompareExchange if old == registers.lane::<T>(expected, lane).read() => value,
            AtomicOp::CompareExchange => old,
            AtomicOp::Update(_) => T::of((inst.scalar)(old.bits(), value.bits(), 0)),
        }
    };
    for chunk in bits(lanes.chunks()) {
        // SAFETY: see `Handler`.
        let addresses = unsafe { registers.chunk::<u64>(pointer, chunk).read() };
        let mut left = lanes.mask(chunk);
        while let Some(first) = bits(left).next() {
            let (address, lane) = (addresses[first % LANES], chunk * LANES + first);
            let host = atomic_host::<T>(inst, machine, lane, address)?;
            let mapping = &machine.context.mappings[inst.site];
            let mut run = 1 << first;
            if mapping.per_lane == 0 && !machine.context.is_sink(host.cast()) {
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
                if mapping.is_thread_local() {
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

/// An addition that `is_last` in the kernel may wait for those of later batches, since nothing can
/// tell that from its work-items being slow.
pub fn sum_handler(width: Width, is_last: bool) -> Handler {
    by_width!(width, T => if is_last { add_later::<T, Yes> } else { add_later::<T, No> })
}

/// An addition whose result is not used, which goes through the pending sums.
unsafe fn add_later<T: HostAtomic + WrappingAdd, Last: Flag>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    if lanes.chunks().is_power_of_two() && !Last::SET {
        // SAFETY: the caller's promise is the same.
        return unsafe { atomic_lanes::<T>(inst, machine, lanes) };
    }
    let ([pointer, value, _], registers) = (inst.operands.args, machine.registers);
    machine.context.pending_sums.prepare::<T>();
    for chunk in bits(lanes.chunks()) {
        let (addresses, values) =
            (registers.chunk::<u64>(pointer, chunk), registers.chunk::<T>(value, chunk));
        let mapping = machine.context.mappings[inst.site];
        let limit = if mapping.per_lane == 0 { mapping.limit(size_of::<T>() as u64) } else { 0 };
        let start = machine.host_in(mapping, chunk * LANES, mapping.start);
        for lane in bits(lanes.mask(chunk)) {
            // SAFETY: see `Handler`.
            let (address, value) = unsafe { ((*addresses)[lane % LANES], (*values)[lane % LANES]) };
            let offset = address.wrapping_sub(mapping.start);
            let mut host = start.wrapping_add(offset as usize).cast::<T>();
            let mut is_own = mapping.is_thread_local();
            if offset >= limit || !host.is_aligned() {
                host = atomic_host::<T>(inst, machine, chunk * LANES + lane, address)?;
                is_own = Space::of(address).is_some() || machine.context.is_sink(host.cast());
            }
            if is_own {
                // SAFETY: the address has been checked, and only this thread reaches it.
                unsafe { host.write(host.read().plus(value)) };
                continue;
            }
            // SAFETY: the address has been checked, and the context flushes before it drops a
            // region.
            unsafe { machine.context.pending_sums.add(host, value) };
        }
    }
    if !Last::SET {
        machine.context.pending_sums.flush();
    }
    machine.context.progressed = true;
    Ok(())
}
