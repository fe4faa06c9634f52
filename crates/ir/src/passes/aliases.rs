//! Deferred replacement of values.
//!
//! The IR has no use lists. A pass that replaces a value records an alias instead, and later passes
//! rewrite each operand as they come to it. Dead-code elimination leaves no alias in use.

use crate::function::{Function, Terminator, Value};

/// Values that others stand in for.
#[derive(Clone, Default)]
pub struct Aliases(Vec<Option<Value>>);

impl Aliases {
    /// What stands for `value` now. Chains are shortened on the way, as in a union-find.
    pub fn get(&mut self, value: Value) -> Value {
        let mut last = value;
        while let Some(&Some(next)) = self.0.get(last.index()) {
            last = next;
        }
        let mut link = value;
        while link != last {
            link = self.0[link.index()].replace(last).unwrap_or(last);
        }
        last
    }

    /// Replaces `value` by `other`.
    pub fn set(&mut self, value: Value, other: Value) {
        let other = self.get(other);
        // Malformed input can make a value stand for itself.
        if other != value {
            self.0.resize(self.0.len().max(value.index() + 1), None);
            self.0[value.index()] = Some(other);
        }
    }

    pub fn is_replaced(&self, value: Value) -> bool {
        self.0.get(value.index()).is_some_and(Option::is_some)
    }

    pub fn apply(&mut self, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = self.get(*value));
    }

    pub fn apply_to_terminator(&mut self, terminator: &mut Terminator) {
        self.apply(terminator.operands_mut());
        for edge in terminator.edges_mut() {
            self.apply(&mut edge.args);
        }
    }

    /// Rewrites every operand of the function at once.
    pub fn apply_to_function(&mut self, f: &mut Function) {
        for inst in &mut f.insts {
            self.apply(&mut inst.args);
        }
        for block in &mut f.blocks {
            self.apply_to_terminator(&mut block.terminator);
        }
    }
}
