//! Finds the counters of loops in the form `for (i = start; i < limit; i += step)`.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::loops::Loops;
use crate::function::{Function, Terminator, Value};
use crate::ops::Func;

/// A parameter of a loop's header. Its three values may be anything, and may change within the loop.
#[derive(Clone)]
pub struct Counter {
    pub start: Value,
    pub step: Value,
    pub limit: Value,
    /// The ranks of the blocks in which it is either its start or below the limit.
    pub blocks: Range<usize>,
}

/// By the parameter.
pub fn find_counters(f: &Function, loops: &Loops) -> FxHashMap<Value, Counter> {
    // By rank: the arguments of each edge that leads there, and where it comes from.
    let mut incoming = vec![Vec::new(); loops.order.len()];
    for (rank, &block) in loops.order.iter().enumerate() {
        for edge in f[block].terminator.edges() {
            incoming[loops.rank(edge.target)].push((rank, &edge.args));
        }
    }
    let mut counters = FxHashMap::default();
    for blocks in loops.all.iter().map(|it| it.blocks.clone()).filter(|_| !loops.irreducible) {
        let (header, [(_, starts), (latch, nexts)]) = (blocks.start, &incoming[blocks.start][..])
        else {
            continue;
        };
        // The two sides of `<`, if a block stays in the loop only while that holds.
        let test = |rank: usize| {
            let Terminator::Branch(condition, [_, other]) = &f[loops.order[rank]].terminator else {
                return None;
            };
            let sides = f.as_pure(*condition, Func::SLt).or(f.as_pure(*condition, Func::ULt));
            sides.filter(|_| !blocks.contains(&loops.rank(other.target)))
        };
        let params = &f[loops.order[header]].params;
        for ((&param, &start), &next) in params.iter().zip(starts.iter()).zip(nexts.iter()) {
            let step = match f.as_pure(next, Func::Add) {
                Some([own, step] | [step, own]) if own == param => step,
                _ => continue,
            };
            let (limit, blocks) = match (test(header), test(*latch)) {
                (Some([tested, limit]), _) if tested == param => (limit, header + 1..blocks.end),
                (_, Some([tested, limit])) if tested == next => (limit, blocks.clone()),
                _ => continue,
            };
            counters.insert(param, Counter { start, step, limit, blocks });
        }
    }
    counters
}
