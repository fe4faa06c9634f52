//! Every typed builtin against plain loops, on every instruction set.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use zemock_exec::builtin::{self, Isa};

use crate::device::{Device, run};

const BASE: u64 = 0xffff_8000_0000_0000;

/// Arithmetic on the bits of an element type.
#[derive(Clone, Copy)]
struct Type {
    suffix: &'static str,
    size: usize,
    from: fn(f64) -> u64,
    add: fn(u64, u64) -> u64,
    mul: fn(u64, u64) -> u64,
}

macro_rules! float {
    ($type:ident) => {
        Type {
            suffix: stringify!($type),
            size: size_of::<$type>(),
            from: |x| (x as $type).to_bits() as u64,
            add: |x, y| ($type::from_bits(x as _) + $type::from_bits(y as _)).to_bits() as u64,
            mul: |x, y| ($type::from_bits(x as _) * $type::from_bits(y as _)).to_bits() as u64,
        }
    };
}

const fn integer(suffix: &'static str, size: usize) -> Type {
    Type { suffix, size, from: |x| x as i64 as u64, add: u64::wrapping_add, mul: u64::wrapping_mul }
}

const TYPES: [Type; 6] = [
    float!(f32),
    float!(f64),
    integer("i32", 4),
    integer("u32", 4),
    integer("i64", 8),
    integer("u64", 8),
];

/// One span of addresses with every array in it, as the model sees it.
#[derive(Clone)]
struct Heap {
    element: Type,
    bytes: Vec<u8>,
}

impl Heap {
    fn random(element: Type, len: usize, rng: &mut TestRng) -> Self {
        let mut heap = Self { element, bytes: vec![0; len * element.size] };
        (0..len).for_each(|at| heap.set(at, (element.from)(rng.random_range(-1e12..1e12))));
        heap
    }

    fn get(&self, at: usize) -> u64 {
        let mut bits = [0; 8];
        let size = self.element.size;
        bits[..size].copy_from_slice(&self.bytes[at * size..][..size]);
        u64::from_le_bytes(bits)
    }

    fn set(&mut self, at: usize, bits: u64) {
        let size = self.element.size;
        self.bytes[at * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    fn address(&self, at: usize) -> u64 {
        BASE + (at * self.element.size) as u64
    }

    /// The heap after a launch on each instruction set, each time cut into regions at random bytes.
    fn after(&self, op: &str, items: usize, arguments: &[u64], rng: &mut TestRng) -> Vec<Vec<u8>> {
        let name = format!("{op}_{}", self.element.suffix);
        let once = |(index, isa)| {
            let mut cuts = vec![0, self.bytes.len()];
            cuts.extend((0..rng.random_range(0..4)).map(|_| rng.random_range(0..self.bytes.len())));
            cuts.sort_unstable();
            cuts.dedup();
            let mut device = Device::default();
            for cut in cuts.windows(2) {
                device.map(BASE + cut[0] as u64, &self.bytes[cut[0]..cut[1]], true);
            }
            let kernel = builtin::kernel(&name, isa).expect("a builtin");
            let launch = device.launch(&*kernel, items as u64, arguments);
            assert_eq!(run(&kernel, launch, index + 1).err(), None, "{name}");
            let contents = cuts.windows(2).map(|cut| {
                // SAFETY: the region has this size, and the launch is over.
                unsafe {
                    std::slice::from_raw_parts(device.host(BASE + cut[0] as u64), cut[1] - cut[0])
                }
            });
            contents.collect::<Vec<_>>().concat()
        };
        Isa::available().enumerate().map(once).collect()
    }

    fn expect(&self, results: &[Vec<u8>], case: std::fmt::Arguments) {
        assert!(results.iter().all(|bytes| *bytes == self.bytes), "{case} {}", self.element.suffix);
    }
}

fn seeded() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::XorShift)
}

fn check_map(op: &str, element: Type, [n, items]: [usize; 2], at: [usize; 3], rng: &mut TestRng) {
    let Type { from, add, mul, .. } = element;
    let before = Heap::random(element, 3 * n + 8, rng);
    let (a, [x, y, out]) = (from(-3.3), at.map(|at| before.address(at)));
    let mut arguments = match op {
        "fill" | "iota" => vec![a, out],
        "copy" => vec![x, out],
        "add" => vec![x, y, out],
        "scale" | "saxpy" => vec![a, x, out],
        _ => vec![a, x, y, out],
    };
    arguments.push(n as u64);
    let mut model = before.clone();
    for i in 0..n.min(items) {
        let [x, y, out] = at.map(|at| model.get(at + i));
        let value = match op {
            "fill" => a,
            "iota" => add(a, from(i as f64)),
            "copy" => x,
            "add" => add(x, y),
            "scale" => mul(a, x),
            "saxpy" => add(mul(a, x), out),
            _ => add(mul(a, x), y),
        };
        model.set(at[2] + i, value);
    }
    let results = before.after(op, items, &arguments, rng);
    model.expect(&results, format_args!("{op} n={n} items={items} at={at:?}"));
}

