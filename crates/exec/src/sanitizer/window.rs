//! The short way to check an access: chunk after chunk of one site stays in one allocation or local
//! variable, and all that follows from that is worked out once.
//!
//! The vectors here have a word for each lane of a chunk. On a host without any they have one, and
//! nothing takes this way.

use zemock_ir::Space;
use zemock_ir::vcode::SiteKind;
use zemock_jit::IndexType;
use zemock_shadow::race::{AccessKind, ChunkComparer, Elements, RaceShadow};
use zemock_shadow::words::Words;

use super::Sanitizer;
use super::chunk::{ChunkAccess, Pattern};
use super::memory::{Bytes, Object};
use crate::lanes::{Chunk, LANES, bits, each_lane};

/// The lanes of an [`Addresses`] are no further than this from the first, either way.
const REACH_BITS: u32 = 29;

/// Calls a generic function with the vectors of the instruction set `ISA`.
macro_rules! with_words {
    ($words:ident => $call:expr) => {{
        use zemock_shadow::words::{Eight, One, Pair, Sixteen};
        if const { matches!(ISA, $crate::lanes::Isa::Avx512) } {
            type $words = Sixteen;
            $call
        } else if const { matches!(ISA, $crate::lanes::Isa::Avx2) } {
            type $words = Pair<Eight>;
            $call
        } else {
            type $words = One;
            $call
        }
    }};
}
pub(super) use with_words;

/// Where the lanes of a chunk reach: each at `base + index * scale`.
#[derive(Clone, Copy)]
pub struct Indexed {
    pub base: u64,
    pub index: IndexType,
    /// One for each lane, unless the lane's number is its index.
    pub indexes: *const u8,
    pub scale: u64,
}

impl Indexed {
    /// # Safety
    /// There is an index for each lane of a chunk.
    #[inline(always)]
    pub unsafe fn index(self, lane: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.index {
                IndexType::Lane => lane as u64,
                IndexType::Signed32 => self.indexes.cast::<i32>().add(lane).read() as u64,
                IndexType::Unsigned32 => self.indexes.cast::<u32>().add(lane).read().into(),
                IndexType::Wide => self.indexes.cast::<u64>().add(lane).read(),
            }
        }
    }

    /// # Safety
    /// As for [`Self::index`].
    #[inline(always)]
    pub unsafe fn address(self, lane: usize) -> u64 {
        // SAFETY: the caller's promise.
        self.base.wrapping_add(unsafe { self.index(lane) }.wrapping_mul(self.scale))
    }

    /// # Safety
    /// As for [`Self::index`].
    #[inline(always)]
    pub unsafe fn all(self) -> Chunk<u64> {
        // SAFETY: the caller's promise.
        each_lane(|lane| unsafe { self.address(lane) })
    }

    /// None if the active lanes are too far apart, or are sure to have one address. Their elements have `size` bytes.
    ///
    /// # Safety
    /// As for [`Self::index`].
    #[inline(always)]
    pub unsafe fn addresses<W: Words>(self, mask: u16, size: u64) -> Option<Addresses<W>> {
        if W::COUNT != LANES || self.scale == 0 {
            return None;
        } else if self.index == IndexType::Lane && self.scale == size {
            return Some(Addresses { origin: self.base, distances: None });
        }
        // Indexes count from somewhat below the first, on the same side of where they wrap.
        let (first, scale_bits) =
            (mask.trailing_zeros() as usize % LANES, (self.scale | 1).ilog2());
        let reach = 1u32 << REACH_BITS.checked_sub(scale_bits)?;
        let flip = u32::from(self.index == IndexType::Signed32) << 31;
        // SAFETY: the caller's promise.
        let (own, [low, high]) = unsafe {
            let own = self.index(first);
            let same = W::splat((own >> 32) as u32);
            (
                own,
                match self.index {
                    IndexType::Lane => [W::indexes(), same],
                    IndexType::Wide => W::load(self.indexes.cast()),
                    _ => [W::read(self.indexes.cast()), same],
                },
            )
        };
        let (is_same_high, start) = (high.equals(W::splat((own >> 32) as u32)), own as u32 ^ flip);
        let follows =
            (low - W::indexes()).equals(W::splat((own as u32).wrapping_sub(first as u32)));
        if self.scale == size
            && u32::from(mask) & !(follows & is_same_high).signs() == 0
            && start < !(LANES as u32)
        {
            let origin = self.base.wrapping_add(own.wrapping_sub(first as u64).wrapping_mul(size));
            return Some(Addresses { origin, distances: None });
        }
        let anchor = start.saturating_sub(reach).min(!(2 * reach - 1)) ^ flip;
        let (steps, own_step) = (low - W::splat(anchor), (own as u32).wrapping_sub(anchor));
        let is_near = steps.at_most(2 * reach - 1) & is_same_high.signs();
        if u32::from(mask) & !is_near != 0 {
            return None;
        }
        let origin =
            self.base.wrapping_add(own.wrapping_sub(own_step.into()).wrapping_mul(self.scale));
        let distances = steps * W::splat(self.scale as u32);
        let start = (u64::from(own_step) * self.scale).wrapping_sub(first as u64 * size);
        let neighbours = W::splat(start as u32) + W::indexes() * W::splat(size as u32);
        Some(match u32::from(mask) & !distances.equals(neighbours).signs() {
            0 => Addresses { origin: origin.wrapping_add(start), distances: None },
            _ => Addresses { origin, distances: Some(distances) },
        })
    }
}

