//! Damaged binaries are refused, or run and perhaps fault. They never panic or touch the host.

use bytes::Bytes;
use zemock_exec::{Argument, Parameter, Tiering};
use zemock_xe::{Architecture, isa};

use crate::compiler::*;
use crate::device::{self, Device};
use crate::generator::Random;
use crate::log::Log;

const SOURCE: &str = "
global int total = 3;
__attribute__((noinline)) int twice(int x) { return x > 9 ? 2 * x : x; }
kernel void mixed(global float *data, local int *shared, int n, double scale) {
  int i = get_local_id(0), own[40];
  for (int k = 0; k < (n & 31); k++) own[k] = data[k] * scale / data[i];
  shared[i] = sub_group_reduce_add(twice(own[i & 3])) + sub_group_broadcast(i, n & 7);
  barrier(CLK_LOCAL_MEM_FENCE);
  vstore_half(sqrt(shared[i ^ 1] + (float)atomic_add(&total, i / n)), i, (global half *)data);
}";

/// Returns whether a kernel got as far as running.
fn exercise(bytes: &Bytes, is_observed: bool, tiering: Tiering) -> bool {
    let _ = zemock_xe::unpack(bytes, CARD);
    let mut device = Device::default();
    let Ok(module) = Module::load(bytes, &mut device) else { return false };
    let Ok(kernel) = module.kernel_for(tiering, "mixed") else { return false };
    let buffer = device.allocate(&[1; 4096]);
    let arguments = kernel.signature().parameters.iter().map(|parameter| match *parameter {
        Parameter::Value { size } => Argument::Bytes(vec![5; size as usize].into()),
        Parameter::Local => Argument::Local { size: 256 },
        _ => device::pointer(&buffer),
    });
    let mut launch = device.launch([2, 1, 1], [20, 2, 1], arguments.collect());
    if is_observed {
        Log::watch(&mut launch);
    }
    device::start(&kernel, launch).iter_mut().for_each(|task| drop(task.resume()));
    true
}

#[test]
fn mutated_binaries_do_no_harm() {
    let Some(ocloc) = ocloc() else { return };
    let (mut random, mut ran) = (Random::new(), 0);
    for options in ["-g", UNOPTIMISED] {
        let original = Binary::build(&ocloc, SOURCE, options).bytes;
        let module = Module::load(&original, &mut Device::default()).unwrap();
        let code = module.program.unrelocated_code("mixed").unwrap();
        let start = code.as_ptr().addr() - original.as_ptr().addr();
        for round in 0..600 * rounds() {
            let mut bytes = original.to_vec();
            for _ in 0..1 + random.below(3) {
                // Half go into the code, and the rest anywhere.
                let at = if round % 2 == 0 {
                    start + random.below(code.len())
                } else {
                    random.below(bytes.len())
                };
                let flipped = bytes[at] ^ 1 << random.below(8);
                bytes[at] =
                    random.pick(&[flipped, flipped, flipped, flipped.wrapping_mul(77), 0xff, b'9']);
            }
            bytes.truncate(if round % 50 == 1 { random.below(bytes.len()) } else { usize::MAX });
            let tiering = TIERINGS[round % TIERINGS.len()];
            ran += usize::from(exercise(&bytes.into(), round % 4 < 2, tiering));
        }
    }
    assert!(ran > 300, "only {ran} kernels got as far as running");
}

#[test]
fn any_bits_decode_or_are_refused() {
    let (mut random, mut decoded) = (Random::new(), 0);
    for _ in 0..100_000 * rounds() {
        let bytes = [(); 4].map(|()| (random.word() & random.word()).to_le_bytes()).concat();
        let instruction = isa::decode(Architecture::XeHpc, &bytes, 0);
        decoded +=
            usize::from(instruction.is_ok_and(|it| it.to_string().contains(it.opcode.name())));
    }
    assert!(decoded > 10_000, "only {decoded} were instructions");
}
