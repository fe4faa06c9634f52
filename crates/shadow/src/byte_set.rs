//! A set of addresses, as a bitmap for each page that has any.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{PAGE, by_page};

const WORD: usize = u64::BITS as usize;
/// A power of two.
const FIRST_CACHE_SIZE: usize = 256;

/// Some of the bytes of one page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageBytes([u64; PAGE as usize / WORD]);

impl PageBytes {
    #[inline(always)]
    fn insert(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end {
            let count = (end - start).min(WORD - start % WORD);
            self.0[start / WORD] |= u64::MAX >> (WORD - count) << (start % WORD);
            start += count;
        }
    }

    /// The first offset from `from` on that is in the set, or that is not.
    fn next(&self, from: usize, is_member: bool) -> Option<usize> {
        let flip = if is_member { 0 } else { u64::MAX };
        (from / WORD..self.0.len()).find_map(|index| {
            let skipped = from.saturating_sub(index * WORD);
            let bits = (self.0[index] ^ flip) >> skipped << skipped;
            (bits != 0).then(|| index * WORD + bits.trailing_zeros() as usize)
        })
    }

    /// The first contiguous members among `addresses`, which must lie in this page.
    pub fn first_run(&self, addresses: Range<u64>) -> Option<Range<u64>> {
        let page = addresses.start / PAGE * PAGE;
        let start = self.next((addresses.start - page) as usize, true)?;
        let end = self.next(start, false).unwrap_or(PAGE as usize);
        Some(page + start as u64..addresses.end.min(page + end as u64)).filter(|it| !it.is_empty())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }

    /// From the first member to the end of the last.
    fn extent(&self) -> Option<Range<usize>> {
        let last = self.0.iter().rposition(|&word| word != 0)?;
        Some(self.next(0, true)?..last * WORD + self.0[last].ilog2() as usize + 1)
    }
}

pub struct ByteSet {
    pages: Vec<(usize, PageBytes)>,
    /// Where each page is among those. The cache goes by the low bits of its number.
    indexes: FxHashMap<usize, usize>,
    cache: Vec<u32>,
}

impl Default for ByteSet {
    fn default() -> Self {
        Self { pages: Vec::new(), indexes: FxHashMap::default(), cache: vec![0; FIRST_CACHE_SIZE] }
    }
}

impl ByteSet {
    #[inline(always)]
    pub fn insert(&mut self, addresses @ Range { start, end }: Range<u64>) {
        let (page, first, size) =
            ((start / PAGE) as usize, (start % PAGE) as usize, (end - start) as usize);
        match self.pages.get_mut(self.cache[page & (self.cache.len() - 1)] as usize) {
            Some((number, bytes)) if *number == page && first + size <= PAGE as usize => {
                match size < WORD && first % WORD + size <= WORD {
                    true => bytes.0[first / WORD] |= ((1 << size) - 1) << (first % WORD),
                    false => bytes.insert(first..first + size),
                }
            }
            _ => self.insert_any(addresses),
        }
    }

    #[inline(never)]
    fn insert_any(&mut self, addresses: Range<u64>) {
        for (page, bytes) in by_page(addresses) {
            if self.cache.len() < 2 * self.pages.len() {
                self.cache.extend_from_within(..);
            }
            let slot = page & (self.cache.len() - 1);
            let cached = &mut self.cache[slot];
            if self.pages.get(*cached as usize).is_none_or(|(number, _)| *number != page) {
                *cached = *self.indexes.entry(page).or_insert_with(|| {
                    self.pages.push((page, PageBytes([0; _])));
                    self.pages.len() - 1
                }) as u32;
            }
            self.pages[*cached as usize].1.insert(bytes);
        }
    }

    /// The members as ranges in rising order. One that has holes lies within a page, and comes with
    /// that page's members.
    pub fn into_ranges(self) -> Vec<(Range<u64>, Option<Arc<PageBytes>>)> {
        let mut pages = Vec::from_iter(&self.pages);
        pages.sort_unstable_by_key(|(page, _)| page);
        let mut ranges: Vec<(Range<u64>, Option<_>)> = Vec::new();
        for &(page, ref bytes) in pages {
            let Some(Range { start, end }) = bytes.extent() else { continue };
            let has_holes = bytes.next(start, false).is_some_and(|hole| hole < end);
            let [start, end] = [start, end].map(|offset| page as u64 * PAGE + offset as u64);
            match ranges.last_mut() {
                Some((last, None)) if !has_holes && last.end == start => last.end = end,
                _ => ranges.push((start..end, has_holes.then(|| Arc::new(bytes.clone())))),
            }
        }
        ranges
    }
}
