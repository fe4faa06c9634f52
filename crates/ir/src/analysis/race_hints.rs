//! Finds the reads that a race detector need not compare: those that cannot race, and those whose
//! race is harmless.

use rustc_hash::{FxHashMap, FxHashSet};

use super::loops::Loops;
use super::origins::Origins;
use crate::address::Access;
use crate::function::{Function, Terminator, TooLarge, Value};
use crate::op::{AtomicOp, Op, Semantics};

pub struct RaceHints {
    /// By rank: whether the block can run between the same two barriers as a write to local memory.
    meets_local_writes: Vec<bool>,
    tests: FxHashSet<Value>,
}

impl RaceHints {
    pub fn new(f: &Function, loops: &Loops, origins: &Origins) -> Result<Self, TooLarge> {
        f.charge(4 * f.value_count())?;
        Ok(Self {
            meets_local_writes: local_phases(f, loops, origins),
            tests: tests(f, loops, origins),
        })
    }

    pub fn may_meet_local_writes(&self, rank: usize) -> bool {
        self.meets_local_writes[rank]
    }

    /// Whether a load only looks at a location before an atomic updates it, or before it is set to a
    /// value that is the same for all work-items. A stale value then only costs a needless write.
    pub fn tests_before_setting(&self, load: Value) -> bool {
        self.tests.contains(&load)
    }
}

fn local_phases(f: &Function, loops: &Loops, origins: &Origins) -> Vec<bool> {
    let writes_locally = |&value: &Value| {
        let writes = match f[value].op {
            Op::Store { .. } | Op::Copy { .. } | Op::Atomic(_) => true,
            Op::Vector(op) => op.access() == Some(Access::Write),
            Op::BlockAccess(block) => block.access == Access::Write,
            _ => false,
        };
        writes && origins.of(f[value].args[0]).may_be_local()
    };
    let mut neighbours = vec![Vec::new(); loops.order.len()];
    for (rank, &block) in loops.order.iter().enumerate() {
        let local = u64::from(Semantics::WORKGROUP_MEMORY.bits());
        let fences = |semantics| f.as_constant(semantics).is_some_and(|bits| bits & local != 0);
        if !matches!(f[block].terminator, Terminator::Barrier { ordering: [_, it], .. } if fences(it))
        {
            for target in f[block].terminator.edges().iter().map(|edge| loops.rank(edge.target)) {
                neighbours[rank].push(target);
                neighbours[target].push(rank);
            }
        }
    }
    let has_write = |&rank: &usize| f[loops.order[rank]].insts.iter().any(writes_locally);
    let mut work = Vec::from_iter((0..neighbours.len()).filter(has_write));
    let mut is_reached = vec![false; neighbours.len()];
    while let Some(rank) = work.pop() {
        if !std::mem::replace(&mut is_reached[rank], true) {
            work.extend(&neighbours[rank]);
        }
    }
    is_reached
}

/// Whether a value comes of a little arithmetic on arguments and constants.
fn is_uniform(f: &Function, value: Value, depth: usize) -> bool {
    match f[value].op {
        Op::Const(_) | Op::Input(_) => true,
        Op::Pure(_) => depth > 0 && f[value].args.iter().all(|&arg| is_uniform(f, arg, depth - 1)),
        _ => false,
    }
}

fn tests(f: &Function, loops: &Loops, origins: &Origins) -> FxHashSet<Value> {
    // The values that do more than decide something.
    let mut computed_with = FxHashSet::<Value>::default();
    for &block in &loops.order {
        for inst in f[block].insts.iter().map(|&value| &f[value]) {
            if !matches!(inst.op, Op::Pure(func) if func.compares()) {
                computed_with.extend(&inst.args);
            }
        }
        computed_with.extend(f[block].terminator.edges().iter().flat_map(|edge| &edge.args));
    }
    // The loads since the last barrier: all by their addresses, and those that are only compared by
    // the arguments that they come from. A search of a graph tests other nodes than it marks.
    let mut by_address = FxHashMap::<Value, Vec<Value>>::default();
    let mut by_arguments = FxHashMap::<u64, Vec<Value>>::default();
    let mut tests = FxHashSet::default();
    for &block in &loops.order {
        for &value in &f[block].insts {
            let [address, ref rest @ ..] = f[value].args[..] else { continue };
            let (op, arguments) = (f[value].op, origins.of(address).arguments());
            let is_exchange = op == Op::Atomic(AtomicOp::CompareExchange);
            match op {
                Op::Load { volatile: false, .. } => {
                    by_address.entry(address).or_default().push(value);
                    if arguments != 0
                        && !origins.of(address).is_variable()
                        && !computed_with.contains(&value)
                    {
                        by_arguments.entry(arguments).or_default().push(value);
                    }
                    continue;
                }
                Op::Atomic(atomic) if atomic != AtomicOp::Load => {}
                Op::Store { .. } if is_uniform(f, rest[0], 3) => {
                    tests.extend(by_arguments.remove(&arguments).into_iter().flatten());
                }
                _ => continue,
            }
            let earlier = by_address.remove(&address).into_iter().flatten();
            tests.extend(earlier.filter(|load| is_exchange || !computed_with.contains(load)));
        }
        if let Terminator::Barrier { .. } = f[block].terminator {
            by_address.clear();
            by_arguments.clear();
        }
    }
    tests
}
