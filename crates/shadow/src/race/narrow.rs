//! The pages of some memory that are accessed in elements of less than four bytes.
//!
//! Their records are [packed](super::packed), and an update may change a whole page's. So unlike
//! wider pages, each has a lock.

use std::sync::atomic::{AtomicPtr, Ordering::AcqRel, Ordering::Acquire};

use parking_lot::Mutex;

use super::packed::PackedRecords;
use crate::PAGE;

/// The widest granule that is packed.
pub const NARROW: u64 = 2;

pub struct NarrowPage {
    pub granule: u64,
    pub writes: PackedRecords,
    pub shared: PackedRecords,
}

impl NarrowPage {
    /// Gives each byte a record of its own.
    #[cold]
    pub fn cut_to_bytes(&mut self) {
        self.granule = 1;
        for records in [&mut self.writes, &mut self.shared] {
            *records = PackedRecords::cut_from(&records.to_vec(), 1);
        }
    }
}

/// Each pointer is null, or owns its page.
pub struct NarrowPages(Box<[AtomicPtr<Mutex<NarrowPage>>]>);

impl NarrowPages {
    pub fn new(size: u64) -> Self {
        Self(bytemuck::zeroed_slice_box(size.div_ceil(PAGE) as usize))
    }

    #[inline(always)]
    pub fn get(&self, page: usize) -> Option<&Mutex<NarrowPage>> {
        // SAFETY: a page lives as long as this does.
        unsafe { self.0.get(page)?.load(Acquire).as_ref() }
    }

    /// Adds a page, unless another thread has been quicker.
    pub fn insert(&self, page: usize, records: NarrowPage) -> Option<&Mutex<NarrowPage>> {
        let (slot, new) = (self.0.get(page)?, Box::into_raw(Box::new(Mutex::new(records))));
        if slot.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire).is_err() {
            // SAFETY: nobody else has seen it.
            drop(unsafe { Box::from_raw(new) });
        }
        self.get(page)
    }

    /// What the pages have allocated.
    pub fn bytes(&self) -> usize {
        let pages = (0..self.0.len()).filter_map(|page| self.get(page)).map(Mutex::lock);
        pages.map(|page| size_of::<NarrowPage>() + page.writes.bytes() + page.shared.bytes()).sum()
    }
}

impl Drop for NarrowPages {
    fn drop(&mut self) {
        for page in self.0.iter_mut().map(|page| *page.get_mut()).filter(|page| !page.is_null()) {
            // SAFETY: it came from a box, and nothing borrows it any more.
            drop(unsafe { Box::from_raw(page) });
        }
    }
}
