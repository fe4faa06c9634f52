//! Random kernels with divergent loops, jumps and private arrays give the same bits in both forms.

use std::sync::Arc;

use zemock_exec::{Argument, Kernel};

use crate::compiler::*;
use crate::device::{self, Device};
use crate::generator::{FOR_DEVICE, HEIGHT, Random, WIDTH};

const KERNELS: usize = 12;

#[test]
fn random_kernels_agree_with_their_spirv() {
    let Some(ocloc) = ocloc() else { return };
    let mut random = Random::new();
    let input: Vec<u8> = (0..256).flat_map(|_| random.word().to_le_bytes()).collect();
    let mut unoptimised = 0;
    // Unless it optimises, the compiler crashes on some, and so gets one at a time.
    let optimised = [SIMD16, SIMD32, LARGE_REGISTERS].map(|options| (options, 0..KERNELS));
    let alone = (1..=KERNELS / 2).map(|index| (UNOPTIMISED, index..index + 1));
    let builds = Vec::from_iter(optimised.into_iter().chain(alone));
    for (options, indexes) in (0..rounds()).flat_map(|_| builds.clone()) {
        let sources = Vec::from_iter(indexes.clone().map(|index| random.kernel(index)));
        let binary = match Binary::try_build(
            &ocloc,
            &(FOR_DEVICE.to_owned() + &sources.concat()),
            options,
        ) {
            Err(_) if options == UNOPTIMISED => continue,
            built => built.expect("the source builds"),
        };
        unoptimised += usize::from(options == UNOPTIMISED);
        let mut device = Device::default();
        let (spirv, machine_code) = (binary.spirv(&mut device), binary.machine_code(&mut device));
        let results = |kernel: Arc<dyn Kernel>| {
            let mut device = device.clone();
            let (out, input) =
                (device.allocate(&[0; 4 * (WIDTH * HEIGHT) as usize]), device.allocate(&input));
            let n = Argument::Bytes(11u32.to_le_bytes()[..].into());
            // The last thread of a group has idle channels.
            let launch = device.launch(
                [WIDTH / 24, HEIGHT / 3, 1],
                [24, 3, 1],
                vec![device::pointer(&out), device::pointer(&input), n],
            );
            device::run(&kernel, launch).map(|()| device::words(&out))
        };
        for (index, source) in indexes.zip(&sources) {
            let name = format!("k{index}");
            let expected = results(spirv.kernel(&name).unwrap());
            for tiering in TIERINGS {
                let actual = results(machine_code.kernel_for(tiering, &name).unwrap());
                assert!(
                    actual == expected,
                    "{:?} with {options} on {tiering:?}: {:?}\n{source}",
                    binary.path,
                    actual.err()
                );
            }
        }
    }
    assert!(unoptimised >= KERNELS / 4, "only {unoptimised} were built unoptimised");
}
