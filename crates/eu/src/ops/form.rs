//! What a step does, as data, for the translation to native code.

use zemock_ir::ops::Width;

#[derive(Clone, Copy)]
pub struct Form {
    pub operation: Operation,
    /// The widths of the sources that it has.
    pub sources: [Option<Width>; 3],
    pub result: Width,
}

/// Each stands for the [`super::Op`] of its name, and has its parameters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Move,
    MoveFew,
    Constant,
    Extract,
    Insert,

    Add,
    Subtract,
    Add3,
    Multiply,
    MultiplyAdd,
    MultiplyHigh,
    And,
    Or,
    Xor,
    BooleanFunction,
    ShiftLeft,
    ShiftRight,
    ShiftArithmetic,
    RotateLeft,
    Absolute,
    Minimum,
    Maximum,
    Carry,
    Borrow,
    DotProduct,
    CountBits,
    LeadingZeros,

    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatMultiplyAdd,
    FloatMultiplySubtract,
    FloatMinimum,
    FloatMaximum,
    Saturate,
    Fraction,
    RoundUp,
    RoundDown,
    RoundToEven,
    RoundToZero,
    Divide,
    SquareRoot,
    Widen,
    Narrow,
    /// These two say whether the integers have a sign.
    FromInteger(bool),
    ToInteger(bool),
    FromHalf,
    ToHalf,
    ToBFloat,

    Compare(Test),
    /// With `ANY` and `ALL`.
    Predicate(bool, bool),
    Select,
}

/// The relations of [`Operation::Compare`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Same,
    Below,
    Equal,
    Less,
    LessOrEqual,
    Unordered,
    IsHard,
}

impl Form {
    /// From the sizes of the operands, in bytes.
    pub const fn of(
        operation: Option<Operation>,
        sources: &[usize],
        result: usize,
    ) -> Option<Self> {
        let (Some(operation), Some(result)) = (operation, Width::of_bytes(result as u64)) else {
            return None;
        };
        let (mut widths, mut index) = ([None; 3], 0);
        while index < sources.len() {
            widths[index] = Width::of_bytes(sources[index] as u64);
            index += 1;
        }
        Some(Self { operation, sources: widths, result })
    }
}
