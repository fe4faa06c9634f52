//! Shadow memory: what the checks remember of each byte that a kernel touches.
//!
//! - [`race`] has who last wrote and read each byte, and what orders two work-items.
//! - [`undefined`] has which bits nothing has written, and how operations pass that on.
//! - [`ByteSet`] has which bytes were touched at all.
//!
//! All are made a page at a time, for the pages that are touched. None knows how kernels are run:
//! the executor's sanitizer feeds them.

mod byte_set;
pub mod race;
pub mod undefined;
pub mod words;

use std::ops::Range;

pub use byte_set::{ByteSet, PageBytes};

/// The bytes of memory that one piece of a shadow stands for.
const PAGE: u64 = 4096;

/// Cuts a range of bytes at the edges of pages, into page numbers and the bytes within each.
#[inline(always)]
fn by_page(Range { mut start, end }: Range<u64>) -> impl Iterator<Item = (usize, Range<usize>)> {
    std::iter::from_fn(move || {
        let (page, first) = (start / PAGE, start % PAGE);
        let size = end.checked_sub(start).filter(|&left| left > 0)?.min(PAGE - first);
        start += size;
        Some((page as usize, first as usize..(first + size) as usize))
    })
}
