//! Finds races between the work-items of one launch.
//!
//! Each location has two [`Record`]s: of its last plain write, and of its last read or atomic. An
//! access is compared with them, and then replaces one. Whether two accesses are ordered follows
//! from what the program states, and not from the order in which they happened to run: see
//! [`Clocks`].
//!
//! Threads update the records of words without locks. Each is one aligned word, so two accesses in the
//! same nanoseconds may miss each other, but nothing is ever seen that did not happen.

mod chunk;
mod narrow;
mod order;
mod packed;
mod plane;
mod record;

use std::sync::atomic::{
    AtomicBool, AtomicU32, Ordering::Relaxed, Ordering::SeqCst, compiler_fence,
};

use crate::words::{Eight, One, Words};
pub use chunk::{ChunkComparer, Elements};
use narrow::{NARROW, NarrowPage, NarrowPages};
pub use order::{Clocks, Releases, Teams};
use packed::PackedRecords;
use parking_lot::Mutex;
use plane::Plane;
use record::Halves;
pub use record::{AccessKind, Accessor, Distance, MAX_LINES, Record};

use crate::by_page;

/// So many packed records are unpacked at a time.
const UNPACKED: usize = 32;
/// A page that becomes narrow must keep its wide records, which other threads may be using. Once so
/// many have, the memory is taken to hold elements of several sizes, and new pages start narrow.
const MAX_CUT_PAGES: u32 = 8;

/// The records for one allocation, or for the local memory of one batch.
pub struct RaceShadow {
    writes: Plane,
    /// Accesses of which many may be unordered without harm: reads, and atomics.
    shared: Plane,
    /// A page that is here is no longer in the planes.
    narrow: NarrowPages,
    cut_pages: AtomicU32,
    has_had_conflict: AtomicBool,
}

/// An access to neighbouring bytes.
#[derive(Clone, Copy)]
pub struct Access {
    /// Into the memory that the shadow stands for.
    pub offset: u64,
    pub size: u64,
    /// If work-items that follow the accessor share the bytes, the power of two that each has.
    pub share: Option<u64>,
    pub kind: AccessKind,
    /// For a plain write, the bytes in memory and the new ones. Both are null if there is no telling.
    pub memory: *mut u8,
    pub data: *const u8,
}

/// An earlier access that no barrier orders before a new one.
#[derive(Clone, Copy)]
pub struct Conflict {
    /// Where both reach, and the work-item that makes the new access there.
    pub offset: u64,
    pub item: u32,
    pub earlier: Record,
    /// Whether the earlier access itself is unordered. If not, that of another who shared it is.
    pub is_direct: bool,
}

/// A part of an access, with the records of its bytes.
#[derive(Clone, Copy)]
struct Piece<'a> {
    shadow: &'a RaceShadow,
    access: &'a Access,
    who: &'a Accessor,
    /// The bytes of the access that come before it.
    done: u64,
    /// Each record stands for so many bytes.
    granule: u64,
    /// That of its first record in these pages. One that has no records yet is null, unless the access
    /// is to leave its own there.
    index: usize,
    writes: *mut Record,
    shared: *mut Record,
}

impl RaceShadow {
    pub fn new(size: u64) -> Self {
        let (narrow, (cut_pages, has_had_conflict)) = (NarrowPages::new(size), Default::default());
        Self {
            writes: Plane::new(size),
            shared: Plane::new(size),
            narrow,
            cut_pages,
            has_had_conflict,
        }
    }

    /// Whether any access has had one, even if only with a write of the same value.
    pub fn has_had_conflict(&self) -> bool {
        self.has_had_conflict.load(Relaxed)
    }

    /// The memory that the pages of records take.
    pub fn bytes(&self) -> usize {
        self.writes.bytes() + self.shared.bytes() + self.narrow.bytes()
    }

    /// Starts to fetch the records of a byte, for an access that is about to come.
    #[inline(always)]
    pub fn prefetch(&self, offset: u64) {
        self.writes.prefetch(offset);
        self.shared.prefetch(offset);
    }

    /// Compares an access with the earlier ones, and records it. A plain write is also made, since
    /// another thread that finds the record must find its value.
    ///
    /// # Safety
    /// The pointers of a plain write are null, or each has its size in bytes. The two do not overlap.
    #[inline]
    pub unsafe fn access(&self, who: &Accessor, access: &Access, found: &mut dyn FnMut(Conflict)) {
        // SAFETY: the caller's promise is the same, and AVX2 is used only if the host has it.
        unsafe {
            if access.size > 8 && is_x86_feature_detected!("avx2") {
                self.access_by_vectors(who, access, found);
            } else {
                self.access_by::<One>(who, access, found);
            }
        }
    }

