//! What a launch with an observer does at each access: it looks for races, and notes the bytes.
//!
//! Machine code has lost much of what its source said. A thread's channels run in lockstep, so its
//! messages are all ordered. Atomics have no order or scope, so each counts as a release and an acquire
//! for the device. An uncached access may have been volatile, and counts as an atomic.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use zemock_exec::*;
use zemock_ir::vcode::{MemoryOrder, Reach};
use zemock_shadow::ByteSet;
use zemock_shadow::race::{self, Clocks, Conflict, RaceShadow, Releases, Teams};
use zemock_xe::isa::MAX_CHANNELS;

use super::Access;
use super::piece::Piece;
use crate::mapping::{Mapping, Owner};
use crate::plan::{Plan, ThreadId};

const CHANNELS: u32 = MAX_CHANNELS as u32;
const STRONGEST: MemoryOrder = MemoryOrder {
    reach: Reach::Launch,
    acquires: true,
    releases: true,
    covers_local: true,
    covers_global: true,
};

/// What a task tells of once for each site.
#[derive(Clone, Copy)]
pub enum Mistake {
    Overrun,
    BlockLayout,
    Race,
}

#[derive(Default)]
pub struct LaunchChecks {
    releases: Releases,
    /// By their starts.
    targets: Mutex<FxHashMap<u64, Arc<Target>>>,
}

/// An allocation that the launch has reached.
struct Target {
    start: Address,
    races: RaceShadow,
    definedness: Option<Arc<Definedness>>,
}

pub struct TaskChecks {
    launch: Arc<LaunchChecks>,
    sites: Vec<SiteChecks>,
}

#[derive(Default)]
struct SiteChecks {
    /// The one that it last reached.
    target: Option<Arc<Target>>,
    /// What it has read, and what it has written, with plain accesses.
    bytes: [Option<Box<ByteSet>>; 2],
    samples: Samples,
    /// For each allocation that it has synchronised through, a bit for each [`SyncAccess`].
    synchronised: FxHashMap<Address, u8>,
    /// A bit for each [`Mistake`].
    reported: u8,
}

/// To the search for races, each thread is a sub-group of 32 work-items.
pub struct GroupChecks {
    clocks: Clocks,
    local: RaceShadow,
}

impl GroupChecks {
    pub fn new(plan: &Plan) -> Self {
        Self { clocks: Clocks::default(), local: RaceShadow::new(plan.local_bytes) }
    }

    pub fn start(&mut self, plan: &Plan, group: u64) {
        let lanes = plan.group_threads * CHANNELS;
        let teams = Teams { batch: lanes, group: lanes, sub_group: CHANNELS };
        self.clocks.start(teams, group.wrapping_mul(lanes.into()), plan.kernel.code.synchronises);
    }

    /// One of the group's barriers is complete.
    pub fn barrier(&mut self) {
        self.clocks.tick();
        self.clocks.group_barrier(0, MemoryOrder { reach: Reach::Group, ..STRONGEST });
    }
}

impl TaskChecks {
    pub fn new(launch: Arc<LaunchChecks>, sites: usize) -> Self {
        Self { launch, sites: std::iter::repeat_with(SiteChecks::default).take(sites).collect() }
    }

    pub fn deliver(self, plan: &Plan) {
        let Some(observer) = &plan.launch.observer else { return };
        let code = &plan.kernel.code;
        let mut ranges = self.sites.into_iter().zip(&code.sites).flat_map(|(site, &address)| {
            let accessors = Some(Arc::new(Accessors::Samples(site.samples)));
            let sets =
                site.bytes.into_iter().zip([zemock_exec::Access::Read, zemock_exec::Access::Write]);
            sets.filter_map(|(set, access)| Some((set?, access))).flat_map(move |(set, access)| {
                let (source, accessors) = (Some(code.source(address)), accessors.clone());
                let range = move |(addresses, only)| AccessRange {
                    addresses,
                    only,
                    access,
                    source: source.clone(),
                    accessors: accessors.clone(),
                };
                set.into_ranges().into_iter().map(range)
            })
        });
        observer.accessed(&mut ranges);
    }
}

