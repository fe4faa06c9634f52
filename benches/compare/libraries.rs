//! Calls of dpnp and, through it, of oneMKL, on zemock and on Intel's OpenCL CPU runtime.

use zemock_testkit::{Result, program, python};

use crate::sample::{Digits, WIDTHS, command, in_turns, on_zemock};
use crate::source;

const WORKLOADS: &[&str] = &["gemv", "solve", "fft", "gemm", "exp", "sum", "cumsum", "sort"];
/// All compute in double.
const TOLERANCE: f64 = 1e-9;

pub fn run() -> Result<()> {
    let (interpreter, libraries) = (python("bin/python")?, python("lib")?);
    let runtime = python("lib/libintelocl.so")?;
    // oneMKL builds its FFT from OpenCL C.
    let compilers = program(&["llvm-spirv-15"])?.with_file_name("");
    let on = |selector| {
        let mut command = command(&interpreter, &[]);
        command.arg(source("libraries.py")).args(WORKLOADS);
        command.env("LD_LIBRARY_PATH", &libraries).env("ONEAPI_DEVICE_SELECTOR", selector);
        command.env("OCL_ICD_FILENAMES", &runtime).env("PATH", &compilers);
        command
    };
    let both = WIDTHS.map(|width| {
        in_turns(
            [on_zemock(on("level_zero:*"), "max1550"), on("opencl:cpu")].map(|it| width.limit(it)),
        )
    });
    println!(
        "\n| dpnp | AVX2: zemock | Intel | Ratio | AVX-512: zemock | Intel | Ratio |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for &name in WORKLOADS {
        let [narrow, wide] = both.each_ref().map(|[ours, peers]| {
            let (ours, peer) = (ours[name], peers[name]);
            let error = ours.checksum / peer.checksum - 1.0;
            assert!(error.abs() < TOLERANCE, "the results of {name} differ by {error}");
            format!("{ours} | {peer} | {}", Digits(peer.seconds / ours.seconds))
        });
        println!("| `{name}` | {narrow} | {wide} |");
    }
    Ok(())
}
