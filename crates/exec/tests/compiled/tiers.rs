//! Random kernels of every type, with groups and all patterns of access. Each way of compiling
//! them must give what the reference gives.

use std::sync::Arc;
use zemock_exec::Tiering;

use zemock_exec::{Access, Argument, Fault, Kernel};

use crate::device::Program;
use crate::device::{self, Device, TIERINGS};
use crate::log::Log;
use crate::random::Random;
use crate::toolchain;

/// In a module. `ZEMOCK_TEST_ROUNDS` asks for more modules than one.
const KERNELS: usize = 120;
const TYPES: [&str; 10] =
    ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double"];
/// Elements of the input, and of the output for each work-item.
const INPUT: usize = 16384;
const OWN: usize = 48;
/// Counts and sizes of groups, and the size of a sub-group.
const LAUNCHES: [([u32; 3], [u32; 3], u32); 5] = [
    ([2, 1, 1], [64, 1, 1], 16),
    ([3, 2, 1], [32, 3, 1], 32),
    ([5, 1, 1], [43, 1, 1], 16),
    ([4, 2, 1], [5, 7, 1], 8),
    ([1, 1, 1], [1, 1, 1], 16),
];

const PRELUDE: &str = "
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
uint __attribute__((overloadable, convergent)) intel_sub_group_shuffle(uint, uint);
ulong __attribute__((overloadable, convergent)) intel_sub_group_shuffle(ulong, uint);
#define X get_global_id(0)
#define Y get_global_id(1)
#define I (Y * get_global_size(0) + X)
#define L (get_local_id(1) * get_local_size(0) + get_local_id(0))
#define N (get_global_size(0) * get_global_size(1))
#define TIDY(T, v) ({ T u = v; u == u ? u : (T)7; })
";

fn is_float(ty: &str) -> bool {
    matches!(ty, "float" | "double")
}

struct Writer<'a> {
    random: &'a mut Random,
    /// The types of the kernel's variables `v0` to `v3`. The first is that of its arrays too.
    types: [&'static str; 4],
    uses_groups: bool,
}

