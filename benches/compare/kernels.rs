//! One SYCL program on zemock, on its interpreter alone, with checks, and on Intel's OpenCL CPU runtime.

use std::path::Path;

use zemock_testkit::{Result, oneapi};

use crate::sample::{Digits, Sample, Samples, command, in_turns, on_zemock};
use crate::{CACHE, chart, source};

const LATENCY: &[&str] = &["first_kernel", "round_trip", "small_launch"];
const USUAL: &[&str] =
    &["stream", "tiled_product", "tree_maximum", "julia_set", "functions", "histogram", "copy"];
const OTHER: &[&str] = &[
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
const UNOPTIMISED: &[&str] = &["stream", "julia_set"];
/// The two may round differently, and a point on the edge of a Julia set magnifies that.
const TOLERANCE: f64 = 1e-3;

pub struct Row {
    pub name: String,
    compiled: Sample,
    interpreted: Sample,
    checked: Sample,
    peer: Sample,
}

impl Row {
    /// With native code and without. Above one, zemock is quicker.
    pub fn ratios(&self) -> [f64; 2] {
        [self.compiled, self.interpreted].map(|ours| self.peer.seconds / ours.seconds)
    }

    fn cost_of_checks(&self) -> f64 {
        self.checked.seconds / self.compiled.seconds
    }
}

/// The geometric mean.
fn mean(ratios: impl Iterator<Item = f64>) -> Digits {
    let logarithms = Vec::from_iter(ratios.map(f64::ln));
    Digits((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

fn measure(level: &str, names: &[&str]) -> Result<[Samples; 4]> {
    let (libraries, vendors) = (oneapi("lib")?, oneapi("etc/OpenCL/vendors")?);
    let flags = [level, "-fp-model=precise", "-fsycl-device-code-split=per_kernel"];
    let program = CACHE.sycl(&flags, &source("kernels.cpp"))?;
    let on = |selector| {
        let mut command = command(&program, names);
        command.env("LD_LIBRARY_PATH", &libraries).env("ONEAPI_DEVICE_SELECTOR", selector);
        command.env("OCL_ICD_VENDORS", &vendors);
        command
    };
    let ours = || on_zemock(on("level_zero:*"), "max1550");
    let [mut interpreted, mut checked] = [ours(), ours()];
    interpreted.env("FORBID_NEW_CODE", "1");
    checked.env("ZEMOCK_CHECK", "1").env("UR_L0_USM_ALLOCATOR", "1;0;0");
    Ok(in_turns([ours(), interpreted, checked, on("opencl:cpu")]))
}

fn rows(samples: &[Samples; 4], names: &[&str], suffix: &str) -> Vec<Row> {
    let row = |&name: &&str| {
        let [compiled, interpreted, checked, peer] =
            samples.each_ref().map(|samples| samples[name]);
        assert_eq!(compiled.checksum, interpreted.checksum, "{name} depends on the tier");
        let error = compiled.checksum / peer.checksum - 1.0;
        assert!(error.abs() < TOLERANCE, "the results of {name} differ by {error}");
        Row { name: format!("{name}{suffix}"), compiled, interpreted, checked, peer }
    };
    names.iter().map(row).collect()
}

pub fn run() -> Result<()> {
    let optimised = measure("-O2", &[])?;
    let groups = [
        ("Latency", rows(&optimised, LATENCY, "")),
        ("Usual shapes", rows(&optimised, USUAL, "")),
        ("Other shapes", rows(&optimised, OTHER, "")),
        ("Unoptimised", rows(&measure("-O0", UNOPTIMISED)?, UNOPTIMISED, " -O0")),
    ];
    for (title, rows) in &groups {
        println!(
            "\n| {title} | zemock | Intel's runtime | Ratio | Interpreter only | `--check` |\n\
             |---|--:|--:|--:|--:|--:|"
        );
        for row in rows {
            let [compiled, interpreted] = row.ratios().map(Digits);
            println!(
                "| `{}` | {} | {} | {compiled} | {interpreted} | {}× |",
                row.name,
                row.compiled,
                row.peer,
                Digits(row.cost_of_checks())
            );
        }
        let [compiled, interpreted] =
            [0, 1].map(|tier| mean(rows.iter().map(|row| row.ratios()[tier])));
        let checked = mean(rows.iter().map(Row::cost_of_checks));
        println!("| geometric mean | | | {compiled} | {interpreted} | {checked}× |");
    }
    let kernels = groups[1..].iter().flat_map(|(_, rows)| rows).filter(|row| row.name != "copy");
    println!(
        "\n`--check` over all kernels but those of latency: {}×",
        mean(kernels.map(Row::cost_of_checks))
    );
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("performance.svg");
    let rows: Vec<Row> = groups.into_iter().flat_map(|group| group.1).collect();
    std::fs::write(&file, chart::draw(&rows)).expect("room for the chart");
    println!("\nThe chart is in {}", file.display());
    Ok(())
}
