//! Random C++ kernels made of the idioms in `idioms.h`, which DPC++ optimises and the host's
//! compiler does not. The optimiser makes instructions that no other test's compiler would.

use std::path::Path;
use std::process::Command;

use zemock_exec::Argument;
use zemock_testkit::{oneapi, or_skip};

use crate::device::{self, Device, TIERINGS};
use crate::random::Random;
use crate::toolchain;

const KERNELS: usize = 200;
/// In each kernel. Every statement stores its result, so a failure names one.
const STATEMENTS: usize = 4;
/// As in `idioms.h`.
const GROUP: u32 = 32;
const ITEMS: usize = 5 * GROUP as usize;
/// The argument `n`, which the idioms take to be 12 and the compiler does not know.
const N: u64 = 12;

/// `$` and a letter stands for a choice, which [`choose`] makes. `$=` repeats the last one.
const IDIOMS: &[&str] = &[
    "checked_add<$T, $=, $=>($E, $E)",
    "checked_sub<$T, $=, $=>($E, $E)",
    "checked_mul<$T, $=, $=>($E, $E)",
    "checked_mul<$U, $=, $=>($E, $E)",
    "checked_add<$T, $T, $T>($E, $E)",
    "checked_sub<$T, $T, $T>($E, $E)",
    "checked_mul<$T, $T, $T>($E, $E)",
    "checked_mul<ubits<$N>, ubits<$=>, ubits<$=>>($E, $E)",
    // Not unsigned, since the translator makes invalid SPIR-V from those at several odd widths.
    "checked_add<sbits<$N>, sbits<$=>, sbits<$=>>($E, $E)",
    "checked_sub<sbits<$N>, sbits<$=>, sbits<$=>>($E, $E)",
    "product_fits<$U>($E, $E)",
    "add_or_max<$U>($E, $E) ^ sub_or_zero<$U>($E, $E)",
    "clamped_sum<$N>($E, $E)",
    "saturated_lanes<$T, $V>($E, $E)",
    "funnel_left<$U>($E, $E, $E)",
    "funnel_right<$U>($E, $E, $E)",
    "rotated<$U>($E, $E, $E)",
    "funnel_lanes<$U, $V>($E, $E, $E)",
    "swapped<$K + 1>($E)",
    "__builtin_bswap16($E) + __builtin_bswap32($E) + __builtin_bswap64($E)",
    "__builtin_bitreverse8($E) + __builtin_bitreverse32($E) + __builtin_bitreverse64($E)",
    "counted_bits<$U>($E)",
    "extremes<$T>($E, $E)",
    "odd_arithmetic<$B>($E, $E, $E)",
    "odd_extremes<$B>($E, $E, $E)",
    "odd_division<$B>($E, $E, $E)",
    "odd_floats<$B>($E, $E)",
    "bit_fields<u64, s64, $N, $N, $N>($E, $E, $E)",
    "vector_to_words<$U, $V>($E, $E)",
    "vector_as_integer<$U, $V>($E, $E, $E)",
    "lane_mask<$U, $V>($E, $E)",
    "reduced<$T, $V>($E, $E)",
    "punned<$T, $T, $K % 4 + 1>($E, $E, $E)",
    "moved($E, $E, $E, $E, $E)",
    "private_words<$K>($E, $E, n, $O, result)",
    "private_words<$K>(x, $E, n, $O, result)",
    "local_words<$K>(tile, x, $E, n, $O, result)",
    "narrow_loop<$U>($E, $E, $E)",
    "series<$U>($E)",
    "table<$T, $K>($E, $E)",
    "odd_switch<$N>($E, $E)",
];

/// OpenCL has no vectors of `bool`.
const SYCL_IDIOMS: &[&str] = &["booleans<$U>($E, $E, $E)"];

/// The two are optimised differently, and only OpenCL lets a program declare integers of more than
/// 64 bits.
#[derive(Clone, Copy, Debug)]
enum Dialect {
    Sycl,
    OpenCl,
}

impl Dialect {
    fn idioms(self) -> Vec<&'static str> {
        match self {
            Self::Sycl => [IDIOMS, SYCL_IDIOMS].concat(),
            Self::OpenCl => IDIOMS.into(),
        }
    }

    fn widest(self) -> usize {
        match self {
            Self::Sycl => 64,
            Self::OpenCl => 128,
        }
    }
}

