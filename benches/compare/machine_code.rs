//! The same kernels as the card's machine code and as SPIR-V, and oneDNN's generated products.

use zemock_testkit::{Result, oneapi, program};

use crate::kernels::{APPLICATIONS, SMALL, TOLERANCE, mean, sycl_program};
use crate::sample::{Digits, command, in_turns, on_zemock};
use crate::{CACHE, source};

const STRIPPED: &[&str] = &["-O2", "-fsycl-targets=spir64_gen", "-Xs", "-device pvc -exclude_ir"];

pub fn run() -> Result<()> {
    println!("\n| Kernel | SPIR-V | Machine code | Ratio |\n|---|--:|--:|--:|");
    let mut ratios = Vec::new();
    for (file, names) in [("kernels.cpp", SMALL), ("applications.cpp", APPLICATIONS)] {
        let builds = [sycl_program(file, &["-O2"], names)?, sycl_program(file, STRIPPED, names)?];
        let both = in_turns(builds.map(|on| on_zemock(on("level_zero:*"), "max1550")));
        for &name in names {
            let [spirv, machine_code] = both.each_ref().map(|samples| samples[name]);
            let error = machine_code.checksum / spirv.checksum - 1.0;
            assert!(error.abs() < TOLERANCE, "the results of {name} differ by {error}");
            let ratio = spirv.seconds / machine_code.seconds;
            println!("| `{name}` | {spirv} | {machine_code} | {ratio:.3} |");
            ratios.push(ratio);
        }
    }
    println!("| geometric mean | | | {:.3} |", mean(ratios.into_iter()).0);
    products()
}

fn products() -> Result<()> {
    let mut networks = command(&CACHE.onednn(&source("networks.cpp"))?, &[]);
    networks.env("LD_LIBRARY_PATH", oneapi("lib")?).env("ONEAPI_DEVICE_SELECTOR", "level_zero:*");
    networks.env("PATH", program(&["llvm-spirv-15"])?.with_file_name(""));
    let [samples] = in_turns([on_zemock(networks, "max1550")]);
    println!("\n| oneDNN, side 1,024 | Time | GFLOP/s |\n|---|--:|--:|");
    for (name, sample) in &samples {
        // All hold the same small integers, which every type sums exactly.
        assert_eq!(sample.checksum, samples["float"].checksum, "{name}");
        println!(
            "| {name} | {sample} | {} |",
            Digits(crate::api::GEMM_OPERATIONS / sample.seconds / 1e9)
        );
    }
    Ok(())
}
