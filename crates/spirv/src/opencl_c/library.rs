//! The functions of one work-item: mathematics, integers, geometry, relations, conversions, vector
//! loads and stores, address spaces and the clock.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use spirv::{FPRoundingMode, Op, Scope, StorageClass};
use zemock_ir::ops::Number::{self, Float, Signed, Unsigned};
use zemock_ir::ops::Std;

use super::builtin::Input::{self, Argument, Literal};
use super::builtin::{Builtin, Output, Template, arguments, expression, predicate};
use super::mangling::Parameter;
use crate::opcodes::Conversion;

pub fn named(name: &str, parameters: &[Parameter]) -> Option<Builtin> {
    let count = parameters.len();
    if name.starts_with("clock_read_") && count == 0 {
        return Some(expression(Op::ReadClockKHR, [Scope::Device.into()]));
    }
    if name == "get_fence" && count == 1 {
        let template = Template::new(Op::GenericPtrMemSemantics, [Argument(0)]);
        return Some(Builtin::Expression(template, Output::FenceFlags));
    }
    let number = parameters.first()?.number?;
    relation(name, number, count)
        .or_else(|| instruction(name, number, count))
        .or_else(|| integer_dot(name, parameters))
        .or_else(|| conversion(name, number).filter(|_| count == 1))
        .or_else(|| vector_access(name, count))
        .or_else(|| standard(name, number, count))
}

/// Clang gives the casts of generic pointers plain names.
pub fn unmangled(name: &str) -> Option<Builtin> {
    let class = match name {
        "__to_global" => StorageClass::CrossWorkgroup,
        "__to_local" => StorageClass::Workgroup,
        "__to_private" => StorageClass::Function,
        _ => return None,
    };
    Some(expression(Op::GenericCastToPtrExplicit, [Argument(0), Literal(class as u32)]))
}

fn relation(name: &str, number: Number, count: usize) -> Option<Builtin> {
    let op = match (name, number, count) {
        ("any", Signed, 1) => return Some(predicate(Op::Any, [Input::TopBits(0)])),
        ("all", Signed, 1) => return Some(predicate(Op::All, [Input::TopBits(0)])),
        ("isfinite", Float, 1) => Op::IsFinite,
        ("isinf", Float, 1) => Op::IsInf,
        ("isnan", Float, 1) => Op::IsNan,
        ("isnormal", Float, 1) => Op::IsNormal,
        ("signbit", Float, 1) => Op::SignBitSet,
        ("isequal", Float, 2) => Op::FOrdEqual,
        ("isnotequal", Float, 2) => Op::FUnordNotEqual,
        ("isgreater", Float, 2) => Op::FOrdGreaterThan,
        ("isgreaterequal", Float, 2) => Op::FOrdGreaterThanEqual,
        ("isless", Float, 2) => Op::FOrdLessThan,
        ("islessequal", Float, 2) => Op::FOrdLessThanEqual,
        ("islessgreater", Float, 2) => Op::FOrdNotEqual,
        ("isordered", Float, 2) => Op::Ordered,
        ("isunordered", Float, 2) => Op::Unordered,
        _ => return None,
    };
    Some(predicate(op, arguments(count)))
}

/// The functions that are core instructions, with the same operands.
fn instruction(name: &str, number: Number, count: usize) -> Option<Builtin> {
    let op = match (name, number, count) {
        ("dot", Float, 2) => Op::Dot,
        ("bit_reverse", Signed | Unsigned, 1) => Op::BitReverse,
        ("bitfield_insert", Signed | Unsigned, 4) => Op::BitFieldInsert,
        ("bitfield_extract_signed", Signed | Unsigned, 3) => Op::BitFieldSExtract,
        ("bitfield_extract_unsigned", Signed | Unsigned, 3) => Op::BitFieldUExtract,
        (_, Float, 1) if name.starts_with("intel_convert_bfloat16") => Op::ConvertFToBF16INTEL,
        (_, Unsigned, 1) if name.starts_with("intel_convert_as_bfloat16") => {
            Op::ConvertBF16ToFINTEL
        }
        _ => return None,
    };
    Some(expression(op, arguments(count)))
}

/// `cl_khr_integer_dot_product`. The forms on packed bytes have the signs in their names.
fn integer_dot(name: &str, parameters: &[Parameter]) -> Option<Builtin> {
    let form = name.strip_prefix("dot")?;
    let (form, saturates) = form.strip_prefix("_acc_sat").map_or((form, false), |it| (it, true));
    let signs = match (form, parameters) {
        _ if parameters.len() != 2 + usize::from(saturates) => return None,
        ("", [a, b, ..]) => [a.number?, b.number?],
        ("_4x8packed_uu_uint", _) => [Unsigned, Unsigned],
        ("_4x8packed_ss_int", _) => [Signed, Signed],
        ("_4x8packed_su_int", _) => [Signed, Unsigned],
        ("_4x8packed_us_int", _) => [Unsigned, Signed],
        _ => return None,
    };
    let (ops, order) = match signs {
        [Unsigned, Unsigned] => ([Op::UDot, Op::UDotAccSat], [0, 1, 2]),
        [Signed, Signed] => ([Op::SDot, Op::SDotAccSat], [0, 1, 2]),
        [Signed, Unsigned] => ([Op::SUDot, Op::SUDotAccSat], [0, 1, 2]),
        [Unsigned, Signed] => ([Op::SUDot, Op::SUDotAccSat], [1, 0, 2]),
        _ => return None,
    };
    let inputs = order.map(Argument).into_iter().take(parameters.len());
    Some(expression(ops[usize::from(saturates)], inputs))
}

