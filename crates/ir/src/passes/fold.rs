//! The `fold` pass: constant folding, common subexpression elimination and branch folding.
//!
//! It walks the dominator tree, so the operands of an instruction are simplified before it is.

use std::mem::take;

use rustc_hash::FxHashMap;

use super::aliases::Aliases;
use crate::analysis::Cfg;
use crate::function::{Block, Function, Terminator, TooLarge, Value, Values};
use crate::op::Op;
use crate::ops::{Func, Width};

/// Returns whether a branch became a jump.
pub fn fold_blocks(f: &mut Function, cfg: &Cfg, aliases: &mut Aliases) -> Result<bool, TooLarge> {
    let mut seen: FxHashMap<(Func, Width, Values), (Value, Block)> = FxHashMap::default();
    let mut changed = false;
    for block in cfg.dominator_preorder() {
        f.current = block;
        let insts = take(&mut f[block].insts);
        f.charge(insts.len())?;
        for value in insts {
            aliases.apply(&mut f.insts[value.index()].args);
            if let Op::Pure(func) = f[value].op {
                let (width, args) = (f[value].width, f[value].args.clone());
                f.line = f[value].line;
                let simpler = f.fold(func, width, &args).or_else(|| {
                    let earlier = seen.entry((func, width, args)).or_insert((value, block));
                    if !cfg.dominates(earlier.1, block) {
                        *earlier = (value, block);
                    }
                    (earlier.0 != value).then_some(earlier.0)
                });
                if let Some(simpler) = simpler {
                    aliases.set(value, simpler);
                    continue;
                }
            }
            f[block].insts.push(value);
        }
        let mut terminator = take(&mut f[block].terminator);
        aliases.apply_to_terminator(&mut terminator);
        f.charge(terminator.edges().iter().map(|edge| 4 * edge.args.len()).sum())?;
        if let Terminator::Branch(condition, edges) = &mut terminator {
            if let Some(bits) = f.as_constant(*condition) {
                terminator = Terminator::Jump(edges[usize::from(bits == 0)].clone());
                changed = true;
            } else if let Some((inverse, 1)) = f.as_with_constant(*condition, Func::Xor) {
                *condition = inverse;
                edges.reverse();
            }
        }
        f.terminate(terminator);
    }
    Ok(changed)
}
