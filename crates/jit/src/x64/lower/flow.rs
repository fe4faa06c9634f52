//! Control flow. `active` is the mask of the lanes that run, and the others wait at later blocks.
//!
//! Each block at which lanes may wait starts with code that collects them, or skips to the next
//! such block if there are none. [`crate::reconvergence`] says which blocks those are.

use std::ops::Range;

use zemock_ir::analysis::Loops;
use zemock_ir::chunk::LANES;
use zemock_ir::ops::Width::W32;
use zemock_ir::vcode::{Class, Kind, VBlock, VEdge, VInst, VReg, VTerminator};
use zemock_ir::{GroupScope, Op, Scan};

use super::{GENERAL, Lowering};
use crate::abi::OUT_OF_FUEL;
use crate::code::SyncPoint;
use crate::reconvergence::{NextWait, find_waits, fork_of, in_order, predecessors};
use crate::x64::buffer::{Item, Label};
use crate::x64::operands::{FRAME, FUEL};
use crate::x64::simd::Mask;
use crate::x64::x86::*;

/// How many instructions in native code take as long as one does in the interpreter.
const INSTRUCTIONS_PER_FUEL: usize = 4;

/// The labels of a block, and what is known of the lanes around it.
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
    Mask(Mem),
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

/// The instruction of this block that defines a register, if one does.
fn definition(block: &VBlock, register: VReg) -> Option<&VInst> {
    block.insts.iter().rfind(|inst| inst.result == register)
}

pub fn is_group_reduction(inst: &VInst) -> bool {
    inst.kind == Kind::Other && matches!(inst.op, Op::Scan(GroupScope::Group, _, Scan::Reduce))
}

