//! The `hoist-shuffles` pass, which lets a shuffle read a work-item that has branched round it.
//!
//! The specifications leave the result open. On a card a shuffle reads a register, whether its
//! lane is active or not, and libraries write `if (lane > j) x -= a * shuffle(x, j)`. Our registers
//! keep nothing for lanes that are elsewhere, so the shuffle moves above the branch, where both
//! work-items are active. That changes no result that was defined.

use crate::analysis::{Cfg, Loops};
use crate::function::{Block, Function, TooLarge, Value};
use crate::op::{GroupScope, Op};

/// How many dominators are tried for each shuffle.
const MAX_LEVELS: usize = 32;
/// How deep the arithmetic may be that has to move too, such as the packing of a complex number.
const MAX_OPERAND_DEPTH: usize = 6;

const SHUFFLE: Op = Op::Shuffle(GroupScope::SubGroup);

/// Moves each shuffle of a sub-group above the branches that lie between it and what it depends on,
/// within one loop. No alias may be in use.
pub fn hoist_shuffles(f: &mut Function) -> Result<(), TooLarge> {
    if !f.insts.iter().any(|inst| inst.op == SHUFFLE) {
        return Ok(());
    }
    let (loops, cfg) = (Loops::new(f)?, Cfg::new(f)?);
    let mut homes = vec![Block::ENTRY; f.value_count()];
    let mut shuffles = Vec::new();
    for &block in &cfg.order {
        for value in f[block].params.iter().chain(&f[block].insts) {
            homes[value.index()] = block;
        }
        shuffles.extend(f[block].insts.iter().filter(|&&value| f[value].op == SHUFFLE));
    }
    let mut hoister = Hoister { f, cfg: &cfg, loops, homes };
    for shuffle in shuffles {
        if let Some(target) = hoister.target(shuffle)? {
            hoister.move_to(target, shuffle);
        }
    }
    let homes = hoister.homes;
    for &block in &cfg.order {
        f[block].insts.retain(|value| homes[value.index()] == block);
    }
    Ok(())
}

struct Hoister<'a> {
    f: &'a mut Function,
    cfg: &'a Cfg,
    loops: Loops,
    /// The block that defines each value. One that has moved is still listed in its old block too.
    homes: Vec<Block>,
}

impl Hoister<'_> {
    /// The highest block that branches round a shuffle, and can compute it.
    fn target(&self, shuffle: Value) -> Result<Option<Block>, TooLarge> {
        let [value, index] = self.f[shuffle].args[..] else { return Ok(None) };
        let innermost_loop = |block| self.loops.around(self.loops.rank(block)).next();
        let (mut block, mut target) = (self.homes[shuffle.index()], None);
        for _ in 0..MAX_LEVELS {
            let above = self.cfg.idom[block.index()];
            if block == Block::ENTRY
                || innermost_loop(above) != innermost_loop(block)
                || !self.can_compute(value, above, MAX_OPERAND_DEPTH)?
                || !self.can_compute(index, above, MAX_OPERAND_DEPTH)?
            {
                break;
            }
            let is_a_side = self.cfg.preds[block.index()].len() == 1;
            if is_a_side && self.f[above].terminator.condition().is_some() {
                target = Some(above);
            }
            block = above;
        }
        Ok(target)
    }

    fn is_defined(&self, value: Value, at: Block) -> bool {
        self.cfg.dominates(self.homes[value.index()], at)
    }

    fn can_compute(&self, value: Value, at: Block, depth: usize) -> Result<bool, TooLarge> {
        self.f.charge(1)?;
        if self.is_defined(value, at) {
            return Ok(true);
        }
        let inst = &self.f[value];
        let may_move = depth > 0 && matches!(inst.op, Op::Pure(_));
        inst.args
            .iter()
            .try_fold(may_move, |all, &arg| Ok(all && self.can_compute(arg, at, depth - 1)?))
    }

    /// Appends an instruction to a block, after the operands that it lacks there.
    fn move_to(&mut self, target: Block, value: Value) {
        if self.is_defined(value, target) {
            return;
        }
        for arg in self.f[value].args.clone() {
            self.move_to(target, arg);
        }
        self.homes[value.index()] = target;
        self.f[target].insts.push(value);
    }
}
