//! LLVM's intrinsics, which reach a module in two forms.
//!
//! The SPIR-V translator leaves some as imports, such as `llvm.smin.i32`. For others it defines a
//! helper, such as `spirv.llvm_fshl_i32`. Intel's compiler turns each helper back into the
//! intrinsic and ignores its body, so nobody notices that some bodies are wrong. The name decides
//! here too.

use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::{Align, Function, Op, Value, Values};

use super::Operand;
use super::any_width::{self, Operation};
use super::arithmetic::classify;
use super::memory::{MAX_UNROLLED_COPY, pieces};
use crate::error::{Result, invalid};
use crate::types::Type;

const HELPER_PREFIX: &str = "spirv.llvm_";

#[derive(Clone, Copy)]
pub enum Intrinsic {
    /// An operation on the components of this many operands. Any further ones are hints.
    Each(Operation, usize),
    /// Combines all components of all operands, in order.
    Reduce(Func),
    FloatClass,
    Fill,
    Move,
}

impl Intrinsic {
    pub fn is_helper(symbol: &str) -> bool {
        symbol.starts_with(HELPER_PREFIX)
    }

    /// After its prefix, a name has the operation and then suffixes for types, such as `.v4f32`.
    pub fn named(symbol: &str) -> Option<Self> {
        let words = symbol.strip_prefix("llvm.").or(symbol.strip_prefix(HELPER_PREFIX))?;
        let is_type = |word: &str| {
            word == "bf16" || word.get(1..).is_some_and(|rest| rest.starts_with(char::is_numeric))
        };
        let words: Vec<_> = words.split(['.', '_']).take_while(|word| !is_type(word)).collect();
        let signed = words.first()?.starts_with('s');
        let overflow = |func| Self::Each(Operation::Overflow { func, signed }, 2);
        Some(match words[..] {
            ["is", "fpclass"] => Self::FloatClass,
            ["memset"] | ["memset", "inline"] => Self::Fill,
            ["memcpy" | "memmove"] | ["memcpy", "inline"] => Self::Move,
            ["sadd" | "uadd", "with", "overflow"] => overflow(Func::Add),
            ["ssub" | "usub", "with", "overflow"] => overflow(Func::Sub),
            ["smul" | "umul", "with", "overflow"] => overflow(Func::Mul),
            ["sshl" | "ushl", "sat"] => Self::Each(Operation::SaturatingShift { signed }, 2),
            ["scmp" | "ucmp"] => Self::Each(Operation::ThreeWay { signed }, 2),
            ["fshl"] => Self::Each(Operation::Funnel { is_left: true }, 3),
            ["fshr"] => Self::Each(Operation::Funnel { is_left: false }, 3),
            ["bswap"] => Self::Each(Operation::SwapBytes, 1),
            ["bitreverse"] => Self::Each(Operation::Plain(Func::BitReverse), 1),
            ["vector", "reduce", combiner] => Self::Reduce(match combiner {
                "add" => Func::Add,
                "mul" => Func::Mul,
                "and" => Func::And,
                "or" => Func::Or,
                "xor" => Func::Xor,
                "fadd" => Func::FAdd,
                "fmul" => Func::FMul,
                "fmin" => Func::Std(Std::fmin),
                "fmax" => Func::Std(Std::fmax),
                _ => Func::Std(library_function(&[combiner])?.0),
            }),
            _ => {
                let (function, operands) = library_function(&words)?;
                Self::Each(Operation::Plain(Func::Std(function)), operands)
            }
        })
    }

    pub(super) fn lower(
        self,
        f: &mut Function,
        ty: &Type,
        arguments: &[Operand],
    ) -> Result<Values> {
        let scalars: Values = arguments.iter().flat_map(|it| &it.parts).copied().collect();
        match (self, &scalars[..]) {
            (Self::Each(operation, count), _) if arguments.len() >= count => {
                any_width::apply(f, operation, ty, &arguments[..count])
            }
            (Self::Reduce(func), [_, ..]) => {
                let all =
                    arguments.iter().map(any_width::components).collect::<Result<Vec<_>>>()?;
                let all = all.concat();
                let total = all[1..].iter().try_fold(all[0].clone(), |total, next| {
                    f.charge(16)?;
                    any_width::evaluate(
                        f,
                        Operation::Plain(func),
                        next.bits,
                        &[total, next.clone()],
                    )
                });
                Ok(total?.limbs)
            }
            (Self::FloatClass, &[ref values @ .., mask]) => {
                let Some(mask) = f.as_constant(mask) else {
                    return invalid("the mask of llvm.is.fpclass is not a constant");
                };
                Ok(values.iter().map(|&value| is_in_classes(f, value, mask)).collect())
            }
            (Self::Fill, &[target, byte, size, volatile]) => {
                let store =
                    Op::Store { volatile: f.as_constant(volatile) != Some(0), align: Align::BYTE };
                let (byte, size) = (f.resize(byte, Width::W8), f.resize(size, Width::W64));
                fill(f, store, target, byte, size);
                Ok(Values::new())
            }
            (Self::Move, &[target, source, size, _]) => {
                let operands = [target, source, size].map(|it| f.resize(it, Width::W64));
                let op = Op::Copy { target_align: Align::BYTE, source_align: Align::BYTE };
                f.push(op, Width::W8, &operands);
                Ok(Values::new())
            }
            _ => invalid("a call to an intrinsic has wrong arguments"),
        }
    }
}

