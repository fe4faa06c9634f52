//! Runs the files in `tests/kernels`, in every tier.

use crate::device::{Device, TIERINGS};
use crate::launches::{check, launches};
use crate::toolchain;

#[test]
fn kernels_give_the_results_that_their_files_state() {
    if !toolchain::present() {
        return;
    }
    let mut failures = Vec::new();
    for file in toolchain::kernel_files() {
        let text = std::fs::read_to_string(&file).unwrap();
        let cases = launches(&text);
        assert!(!cases.is_empty(), "{file:?} runs nothing");
        for flags in [&["-O2"][..], &["-O0", "-g"]] {
            let bytes = toolchain::compile_file(&file, flags);
            for tiering in TIERINGS {
                let mut device = Device::default();
                let program = device.load_one(&bytes).unwrap().with_tiering(tiering);
                for case in &cases {
                    let build = |name: &str| program.kernel(name).map_err(|why| why.to_string());
                    let failure = check(build, device.clone(), case).err();
                    failures.extend(
                        failure.map(|why| format!("{} {flags:?} {tiering:?}: {why}", case[0])),
                    );
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