/// Numbers at which some width overflows.
fn edge(random: &mut Random) -> u64 {
    let power = 1u64 << random.pick(&[0, 1, 7, 8, 15, 16, 23, 24, 31, 32, 47, 48, 62, 63]);
    let near = power.wrapping_sub(random.below(3) as u64);
    let any = u64::from(random.word()) << 32 | u64::from(random.word());
    random.pick(&[near, near, near.wrapping_neg(), any, any >> 33, any >> 58])
}

fn choose(random: &mut Random, dialect: Dialect, kind: char) -> String {
    match kind {
        'U' => random.pick(&["u8", "u16", "u32", "u64"]).into(),
        'T' => random.pick(&["u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64"]).into(),
        'V' => random.pick(&[2, 3, 3, 4, 8, 16]).to_string(),
        'K' => random.below(8).to_string(),
        'N' => random.pick(&[3, 7, 8, 12, 16, 17, 24, 31, 32, 33, 40, 48, 56, 62]).to_string(),
        'B' => {
            let widths = [5, 12, 24, 33, 48, 63, 65, 72, 96, 96, 127, 128];
            random
                .pick(&widths[..widths.partition_point(|&bits| bits <= dialect.widest())])
                .to_string()
        }
        'O' => random.pick(&["n", "n / 3", "in[n]", "x / GROUP * 4", "x * 4"]).into(),
        // Values with each shape: constant, uniform, the same for a group, strided, and any.
        _ => {
            let (constant, index) = (format!("{}ul", edge(random)), random.below(ITEMS));
            let (uniform, own) = (format!("in[{index}]"), format!("in[x + {index}]"));
            let choices =
                [&constant, "n", &uniform, "x / GROUP", "x", "last", &own, &own, &own, &own];
            random.pick(&choices).into()
        }
    }
}

fn expression(random: &mut Random, dialect: Dialect, idiom: &str) -> String {
    let mut pieces = idiom.split('$');
    let (mut text, mut choice) = (pieces.next().unwrap_or_default().to_owned(), String::new());
    for piece in pieces {
        if let Some(kind) = piece.chars().next().filter(|&kind| kind != '=') {
            choice = choose(random, dialect, kind);
        }
        text = text + &choice + &piece[1..];
    }
    text
}

fn source(dialect: Dialect, expressions: &[String]) -> String {
    let statement = |it: &String| format!("  last = {it}; *result++ = last;\n");
    let kernel = |(index, own): (usize, &[String])| {
        let body: String = own.iter().map(statement).collect();
        format!("KERNEL(k{index}_, u64 last = x, *result = out + {STATEMENTS} * x;\n{body})\n")
    };
    let kernels: String = expressions.chunks(STATEMENTS).enumerate().map(kernel).collect();
    format!("#define WIDEST {}\n{}\n{kernels}", dialect.widest(), include_str!("idioms.h"))
}

fn on_host(source: &str, input: &[u64]) -> Vec<u8> {
    let kernels: String = (0..KERNELS).map(|index| format!("k{index}_,")).collect();
    let input: String = input.iter().map(|word| format!("{word}ul,")).collect();
    let main = format!(
        "#include <stdio.h>
        u64 in[] = {{{input}}}, out[{STATEMENTS} * {ITEMS}];
        decltype(&k0_) kernels[] = {{{kernels}}};
        int main() {{
          for (auto kernel : kernels) {{
            for (u64 x = 0; x < {ITEMS}; x++) kernel(out, in, {N}, x);
            fwrite(out, sizeof out, 1, stdout);
          }}
        }}"
    );
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (file, program) = (folder.path().join("host.cpp"), folder.path().join("host"));
    std::fs::write(&file, source.to_owned() + &main).expect("room for the source");
    let flags = ["-std=c++17", "-w", "-o"];
    toolchain::output(Command::new("clang-15").arg(file).args(flags).arg(&program));
    toolchain::output(&mut Command::new(program))
}

