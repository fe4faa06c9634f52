//! Which bytes a 2D block access reaches, and the restrictions that a card puts on its region.

use std::ops::Range;

use crate::matrix::{BlockAccess, Region};

/// The most bytes in a row, and the most rows, that a card's region can have.
const MAX_SIDE: i64 = 1 << 24;

/// Of `count` places from `first`, those that are from 0 up to `limit`, counted from `first`.
fn within(first: i64, count: u8, limit: i64) -> Range<usize> {
    let [start, end] = [-first, limit - first].map(|at| at.clamp(0, count.into()) as usize);
    start..end
}

/// The bytes from the first element of a row to each of the others, in the image.
pub fn column_offsets(block: BlockAccess) -> Vec<usize> {
    (0..block.width.into())
        .map(|it| block.position(0, it) * block.element.bytes() as usize)
        .collect()
}

/// The part of one row of a block that lies within the region.
pub struct Row {
    pub address: u64,
    pub columns: Range<usize>,
    /// Where the whole row starts in the image.
    pub start: usize,
}

#[inline(always)]
pub fn rows(block: BlockAccess, region: Region<i64>) -> impl Iterator<Item = Row> {
    let size = block.element.bytes() as i64;
    (0..block.count.into()).flat_map(move |index: i64| {
        let (x, y) = match block.downwards {
            true => (region.x, region.y + index * i64::from(block.height)),
            false => (region.x + index * i64::from(block.width), region.y),
        };
        let columns = within(x, block.width, region.width / size);
        let first = region.base.wrapping_add((x + columns.start as i64) * size);
        let rows = if columns.is_empty() { 0..0 } else { within(y, block.height, region.height) };
        rows.map(move |row| Row {
            address: first.wrapping_add(region.pitch.wrapping_mul(y + row as i64)) as u64,
            columns: columns.clone(),
            start: index as usize * block.block_bytes() + block.position(row, 0) * size as usize,
        })
    })
}

/// Which of the restrictions of SPV_INTEL_2d_block_io a region of such elements breaks.
pub fn broken_by(region: Region<i64>, element: i64) -> Option<String> {
    let Region { base, width, height, pitch, x, .. } = region;
    let word = element.max(4);
    Some(if base % 64 != 0 {
        format!("the base address {base:#x} is not a multiple of 64")
    } else if !(64..=MAX_SIDE).contains(&width) {
        format!("the width of {width} bytes is not from 64 to {MAX_SIDE}")
    } else if width % word != 0 {
        format!("the width of {width} bytes is not a multiple of {word}")
    } else if !(1..=MAX_SIDE).contains(&height) {
        format!("the height of {height} rows is not from 1 to {MAX_SIDE}")
    } else if pitch < width {
        format!("the pitch of {pitch} bytes is less than the width of {width}")
    } else if pitch % 16 != 0 {
        format!("the pitch of {pitch} bytes is not a multiple of 16")
    } else if x * element % word != 0 {
        format!("the x coordinate {x} is not a multiple of {}", word / element)
    } else {
        return None;
    })
}
