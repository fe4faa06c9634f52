//! Control flow. As in the interpreter, lanes that part wait at their blocks and the earliest block
//! runs first. Where lanes may be waiting is worked out here, so most edges are plain jumps.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Lowering;
use crate::exec::allocate::{Class, Draft, DraftBlock};
use crate::exec::code::{Exit, Kind, Step, Way};
use crate::exec::native::Stop;
use crate::exec::native::layout::{FRAME, FUEL, OUT_OF_FUEL};
use crate::exec::native::listing::{Item, Label};
use crate::exec::native::x86::*;
use crate::ir::{Loops, Op, Scope};
use crate::lanes::Register;
use crate::ops::Width::W32;

const MAX_PASSES: usize = 64;
const MAX_REGION: usize = 64;
/// How many steps take as long as one does in the interpreter.
const STEPS_PER_FUEL: usize = 4;

struct Target {
    /// Collects the lanes that wait here, and moves on if there are none.
    collect: Label,
    body: Label,
    waiting: Option<Waiting>,
    /// The blocks at which all lanes that leave this one are together again.
    joins: Vec<usize>,
    /// The first later block at which lanes may wait, as this one is entered and as it is left.
    skip: Option<usize>,
    next: Option<usize>,
}

/// How it is known which lanes wait at a block.
#[derive(Clone, Copy)]
enum Waiting {
    /// Each adds itself to a mask, which is zero between uses.
    Some(Mem),
    /// They are all that left an earlier block, whose mask is kept.
    All(Reg),
}

struct Flow<'a> {
    loops: &'a Loops,
    targets: Vec<Target>,
    finish: Label,
}

impl Flow<'_> {
    /// Where to go when no lane is active.
    fn onward(&self, rank: usize) -> Label {
        self.collect(self.targets[rank].next)
    }

    fn collect(&self, rank: Option<usize>) -> Label {
        rank.map_or(self.finish, |rank| self.targets[rank].collect)
    }
}

fn definition(block: &DraftBlock, register: Register) -> Option<&Step> {
    block.steps.iter().rfind(|step| step.operands.result == register)
}

/// The ways of a branch by the order of their targets, as indexes.
fn in_order(ways: &[Way; 2]) -> [usize; 2] {
    let rank = |way: &Way| way.target.unwrap_or(usize::MAX);
    if rank(&ways[0]) <= rank(&ways[1]) { [0, 1] } else { [1, 0] }
}

/// For each block, the first later one at which lanes may be waiting before it and after it. Lanes
/// wait if they lose a branch, or would pass a block where others do.
fn find_waits(draft: &Draft, loops: &Loops) -> Option<Vec<[Option<usize>; 2]>> {
    let count = draft.blocks.len();
    // By loop header: the blocks outside at which lanes wait while others go round again.
    let mut left_for = vec![BTreeSet::new(); count];
    for _ in 0..MAX_PASSES {
        let (mut waits, mut next, mut changed) = (BTreeSet::new(), Vec::new(), false);
        for (rank, (_, exit)) in draft.blocks.iter().enumerate() {
            waits.remove(&rank);
            let before = waits.first().copied();
            waits.extend(&left_for[rank]);
            let targets = match exit {
                Exit::Trap(_) => [None, None],
                Exit::Jump(way) | Exit::Barrier(way, _) => [None, way.target],
                Exit::Branch { ways, .. } => in_order(ways).map(|index| ways[index].target),
            };
            let parts = matches!(exit, Exit::Branch { per_lane: true, .. });
            for (target, loses) in targets.into_iter().zip([false, parts]).rev() {
                if let Some(target) = target.filter(|&target| target > rank)
                    && (loses || waits.first().is_some_and(|&first| first <= target))
                {
                    waits.insert(target);
                    if let Some(outer) = loops.between(rank, target).last() {
                        changed |= left_for[loops.all[outer].blocks.start].insert(target);
                    }
                }
            }
            next.push([before, waits.first().copied()]);
        }
        if !changed {
            return Some(next);
        }
    }
    None
}

/// The block from which all lanes come to `join`, if that is its only source and is not far off.
fn fork_of(draft: &Draft, sources: &[Vec<usize>], join: usize) -> Option<usize> {
    let (mut fork, mut rank) = (join - 1, join);
    while rank > fork {
        for &source in &sources[rank] {
            fork = fork.min(source);
        }
        // A loop is taken whole, from the block before it.
        let repeats = |header: usize| sources[header].iter().any(|it| (header..join).contains(it));
        if rank == fork + 1 && repeats(fork) {
            fork -= 1;
        }
        if join - fork > MAX_REGION {
            return None;
        }
        rank -= 1;
    }
    let stays = |way: &Way| way.target.is_some_and(|target| (fork + 1..=join).contains(&target));
    let is_closed = draft.blocks[fork..join].iter().all(|(_, exit)| exit.ways().iter().all(stays));
    is_closed.then_some(fork)
}

