//! Register allocation by priority.
//!
//! Each virtual register has one live range and keeps one location for all of it. The ranges with
//! the most uses for their length get physical registers first, and the rest stay in spill slots,
//! which x86 can take as operands. All chunks use the same physical registers, so whatever is live
//! across a sync point also needs a slot in its chunk's frame.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use super::buffer::{CodeBuffer, Item, Use};
use super::operands::{FRAME, STORAGE, allocatable, slot_bytes};
use super::x86::{Mem, Reg, RegClass, Rm};

/// How much more often an instruction is guessed to run for each loop around it, and in cold code.
const LOOP_WEIGHT: f32 = 8.0;
const COLD_WEIGHT: f32 = 1.0 / 64.0;
const MAX_WEIGHTED_DEPTH: usize = 6;

#[derive(Clone, Copy, Default)]
pub struct Location {
    pub register: Option<Reg>,
    /// Where it is without a register, or while its chunk waits at a sync point.
    pub slot: Option<Mem>,
    /// Whether the slot is kept up to date, which spares saving it at sync points.
    pub is_written_through: bool,
}

pub struct Allocation {
    pub locations: Vec<Location>,
    /// For each sync point, the virtual registers that must be saved there.
    pub saves: Vec<Vec<usize>>,
    /// The ends of the slots in each chunk's frame, and of those that all chunks use in turn.
    pub frame_end: usize,
    pub shared_end: usize,
}

/// An instruction reads at an even time, and writes at the next.
#[derive(Clone, Default)]
struct LiveRange {
    times: Range<usize>,
    /// The innermost loop around its first use.
    first_loop: Option<usize>,
    /// The last loop that it lives into from outside.
    entered_loop: Option<usize>,
    /// Of all its uses, and of those that change it.
    weight: f32,
    writes: f32,
    /// Another register that it is copied to or from.
    copy_hint: Option<usize>,
}

/// The live ranges of all virtual registers, by index, and the times of the sync points.
struct Liveness {
    ranges: Vec<LiveRange>,
    /// The register whose live range and location each one shares. Most have their own.
    representatives: Vec<usize>,
    sync_times: Vec<usize>,
    /// The weight of all sync points before each.
    sync_weights: Vec<f64>,
}

/// The times that a loop spans, and the loop around it.
struct Loop {
    times: Range<usize>,
    parent: Option<usize>,
}

impl LiveRange {
    /// Adds a use at `time`, within the loops that are `open`, from the outermost in.
    fn add_use(&mut self, how: Use, time: usize, weight: f32, open: &[usize], loops: &[Loop]) {
        if self.times.is_empty() {
            self.times.start = time + usize::from(how == Use::Write);
            self.first_loop = open.last().copied();
        }
        self.times.end = time + if how == Use::Read { 1 } else { 2 };
        self.weight += if how == Use::Update { 2.0 * weight } else { weight };
        if how != Use::Read {
            self.writes += weight;
        }
        let entered =
            open.iter().copied().find(|&index| loops[index].times.start > self.times.start);
        self.entered_loop = entered.or(self.entered_loop);
    }

    /// What lives into or out of a loop must survive all of it.
    fn extend_over_loops(&mut self, loops: &[Loop]) {
        if let Some(entered) = self.entered_loop {
            self.times.end = self.times.end.max(loops[entered].times.end);
        }
        while let Some(left) = self.first_loop.map(|index| &loops[index])
            && left.times.end < self.times.end
        {
            self.times.start = left.times.start;
            self.first_loop = left.parent;
        }
    }
}

impl Liveness {
    /// One pass over the code. That is enough, since the only jumps backwards are those of loops.
    fn new(buffer: &CodeBuffer) -> Self {
        let mut ranges = vec![LiveRange::default(); buffer.classes.len()];
        let (mut sync_times, mut sync_weights) = (Vec::new(), vec![0.0]);
        let (mut loops, mut open_loops) = (Vec::new(), Vec::new());
        let (mut frequency, mut copies) = (1.0, Vec::new());
        let items = buffer.items.iter().filter(|item| !matches!(item, Item::Annotation(_)));
        for (item, time) in items.zip((2..).step_by(2)) {
            let weight =
                frequency * LOOP_WEIGHT.powi(open_loops.len().min(MAX_WEIGHTED_DEPTH) as i32);
            match item {
                Item::BeginLoop => {
                    loops.push(Loop { times: time..time, parent: open_loops.last().copied() });
                    open_loops.push(loops.len() - 1);
                }
                Item::EndLoop => {
                    if let Some(index) = open_loops.pop() {
                        loops[index].times.end = time;
                    }
                }
                Item::BeginCold => frequency *= COLD_WEIGHT,
                Item::EndCold => frequency /= COLD_WEIGHT,
                Item::SyncPoint => {
                    sync_weights.push(sync_weights[sync_times.len()] + f64::from(weight));
                    sync_times.push(time);
                }
                Item::Inst(inst) => {
                    inst.visit(|index, how| {
                        ranges[index].add_use(how, time, weight, &open_loops, &loops)
                    });
                    if let Some((to, Rm::Reg(from))) = inst.as_copy()
                        && let (Some(to), Some(from)) = (to.virtual_index(), from.virtual_index())
                    {
                        if frequency > COLD_WEIGHT {
                            ranges[to].copy_hint.get_or_insert(from);
                            ranges[from].copy_hint = Some(to);
                        }
                        copies.push([from, to]);
                    }
                }
                _ => {}
            }
        }
        for range in &mut ranges {
            range.extend_over_loops(&loops);
        }
        let representatives = (0..ranges.len()).collect();
        let mut liveness = Self { ranges, representatives, sync_times, sync_weights };
        for [from, to] in copies {
            liveness.coalesce(from, to);
        }
        liveness
    }

