//! Compares the accesses of a whole chunk at once, in the usual case: each lane reaches one word or
//! double word, and finds no conflict. All else is left to [`RaceShadow::access`].
//!
//! The vectors here have a word for each lane of a chunk.

use std::ptr::null_mut;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use zemock_ir::chunk::LANES;

use super::plane::Plane;
use super::record::Halves;
use super::{AccessKind, Accessor, RaceShadow, Record};
use crate::PAGE;
use crate::words::Words;

/// Fewer lanes than this in a page are quicker one by one.
const MIN_LANES: u32 = 4;

/// Compares the accesses of one site, a chunk after another, and keeps the page that the last reached.
pub struct ChunkComparer<'a> {
    shadow: &'a RaceShadow,
    kind: AccessKind,
    /// That of an element: four or eight.
    size: u64,
    /// For a plain write, where offset zero is in memory.
    memory: *mut u8,
    page: u64,
    /// Its records of writes, and its shared ones. Those that the access does not change may be null.
    planes: [*mut Record; 2],
}

/// An access to one element by each of some lanes of a sub-group.
#[derive(Clone, Copy)]
pub struct Elements<W> {
    /// A lane's offset in the memory that the shadow stands for is this, plus its distance.
    pub origin: u64,
    /// Each is below 2^31. Without them, each element follows that of the lane before.
    pub distances: Option<W>,
    pub lanes: u16,
    /// For a plain write, the new elements of all the chunk's lanes.
    pub data: *const u8,
}

impl<'a> ChunkComparer<'a> {
    /// None for elements of another size.
    #[inline(always)]
    pub fn new(
        shadow: &'a RaceShadow,
        kind: AccessKind,
        size: u64,
        memory: *mut u8,
    ) -> Option<Self> {
        matches!(size, 4 | 8).then_some(Self {
            shadow,
            kind,
            size,
            memory,
            page: u64::MAX,
            planes: [null_mut(); 2],
        })
    }

    /// Does what [`RaceShadow::access`] would, and returns the lanes that are left for that. The
    /// accessor is the chunk's first lane.
    ///
    /// # Safety
    /// The active lanes are within the shadow. For a plain write they are within its memory too, which
    /// the data does not overlap.
    #[inline(always)]
    pub unsafe fn compare<W: Words>(&mut self, who: &Accessor, elements: Elements<W>) -> u16 {
        let Elements { origin, distances, lanes, data } = elements;
        let (size, within) = (self.size, origin % PAGE);
        // SAFETY: the caller's promise is the same.
        unsafe {
            if distances.is_none()
                && within & (size - 1) == 0
                && within + LANES as u64 * size <= PAGE
            {
                let is_done =
                    self.turn_to(origin / PAGE) && self.neighbours::<W>(who, within, lanes, data);
                return if is_done { 0 } else { lanes };
            }
            let distances = distances.unwrap_or(W::indexes() * W::splat(size as u32));
            let (mut each, mut rest, mut left) = ([0; LANES], lanes, 0);
            distances.write(each.as_mut_ptr());
            while rest != 0 {
                let page =
                    origin.wrapping_add(each[rest.trailing_zeros() as usize % LANES].into()) / PAGE;
                let within = distances + W::splat(origin.wrapping_sub(page * PAGE) as u32);
                // This also makes sure of their alignment.
                let excess = within & W::splat(!(PAGE - size) as u32);
                let here = rest & excess.equals(W::splat(0)).signs() as u16;
                if here != rest && here.count_ones() < MIN_LANES || !self.turn_to(page) {
                    break;
                }
                left |= self.scattered(who, within & W::splat((PAGE - size) as u32), here, data);
                rest ^= here;
            }
            left | rest
        }
    }

    /// Must precede any other access of this thread to the shadow, which may cut the page finer.
    #[inline(always)]
    pub fn forget_page(&mut self) {
        self.page = u64::MAX;
    }

    /// Returns whether the page has a record for each element.
    #[inline(always)]
    fn turn_to(&mut self, page: u64) -> bool {
        if page != self.page {
            let Some(planes) = self.shadow.wide_planes(page as usize, self.size, self.kind) else {
                return false;
            };
            (self.page, self.planes) = (page, planes);
        }
        true
    }

    /// The records that the access leaves, unless it has a conflict with some old ones.
    #[inline(always)]
    fn next<W: Words>(
        &self,
        who: &Accessor,
        [writes, shared]: [Halves<W>; 2],
    ) -> Option<Halves<W>> {
        let (items, kind) = (W::splat(who.item) + W::indexes(), self.kind);
        let is_past = who.is_past(items, writes) & who.is_past(items, shared);
        if !(!is_past).any() && kind != AccessKind::AtomicRead {
            return Some(who.record(items, kind));
        } else if who.conflicts(items, kind, writes) || who.conflicts(items, kind, shared) {
            return None;
        }
        Some(if kind == AccessKind::Write {
            who.record(items, kind)
        } else {
            who.share(items, kind, shared)
        })
    }

