//! The hooks of the matrix product and the 2D block access.
//!
//! A sub-group makes a block access as one, and its first work-item stands for it.

use zemock_ir::block_rows::{Row, column_offsets, rows};
use zemock_ir::matrix::{BlockAccess, Holder};
use zemock_ir::ops::Width;
use zemock_ir::{Access, GroupScope, Op};
use zemock_shadow::undefined::{COMPUTED, DEFINED, is_all_defined};

use super::Sanitizer;
use super::memory::Bytes;
use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::handlers::matrix::block::region_of;
use crate::handlers::matrix::{Buffer, Holders, sets};
use crate::lanes::Lanes;
use crate::machine::checks::Source;

impl<'m> Sanitizer<'_, 'm> {
    /// The part of each active holder's buffer that an image of so many bytes takes, and where its
    /// first unit is in the image.
    unsafe fn shares(
        &mut self,
        holders: &Holders,
        buffer: Buffer,
        bytes: usize,
    ) -> Vec<(Bytes<'m>, usize)> {
        let share = bytes.next_multiple_of(holders.size * buffer.unit) / holders.size;
        let find = |lane| {
            // SAFETY: see `Handler`.
            let address = unsafe { self.value(buffer.address, Width::W64, lane) };
            Some((
                self.find(buffer.site, lane, address, share as u64)?,
                (lane - holders.start) * buffer.unit,
            ))
        };
        holders.active_lanes().filter_map(find).collect()
    }

    /// The shadow of an image, and where its undefined bits come from if it has any.
    unsafe fn collect_shadow(
        &mut self,
        holders: &Holders,
        buffer: Buffer,
        bytes: usize,
    ) -> (Vec<u8>, Option<Source>) {
        let mut image = vec![DEFINED; bytes.next_multiple_of(holders.size * buffer.unit)];
        let (mut own, mut source) = (vec![DEFINED; image.len() / holders.size], None);
        // SAFETY: the caller's promise is the same.
        for (share, first) in unsafe { self.shares(holders, buffer, bytes) } {
            if let Some(found) = self.read_shadow(share, &mut own) {
                source = source.or(Some(found));
                let units = image[first..].chunks_mut(holders.size * buffer.unit);
                own.chunks(buffer.unit)
                    .zip(units)
                    .for_each(|(own, unit)| unit[..own.len()].copy_from_slice(own));
            }
        }
        image.truncate(bytes);
        (image, source)
    }

    /// Gives the holders' buffers the shadow of an image.
    unsafe fn deal_shadow(
        &mut self,
        holders: &Holders,
        buffer: Buffer,
        (mut image, source): (Vec<u8>, Option<Source>),
    ) {
        // SAFETY: the caller's promise is the same.
        let shares = unsafe { self.shares(holders, buffer, image.len()) };
        image.resize(image.len().next_multiple_of(holders.size * buffer.unit), DEFINED);
        for (share, first) in shares {
            let units =
                image[first..].chunks(holders.size * buffer.unit).filter(|_| source.is_some());
            let own: Vec<u8> = units.flat_map(|unit| &unit[..buffer.unit]).copied().collect();
            self.write_shadow(share, &own, source);
        }
    }

    /// A sum is undefined if it was before, or if all of A or of B is. Kernels pad the rest of a
    /// tile with anything, and multiply it by zeros or drop those sums.
    pub unsafe fn matrix_product(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let Op::MatrixProduct(product) = inst.op else { return Ok(()) };
        if product.holder == Holder::SubGroup {
            self.meet_all(inst.site, lanes);
        }
        let buffer = |index: usize, unit| Buffer {
            address: inst.operands.args[index],
            site: inst.site + index,
            unit,
        };
        let ([m, n, k], size) = (product.shape(), product.d.bits() / 8);
        let factors = [
            (buffer(1, product.a_unit.into()), m * k * product.a.bits() / 8),
            (buffer(2, 4), k * n * product.b.bits() / 8),
        ];
        for holders in sets(self.machine, lanes, product.holder) {
            let (mut sums, mut source) = (vec![DEFINED; m * n * size], None);
            // SAFETY: see `Handler`.
            unsafe {
                if let Some(old_size) = product.c.map(|c| c.bits() / 8) {
                    let old;
                    (old, source) =
                        self.collect_shadow(&holders, buffer(0, old_size), m * n * old_size);
                    let pairs = sums
                        .chunks_mut(size)
                        .zip(old.chunks(old_size))
                        .take_while(|_| source.is_some());
                    pairs
                        .filter(|(_, old)| !is_all_defined(old))
                        .for_each(|(sum, _)| sum.fill(COMPUTED));
                }
                for (factor, bytes) in factors {
                    if let (image, found @ Some(_)) = self.collect_shadow(&holders, factor, bytes)
                        && !image.contains(&DEFINED)
                    {
                        sums.fill(COMPUTED);
                        source = found;
                    }
                }
                self.deal_shadow(&holders, buffer(0, size), (sums, source));
            }
        }
        Ok(())
    }

    pub unsafe fn block_access(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let Op::BlockAccess(block) = inst.op else { return Ok(()) };
        self.check_address(inst.site, &inst.operands.args[..1], lanes);
        match block.holder {
            // The handler reports a sub-group that is not whole, as a broken restriction.
            Holder::SubGroup if block.restricted => self.meet(GroupScope::SubGroup, lanes),
            Holder::SubGroup => self.meet_all(inst.site, lanes),
            Holder::WorkItem => {}
        }
        for holders in sets(self.machine, lanes, block.holder) {
            // SAFETY: see `Handler`.
            unsafe { self.move_rows(inst, block, &holders)? };
        }
        if block.holder == Holder::SubGroup {
            self.meet(GroupScope::SubGroup, lanes);
        }
        Ok(())
    }

    unsafe fn move_rows(
        &mut self,
        inst: &Instruction,
        block: BlockAccess,
        holders: &Holders,
    ) -> ExecResult {
        let buffer =
            Buffer { address: inst.operands.args[1], site: inst.site + 1, unit: block.unit.into() };
        let (who, size) = ([inst.site, holders.lanes.start], block.element.bytes() as usize);
        let (offsets, mut row_shadow) = (column_offsets(block), Vec::new());
        // SAFETY: see `Handler`. The data of a row is as long as its shadow.
        unsafe {
            let region = region_of(inst, self.machine, holders.lanes.start)?;
            if block.access == Access::Read {
                let (mut image, mut source) = (vec![DEFINED; block.image_bytes()], None);
                for Row { address, columns, start } in rows(block, region) {
                    row_shadow.resize(columns.len() * size, DEFINED);
                    if let Some(found) = self.read(who, address, size, &mut row_shadow) {
                        source = source.or(Some(found));
                        for (element, offset) in row_shadow.chunks(size).zip(&offsets[columns]) {
                            image[start + offset..][..size].copy_from_slice(element);
                        }
                    }
                }
                self.deal_shadow(holders, buffer, (image, source));
                return Ok(());
            }
            let (shadow, source) = self.collect_shadow(holders, buffer, block.image_bytes());
            let (mut image, mut row_data) = (Vec::new(), Vec::new());
            holders.collect(self.machine, buffer, block.image_bytes(), &mut image)?;
            for Row { address, columns, start } in rows(block, region) {
                for (row, whole) in [(&mut row_data, &image), (&mut row_shadow, &shadow)] {
                    row.clear();
                    offsets[columns.clone()]
                        .iter()
                        .for_each(|offset| row.extend(&whole[start + offset..][..size]));
                }
                self.write(who, address, size, (row_data.as_ptr(), &row_shadow, source));
            }
        }
        Ok(())
    }
}
