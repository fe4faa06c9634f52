//! What orders the accesses of two work-items: barriers, and atomics with their fences.
//!
//! A batch has a clock, which each barrier and each release advances. A barrier moves its team's
//! horizon up to the present. Sub-groups meet so often, and at such different times, that each runs
//! ahead of the clock on its own until the next tick. A release publishes the time up to which a
//! work-item, and those whom barriers have ordered before it, are done.
//!
//! An access is taken to follow another if that has been released, and its own work-item has
//! acquired, both in a scope that has the two. They need not have met on the same atomic. That
//! keeps the cost constant, and errs towards hiding a race.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use zemock_ir::vcode::{MemoryOrder, Reach};

use super::record::{ITEM_MASK, LAST_TIME, MAX_LINES};
use super::{AccessKind, Accessor, Conflict, Distance};
use crate::words::{One, Words};

/// Whatever depends on the scope is kept twice: for the work-group, and for the launch.
const SCOPES: usize = 2;

fn scopes(reach: Reach) -> Range<usize> {
    0..if reach == Reach::Launch { SCOPES } else { 1 }
}

/// How the lanes of a launch fall into batches, work-groups and sub-groups.
#[derive(Clone, Copy, Default)]
pub struct Teams {
    pub batch: u32,
    /// Zero if the kernel cannot synchronise, and so groups do not matter.
    pub group: u32,
    /// A power of two.
    pub sub_group: u32,
}

/// What the batches of a launch have released, by their first lanes.
#[derive(Default)]
pub struct Releases(RwLock<FxHashMap<u32, Arc<Released>>>);

/// By scope: the times before which accesses have been released.
struct Released {
    lanes: Box<[[AtomicU32; SCOPES]]>,
    groups: Box<[[AtomicU32; SCOPES]]>,
}

#[derive(Clone, Copy, Default)]
struct GroupHorizons {
    reads: u32,
    local_writes: u32,
    global_writes: u32,
    /// One of its work-items has acquired from other groups, and released since.
    passes_on: bool,
}

/// What one work-item has done with atomics and fences.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// By scope: the time of its last release fence, which its next atomic write makes good.
    fenced: [u32; SCOPES],
    /// It has read an atomic, which its next acquire fence makes good.
    has_observed: bool,
    has_acquired: [bool; SCOPES],
}

impl Progress {
    fn join(self, other: Self) -> Self {
        Self {
            fenced: std::array::from_fn(|scope| self.fenced[scope].max(other.fenced[scope])),
            has_observed: self.has_observed || other.has_observed,
            has_acquired: std::array::from_fn(|it| self.has_acquired[it] || other.has_acquired[it]),
        }
    }
}

/// The order within one batch. Lanes and groups are counted from its first.
#[derive(Default)]
pub struct Clocks {
    teams: Teams,
    /// The number of its first lane in the launch.
    first: u32,
    now: u32,
    /// The latest time that a sub-group has come to.
    latest: u32,
    groups: Vec<GroupHorizons>,
    /// By the first lane of each. It is empty until a sub-group has a barrier.
    sub_group_horizons: Vec<u32>,
    /// By lane. It is empty in a kernel that has no use for it.
    progress: Vec<Progress>,
    /// Whether any lane's progress is more than the default.
    has_progressed: bool,
    released: Option<Arc<Released>>,
}

impl Clocks {
    /// Starts a batch. Without `has_handovers`, its atomics and fences order nothing.
    pub fn start(&mut self, teams: Teams, first: u64, has_handovers: bool) {
        (self.teams, self.first, self.now, self.latest) = (teams, first as u32, 0, 0);
        self.groups.clear();
        self.groups.resize(
            (teams.batch / teams.group.max(1)).clamp(1, 64) as usize,
            GroupHorizons::default(),
        );
        self.sub_group_horizons.clear();
        self.progress.clear();
        self.progress
            .resize(if has_handovers { teams.batch as usize } else { 0 }, Progress::default());
        (self.has_progressed, self.released) = (false, None);
    }

