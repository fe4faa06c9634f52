//! Random kernels that are also C, so that the host's compiler says what they must give.

use std::process::Command;

use crate::device::{self, Device, TIERINGS};
pub use crate::generator::Random;
use crate::generator::{FOR_DEVICE, HEIGHT, WIDTH};
use crate::toolchain;

const KERNELS: usize = 150;

const FOR_HOST: &str = "
#include <stdio.h>
typedef unsigned uint;
#define KERNEL(name) void name(uint *out, const uint *in, uint n, uint X, uint Y)
";

fn on_host(kernels: &str, input: &[u32]) -> Vec<u8> {
    let call = |index| {
        format!(
            "{{ uint out[{WIDTH} * {HEIGHT}] = {{0}};
             for (uint i = 0; i < {WIDTH} * {HEIGHT}; i++) k{index}(out, in, 11, i % {WIDTH}, i / {WIDTH});
             fwrite(out, sizeof out, 1, stdout); }}"
        )
    };
    let calls: String = (0..KERNELS).map(call).collect();
    let input: String = input.iter().map(|word| format!("{word}u,")).collect();
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (source, program) = (folder.path().join("host.c"), folder.path().join("host"));
    let text = format!("{FOR_HOST}{kernels} uint in[] = {{{input}}}; int main() {{ {calls} }}");
    std::fs::write(&source, text).expect("room for the source");
    toolchain::output(Command::new("clang-15").arg(source).arg("-o").arg(&program));
    toolchain::output(&mut Command::new(program))
}

#[test]
fn random_kernels_agree_with_the_host() {
    if !toolchain::present() {
        return;
    }
    let mut random = Random::new();
    let input: Vec<u32> = (0..256).map(|_| random.word()).collect();
    let kernels: Vec<String> = (0..KERNELS).map(|index| random.kernel(index)).collect();
    let expected = on_host(&kernels.concat(), &input);
    let input: Vec<u8> = input.into_iter().flat_map(u32::to_le_bytes).collect();
    let mut failures = Vec::new();
    // Optimised code has `freeze`, which this translator refuses.

    let bytes = toolchain::compile(&(FOR_DEVICE.to_owned() + &kernels.concat()), ".cl", &["-O0"]);
    for tiering in TIERINGS {
        let mut device = Device::default();
        let program = device.load_one(&bytes).unwrap().with_tiering(tiering);
        for (index, expected) in expected.chunks(4 * (WIDTH * HEIGHT) as usize).enumerate() {
            let mut device = device.clone();
            let (out, input) = (device.allocate(&vec![0; expected.len()]), device.allocate(&input));
            let n = zemock_exec::Argument::Bytes(11u32.to_le_bytes()[..].into());
            let arguments = vec![device::pointer(&out), device::pointer(&input), n];
            let launch = device.launch([WIDTH / 32, HEIGHT / 3, 1], [32, 3, 1], arguments);
            device::run(&program.kernel(&format!("k{index}")).unwrap(), launch).unwrap();
            if device::contents(&out) != expected {
                failures.push((&kernels[index], index, tiering));
            }
        }
    }
    failures.sort_by_key(|failure| failure.0.len());
    let list: Vec<_> = failures.iter().map(|(_, index, tiering)| (index, tiering)).collect();
    assert!(failures.is_empty(), "{list:?} differ. The shortest is\n{}", failures[0].0);
}