    #[target_feature(enable = "avx2")]
    unsafe fn access_by_vectors(
        &self,
        who: &Accessor,
        access: &Access,
        found: &mut dyn FnMut(Conflict),
    ) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.access_by::<Eight>(who, access, found) }
    }

    #[inline(always)]
    unsafe fn access_by<W: Words>(
        &self,
        who: &Accessor,
        access: &Access,
        found: &mut dyn FnMut(Conflict),
    ) {
        let Access { offset, size, share, kind, .. } = *access;
        let is_write = kind == AccessKind::Write;
        let (own, other) =
            if is_write { (&self.writes, &self.shared) } else { (&self.shared, &self.writes) };
        let widest = 1 << (offset | size | share.unwrap_or(8) | 8).trailing_zeros();
        let mut done = 0;
        for (page, bytes) in by_page(offset..offset + size) {
            let piece =
                |granule, index, [writes, shared]: [*mut Record; 2], skipped: usize| Piece {
                    shadow: self,
                    access,
                    who,
                    done: done + skipped as u64,
                    granule,
                    index,
                    writes,
                    shared,
                };
            if let Some(narrow) = self.narrow_page(page, widest) {
                let narrow = &mut *narrow.lock();
                if widest < narrow.granule {
                    narrow.cut_to_bytes();
                }
                let shift = narrow.granule.trailing_zeros();
                for start in bytes.clone().step_by(UNPACKED << shift) {
                    let (first, count) =
                        (start >> shift, UNPACKED.min((bytes.end - start) >> shift));
                    let [writes, shared] = &mut [[Record::NONE; UNPACKED]; 2];
                    narrow.writes.read(first, &mut writes[..count]);
                    narrow.shared.read(first, &mut shared[..count]);
                    let planes = [writes.as_mut_ptr(), shared.as_mut_ptr()];
                    let piece = piece(narrow.granule, 0, planes, start - bytes.start);
                    // SAFETY: the arrays have these records, and the caller vouches for the access.
                    unsafe { piece.visit_all::<W>(count, found) };
                    match is_write {
                        true => narrow.writes.write(first, &writes[..count]),
                        false => narrow.shared.write(first, &shared[..count]),
                    }
                }
            } else if let Some((granule, own, other)) = Plane::pair(own, other, page, widest) {
                let (shift, planes) =
                    (granule.trailing_zeros(), if is_write { [own, other] } else { [other, own] });
                let piece = piece(granule, bytes.start >> shift, planes, 0);
                // SAFETY: the page has these records, and the caller vouches for the access.
                unsafe { piece.visit_all::<W>(bytes.end >> shift, found) };
            }
            done += bytes.len() as u64;
        }
    }

    /// The page, if it is narrow or has to become so for a granule of at most `widest`.
    #[inline(always)]
    fn narrow_page(&self, page: usize, widest: u64) -> Option<&Mutex<NarrowPage>> {
        let is_wide = || self.writes.has_page(page) || self.shared.has_page(page);
        match self.narrow.get(page) {
            None if widest <= NARROW
                || self.cut_pages.load(Relaxed) >= MAX_CUT_PAGES && !is_wide() =>
            {
                self.cut_pages.fetch_add(is_wide().into(), Relaxed);
                self.make_narrow(page, widest.min(NARROW))
            }
            found => found,
        }
    }

    #[cold]
    fn make_narrow(&self, page: usize, granule: u64) -> Option<&Mutex<NarrowPage>> {
        let [writes, shared] = [&self.writes, &self.shared]
            .map(|plane| PackedRecords::cut_from(&plane.records(page), granule));
        self.narrow.insert(page, NarrowPage { granule, writes, shared })
    }
}

