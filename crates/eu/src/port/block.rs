//! Messages for 2D blocks. Elements outside the region are read as zeros, and are not written.

use zemock_exec::{Access as Direction, Fault};
use zemock_ir::block_rows::{Row, broken_by, rows};
use zemock_ir::matrix::{BlockAccess, REGISTER_BYTES, Region};
use zemock_ir::ops::Width;
use zemock_xe::isa::message::{BlockMessage, Surface};

use super::checks::Mistake;
use super::piece::Piece;
use super::{Access, Result};
use crate::registers::{MAX_PAYLOAD_BYTES, Registers};

impl Access<'_> {
    #[inline(never)]
    pub fn block(&mut self, message: BlockMessage, registers: &mut Registers) -> Result {
        let (direction, data) = match message.is_store {
            true => (Direction::Write, Some(self.send.data)),
            false => (Direction::Read, self.send.destination),
        };
        let Some(data) = data.filter(|_| registers.enabled(self.send.enable) != 0) else {
            return Ok(());
        };
        let size = usize::from(message.element_bytes);
        let (block, region) = described(message, direction, registers.get(self.send.addresses))
            .ok_or_else(|| {
                self.trap(0, "made a 2D block access that is larger than a message".into())
            })?;
        if let Some(restriction) =
            self.port.checks.as_ref().and_then(|_| broken_by(region, size as i64))
        {
            let work_item = self.work_item(0);
            self.report(Mistake::BlockLayout, || Fault::BlockRestriction {
                work_item,
                restriction,
            });
        }
        let image = registers.bytes_mut(data, block.image_bytes());
        if direction == Direction::Read {
            image.fill(0);
        }
        let piece = Piece::new(Surface::Flat, 0, direction, size);
        self.begin_message(piece.kind);
        let (mut line, is_plain) =
            (std::mem::take(&mut self.port.image), !block.transpose && !block.transform);
        // With both, the elements of a row are not evenly spaced.
        let step = (!block.transpose || !block.transform).then(|| block.position(0, 1));
        let position =
            |column| size * step.map_or_else(|| block.position(0, column), |step| step * column);
        for Row { address, columns, start } in rows(block, region) {
            let (piece, row) = (Piece { address, ..piece }, &mut image[start..]);
            if is_plain {
                self.piece(piece, &mut row[size * columns.start..size * columns.end])?;
                continue;
            }
            line.resize(size * columns.len(), 0);
            self.piece(piece, &mut line)?;
            match size {
                1 => spread::<1>(&line, columns.map(position), row),
                2 => spread::<2>(&line, columns.map(position), row),
                4 => spread::<4>(&line, columns.map(position), row),
                _ => spread::<8>(&line, columns.map(position), row),
            }
        }
        self.port.image = line;
        Ok(())
    }
}

fn spread<const SIZE: usize>(line: &[u8], offsets: impl Iterator<Item = usize>, image: &mut [u8]) {
    for (element, offset) in line.as_chunks::<SIZE>().0.iter().zip(offsets) {
        image[offset..][..SIZE].copy_from_slice(element);
    }
}

/// The header gives each size less one.
fn described(
    message: BlockMessage,
    access: Direction,
    header: [u32; 8],
) -> Option<(BlockAccess, Region<i64>)> {
    let [low, high, width, height, pitch, x, y, shape] = header;
    let [width, height, pitch] = [width, height, pitch].map(|size| i64::from(size) + 1);
    let base = i64::from(high) << 32 | i64::from(low);
    let [x, y] = [0, 1].map(|d| i64::from([x, y][d] as i32) + i64::from(message.offsets[d]));
    let region = Region { base, width, height, pitch, x, y };
    let [columns, rows, count, _] = shape.to_le_bytes();
    let element = Width::of_bytes(message.element_bytes.into())?;
    let block = BlockAccess {
        count: count % 16 + 1,
        transpose: message.transpose,
        transform: message.vnni,
        padding: REGISTER_BYTES,
        ..BlockAccess::new(access, element, [columns.checked_add(1)?, rows.checked_add(1)?])
    };
    (block.image_bytes() <= MAX_PAYLOAD_BYTES).then_some((block, region))
}
