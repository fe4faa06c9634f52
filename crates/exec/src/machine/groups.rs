//! Which lanes of a batch make up a work-group, a sub-group or a cluster.

use std::ops::Range;

use zemock_ir::GroupScope;

use super::Machine;
use crate::lanes::{LANES, MAX_CHUNKS};

impl Machine<'_> {
    /// The first lane of the group or sub-group that `lane` is in.
    #[inline(always)]
    pub fn first_in(&self, scope: GroupScope, lane: usize) -> usize {
        self.cluster_of(lane, self.scope_size(scope)).start
    }

    /// The first lane in the batch of the sub-group that `lane` is in. This also holds for a kernel
    /// that does not cooperate, if its lanes are independent: its groups follow one another with no gap.
    pub fn sub_group_start(&self, lane: usize) -> usize {
        let launch = &self.plan.launch;
        if self.plan.layout.is_cooperative {
            return self.first_in(GroupScope::SubGroup, lane);
        }
        let group_size = launch.group_size.map(u64::from).iter().product::<u64>();
        let in_group = (self.context.first * LANES as u64 + lane as u64) % group_size;
        lane.saturating_sub(in_group as usize & (launch.sub_group_size as usize - 1))
    }

    #[inline(always)]
    pub fn scope_size(&self, scope: GroupScope) -> usize {
        match scope {
            GroupScope::Group => MAX_CHUNKS * LANES,
            GroupScope::SubGroup => self.plan.launch.sub_group_size as usize,
        }
    }

    /// The lanes of the cluster that holds `lane`. The size is a power of two.
    #[inline(always)]
    pub fn cluster_of(&self, lane: usize, size: usize) -> Range<usize> {
        let items = self.plan.grid.group_chunks as usize * LANES;
        let group = self.group(lane / LANES) * items;
        let start = lane - ((lane - group) & (size - 1));
        start..(start + size).min(group + items)
    }
}
