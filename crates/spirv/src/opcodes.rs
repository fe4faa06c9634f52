//! What SPIR-V's arithmetic is in terms of the IR's pure functions.

use spirv::{FPRoundingMode, Op};
use zemock_ir::ops::{Func, Number, Std};

/// A conversion between numbers. Without a rounding mode it has the default for its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion {
    pub from: Number,
    pub to: Number,
    pub rounding: Option<FPRoundingMode>,
    pub saturated: bool,
}

pub fn binary(op: Op) -> Option<Func> {
    Some(match op {
        Op::IAdd => Func::Add,
        Op::ISub => Func::Sub,
        Op::IMul => Func::Mul,
        Op::UDiv => Func::UDiv,
        Op::SDiv => Func::SDiv,
        Op::UMod => Func::URem,
        Op::SRem | Op::SMod => Func::SRem,
        Op::FAdd => Func::FAdd,
        Op::FSub => Func::FSub,
        Op::FMul | Op::VectorTimesScalar => Func::FMul,
        Op::FDiv => Func::FDiv,
        Op::FRem | Op::FMod => Func::Std(Std::fmod),
        Op::BitwiseAnd | Op::LogicalAnd => Func::And,
        Op::BitwiseOr | Op::LogicalOr => Func::Or,
        Op::BitwiseXor | Op::LogicalNotEqual => Func::Xor,
        Op::ShiftLeftLogical => Func::Shl,
        Op::ShiftRightLogical => Func::LShr,
        Op::ShiftRightArithmetic => Func::AShr,
        Op::AbsISubINTEL => Func::Std(Std::s_abs_diff),
        Op::AbsUSubINTEL => Func::Std(Std::u_abs_diff),
        Op::IAddSatINTEL => Func::Std(Std::s_add_sat),
        Op::UAddSatINTEL => Func::Std(Std::u_add_sat),
        Op::ISubSatINTEL => Func::Std(Std::s_sub_sat),
        Op::USubSatINTEL => Func::Std(Std::u_sub_sat),
        Op::IAverageINTEL => Func::Std(Std::s_hadd),
        Op::UAverageINTEL => Func::Std(Std::u_hadd),
        Op::IAverageRoundedINTEL => Func::Std(Std::s_rhadd),
        Op::UAverageRoundedINTEL => Func::Std(Std::u_rhadd),
        _ => return None,
    })
}

/// A function, whether its arguments are swapped, and whether its result is inverted.
pub fn comparison(op: Op) -> Option<(Func, bool, bool)> {
    Some(match op {
        Op::IEqual | Op::LogicalEqual | Op::PtrEqual => (Func::Eq, false, false),
        Op::INotEqual | Op::PtrNotEqual => (Func::Ne, false, false),
        Op::ULessThan => (Func::ULt, false, false),
        Op::ULessThanEqual => (Func::ULe, false, false),
        Op::UGreaterThan => (Func::ULt, true, false),
        Op::UGreaterThanEqual => (Func::ULe, true, false),
        Op::SLessThan => (Func::SLt, false, false),
        Op::SLessThanEqual => (Func::SLe, false, false),
        Op::SGreaterThan => (Func::SLt, true, false),
        Op::SGreaterThanEqual => (Func::SLe, true, false),
        Op::FOrdEqual => (Func::FEq, false, false),
        Op::FOrdNotEqual | Op::LessOrGreater => (Func::FNe, false, false),
        Op::FOrdLessThan => (Func::FLt, false, false),
        Op::FOrdLessThanEqual => (Func::FLe, false, false),
        Op::FOrdGreaterThan => (Func::FLt, true, false),
        Op::FOrdGreaterThanEqual => (Func::FLe, true, false),
        Op::FUnordEqual => (Func::FNe, false, true),
        Op::FUnordNotEqual => (Func::FEq, false, true),
        Op::FUnordLessThan => (Func::FLe, true, true),
        Op::FUnordLessThanEqual => (Func::FLt, true, true),
        Op::FUnordGreaterThan => (Func::FLe, false, true),
        Op::FUnordGreaterThanEqual => (Func::FLt, false, true),
        Op::Ordered => (Func::FOrdered, false, false),
        Op::Unordered => (Func::FOrdered, false, true),
        _ => return None,
    })
}
