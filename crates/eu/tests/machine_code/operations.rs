//! Each operator, conversion and built-in function of OpenCL C, on edge cases and random values.
//! Integers must have the bits that the SPIR-V gives, and floats be within the specification's bounds.

use std::sync::Arc;

use zemock_exec::{Kernel, Tiering};
use zemock_math::{Half, Real};

use crate::compiler::*;
use crate::device::{self, Device};
use crate::generator::Random;

const VALUES: usize = 2048;
/// More would take the compiler long, and fewer would never run short of registers.
const PER_KERNEL: usize = 16;
const INTEGERS: [&str; 8] = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"];
const FLOATS: [&str; 3] = ["half", "float", "double"];

const ON_INTEGERS: &str = "a + b; a - b; a * b; a * b + c; a + b + c; a & b; a | ~b; a ^ b; (a & b) | (~a & c); \
    a / (b & ~1 | 2); a % (b & ~1 | 2); a / 7; a % 10; a << b; a >> b; -a; \
    a < b; a >= b ? c : a; a == b || b > c; abs(a); abs_diff(a, b); add_sat(a, b); sub_sat(a, b); mad_sat(a, b, c); \
    hadd(a, b); rhadd(a, b); mul_hi(a, b); min(a, b); max(a, b); clz(a); ctz(a); popcount(a); rotate(a, b); \
    bitselect(a, b, c); (a >> 3) & 15";

/// Intel's own code for these is wrong at the edges, as for `sub_sat(0L, LONG_MIN)`.
const WRONG_FOR_LONGS: [&str; 3] = ["sub_sat", "mad_sat", "rhadd"];

/// With the ulps by which two right results can differ, for halves, floats and doubles.
const ON_FLOATS: &[(&str, [u64; 3])] = &[
    (
        "a + b; a - b; a * b; fma(a, b, c); fma(-a, b, -c); -a; fabs(a) + b; fmin(a, b); fmax(a, b)",
        [0; 3],
    ),
    (
        "floor(a); ceil(a); trunc(a); rint(a); round(a); copysign(a, b); fmod(a, b); ldexp(a, 5)",
        [0; 3],
    ),
    (
        "a < b ? a : c; a >= b ? b : c; a == b ? a : c; a != b ? a : c; isnan(a) ? b : c; nextafter(a, b)",
        [0; 3],
    ),
    ("a / b; sqrt(a); 1 / a", [1, 0, 0]),
    (
        "rsqrt(a); cbrt(a); exp(a); exp2(a); log(a); log2(a); log1p(a); expm1(a); sin(a); cos(a); hypot(a, b)",
        [3, 6, 6],
    ),
    ("tan(a); atan(a); asin(a); atan2(a, b); tanh(a); sinh(a); pow(a, b); erf(a)", [5, 18, 18]),
];

struct Operation {
    expression: String,
    result: &'static str,
    ulps: u64,
}

fn bytes_of(ty: &str) -> usize {
    match ty.trim_start_matches('u') {
        "char" => 1,
        "short" | "half" => 2,
        "int" | "float" => 4,
        _ => 8,
    }
}

fn operations(ty: &'static str) -> Vec<Operation> {
    let listed = |list: &'static str, ulps| {
        list.split("; ").map(move |it| Operation { expression: it.into(), result: ty, ulps })
    };
    let float = FLOATS.iter().position(|&it| it == ty);
    let mut all = match float {
        None => Vec::from_iter(listed(ON_INTEGERS, 0)),
        Some(index) => {
            ON_FLOATS.iter().flat_map(|&(list, ulps)| listed(list, ulps[index])).collect()
        }
    };
    all.retain(|it| {
        bytes_of(ty) < 8 || !WRONG_FOR_LONGS.iter().any(|name| it.expression.starts_with(name))
    });
    for result in INTEGERS.into_iter().chain(FLOATS).filter(|&it| it != ty) {
        let suffixes: &[_] = match (float, FLOATS.contains(&result)) {
            (_, true) => &["", "_rtz", "_rtp", "_rtn"],
            (None, false) => &["", "_sat"],
            (Some(_), false) => &["_sat", "_sat_rte"],
        };
        all.extend(suffixes.iter().map(|it| Operation {
            expression: format!("convert_{result}{it}(a)"),
            result,
            ulps: 0,
        }));
    }
    all
}

fn kernel(ty: &str, index: usize, operations: &[Operation]) -> String {
    let store = |(row, it): (usize, &Operation)| {
        format!("((global {}*)(out + {row} * {VALUES}))[i] = {};\n", it.result, it.expression)
    };
    let stores = String::from_iter(operations.iter().enumerate().map(store));
    format!(
        "kernel void k{index}(global ulong *out, global const {ty} *in) {{
         int i = get_global_id(0); {ty} a = in[i], b = in[{VALUES} + i], c = in[2 * {VALUES} + i];
         {stores} }}\n"
    )
}