impl LaunchChecks {
    fn target(&self, region: &Region, observer: &dyn Observer) -> Arc<Target> {
        let start = region.start();
        match self.targets.lock().entry(start.0) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let definedness = match observer.allocation(start) {
                    Some(KnownAllocation { addresses, contents: Contents::Tracked(all) }) => {
                        (addresses.start == start.0).then_some(all)
                    }
                    _ => None,
                };
                new.insert(
                    Target { start, races: RaceShadow::new(region.size()), definedness }.into(),
                )
                .clone()
            }
        }
    }
}

impl Access<'_> {
    /// The thread's first among the lanes of its group.
    fn first_lane(&self) -> usize {
        self.thread.index as usize * MAX_CHANNELS
    }

    /// Orders a message after the thread's earlier ones, and after those that it may have heard of.
    pub(super) fn begin_message(&mut self, kind: AccessKind) {
        let lane = self.first_lane();
        let (Some(GroupChecks { clocks, .. }), Some(task)) =
            (self.group_checks.as_deref_mut(), &self.port.checks)
        else {
            return;
        };
        if kind.is_atomic() {
            clocks.observe(lane, STRONGEST);
        }
        clocks.tick();
        clocks.sub_group_barrier(0, lane);
        if kind == AccessKind::AtomicWrite {
            clocks.publish(0, lane, STRONGEST, &task.launch.releases);
        }
    }

    /// So many bytes of a mapping are about to be used.
    ///
    /// # Safety
    /// The mapping holds them. `data` is null, or has what a write will store, apart from its target.
    #[inline(always)]
    pub(super) unsafe fn check(
        &mut self,
        piece: Piece,
        mapping: Mapping,
        size: usize,
        data: *const u8,
    ) {
        if self.port.checks.is_some() && mapping.owner != Owner::Driver {
            // SAFETY: the caller's promise is the same.
            unsafe { self.observe(piece, mapping, size as u64, data) }
        }
    }

    #[inline(never)]
    unsafe fn observe(&mut self, piece: Piece, mapping: Mapping, size: u64, data: *const u8) {
        let (lane, offset) = (self.first_lane(), piece.address.wrapping_sub(mapping.start));
        let (Some(group), Some(task), Some(observer)) =
            (self.group_checks.as_deref(), &mut self.port.checks, &self.plan.launch.observer)
        else {
            return;
        };
        let site = &mut task.sites[self.send.site];
        let (shadow, place) = match mapping.owner {
            Owner::Application { region, .. } => {
                let region = self.port.regions.get(region);
                let pointer = Address(region.start().0 + offset);
                if site.target.as_ref().is_none_or(|target| target.start != region.start()) {
                    site.target = Some(task.launch.target(region, &**observer));
                    let channel = u32::from(self.send.enable.first) + piece.channel as u32;
                    let first = pointer.0..pointer.0 + size.min(piece.element as u64);
                    site.samples.add(first, self.plan.work_item(self.thread, channel));
                }
                site.note(piece, pointer, size, &**observer);
                (
                    site.target.as_ref().map_or(&group.local, |it| &it.races),
                    Place::Allocation(pointer),
                )
            }
            _ => {
                let length = self.plan.used_local_bytes;
                (
                    &group.local,
                    Place::Variable { space: Space::Local, argument: None, length, offset },
                )
            }
        };
        let channel = (usize::from(self.send.enable.first) + piece.channel) % MAX_CHANNELS;
        let who = group.clocks.accessor(
            0,
            lane + channel,
            mapping.owner == Owner::Group,
            self.send.site as u32 + 1,
        );
        let data = if piece.kind == AccessKind::Write { data } else { std::ptr::null() };
        let memory = if data.is_null() {
            std::ptr::null_mut()
        } else {
            mapping.host.wrapping_add(offset as usize)
        };
        let share = piece.is_shared.then_some(piece.element as u64);
        let access = race::Access { offset, size, share, kind: piece.kind, memory, data };
        let mut race = None;
        let mut judge = |conflict| {
            if race.is_none()
                && !group.clocks.hands_over(&who, piece.kind, &conflict, &task.launch.releases)
            {
                race = Some((conflict, group.clocks.lane_of(&conflict)));
            }
        };
        // SAFETY: the caller vouches for the bytes and the data.
        unsafe { shadow.access(&who, &access, &mut judge) };
        if let Some((conflict, lane)) = race {
            let fault = self.race(
                piece.kind,
                moved(place, conflict.offset - offset),
                conflict,
                lane as u32,
            );
            self.report(Mistake::Race, || fault);
        }
        if mapping.owner == Owner::Group && offset + size > self.plan.used_local_bytes {
            let first = self.plan.used_local_bytes.saturating_sub(offset) / piece.element as u64;
            let channel = piece.channel + if piece.is_shared { first as usize } else { 0 };
            // A card gives a group more than it asks for, so the access goes on.
            let _ = self.out_of_bounds(Piece {
                address: offset + first * piece.element as u64,
                channel,
                ..piece
            });
        }
    }

    fn race(&self, kind: AccessKind, place: Place, conflict: Conflict, lane: u32) -> Fault {
        let (plan, record) = (self.plan, conflict.earlier);
        let (code, number) = (&plan.kernel.code, record.item() / CHANNELS);
        let thread = ThreadId {
            group: (number / plan.group_threads).into(),
            index: number % plan.group_threads,
        };
        let site = record.line().checked_sub(1).and_then(|site| code.sites.get(site as usize));
        let earlier = RacingAccess {
            work_item: plan.work_item(thread, record.item() % CHANNELS),
            kind: record.kind(),
            source: site.map(|&address| code.source(address)),
        };
        let work_item = plan.work_item(self.thread, lane % CHANNELS);
        let later = RacingAccess { work_item, kind, source: Some(code.source(self.address())) };
        let distance = match (thread.group == self.thread.group, thread.index == self.thread.index)
        {
            _ if !conflict.is_direct => record.others(),
            (false, _) => Distance::Launch,
            (true, false) => Distance::Group,
            (true, true) => Distance::SubGroup,
        };
        Fault::Race(
            Race { place, earlier, later, distance, is_indirect: !conflict.is_direct }.into(),
        )
    }

    /// Tells the observer of a mistake that does not end the launch, unless this site has made it before.
    pub(super) fn report(&mut self, mistake: Mistake, fault: impl FnOnce() -> Fault) {
        let (Some(task), Some(observer)) = (&mut self.port.checks, &self.plan.launch.observer)
        else {
            return;
        };
        let (reported, bit) = (&mut task.sites[self.send.site].reported, 1 << mistake as u8);
        if std::mem::replace(reported, *reported | bit) & bit == 0 {
            observer.non_fatal_fault(*self.plan.located(self.address(), fault()));
        }
    }
}

