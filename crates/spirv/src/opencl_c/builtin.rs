//! What a call to a builtin does, in terms of SPIR-V's instructions.

use spirv::{BuiltIn, MemorySemantics, Op, Scope};

use crate::opcodes::Conversion;

#[derive(Debug)]
pub enum Builtin {
    /// An instruction with a result.
    Expression(Template, Output),
    /// An instruction without one.
    Statement(Template),
    Convert(Conversion),
    /// C11's compare-exchange, which has the expected value in memory. The operands are the memory
    /// scope and the two semantics.
    CompareExchange([Input; 3]),
    /// One of the masks of a work-item within its sub-group.
    Mask(BuiltIn),
}

/// An instruction whose operands come from the arguments of a call.
#[derive(Debug)]
pub struct Template {
    pub op: Op,
    pub inputs: Vec<Input>,
    /// The operands as lowering reads them: a literal, or else its own position as an id.
    pub words: Vec<u32>,
}

/// One operand. A `usize` is the index of an argument.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    Literal(u32),
    Constant(u32),
    Argument(usize),
    /// The floating-point argument with the other sign.
    Negated(usize),
    /// The argument times a number of bytes.
    Scaled(usize, u64),
    /// A boolean, for an `int` that stands for one.
    NonZero(usize),
    /// A boolean for the top bit of each component.
    TopBits(usize),
    /// A vector of the arguments from this one on.
    Vector(usize),
    /// The scope for a `memory_scope`.
    Scope(usize),
    /// The semantics for an order, and for the memory that some `cl_mem_fence_flags` name. Without
    /// flags, that is local and global memory.
    Semantics {
        order: Order,
        flags: Option<usize>,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Order {
    Fixed(MemorySemantics),
    /// An argument of the type `memory_order`.
    Argument(usize),
}

/// How an instruction's result becomes that of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Same,
    /// True becomes 1, or all ones in a vector.
    Truth,
    /// Semantics become `cl_mem_fence_flags`.
    FenceFlags,
}

impl Template {
    pub fn new(op: Op, inputs: impl IntoIterator<Item = Input>) -> Self {
        let inputs = Vec::from_iter(inputs);
        let word = |(input, id)| if let &Input::Literal(word) = input { word } else { id };
        Self { op, words: inputs.iter().zip(0..).map(word).collect(), inputs }
    }
}

impl From<Scope> for Input {
    fn from(scope: Scope) -> Self {
        Self::Constant(scope as u32)
    }
}

pub fn expression(op: Op, inputs: impl IntoIterator<Item = Input>) -> Builtin {
    Builtin::Expression(Template::new(op, inputs), Output::Same)
}

/// An instruction that gives booleans.
pub fn predicate(op: Op, inputs: impl IntoIterator<Item = Input>) -> Builtin {
    Builtin::Expression(Template::new(op, inputs), Output::Truth)
}

pub fn statement(op: Op, inputs: impl IntoIterator<Item = Input>) -> Builtin {
    Builtin::Statement(Template::new(op, inputs))
}

/// The first `count` arguments, as they are.
pub fn arguments(count: usize) -> impl Iterator<Item = Input> {
    (0..count).map(Input::Argument)
}
