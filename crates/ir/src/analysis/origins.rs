//! Which arguments and variables an address is derived from, on every path.
//!
//! The IR does not tell pointers from integers, so this gives all that are added up to make the
//! address. Which of those is the pointer shows only in a launch, by lying in an allocation.

use super::loops::Loops;
use super::provenance::Provenance;
use crate::function::{Function, TooLarge, Value};
use crate::op::{Input, Op};
use crate::ops::{Func, Width};

/// The terms of a sum, as a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bases(u64);

impl Bases {
    pub const NONE: Self = Self(0);
    const VARIABLE: u64 = 1 << 63;
    const MAY_BE_LOCAL: u64 = 1 << 62;
    /// Arguments beyond so many are not followed.
    const MAX_ARGUMENTS: usize = 62;

    /// A bit for each of [`Origins::arguments`].
    pub fn arguments(self) -> u64 {
        self.0 % (1 << Self::MAX_ARGUMENTS)
    }

    pub fn is_variable(self) -> bool {
        self.0 & Self::VARIABLE != 0
    }

    pub fn may_be_local(self) -> bool {
        self == Self::NONE || self.0 & Self::MAY_BE_LOCAL != 0
    }
}

pub struct Origins<'a> {
    f: &'a Function,
    /// By value. A parameter starts with all bits, and each edge takes some away.
    bases: Vec<Bases>,
    arguments: Vec<Input>,
}

impl<'a> Origins<'a> {
    pub fn new(f: &'a Function, loops: &Loops, provenance: &Provenance) -> Result<Self, TooLarge> {
        let (mut bases, mut arguments) = (Vec::new(), Vec::new());
        for inst in &f.insts {
            bases.push(match inst.op {
                Op::Input(input @ Input::Argument { .. })
                    if inst.width == Width::W64 && arguments.len() < Bases::MAX_ARGUMENTS =>
                {
                    arguments.push(input);
                    Bases(1 << (arguments.len() - 1))
                }
                Op::Param => Bases(u64::MAX),
                _ => Bases::NONE,
            });
        }
        let mut this = Self { f, bases, arguments };
        while this.propagate(loops)? {}
        for (bases, value) in this.bases.iter_mut().zip((0..).map(Value)) {
            bases.0 = bases.arguments();
            if provenance.is_local(value) || provenance.is_private(value) {
                bases.0 |= Bases::VARIABLE;
            }
            if provenance.may_be_local(value) {
                bases.0 |= Bases::MAY_BE_LOCAL;
            }
        }
        Ok(this)
    }

    pub fn of(&self, address: Value) -> Bases {
        self.bases[address.index()]
    }

    /// The kernel's scalars of 64 bits.
    pub fn arguments(&self) -> &[Input] {
        &self.arguments
    }

    /// One pass over the function. Returns whether another is needed.
    fn propagate(&mut self, loops: &Loops) -> Result<bool, TooLarge> {
        let (f, mut changed) = (self.f, false);
        for (rank, &block) in loops.order.iter().enumerate() {
            f.charge(1 + f[block].insts.len())?;
            for &value in &f[block].insts {
                self.bases[value.index()] = match (f[value].op, &f[value].args[..]) {
                    (Op::Pure(Func::Add), &[a, b]) => Bases(self.of(a).0 | self.of(b).0),
                    // What is loaded may be a pointer too, and the difference then is none.
                    (Op::Pure(Func::Sub), &[a, b])
                        if self.of(b) == Bases::NONE && matches!(f[b].op, Op::Pure(_)) =>
                    {
                        self.of(a)
                    }
                    // A cast to another address space chooses null, at which nothing is reached.
                    (Op::Pure(Func::Select), &[_, a, b]) if f.as_constant(a) == Some(0) => {
                        self.of(b)
                    }
                    (Op::Pure(Func::Select), &[_, a, b]) if f.as_constant(b) == Some(0) => {
                        self.of(a)
                    }
                    (Op::Pure(Func::Select), &[_, a, b]) => Bases(self.of(a).0 & self.of(b).0),
                    (Op::Pure(_), _) => Bases::NONE,
                    _ => continue,
                };
            }
            for edge in f[block].terminator.edges() {
                f.charge(edge.args.len())?;
                for (&param, &arg) in f[edge.target].params.iter().zip(&edge.args) {
                    let common = Bases(self.of(param).0 & self.of(arg).0);
                    changed |= common != self.of(param) && loops.rank(edge.target) <= rank;
                    self.bases[param.index()] = common;
                }
            }
        }
        Ok(changed)
    }
}
