//! Appending operations on long vectors.

use crate::function::{Function, Value};
use crate::op::Op;
use crate::ops::Width;
use crate::vector::{Type, VectorOp};

impl Function {
    /// Appends a vector operation. One that is malformed sets [`Function::ill_typed`].
    pub fn vector(&mut self, op: VectorOp, args: &[Value]) -> Value {
        let width = op.result().map_or(Width::W8, Type::width);
        let widths = op.operands().into_iter().map(Type::width);
        if op.validate(&self.constants).is_err()
            || !args.iter().map(|&arg| self[arg].width).eq(widths)
        {
            self.ill_typed = true;
            return self.constant(width, 0);
        }
        self.push(Op::Vector(op), width, args)
    }

    /// Whether the function has ever had a vector operation.
    pub fn has_vectors(&self) -> bool {
        self.insts.iter().any(|inst| matches!(inst.op, Op::Vector(_)))
    }
}
