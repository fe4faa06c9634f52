//! Compares an access with those of other work-items, and describes a race.

use zemock_ir::vcode::SiteKind;
use zemock_ir::{GroupScope, Space};
use zemock_shadow::race::{Access, AccessKind, Accessor, Conflict, Distance, RaceShadow};

use super::Sanitizer;
use super::memory::{Bytes, Object};
use crate::lanes::{LANES, Lanes};
use crate::machine::Mistake;
use crate::machine::checks::access_kind;
use crate::{Fault, Race, RacingAccess};

impl<'m> Sanitizer<'_, 'm> {
    /// The kind of a site's accesses to an object, if they can be in a race.
    #[inline(always)]
    pub fn racing_kind(&self, site: usize, object: Object) -> Option<AccessKind> {
        let (kind, facts) =
            (access_kind(self.plan.layout.sites[site].kind)?, &self.tables.sites[site]);
        let may_race = match object {
            Object::Allocation(target) => {
                facts.may_race_globally && target.uses.may_race_with(kind)
            }
            Object::Variable(space, _) => {
                facts.may_race_locally
                    && space == Space::Local
                    && !self.batch.is_local_memory_proven()
            }
        };
        (may_race && self.launch.survey.can_race).then_some(kind)
    }

    #[inline(always)]
    pub fn races_of(&self, object: Object<'m>) -> Option<&RaceShadow> {
        match object {
            Object::Allocation(target) => Some(target.races()),
            Object::Variable(..) => self.batch.local_races.as_ref(),
        }
    }

    /// A lane as it makes an access at a site.
    #[inline(always)]
    pub fn accessor(&self, site: usize, lane: usize, is_local: bool) -> Accessor {
        let (group, facts) = (self.machine.group(lane / LANES), &self.tables.sites[site]);
        let mut who = self.batch.clocks.accessor(group, lane, is_local, facts.source);
        who.has_narrow_scope = facts.has_narrow_scope;
        who
    }

    /// If neighbours in a sub-group make the access, `share` is the bytes of each.
    ///
    /// # Safety
    /// `data` is null, or has the bytes that a plain write is about to store, apart from their target.
    #[inline(always)]
    pub unsafe fn compare(&mut self, bytes: Bytes<'m>, share: Option<u64>, data: *const u8) {
        let Some(kind) = self.racing_kind(bytes.site, bytes.object) else { return };
        self.batch.has_records = true;
        let (Some(shadow), clocks) = (self.races_of(bytes.object), &self.batch.clocks) else {
            return;
        };
        let who =
            self.accessor(bytes.site, bytes.lane, matches!(bytes.object, Object::Variable(..)));
        let memory = if data.is_null() { std::ptr::null_mut() } else { self.host(bytes) };
        let access =
            Access { offset: self.offset(bytes), size: bytes.size, share, kind, memory, data };
        let mut race = None;
        let mut judge = |conflict| {
            if race.is_none() && !clocks.hands_over(&who, kind, &conflict, &self.launch.releases) {
                race = Some(conflict);
            }
        };
        // SAFETY: the object holds the bytes and may be written, and the caller vouches for the data.
        unsafe { shadow.access(&who, &access, &mut judge) };
        if let Some(conflict) = race {
            self.report_race(
                bytes.site,
                bytes.address + (conflict.offset - access.offset),
                kind,
                conflict,
            );
        }
    }

    /// The same for one work-item, in code that is compiled once.
    ///
    /// # Safety
    /// As for [`Self::compare`].
    #[inline(never)]
    pub unsafe fn compare_one(&mut self, bytes: Bytes<'m>, data: *const u8) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.compare(bytes, None, data) }
    }

    #[cold]
    fn report_race(&mut self, site: usize, address: u64, kind: AccessKind, conflict: Conflict) {
        if !self.machine.is_first(site, Mistake::Race) {
            return;
        }
        let (record, sources) = (conflict.earlier, &self.tables.sources);
        let item = record.item() as usize;
        let earlier = RacingAccess {
            work_item: self.plan.grid.work_item((item / LANES) as u64, item % LANES),
            kind: record.kind(),
            source: sources.get(record.line() as usize).cloned().flatten(),
        };
        let later = RacingAccess {
            work_item: self.machine.work_item(self.batch.clocks.lane_of(&conflict)),
            kind,
            source: sources[self.tables.sites[site].source as usize].clone(),
        };
        let distance = match conflict.is_direct {
            true => self.distance(earlier.work_item, later.work_item),
            false => record.others(),
        };
        let race = Race {
            place: self.place(address),
            earlier,
            later,
            distance,
            is_indirect: !conflict.is_direct,
        };
        self.machine.report(site, Fault::Race(race.into()));
    }

    /// By their global ids, since lanes do not tell the groups of every kernel.
    fn distance(&self, one: [u64; 3], other: [u64; 3]) -> Distance {
        let launch = &self.plan.launch;
        let [(group, index), (other_group, other_index)] = [one, other].map(|item| {
            let ids = [2, 1, 0].map(|d| {
                (item[d].wrapping_sub(launch.global_offset[d]), u64::from(launch.group_size[d]))
            });
            (
                ids.map(|(id, size)| id / size),
                ids.iter().fold(0, |index, (id, size)| index * size + id % size),
            )
        });
        match (group == other_group, index ^ other_index < launch.sub_group_size.into()) {
            (false, _) => Distance::Launch,
            (true, false) => Distance::Group,
            (true, true) => Distance::SubGroup,
        }
    }

    /// Some lanes are about to make an atomic or volatile access, which has not been compared yet.
    pub fn acquire(&mut self, site: usize, lanes: &Lanes) {
        if let SiteKind::Synchronising { reads: true, .. } = self.plan.layout.sites[site].kind {
            let order = self.tables.sites[site].order;
            lanes.iter().for_each(|lane| self.batch.clocks.observe(lane, order));
            if order.acquires {
                self.meet(GroupScope::SubGroup, lanes);
            }
        }
    }

    /// The access has been compared, and is yet to be made.
    pub fn release(&mut self, site: usize, lanes: &Lanes) {
        if let SiteKind::Synchronising { writes: true, .. } = self.plan.layout.sites[site].kind
            && self.launch.survey.has_handovers
        {
            let order = self.tables.sites[site].order;
            if order.releases {
                self.meet(GroupScope::SubGroup, lanes);
            }
            let clocks = &mut self.batch.clocks;
            for lane in lanes.iter() {
                clocks.publish(
                    self.machine.group(lane / LANES),
                    lane,
                    order,
                    &self.launch.releases,
                );
            }
        }
    }
}
