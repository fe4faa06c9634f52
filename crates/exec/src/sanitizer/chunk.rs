//! Checks any access of a chunk, whichever tier makes it: records it, compares it with those of other
//! work-items, and looks at whether its bytes are defined. [`super::window`] has a shorter way for most.

use std::ptr::null;

use zemock_ir::Space;
use zemock_ir::vcode::SiteKind;
use zemock_shadow::race::AccessKind;

use super::Sanitizer;
use super::memory::{Bytes, Object};
use crate::Contents;
use crate::lanes::{Chunk, LANES, bits, each_lane, nonzero_lanes};
use crate::machine::checks::Target;

/// How the addresses of a chunk's active lanes lie.
#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    Same(u64),
    /// Each element follows that of the lane before. The address is the first lane's, active or not.
    Neighbours(u64),
    Scattered(&'a Chunk<u64>),
}

impl<'a> Pattern<'a> {
    #[inline(always)]
    pub fn of(addresses: &'a Chunk<u64>, mask: u16, size: u64) -> Self {
        let first = mask.trailing_zeros() as usize % LANES;
        let start = addresses[first].wrapping_sub(first as u64 * size);
        if all_lanes(mask, |lane| addresses[lane] == start.wrapping_add(lane as u64 * size)) {
            Self::Neighbours(start)
        } else if all_lanes(mask, |lane| addresses[lane] == addresses[first]) {
            Self::Same(addresses[first])
        } else {
            Self::Scattered(addresses)
        }
    }
}

/// A load, a store or an atomic by some lanes of a chunk.
#[derive(Clone, Copy)]
pub struct ChunkAccess<'a> {
    pub site: usize,
    pub chunk: usize,
    pub mask: u16,
    pub pattern: Pattern<'a>,
    /// That of each lane's element.
    pub size: u64,
    /// What the chunk's first lane is about to store. It is null for all but a store, and if that has
    /// been made already.
    pub data: *const u8,
}

impl ChunkAccess<'_> {
    /// Lanes are counted from the chunk's first.
    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        match self.pattern {
            Pattern::Same(address) => address,
            Pattern::Neighbours(start) => start.wrapping_add(lane as u64 * self.size),
            Pattern::Scattered(addresses) => addresses[lane % LANES],
        }
    }

    /// Enough of the active lanes to reach all its bytes.
    #[inline(always)]
    fn distinct_lanes(&self) -> u16 {
        if matches!(self.pattern, Pattern::Same(_)) {
            self.mask & self.mask.wrapping_neg()
        } else {
            self.mask
        }
    }

    #[inline(always)]
    fn data_of(&self, lane: usize) -> *const u8 {
        if self.data.is_null() { null() } else { self.data.wrapping_add(lane * self.size as usize) }
    }

    /// The bytes that some lanes reach in an object, with those of neighbours together.
    #[inline(always)]
    fn pieces<'m>(&self, object: Object<'m>, mask: u16) -> impl Iterator<Item = Bytes<'m>> {
        let (mut left, joins) = (u32::from(mask), matches!(self.pattern, Pattern::Neighbours(_)));
        std::iter::from_fn(move || {
            let first = bits(left).next()?;
            let count = if joins { (left >> first).trailing_ones() } else { 1 };
            left &= u32::MAX << (first as u32 + count);
            let (site, lane, size) =
                (self.site, self.chunk * LANES + first, self.size * u64::from(count));
            Some(Bytes { site, lane, object, address: self.address(first), size })
        })
    }
}

/// Whether `test` holds for all the lanes of a mask.
#[inline(always)]
pub fn all_lanes(mask: u16, test: impl Fn(usize) -> bool) -> bool {
    nonzero_lanes(each_lane(|lane| u8::from(!test(lane)))) & mask == 0
}

