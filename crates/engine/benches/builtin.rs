//! Builtins against plain threaded loops over the same memory.
#![allow(clippy::print_stdout)]

#[path = "../tests/builtin/device.rs"]
mod device;

use std::time::Instant;

use device::{Device, run};
use zemock_engine::builtin;

const LEN: usize = 1 << 24;
const SIDE: u64 = 1024;
const ROUNDS: usize = 30;

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn main() {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let mut device = Device::default();
    let [x, y, z] = [1, 2, 3].map(|index| index << 32);
    for address in [x, y, z] {
        device.map(address, &1f32.to_ne_bytes().repeat(LEN), true);
    }
    let launch = |name: &str, arguments: &[u64]| {
        let kernel = builtin::kernel(name).expect("a builtin");
        let launch = device.launch(&*kernel, LEN as u64, arguments);
        seconds(|| assert!(run(&kernel, launch, threads).is_ok()))
    };
    let plain = |body: fn(&[f32], &mut [f32], &mut [f32])| {
        let share = LEN.div_ceil(threads);
        // SAFETY: the arrays are distinct heap blocks of `LEN` floats, and no launch is running.
        let [x, y, z] = [x, y, z].map(|address| unsafe {
            std::slice::from_raw_parts_mut(device.host(address).cast::<f32>(), LEN)
                .chunks_mut(share)
        });
        seconds(|| {
            std::thread::scope(|scope| {
                for ((x, y), z) in x.zip(y).zip(z) {
                    scope.spawn(move || body(x, y, z));
                }
            })
        })
    };
    let compare = |name: &str, arguments: &[u64], body| {
        let (mut ours, mut theirs) = (f64::MAX, f64::MAX);
        for _ in 0..ROUNDS {
            ours = ours.min(launch(name, arguments));
            theirs = theirs.min(plain(body));
        }
        let rate = 12e-9 * LEN as f64 / ours;
        println!(
            "{name}: {rate:.1} GB/s, {:.2} of a plain loop on {threads} threads",
            theirs / ours
        );
    };

    let (a, n) = (u64::from(2f32.to_bits()), LEN as u64);
    compare("saxpy_f32", &[a, x, y, n], |x, y, _| {
        y.iter_mut().zip(x).for_each(|(y, x)| *y += 2.0 * x);
    });
    compare("triad_f32", &[a, x, y, z, n], |x, y, z| {
        z.iter_mut().zip(x).zip(y).for_each(|((z, x), y)| *z = 2.0 * x + *y);
    });
    let gemm = (0..ROUNDS).map(|_| launch("gemm_f32", &[a, 0, x, y, z, SIDE, SIDE, SIDE]));
    let rate = 2e-9 * SIDE.pow(3) as f64 / gemm.fold(f64::MAX, f64::min);
    println!("gemm_f32: {rate:.0} GFLOP/s on matrices of {SIDE} by {SIDE}");
}
