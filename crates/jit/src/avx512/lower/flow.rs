//! Control flow. `active` is the mask of the lanes that run, and the others wait at later blocks.
//!
//! Each block at which lanes may wait starts with code that collects them, or skips to the next
//! such block if there are none. [`crate::reconvergence`] says which blocks those are.

use std::ops::Range;

use zemock_ir::GroupScope;
use zemock_ir::analysis::Loops;
use zemock_ir::ops::Width::W32;
use zemock_ir::vcode::{Class, Kind, VBlock, VEdge, VInst, VReg, VTerminator};

use super::Lowering;
use crate::abi::OUT_OF_FUEL;
use crate::avx512::buffer::{Item, Label};
use crate::avx512::operands::{FRAME, FUEL};
use crate::avx512::x86::*;
use crate::code::SyncPoint;
use crate::reconvergence::{NextWait, find_waits, fork_of, in_order, predecessors};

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

impl Lowering<'_> {
    /// Lowers all the blocks. Returns where the masks of waiting lanes are, which start at `first`
    /// in a frame.
    pub fn blocks(&mut self, loops: &Loops, first: usize) -> Option<Range<usize>> {
        let (next, mut end) = (find_waits(self.code, loops)?, first);
        let preds = predecessors(self.code);
        let mut targets = Vec::<Target>::new();
        for (rank, NextWait { on_entry: skip, on_exit: next }) in next.into_iter().enumerate() {
            let may_wait = targets.last().is_some_and(|before| before.next == Some(rank));
            let waiting = may_wait.then(|| match fork_of(self.code, &preds, rank) {
                Some(fork) => {
                    targets[fork].joins.push(rank);
                    Waiting::All(self.out.fresh(RegClass::Mask))
                }
                None => {
                    end += size_of::<u32>();
                    Waiting::Mask(FRAME.at(end - size_of::<u32>()))
                }
            });
            let [collect, body] = [(); 2].map(|()| self.out.label());
            targets.push(Target { collect, body, waiting, joins: Vec::new(), skip, next });
        }
        let flow = Flow { loops, targets, finish: self.out.label() };
        for (rank, block) in self.code.blocks.iter().enumerate() {
            self.annotate(|_| format!("rank{rank}:"));
            self.enter(&flow, rank);
            self.block_body(&block.insts);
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
        Some(first..end)
    }

    /// The start of a block: collects the lanes that wait there.
    fn enter(&mut self, flow: &Flow, rank: usize) {
        let target = &flow.targets[rank];
        self.out.place(target.collect);
        if let Some(Waiting::All(lanes)) = target.waiting {
            self.out.push(Inst::copy(self.active, lanes));
        } else if let Some(Waiting::Mask(waiting)) = target.waiting {
            let lanes = self.out.unary(RegClass::General, MOV.of(W32), waiting);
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
                self.sync_point(SyncPoint::Barrier);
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
        let holds = self.mask_or_skip(&self.code.blocks[rank], condition, later == 0, |this| {
            this.moves(&edges[later], this.active);
            this.take_edge(flow, rank, &edges[later]);
        });
        let taking = |index| if index == 0 { KAND } else { KANDN };
        if let Some(waiting) = edges[later].target.and_then(|it| flow.targets[it].waiting) {
            let leaving = self.combine_masks(taking(later), holds, self.active);
            self.moves_if_any(&edges[later], leaving);
            self.wait(waiting, leaving);
        }
        self.out.push(taking(earlier).on(self.active, self.active).and(holds));
        self.out.push(KORTEST.on(self.active, self.active));
        self.out.jump_if(Cond::Equal, flow.onward(rank));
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

    /// The mask of a condition. A comparison of an index with a bound mostly has one answer for
    /// the whole chunk, which its ends show. If that is `answer`, the code of `skip` runs instead.
    fn mask_or_skip(
        &mut self,
        block: &VBlock,
        condition: VReg,
        answer: bool,
        skip: impl FnOnce(&mut Self),
    ) -> Reg {
        let mixed = self.out.label();
        if let Some(inst) = definition(block, condition)
            && let (Kind::Pure(func), [a, b, _]) = (inst.kind, inst.args)
            && self.unless_all(func, [a, b], answer, mixed).is_some()
        {
            skip(self);
            self.out.place(mixed);
            // This leaves the first definition dead, unless something else reads it.
            return self.comparison(func, a, b).unwrap_or_else(|| self.mask(condition));
        }
        self.mask(condition)
    }

    fn moves(&mut self, edge: &VEdge, lanes: Reg) {
        for inst in &edge.moves {
            let needs_mask = !edge.in_place.contains(&inst.result);
            self.lower_move(inst, needs_mask.then_some(lanes));
        }
    }

    /// The same for lanes that may be none. A move of a value for the whole chunk has no mask, so
    /// it is then skipped.
    fn moves_if_any(&mut self, edge: &VEdge, lanes: Reg) {
        let none = self.out.label();
        if edge.moves.iter().any(|inst| self.code[inst.result].class == Class::PerChunk) {
            self.out.push(KORTEST.on(lanes, lanes));
            self.out.jump_if(Cond::Equal, none);
        }
        self.moves(edge, lanes);
        self.out.place(none);
    }

    /// Leaves some lanes waiting at a block.
    fn wait(&mut self, waiting: Waiting, lanes: Reg) {
        let Waiting::Mask(waiting) = waiting else { return };
        let bits = self.out.unary(RegClass::General, KMOV_TO_GENERAL, lanes);
        self.out.push(OR.of(W32).reversed().on(bits, waiting));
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
        let cost = 1 + insts().count() / INSTRUCTIONS_PER_FUEL;
        // A sub-group may have two chunks, which must meet in the same iteration.
        let is_collective = |inst: &VInst| inst.op.execution_scope() == Some(GroupScope::SubGroup);
        if !self.has_small_sub_groups() && insts().any(is_collective) {
            self.sync_point(SyncPoint::Converge);
        }
        self.out.push(SUB.with_constant().only(FUEL).immediate(cost as i32));
        self.out.jump_if(Cond::Greater, body);
        self.out.items.push(Item::Suspend(OUT_OF_FUEL));
        self.out.jump(body);
    }
}