    /// Makes one live range of two, where a copy ends the first and starts the second.
    fn coalesce(&mut self, from: usize, to: usize) {
        let (first, second) = (&self.ranges[self.representatives[from]], &self.ranges[to]);
        if self.representatives[to] == to
            && first.times.end == second.times.start
            && [first, second].iter().all(|range| self.sync_points_in(range).is_empty())
        {
            self.representatives[to] = self.representatives[from];
            let second = std::mem::take(&mut self.ranges[to]);
            let first = &mut self.ranges[self.representatives[to]];
            (first.times.end, first.weight) = (second.times.end, first.weight + second.weight);
        }
    }

    fn sync_points_in(&self, range: &LiveRange) -> Range<usize> {
        let before = |time| self.sync_times.partition_point(|&sync_point| sync_point < time);
        before(range.times.start)..before(range.times.end)
    }

    fn sync_weight(&self, range: &LiveRange) -> f32 {
        let sync_points = self.sync_points_in(range);
        (self.sync_weights[sync_points.end] - self.sync_weights[sync_points.start]) as f32
    }

    /// What a register saves, less the cost of giving it up at sync points.
    fn benefit(&self, range: &LiveRange) -> f32 {
        let sync_points = self.sync_weight(range);
        range.weight - sync_points - sync_points.min(range.writes)
    }
}

/// Allocates registers. Spill slots start at these offsets in a frame and in the storage.
pub fn allocate(buffer: &CodeBuffer, frame_start: usize, shared_start: usize) -> Allocation {
    let liveness = Liveness::new(buffer);
    let mut used: Vec<usize> = (0..liveness.ranges.len()).collect();
    used.retain(|&index| !liveness.ranges[index].times.is_empty());
    let mut allocation = Allocation {
        locations: choose_registers(buffer, &liveness, &used),
        saves: vec![Vec::new(); liveness.sync_times.len()],
        frame_end: frame_start,
        shared_end: shared_start,
    };
    used.sort_unstable_by_key(|&index| liveness.ranges[index].times.start);
    // Small slots come first, so that they share cache lines.
    for class in [RegClass::Mask, RegClass::General, RegClass::Vector] {
        let members = used.iter().copied().filter(|&index| buffer.classes[index] == class);
        allocation.choose_slots(&liveness, members, slot_bytes(buffer.isa, class));
    }
    allocation.locations = liveness
        .representatives
        .iter()
        .map(|&representative| allocation.locations[representative])
        .collect();
    allocation
}

/// Gives out physical registers greedily, by benefit for each unit of time that one is taken.
fn choose_registers(buffer: &CodeBuffer, liveness: &Liveness, used: &[usize]) -> Vec<Location> {
    let density = |&index: &usize| {
        let range = &liveness.ranges[index];
        (liveness.benefit(range) / (range.times.len() + 16) as f32, index)
    };
    let mut order: Vec<(f32, usize)> = used.iter().map(density).filter(|it| it.0 > 0.0).collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut locations = vec![Location::default(); liveness.ranges.len()];
    // By register class and number: the ends of the live ranges in a register, by their starts.
    let mut taken = [(); 3].map(|()| vec![BTreeMap::new(); Reg::FIRST_VIRTUAL as usize]);
    for (_, index) in order {
        let (LiveRange { times, copy_hint, .. }, class) =
            (&liveness.ranges[index], buffer.classes[index]);
        let taken = &mut taken[class as usize];
        let hint = copy_hint
            .and_then(|copy_hint| locations[liveness.representatives[copy_hint]].register)
            .map(|reg| reg.number);
        let is_free = |&number: &u32| {
            let previous = taken[number as usize].range(..times.end).next_back();
            previous.is_none_or(|(_, &end)| end <= times.start)
        };
        if let Some(number) = hint.into_iter().chain(allocatable(buffer.isa, class)).find(is_free) {
            taken[number as usize].insert(times.start, times.end);
            locations[index].register = Some(Reg { class, number });
            locations[index].is_written_through =
                liveness.ranges[index].writes < liveness.sync_weight(&liveness.ranges[index]);
        }
    }
    locations
}

impl Allocation {
    /// A linear scan over registers of one size, in the order of their starts.
    fn choose_slots(
        &mut self,
        liveness: &Liveness,
        members: impl Iterator<Item = usize>,
        size: usize,
    ) {
        // The slots that all chunks use in turn and those in frames, each by when it is free again.
        let mut busy = [BinaryHeap::new(), BinaryHeap::new()];
        for index in members {
            let (range, location) = (&liveness.ranges[index], &mut self.locations[index]);
            let sync_points = liveness.sync_points_in(range);
            let (busy, base, end) = match (sync_points.is_empty(), location.register) {
                (true, Some(_)) => continue,
                (true, None) => (&mut busy[0], STORAGE, &mut self.shared_end),
                (false, _) => (&mut busy[1], FRAME, &mut self.frame_end),
            };
            let offset = match busy.peek() {
                Some(&Reverse((free_at, offset))) if free_at <= range.times.start => {
                    busy.pop();
                    offset
                }
                _ => {
                    *end = end.next_multiple_of(size) + size;
                    *end - size
                }
            };
            busy.push(Reverse((range.times.end, offset)));
            location.slot = Some(base.at(offset));
            if location.register.is_some() {
                self.saves[sync_points].iter_mut().for_each(|saves| saves.push(index));
            }
        }
    }
}
