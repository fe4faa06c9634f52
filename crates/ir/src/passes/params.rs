//! The `trivial-params` pass, which removes block parameters (phis) that only ever get one value.

use std::mem::take;

use super::aliases::Aliases;
use crate::analysis::Cfg;
use crate::function::{Block, Function, Value};

/// What the edges into `block` pass for one parameter.
pub fn incoming<'a>(
    f: &'a Function,
    cfg: &'a Cfg,
    block: Block,
    index: usize,
) -> impl Iterator<Item = Value> + 'a {
    let edges = cfg.preds[block.index()].iter().flat_map(|&pred| f[pred].terminator.edges());
    edges.filter(move |edge| edge.target == block).map(move |edge| edge.args[index])
}

/// Removes the parameters that are not to be kept, and the arguments that edges pass for them.
pub fn retain_params(f: &mut Function, cfg: &Cfg, keep: impl Fn(Value) -> bool) {
    for &block in &cfg.order {
        let mut terminator = take(&mut f[block].terminator);
        for edge in terminator.edges_mut() {
            let mut params = f[edge.target].params.iter();
            edge.args.retain(|_| params.next().is_some_and(|&param| keep(param)));
        }
        f[block].terminator = terminator;
    }
    for &block in &cfg.order {
        f[block].params.retain(|param| keep(*param));
    }
}

/// Returns whether any parameter was removed.
pub fn remove_trivial_params(f: &mut Function, cfg: &Cfg, aliases: &mut Aliases) -> bool {
    let mut changed = false;
    // Going backwards finds inner loops first, which makes those around them trivial.
    for &block in cfg.order.iter().rev().chain(&cfg.order) {
        for (index, &param) in f[block].params.iter().enumerate() {
            if aliases.get(param) != param {
                continue;
            }
            let values = incoming(f, cfg, block, index).map(|value| aliases.get(value));
            let mut others = values.filter(|&value| value != param);
            let only = others.next().filter(|&first| others.all(|value| value == first));
            drop(others);
            if let Some(only) = only {
                aliases.set(param, only);
                changed = true;
            }
        }
    }
    if changed {
        retain_params(f, cfg, |param| !aliases.is_replaced(param));
    }
    changed
}