/// Takes a suffix such as `_rtz` off a name.
fn without_rounding(name: &str) -> (&str, Option<FPRoundingMode>) {
    match name.rsplit_once('_') {
        Some((rest, "rte")) => (rest, Some(FPRoundingMode::RTE)),
        Some((rest, "rtz")) => (rest, Some(FPRoundingMode::RTZ)),
        Some((rest, "rtp")) => (rest, Some(FPRoundingMode::RTP)),
        Some((rest, "rtn")) => (rest, Some(FPRoundingMode::RTN)),
        _ => (name, None),
    }
}

/// Takes the length of a vector off a name. The types of the call say it again.
fn without_length(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// `convert_TYPE`, then perhaps `_sat`, and then perhaps a rounding mode.
fn conversion(name: &str, from: Number) -> Option<Builtin> {
    let (name, rounding) = without_rounding(name.strip_prefix("convert_")?);
    let (name, saturated) = name.strip_suffix("_sat").map_or((name, false), |it| (it, true));
    let to = match without_length(name) {
        "char" | "short" | "int" | "long" => Signed,
        "uchar" | "ushort" | "uint" | "ulong" => Unsigned,
        "half" | "float" | "double" => Float,
        _ => return None,
    };
    Some(Builtin::Convert(Conversion { from, to, rounding, saturated }))
}

fn vector_access(name: &str, count: usize) -> Option<Builtin> {
    let (name, rounding) = without_rounding(name);
    let function = match (without_length(name), rounding, count) {
        ("vload", None, 2) => Std::vloadn,
        ("vload_half", None, 2) => Std::vload_halfn,
        ("vloada_half", None, 2) => Std::vloada_halfn,
        ("vstore", None, 3) => Std::vstoren,
        ("vstore_half", None, 3) => Std::vstore_halfn,
        ("vstore_half", Some(_), 3) => Std::vstore_halfn_r,
        ("vstorea_half", None, 3) => Std::vstorea_halfn,
        ("vstorea_half", Some(_), 3) => Std::vstorea_halfn_r,
        _ => return None,
    };
    Some(extended(function, arguments(count).chain(rounding.map(|mode| Literal(mode as u32)))))
}

/// The rest have their names in OpenCL.std, for integers with a prefix for the sign.
fn standard(name: &str, number: Number, count: usize) -> Option<Builtin> {
    static BY_NAME: LazyLock<FxHashMap<String, Std>> = LazyLock::new(|| {
        let all = (0..=u8::MAX.into()).filter_map(Std::from_u32);
        all.map(|function| (format!("{function:?}"), function)).collect()
    });
    let function = match (name, number) {
        ("min", Float) => Std::fmin_common,
        ("max", Float) => Std::fmax_common,
        ("clamp", Float) => Std::fclamp,
        ("select" | "bitselect" | "shuffle" | "shuffle2" | "prefetch", _)
        | ("clz" | "ctz" | "popcount" | "rotate" | "nan", Signed | Unsigned) => {
            *BY_NAME.get(name)?
        }
        (_, Signed) => *BY_NAME.get(&format!("s_{name}"))?,
        (_, Unsigned) => *BY_NAME.get(&format!("u_{name}"))?,
        // All that come after this one are for integers or pointers.
        (_, Float) => *BY_NAME.get(name).filter(|&&it| it as u32 <= Std::fast_normalize as u32)?,
    };
    (count == operand_count(name)).then(|| extended(function, arguments(count)))
}

fn operand_count(name: &str) -> usize {
    match name.trim_start_matches("half_").trim_start_matches("native_") {
        "bitselect" | "clamp" | "fma" | "mad" | "mad24" | "mad_hi" | "mad_sat" | "mix"
        | "remquo" | "select" | "shuffle2" | "smoothstep" => 3,
        "abs_diff" | "add_sat" | "atan2" | "atan2pi" | "copysign" | "cross" | "distance"
        | "divide" | "fast_distance" | "fdim" | "fmax" | "fmin" | "fmod" | "fract" | "frexp"
        | "hadd" | "hypot" | "ldexp" | "lgamma_r" | "max" | "maxmag" | "min" | "minmag"
        | "modf" | "mul24" | "mul_hi" | "nextafter" | "pow" | "pown" | "powr" | "prefetch"
        | "remainder" | "rhadd" | "rootn" | "rotate" | "shuffle" | "sincos" | "step"
        | "sub_sat" | "upsample" => 2,
        _ => 1,
    }
}

/// An instruction of OpenCL.std. Nothing reads its first operand, the id of the set.
fn extended(function: Std, inputs: impl Iterator<Item = Input>) -> Builtin {
    expression(Op::ExtInst, [Literal(0), Literal(function as u32)].into_iter().chain(inputs))
}