impl Piece<'_> {
    /// Deals with its records, up to the index `end`.
    #[inline(always)]
    unsafe fn visit_all<W: Words>(mut self, end: usize, found: &mut dyn FnMut(Conflict)) {
        while self.index < end {
            // SAFETY: the caller vouches for the records, and for the access.
            let count = unsafe {
                if W::COUNT > 1 && end - self.index >= W::COUNT && self.try_visit::<W>() {
                    W::COUNT
                } else if self.try_visit::<One>() {
                    1
                } else {
                    self.visit_conflict(found);
                    1
                }
            };
            self.index += count;
            self.done += count as u64 * self.granule;
        }
    }

    /// The work-items that reach the bytes of its first records.
    #[inline(always)]
    fn items<W: Words>(&self) -> W {
        let Some(share) = self.access.share else { return W::splat(self.who.item) };
        let bytes = W::splat(self.done as u32)
            + W::indexes().shift_left(W::splat(self.granule.trailing_zeros()));
        W::splat(self.who.item) + bytes.shift_right(W::splat(share.trailing_zeros()))
    }

    /// Its first records in the page of one plane.
    #[inline(always)]
    unsafe fn read<W: Words>(&self, page: *mut Record) -> Halves<W> {
        if page.is_null() {
            return [W::splat(0); 2];
        }
        // SAFETY: the caller vouches for so many records in each page that there is.
        unsafe { W::load(page.add(self.index).cast()) }
    }

    /// Deals with its first records, unless one has a conflict. Says whether it has done so.
    #[inline(always)]
    unsafe fn try_visit<W: Words>(&self) -> bool {
        let (who, kind, items) = (self.who, self.access.kind, self.items::<W>());
        // SAFETY: the caller vouches for the records, and for the access.
        unsafe {
            let shared = self.read(self.shared);
            if who.conflicts(items, kind, self.read(self.writes))
                || who.conflicts(items, kind, shared)
            {
                return false;
            }
            self.commit(items, shared);
        }
        true
    }

    /// Leaves the records of the access in place of its first ones.
    #[inline(always)]
    unsafe fn commit<W: Words>(&self, items: W, shared: Halves<W>) {
        let kind = self.access.kind;
        // SAFETY: the caller vouches for the records, and for the access.
        unsafe {
            if kind == AccessKind::Write {
                self.store::<W>();
                return W::store(self.writes.add(self.index).cast(), self.who.record(items, kind));
            }
            let next = self.who.share(items, kind, shared);
            // What many threads read stays in all their caches, unless it is written.
            if (next[0] ^ shared[0] | next[1] ^ shared[1]).any() {
                W::store(self.shared.add(self.index).cast(), next);
            }
        }
    }

    /// Deals with its first record, which has had a conflict.
    #[cold]
    #[inline(never)]
    unsafe fn visit_conflict(self, found: &mut dyn FnMut(Conflict)) {
        let (who, kind, item) = (self.who, self.access.kind, self.items::<One>());
        if !self.shadow.has_had_conflict() {
            self.shadow.has_had_conflict.store(true, Relaxed);
        }
        let conflicts = |record: Record| who.conflicts(item, kind, record.halves());
        // SAFETY: the caller vouches for the records, and for the access.
        unsafe {
            let records @ [write, shared] =
                [self.writes, self.shared].map(|it| Record::from_halves(self.read(it)));
            if kind == AccessKind::Write && conflicts(write) && self.is_in_memory() {
                if write.others() != Distance::Launch {
                    self.writes.add(self.index).write(who.repeat(item, write));
                }
                return;
            }
            for earlier in records.into_iter().filter(|&it| conflicts(it)) {
                let (offset, is_direct) =
                    (self.access.offset + self.done, conflicts(earlier.alone()));
                found(Conflict { offset, item: item.0, earlier, is_direct });
            }
            self.commit(item, shared.halves());
        }
    }

    /// Whether a write would leave the bytes of its first record as they are.
    unsafe fn is_in_memory(&self) -> bool {
        let (Access { memory, data, .. }, start) = (*self.access, self.done as usize);
        compiler_fence(SeqCst);
        // SAFETY: the caller vouches for the access.
        let is_same = |at| unsafe { memory.add(at).read_volatile() == data.add(at).read() };
        memory.is_null() || (start..start + self.granule as usize).all(is_same)
    }

    /// Writes the bytes of its first records.
    #[inline(always)]
    unsafe fn store<W: Words>(&self) {
        let (Access { memory, data, .. }, start) = (*self.access, self.done as usize);
        if !memory.is_null() {
            // SAFETY: the caller vouches for the access. With a constant size, each copy is a move or two.
            unsafe {
                let (to, from) = (memory.add(start), data.add(start));
                match self.granule {
                    4 => to.copy_from_nonoverlapping(from, 4 * W::COUNT),
                    8 => to.copy_from_nonoverlapping(from, 8 * W::COUNT),
                    other => to.copy_from_nonoverlapping(from, other as usize * W::COUNT),
                }
            }
        }
        compiler_fence(SeqCst);
    }
}
