//! Products by `joint_matrix`, against the builtin `gemm_f32`. Intel's CPU runtime has no matrix
//! instructions on most hosts.

use zemock_testkit::Result;

use crate::api::{self, GEMM_OPERATIONS};
use crate::kernels::sycl_program;
use crate::sample::{Digits, WIDTHS, command, in_turns, on_zemock};

const WORKLOADS: &[&str] = &["bfloat16", "bfloat16_tiles", "half_tiles", "byte_tiles"];

pub fn run() -> Result<()> {
    let (on, builtins) = (sycl_program("matrices.cpp", &["-O2"], &[])?, api::program()?);
    let both = WIDTHS.map(|width| {
        let commands = [on("level_zero:*"), command(&builtins, &["builtins"])];
        in_turns(commands.map(|command| width.limit(on_zemock(command, "max1550"))))
    });
    println!(
        "\n| `joint_matrix` | AVX2 | Ratio to `gemm_f32` | AVX-512 | Ratio to `gemm_f32` |\n|---|--:|--:|--:|--:|"
    );
    for &name in WORKLOADS {
        let [narrow, wide] = both.each_ref().map(|[ours, builtins]| {
            // All hold the same small integers, which every type sums exactly.
            assert_eq!(ours[name].checksum, both[0][0][WORKLOADS[0]].checksum, "{name}");
            let rate = Digits(GEMM_OPERATIONS / ours[name].seconds / 1e9);
            format!("{rate} GFLOP/s | {}", Digits(builtins["gemm"].seconds / ours[name].seconds))
        });
        println!("| `{name}` | {narrow} | {wide} |");
    }
    Ok(())
}
