//! Chooses a home for each virtual register. The most used for their length get real registers,
//! for their whole lives, and the rest stay in memory, which x86 takes as an operand.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use super::layout::{FRAME, STORAGE};
use super::listing::{Item, Listing, Use, VECTOR_BYTES};
use super::x86::{Bank, Mem, Reg, Rm};

/// By bank. The others have fixed roles, or hold operands that come from memory.
const FREE: [Range<u32>; 3] = [6..15, 0..29, 1..6];
const SLOT_BYTES: [usize; 3] = [8, VECTOR_BYTES, 2];
const LOOP_WEIGHT: f32 = 8.0;
const COLD_WEIGHT: f32 = 1.0 / 64.0;

#[derive(Clone, Copy, Default)]
pub struct Home {
    pub register: Option<Reg>,
    /// Where it is without a register, or while its chunk waits at a stop.
    pub slot: Option<Mem>,
    /// Whether the slot is kept up to date, which spares saving it at stops.
    pub is_written_through: bool,
}

pub struct Assignment {
    pub homes: Vec<Home>,
    /// For each stop, the virtual registers that must be saved there.
    pub saves: Vec<Vec<usize>>,
    /// The ends of the slots in each chunk's frame, and of those that all chunks use in turn.
    pub frame_end: usize,
    pub shared_end: usize,
}

/// An instruction reads at an even time, and writes at the next.
#[derive(Clone, Default)]
struct Life {
    times: Range<usize>,
    /// The innermost loop around its first use.
    born_in: Option<usize>,
    /// Of all its uses, and of those that change it.
    weight: f32,
    writes: f32,
    /// Another register that it is copied to or from.
    partner: Option<usize>,
}

struct Survey {
    lives: Vec<Life>,
    /// The register whose life and home each one shares. Most have their own.
    heirs: Vec<usize>,
    stop_times: Vec<usize>,
    /// The weight of all stops before each.
    stop_weights: Vec<f64>,
}

impl Survey {
    fn new(listing: &Listing) -> Self {
        let mut lives = vec![Life::default(); listing.banks.len()];
        let (mut stop_times, mut stop_weights) = (Vec::new(), vec![0.0]);
        let (mut loops, mut open) = (Vec::<(Range<usize>, Option<usize>)>::new(), Vec::new());
        // For each register, the last loop that it was brought into.
        let mut entered = vec![None; lives.len()];
        let (mut heat, mut copies) = (1.0, Vec::new());
        for (item, time) in listing.items.iter().zip((2..).step_by(2)) {
            let weight = heat * LOOP_WEIGHT.powi(open.len().min(6) as i32);
            match item {
                Item::BeginLoop => {
                    loops.push((time..time, open.last().copied()));
                    open.push(loops.len() - 1);
                }
                Item::EndLoop => open.pop().into_iter().for_each(|done| loops[done].0.end = time),
                Item::BeginCold => heat *= COLD_WEIGHT,
                Item::EndCold => heat /= COLD_WEIGHT,
                Item::Stop => {
                    stop_weights.push(stop_weights[stop_times.len()] + f64::from(weight));
                    stop_times.push(time);
                }
                Item::Inst(inst) => {
                    inst.visit(|index, how| {
                        let (life, now) =
                            (&mut lives[index], time + usize::from(how == Use::Write));
                        if life.times.is_empty() {
                            (life.times.start, life.born_in) = (now, open.last().copied());
                        }
                        life.times.end = time + if how == Use::Read { 1 } else { 2 };
                        life.weight += if how == Use::Update { 2.0 * weight } else { weight };
                        life.writes += if how == Use::Read { 0.0 } else { weight };
                        let later = open.iter().find(|&&it| loops[it].0.start > life.times.start);
                        entered[index] = later.copied().or(entered[index]);
                    });
                    if let Some((to, Rm::Reg(from))) = inst.as_copy()
                        && let (Some(to), Some(from)) = (to.virtual_index(), from.virtual_index())
                    {
                        lives[to].partner.get_or_insert(from);
                        lives[from].partner = Some(to);
                        copies.push([from, to]);
                    }
                }
                _ => {}
            }
        }
        // What lives into or out of a loop must survive all of it.
        for (life, entered) in lives.iter_mut().zip(entered) {
            life.times.end = life.times.end.max(entered.map_or(0, |it: usize| loops[it].0.end));
            while let Some((times, parent)) = life.born_in.map(|it| &loops[it])
                && times.end < life.times.end
            {
                (life.times.start, life.born_in) = (times.start, *parent);
            }
        }
        let mut survey =
            Self { heirs: (0..lives.len()).collect(), lives, stop_times, stop_weights };
        copies.into_iter().for_each(|[from, to]| survey.coalesce(from, to));
        survey
    }