impl Writer<'_> {
    /// An index that is never negative, and below half the input.
    fn index(&mut self) -> String {
        let (near, pitch) = (self.random.below(5), self.random.pick(&[1, 1, 2, 3, 4, 7, 11]));
        match self.random.below(8) {
            0 => format!("Y * 3 + {near}"),
            1 => format!("(int)X * {pitch} + {near}"),
            2 => format!("(uint)I + {near}u"),
            3 => format!("{} % 251", self.expression("uint", 1)),
            4 => format!("X + n * {near}"),
            5 => "700 - I".into(),
            _ => format!("I * {pitch} + {near}"),
        }
    }

    fn leaf(&mut self, ty: &str) -> String {
        let edges: &[&str] = match is_float(ty) {
            true => &["0.5", "-0.0", "3", "2147483648.0", "-1e19", "1e-40", "INFINITY", "NAN"],
            false => &["0", "1", "-1", "5", "16", "127", "0x7ffffff8", "0x80000000", "(1L << 63)"],
        };
        let leaf = match self.random.below(9) {
            0 => self.random.pick(edges).into(),
            1..=3 => self.random.pick(&["X", "Y", "Y", "n", "L", "get_group_id(0)"]).into(),
            4 => format!("in[{}]", self.index()),
            _ => format!("v{}", self.random.below(4)),
        };
        format!("({ty})({leaf})")
    }

    fn expression(&mut self, ty: &str, depth: u32) -> String {
        if depth == 0 || self.random.below(6) == 0 {
            return self.leaf(ty);
        }
        let [a, b, c] = [depth - 1, depth - 1, 0].map(|depth| self.expression(ty, depth));
        let result = match self.random.below(10) {
            0 | 1 => {
                let other = self.random.pick(&TYPES);
                self.expression(other, depth - 1)
            }
            2 => format!("select({a}, {b}, ({})({}))", select_type(ty), self.condition()),
            3..=6 => {
                let all = ["+", "-", "*", "/", "+", "%", "&", "|", "^", "<<", ">>"];
                let op = self.random.pick(if is_float(ty) { &all[..4] } else { &all });
                // Vectors are not promoted to `int`, and the compiler does not fold variables.
                format!("({{ {ty}2 p = {a}, q = {b}; (p {op} q).x; }})")
            }
            _ if is_float(ty) => match self.random.below(4) {
                0 => {
                    format!("{}({a}, {b}, {c})", self.random.pick(&["fma", "mad", "clamp", "mix"]))
                }
                1 => format!(
                    "{}({a}, TIDY({ty}, {b}))",
                    self.random.pick(&["fmin", "fmax", "copysign", "fmod"])
                ),
                _ => {
                    let all = [
                        "sqrt", "rsqrt", "fabs", "floor", "ceil", "trunc", "rint", "exp", "-",
                        "atan",
                    ];
                    format!("{}({a})", self.random.pick(&all))
                }
            },
            _ => match self.random.below(4) {
                0 => format!("{}({a})", self.random.pick(&["abs", "clz", "popcount", "~"])),
                1 => format!("clamp({a}, {b}, {c})"),
                _ => format!(
                    "{}({a}, {b})",
                    self.random.pick(&["min", "max", "rotate", "mul_hi", "add_sat"])
                ),
            },
        };
        format!("({ty})({result})")
    }

    fn condition(&mut self) -> String {
        let ty = self.random.pick(&TYPES);
        let [a, b] = [1, 0].map(|depth| self.expression(ty, depth));
        let op = self.random.pick(&["<", "<=", "==", "!=", ">", ">="]);
        match self.random.below(6) {
            0 => format!(
                "({a} {op} {b}) {} ({})",
                self.random.pick(&["&", "|", "^", "&&", "||"]),
                self.condition()
            ),
            1 => format!("{} % 4 < 2", self.expression("uint", 1)),
            2 => "flag".into(),
            _ => format!("({{ {ty}2 p = {a}, q = {b}; (p {op} q).x; }})"),
        }
    }

    /// `is_whole` says that the whole group comes here together.
    fn statements(&mut self, depth: u32, in_loop: bool, is_whole: bool) -> String {
        (0..1 + self.random.below(3)).map(|_| self.statement(depth, in_loop, is_whole)).collect()
    }

    fn statement(&mut self, depth: u32, in_loop: bool, is_whole: bool) -> String {
        let number = self.random.below(4);
        let (v, ty, element) = (format!("v{number}"), self.types[number], self.types[0]);
        match self.random.below(21) {
            0..=2 if depth > 0 => {
                let [yes, no] = [(); 2].map(|()| self.statements(depth - 1, in_loop, false));
                let no = if self.random.below(2) == 0 { no } else { String::new() };
                format!("if ({}) {{ {yes} }} else {{ {no} }}\n", self.condition())
            }
            3 | 4 if depth > 0 => {
                let (count, body) =
                    (self.expression("uint", 1), self.statements(depth - 1, true, false));
                format!("for (uint i = 0, m = {count} % 5; i < m; i++) {{ {v} += i; {body} }}\n")
            }
            5 | 6 if depth > 0 => {
                let count = self.random.pick(&["0", "1", "3", "4", "n % 4", "get_group_id(0)"]);
                let body = self.statements(depth - 1, false, is_whole);
                format!(
                    "for (size_t i = 0; i < {count}; i++) {{ {v} += in[{} + i]; {body} }}\n",
                    self.index()
                )
            }
            7 | 8 if in_loop => {
                let ways = &["break", "continue", "return"][..if self.uses_groups { 2 } else { 3 }];
                format!("if ({}) {};\n", self.condition(), self.random.pick(ways))
            }
            9 => {
                let [at, step] = [self.index(), self.random.pick(&["1", "2", "n"]).into()];
                format!(
                    "for (size_t i = 0, at = {at}; i < 5; i++) {v} = {v} * 3 + in[at + i * {step}];\n"
                )
            }
            10 | 11 => {
                // Each pitch has a part of the output to itself.
                let (pitch, start) =
                    self.random.pick(&[(1, 4), (2, 5), (3, 7), (4, 10), (8, 14), (9, 22)]);
                let cast = self.random.pick(&["", "", "(int)"]);
                let count = 1 + self.random.below(pitch);
                format!(
                    "for (size_t i = 0; i < {count}; i++)
                     out[{cast}(N * {start} + I * {pitch} + i)] = TIDY({element}, {v} + i);\n"
                )
            }
            12 => {
                let [at, from] = [(); 2].map(|()| self.expression("uint", 1));
                format!("own[{at} % 4] = {v}; v0 = *(n > 1 ? &own[{from} % 4] : &v0);\n")
            }
            13 => format!("atomic_add(&sums[{} % 8], (uint){v});\n", self.expression("uint", 0)),
            18 if depth == 3 => {
                // More values at once than the host has registers.
                let terms: Vec<_> = (0..40).map(|_| self.expression(ty, 1)).collect();
                let inner = self.statement(0, false, is_whole);
                let names = || (0..terms.len()).map(|i| format!("t{i}"));
                let values: String = names()
                    .zip(&terms)
                    .map(|(name, term)| {
                        format!("{ty} {name} = {term}; bool is_{name} = {name} > 3;")
                    })
                    .collect();
                let uses: String = names()
                    .map(|name| {
                        format!(
                            "{v} = select({v}, {name}, ({})is_{name}) + {name};",
                            select_type(ty)
                        )
                    })
                    .collect();
                format!("{{ {values} {inner} {uses} }}\n")
            }
            19 => {
                let (pitch, start) = self.random.pick(&[(2, 5), (3, 7), (4, 10), (8, 14)]);
                let field = |i| format!("at[{i}] = ({element})(int)(v{} > 3) + {i};", i % 4);
                let fields: String = (0..pitch).rev().map(field).collect();
                format!("{{ global {element} *at = out + N * {start} + I * {pitch}; {fields} }}\n")
            }
            14 => format!("flag = {};\n", self.condition()),
            15 | 16 if self.uses_groups && is_whole => {
                let from = self.random.pick(&[
                    "L + i",
                    "i",
                    "i * n + L",
                    "95 - L + i",
                    "(L ^ 5) + i",
                    "2 * L + i",
                ]);
                format!(
                    "shared[L] = {v}; barrier(CLK_LOCAL_MEM_FENCE);
                     for (size_t i = 0; i < {}; i++) {v} += shared[{from}];
                     barrier(CLK_LOCAL_MEM_FENCE);\n",
                    self.random.pick(&["1", "6", "n % 4"])
                )
            }
            17 if self.uses_groups && is_whole => {
                let value = self.expression("uint", 1);
                let all = [
                    "work_group_reduce_add",
                    "work_group_scan_inclusive_max",
                    "sub_group_reduce_min",
                ];
                match self.random.below(3) {
                    0 => format!(
                        "if (L % {}) {v} += intel_sub_group_shuffle(({}){value}, {});\n",
                        self.random.pick(&[3, 1000]),
                        self.random.pick(&["uint", "ulong"]),
                        self.expression("uint", 0)
                    ),
                    1 => format!("{v} += {}({value});\n", self.random.pick(&all)),
                    _ => format!("if (L % 3) {v} += sub_group_scan_exclusive_add({value});\n"),
                }
            }
            _ => format!("{v} = {};\n", self.expression(ty, 3)),
        }
    }

    fn kernel(&mut self, number: usize) -> String {
        let [a, b, c, d] = self.types;
        let body: String = (0..2).map(|_| self.statements(3, false, true)).collect();
        let shared =
            if self.uses_groups { format!("local {a} shared[200];") } else { String::new() };
        let last = self.random.pick(&["", "atomic_inc(&sums[L % 8]);"]);
        let results = (0..4).map(|i| {
            let ty = self.types[i];
            format!("{{ {ty} r = TIDY({ty}, v{i}); *(global {ty} *)&results[I * 4 + {i}] = r; }}")
        });
        format!(
            "kernel void k{number}(global {a} *out, global ulong *results, global uint *sums,
                                   global const {a} *in, uint n) {{
             {shared} {a} v0 = in[I], own[4]; {b} v1 = Y; {c} v2 = X; {d} v3 = n; bool flag = false;
             for (int i = 0; i < 4; i++) own[i] = i;
             {body} {} {last} }}\n",
            results.collect::<String>()
        )
    }
}