impl SiteChecks {
    /// Notes an access to its target, for the checks between commands.
    fn note(&mut self, piece: Piece, pointer: Address, size: u64, observer: &dyn Observer) {
        let (Some(target), is_write) =
            (&self.target, piece.direction == zemock_exec::Access::Write)
        else {
            return;
        };
        if let Some(definedness) =
            target.definedness.as_ref().filter(|it| is_write && !it.is_defined())
        {
            let offset = pointer.0 - target.start.0;
            definedness.define(offset..offset + size);
        }
        if !piece.kind.is_atomic() {
            return self.bytes[usize::from(is_write)]
                .get_or_insert_default()
                .insert(pointer.0..pointer.0 + size);
        }
        let told = self.synchronised.entry(target.start).or_default();
        for access in [SyncAccess::Write, SyncAccess::Read].into_iter().skip((!is_write).into()) {
            if std::mem::replace(told, *told | 1 << access as u8) & 1 << access as u8 == 0 {
                observer.synchronised(access, pointer);
            }
        }
    }
}

/// So many bytes further on.
fn moved(place: Place, bytes: u64) -> Place {
    match place {
        Place::Allocation(Address(pointer)) => Place::Allocation(Address(pointer + bytes)),
        Place::Variable { space, argument, length, offset } => {
            Place::Variable { space, argument, length, offset: offset + bytes }
        }
        Place::Register => place,
    }
}