/// Those of a chunk's lanes, as in [`Elements`].
#[derive(Clone, Copy)]
pub struct Addresses<W> {
    pub origin: u64,
    pub distances: Option<W>,
}

impl<W: Words> Addresses<W> {
    /// Whether each active lane is at one of so many addresses from `start`, and has none of `low_bits`.
    #[inline(always)]
    pub fn are_within(self, mask: u16, size: u64, [start, count]: [u64; 2], low_bits: u64) -> bool {
        let offset = self.origin.wrapping_sub(start);
        let Some(distances) = self.distances else {
            let [first, last] = [mask.trailing_zeros(), (mask | 1).ilog2()];
            let holds = |lane: u32| offset.wrapping_add(u64::from(lane) * size) < count;
            return holds(first) & holds(last) & ((self.origin | size) & low_bits == 0);
        };
        // No allocation is so large that these overflow.
        let least = (offset.wrapping_neg() as i64).clamp(-1 << 62, 1 << 62);
        let (least, most) = (least.max(0), (least + count as i64 - 1).min(i32::MAX.into()));
        let is_inside = (distances - W::splat(least as u32)).at_most((most - least) as u32);
        let excess = (distances + W::splat(self.origin as u32)) & W::splat(low_bits as u32);
        least <= most && u32::from(mask) & !(is_inside & excess.equals(W::splat(0)).signs()) == 0
    }
}

/// An object that a site reaches, and what its accesses there need.
struct Window<'m> {
    site: usize,
    size: u64,
    /// The first address at which an element fits, and how many there are.
    addresses: [u64; 2],
    low_bits: u64,
    is_recorded: bool,
    is_wholly_defined: bool,
    racing: Option<Racing<'m>>,
}

impl Window<'_> {
    /// Must precede any check that takes the long way.
    #[inline(always)]
    fn leave(&mut self) {
        self.racing.iter_mut().for_each(|it| it.comparer.forget_page());
    }
}

struct Racing<'m> {
    comparer: ChunkComparer<'m>,
    is_local: bool,
    /// From an address to its offset in the shadow, for the batch's first group.
    to_offset: u64,
}

