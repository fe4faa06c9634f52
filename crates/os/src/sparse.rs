//! Finds the holes in memory files. A virtual card may have far more memory than its host, which
//! works only while untouched pages stay unallocated. Even a read allocates a page, so large fills and
//! copies ask here first.

use std::ops::Range;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

use crate::mapping::{Extent, PAGE, drop_pages};

const PAGES_PER_QUERY: usize = 1024;

/// Whether nothing has touched `size` bytes at `extent`, which are then all zero.
pub fn is_hole(extent: &Extent, size: u64) -> bool {
    extent.file.get().is_ok_and(|file| match seek(file, SeekFrom::Data(extent.offset)) {
        Ok(data) => data >= extent.offset + size,
        Err(why) => why == Errno::NXIO,
    })
}

/// Whether every page of `size` bytes at `extent` has been touched.
pub fn has_no_holes(extent: &Extent, size: u64) -> bool {
    let hole = extent.file.get().and_then(|file| Ok(seek(file, SeekFrom::Hole(extent.offset))?));
    hole.is_ok_and(|hole| hole >= extent.offset + size)
}

/// The first run of touched pages within a range of offsets from `base`, or the range's empty end.
pub fn next_data(base: &Extent, within: Range<u64>) -> std::io::Result<Range<u64>> {
    let (file, end) = (base.file.get()?, base.offset + within.end);
    let start = match seek(file, SeekFrom::Data(base.offset + within.start)) {
        Err(Errno::NXIO) => end,
        start => start?.min(end),
    };
    let hole = if start < end { seek(file, SeekFrom::Hole(start))?.min(end) } else { end };
    Ok(start - base.offset..hole - base.offset)
}

/// Hands `visit` each run of the whole pages in a range, and whether it is in memory. If the
/// kernel will not say, it is taken to be.
fn for_each_run(addresses: Range<u64>, mut visit: impl FnMut(Range<u64>, bool)) {
    let (mut next, end) = (addresses.start.next_multiple_of(PAGE), addresses.end / PAGE * PAGE);
    while next < end {
        let mut pages = [1; PAGES_PER_QUERY];
        let pages = &mut pages[..PAGES_PER_QUERY.min(((end - next) / PAGE) as usize)];
        // SAFETY: the answer is one byte for each page.
        unsafe { libc::mincore(next as _, pages.len() * PAGE as usize, pages.as_mut_ptr()) };
        for run in pages.chunk_by(|one, other| one & 1 == other & 1) {
            let start = next;
            next += run.len() as u64 * PAGE;
            visit(start..next, run[0] & 1 != 0);
        }
    }
}

/// How many bytes of a range are on pages that have no frame.
pub fn non_resident_bytes(start: *const u8, size: u64) -> u64 {
    let mut bytes = 0;
    for_each_run(start as u64..start as u64 + size, |run, is_resident| {
        bytes += if is_resident { 0 } else { run.end - run.start };
    });
    bytes
}

/// Writes zeros, and gives no frame to a page that has none.
///
/// # Safety
/// The range is writable, and maps a file whose holes read as zeros.
pub unsafe fn zero(start: *mut u8, size: u64) {
    let (mut next, end) = (start as u64, start as u64 + size);
    // SAFETY: each range is within the caller's.
    let write =
        |from: u64, to: u64| unsafe { (from as *mut u8).write_bytes(0, (to - from) as usize) };
    for_each_run(next..end, |run, is_resident| {
        // A page with no frame may be in swap, so it has to be dropped and not just skipped.
        // SAFETY: as above.
        if !is_resident && unsafe { drop_pages(run.start, run.end - run.start) }.is_ok() {
            write(std::mem::replace(&mut next, run.end), run.start);
        }
    });
    write(next, end);
}
