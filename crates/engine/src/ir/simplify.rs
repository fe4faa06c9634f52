//! The passes that run until nothing changes: folding, merging, promotion and removal.

use std::mem::take;

use rustc_hash::FxHashMap;

use super::cfg::Cfg;
use super::promote::promote;
use super::{Block, End, Function, Op, TooLarge, Value, Values};
use crate::ops::{Func, Width};

/// Unoptimised code takes a round for each level of pointers that it keeps in variables.
const MAX_ROUNDS: usize = 64;

pub fn optimise(f: &mut Function) -> Result<(), TooLarge> {
    let mut aliases = Aliases::default();
    for round in 1..=MAX_ROUNDS {
        let cfg = Cfg::new(f)?;
        let mut changed = remove_trivial_params(f, &cfg, &mut aliases);
        changed |= fold_blocks(f, &cfg, &mut aliases)?;
        merge_blocks(f, &mut aliases)?;
        let cfg = Cfg::new(f)?;
        remove_dead(f, &cfg, &mut aliases)?;
        if round == MAX_ROUNDS || !(promote(f, &cfg, &mut aliases)? || changed) {
            break;
        }
    }
    Ok(())
}

/// Values that others stand in for.
#[derive(Default)]
pub struct Aliases(Vec<Option<Value>>);

impl Aliases {
    pub fn get(&mut self, value: Value) -> Value {
        let mut last = value;
        while let Some(&Some(next)) = self.0.get(last.index()) {
            last = next;
        }
        let mut step = value;
        while step != last {
            step = self.0[step.index()].replace(last).unwrap_or(last);
        }
        last
    }

    pub fn set(&mut self, value: Value, other: Value) {
        let other = self.get(other);
        // Malformed input can make a value stand for itself.
        if other != value {
            self.0.resize(self.0.len().max(value.index() + 1), None);
            self.0[value.index()] = Some(other);
        }
    }

    fn apply(&mut self, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = self.get(*value));
    }

    fn apply_to_end(&mut self, end: &mut End) {
        if let End::Branch(condition, _) = end {
            *condition = self.get(*condition);
        }
        end.edges_mut().iter_mut().for_each(|edge| self.apply(&mut edge.args));
    }
}

/// What the edges into `block` pass for one parameter.
fn incoming<'a>(
    f: &'a Function,
    cfg: &'a Cfg,
    block: Block,
    index: usize,
) -> impl Iterator<Item = Value> + 'a {
    let edges = cfg.preds[block.index()].iter().flat_map(|&pred| f[pred].end.edges());
    edges.filter(move |edge| edge.target == block).map(move |edge| edge.args[index])
}

fn retain_params(f: &mut Function, cfg: &Cfg, keep: impl Fn(Value) -> bool) {
    for &block in &cfg.order {
        let mut end = take(&mut f[block].end);
        for edge in end.edges_mut() {
            let mut params = f[edge.target].params.iter();
            edge.args.retain(|_| params.next().is_some_and(|&param| keep(param)));
        }
        f[block].end = end;
    }
    for &block in &cfg.order {
        f[block].params.retain(|param| keep(*param));
    }
}

/// Removes the parameters that only ever get one value.
fn remove_trivial_params(f: &mut Function, cfg: &Cfg, aliases: &mut Aliases) -> bool {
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
        retain_params(f, cfg, |param| aliases.0.get(param.index()).is_none_or(Option::is_none));
    }
    changed
}

/// Folds operations and branches, and shares repeated operations. Returns whether a branch went.
fn fold_blocks(f: &mut Function, cfg: &Cfg, aliases: &mut Aliases) -> Result<bool, TooLarge> {
    let mut seen: FxHashMap<(Func, Width, Values), (Value, Block)> = FxHashMap::default();
    let mut changed = false;
    for block in cfg.dominator_preorder() {
        f.current = block;
        let insts = take(&mut f[block].insts);
        f.spend(insts.len())?;
        for value in insts {
            aliases.apply(&mut f.insts[value.index()].args);
            if let Op::Pure(func) = f[value].op {
                let (width, args) = (f[value].width, f[value].args.clone());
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
        let mut end = take(&mut f[block].end);
        aliases.apply_to_end(&mut end);
        f.spend(end.edges().iter().map(|edge| 4 * edge.args.len()).sum())?;
        if let End::Branch(condition, edges) = &mut end {
            if let Some(bits) = f.as_constant(*condition) {
                end = End::Jump(edges[usize::from(bits == 0)].clone());
                changed = true;
            } else if let Some((inverse, 1)) = f.as_with_constant(*condition, Func::Xor) {
                *condition = inverse;
                edges.reverse();
            }
        }
        f.end(end);
    }
    Ok(changed)
}

/// Joins each block to a successor that has no other predecessor, and skips empty blocks.
fn merge_blocks(f: &mut Function, aliases: &mut Aliases) -> Result<(), TooLarge> {
    let cfg = Cfg::new(f)?;
    for &block in &cfg.order {
        while let End::Jump(edge) = &f[block].end
            && cfg.preds[edge.target.index()].len() == 1
        {
            let edge = edge.clone();
            let next = take(&mut f[edge.target]);
            for (&param, &arg) in next.params.iter().zip(&edge.args) {
                aliases.set(param, arg);
            }
            f[block].insts.extend(next.insts);
            f[block].end = next.end;
        }
    }
    for &block in cfg.order.iter().rev() {
        for index in 0..f[block].end.edges().len() {
            let next = &f[f[block].end.edges()[index].target];
            if let (End::Jump(onward), [], []) = (&next.end, &next.insts[..], &next.params[..]) {
                f.spend(onward.args.len())?;
                f[block].end.edges_mut()[index] = onward.clone();
            }
        }
    }
    Ok(())
}

/// Keeps what has an effect and all that it needs, and leaves no alias in use.
fn remove_dead(f: &mut Function, cfg: &Cfg, aliases: &mut Aliases) -> Result<(), TooLarge> {
    let mut work = Vec::new();
    let mut places = FxHashMap::default();
    f.spend(f.value_count() / 16)?;
    for &block in &cfg.order {
        let data = &mut f.blocks[block.index()];
        aliases.apply_to_end(&mut data.end);
        places.extend(data.params.iter().enumerate().map(|(i, &param)| (param, (block, i))));
        work.extend(data.end.condition());
        work.extend(data.insts.iter().filter(|value| f.insts[value.index()].op.has_effect()));
    }
    let mut live = vec![false; f.value_count()];
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut live[value.index()], true) {
            continue;
        }
        aliases.apply(&mut f.insts[value.index()].args);
        work.extend(&f[value].args);
        if let Some(&(block, index)) = places.get(&value) {
            work.extend(incoming(f, cfg, block, index));
        }
    }
    retain_params(f, cfg, |param| live[param.index()]);
    for &block in &cfg.order {
        f[block].insts.retain(|value| live[value.index()]);
    }
    Ok(())
}
