//! SYCL programs on zemock and on Intel's OpenCL CPU runtime, at each width of vector. They also
//! run on zemock's interpreter alone, and with checks.

use std::path::Path;
use std::process::Command;

use zemock_testkit::{Result, oneapi};

use crate::sample::{Digits, Sample, Samples, WIDTHS, command, in_turns, on_zemock};
use crate::{CACHE, chart, source};

const LATENCY: &[&str] = &["first_kernel", "round_trip", "small_launch"];
pub const SMALL: &[&str] = &[
    "stream",
    "tiled_product",
    "tree_maximum",
    "julia_set",
    "functions",
    "histogram",
    "copy",
    "stencil",
    "bodies",
    "bodies_double",
    "functions_double",
    "gather",
    "sparse_rows",
    "group_sums",
    "shuffles",
    "serial",
];
pub const APPLICATIONS: &[&str] = &[
    "pair_forces",
    "spread_charges",
    "lattice_boltzmann",
    "gauge_links",
    "heat_3d",
    "blur_bytes",
    "sparse_product",
    "solver_update",
    "bitonic_sort",
    "radix_counts",
    "block_scan",
    "compact",
    "quantised_product",
    "quantised_blocks",
    "softmax",
    "gated_norm",
    "monte_carlo",
];
const UNOPTIMISED: &[&str] = &["stream", "julia_set"];
/// Intel's runtime does so badly on these that they would flatter a mean.
const OUTLIERS: &[&str] = &["histogram", "block_scan"];
/// The two may round differently, and a point on the edge of a Julia set magnifies that.
pub const TOLERANCE: f64 = 1e-3;

pub struct Row {
    pub name: String,
    /// By width: zemock, and Intel's runtime.
    native: [[Sample; 2]; 2],
    interpreted: Sample,
    checked: Sample,
}

impl Row {
    /// By width, and then for the interpreter against the widest. Above one, zemock is quicker.
    pub fn ratios(&self) -> [f64; 3] {
        let [narrow, wide] = self.native;
        [narrow, wide, [self.interpreted, wide[1]]].map(|[ours, peer]| peer.seconds / ours.seconds)
    }

    fn cost_of_checks(&self) -> f64 {
        self.checked.seconds / self.native[1][0].seconds
    }
}

/// The geometric mean.
pub fn mean(ratios: impl Iterator<Item = f64>) -> Digits {
    let logarithms = Vec::from_iter(ratios.map(f64::ln));
    Digits((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

/// Builds a program, and gives what makes the commands that run some of its workloads on a device.
pub fn sycl_program<'a>(
    file: &str,
    flags: &[&str],
    names: &'a [&str],
) -> Result<impl Fn(&str) -> Command + use<'a>> {
    let (libraries, vendors) = (oneapi("lib")?, oneapi("etc/OpenCL/vendors")?);
    let flags = [flags, &["-fp-model=precise", "-fsycl-device-code-split=per_kernel"]].concat();
    let program = CACHE.sycl(&flags, &source(file))?;
    Ok(move |selector: &str| {
        let mut command = command(&program, names);
        command.env("LD_LIBRARY_PATH", &libraries).env("ONEAPI_DEVICE_SELECTOR", selector);
        command.env("OCL_ICD_VENDORS", &vendors);
        command
    })
}

fn measure(file: &str, level: &str, names: &[&str]) -> Result<[Samples; 6]> {
    let on = sycl_program(file, &[level], names)?;
    let ours = || on_zemock(on("level_zero:*"), "max1550");
    let [[narrow, narrow_peer], [wide, wide_peer]] =
        WIDTHS.map(|width| [ours(), on("opencl:cpu")].map(|it| width.limit(it)));
    let [mut interpreted, mut checked] = [ours(), ours()];
    interpreted.env("ZEMOCK_NATIVE", "0");
    checked.env("ZEMOCK_CHECK", "1").env("UR_L0_USM_ALLOCATOR", "1;0;0");
    Ok(in_turns([narrow, narrow_peer, wide, wide_peer, interpreted, checked]))
}

fn rows(samples: &[Samples; 6], names: &[&str], suffix: &str) -> Vec<Row> {
    let row = |&name: &&str| {
        let [narrow, narrow_peer, wide, wide_peer, interpreted, checked] =
            samples.each_ref().map(|samples| samples[name]);
        assert_eq!(
            [narrow.checksum, wide.checksum],
            [interpreted.checksum; 2],
            "{name} depends on the tier"
        );
        let error = wide.checksum / wide_peer.checksum - 1.0;
        assert!(error.abs() < TOLERANCE, "the results of {name} differ by {error}");
        Row {
            name: format!("{name}{suffix}"),
            native: [[narrow, narrow_peer], [wide, wide_peer]],
            interpreted,
            checked,
        }
    };
    names.iter().map(row).collect()
}

fn print_means<'a>(title: &str, rows: impl Iterator<Item = &'a Row> + Clone) {
    let rows = rows.filter(|row| !OUTLIERS.contains(&row.name.as_str()));
    let [narrow, wide, interpreted] =
        [0, 1, 2].map(|column| mean(rows.clone().map(|row| row.ratios()[column])));
    println!(
        "| {title} | | | {narrow} | | | {wide} | {interpreted} | {}× |",
        mean(rows.map(Row::cost_of_checks))
    );
}

pub fn run() -> Result<()> {
    let small = measure("kernels.cpp", "-O2", &[])?;
    let groups = [
        ("Latency", rows(&small, LATENCY, "")),
        ("Small kernels", rows(&small, SMALL, "")),
        ("Applications", rows(&measure("applications.cpp", "-O2", &[])?, APPLICATIONS, "")),
        ("Unoptimised", rows(&measure("kernels.cpp", "-O0", UNOPTIMISED)?, UNOPTIMISED, " -O0")),
    ];
    for (title, rows) in &groups {
        println!(
            "\n| {title} | AVX2: zemock | Intel | Ratio | AVX-512: zemock | Intel | Ratio | Interpreter | `--check` |\n\
             |---|--:|--:|--:|--:|--:|--:|--:|--:|"
        );
        for row in rows {
            let ([[a, b], [c, d]], [narrow, wide, interpreted]) =
                (row.native, row.ratios().map(Digits));
            let (name, checked) = (&row.name, Digits(row.cost_of_checks()));
            println!(
                "| `{name}` | {a} | {b} | {narrow} | {c} | {d} | {wide} | {interpreted} | {checked}× |"
            );
        }
        print_means("geometric mean", rows.iter());
    }
    println!();
    print_means("all optimised kernels", groups[1..3].iter().flat_map(|(_, rows)| rows));
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("performance.svg");
    let rows: Vec<Row> = groups.into_iter().flat_map(|group| group.1).collect();
    std::fs::write(&file, chart::draw(&rows)).expect("room for the chart");
    println!("\nThe chart is in {}", file.display());
    Ok(())
}