impl<'m> Sanitizer<'_, 'm> {
    /// Records an access, and compares it with those of other work-items.
    ///
    /// # Safety
    /// The data is null, or has an element for each lane.
    #[inline(never)]
    pub unsafe fn check_chunk(&mut self, access: &ChunkAccess) {
        let Some(object) = self.find_all(access) else {
            for lane in bits(access.mask) {
                let Some(bytes) = self.find_lane(access, lane) else { continue };
                self.record(bytes);
                // SAFETY: the caller vouches for the data.
                unsafe { self.compare_one(bytes, access.data_of(lane)) };
            }
            return;
        };
        access.pieces(object, access.distinct_lanes()).for_each(|bytes| self.record(bytes));
        if let Some(kind) = self.racing_kind(access.site, object) {
            // SAFETY: the object holds all the elements, and the caller vouches for the data.
            unsafe { self.compare_pieces(access, kind, object) };
        }
    }

    /// Returns whether all the bytes that an access reaches are defined, as they are once it `defines` them.
    #[inline(never)]
    pub fn check_values(&mut self, access: &ChunkAccess, defines: bool) -> bool {
        let mut is_defined = true;
        let mut check = |this: &mut Self, bytes| match defines {
            true => this.define(bytes),
            false => is_defined &= this.is_defined(bytes),
        };
        match self.find_all(access) {
            Some(object) if self.is_wholly_defined(object) => {}
            Some(object) => {
                access.pieces(object, access.distinct_lanes()).for_each(|it| check(self, it))
            }
            None => {
                for lane in bits(access.mask) {
                    self.find_lane(access, lane).into_iter().for_each(|it| check(self, it));
                }
            }
        }
        is_defined
    }

    #[inline(always)]
    pub fn find_lane(&mut self, access: &ChunkAccess, lane: usize) -> Option<Bytes<'m>> {
        self.find(access.site, access.chunk * LANES + lane, access.address(lane), access.size)
    }

    /// The object that holds all the elements, if it is the same for each lane.
    #[inline(always)]
    fn find_all(&mut self, access: &ChunkAccess) -> Option<Object<'m>> {
        let (first, size) = (access.mask.trailing_zeros() as usize % LANES, access.size);
        let object = self.find_lane(access, first)?.object;
        let (start, last) = match object {
            Object::Allocation(target) => (target.region.start().0, target.region.size() - size),
            Object::Variable(Space::Local, mapping) => (mapping.start, mapping.size - size),
            Object::Variable(Space::Private, _) => return None,
        };
        let holds = |address: u64| address.wrapping_sub(start) <= last;
        let holds_all = match access.pattern {
            Pattern::Scattered(addresses) => all_lanes(access.mask, |lane| holds(addresses[lane])),
            _ => holds(access.address((access.mask | 1).ilog2() as usize)),
        };
        holds_all.then_some(object)
    }

    /// Whether the lanes of a chunk share a sub-group, or need none.
    #[inline(always)]
    pub fn is_one_team(&self) -> bool {
        !self.plan.layout.is_cooperative
            || !(2..LANES as u32).contains(&self.plan.launch.sub_group_size)
    }

    #[inline(always)]
    unsafe fn compare_pieces(
        &mut self,
        access: &ChunkAccess,
        kind: AccessKind,
        object: Object<'m>,
    ) {
        let mut mask = access.mask;
        match (access.pattern, object) {
            // Whatever races with one of these races with the first or with the last.
            (Pattern::Same(_), _) if matches!(kind, AccessKind::Read | AccessKind::AtomicRead) => {
                mask = mask & mask.wrapping_neg() | 1 << (mask | 1).ilog2();
            }
            // Scattered accesses miss the cache, and here many do so at once.
            (Pattern::Scattered(addresses), Object::Allocation(target)) => {
                let offsets = bits(mask).map(|it| addresses[it % LANES] - target.region.start().0);
                offsets.for_each(|offset| target.races().prefetch(offset));
            }
            _ => {}
        }
        let teams = if self.is_one_team() { 1 } else { LANES };
        for team in (0..teams).map(|it| if teams == 1 { mask } else { mask & 1 << it }) {
            for bytes in access.pieces(object, team) {
                // SAFETY: the caller vouches for the data.
                unsafe {
                    self.compare(bytes, Some(access.size), access.data_of(bytes.lane % LANES))
                };
            }
        }
    }

    /// Whether that is known without a look at the shadow of its bytes.
    #[inline(always)]
    pub fn is_wholly_defined(&self, object: Object) -> bool {
        match object {
            Object::Allocation(Target { contents: Contents::Tracked(all), .. }) => all.is_defined(),
            Object::Allocation(_) => true,
            Object::Variable(space, _) => space == Space::Local && self.is_local_memory_defined(),
        }
    }

    #[inline(always)]
    pub fn is_local_memory_defined(&self) -> bool {
        let context = &self.machine.context;
        self.batch.defined_local_bytes >= context.private.addr() - context.local.addr()
    }

    /// The allocation that a site last reached, if an access there needs no more than to be recorded.
    #[inline(always)]
    pub fn settled_target(&self, site: usize) -> Option<&Target> {
        let is_settled =
            |object| self.is_wholly_defined(object) && self.racing_kind(site, object).is_none();
        let is_plain = matches!(self.plan.layout.sites[site].kind, SiteKind::Plain(_));
        self.batch.sites[site]
            .target
            .as_deref()
            .filter(|&it| is_plain && is_settled(Object::Allocation(it)))
    }

    /// Holds each active lane to the alignment of its site.
    #[inline(always)]
    pub fn check_alignments(&mut self, access: &ChunkAccess) {
        let low_bits = self.tables.sites[access.site].align.bytes() - 1;
        let lanes = match access.pattern {
            Pattern::Neighbours(start) if (start | access.size) & low_bits == 0 => 0,
            _ => access.distinct_lanes(),
        };
        if let Some(lane) = bits(lanes).find(|&lane| access.address(lane) & low_bits != 0) {
            self.check_alignment(access.site, access.chunk * LANES + lane, access.address(lane));
        }
    }
}
