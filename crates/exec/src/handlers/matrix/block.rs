//! The 2D block access.
//!
//! The part of each row that lies within the region is checked as any other access
//! is. The rest is never touched.

use zemock_ir::block_rows::{Row, broken_by, column_offsets, rows};
use zemock_ir::matrix::{BlockAccess, Holder, REGISTER_BYTES, Region};
use zemock_ir::ops::{Bits, Width};
use zemock_ir::{Access, Op, by_width};

use super::{Buffer, Holders, sets};
use crate::bytecode::{Handler, Instruction};
use crate::fault::{ExecResult, Fault};
use crate::lanes::Lanes;
use crate::machine::{Machine, Mistake};

pub fn block_access(element: Width) -> Handler {
    by_width!(element, T => access_all::<T>)
}

unsafe fn access_all<T: Bits>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let Op::BlockAccess(block) = inst.op else { return Ok(()) };
    let buffer =
        Buffer { address: inst.operands.args[1], site: inst.site + 1, unit: block.unit.into() };
    let (columns, mut image) = (column_offsets(block), Vec::new());
    // SAFETY: see `Handler`.
    sets(machine, lanes, block.holder).try_for_each(|holders| unsafe {
        let lane = holders.lanes.start;
        let region = region_of(inst, machine, lane)?;
        if block.restricted && machine.recorder.is_some() {
            check_restrictions(inst, machine, &holders, block, region)?;
        }
        let rows = RowAccess { site: inst.site, lane, access: block.access, columns: &columns };
        if block.access == Access::Write {
            holders.collect(machine, buffer, block.image_bytes(), &mut image)?;
            machine.context.progressed = true;
            return rows.move_blocks::<T>(machine, block, region, &mut image);
        }
        holders.clear(&mut image, block.image_bytes(), buffer.unit);
        rows.move_blocks::<T>(machine, block, region, &mut image)?;
        holders.transfer(machine, buffer, Access::Write, &mut image)
    })
}

/// The region that one work-item gives.
pub unsafe fn region_of(
    inst: &Instruction,
    machine: &mut Machine,
    lane: usize,
) -> ExecResult<Region<i64>> {
    // SAFETY: see `Handler`. The machine has checked the operand's bytes.
    unsafe {
        let [base, _, operand] =
            inst.operands.args.map(|arg| machine.registers.lane::<u64>(arg, lane).read());
        let words =
            machine.host(inst.site + 2, lane, Access::Read, operand, Region::OPERAND_BYTES)?;
        Ok(Region::from_operand(base, words.cast::<[u64; 3]>().read_unaligned()))
    }
}

/// How one sub-group reaches the rows of its blocks.
struct RowAccess<'a> {
    site: usize,
    lane: usize,
    access: Access,
    /// From [`column_offsets`].
    columns: &'a [usize],
}

impl RowAccess<'_> {
    fn move_blocks<T: Bits>(
        &self,
        machine: &mut Machine,
        block: BlockAccess,
        region: Region<i64>,
        image: &mut [u8],
    ) -> ExecResult {
        rows(block, region).try_for_each(|Row { address, columns, start }| {
            self.move_row::<T>(machine, address, &self.columns[columns], &mut image[start..])
        })
    }

    /// Moves the elements from `address` on, which are at `offsets` in the image.
    fn move_row<T: Bits>(
        &self,
        machine: &mut Machine,
        address: u64,
        offsets: &[usize],
        image: &mut [u8],
    ) -> ExecResult {
        let (size, count) = (size_of::<T>() as u64, offsets.len() as u64);
        let mut done = 0;
        while done < count {
            // A row that leaves its allocation goes one element at a time, so that those within it
            // are moved, and the fault is at the first that is not.
            let next = address.wrapping_add(done * size);
            let host = machine.host(self.site, self.lane, self.access, next, size)?.cast::<T>();
            let rest = count - done;
            let run =
                if machine.context.mappings[self.site].holds(next, rest * size) { rest } else { 1 };
            for (index, &offset) in offsets[done as usize..][..run as usize].iter().enumerate() {
                let element = image[offset..][..size_of::<T>()].as_mut_ptr().cast::<T>();
                // SAFETY: the mapping holds the run, and any bits are a valid element.
                unsafe {
                    match self.access {
                        Access::Read => element.write_unaligned(host.add(index).read_unaligned()),
                        Access::Write => host.add(index).write_unaligned(element.read_unaligned()),
                    }
                }
            }
            done += run;
        }
        Ok(())
    }
}

/// Tells the observer of the first restriction that a site breaks. The access goes on as written.
unsafe fn check_restrictions(
    inst: &Instruction,
    machine: &mut Machine,
    holders: &Holders,
    block: BlockAccess,
    region: Region<i64>,
) -> ExecResult {
    let mut broken = broken_by(region, block.element.bytes() as i64);
    let (distance, register) = (block.block_bytes(), usize::from(REGISTER_BYTES));
    if block.holder == Holder::WorkItem && block.count > 1 && distance % register != 0 {
        broken = Some(format!(
            "the blocks are {distance} bytes apart in their vector, but a card starts each in a new register of {register}"
        ));
    }
    for lane in holders.active_lanes().skip(1) {
        // SAFETY: see `Handler`.
        if unsafe { region_of(inst, machine, lane)? } != region {
            broken = Some("the work-items of the sub-group give different operands".into());
        }
    }
    let (active, size) = (holders.active_lanes().count(), holders.size);
    if active != size {
        broken = Some(format!("only {active} of the {size} work-items of the sub-group take part"));
    }
    if let Some(restriction) = broken
        && machine.is_first(inst.site, Mistake::BlockLayout)
    {
        let work_item = machine.work_item(holders.lanes.start);
        machine.report(inst.site, Fault::BlockRestriction { work_item, restriction });
    }
    Ok(())
}
