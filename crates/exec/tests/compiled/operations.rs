//! Each operation that native code has instructions for, on edge cases and random bits. Every way
//! of compiling it must give the bits of the reference, however many lanes run together.

use crate::device::{self, Device, Program, TIERINGS};
use crate::random::Random;
use crate::toolchain;

const ITEMS: usize = 1536;
/// The size of a work-group, and of a sub-group. These run 64, 32 and 16 lanes together.
const SHAPES: [(u32, u32); 4] = [(128, 16), (96, 32), (48, 32), (24, 8)];

const PRELUDE: &str = "
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define SHUFFLE(T) T __attribute__((overloadable, convergent)) intel_sub_group_shuffle(T, uint); \\
                   T __attribute__((overloadable, convergent)) intel_sub_group_shuffle_xor(T, uint); \\
                   T __attribute__((overloadable, convergent)) intel_sub_group_shuffle_up(T, T, uint);
SHUFFLE(uint) SHUFFLE(ulong)
#define I get_global_id(0)
#define L get_local_id(0)
#define N get_global_size(0)
#define LOCAL(T, op) ({ if (L < 8) t[L] = 5; barrier(1); op; barrier(1); t[L % 8]; })
";

const ON_FLOATS: &str = "a + b; a / b; fma(a, b, c); fma(a, b, -c); a < b; fmin(a, b); round(a); rint(a);
    copysign(c, (T)-1); exp(a); exp2(a); log(a); log2(a); sin(a); cos(a); tanh(a); erf(a); rsqrt(a);
    (half)a; (float)a; (double)a; convert_int_sat(a); convert_uint_sat(a); convert_long_sat(a);
    convert_ulong_sat(a); work_group_reduce_add(a); work_group_reduce_min(a);
    work_group_scan_inclusive_add(a); work_group_scan_exclusive_max(a); sub_group_reduce_add(a);
    sub_group_reduce_max(a); sub_group_scan_exclusive_add(a); L % 3 ? sub_group_scan_inclusive_min(a) : b";

const ON_INTEGERS: &str = "a * b; a * 6; a / (b | 1); a % 7; a / 16; a % 8; a / 1000; a >> (b & 7); a < b; a <= b;
    a != b; min(a, b); clz(a); ctz(a); popcount(a); rotate(a, b); mul_hi(a, b); abs(a); (half)a; (float)a;
    (double)a; (T)I + *x < *y; *x <= (T)I + *y; (T)I + *x == *y; x[b & 1023]; x[I / 4]; x[I / 40 + 3];
    x[3 * (b & 255)]; x[N - I]; x[2 * I]; x[5 * (I / 2)]; I > 2 ? x[I - 3] : 0; x[4 * I + 1];
    (p = x + (b & 255) * 3, p[0] - p[1] * 3 + p[3]); (p = x + 4 * N - 2 - I % 40 * 9, p[0] - p[1]);
    x[clamp((int)I - 1, 0, 1000) + 7] - x[clamp((int)I - 1, 0, 1000) + (int)N];
    (barrier(2), x[2 * N + 2 * I + 1] = a, x[2 * N + 2 * I] = b, barrier(2), x[2 * N + 2 * (I ^ 1) + I % 2])";

const ON_WORDS: &str = "work_group_reduce_max(a); work_group_scan_exclusive_add(a); sub_group_reduce_add(a);
    sub_group_scan_inclusive_max(a); work_group_broadcast(a, 17); intel_sub_group_shuffle(a, b);
    intel_sub_group_shuffle(a, 3); intel_sub_group_shuffle_xor(a, 5); intel_sub_group_shuffle_up(a, b, 2);
    b & 1 ? intel_sub_group_shuffle_xor(a, 20) : c; a * get_sub_group_id() + get_sub_group_local_id();
    LOCAL(T, atom_add(&t[b % 8], a)); LOCAL(T, atom_sub(&t[3], a)); atom_xchg(&y[N - I], a) + y[N - I];
    atom_cmpxchg(&y[N - I], c & 1 ? b : c, a) + y[N - I]";