/// The type of the last argument of `select`.
fn select_type(ty: &str) -> &str {
    match ty {
        "float" => "int",
        "double" => "long",
        _ => ty,
    }
}

/// What a launch leaves in memory. With `is_observed`, every byte that it lists as written must be
/// in an output.
fn outcome(
    kernel: &Arc<dyn Kernel>,
    input: &[u8],
    shape: usize,
    is_observed: bool,
) -> [Vec<u8>; 3] {
    let (mut device, (groups, size, sub_group_size)) = (Device::default(), LAUNCHES[shape]);
    let items = groups.iter().chain(&size).product::<u32>() as usize;
    let outputs = [8 * OWN * items, 32 * items, 32].map(|bytes| device.allocate(&vec![0; bytes]));
    let input = device.allocate(input);
    let mut arguments: Vec<_> = outputs.iter().chain([&input]).map(device::pointer).collect();
    arguments.push(Argument::Bytes(11u32.to_le_bytes()[..].into()));
    let mut launch = device.launch(groups, size, arguments);
    launch.sub_group_size = sub_group_size;
    let log = is_observed.then(|| Log::watch(&mut launch));
    device::run(kernel, launch).expect("no fault");
    if let Some(log) = log {
        let name = &kernel.signature().name;
        // Random kernels divide by zero, scan in part of a sub-group, read unwritten local memory,
        // and convert NaNs to integers, which clang leaves undefined.
        let is_meant = |fault: &Fault| {
            use Fault::*;
            matches!(fault, DivisionByZero { .. } | SubGroup { .. } | Uninitialised { .. })
        };
        log.faults.lock().retain(|fault| !is_meant(fault));
        assert_eq!(*log.faults.lock(), [], "{name}");
        assert!(log.ranges(Access::Write).iter().all(|range| range.1 < input.start().0), "{name}");
        assert!(log.ranges(Access::Read).iter().all(|range| range.0 >= input.start().0), "{name}");
    }
    outputs.each_ref().map(device::contents)
}