    /// A lane of a group, as it makes an access at one of the kernel's lines.
    #[inline(always)]
    pub fn accessor(&self, group: usize, lane: usize, is_local: bool, line: u32) -> Accessor {
        let horizons = self.groups[group];
        let sub_group_horizon =
            self.sub_group_horizons.get(self.sub_group_of(group, lane).start).map_or(0, |&it| it);
        Accessor {
            item: self.first.wrapping_add(lane as u32),
            group_start: self.first.wrapping_add(group as u32 * self.teams.group),
            group_size: self.teams.group,
            sub_group_size: self.teams.sub_group,
            now: self.now.max(sub_group_horizon).min(LAST_TIME),
            sub_group_horizon: sub_group_horizon.max(horizons.reads),
            read_horizon: horizons.reads,
            write_horizon: if is_local { horizons.local_writes } else { horizons.global_writes },
            is_local,
            line: if line < MAX_LINES { line } else { 0 },
            has_narrow_scope: false,
        }
    }

    #[inline(always)]
    fn group_of(&self, group: usize) -> Range<usize> {
        let size = self.teams.group as usize;
        group * size..(group + 1) * size
    }

    #[inline(always)]
    fn sub_group_of(&self, group: usize, lane: usize) -> Range<usize> {
        let (Range { start, end }, size) = (self.group_of(group), self.teams.sub_group as usize);
        let first = lane - ((lane - start) & (size - 1));
        first..end.min(first + size)
    }

    /// Ends the present time, for the barriers and releases that are about to be told.
    pub fn tick(&mut self) {
        self.now = LAST_TIME.min(self.now.max(self.latest) + 1);
    }

    /// The time before which all accesses so far lie.
    fn horizon(&self) -> u32 {
        if self.now == LAST_TIME { LAST_TIME + 1 } else { self.now }
    }

    pub fn group_barrier(&mut self, group: usize, order: MemoryOrder) {
        let (horizon, lanes) = (self.horizon(), self.group_of(group));
        let horizons = &mut self.groups[group];
        horizons.reads = horizon;
        if order.reach >= Reach::Group && order.covers_local {
            horizons.local_writes = horizon;
        }
        if order.reach >= Reach::Group && order.covers_global {
            horizons.global_writes = horizon;
        }
        self.share_progress(lanes.clone());
        if order.reach == Reach::Launch {
            lanes.for_each(|lane| self.fence(lane, order));
        }
    }

    /// A barrier of the sub-group that has this lane. Returns the lanes of that sub-group. It needs a
    /// tick before it only if the batch has handovers.
    #[inline]
    pub fn sub_group_barrier(&mut self, group: usize, lane: usize) -> Range<usize> {
        let lanes = self.sub_group_of(group, lane);
        self.sub_group_horizons.resize(self.teams.batch as usize, 0);
        self.sub_group_horizons[lanes.start] = match self.progress.is_empty() {
            true => self.sub_group_horizons[lanes.start].max(self.now).min(LAST_TIME) + 1,
            false => self.horizon(),
        };
        self.latest = self.latest.max(self.sub_group_horizons[lanes.start]);
        self.share_progress(lanes.clone());
        lanes
    }

    fn share_progress(&mut self, lanes: Range<usize>) {
        if let Some(team) = self.progress.get_mut(lanes).filter(|_| self.has_progressed) {
            team.fill(team.iter().copied().fold(Progress::default(), Progress::join));
        }
    }

    pub fn fence(&mut self, lane: usize, order: MemoryOrder) {
        let horizon = self.horizon();
        let Some(progress) = self.progress.get_mut(lane) else { return };
        self.has_progressed = true;
        for scope in scopes(order.reach) {
            if order.releases {
                progress.fenced[scope] = horizon;
            }
            progress.has_acquired[scope] |= order.acquires && progress.has_observed;
        }
        let group = self.groups.get(lane / self.teams.group.max(1) as usize);
        progress.has_acquired[1] |=
            order.acquires && progress.has_observed && group.is_some_and(|it| it.passes_on);
    }

