//! The `merge-blocks` pass, which straightens the control-flow graph.
//!
//! Inlining and folded branches leave chains of blocks, and blocks that only jump on.

use std::mem::take;

use super::aliases::Aliases;
use crate::analysis::Cfg;
use crate::function::{Function, Terminator, TooLarge};

/// Joins each block to a successor that has no other predecessor, and skips empty blocks.
pub fn merge_blocks(f: &mut Function, aliases: &mut Aliases) -> Result<(), TooLarge> {
    let cfg = Cfg::new(f)?;
    for &block in &cfg.order {
        while let Terminator::Jump(edge) = &f[block].terminator
            && cfg.preds[edge.target.index()].len() == 1
        {
            let edge = edge.clone();
            let next = take(&mut f[edge.target]);
            for (&param, &arg) in next.params.iter().zip(&edge.args) {
                aliases.set(param, arg);
            }
            f[block].insts.extend(next.insts);
            f[block].terminator = next.terminator;
        }
    }
    for &block in cfg.order.iter().rev() {
        for index in 0..f[block].terminator.edges().len() {
            let next = &f[f[block].terminator.edges()[index].target];
            if let (Terminator::Jump(onward), [], []) =
                (&next.terminator, &next.insts[..], &next.params[..])
            {
                f.charge(onward.args.len())?;
                f[block].terminator.edges_mut()[index] = onward.clone();
            }
        }
    }
    Ok(())
}