#[test]
fn maps_act_as_work_items_in_order_however_arrays_overlap() {
    let rng = &mut seeded();
    for op in ["fill", "iota", "copy", "add", "scale", "saxpy", "triad"] {
        for element in TYPES {
            for round in 0..12 {
                // Sums of short chains stay finite, so no NaN's payload is compared.
                let n = rng.random_range(0..200);
                let at = match round % 3 {
                    0 => [0, n + 1, 2 * n + 3],
                    1 => [1, 1, 1],
                    _ => [(); 3].map(|()| rng.random_range(0..=n / 16) * 16),
                };
                check_map(op, element, [n, rng.random_range(1..300)], at, rng);
            }
        }
    }
}

#[test]
fn large_maps_are_complete() {
    let n = 300_001;
    check_map("triad", TYPES[0], [n, n], [0, n, 2 * n], &mut seeded());
    check_map("iota", TYPES[5], [n / 2, n], [0, 0, 1], &mut seeded());
    check_map("copy", TYPES[2], [9000, n], [0, 0, 1], &mut seeded());
}

#[test]
fn reductions_are_right_and_the_same_everywhere() {
    let rng = &mut seeded();
    let small = TYPES.into_iter().flat_map(|element| [0, 1, 31, 32, 1000].map(|n| (element, n)));
    for (element, n) in small.chain([(TYPES[0], 530_000)]) {
        let Type { from, add, mul, .. } = element;
        let rough = Heap::random(element, n + 2, rng);
        // Any order of adding small whole numbers is exact.
        let mut exact = rough.clone();
        (0..n + 2).for_each(|at| exact.set(at, from(f64::from(rng.random_range(-3..=3)))));
        for (op, inputs) in [("sum", &[1][..]), ("dot", &[1, 2])] {
            let mut arguments: Vec<_> = inputs.iter().map(|&at| exact.address(at)).collect();
            arguments.extend([exact.address(0), n as u64]);
            let term = |i| inputs.iter().map(|at| exact.get(at + i)).fold(from(1.0), mul);
            let mut model = exact.clone();
            model.set(0, (0..n).map(term).fold(0, add));
            model.expect(&exact.after(op, n + 5, &arguments, rng), format_args!("{op} n={n}"));
            let results = rough.after(op, n + 5, &arguments, rng);
            assert!(results.iter().all(|bytes| *bytes == results[0]), "{op} n={n}");
        }
    }
}

#[test]
fn gemm_has_the_bits_of_three_plain_loops() {
    let rng = &mut seeded();
    let shapes = [[1, 1, 1], [0, 3, 2], [3, 0, 2], [2, 3, 0], [7, 33, 5], [3, 260, 9], [5, 9, 300]];
    let small = TYPES.into_iter().flat_map(|element| shapes.map(|shape| (element, shape)));
    for (element, [m, n, k]) in small.chain([(TYPES[0], [170, 170, 150])]) {
        let Type { from, add, mul, .. } = element;
        let [a, b, c] = [0, m * k, m * k + k * n];
        for (beta, items) in [(from(2.5), m * n + 7), (0, m * n / 2 + 1)] {
            let mut before = Heap::random(element, c + m * n + 1, rng);
            if beta == 0 {
                before.set(c, from(f64::NAN));
            }
            let (alpha, mut model) = (from(-3.1), before.clone());
            for i in 0..items.min(m * n) {
                let term = |l| mul(model.get(a + i / n * k + l), model.get(b + l * n + i % n));
                let product = mul(alpha, (0..k).map(term).fold(0, add));
                let scaled = mul(beta, model.get(c + i));
                model.set(c + i, if beta == 0 { product } else { add(product, scaled) });
            }
            let pointers = [a, b, c].map(|at| before.address(at));
            let arguments =
                [&[alpha, beta][..], &pointers, &[m as u64, n as u64, k as u64]].concat();
            let results = before.after("gemm", items, &arguments, rng);
            model.expect(&results, format_args!("gemm {m}x{n}x{k} items={items}"));
        }
    }
}