    /// An atomic or volatile access reads.
    pub fn observe(&mut self, lane: usize, order: MemoryOrder) {
        if let Some(progress) = self.progress.get_mut(lane) {
            progress.has_observed = true;
            self.fence(lane, MemoryOrder { releases: false, ..order });
        }
    }

    /// An atomic or volatile access is about to write.
    pub fn publish(&mut self, group: usize, lane: usize, order: MemoryOrder, all: &Releases) {
        self.fence(lane, MemoryOrder { acquires: false, ..order });
        let Some(&Progress { fenced, has_acquired, .. }) =
            self.progress.get(lane).filter(|it| it.fenced[0] > 0)
        else {
            return;
        };
        self.groups[group].passes_on |= has_acquired[1];
        // What it has acquired may have come from anyone in its group.
        let group_horizon = if has_acquired[0] { u32::MAX } else { self.groups[group].reads };
        let team = self.sub_group_of(group, lane);
        let team_horizon = self.sub_group_horizons.get(team.start).copied().unwrap_or(0);
        let released = self.released.get_or_insert_with(|| {
            let [lanes, groups] =
                [self.teams.batch as usize, self.groups.len()].map(bytemuck::zeroed_slice_box);
            let released = Arc::new(Released { lanes, groups });
            all.0.write().insert(self.first & ITEM_MASK, released.clone());
            released
        });
        let raise = |time: &AtomicU32, to: u32| {
            if time.load(SeqCst) < to {
                time.store(to, SeqCst);
            }
        };
        for (scope, fenced) in fenced.into_iter().enumerate() {
            raise(&released.lanes[lane][scope], fenced);
            raise(&released.groups[group][scope], fenced.min(group_horizon));
            if team_horizon > group_horizon {
                team.clone()
                    .for_each(|it| raise(&released.lanes[it][scope], fenced.min(team_horizon)));
            }
        }
    }

    /// The lane in this batch of a conflict's later access.
    pub fn lane_of(&self, conflict: &Conflict) -> usize {
        conflict.item.wrapping_sub(self.first) as usize
    }

    /// Whether a release and an acquire order a conflict, whose later access is of this kind.
    pub fn hands_over(
        &self,
        who: &Accessor,
        kind: AccessKind,
        conflict: &Conflict,
        all: &Releases,
    ) -> bool {
        let Some(progress) = self.progress.get(self.lane_of(conflict)) else { return false };
        let earlier = conflict.earlier;
        let distance = match conflict.is_direct {
            true => who.distance(One::splat(conflict.item), One::splat(earlier.item())).0,
            false => earlier.others() as u32,
        };
        let scope = usize::from(distance == Distance::Launch as u32);
        if who.has_narrow_scope && earlier.kind().is_atomic() {
            return progress.has_acquired[scope];
        }
        // For a critical section, OpenMP takes a lock for a whole sub-group, whose lanes then take turns.
        if distance <= Distance::SubGroup as u32 && progress.has_acquired[0] {
            return true;
        }
        // An atomic or volatile access goes past any cache, and so needs no fence before it.
        // The last to arrive at a counter knows that the others are done with it, and may reset it.
        let resets = kind == AccessKind::Write && earlier.kind().is_atomic();
        if !(progress.has_acquired[scope] || (kind.is_atomic() || resets) && progress.has_observed)
        {
            return false;
        }
        // Nothing is known of the others who shared a record, nor of lanes whose numbers have wrapped.
        if earlier.kind().is_atomic() || !conflict.is_direct || self.first > ITEM_MASK {
            return true;
        }
        let lane = earlier.item() % self.teams.batch;
        let all = all.0.read();
        all.get(&(earlier.item() - lane)).is_some_and(|released| {
            let group = lane / self.teams.group.max(1);
            let times = [released.lanes.get(lane as usize), released.groups.get(group as usize)];
            times.into_iter().flatten().any(|time| earlier.time() < time[scope].load(SeqCst))
        })
    }
}
