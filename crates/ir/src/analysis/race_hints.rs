//! Finds the reads that a race detector need not compare: those that cannot race, and those whose
//! race is harmless.

use rustc_hash::{FxHashMap, FxHashSet};

use super::loops::Loops;
use super::origins::Origins;
use crate::address::Access;
use crate::function::{Function, Terminator, TooLarge, Value};
use crate::op::{AtomicOp, Op, Semantics};
use crate::ops::Func;

pub struct RaceHints {
    /// By rank: whether the block can run between the same two barriers as a write to local memory.
    meets_local_writes: Vec<bool>,
    tests: FxHashSet<Value>,
}

impl RaceHints {
    pub fn new(f: &Function, loops: &Loops, origins: &Origins) -> Result<Self, TooLarge> {
        f.charge(4 * f.value_count())?;
        Ok(Self { meets_local_writes: local_phases(f, loops, origins), tests: tests(f, loops) })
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

fn tests(f: &Function, loops: &Loops) -> FxHashSet<Value> {
    // The loads that do more than decide something.
    let mut computed_with = FxHashSet::<Value>::default();
    for &block in &loops.order {
        for inst in f[block].insts.iter().map(|&value| &f[value]) {
            if !matches!(inst.op, Op::Pure(Func::Eq | Func::Ne)) {
                computed_with.extend(&inst.args);
            }
        }
        computed_with.extend(f[block].terminator.edges().iter().flat_map(|edge| &edge.args));
    }
    // By address: the loads since the last barrier.
    let (mut loads, mut tests) = (FxHashMap::<Value, Vec<Value>>::default(), FxHashSet::default());
    for &block in &loops.order {
        for &value in &f[block].insts {
            let args = &f[value].args;
            match f[value].op {
                Op::Load { volatile: false, .. } => loads.entry(args[0]).or_default().push(value),
                Op::Atomic(atomic) if atomic != AtomicOp::Load => {
                    tests.extend(loads.remove(&args[0]).into_iter().flatten());
                }
                Op::Store { .. } if matches!(f[args[1]].op, Op::Const(_) | Op::Input(_)) => {
                    let earlier = loads.remove(&args[0]).into_iter().flatten();
                    tests.extend(earlier.filter(|load| !computed_with.contains(load)));
                }
                _ => {}
            }
        }
        if let Terminator::Barrier { .. } = f[block].terminator {
            loads.clear();
        }
    }
    tests
}