impl Lowering<'_> {
    /// Returns where the masks of waiting lanes are, which start at `first` in a frame.
    pub fn blocks(&mut self, loops: &Loops, first: usize) -> Option<Range<usize>> {
        let (next, mut end) = (find_waits(self.draft, loops)?, first);
        let mut sources = vec![Vec::new(); next.len()];
        for (rank, (_, exit)) in self.draft.blocks.iter().enumerate() {
            exit.ways().iter().flat_map(|way| way.target).for_each(|to| sources[to].push(rank));
        }
        let mut targets = Vec::<Target>::new();
        for (rank, [skip, next]) in next.into_iter().enumerate() {
            let may_wait = targets.last().is_some_and(|before| before.next == Some(rank));
            let waiting = may_wait.then(|| match fork_of(self.draft, &sources, rank) {
                Some(fork) => {
                    targets[fork].joins.push(rank);
                    Waiting::All(self.out.fresh(Bank::Mask))
                }
                None => {
                    end += size_of::<u32>();
                    Waiting::Some(FRAME.at(end - size_of::<u32>()))
                }
            });
            let [collect, body] = [(); 2].map(|()| self.out.label());
            targets.push(Target { collect, body, waiting, joins: Vec::new(), skip, next });
        }
        let flow = Flow { loops, targets, finish: self.out.label() };
        for (rank, (block, exit)) in self.draft.blocks.iter().enumerate() {
            self.enter(&flow, rank);
            self.steps_of_block(&block.steps);
            for target in flow.targets[rank].joins.iter().map(|&join| &flow.targets[join]) {
                if let Some(Waiting::All(lanes)) = target.waiting {
                    self.out.push(Inst::copy(lanes, self.active));
                }
            }
            self.leave(&flow, rank, block, exit);
            let ending = loops.around(rank).take_while(|&it| loops.all[it].blocks.end == rank + 1);
            self.out.items.extend(ending.map(|_| Item::EndLoop));
        }
        self.out.items.extend([Item::Label(flow.finish), Item::Finish]);
        Some(first..end)
    }

    fn enter(&mut self, flow: &Flow, rank: usize) {
        let target = &flow.targets[rank];
        self.out.place(target.collect);
        if let Some(Waiting::All(lanes)) = target.waiting {
            self.out.push(Inst::copy(self.active, lanes));
        } else if let Some(Waiting::Some(waiting)) = target.waiting {
            let lanes = self.out.unary(Bank::General, MOV.of(W32), waiting);
            self.out.push(TEST.on(lanes, lanes));
            self.out.jump_if(Cond::Equal, flow.collect(target.skip));
            self.out.push(MOV_CONSTANT.of(W32).only(waiting));
            self.out.push(KMOV_FROM_GENERAL.on(self.active, lanes));
        }
        if flow.loops.around(rank).next().is_some_and(|it| flow.loops.all[it].blocks.start == rank)
        {
            self.out.items.push(Item::BeginLoop);
        }
        self.out.place(target.body);
        self.others_wait = target.next.is_some();
        self.in_loop = flow.loops.around(rank).next().is_some();
        self.variables.clear();
    }

    fn leave(&mut self, flow: &Flow, rank: usize, block: &DraftBlock, exit: &Exit) {
        match *exit {
            Exit::Trap(what) => {
                self.publish_lanes(self.active);
                self.stop(Stop::Trap(what));
            }
            Exit::Jump(ref way) => {
                self.moves(block, 0, self.active);
                self.go(flow, rank, way);
            }
            Exit::Barrier(ref way, line) => {
                self.moves(block, 0, self.active);
                if self.variant.is_observed {
                    self.publish_lanes(self.active);
                }
                self.stop(Stop::Barrier(line));
                self.go(flow, rank, way);
            }
            Exit::Branch { condition, per_lane: false, ref ways } => {
                let (holds, [earlier, later]) = (self.condition(block, condition), in_order(ways));
                let (other, [first, second]) = match ways[earlier].target {
                    Some(target) if target <= rank => (self.out.label(), [earlier, later]),
                    _ => (self.out.label(), [later, earlier]),
                };
                let passes = |index| if index == 0 { holds } else { holds.inverse() };
                match self
                    .plain_jump(flow, rank, &ways[first])
                    .filter(|_| block.moves[first].is_empty())
                {
                    Some(label) => self.out.jump_if(passes(first), label),
                    None => {
                        self.out.jump_if(passes(second), other);
                        self.moves(block, first, self.active);
                        self.go(flow, rank, &ways[first]);
                        self.out.place(other);
                    }
                }
                self.moves(block, second, self.active);
                self.go(flow, rank, &ways[second]);
            }
            Exit::Branch { condition, per_lane: true, ref ways } => {
                let [earlier, later] = in_order(ways);
                let holds = self.mask_or_skip(block, condition, later == 0, |this| {
                    this.moves(block, later, this.active);
                    this.go(flow, rank, &ways[later]);
                });
                let taking = |index| if index == 0 { KAND } else { KANDN };
                if let Some(waiting) = ways[later].target.and_then(|it| flow.targets[it].waiting) {
                    let leaving = self.combine_masks(taking(later), holds, self.active);
                    self.moves_if_any(block, later, leaving);
                    self.wait(waiting, leaving);
                }
                self.out.push(taking(earlier).on(self.active, self.active).and(holds));
                self.out.push(KORTEST.on(self.active, self.active));
                self.out.jump_if(Cond::Equal, flow.onward(rank));
                self.moves(block, earlier, self.active);
                self.go(flow, rank, &ways[earlier]);
            }
        }
    }

    /// Sets the flags for a condition of the whole chunk, and returns when it holds.
    fn condition(&mut self, block: &DraftBlock, condition: Register) -> Cond {
        if let Some(step) = definition(block, condition)
            && let (Kind::Pure(func), [a, b, _]) = (step.kind, step.operands.args)
            && let Some(cond) = self.test(func, a, b)
        {
            return cond;
        }
        let scalar = self.scalar(condition);
        self.out.push(TEST.on(scalar, scalar));
        Cond::NotEqual
    }

    /// The mask of a condition. A comparison of an index with a bound mostly has one answer for
    /// the whole chunk, which its ends show. If that is `answer`, the code of `skip` runs instead.
    fn mask_or_skip(
        &mut self,
        block: &DraftBlock,
        condition: Register,
        answer: bool,
        skip: impl FnOnce(&mut Self),
    ) -> Reg {
        let mixed = self.out.label();
        if let Some(step) = definition(block, condition)
            && let (Kind::Pure(func), [a, b, _]) = (step.kind, step.operands.args)
            && self.unless_all(func, [a, b], answer, mixed).is_some()
        {
            skip(self);
            self.out.place(mixed);
            // This leaves the first definition dead, unless something else reads it.
            return self.comparison(func, a, b).unwrap_or_else(|| self.mask(condition));
        }
        self.mask(condition)
    }

    fn moves(&mut self, block: &DraftBlock, edge: usize, lanes: Reg) {
        for step in &block.moves[edge] {
            let is_unshared = block.in_place[edge].contains(&step.operands.result);
            self.transfer(step, (!is_unshared).then_some(lanes));
        }
    }

    /// A value for the whole chunk has no mask to guard it.
    fn moves_if_any(&mut self, block: &DraftBlock, edge: usize, lanes: Reg) {
        let (is_row, none) =
            (|step: &Step| self.draft[step.operands.result].class == Class::Row, self.out.label());
        if block.moves[edge].iter().any(is_row) {
            self.out.push(KORTEST.on(lanes, lanes));
            self.out.jump_if(Cond::Equal, none);
        }
        self.moves(block, edge, lanes);
        self.out.place(none);
    }

    fn wait(&mut self, waiting: Waiting, lanes: Reg) {
        let Waiting::Some(waiting) = waiting else { return };
        let bits = self.out.unary(Bank::General, KMOV_TO_GENERAL, lanes);
        self.out.push(OR.of(W32).reversed().on(bits, waiting));
    }

    /// The label for a way that needs nothing but a jump.
    fn plain_jump(&self, flow: &Flow, rank: usize, way: &Way) -> Option<Label> {
        let Some(target) = way.target else { return Some(flow.onward(rank)) };
        let is_clear = target > rank && flow.targets[rank].next.is_none_or(|next| next > target);
        is_clear.then_some(flow.targets[target].body)
    }

    fn go(&mut self, flow: &Flow, rank: usize, way: &Way) {
        match (self.plain_jump(flow, rank, way), way.target) {
            (Some(label), _) => self.out.jump(label),
            (None, Some(header)) if header <= rank => self.go_round(flow, header..rank + 1),
            (None, target) => {
                let waiting = target.and_then(|target| flow.targets[target].waiting);
                self.wait(waiting.expect("lanes may wait where an edge is not clear"), self.active);
                self.out.jump(flow.onward(rank));
            }
        }
    }

    fn go_round(&mut self, flow: &Flow, blocks: Range<usize>) {
        let body = flow.targets[blocks.start].body;
        let steps = || self.draft.blocks[blocks.clone()].iter().flat_map(|block| &block.0.steps);
        let cost = 1 + steps().count() / STEPS_PER_FUEL;
        // A sub-group may have two chunks, which must meet in the same iteration.
        if !self.has_small_sub_groups()
            && steps().any(|step| {
                matches!(
                    step.op,
                    Op::Converge | Op::Shuffle(Scope::SubGroup) | Op::Scan(Scope::SubGroup, ..)
                )
            })
        {
            self.stop(Stop::Meet);
        }
        self.out.push(SUB.with_constant().only(FUEL).immediate(cost as i32));
        self.out.jump_if(Cond::Greater, body);
        self.out.items.push(Item::Suspend(OUT_OF_FUEL));
        self.out.jump(body);
    }
}
