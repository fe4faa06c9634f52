//! The record of an access, and its comparison with a later one.

use crate::words::{One, Words};

/// So many different source lines can be told apart.
pub const MAX_LINES: u32 = 1 << LINE_BITS;
/// The clock of a batch stops here, and all its accesses then count as ordered.
pub(super) const LAST_TIME: u32 = (1 << TIME_BITS) - 1;
pub(super) const ITEM_MASK: u32 = (1 << ITEM_BITS) - 1;

const ITEM_BITS: u32 = 29;
const TIME_BITS: u32 = 18;
const LINE_BITS: u32 = 12;
const OTHERS_SHIFT: u32 = TIME_BITS + LINE_BITS;

/// The values are bits of a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read = 1,
    /// These two include volatile accesses.
    AtomicRead = 2,
    AtomicWrite = 3,
    Write = 4,
    /// Several work-items have written one value, which each of them may read back.
    RepeatedWrite = 5,
}

impl AccessKind {
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicRead | Self::AtomicWrite)
    }

    /// The kinds that must not come unordered before this one, as a bit for each.
    #[inline(always)]
    pub fn rivals(self) -> u32 {
        let bit = |kind: Self| 1 << kind as u32;
        match self {
            Self::Read => bit(Self::Write) | bit(Self::RepeatedWrite) | bit(Self::AtomicWrite),
            Self::AtomicRead => bit(Self::Write),
            Self::AtomicWrite => bit(Self::Write) | bit(Self::RepeatedWrite) | bit(Self::Read),
            Self::Write | Self::RepeatedWrite => !1,
        }
    }
}

/// How far apart two work-items are: the smallest team that has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    Same = 0,
    SubGroup = 1,
    Group = 2,
    Launch = 3,
}

/// Who made an access, when, and where in the source.
///
/// Of many readers it keeps the last, and the [`Distance`] to the furthest other one whom nothing
/// ordered before that. This is enough to tell whether a later write is ordered after them all.
///
/// ```text
/// 63     62 61    50 49    32 31    29 28        0
/// | others |  line  |  time  |  kind  | work-item |
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Record(pub(super) u64);

impl Record {
    pub(super) const NONE: Self = Self(0);

    #[inline(always)]
    pub(super) fn halves(self) -> Halves<One> {
        [One::splat(self.0 as u32), One::splat((self.0 >> 32) as u32)]
    }

    #[inline(always)]
    pub(super) fn from_halves([low, high]: Halves<One>) -> Self {
        Self(u64::from(low.0) | u64::from(high.0) << 32)
    }

    /// The number of its lane in the launch.
    #[inline(always)]
    pub fn item(self) -> u32 {
        self.0 as u32 & ITEM_MASK
    }

    pub fn kind(self) -> AccessKind {
        use AccessKind::*;
        let all = [Read, AtomicRead, AtomicWrite, RepeatedWrite];
        all.into_iter().find(|&kind| kind as u32 == kinds(self.halves()).0).unwrap_or(Write)
    }

    #[inline(always)]
    pub(super) fn time(self) -> u32 {
        (self.0 >> 32) as u32 & LAST_TIME
    }

    pub fn line(self) -> u32 {
        (self.0 >> (32 + TIME_BITS)) as u32 % MAX_LINES
    }

    /// How far from its work-item another was that made the same kind of access.
    pub fn others(self) -> Distance {
        use Distance::*;
        [Same, SubGroup, Group, Launch][others(self.halves()).0 as usize]
    }

    /// The same, as if nobody had shared it.
    pub(super) fn alone(self) -> Self {
        Self(self.0 << 2 >> 2)
    }
}

/// A work-item as it makes an access. All of this but `item` holds for its whole sub-group.
///
/// A *horizon* is the time before which barriers have ordered the accesses of a team.
#[derive(Clone, Copy)]
pub struct Accessor {
    pub(super) item: u32,
    /// The lanes of its work-group. There are none in a kernel that cannot synchronise.
    pub(super) group_start: u32,
    pub(super) group_size: u32,
    pub(super) sub_group_size: u32,
    pub(super) now: u32,
    pub(super) sub_group_horizon: u32,
    /// Any barrier of the group orders its reads. Writes need one that fences their memory.
    pub(super) read_horizon: u32,
    pub(super) write_horizon: u32,
    /// In local memory, the records of other groups are left over from earlier batches.
    pub(super) is_local: bool,
    pub(super) line: u32,
    /// Whether it makes an atomic whose scope leaves out other groups.
    pub has_narrow_scope: bool,
}

/// The low and the high halves of some records.
pub(super) type Halves<W> = [W; 2];

#[inline(always)]
fn kinds<W: Words>([low, _]: Halves<W>) -> W {
    low.shift_right(W::splat(ITEM_BITS))
}

#[inline(always)]
fn others<W: Words>([_, high]: Halves<W>) -> W {
    high.shift_right(W::splat(OTHERS_SHIFT))
}

/// Whether each work-item has made its record, and shares it with nobody. That is the usual case.
#[inline(always)]
fn are_own<W: Words>(items: W, records: Halves<W>) -> bool {
    !((items ^ records[0]) & W::splat(ITEM_MASK) | others(records)).any()
}

/// Each of these takes the numbers of some work-items of the sub-group, and a record for each.
impl Accessor {
    #[inline(always)]
    pub(super) fn record<W: Words>(&self, items: W, kind: AccessKind) -> Halves<W> {
        let low = items & W::splat(ITEM_MASK) | W::splat((kind as u32) << ITEM_BITS);
        [low, W::splat(self.now | self.line << TIME_BITS)]
    }

