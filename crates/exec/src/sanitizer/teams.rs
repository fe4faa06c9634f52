//! The hooks of barriers and fences: what they order, and whether a whole sub-group has come.

use std::ops::Range;

use zemock_ir::GroupScope;
use zemock_shadow::undefined::is_all_defined;

use super::Sanitizer;
use crate::Fault;
use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::lanes::{LANES, Lanes, bits};
use crate::machine::Mistake;

/// How many of a set of lanes are in a range.
fn count(lanes: &Lanes, range: &Range<usize>) -> u32 {
    let in_chunk = |chunk: usize| {
        let [low, high] =
            [range.start, range.end].map(|lane| lane.saturating_sub(chunk * LANES).min(LANES));
        ((u32::from(lanes.mask(chunk)) % (1 << high)) >> low).count_ones()
    };
    (range.start / LANES..range.end.div_ceil(LANES)).map(in_chunk).sum()
}

impl Sanitizer<'_, '_> {
    pub unsafe fn group_barrier(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        self.open_barrier(inst.site, lanes);
        Ok(())
    }

    pub fn open_barrier(&mut self, site: usize, lanes: &Lanes) {
        let groups =
            bits(lanes.chunks()).fold(0u64, |set, chunk| set | 1 << self.machine.group(chunk));
        let (batch, context) = (&mut *self.batch, &self.machine.context);
        batch.clocks.tick();
        bits(groups)
            .for_each(|group| batch.clocks.group_barrier(group, self.tables.sites[site].order));

        // Local memory is mostly filled before a barrier, and from then on needs no look at its shadow.
        let rest =
            &batch.shadow[batch.defined_local_bytes..context.private.addr() - context.local.addr()];
        batch.defined_local_bytes +=
            rest.chunks(64).take_while(|it| is_all_defined(it)).map(<[u8]>::len).sum::<usize>();
    }

    pub unsafe fn sub_group_barrier(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        self.meet_all(inst.site, lanes);
        self.fence_lanes(inst.site, lanes);
        Ok(())
    }

    /// A card runs a sub-group in lockstep, and SYCL counts on a fence alone to order a part of one.
    pub unsafe fn fence(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        self.meet(GroupScope::SubGroup, lanes);
        self.fence_lanes(inst.site, lanes);
        Ok(())
    }

    fn fence_lanes(&mut self, site: usize, lanes: &Lanes) {
        if self.launch.survey.has_handovers {
            lanes
                .iter()
                .for_each(|lane| self.batch.clocks.fence(lane, self.tables.sites[site].order));
        }
    }

    /// Calls `visit` with the first active lane of each sub-group. It returns the sub-group's lanes.
    fn for_each_sub_group(
        &mut self,
        lanes: &Lanes,
        mut visit: impl FnMut(&mut Self, usize) -> Range<usize>,
    ) {
        let mut done = 0usize;
        for chunk in bits(lanes.chunks()) {
            let skip = |done: usize| done.saturating_sub(chunk * LANES).min(LANES);
            while let Some(lane) =
                bits(u32::from(lanes.mask(chunk)) >> skip(done) << skip(done)).next()
            {
                done = visit(self, chunk * LANES + lane).end;
            }
        }
    }

    /// Whether the meeting of a sub-group has anything to order.
    #[inline(always)]
    pub fn meetings_matter(&self) -> bool {
        (self.batch.has_records || self.launch.survey.has_handovers)
            && self.plan.launch.sub_group_size > 1
    }

    /// A collective operation orders those who take part. A work-group has had its barrier already.
    pub fn meet(&mut self, scope: GroupScope, lanes: &Lanes) {
        if self.launch.survey.has_handovers {
            self.batch.clocks.tick();
        }
        if scope == GroupScope::SubGroup && self.meetings_matter() {
            self.for_each_sub_group(lanes, |this, lane| {
                this.batch.clocks.sub_group_barrier(this.machine.group(lane / LANES), lane)
            });
        }
    }

    /// The same for an operation that a whole sub-group must reach.
    pub fn meet_all(&mut self, site: usize, lanes: &Lanes) {
        self.meet(GroupScope::SubGroup, lanes);
        if *lanes == self.batch.everyone || self.plan.launch.sub_group_size == 1 {
            return;
        }
        self.for_each_sub_group(lanes, |this, lane| {
            let team = this.machine.cluster_of(lane, this.machine.scope_size(GroupScope::SubGroup));
            let (arrived, size) = (count(lanes, &team), count(&this.batch.everyone, &team));
            if arrived != size && this.machine.is_first(site, Mistake::PartOfSubGroup) {
                let work_item = this.machine.work_item(lane);
                this.machine.report(site, Fault::SubGroup { work_item, arrived, size });
            }
            team
        });
    }
}
