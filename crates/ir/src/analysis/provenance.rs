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
use crate::ops::Func;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Origin {
    /// Some of its bits may come from a private address.
    may_be_private: bool,
    /// On every path, it is a local address plus an offset.
    is_local: bool,
}

impl Origin {
    /// Where the analysis starts. Merging with it changes nothing.
    const UNSEEN: Self = Self { may_be_private: false, is_local: true };

    fn merge(self, other: Self) -> Self {
        Self {
            may_be_private: self.may_be_private || other.may_be_private,
            is_local: self.is_local && other.is_local,
        }
    }
}

pub struct Provenance<'a> {
    f: &'a Function,
    origins: Vec<Origin>,
    /// Whether a private address is written to memory, from where any read may bring it back.
    escaped: bool,
}

impl<'a> Provenance<'a> {
    pub fn new(f: &'a Function, loops: &Loops) -> Result<Self, TooLarge> {
        let mut this = Self { f, origins: vec![Origin::UNSEEN; f.value_count()], escaped: false };
        while this.propagate(loops)? {}
        Ok(this)
    }

    pub fn may_be_private(&self, address: Value) -> bool {
        self.of(address).may_be_private
    }

    pub fn is_local(&self, address: Value) -> bool {
        self.of(address).is_local
    }

    fn of(&self, value: Value) -> Origin {
        let is_local = match self.f[value].op {
            Op::Const(bits) => matches!(Space::of(bits), Some((Space::Local, _))),
            Op::Input(_) | Op::WorkItemId(_) => false,
            _ => return self.origins[value.index()],
        };
        Origin { may_be_private: false, is_local }
    }

    /// One pass over the function. Returns whether another is needed.
    fn propagate(&mut self, loops: &Loops) -> Result<bool, TooLarge> {
        let (f, had_escaped, mut changed) = (self.f, self.escaped, false);
        for (rank, &block) in loops.order.iter().enumerate() {
            f.charge(1 + f[block].insts.len())?;
            for &value in &f[block].insts {
                self.origins[value.index()] = self.infer(value);
                let op = f[value].op;
                let stores_vector = matches!(op, Op::Vector(_)) && !op.has_result();
                if stores_vector || matches!(op, Op::Store { .. } | Op::Atomic(_)) {
                    self.escaped |=
                        f[value].data_args()[1..].iter().any(|&arg| self.may_be_private(arg));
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

    fn infer(&self, value: Value) -> Origin {
        let inst = &self.f[value];
        let is_local = match (inst.op, &inst.args[..]) {
            (Op::Pure(Func::Add), &[a, b]) => self.is_local(a) || self.is_local(b),
            (Op::Pure(Func::Select), &[_, a, b]) => self.is_local(a) && self.is_local(b),
            _ => false,
        };
        let may_be_private = match inst.op {
            Op::Private { .. } => true,
            Op::Load { .. } | Op::Atomic(_) => self.escaped,
            op if op.reads_memory() && self.escaped => true,
            Op::Pure(Func::Eq | Func::Ne | Func::ULt | Func::ULe | Func::SLt | Func::SLe) => false,
            _ => inst.args.iter().any(|&arg| self.may_be_private(arg)),
        };
        Origin { may_be_private, is_local }
    }
}
