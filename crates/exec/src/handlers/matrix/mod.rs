//! The matrix product and the 2D block access.
//!
//! Each collects its operands from the private buffers of those who hold them into flat register
//! images, works on these, and deals the result out again. See [`zemock_ir::matrix`].

pub mod block;
mod product;

use std::ops::Range;

pub use block::block_access;
pub use product::{Multiplier, product};
use zemock_ir::matrix::Holder;
use zemock_ir::{Access, GroupScope};

use crate::fault::ExecResult;
use crate::lanes::{LANES, Lanes, Register};
use crate::machine::Machine;

/// The work-items that hold one set of operands: a sub-group, or one alone.
pub struct Holders<'a> {
    /// The first that is active, and then the rest, of which some may not be.
    pub lanes: Range<usize>,
    /// The lane of work-item 0, and the number that a full set has.
    pub start: usize,
    pub size: usize,
    active: &'a Lanes,
}

/// One operand of an instruction: the register with its address, and its access site.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: Register,
    pub site: usize,
    pub unit: usize,
}

/// Each set of holders that has an active lane.
#[inline(always)]
pub fn sets<'a>(
    machine: &Machine,
    active: &'a Lanes,
    holder: Holder,
) -> impl Iterator<Item = Holders<'a>> + use<'a> {
    let size = match holder {
        Holder::WorkItem => 1,
        Holder::SubGroup => machine.scope_size(GroupScope::SubGroup),
    };
    let (group_size, mut done) = (machine.plan.grid.group_chunks as usize * LANES, 0);
    active.iter().filter_map(move |lane| {
        let start = (lane >= done).then(|| lane - lane % group_size % size)?;
        done = (start + size).min((lane / group_size + 1) * group_size);
        Some(Holders { lanes: lane..done, start, size, active })
    })
}

impl Holders<'_> {
    pub fn active_lanes(&self) -> impl Iterator<Item = usize> {
        self.lanes.clone().filter(|&lane| self.active.contains(lane))
    }

    /// Makes `image` at least so many zeros, and a whole number of units for each holder.
    pub fn clear(&self, image: &mut Vec<u8>, bytes: usize, unit: usize) {
        image.clear();
        image.resize(bytes.next_multiple_of(self.size * unit), 0);
    }

    /// Reads an image of so many bytes. The share of a work-item that is not active is zeros.
    pub unsafe fn collect(
        &self,
        machine: &mut Machine,
        buffer: Buffer,
        bytes: usize,
        image: &mut Vec<u8>,
    ) -> ExecResult {
        self.clear(image, bytes, buffer.unit);
        // SAFETY: see `Handler`.
        unsafe { self.transfer(machine, buffer, Access::Read, image) }
    }

    /// Reads or writes the buffers of the active work-items. [`Holders::clear`] has sized `image`.
    unsafe fn transfer(
        &self,
        machine: &mut Machine,
        buffer: Buffer,
        access: Access,
        image: &mut [u8],
    ) -> ExecResult {
        let share = image.len() / self.size;
        // One holder has all the units side by side.
        let unit = if self.size == 1 { share } else { buffer.unit };
        let (count, pitch) = (share / unit, self.size * unit);
        for lane in self.active_lanes() {
            // SAFETY: see `Handler`. The machine has checked the buffer, and the image has `count`
            // units for each of the holders.
            unsafe {
                let address = machine.registers.lane::<u64>(buffer.address, lane).read();
                let own = machine.host(buffer.site, lane, access, address, share as u64)?;
                let dealt = image.as_mut_ptr().add((lane - self.start) * unit);
                let (from, to) = match access {
                    Access::Read => ((own, unit), (dealt, pitch)),
                    Access::Write => ((dealt, pitch), (own, unit)),
                };
                // With a constant size, each copy is one move.
                match unit {
                    2 => copy_units(from, to, 2, count),
                    4 => copy_units(from, to, 4, count),
                    _ => copy_units(from, to, unit, count),
                }
            }
        }
        Ok(())
    }
}

/// Each side is its first unit, and the distance to the next.
#[inline(always)]
unsafe fn copy_units(from: (*mut u8, usize), to: (*mut u8, usize), unit: usize, count: usize) {
    for index in 0..count {
        // SAFETY: the caller vouches for both sides, of which one is its own memory.
        unsafe { to.0.add(index * to.1).copy_from_nonoverlapping(from.0.add(index * from.1), unit) }
    }
}
