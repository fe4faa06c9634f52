//! The `convert-at-loads` pass. The rows of a matrix are loaded together, and are too many for the
//! registers. So each is converted at once, and is spilled only in the form that the product reads.

use crate::function::{Block, Function, Value};
use crate::op::Op;

/// Moves an operation up to its one operand that is no constant, if that is a load or has moved so, and
/// has no other use. No alias may be in use.
pub fn convert_at_loads(f: &mut Function, blocks: &[Block]) {
    let mut uses = vec![0u32; f.value_count()];
    for &block in blocks {
        let operands = f[block].insts.iter().flat_map(|&value| &f[value].args);
        operands.chain(f[block].terminator.uses()).for_each(|used| uses[used.index()] += 1);
    }
    // By value: the block in which it may get a follower, and that follower.
    let (mut homes, mut followers) = (vec![None; uses.len()], vec![None; uses.len()]);
    let is_constant = |f: &Function, value: Value| f.as_constant(value).is_some();
    for &block in blocks {
        let (constants, mut rest): (Vec<Value>, Vec<Value>) =
            f[block].insts.iter().partition(|&&value| is_constant(f, value));
        rest.retain(|&value| {
            let mut operands = f[value].args.iter().filter(|&&arg| !is_constant(f, arg));
            let leader = match (f[value].op, operands.next(), operands.next()) {
                (Op::Pure(_), Some(only), None) => Some(only.index()),
                _ => None,
            };
            let leader = leader.filter(|&it| uses[it] == 1 && homes[it] == Some(block));
            leader.into_iter().for_each(|leader| followers[leader] = Some(value));
            if leader.is_some() || matches!(f[value].op, Op::Load { .. }) {
                homes[value.index()] = Some(block);
            }
            leader.is_none()
        });
        let chain = |first| std::iter::successors(Some(first), |it: &Value| followers[it.index()]);
        f[block].insts = constants.into_iter().chain(rest.into_iter().flat_map(chain)).collect();
    }
}
