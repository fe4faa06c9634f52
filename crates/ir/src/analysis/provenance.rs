//! Which values are derived from the addresses of private and local variables.
//!
//! A private variable has the same address in every work-item, and other bytes behind it in each.
//! So a load from one address gives one value only if that address is not private. The IR does not
//! tell pointers from integers, so this follows an address through all arithmetic, and through
//! memory.

use super::loops::Loops;
use crate::address::Space;
use crate::function::{Function, TooLarge, Value};
use crate::op::Op;
use crate::ops::{Func, Width};

/// A bit for each [`Space`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Spaces(u8);

/// How many addresses of variables a value is the sum of, apart from offsets. One that is subtracted
/// counts as minus one, so the difference of two pointers has none.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Terms {
    /// Where the analysis starts. Merging with it changes nothing.
    Unseen,
    Known {
        private: i8,
        local: i8,
    },
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Origin {
    /// Those of the addresses that some of its bits may come from.
    sources: Spaces,
    /// On every path.
    terms: Terms,
}

impl Spaces {
    fn of(space: Space) -> Self {
        Self(space as u8)
    }

    fn has(self, space: Space) -> bool {
        self.0 & space as u8 != 0
    }

    fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Terms {
    const NONE: Self = Self::Known { private: 0, local: 0 };
    const PRIVATE: Self = Self::Known { private: 1, local: 0 };
    const LOCAL: Self = Self::Known { private: 0, local: 1 };

    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unseen, only) | (only, Self::Unseen) => only,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }

    /// `self + other * sign`.
    fn plus(self, other: Self, sign: i8) -> Self {
        let (Self::Known { private, local }, Self::Known { private: p, local: l }) = (self, other)
        else {
            return Self::Unknown;
        };
        let sum = |own: i8, other: i8| own.checked_add(other.checked_mul(sign)?);
        let sums = sum(private, p).zip(sum(local, l));
        sums.map_or(Self::Unknown, |(private, local)| Self::Known { private, local })
    }
}

impl Origin {
    const PLAIN: Self = Self { sources: Spaces(0), terms: Terms::NONE };

    fn merge(self, other: Self) -> Self {
        Self { sources: self.sources.union(other.sources), terms: self.terms.merge(other.terms) }
    }
}

pub struct Provenance<'a> {
    f: &'a Function,
    origins: Vec<Origin>,
    /// Those of the addresses that are written to memory, from where any read may bring them back.
    escaped: Spaces,
}

impl<'a> Provenance<'a> {
    pub fn new(f: &'a Function, loops: &Loops) -> Result<Self, TooLarge> {
        let unseen = Origin { terms: Terms::Unseen, ..Origin::PLAIN };
        let mut this =
            Self { f, origins: vec![unseen; f.value_count()], escaped: Spaces::default() };
        while this.propagate(loops)? {}
        Ok(this)
    }

    pub fn may_be_private(&self, address: Value) -> bool {
        self.of(address).sources.has(Space::Private)
    }

    pub fn may_be_local(&self, address: Value) -> bool {
        self.of(address).sources.has(Space::Local)
    }

    /// Whether it is a private address plus an offset on every path, or else null.
    pub fn is_private(&self, address: Value) -> bool {
        self.of(address).terms == Terms::PRIVATE
    }

    pub fn is_local(&self, address: Value) -> bool {
        self.of(address).terms == Terms::LOCAL
    }

    fn of(&self, value: Value) -> Origin {
        let is_local = |bits| matches!(Space::of(bits), Some((Space::Local, number)) if number < self.f.locals.len());
        let local = |local| Origin {
            sources: Spaces::of(Space::Local),
            terms: Terms::Known { private: 0, local },
        };
        match self.f[value].op {
            Op::Const(bits) if is_local(bits) => local(1),
            // To subtract a constant is folded into adding its negative.
            Op::Const(bits) if is_local(bits.wrapping_neg()) => local(-1),
            Op::Const(_) | Op::Input(_) | Op::WorkItemId(_) => Origin::PLAIN,
            _ => self.origins[value.index()],
        }
    }

    /// One pass over the function. Returns whether another is needed.
    fn propagate(&mut self, loops: &Loops) -> Result<bool, TooLarge> {
        let (f, had_escaped, mut changed) = (self.f, self.escaped, false);
        for (rank, &block) in loops.order.iter().enumerate() {
            f.charge(1 + f[block].insts.len())?;
            for &value in &f[block].insts {
                let (sources, terms) = (self.sources(value), self.terms(value));
                self.origins[value.index()] = Origin { sources, terms };
                let op = f[value].op;
                let stores_vector = matches!(op, Op::Vector(_)) && !op.has_result();
                if stores_vector || matches!(op, Op::Store { .. } | Op::Atomic(_)) {
                    self.escaped = self.escaped.union(self.union(&f[value].data_args()[1..]));
                }
            }
            for edge in f[block].terminator.edges() {
                f.charge(edge.args.len())?;
                for (&param, &arg) in f[edge.target].params.iter().zip(&edge.args) {
                    let merged = self.of(param).merge(self.of(arg));
                    changed |= merged != self.of(param) && loops.rank(edge.target) <= rank;
                    self.origins[param.index()] = merged;
                }
            }
        }
        Ok(changed || self.escaped != had_escaped)
    }

    fn union(&self, values: &[Value]) -> Spaces {
        values.iter().fold(Spaces::default(), |all, &value| all.union(self.of(value).sources))
    }

    fn sources(&self, value: Value) -> Spaces {
        let inst = &self.f[value];
        match inst.op {
            Op::Private { .. } => Spaces::of(Space::Private),
            Op::Load { .. } | Op::Atomic(_) => self.escaped,
            op if op.reads_memory() => self.escaped.union(self.union(&inst.args)),
            Op::Pure(Func::Eq | Func::Ne | Func::ULt | Func::ULe | Func::SLt | Func::SLe) => {
                Spaces::default()
            }
            _ => self.union(&inst.args),
        }
    }

    /// What is loaded counts as an offset.
    fn terms(&self, value: Value) -> Terms {
        let (inst, of) = (&self.f[value], |value| self.of(value).terms);
        let is_below = |value, limit| self.f.as_constant(value).is_some_and(|bits| bits < limit);
        match (inst.op, &inst.args[..]) {
            (Op::Private { .. }, _) => Terms::PRIVATE,
            _ if inst.width < Width::W64 || inst.op.reads_memory() => Terms::NONE,
            (Op::Pure(Func::Add), &[a, b]) => of(a).plus(of(b), 1),
            (Op::Pure(Func::Sub), &[a, b]) => of(a).plus(of(b), -1),
            // The low bits of an address, as in aligning it.
            (Op::Pure(Func::And), &[_, mask]) if is_below(mask, 1 << 32) => Terms::NONE,
            // A cast to another address space chooses null, at which nothing is reached.
            (Op::Pure(Func::Select), &[_, null, other] | &[_, other, null])
                if is_below(null, 1) =>
            {
                of(other)
            }
            (Op::Pure(Func::Select), &[_, a, b]) => of(a).merge(of(b)),
            (_, args) if args.iter().all(|&arg| of(arg) == Terms::NONE) => Terms::NONE,
            _ => Terms::Unknown,
        }
    }
}