/// Bits for numbers of so many bytes, of which a third are edge cases and a third of modest size.
fn inputs(random: &mut Random, size: usize, is_float: bool) -> Vec<u8> {
    let mut number = |index: usize| {
        let (bits, top) =
            (u64::from(random.word()) << 32 | u64::from(random.word()), 8 * size as u32 - 1);
        let modest = (bits % 40_001) as f64 / [7.0, 1000.0, 2.0][index % 3] - 20.0;
        let edges = [0.0, -0.0, f64::INFINITY, f64::NAN, 0.5, 65520.0, 4294967296.0, -2147483649.0];
        let real = |value: f64| match size {
            2 => {
                zemock_math::Real::to_raw(<zemock_math::Half as zemock_math::Real>::from_f64(value))
            }
            4 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        match (random.below(3), is_float) {
            (0, true) => real(random.pick(&edges)),
            (1, true) => real(modest),
            (0, false) => {
                (1u64 << (bits as u32 % (top + 1))).wrapping_add(bits >> 62).wrapping_sub(2)
            }
            (1, false) => bits >> (bits % 64),
            _ => bits,
        }
    };
    (0..4 * ITEMS).flat_map(|index| number(index).to_le_bytes().into_iter().take(size)).collect()
}

fn outcome(
    program: &Program,
    name: &str,
    inputs: &[Vec<u8>; 2],
    (size, sub_group): (u32, u32),
) -> Vec<u8> {
    let mut device = Device::default();
    let arrays = [&vec![0; 8 * ITEMS], &inputs[0], &inputs[1]].map(|bytes| device.allocate(bytes));
    let arguments = arrays.iter().map(device::pointer).collect();
    let mut launch = device.launch([ITEMS as u32 / size, 1, 1], [size, 1, 1], arguments);
    launch.sub_group_size = sub_group;
    device::run(&program.kernel(name).expect("a kernel"), launch).expect("no fault");
    device::contents(&arrays[0])
}

#[test]
fn every_operation_gives_the_same_bits_in_every_tier() {
    if !toolchain::present() {
        return;
    }
    let floats = [("half", 2), ("float", 4), ("double", 8)].map(|it| (it, ON_FLOATS));
    let integers = [("char", 1), ("ushort", 2), ("int", 4), ("uint", 4), ("long", 8), ("ulong", 8)];
    let words = [("uint", 4), ("ulong", 8)].map(|it| (it, ON_WORDS));
    let families = floats.into_iter().chain(integers.map(|it| (it, ON_INTEGERS))).chain(words);
    let cases =
        Vec::from_iter(families.flat_map(|(ty, all)| all.split(';').map(move |it| (ty, it))));
    let mut source = PRELUDE.to_owned();
    for (number, ((ty, _), expression)) in cases.iter().enumerate() {
        // Which NaN comes out is left open.
        source += &format!(
            "#define T {ty}
             kernel void k{number}(global ulong *out, global T *x, global T *y) {{
                 local T t[8];
                 global T *p;
                 T a = x[I], b = y[N - I], c = x[N + I];
                 __auto_type r = {expression};
                 if (r == r) __builtin_memcpy(&out[I], &r, sizeof r); else out[I] = 7;
             }}
             #undef T\n"
        );
    }
    let bytes = toolchain::compile(&source, ".cl", &["-O0", "-w"]);
    let program = |tiering| Device::default().load_one(&bytes).unwrap().with_tiering(tiering);
    let reference = program(zemock_exec::Tiering::Reference);
    let (programs, mut random) = (TIERINGS.map(|it| (it, program(it))), Random::new());
    let mut failures = Vec::new();
    for (number, &((ty, size), expression)) in cases.iter().enumerate() {
        let (name, is_float) = (format!("k{number}"), floats.iter().any(|it| it.0.0 == ty));
        let inputs = [(); 2].map(|()| inputs(&mut random, size, is_float));
        let is_collective = expression.contains("group") || expression.contains("LOCAL");
        for shape in SHAPES.into_iter().step_by(if is_collective { 1 } else { 3 }) {
            let expected = outcome(&reference, &name, &inputs, shape);
            let differs =
                |(_, program): &&(_, Program)| outcome(program, &name, &inputs, shape) != expected;
            let wrong = programs.iter().filter(differs);
            failures.extend(
                wrong.map(|(tiering, _)| {
                    format!("{ty} {} {shape:?} {tiering:?}", expression.trim())
                }),
            );
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