impl Lowering<'_> {
    /// Lowers all the blocks.
    pub fn blocks(&mut self, loops: &Loops) -> Option<()> {
        let (next, preds) = (find_waits(self.code, loops)?, predecessors(self.code));
        let mut targets = Vec::<Target>::new();
        for (rank, NextWait { on_entry: skip, on_exit: next }) in next.into_iter().enumerate() {
            let may_wait = targets.last().is_some_and(|before| before.next == Some(rank));
            let waiting = may_wait.then(|| match fork_of(self.code, &preds, rank) {
                Some(fork) => {
                    targets[fork].joins.push(rank);
                    Waiting::All(self.out.fresh(GENERAL))
                }
                None => {
                    self.frame_end += size_of::<u64>();
                    Waiting::Mask(FRAME.at(self.frame_end - size_of::<u64>()))
                }
            });
            let [collect, body] = [(); 2].map(|()| self.out.label());
            targets.push(Target { collect, body, waiting, joins: Vec::new(), skip, next });
        }
        let flow = Flow { loops, targets, finish: self.out.label() };
        for (rank, block) in self.code.blocks.iter().enumerate() {
            self.annotate(|_| format!("rank{rank}:"));
            self.enter(&flow, rank);
            self.block_body(rank, &preds[rank]);
            for target in flow.targets[rank].joins.iter().map(|&join| &flow.targets[join]) {
                if let Some(Waiting::All(lanes)) = target.waiting {
                    self.out.push(Inst::copy(lanes, self.active));
                }
            }
            self.annotate(|_| format!("end of rank{rank}"));
            self.leave(&flow, rank, block);
            let ending = loops.around(rank).take_while(|&it| loops.all[it].blocks.end == rank + 1);
            self.out.items.extend(ending.map(|_| Item::EndLoop));
        }
        self.out.items.extend([Item::Label(flow.finish), Item::Finish]);
        Some(())
    }

    /// The start of a block: collects the lanes that wait there.
    fn enter(&mut self, flow: &Flow, rank: usize) {
        let target = &flow.targets[rank];
        self.out.place(target.collect);
        if let Some(Waiting::All(lanes)) = target.waiting {
            self.out.push(Inst::copy(self.active, lanes));
        } else if let Some(Waiting::Mask(waiting)) = target.waiting {
            self.out.push(Inst::copy(self.active, waiting));
            self.out.jump_by_zero(self.active, Cond::Equal, flow.collect(target.skip));
            self.out.push(MOV_CONSTANT.only(waiting));
        }
        if flow.loops.around(rank).next().is_some_and(|it| flow.loops.all[it].blocks.start == rank)
        {
            self.out.items.push(Item::BeginLoop);
        }
        self.out.place(target.body);
        self.others_wait = target.next.is_some();
        self.in_loop = flow.loops.around(rank).next().is_some();
        self.available = Default::default();
    }

    fn leave(&mut self, flow: &Flow, rank: usize, block: &VBlock) {
        match block.terminator {
            VTerminator::Trap(code) => {
                self.publish_lanes(self.active);
                self.sync_point(SyncPoint::Trap(code));
            }
            VTerminator::Jump(ref edge) => {
                self.moves(edge, self.active);
                self.take_edge(flow, rank, edge);
            }
            VTerminator::Barrier(ref edge, _) => {
                self.moves(edge, self.active);
                if !(self.merges_barriers && self.leads_to_reduction(edge)) {
                    self.sync_point(SyncPoint::Barrier);
                }
                self.take_edge(flow, rank, edge);
            }
            VTerminator::Branch { is_divergent: false, condition, ref edges } => {
                self.uniform_branch(flow, rank, condition, edges);
            }
            VTerminator::Branch { is_divergent: true, condition, ref edges } => {
                self.divergent_branch(flow, rank, condition, edges);
            }
        }
    }

    /// Whether the work-group is about to meet anyway, and nothing comes before that which a
    /// barrier orders.
    fn leads_to_reduction(&self, edge: &VEdge) -> bool {
        let mut insts = edge.target.iter().flat_map(|&target| &self.code.blocks[target].insts);
        let first = insts.find(|inst| !matches!(inst.kind, Kind::Pure(_) | Kind::Move { .. }));
        first.is_some_and(|inst| {
            is_group_reduction(inst) && self.facts(inst.args[2]).constant == Some(0)
        })
    }

    /// A branch that all active lanes take the same way. The conditional jump is the back edge if
    /// there is one, and else the later edge, so that the earlier one can fall through.
    fn uniform_branch(&mut self, flow: &Flow, rank: usize, condition: VReg, edges: &[VEdge; 2]) {
        let holds = self.condition(&self.code.blocks[rank], condition);
        let [earlier, later] = in_order(edges);
        let is_back_edge = edges[earlier].target.is_some_and(|target| target <= rank);
        let [first, second] = if is_back_edge { [earlier, later] } else { [later, earlier] };
        let is_taken = |index| if index == 0 { holds } else { holds.inverse() };
        match self.plain_jump(flow, rank, &edges[first]) {
            Some(label) if edges[first].moves.is_empty() => {
                self.out.jump_if(is_taken(first), label)
            }
            _ => {
                let other = self.out.label();
                self.out.jump_if(is_taken(second), other);
                self.moves(&edges[first], self.active);
                self.take_edge(flow, rank, &edges[first]);
                self.out.place(other);
            }
        }
        self.moves(&edges[second], self.active);
        self.take_edge(flow, rank, &edges[second]);
    }

    /// A branch that may part the lanes. Those for the later block are left waiting there, and the
    /// rest go on, if there are any.
    fn divergent_branch(&mut self, flow: &Flow, rank: usize, condition: VReg, edges: &[VEdge; 2]) {
        let [earlier, later] = in_order(edges);
        let holds = self.mask(condition);
        let holds = self.out.bits(holds);
        let taking = |this: &mut Self, index| match index {
            0 => this.out.update(this.active, |it| AND.on(it, holds)),
            _ => this.out.make(GENERAL, |to| ANDN.on(to, this.active).and(holds)),
        };
        // Before any move, since the condition may be a variable that one overwrites.
        let [staying, leaving] = [earlier, later].map(|index| taking(self, index));
        if let Some(waiting) = edges[later].target.and_then(|it| flow.targets[it].waiting) {
            self.moves_if_any(&edges[later], leaving);
            self.wait(waiting, leaving);
        }
        self.out.push(Inst::copy(self.active, staying));
        self.out.jump_by_zero(self.active, Cond::Equal, flow.onward(rank));
        self.moves(&edges[earlier], self.active);
        self.take_edge(flow, rank, &edges[earlier]);
    }

    /// Sets the flags for a condition of the whole chunk, and returns when it holds.
    fn condition(&mut self, block: &VBlock, condition: VReg) -> Cond {
        if let Some(inst) = definition(block, condition)
            && let (Kind::Pure(func), [a, b, _]) = (inst.kind, inst.args)
            && let Some(cond) = self.test(func, a, b)
        {
            return cond;
        }
        let scalar = self.scalar(condition);
        self.out.push(TEST.on(scalar, scalar));
        Cond::NotEqual
    }

    fn moves(&mut self, edge: &VEdge, lanes: Reg) {
        let (bits, mut words) = (Mask::Bits(lanes), None);
        for inst in &edge.moves {
            let mask = match inst.width {
                _ if edge.in_place.contains(&inst.result) => None,
                W32 => Some(*words.get_or_insert_with(|| self.out.for_width(W32, bits))),
                _ => Some(bits),
            };
            self.lower_move(inst, mask);
        }
    }

    /// The same for lanes that may be none. A move of a value for the whole chunk has no mask, so
    /// it is then skipped.
    fn moves_if_any(&mut self, edge: &VEdge, lanes: Reg) {
        let none = self.out.label();
        if edge.moves.iter().any(|inst| self.code[inst.result].class == Class::PerChunk) {
            self.out.jump_by_zero(lanes, Cond::Equal, none);
        }
        self.moves(edge, lanes);
        self.out.place(none);
    }

    /// Leaves some lanes waiting at a block.
    fn wait(&mut self, waiting: Waiting, lanes: Reg) {
        let Waiting::Mask(waiting) = waiting else { return };
        self.out.push(OR.reversed().on(lanes, waiting));
    }

    /// The label for an edge that needs nothing but a jump.
    fn plain_jump(&self, flow: &Flow, rank: usize, edge: &VEdge) -> Option<Label> {
        let Some(target) = edge.target else { return Some(flow.onward(rank)) };
        let is_clear = target > rank && flow.targets[rank].next.is_none_or(|next| next > target);
        is_clear.then_some(flow.targets[target].body)
    }

    /// Takes an edge with all the active lanes.
    fn take_edge(&mut self, flow: &Flow, rank: usize, edge: &VEdge) {
        match (self.plain_jump(flow, rank, edge), edge.target) {
            (Some(label), _) => self.out.jump(label),
            (None, Some(header)) if header <= rank => self.back_edge(flow, header..rank + 1),
            (None, target) => {
                let waiting = target.and_then(|target| flow.targets[target].waiting);
                self.wait(waiting.expect("lanes may wait where an edge is not clear"), self.active);
                self.out.jump(flow.onward(rank));
            }
        }
    }

    /// The back edge of a loop. It takes fuel, and suspends the chunk when there is none left, so
    /// that a long loop does not keep its thread.
    fn back_edge(&mut self, flow: &Flow, blocks: Range<usize>) {
        let body = flow.targets[blocks.start].body;
        let insts = || self.code.blocks[blocks.clone()].iter().flat_map(|block| &block.insts);
        let cost = 1 + insts().count() * (self.code.lanes / LANES) / INSTRUCTIONS_PER_FUEL;
        // A sub-group may have two chunks, which must meet in the same iteration.
        let is_collective = |inst: &VInst| inst.op.execution_scope() == Some(GroupScope::SubGroup);
        let must_meet = |inst| is_collective(inst) || self.shares_in_lockstep(inst).is_some();
        if !self.has_small_sub_groups() && insts().any(must_meet) {
            self.sync_point(SyncPoint::Converge);
        }
        self.out.push(SUB.with_constant().only(FUEL).immediate(cost as i32));
        self.out.jump_if(Cond::Greater, body);
        self.out.items.push(Item::Suspend(OUT_OF_FUEL));
        self.out.jump(body);
    }
}
