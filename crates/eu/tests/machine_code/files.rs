//! The executor's test kernels give the results that their files state, as machine code too.

use std::path::Path;

use crate::compiler::*;
use crate::device::Device;
use crate::launches::{check, launches};

/// Kernels whose stated results a card need not give, each with the reason.
const EXCEPTIONS: &[(&str, &str)] = &[
    ("locked", "a channel that has the lock waits for those that spin, as on a card"),
    ("backwards", "a channel waits for another of its thread"),
    ("grid_barrier", "its result is that for sub-groups of 16"),
    ("divide", "it divides by zero"),
    ("shuffle_from_inactive", "it reads from work-items that have left"),
    ("group_within_a_sub_group", "it broadcasts from several work-items at once"),
    ("by_value", "unoptimised, Intel's compiler lets a function change its caller's copy"),
    ("asserts", "Intel's compiler lacks `__assert_fail`"),
];

#[test]
fn kernels_give_the_results_that_their_files_state() {
    let Some(ocloc) = ocloc() else { return };
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels");
    let folders = [own.join("../../../exec/tests/kernels"), own];
    let files =
        folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|it| it.unwrap().path());
    let (mut failures, mut count) = (Vec::new(), 0);
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "cl")) {
        let text = std::fs::read_to_string(&file).unwrap();
        for options in [SIMD16, SIMD32, UNOPTIMISED] {
            let mut device = Device::default();
            let module = Binary::build(&ocloc, &text, options).machine_code(&mut device);
            for case in launches(&text) {
                let name = case[0].split(' ').nth(1).unwrap();
                let simd_size = module
                    .program
                    .kernel(name, 0)
                    .unwrap()
                    .map_or(16, |it| it.interface.environment.simd_size);
                let is_for_another_size = case[0]
                    .split_once(" sub=")
                    .is_some_and(|(_, size)| size != simd_size.to_string());
                if is_for_another_size || EXCEPTIONS.iter().any(|&(exception, _)| exception == name)
                {
                    continue;
                }
                // The compiler may have split or moved the access at fault.
                let fails = case.iter().any(|line| line.starts_with("fails"));
                let loosen = |line: &'_ str| match line.split_once("=>") {
                    _ if line.starts_with("fails") => "fails work-item".to_owned(),
                    Some((before, _)) if fails => before.to_owned(),
                    _ => line.to_owned(),
                };
                let case = Vec::from_iter(case.into_iter().map(loosen));
                let case = Vec::from_iter(case.iter().map(String::as_str));
                for tiering in TIERINGS {
                    let kernel = |name: &str| module.kernel_for(tiering, name);
                    let failure = check(kernel, device.clone(), &case).err();
                    let place = format!("{} {options} {tiering:?}", case[0]);
                    failures.extend(failure.map(|why| format!("{place}: {why}")));
                }
                count += 1;
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(count > 100, "only {count} launches");
}