    /// For a whole chunk's elements in the page, from an offset on. Returns whether it has dealt with them.
    #[inline(always)]
    unsafe fn neighbours<W: Words>(
        &self,
        who: &Accessor,
        offset: u64,
        lanes: u16,
        data: *const u8,
    ) -> bool {
        let (index, is_active) =
            ((offset >> self.size.trailing_zeros()) as usize, W::of_lanes(lanes.into()));
        let [writes, shared] = self.planes;
        // SAFETY: the page has these records, and the caller vouches for the elements.
        unsafe {
            let old = [load(writes, index, is_active), load(shared, index, is_active)];
            let Some(next) = self.next(who, old) else { return false };
            let records = if self.kind == AccessKind::Write {
                let to = self.memory.wrapping_add((self.page * PAGE + offset) as usize);
                copy_where::<W>(to, data, self.size, lanes);
                compiler_fence(SeqCst);
                writes
            } else if ((next[0] ^ old[1][0] | next[1] ^ old[1][1]) & is_active).any() {
                shared
            } else {
                // What many threads read stays in all their caches, unless it is written.
                return true;
            };
            let mut new = [0; LANES];
            W::store(new.as_mut_ptr(), next);
            copy_where::<W>(records.add(index).cast(), new.as_ptr().cast(), 8, lanes);
        }
        true
    }

    /// For elements at any offsets in the page. Returns the lanes that it has not dealt with.
    #[inline(always)]
    unsafe fn scattered<W: Words>(
        &self,
        who: &Accessor,
        offsets: W,
        lanes: u16,
        data: *const u8,
    ) -> u16 {
        let (mut indexes, mut found, mut new) =
            ([0; LANES], [[Record::NONE; LANES]; 2], [Record::NONE; LANES]);
        let (is_write, is_active) = (self.kind == AccessKind::Write, W::of_lanes(lanes.into()));
        // SAFETY: the page has a record for each offset, and the caller vouches for the elements.
        unsafe {
            offsets.shift_right(W::splat(self.size.trailing_zeros())).write(indexes.as_mut_ptr());
            // From memory, they are cheaper than one by one from a vector.
            let indexes = std::hint::black_box(&indexes);
            for (plane, found) in self.planes.iter().zip(&mut found).filter(|it| !it.0.is_null()) {
                for lane in 0..LANES {
                    found[lane] = plane.add(indexes[lane] as usize).read_volatile();
                }
            }
            let old =
                [load(found[0].as_ptr(), 0, is_active), load(found[1].as_ptr(), 0, is_active)];
            let Some(next) = self.next(who, old) else { return lanes };
            W::store(new.as_mut_ptr().cast(), next);
            let (records, found) =
                if is_write { (self.planes[0], &found[0]) } else { (self.planes[1], &found[1]) };
            let changed = !(next[0] ^ old[1][0] | next[1] ^ old[1][1]).equals(W::splat(0));
            let memory = self.memory.wrapping_add((self.page * PAGE) as usize);
            let (mut rest, mut left) =
                (if is_write { lanes } else { lanes & changed.signs() as u16 }, 0);
            while rest != 0 {
                let lane = rest.trailing_zeros() as usize % LANES;
                let index = indexes[lane] as usize;
                rest &= rest - 1;
                // An earlier lane may have the same element.
                if records.add(index).read() != found[lane] {
                    left |= 1 << lane;
                    continue;
                } else if is_write {
                    match self.size {
                        4 => memory.add(4 * index).copy_from_nonoverlapping(data.add(4 * lane), 4),
                        _ => memory.add(8 * index).copy_from_nonoverlapping(data.add(8 * lane), 8),
                    }
                    compiler_fence(SeqCst);
                }
                records.add(index).write(new[lane]);
            }
            left
        }
    }
}

impl RaceShadow {
    /// A page's records of writes and its shared ones, if each stands for so many bytes.
    #[inline(never)]
    fn wide_planes(&self, page: usize, size: u64, kind: AccessKind) -> Option<[*mut Record; 2]> {
        if self.narrow_page(page, size).is_some() {
            return None;
        }
        let is_write = kind == AccessKind::Write;
        let (own, other) =
            if is_write { (&self.writes, &self.shared) } else { (&self.shared, &self.writes) };
        let (granule, own, other) = Plane::pair(own, other, page, size)?;
        (granule == size).then_some(if is_write { [own, other] } else { [other, own] })
    }
}

/// The records of the active lanes, from an index on.
///
/// # Safety
/// There is one for each lane, unless the pointer is null.
#[inline(always)]
unsafe fn load<W: Words>(records: *const Record, index: usize, is_active: W) -> Halves<W> {
    let [low, high] = if records.is_null() {
        [W::splat(0); 2]
    } else {
        // SAFETY: the caller's promise.
        unsafe { W::load(records.add(index).cast()) }
    };
    [low & is_active, high & is_active]
}

/// Copies the elements of some lanes, which have four or eight bytes. Other threads may own the rest.
///
/// # Safety
/// The source has an element for each lane, and the target for those.
#[inline(always)]
unsafe fn copy_where<W: Words>(to: *mut u8, from: *const u8, size: u64, lanes: u16) {
    let (to, from) = (to.cast::<u32>(), from.cast::<u32>());
    // Each bit twice.
    let spread = [(8, 0x00ff_00ff), (4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)];
    let doubled =
        || 3 * spread.iter().fold(u32::from(lanes), |bits, (by, kept)| (bits | bits << by) & kept);
    // SAFETY: the caller's promise.
    unsafe {
        match (size, lanes) {
            (4, u16::MAX) => W::read(from).write(to),
            (4, _) => W::read(from).write_where(to, lanes.into()),
            (_, u16::MAX) => to.cast::<u8>().copy_from_nonoverlapping(from.cast(), 8 * LANES),
            _ => {
                W::read(from).write_where(to, doubled());
                W::read(from.add(LANES)).write_where(to.wrapping_add(LANES), doubled() >> LANES);
            }
        }
    }
}