fn for_device(icpx: &Path, dialect: Dialect, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let [file, bitcode] = ["device.cpp", "device.bc"].map(|name| folder.path().join(name));
    std::fs::write(&file, source).expect("room for the source");
    let (compiler, flags) = match dialect {
        // An argument that a kernel does not use must keep its place.
        Dialect::Sycl => ("icpx", "-fsycl -fsycl-device-only -fno-sycl-dead-args-optimization"),
        Dialect::OpenCl => {
            ("compiler/clang", "-c -emit-llvm --target=spir64 -cl-std=clc++ -cl-no-stdinc -xclcpp")
        }
    };
    let mut compiler = Command::new(icpx.with_file_name(compiler));
    compiler.args(flags.split(' ')).args(["-O2", "-ffp-model=precise", "-w"]);
    toolchain::output(compiler.arg(file).arg("-o").arg(&bitcode));
    // Intrinsics that the translator cannot expand become imports, as in Intel's libraries.
    let flags = [
        "--spirv-allow-unknown-intrinsics",
        "--spirv-ext=+SPV_INTEL_arbitrary_precision_integers,+SPV_KHR_bit_instructions",
        "-o",
        "-",
    ];
    let translator = icpx.with_file_name("compiler/llvm-spirv");
    toolchain::output(Command::new(translator).args(flags).arg(bitcode))
}

/// Describes each statement that gives another result than on the host, or cannot run.
fn differences(module: &[u8], expressions: &[String], input: &[u64], wanted: &[u8]) -> Vec<String> {
    let input: Vec<u8> = input.iter().flat_map(|word| word.to_le_bytes()).collect();
    let mut failures = Vec::new();
    for tiering in TIERINGS {
        let mut device = Device::default();
        let program = device.load_one(module).expect("a module").with_tiering(tiering);
        assert_eq!(program.imports(), [""; 0]);
        let kernels = expressions.chunks(STATEMENTS).zip(wanted.chunks(8 * STATEMENTS * ITEMS));
        for (index, (own, wanted)) in kernels.enumerate() {
            let suffix = format!("k{index}_");
            let name = program.kernel_names().iter().find(|name| name.ends_with(&suffix));
            let mut device = device.clone();
            let (out, input) = (device.allocate(&vec![0; wanted.len()]), device.allocate(&input));
            let n = Argument::Bytes(N.to_le_bytes()[..].into());
            let arguments = vec![device::pointer(&out), device::pointer(&input), n];
            let launch = device.launch([ITEMS as u32 / GROUP, 1, 1], [GROUP, 1, 1], arguments);
            let kernel = program.kernel(name.expect("a kernel")).map_err(|why| why.to_string());
            let ended =
                kernel.and_then(|it| device::run(&it, launch).map_err(|why| why.to_string()));
            let got = device::contents(&out);
            let pairs = got.as_chunks::<8>().0.iter().zip(wanted.as_chunks::<8>().0);
            let wrong = pairs.enumerate().find(|(_, (got, wanted))| got != wanted);
            match (ended, wrong) {
                (Err(why), _) => failures.push(format!("{tiering:?}: {own:?}: {why}")),
                (_, Some((at, (&got, &wanted)))) => {
                    let [got, wanted] = [got, wanted].map(u64::from_le_bytes);
                    let (x, text) = (at / STATEMENTS, &own[at % STATEMENTS]);
                    failures
                        .push(format!("{tiering:?}: {text} is {got:#x}, not {wanted:#x}, at {x}"));
                }
                _ => {}
            }
        }
    }
    failures
}

#[test]
fn optimised_idioms_agree_with_the_host() {
    let Some(icpx) = or_skip(oneapi("bin/icpx")).filter(|_| toolchain::present()) else { return };
    let (mut random, mut failures) = (Random::new(), Vec::new());
    for dialect in [Dialect::Sycl, Dialect::OpenCl].repeat(toolchain::rounds()) {
        let input: Vec<u64> = (0..2 * ITEMS).map(|_| edge(&mut random)).collect();
        let any = |_| {
            let idiom = random.pick(&dialect.idioms());
            expression(&mut random, dialect, idiom)
        };
        let expressions: Vec<String> = (0..KERNELS * STATEMENTS).map(any).collect();
        let source = source(dialect, &expressions);
        let (module, wanted) = (for_device(&icpx, dialect, &source), on_host(&source, &input));
        let found = differences(&module, &expressions, &input, &wanted);
        failures.extend(found.iter().map(|failure| format!("{dialect:?}, {failure}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