/// The function of OpenCL's library that does the same, and its number of operands.
fn library_function(words: &[&str]) -> Option<(Std, usize)> {
    Some(match words {
        ["abs"] => (Std::s_abs, 1),
        ["ctlz"] => (Std::clz, 1),
        ["cttz"] => (Std::ctz, 1),
        ["ctpop"] => (Std::popcount, 1),
        ["smin"] => (Std::s_min, 2),
        ["smax"] => (Std::s_max, 2),
        ["umin"] => (Std::u_min, 2),
        ["umax"] => (Std::u_max, 2),
        ["sadd", "sat"] => (Std::s_add_sat, 2),
        ["ssub", "sat"] => (Std::s_sub_sat, 2),
        ["uadd", "sat"] => (Std::u_add_sat, 2),
        ["usub", "sat"] => (Std::u_sub_sat, 2),
        ["fabs"] => (Std::fabs, 1),
        ["sqrt"] => (Std::sqrt, 1),
        ["floor"] => (Std::floor, 1),
        ["ceil"] => (Std::ceil, 1),
        ["trunc"] => (Std::trunc, 1),
        ["round"] => (Std::round, 1),
        ["rint" | "nearbyint" | "roundeven"] => (Std::rint, 1),
        ["copysign"] => (Std::copysign, 2),
        ["minnum"] => (Std::fmin, 2),
        ["maxnum"] => (Std::fmax, 2),
        ["fma" | "fmuladd"] => (Std::fma, 3),
        _ => return None,
    })
}

/// Stores `byte` to `size` bytes. A short fill has no loop, so that promotion can remove it.
fn fill(f: &mut Function, store: Op, target: Value, byte: Value, size: Value) {
    if let Some(size) = f.as_constant(size).filter(|&size| size <= MAX_UNROLLED_COPY) {
        for (offset, width) in pieces(size) {
            let (address, piece) = (f.offset(target, offset), f.resize(byte, width));
            let piece = f.with_constant(Func::Mul, piece, u64::MAX / 0xff);
            f.access(store, width, &[address, piece]);
        }
        return;
    }
    let zero = f.constant(Width::W64, 0);
    f.count_up([zero, size], |f, index| {
        let address = f.apply(Func::Add, [target, index]);
        f.access(store, Width::W8, &[address, byte]);
        f.offset(index, 1)
    });
}

/// From bit 0, the mask has signalling and quiet NaN, and then the classes of numbers in ascending
/// order: infinite, normal, subnormal and zero below the sign, and the same mirrored above it.
fn is_in_classes(f: &mut Function, value: Value, mask: u64) -> Value {
    use spirv::Op::{IsInf, IsNan, IsNormal, SignBitSet};
    let width = f[value].width;
    let [nan, infinite, normal, negative] =
        [IsNan, IsInf, IsNormal, SignBitSet].map(|op| classify(f, op, value));
    let magnitude = f.with_constant(Func::And, value, !width.sign_bit());
    let zero = f.compare_constant(Func::Eq, magnitude, 0);
    let quiet_bit = match width {
        Width::W16 => 1 << 9,
        Width::W32 => 1 << 22,
        _ => 1 << 51,
    };
    let quiet = f.with_constant(Func::And, value, quiet_bit);
    let quiet = f.compare_constant(Func::Ne, quiet, 0);

    let mut either = |condition, yes: u32, no: u32| {
        let [yes, no] = [yes, no].map(|bit| f.constant(f[nan].width, mask >> bit & 1));
        f.select(condition, yes, no)
    };
    let subnormal = either(negative, 4, 7);
    let others = [
        (zero, either(negative, 5, 6)),
        (normal, either(negative, 3, 8)),
        (infinite, either(negative, 2, 9)),
        (nan, either(quiet, 1, 0)),
    ];
    others.into_iter().fold(subnormal, |rest, (is_it, answer)| f.select(is_it, answer, rest))
}
