//! One record for each location of some memory, made a page at a time.
//!
//! A page's *granule* is the number of bytes that each of its records stands for. It starts as wide
//! as the first access allows, 4 or 8, and the page is cut finer if a narrower access comes. Below
//! that, its records move to [`super::narrow`].

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};

use parking_lot::Mutex;

use super::Record;
use crate::PAGE;

/// The logarithm of the granule is kept in these bits of the pointer to a page.
const TAG: usize = 3;
/// Clearing a page costs a tenth of faulting a new one in, so this many bytes are kept for reuse.
const MAX_SPARE_BYTES: usize = 256 << 20;

static SPARE: Mutex<Spare> = Mutex::new(Spare { pages: [const { Vec::new() }; _], bytes: 0 });

/// Records are kept in whole cache lines, which suits vectors.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([Record; LINE]);
const LINE: usize = 8;

struct Spare {
    /// By tag.
    pages: [Vec<Vec<Line>>; TAG + 1],
    bytes: usize,
}

pub struct Plane {
    pages: Box<[AtomicPtr<Record>]>,
    /// Those that have been replaced too, since other threads may still be using them.
    storage: Mutex<Vec<Vec<Line>>>,
}

#[inline(always)]
fn granule_of(page: *mut Record) -> u64 {
    if page.is_null() { u64::MAX } else { 1 << (page.addr() & TAG) }
}

#[inline(always)]
fn untagged(page: *mut Record) -> *mut Record {
    page.map_addr(|address| address & !TAG)
}

impl Plane {
    pub fn new(size: u64) -> Self {
        let pages = bytemuck::zeroed_slice_box(size.div_ceil(PAGE) as usize);
        Self { pages, storage: Mutex::default() }
    }

    /// The records of a page in two planes, with their common granule of at most `widest`. The page
    /// is made in `own`, and stays null in `other` if that lacks it.
    #[inline(always)]
    pub fn pair(
        own: &Self,
        other: &Self,
        page: usize,
        widest: u64,
    ) -> Option<(u64, *mut Record, *mut Record)> {
        loop {
            let (first, second) =
                (own.pages.get(page)?.load(Acquire), other.pages.get(page)?.load(Acquire));
            let granule = widest.min(granule_of(first)).min(granule_of(second));
            if granule_of(first) != granule {
                own.refine(page, granule);
            } else if !second.is_null() && granule_of(second) != granule {
                other.refine(page, granule);
            } else {
                return Some((granule, untagged(first), untagged(second)));
            }
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, offset: u64) {
        if let Some(page) = self.pages.get((offset / PAGE) as usize).map(|it| it.load(Acquire))
            && !page.is_null()
        {
            let record =
                untagged(page).wrapping_add((offset % PAGE) as usize >> (page.addr() & TAG));
            // SAFETY: every x86-64 has it, and it cannot fault.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(record.cast()) };
        }
    }

    /// A copy of a page's records, if it has any.
    pub fn records(&self, page: usize) -> Vec<Record> {
        let page = self.pages.get(page).map_or(std::ptr::null_mut(), |it| it.load(Acquire));
        let count = (PAGE / granule_of(page)) as usize;
        // SAFETY: a page has a record for each of its granules, and a null one has none.
        (0..count).map(|index| unsafe { untagged(page).add(index).read() }).collect()
    }

    pub fn has_page(&self, page: usize) -> bool {
        self.pages.get(page).is_some_and(|it| !it.load(Acquire).is_null())
    }

    /// What the pages have allocated.
    pub fn bytes(&self) -> usize {
        self.storage.lock().iter().map(|records| size_of_val(&records[..])).sum()
    }

    /// Makes a page, or cuts it finer.
    #[cold]
    fn refine(&self, page: usize, granule: u64) {
        let tag = granule.ilog2() as usize;
        let mut records = SPARE.lock().take(tag);
        records.resize((PAGE / granule) as usize / LINE, Line([Record::NONE; LINE]));
        let mut storage = self.storage.lock();
        let old = self.pages[page].load(Acquire);
        if granule_of(old) > granule {
            if !old.is_null() {
                let each = (granule_of(old) / granule) as usize;
                for (index, record) in records.iter_mut().flat_map(|line| &mut line.0).enumerate() {
                    // SAFETY: the old page has a record for each of its granules.
                    *record = unsafe { untagged(old).add(index / each).read() };
                }
            }
            let first = records.as_mut_ptr().cast::<Record>();
            self.pages[page].store(first.map_addr(|address| address | tag), Release);
        }
        storage.push(records);
    }
}

impl Spare {
    /// An empty vector, with room for a page if there is one.
    fn take(&mut self, tag: usize) -> Vec<Line> {
        let records = self.pages[tag].pop().unwrap_or_default();
        self.bytes -= records.capacity() * size_of::<Line>();
        records
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        for mut records in self.storage.get_mut().drain(..) {
            let (mut spare, bytes) = (SPARE.lock(), records.capacity() * size_of::<Line>());
            if spare.bytes + bytes <= MAX_SPARE_BYTES {
                let tag = (PAGE as usize / LINE / records.len()).ilog2() as usize;
                records.clear();
                spare.pages[tag].push(records);
                spare.bytes += bytes;
            }
        }
    }
}
