//! Finds how many bytes each of explicit SIMD's long vectors has.

use rustc_hash::FxHashMap;

use crate::function::{Block, Function, Value};
use crate::op::Op;

/// The bytes in each vector among `blocks`. A parameter has the size of what is passed to it. Where
/// malformed code gives a value several sizes, it has the largest.
pub fn vector_sizes(f: &Function, blocks: &[Block]) -> FxHashMap<Value, u32> {
    let mut known = Vec::new();
    for &value in blocks.iter().flat_map(|&block| &f[block].insts) {
        if let Op::Vector(op) = f[value].op {
            let operands = f[value].args.iter().copied().zip(op.operands());
            let typed = operands.chain(op.result().map(|ty| (value, ty)));
            known.extend(typed.filter_map(|(value, ty)| Some((ty.bytes()?, value))));
        }
    }
    let mut sizes = FxHashMap::default();
    if known.is_empty() {
        return sizes;
    }
    let mut neighbours = FxHashMap::<Value, Vec<Value>>::default();
    for edge in blocks.iter().flat_map(|&block| f[block].terminator.edges()) {
        for (&param, &arg) in f[edge.target].params.iter().zip(&edge.args) {
            neighbours.entry(param).or_default().push(arg);
            neighbours.entry(arg).or_default().push(param);
        }
    }
    // The largest come off first, so each value is given a size once.
    known.sort_unstable();
    while let Some((bytes, value)) = known.pop() {
        if !f[value].op.is_leaf() && !sizes.contains_key(&value) {
            sizes.insert(value, bytes);
            known.extend(neighbours.get(&value).into_iter().flatten().map(|&it| (bytes, it)));
        }
    }
    sizes
}
