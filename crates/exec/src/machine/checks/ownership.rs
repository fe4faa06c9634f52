//! Proves that each work-item keeps to its own bytes of an allocation, as in `y[i] += x[i]`, in a
//! structure of arrays or in a loop whose step is the size of the group. Such accesses cannot race, and need no shadow.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;
use zemock_ir::ops::{Func, Width};
use zemock_ir::vcode::{CheckTables, ScalarAccess};
use zemock_ir::{Function, Op, Value, WorkItemId};

use crate::Launch;

/// The instructions that are looked at for one address.
const MAX_STEPS: u32 = 96;
/// The three local ids and the three group ids.
const IDS: usize = 6;
/// Those, and the iterations of the loops around an access.
const VARIABLES: usize = IDS + 3;

/// A value that is a linear function of the variables, modulo its width.
#[derive(Clone, Copy, Default)]
struct Linear {
    constant: i64,
    factors: [i64; VARIABLES],
}

impl Linear {
    fn of_constant(bits: u64, width: Width) -> Self {
        let unused = 64 - width.bits();
        Self { constant: (bits << unused) as i64 >> unused, ..Self::default() }
    }

    fn as_constant(self) -> Option<i64> {
        (self.factors == [0; VARIABLES]).then_some(self.constant)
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
    tables: &'a CheckTables,
    /// That of the access's block.
    rank: usize,
    /// How many values each variable takes, and the counters whose iterations have one.
    counts: [u32; VARIABLES],
    counters: SmallVec<[Value; VARIABLES - IDS]>,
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
            Op::Param => linear = self.counter(value)?,
            _ => return None,
        }
        Some(linear)
    }

    fn counter(&mut self, value: Value) -> Option<Linear> {
        let counter =
            self.tables.counters.get(&value).filter(|it| it.blocks.contains(&self.rank))?;
        let mut linear = self.evaluate(counter.start)?;
        let [step, limit] =
            [counter.step, counter.limit].map(|it| self.evaluate(it)?.as_constant());
        let (step, limit, least) =
            (i128::from(step?), i128::from(limit?), self.extremes(linear)[0]);
        // Within these bounds nothing wraps, and signs make no difference.
        let bound = self.f[value].width.sign_bit() / 2;
        if !self.is_below(linear, bound)
            || ![step - 1, limit].iter().all(|it| (0..bound.into()).contains(it))
        {
            return None;
        }
        let known = self.counters.iter().position(|&it| it == value);
        let variable = IDS + known.unwrap_or(self.counters.len());
        self.counters.extend(known.is_none().then_some(value));
        *self.counts.get_mut(variable)? =
            u32::try_from((limit - least + step - 1) / step).ok()?.max(1);
        linear.factors[variable] = step as i64;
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

    /// Its least and its greatest value.
    fn extremes(&self, linear: Linear) -> [i128; 2] {
        let reaches = linear.factors.iter().zip(self.counts);
        let reaches = reaches.map(|(&factor, count)| i128::from(factor) * i128::from(count - 1));
        [i128::min, i128::max].map(|pick| {
            i128::from(linear.constant) + reaches.clone().map(|it| pick(it, 0)).sum::<i128>()
        })
    }

    /// Whether it is from zero up to a limit for all work-items.
    fn is_below(&self, linear: Linear, limit: u64) -> bool {
        let [least, most] = self.extremes(linear);
        least >= 0 && most < limit.into()
    }
}

/// Whether no two work-items of a launch reach the same byte by these accesses. None stands for an
/// access of any other form.
pub fn are_disjoint(
    f: &Function,
    tables: &CheckTables,
    launch: &Launch,
    accesses: impl Iterator<Item = Option<ScalarAccess>>,
) -> bool {
    let sizes = [launch.group_size, launch.group_count, [1; 3]];
    let counts = std::array::from_fn(|variable| sizes[variable / 3][variable % 3]);
    // The factors of the ids, which all must have; the most iterations by their factors; and the bytes
    // that the first work-item reaches in the first iterations.
    let (mut common, mut loops, mut bytes) = (None, BTreeMap::new(), Vec::new());
    for access in accesses {
        let Some(ScalarAccess { address, size, rank }) = access else { return false };
        let counters = SmallVec::new();
        let mut evaluator =
            Evaluator { f, launch, tables, rank, counts, counters, steps: MAX_STEPS };
        let Some(Linear { constant, factors }) = evaluator.evaluate(address) else { return false };
        if common.get_or_insert(factors)[..IDS] != factors[..IDS] {
            return false;
        }
        for variable in (IDS..VARIABLES).filter(|&it| factors[it] != 0) {
            if factors[variable] < 0 || factors[IDS..variable].contains(&factors[variable]) {
                return false;
            }
            let most = loops.entry(factors[variable]).or_insert(1);
            *most = evaluator.counts[variable].max(*most);
        }
        bytes.push(i128::from(constant)..i128::from(constant) + i128::from(size));
    }
    let ids = common.iter().flatten().copied().zip(counts).take(IDS);
    let steps = ids.chain(loops).filter(|&(_, count)| count > 1);
    let mut steps =
        Vec::from_iter(steps.map(|(factor, count)| (i128::from(factor).abs(), i128::from(count))));
    steps.sort_unstable();
    bytes.sort_unstable_by_key(|range| range.start);
    let all = steps.into_iter().try_fold(bytes, step_over);
    all.is_some_and(|all| all.iter().all(|range| range.end - all[0].start < 1 << 63))
}

/// Repeats some rising ranges at the distances of one variable, unless two repetitions would overlap.
/// Ranges that would grow into each other are first made one.
fn step_over(ranges: Vec<Range<i128>>, (factor, count): (i128, i128)) -> Option<Vec<Range<i128>>> {
    let (mut grown, growth) = (Vec::<Range<i128>>::new(), factor * (count - 1));
    for Range { start, end } in ranges {
        match grown.last_mut() {
            Some(last) if start < last.end => last.end = last.end.max(end + growth),
            _ => grown.push(start..end + growth),
        }
    }
    grown.iter().all(|range| range.end - growth - range.start <= factor).then_some(grown)
}