    /// Makes one life of two, where a copy ends the first and starts the second.
    fn coalesce(&mut self, from: usize, to: usize) {
        let (first, second) = (&self.lives[self.heirs[from]], &self.lives[to]);
        if self.heirs[to] == to
            && first.times.end == second.times.start
            && [first, second].iter().all(|life| self.stops_in(life).is_empty())
        {
            self.heirs[to] = self.heirs[from];
            let second = std::mem::take(&mut self.lives[to]);
            let first = &mut self.lives[self.heirs[to]];
            (first.times.end, first.weight) = (second.times.end, first.weight + second.weight);
        }
    }

    fn stops_in(&self, life: &Life) -> Range<usize> {
        let before = |time| self.stop_times.partition_point(|&stop| stop < time);
        before(life.times.start)..before(life.times.end)
    }

    fn stop_weight(&self, life: &Life) -> f32 {
        let stops = self.stops_in(life);
        (self.stop_weights[stops.end] - self.stop_weights[stops.start]) as f32
    }

    /// What a register saves, less the cost of giving it up at stops.
    fn benefit(&self, life: &Life) -> f32 {
        let stops = self.stop_weight(life);
        life.weight - stops - stops.min(life.writes)
    }
}

/// Slots start at these offsets in a frame and in the storage.
pub fn assign(listing: &Listing, frame_start: usize, shared_start: usize) -> Assignment {
    let survey = Survey::new(listing);
    let mut used: Vec<usize> = (0..survey.lives.len()).collect();
    used.retain(|&index| !survey.lives[index].times.is_empty());
    let mut assignment = Assignment {
        homes: choose_registers(listing, &survey, &used),
        saves: vec![Vec::new(); survey.stop_times.len()],
        frame_end: frame_start,
        shared_end: shared_start,
    };
    used.sort_unstable_by_key(|&index| survey.lives[index].times.start);
    // Small slots come first, so that they share cache lines.
    for bank in [Bank::Mask, Bank::General, Bank::Vector] {
        let members = used.iter().copied().filter(|&index| listing.banks[index] == bank);
        assignment.choose_slots(&survey, members, SLOT_BYTES[bank as usize]);
    }
    assignment.homes = survey.heirs.iter().map(|&heir| assignment.homes[heir]).collect();
    assignment
}

fn choose_registers(listing: &Listing, survey: &Survey, used: &[usize]) -> Vec<Home> {
    let density = |&index: &usize| {
        let life = &survey.lives[index];
        (survey.benefit(life) / (life.times.len() + 16) as f32, index)
    };
    let mut order: Vec<(f32, usize)> = used.iter().map(density).filter(|it| it.0 > 0.0).collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut homes = vec![Home::default(); survey.lives.len()];
    // By bank and number: the ends of the lives in a register, by their starts.
    let mut taken = [(); 3].map(|()| vec![BTreeMap::new(); Reg::FIRST_VIRTUAL as usize]);
    for (_, index) in order {
        let (Life { times, partner, .. }, bank) = (&survey.lives[index], listing.banks[index]);
        let taken = &mut taken[bank as usize];
        let hint =
            partner.and_then(|partner| homes[survey.heirs[partner]].register).map(|reg| reg.number);
        let is_free = |&number: &u32| {
            let previous = taken[number as usize].range(..times.end).next_back();
            previous.is_none_or(|(_, &end)| end <= times.start)
        };
        if let Some(number) = hint.into_iter().chain(FREE[bank as usize].clone()).find(is_free) {
            taken[number as usize].insert(times.start, times.end);
            homes[index].register = Some(Reg { bank, number });
            homes[index].is_written_through =
                survey.lives[index].writes < survey.stop_weight(&survey.lives[index]);
        }
    }
    homes
}

impl Assignment {
    /// A linear scan over registers of one size, in the order of their starts.
    fn choose_slots(&mut self, survey: &Survey, members: impl Iterator<Item = usize>, size: usize) {
        let mut busy = [BinaryHeap::new(), BinaryHeap::new()];
        for index in members {
            let (life, home) = (&survey.lives[index], &mut self.homes[index]);
            let stops = survey.stops_in(life);
            let (busy, base, end) = match (stops.is_empty(), home.register) {
                (true, Some(_)) => continue,
                (true, None) => (&mut busy[0], STORAGE, &mut self.shared_end),
                (false, _) => (&mut busy[1], FRAME, &mut self.frame_end),
            };
            let offset = match busy.peek() {
                Some(&Reverse((free_at, offset))) if free_at <= life.times.start => {
                    busy.pop();
                    offset
                }
                _ => {
                    *end = end.next_multiple_of(size) + size;
                    *end - size
                }
            };
            busy.push(Reverse((life.times.end, offset)));
            home.slot = Some(base.at(offset));
            if home.register.is_some() {
                self.saves[stops].iter_mut().for_each(|saves| saves.push(index));
            }
        }
    }
}
