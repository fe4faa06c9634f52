//! The address of an access in one launch, as a linear function of the ids and of loop counters.

use smallvec::SmallVec;
use zemock_ir::ops::{Func, Width};
use zemock_ir::vcode::{CheckTables, ScalarAccess};
use zemock_ir::{Function, Op, Value, WorkItemId};

use crate::Launch;
use crate::accessors::{Formula, Term};

/// The instructions that are looked at for one address.
const MAX_STEPS: u32 = 96;
/// The three local ids and the three group ids.
pub const IDS: usize = 6;
/// Those, and the iterations of the loops around an access.
pub const VARIABLES: usize = IDS + 3;

/// A value that is a linear function of the variables, modulo its width.
#[derive(Clone, Copy, Default)]
pub struct Linear {
    pub constant: i64,
    pub factors: [i64; VARIABLES],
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
            // An optimiser writes a sum so, if its terms have no bit in common.
            (Func::Or, &[a, b]) => [(a, b), (b, a)].into_iter().find_map(|(high, low)| {
                let bits =
                    high.factors.into_iter().fold(high.constant | 1 << 62, |all, it| all | it);
                self.is_below(low, 1 << bits.trailing_zeros()).then(|| high.plus(low, 1))
            }),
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

/// The address, if it has this form, and how many values each variable takes.
pub fn address_of(
    f: &Function,
    tables: &CheckTables,
    launch: &Launch,
    ScalarAccess { address, rank, .. }: ScalarAccess,
) -> Option<(Linear, [u32; VARIABLES])> {
    let sizes = [launch.group_size, launch.group_count, [1; 3]];
    let counts = std::array::from_fn(|variable| sizes[variable / 3][variable % 3]);
    let counters = SmallVec::new();
    let mut evaluator = Evaluator { f, launch, tables, rank, counts, counters, steps: MAX_STEPS };
    Some((evaluator.evaluate(address)?, evaluator.counts))
}

/// None unless each byte can be reached by only one work-item.
pub fn formula_of(
    f: &Function,
    tables: &CheckTables,
    launch: &Launch,
    access: ScalarAccess,
) -> Option<Formula> {
    let (Linear { constant, factors }, counts) = address_of(f, tables, launch, access)?;
    let (mut start, mut first_work_item) = (constant as u64, launch.global_offset);
    let mut terms = Vec::new();
    // A loop that stays at one address leaves it to the same work-item.
    let varies = |&it: &usize| counts[it] > 1 && (it < IDS || factors[it] != 0);
    for variable in (0..VARIABLES).filter(varies) {
        let (factor, count, d) = (factors[variable], u64::from(counts[variable]), variable % 3);
        let (step, mut ids) = ([1, launch.group_size[d].into(), 0][variable / 3], [0; 3]);
        ids[d] = step * factor.signum();
        if factor < 0 {
            start = start.wrapping_add((factor as u64).wrapping_mul(count - 1));
            first_work_item[d] = first_work_item[d].wrapping_add(step as u64 * (count - 1));
        }
        terms.push(Term { bytes: factor.unsigned_abs(), ids, count });
    }
    terms.sort_unstable_by_key(|term| std::cmp::Reverse(term.bytes));
    let beyond = |extent: u64, term: &Term| {
        (term.bytes >= extent)
            .then(|| term.bytes.checked_mul(term.count - 1)?.checked_add(extent))?
    };
    start.checked_add(terms.iter().rev().try_fold(access.size, beyond)?)?;
    Some(Formula { first: start..start + access.size, first_work_item, terms })
}