/// A third are edge cases, a third have any bits, and the rest are of moderate size.
fn value(ty: &str, random: &mut Random) -> u64 {
    let (bits, any) = (8 * bytes_of(ty), u64::from(random.word()) << 32 | u64::from(random.word()));
    let float = |number: f64| match ty {
        "half" => Half::from_f64(number).to_raw(),
        "float" => f32::from_f64(number).to_raw(),
        _ => number.to_bits(),
    };
    let nudge = random.pick(&[0, 0, 1, u64::MAX]);
    match (random.below(3), FLOATS.contains(&ty)) {
        (0, _) => any,
        (1, false) => {
            random.pick(&[0u64, 1, 1 << (bits - 1), 1 << (any % bits as u64)]).wrapping_add(nudge)
        }
        (_, false) => (any as i64 >> random.below(64)) as u64,
        (1, true) => {
            let edges = [
                0.0,
                1.0,
                0.5,
                2.0,
                2.5,
                4.0,
                255.0,
                32768.0,
                2f64.powi(31),
                2f64.powi(63),
                f64::INFINITY,
            ];
            float(random.pick(&edges) * random.pick(&[1.0, -1.0])).wrapping_add(nudge)
        }
        (_, true) => float(any as i64 as f64 / 2f64.powi(52 + random.below(16) as i32)),
    }
}

/// How many floats lie between two, with all NaNs and both zeros as one. For integers, whether they differ.
fn distance(ty: &str, [one, other]: [&[u8]; 2]) -> u64 {
    let place = |bytes: &[u8]| {
        let (bits, sign) = (
            bytes.iter().rev().fold(0, |high, &it| high << 8 | u64::from(it)),
            1 << (8 * bytes.len() - 1),
        );
        let infinity = [0x7c00, 0x7f80_0000, 0x7ff << 52][bytes.len() / 4];
        let magnitude = i128::from(bits & !sign);
        if magnitude > infinity {
            1 << 70
        } else if bits & sign == 0 {
            magnitude
        } else {
            -magnitude
        }
    };
    if FLOATS.contains(&ty) {
        place(one).abs_diff(place(other)).min(u64::MAX.into()) as u64
    } else {
        (one != other).into()
    }
}

/// Returns what differs.
fn compare(
    ocloc: &std::path::Path,
    ty: &'static str,
    options: &str,
    random: &mut Random,
) -> Vec<String> {
    let (operations, size) = (operations(ty), bytes_of(ty));
    let kernels = String::from_iter(
        operations.chunks(PER_KERNEL).enumerate().map(|(index, it)| kernel(ty, index, it)),
    );
    let source = format!(
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#pragma OPENCL FP_CONTRACT OFF\n{kernels}"
    );
    let binary =
        Binary::build(ocloc, &source, &format!("-cl-fp32-correctly-rounded-divide-sqrt {options}"));
    let mut device = Device::default();
    let (spirv, machine_code) = (binary.spirv(&mut device), binary.machine_code(&mut device));
    let input = Vec::from_iter(
        (0..3 * VALUES).flat_map(|_| value(ty, random).to_le_bytes().into_iter().take(size)),
    );
    let results = |kernel: Arc<dyn Kernel>| {
        let mut device = device.clone();
        let (out, input) =
            (device.allocate(&vec![0; 8 * PER_KERNEL * VALUES]), device.allocate(&input));
        let launch = device.launch(
            [VALUES as u32 / 64, 1, 1],
            [64, 1, 1],
            vec![device::pointer(&out), device::pointer(&input)],
        );
        device::run(&kernel, launch).expect("the kernel runs");
        device::contents(&out)
    };
    let mut differences = Vec::new();
    for (index, operations) in operations.chunks(PER_KERNEL).enumerate() {
        let name = format!("k{index}");
        let on =
            |tiering| results(machine_code.kernel_for(tiering, &name).expect("the kernel loads"));
        let (expected, actual) =
            (results(spirv.kernel(&name).expect("the kernel builds")), on(Tiering::Adaptive));
        // Every tier must give the same.
        let others = TIERINGS.into_iter().map(|tiering| (on(tiering), &actual, true));
        for (actual, expected, is_exact) in others.chain([(actual.clone(), &expected, false)]) {
            for (row, Operation { expression, result, ulps }) in operations.iter().enumerate() {
                let [actual, expected] =
                    [&actual, expected].map(|all| all[8 * VALUES * row..].chunks(bytes_of(result)));
                let mut pairs = actual.zip(expected).take(VALUES).enumerate();
                let limit = if is_exact { 0 } else { *ulps };
                if let Some((i, pair)) =
                    pairs.find(|&(_, pair)| distance(result, pair.into()) > limit)
                {
                    let operands =
                        [0, 1, 2].map(|operand| &input[(operand * VALUES + i) * size..][..size]);
                    differences.push(format!("{ty} {expression} {options} in {name} of {:?}: {operands:02x?} give {pair:02x?}", binary.path));
                }
            }
        }
    }
    differences
}

/// The options go round, so that more rounds try more of them on each type.
fn compare_all(types: &[&'static str]) {
    let Some(ocloc) = ocloc() else { return };
    let (mut random, mut differences) = (Random::new(), Vec::new());
    let options = [SIMD32, SIMD16, LARGE_REGISTERS, UNOPTIMISED];
    for round in 0..rounds() {
        for (index, ty) in types.iter().enumerate() {
            differences.extend(compare(
                &ocloc,
                ty,
                options[(index + round) % options.len()],
                &mut random,
            ));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn operations_on_integers_agree_with_their_spirv() {
    compare_all(&INTEGERS);
}

#[test]
fn operations_on_floats_agree_with_their_spirv() {
    compare_all(&FLOATS);
}