#[test]
fn every_tiering_agrees_with_the_reference() {
    if !toolchain::present() {
        return;
    }
    let rounds = toolchain::rounds();
    let mut random = Random::new();
    for _ in 0..rounds {
        let input: Vec<u8> = (0..2 * INPUT).flat_map(|_| random.word().to_le_bytes()).collect();
        let kernel = |number: usize| {
            let types = [(); 4].map(|()| random.pick(&TYPES));
            Writer { random: &mut random, types, uses_groups: number.is_multiple_of(2) }
                .kernel(number)
        };
        let kernels: Vec<String> = (0..KERNELS).map(kernel).collect();
        let bytes =
            toolchain::compile(&(PRELUDE.to_owned() + &kernels.concat()), ".cl", &["-O0", "-w"]);
        let program = |tiering| Device::default().load_one(&bytes).unwrap().with_tiering(tiering);
        let (reference, programs) = (program(Tiering::Reference), TIERINGS.map(program));
        let mut failures = Vec::new();
        for number in 0..KERNELS {
            let compile =
                |program: &Program| program.kernel(&format!("k{number}")).expect("a kernel");
            let (reference, kernels) = (compile(&reference), programs.each_ref().map(compile));
            for shape in 0..LAUNCHES.len() {
                let expected = outcome(&reference, &input, shape, false);
                for (kernel, tiering) in kernels.iter().zip(TIERINGS) {
                    let differs =
                        |is_observed| outcome(kernel, &input, shape, is_observed) != expected;
                    if differs(false) || differs(true) {
                        failures.push((number, shape, tiering));
                    }
                }
            }
        }
        let shortest = failures.iter().map(|failure| &kernels[failure.0]).min_by_key(|it| it.len());
        assert!(failures.is_empty(), "{failures:?} differ. The shortest is\n{}", shortest.unwrap());
    }
}
