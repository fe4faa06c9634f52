//! Moving long vectors to and from memory. Each element is checked as the access of a
//! scalar would be.

use zemock_ir::Access;
use zemock_ir::ops::Bits;

use super::decode;
use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::lanes::Lanes;
use crate::machine::Machine;

/// A load or a store of neighbouring elements.
pub unsafe fn block(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
    let (op, [result, _, stored, _]) = decode(inst, machine);
    let (site, element, count) = (inst.site, op.element.bytes(), u64::from(op.count));
    let access = op.access().unwrap_or(Access::Read);
    for lane in lanes.iter() {
        // SAFETY: see `Handler`.
        let start = unsafe { machine.registers.lane::<u64>(inst.operands.args[0], lane).read() };
        let mut done = 0;
        while done < count * element {
            let (address, left) = (start.wrapping_add(done), count * element - done);
            let host = machine.host(site, lane, access, address, element)?;
            // A block that leaves its allocation or variable goes an element at a time.
            let is_whole = machine.context.mappings[site].holds(address, left);
            let size = if is_whole { left } else { element } as usize;
            // SAFETY: the mapping holds these bytes, and the slot has the whole vector.
            unsafe {
                match access {
                    Access::Read => result.at::<u8>(lane).add(done as usize).copy_from(host, size),
                    Access::Write => host.copy_from(stored.at::<u8>(lane).add(done as usize), size),
                }
            }
            done += size as u64;
        }
    }
    machine.context.progressed |=
        access == Access::Write && !machine.context.mappings[site].is_thread_local();
    Ok(())
}

/// A gather or a scatter.
pub unsafe fn indexed<T: Bits, const WRITE: bool>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let (op, [result, addresses, mask, given]) = decode(inst, machine);
    let (site, size, count) = (inst.site, size_of::<T>() as u64, usize::from(op.count));
    let access = if WRITE { Access::Write } else { Access::Read };
    for lane in lanes.iter() {
        let (addresses, mask) = (addresses.at::<u64>(lane), mask.at::<u8>(lane));
        let elements = if WRITE { given } else { result }.at::<T>(lane);
        let cached = |machine: &Machine| {
            let mapping = machine.context.mappings[site];
            (mapping.start, mapping.limit(size), machine.host_in(mapping, lane, mapping.start))
        };
        let (mut start, mut limit, mut base) = cached(machine);
        // SAFETY: each slot has `count` elements, and each address is checked.
        unsafe {
            if !WRITE {
                result.start_as::<T>(given, lane, count);
            }
            for i in (0..count).filter(|&i| mask.add(i).read() != 0) {
                let offset = addresses.add(i).read().wrapping_sub(start);
                let mut host = base.wrapping_add(offset as usize);
                if offset >= limit {
                    host = machine.host(site, lane, access, addresses.add(i).read(), size)?;
                    (start, limit, base) = cached(machine);
                }
                if WRITE {
                    host.cast::<T>().write_unaligned(elements.add(i).read());
                } else {
                    elements.add(i).write(host.cast::<T>().read_unaligned());
                }
            }
        }
    }
    machine.context.progressed |= WRITE && !machine.context.mappings[site].is_thread_local();
    Ok(())
}
