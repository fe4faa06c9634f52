//! Proves that each work-item keeps to its own bytes of an allocation, as in `y[i] += x[i]`. Such
//! accesses cannot race, and need no shadow.

use smallvec::SmallVec;
use zemock_ir::ops::{Func, Width};
use zemock_ir::{Function, Op, Value, WorkItemId};

use crate::Launch;

/// The instructions that are looked at for one address.
const MAX_STEPS: u32 = 48;

/// A value that is a linear function of the ids, modulo its width.
#[derive(Clone, Copy, Default)]
struct Linear {
    constant: i64,
    /// Of the three local ids, and then of the three group ids.
    factors: [i64; 6],
}

impl Linear {
    fn of_constant(bits: u64, width: Width) -> Self {
        let unused = 64 - width.bits();
        Self { constant: (bits << unused) as i64 >> unused, ..Self::default() }
    }

    fn as_constant(self) -> Option<i64> {
        (self.factors == [0; 6]).then_some(self.constant)
    }

    /// `self + other * times`.
    fn plus(self, other: Self, times: i64) -> Self {
        let sum = |own: i64, other: i64| own.wrapping_add(other.wrapping_mul(times));
        let factors = std::array::from_fn(|id| sum(self.factors[id], other.factors[id]));
        Self { constant: sum(self.constant, other.constant), factors }
    }
}

struct Evaluator<'a> {
    f: &'a Function,
    launch: &'a Launch,
    /// How many values each id takes.
    counts: [u32; 6],
    steps: u32,
}

impl Evaluator<'_> {
    fn evaluate(&mut self, value: Value) -> Option<Linear> {
        self.steps = self.steps.checked_sub(1)?;
        let (f, launch, mut linear) = (self.f, self.launch, Linear::default());
        let inst = &f[value];
        match inst.op {
            Op::Const(bits) => linear = Linear::of_constant(bits, inst.width),
            Op::Input(input) => linear = Linear::of_constant(launch.input(input), inst.width),
            Op::WorkItemId(WorkItemId::Local(d)) => linear.factors[usize::from(d)] = 1,
            Op::WorkItemId(WorkItemId::Group(d)) => linear.factors[3 + usize::from(d)] = 1,
            Op::WorkItemId(WorkItemId::Global(d)) => {
                let d = usize::from(d);
                linear.constant = launch.global_offset[d] as i64;
                (linear.factors[d], linear.factors[3 + d]) = (1, launch.group_size[d].into());
            }
            Op::Pure(func) => {
                let args: SmallVec<[_; 3]> =
                    inst.args.iter().map(|&arg| self.evaluate(arg)).collect::<Option<_>>()?;
                linear = self.apply(func, [f[inst.args[0]].width, inst.width], &args)?;
            }
            _ => return None,
        }
        Some(linear)
    }

    fn apply(&self, func: Func, [from, to]: [Width; 2], args: &[Linear]) -> Option<Linear> {
        let zero = Linear::default();
        match (func, args) {
            (Func::Add, &[a, b]) => Some(a.plus(b, 1)),
            (Func::Sub, &[a, b]) => Some(a.plus(b, -1)),
            (Func::Mul, &[a, b]) => {
                [(a, b), (b, a)].iter().find_map(|(x, by)| Some(zero.plus(*x, by.as_constant()?)))
            }
            (Func::Resize, &[a]) if to <= from => Some(a),
            (Func::Resize | Func::SignExtend, &[a]) => {
                self.is_below(a, from.sign_bit()).then_some(a)
            }
            (Func::And, &[a, mask]) => {
                let limit = mask.as_constant()?.wrapping_add(1) as u64;
                (limit.is_power_of_two() && self.is_below(a, limit)).then_some(a)
            }
            _ => None,
        }
    }

    /// Whether it is from zero up to a limit for all work-items.
    fn is_below(&self, linear: Linear, limit: u64) -> bool {
        let reaches = linear
            .factors
            .iter()
            .zip(self.counts)
            .map(|(&factor, count)| i128::from(factor) * i128::from(count - 1));
        let [least, most] = [i128::min, i128::max].map(|pick| {
            i128::from(linear.constant) + reaches.clone().map(|it| pick(it, 0)).sum::<i128>()
        });
        least >= 0 && most < limit.into()
    }
}

/// Whether no two work-items of a launch reach the same byte by these accesses, each of which is an
/// address and a size. None stands for an access of any other form.
pub fn are_disjoint(
    f: &Function,
    launch: &Launch,
    accesses: impl Iterator<Item = Option<(Value, u64)>>,
) -> bool {
    let counts = std::array::from_fn(|id| [launch.group_size, launch.group_count][id / 3][id % 3]);
    // The factors that all must have, and the bytes that the first work-item reaches.
    let (mut common, mut start, mut end) = (None, i128::MAX, i128::MIN);
    for access in accesses {
        let mut evaluator = Evaluator { f, launch, counts, steps: MAX_STEPS };
        let Some((linear, size)) =
            access.and_then(|(address, size)| Some((evaluator.evaluate(address)?, size)))
        else {
            return false;
        };
        if *common.get_or_insert(linear.factors) != linear.factors {
            return false;
        }
        start = start.min(linear.constant.into());
        end = end.max(i128::from(linear.constant) + i128::from(size));
    }
    let Some(factors) = common else { return true };
    // Each id must step over all that those with smaller factors can reach.
    let mut ids: [_; 6] =
        std::array::from_fn(|id| (i128::from(factors[id]).abs(), i128::from(counts[id])));
    ids.sort_unstable();
    let step_over = |extent, &(factor, count): &(i128, i128)| {
        (factor >= extent).then_some(extent + factor * (count - 1))
    };
    ids.iter()
        .filter(|(_, count)| *count > 1)
        .try_fold(end - start, step_over)
        .is_some_and(|extent| extent < 1 << 63)
}
