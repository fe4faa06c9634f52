//! Damaged modules are refused, or run and perhaps fault. They never panic or touch the host.

use zemock_spirv::{BuildError, KernelError};

use crate::device::{Device, exercise};
use crate::random::Random;
use crate::toolchain;

#[test]
fn mutated_modules_do_no_harm() {
    if !toolchain::present() {
        return;
    }
    let (mut random, mut built) = (Random::new(), 0);
    let prints = |file: &std::path::Path| file.file_stem().is_some_and(|stem| stem == "printf");
    for file in toolchain::kernel_files().iter().filter(|file| !prints(file)) {
        for level in ["-O0", "-O2"] {
            let bytes = toolchain::compile_file(file, &[level]);
            let original: Vec<u32> =
                bytes.as_chunks().0.iter().map(|&w| u32::from_le_bytes(w)).collect();
            for _ in 0..150 {
                let mut words = original.clone();
                for _ in 0..1 + random.below(3) {
                    let (at, other) = (random.below(words.len()), random.pick(&original));
                    let near = words[at].wrapping_add(random.below(9) as u32).wrapping_sub(4);
                    let flipped = words[at] ^ 1 << random.below(32);
                    words[at] = random.pick(&[near, near, near, flipped, other, 0, u32::MAX]);
                }
                built +=
                    exercise(&words.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>());
            }
            let cut = 4 * random.below(original.len());
            exercise(&bytes[..cut]);
        }
    }
    assert!(built > 1000, "only {built} kernels got as far as running");
}

#[test]
fn calls_that_would_grow_without_bound_are_refused() {
    if !toolchain::present() {
        return;
    }
    for (depth, calls, limited) in [(40, 2, "the number of"), (300, 1, "the nesting of calls")] {
        let function =
            |n| format!("void f{}() {{ {} }}\n", n + 1, format!("f{n}();").repeat(calls));
        let functions: String = (0..depth).map(function).collect();
        let source = format!("void f0() {{}}\n{functions}kernel void k() {{ f{depth}(); }}");
        let program =
            Device::default().load_one(&toolchain::compile(&source, ".cl", &["-O0"])).unwrap();
        let error = program.kernel("k").err();
        let is_limit = |what: &str| what.starts_with(limited);
        assert!(
            matches!(error, Some(KernelError::Build(BuildError::Limit { what, .. })) if is_limit(what)),
            "{error:?}"
        );
    }
}