impl<'m> Sanitizer<'_, 'm> {
    /// Checks the accesses of some chunks at a site, and calls `look_at_values` with each whose bytes
    /// may not all be defined, or with all if it `always_looks`. `chunk_of` gives a chunk's mask,
    /// its addresses and its [`ChunkAccess::data`].
    ///
    /// # Safety
    /// Each has an index for all its lanes, and any data likewise.
    #[inline(always)]
    pub unsafe fn check_chunks<W: Words>(
        &mut self,
        (site, size): (usize, u64),
        chunks: u64,
        chunk_of: impl Fn(usize) -> (u16, Indexed, *const u8),
        always_looks: bool,
        mut look_at_values: impl FnMut(&mut Self, &ChunkAccess),
    ) {
        let Some(first) = bits(chunks).next() else { return };
        let (mask, indexed, data) = chunk_of(first);
        let lane = mask.trailing_zeros() as usize % LANES;
        // SAFETY: the caller's promise.
        unsafe {
            let mut window = self.window(
                site,
                first * LANES + lane,
                indexed.address(lane),
                size,
                !data.is_null(),
            );
            let always_looks =
                always_looks || window.as_ref().is_some_and(|it| !it.is_wholly_defined);
            for chunk in bits(chunks) {
                let ((mask, indexed, data), mut left) = (chunk_of(chunk), None);
                if let Some(window) = &mut window
                    && let Some(addresses) = indexed.addresses::<W>(mask, size)
                {
                    left = self.check_in_window(window, (chunk, mask), addresses, data);
                }
                if left == Some(0) && !always_looks {
                    continue;
                } else if left != Some(0) {
                    window.iter_mut().for_each(Window::leave);
                }
                W::out_of_line(
                    #[inline(always)]
                    || {
                        let addresses = &mut [0; LANES];
                        let pattern = match (indexed.index, indexed.scale) {
                            (IndexType::Lane, 0) => Pattern::Same(indexed.base),
                            (IndexType::Lane, scale) if scale == size => {
                                Pattern::Neighbours(indexed.base)
                            }
                            _ => {
                                *addresses = indexed.all();
                                Pattern::of(addresses, mask, size)
                            }
                        };
                        let access = ChunkAccess { site, chunk, mask, pattern, size, data };
                        if left.is_none() {
                            self.check_alignments(&access);
                        }
                        if left != Some(0) {
                            self.check_chunk(&ChunkAccess { mask: left.unwrap_or(mask), ..access });
                        }
                        if left.is_none() || always_looks {
                            look_at_values(self, &access);
                        }
                    },
                );
            }
        }
    }

    /// For elements of `size` bytes around the one that a lane reaches. None if they have no short way.
    /// Without data, a store that can race has none.
    #[inline(always)]
    fn window(
        &mut self,
        site: usize,
        lane: usize,
        address: u64,
        size: u64,
        has_data: bool,
    ) -> Option<Window<'m>> {
        let bytes @ Bytes { object, .. } = self.find(site, lane, address, size)?;
        let (start, length) = match object {
            Object::Allocation(target) => (target.region.start().0, target.region.size()),
            Object::Variable(Space::Local, mapping) => (mapping.start, mapping.size),
            Object::Variable(Space::Private, _) => return None,
        };
        let (is_local, mut racing) = (matches!(object, Object::Variable(..)), None);
        if let Some(kind) = self.racing_kind(site, object) {
            if kind == AccessKind::Write && !has_data || !self.is_one_team() {
                return None;
            }
            let first = Bytes { lane: 0, ..bytes };
            let (offset, shadow) = (self.offset(first), std::ptr::from_ref(self.races_of(object)?));
            // SAFETY: a batch keeps the shadow of its local memory for the whole launch.
            let (shadow, memory): (&RaceShadow, _) =
                (unsafe { &*shadow }, self.host(first).wrapping_sub(offset as usize));
            let comparer = ChunkComparer::new(shadow, kind, size, memory)?;
            racing = Some(Racing { comparer, is_local, to_offset: offset.wrapping_sub(address) });
            self.batch.has_records = true;
        }
        Some(Window {
            site,
            size,
            addresses: [start, length - size + 1],
            low_bits: self.tables.sites[site].align.bytes() - 1,
            is_recorded: !is_local
                && matches!(self.plan.layout.sites[site].kind, SiteKind::Plain(_)),
            is_wholly_defined: self.is_wholly_defined(object),
            racing,
        })
    }

    /// Does what [`Self::check_chunk`] would, for aligned elements. Returns the lanes that are left for
    /// that, or none if some are outside the window.
    ///
    /// # Safety
    /// A store that can race has data for each lane.
    #[inline(always)]
    unsafe fn check_in_window<W: Words>(
        &mut self,
        window: &mut Window,
        (chunk, lanes): (usize, u16),
        addresses: Addresses<W>,
        data: *const u8,
    ) -> Option<u16> {
        let Window { site, size, .. } = *window;
        if !addresses.are_within(lanes, size, window.addresses, window.low_bits) {
            return None;
        } else if window.is_recorded {
            self.record_chunk(site, addresses, lanes, size);
        }
        let Some(Racing { comparer, is_local, to_offset }) = &mut window.racing else {
            return Some(0);
        };
        let own = if *is_local {
            self.machine.context.locals[chunk % crate::lanes::MAX_CHUNKS]
        } else {
            0
        };
        let (origin, distances) =
            (addresses.origin.wrapping_add(*to_offset).wrapping_add(own), addresses.distances);
        let who = self.accessor(site, chunk * LANES, *is_local);
        // SAFETY: the window holds the elements, and the caller vouches for the data.
        Some(unsafe { comparer.compare(&who, Elements { origin, distances, lanes, data }) })
    }

    #[inline(always)]
    pub fn record_chunk<W: Words>(
        &mut self,
        site: usize,
        addresses: Addresses<W>,
        lanes: u16,
        size: u64,
    ) {
        let (Some(recorder), first) = (&mut self.machine.recorder, lanes.trailing_zeros()) else {
            return;
        };
        let (origin, count) = (addresses.origin, (u32::from(lanes) >> first).trailing_ones());
        if addresses.distances.is_none() && count == lanes.count_ones() {
            let start = origin.wrapping_add(u64::from(first) * size);
            return recorder.record(self.plan, site, start, u64::from(count) * size);
        }
        let mut each = [0; LANES];
        let distances = addresses.distances.unwrap_or(W::indexes() * W::splat(size as u32));
        // SAFETY: there is room for a chunk.
        unsafe { distances.write(each.as_mut_ptr()) };
        let all = bits(lanes).map(|lane| origin.wrapping_add(each[lane % LANES].into()));
        W::out_of_line(
            #[inline(always)]
            || recorder.record_each(self.plan, site, all, size),
        );
    }
}