    /// The bits of a [`Distance`].
    #[inline(always)]
    pub(super) fn distance<W: Words>(&self, items: W, makers: W) -> W {
        let (start, mask) = (W::splat(self.group_start), W::splat(ITEM_MASK));
        let (own, other) = ((items - start) & mask, (makers - start) & mask);
        // A comparison that holds gives minus one.
        let in_group = W::splat(Distance::Group as u32)
            + (own ^ other).is_below(W::splat(self.sub_group_size));
        let apart = other
            .is_below(W::splat(self.group_size))
            .select(in_group, W::splat(Distance::Launch as u32));
        apart & !own.equals(other)
    }

    /// The distance to the furthest maker of a record whom no barrier orders before the work-item,
    /// or zero if there is none.
    #[inline(always)]
    fn unordered<W: Words>(&self, items: W, records @ [low, high]: Halves<W>) -> W {
        let direct = self.distance(items, low);
        let (distance, time) = (direct.greater(others(records)), high & W::splat(LAST_TIME));
        let (group, launch) = (W::splat(Distance::Group as u32), W::splat(Distance::Launch as u32));
        let is_read = kinds(records).is_below(W::splat(AccessKind::AtomicWrite as u32));
        let horizon = is_read.select(W::splat(self.read_horizon), W::splat(self.write_horizon));
        let is_ordered = distance.is_below(launch) & time.is_below(horizon)
            | distance.is_below(group) & time.is_below(W::splat(self.sub_group_horizon))
            | direct.equals(launch) & W::splat(u32::from(self.is_local).wrapping_neg());
        distance & !is_ordered
    }

    /// All ones where a record is plainly of no concern to any later access: it is empty, the work-item's
    /// own, or from before a barrier of its group. This is far shorter than [`Self::conflicts`].
    #[inline(always)]
    pub(super) fn is_past<W: Words>(&self, items: W, [low, high]: Halves<W>) -> W {
        let (mask, zero) = (W::splat(ITEM_MASK), W::splat(0));
        let is_own = ((items ^ low) & mask | others([low, high])).equals(zero);
        let is_in_group =
            ((low - W::splat(self.group_start)) & mask).is_below(W::splat(self.group_size));
        let is_ordered = (high & W::splat(LAST_TIME)).is_below(W::splat(self.write_horizon))
            & others([low, high]).is_below(W::splat(Distance::Launch as u32));
        let is_left_over = W::splat(u32::from(self.is_local).wrapping_neg());
        low.equals(zero) | is_own | is_in_group.select(is_ordered, is_left_over)
    }

    /// Whether an access of this kind races with any of the records, as far as barriers tell.
    #[inline(always)]
    pub(super) fn conflicts<W: Words>(
        &self,
        items: W,
        kind: AccessKind,
        records: Halves<W>,
    ) -> bool {
        let is_kind = |kind: AccessKind| kinds(records).equals(W::splat(kind as u32));
        let narrow = u32::from(self.has_narrow_scope) << AccessKind::AtomicWrite as u32;
        let is_rival = W::splat(kind.rivals() | narrow).shift_right(kinds(records)) & W::splat(1);
        if !is_rival.any() || are_own(items, records) {
            return false;
        }
        let mut distance = self.unordered(items, records) & (W::splat(0) - is_rival);
        if !distance.any() {
            return false;
        }
        if self.has_narrow_scope {
            let is_near = distance.is_below(W::splat(Distance::Launch as u32));
            distance = distance & !(is_kind(AccessKind::AtomicWrite) & is_near);
        } else if kind == AccessKind::Read {
            let is_outsider = others(records).is_below(self.distance(items, records[0]));
            distance = distance & (is_outsider | !is_kind(AccessKind::RepeatedWrite));
        }
        distance.any()
    }

    /// The record of a write that stores the same value as an unordered one.
    pub(super) fn repeat(&self, item: One, old: Record) -> Record {
        let [low, high] = self.record(item, AccessKind::RepeatedWrite);
        let others = self.unordered(item, old.halves());
        Record::from_halves([low, high | others.shift_left(One::splat(OTHERS_SHIFT))])
    }

    /// The records that a read or an atomic leaves in place of the old ones.
    #[inline(always)]
    pub(super) fn share<W: Words>(&self, items: W, kind: AccessKind, old: Halves<W>) -> Halves<W> {
        let [low, high] = self.record(items, kind);
        if !old[0].any() || kind != AccessKind::AtomicRead && are_own(items, old) {
            return [low, high];
        }
        let is_alike = kinds(old).equals(W::splat(kind as u32));
        let unordered = self.unordered(items, old) & is_alike;
        let high = high | unordered.shift_left(W::splat(OTHERS_SHIFT));
        // No barrier can order what other groups have done, so there is no more to learn. Nor is there in
        // local memory, until the next barrier, once several sub-groups have come.
        let furthest =
            W::splat(if self.is_local { Distance::Group } else { Distance::Launch } as u32);
        let mut is_kept = others(old).equals(furthest) & unordered.equals(furthest);
        // An atomic read has the fewest rivals.
        if kind == AccessKind::AtomicRead && !self.is_local {
            is_kept = is_kept | !is_alike & !old[0].equals(W::splat(0));
        }
        [is_kept.select(old[0], low), is_kept.select(old[1], high)]
    }
}
