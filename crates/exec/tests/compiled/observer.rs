//! What an observer hears, and what becomes of tolerated accesses.

use std::sync::Arc;

use parking_lot::Mutex;
use zemock_exec::Access::{Read, Write};
use zemock_exec::{
    AccessRange, Address, Argument, Fault, Kernel, Launch, Memory, Observer, Region, SyncAccess,
};

use crate::device::{self, Device, TIERINGS};
use crate::log::{Log, merge};
use crate::random::Random;
use crate::toolchain;

const SOURCE: &str = r"
#define I get_global_id(0)
#define L get_local_id(0)
#define K(name) kernel void name(global uint *a, global uint *b, uint n)
K(stream) { if (I < n) a[I] = b[I] + b[0]; }
K(scatter) { a[I * 2] = 1; }
K(own) { local uint t[64]; uint p[4]; p[I % 4] = n; t[L] = p[I % 4]; barrier(1);
         uint *any = L < 8 ? (uint *)t : (uint *)b; a[0] = any[L]; }
typedef struct { uint words[300]; } Big;
K(copy) { ((global Big *)a)[I] = ((global Big *)b)[I + 1]; }
K(three) { vstore3(vload3(I, b), I, a); }
K(count) { atomic_inc(a); }
K(ticket) { b[I] = atomic_inc(a); }
K(peek) { b[I] = *(volatile global uint *)a; }
K(post) { *(volatile global uint *)a = 1; }
K(never) { if (n == 99) b[I] = atomic_inc(a); }
K(within) { local uint t; b[I] = atomic_inc(&t); *(volatile local uint *)&t = 0; }
K(whole) { for (uint i = 0; i < get_group_id(0); i++) barrier(1); }
K(early) { if (L >= n) return; for (int i = 0; i < 3; i++) { barrier(1); a[I]++; } }
K(last) { a[I] = 1; if (L < n) barrier(1); }
K(apart) { if (L < n) barrier(1);
           else barrier(2);
           a[I] = 1; }
K(surplus) { local uint t[300]; t[n + L] = I; barrier(1); a[I] = t[n + 31 - L]; }
K(overrun) { a[I] = b[I] + 1; }
K(recount) { b[I] = atomic_inc(a + 1000 + I); b[I] += atomic_inc(a + 1000 + I) + a[1000 + I]; }
";

/// A launch of one kernel on two arrays of ones.
struct Trial {
    kernel: Arc<dyn Kernel>,
    launch: Launch,
    arrays: [Region; 2],
    a: u64,
    b: u64,
}

impl Trial {
    fn run(&self) -> Arc<Log> {
        let mut launch = self.launch.clone();
        let log = Log::watch(&mut launch);
        device::run(&self.kernel, launch).expect("no fault");
        log
    }
}

/// A trial for each tiering. The shape is a number of groups and their size.
fn trials_of(module: &[u8], name: &str, shape: [u32; 2], bytes: usize, n: u32) -> Vec<Trial> {
    let trial = |tiering| {
        let mut device = Device::default();
        let program = device.load_one(module).expect("a module").with_tiering(tiering);
        let arrays = [(); 2].map(|()| device.allocate(&[1, 0, 0, 0].repeat(bytes)[..bytes]));
        let mut arguments = arrays.each_ref().map(device::pointer).to_vec();
        arguments.push(Argument::Bytes(n.to_le_bytes()[..].into()));
        let launch = device.launch([shape[0], 1, 1], [shape[1], 1, 1], arguments);
        let [a, b] = arrays.each_ref().map(|array| array.start().0);
        Trial { kernel: program.kernel(name).expect("a kernel"), launch, arrays, a, b }
    };
    TIERINGS.map(trial).into()
}

fn trials(name: &str, shape: [u32; 2], bytes: usize, n: u32) -> Vec<Trial> {
    static MODULE: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
    if !toolchain::present() {
        return Vec::new();
    }
    let module = MODULE.get_or_init(|| toolchain::compile(SOURCE, ".cl", &["-O0", "-g"]));
    trials_of(module, name, shape, bytes, n)
}

fn line_of(name: &str) -> u32 {
    let start = format!("K({name})");
    1 + SOURCE.lines().position(|line| line.starts_with(&start)).expect("a kernel") as u32
}

#[test]
fn a_stream_is_listed_in_full_with_its_line() {
    let n = 3_000_001;
    for trial in trials("stream", [n / 64 + 1, 64], 4 * n as usize, n) {
        let (log, bytes) = (trial.run(), 4 * u64::from(n));
        assert_eq!(log.ranges(Write), [(trial.a, trial.a + bytes)]);
        assert_eq!(log.ranges(Read), [(trial.b, trial.b + bytes)]);
        let lines = |range: &AccessRange| range.source.as_ref().map(|source| source.1);
        assert!(log.accesses.lock().iter().all(|range| lines(range) == Some(line_of("stream"))));
    }
}

#[test]
fn scattered_accesses_are_listed_in_full() {
    for trial in trials("scatter", [1 << 10, 64], 8 << 16, 0) {
        let written = trial.run().ranges(Write);
        assert_eq!(written.len(), 1 << 16);
        assert!(written.iter().all(|(start, end)| (start - trial.a) % 8 == 0 && end - start == 4));
    }
}

#[test]
fn only_the_bytes_of_allocations_that_were_reached_are_listed() {
    let cases = [
        ("own", 64, 256, (32, 256), (0, 4)),
        ("copy", 2, 3600, (1200, 3600), (0, 2400)),
        ("three", 21, 252, (0, 252), (0, 252)),
    ];
    for (name, items, bytes, read, written) in cases {
        for trial in trials(name, [1, items], bytes, 0) {
            let log = trial.run();
            assert_eq!(log.ranges(Read), [(trial.b + read.0, trial.b + read.1)], "{name}");
            assert_eq!(log.ranges(Write), [(trial.a + written.0, trial.a + written.1)], "{name}");
        }
    }
}

#[test]
fn random_accesses_agree_with_a_model() {
    type Formula = (&'static str, fn(u64, u64) -> u64);
    const INDEXES: [Formula; 8] = [
        ("I", |i, _| i),
        ("(int)I + k", |i, k| i + k),
        ("I * 3 + k", |i, k| i * 3 + k),
        ("k * 5", |_, k| k * 5),
        ("900 - I", |i, _| 900 - i),
        ("I / 4 + k * 100", |i, k| i / 4 + k * 100),
        ("(uint)I * 37 % 251", |i, _| i * 37 % 251),
        ("I + k * 300", |i, k| i + k * 300),
    ];
    const GUARDS: [Formula; 5] = [
        ("1", |_, _| 1),
        ("I % 3", |i, _| i % 3),
        ("I < 41", |i, _| (i < 41).into()),
        ("I > 20 * k", |i, k| (i > 20 * k).into()),
        ("I / 16 % 2", |i, _| i / 16 % 2),
    ];
    const TYPES: [(&str, u64); 4] = [("uchar", 1), ("ushort", 2), ("uint", 4), ("ulong", 8)];
    if !toolchain::present() {
        return;
    }
    let mut random = Random::new();
    let mut draw = |_| {
        let shape = [1 + random.below(4) as u32, random.pick(&[1, 7, 16, 24, 64])];
        let indexes = [random.pick(&INDEXES), random.pick(&INDEXES)];
        (shape, 1 + random.below(3) as u32, random.pick(&TYPES), random.pick(&GUARDS), indexes)
    };
    let cases: Vec<_> = (0..150).map(&mut draw).collect();
    let kernels = cases.iter().enumerate().map(|(number, (_, _, (ty, _), guard, [to, from]))| {
        format!(
            "K(k{number}) {{ for (uint k = 0; k < n; k++)
             if ({}) ((global {ty} *)a)[{}] = ((global {ty} *)b)[{}]; }}\n",
            guard.0, to.0, from.0
        )
    });
    let module =
        toolchain::compile(&(SOURCE.to_owned() + &kernels.collect::<String>()), ".cl", &["-O0"]);
    for (number, &(shape, n, (_, size), guard, [to, from])) in cases.iter().enumerate() {
        let model = |base: u64, index: Formula| {
            let all =
                (0..shape[0] * shape[1]).flat_map(|i| (0..n).map(move |k| (i.into(), k.into())));
            let made = all.filter(|&(i, k)| guard.1(i, k) != 0).map(|(i, k)| index.1(i, k));
            merge(made.map(|element| (base + element * size, base + (element + 1) * size)))
        };
        // The arrays end with the last byte that is used.
        let end = |index| model(0, index).last().map_or(1, |range| range.1);
        let bytes = end(to).max(end(from)) as usize;
        for trial in trials_of(&module, &format!("k{number}"), shape, bytes, n) {
            let log = trial.run();
            assert_eq!(log.ranges(Write), model(trial.a, to), "{:?}", cases[number]);
            assert_eq!(log.ranges(Read), model(trial.b, from), "{:?}", cases[number]);
        }
    }
}

#[test]
fn atomic_and_volatile_accesses_to_allocations_are_sync_accesses() {
    let (reads, writes) = (SyncAccess::Read, SyncAccess::Write);
    let cases: [(&str, &[SyncAccess]); 6] = [
        ("count", &[writes]),
        ("ticket", &[writes, reads]),
        ("peek", &[reads]),
        ("post", &[writes]),
        ("never", &[]),
        ("within", &[]),
    ];
    for (name, expected) in cases {
        for trial in trials(name, [4, 32], 512, 0) {
            let log = trial.run();
            assert_eq!(*log.sync_accesses.lock(), expected, "{name}");
            assert!(log.accesses.lock().iter().all(|range| range.addresses.start >= trial.b));
        }
    }
}

#[test]
fn a_synchronising_write_is_announced_before_it_can_be_seen() {
    struct Witness(Region, Mutex<Vec<u8>>);

    impl Observer for Witness {
        fn accessed(&self, _: &mut dyn Iterator<Item = AccessRange>) {}
        fn non_fatal_fault(&self, _: Fault) {}
        fn synchronised(&self, _: SyncAccess, _: Address) {
            *self.1.lock() = device::contents(&self.0);
        }
    }

    for mut trial in trials("count", [1, 32], 4, 0) {
        let witness = Arc::new(Witness(trial.arrays[0].clone(), Mutex::default()));
        trial.launch.observer = Some(witness.clone());
        device::run(&trial.kernel, trial.launch).unwrap();
        assert_eq!(*witness.1.lock(), [1, 0, 0, 0]);
        assert_eq!(device::words(&trial.arrays[0]), [33]);
    }
}

#[test]
fn a_barrier_that_part_of_a_group_reaches_is_reported_once() {
    for n in [5, 32, 40] {
        let mut cases = [
            ("whole", vec![]),
            ("early", vec![(0, 0, n)]),
            ("last", vec![(0, 0, n)]),
            ("apart", vec![(0, 0, n), (1, n, 40 - n)]),
        ];
        cases.iter_mut().for_each(|case| case.1.retain(|_| n < 40));
        for (name, barriers) in cases {
            let expected = barriers.iter().map(|&(line, first, arrived)| {
                let work_item = [first.into(), 0, 0];
                (line_of(name) + line, Fault::Barrier { work_item, arrived, size: 40 })
            });
            for trial in trials(name, [3, 40], 480, n) {
                let place = |fault: &Fault| match fault {
                    Fault::At { line, fault, .. } => (*line, (**fault).clone()),
                    other => (0, other.clone()),
                };
                let mut faults: Vec<_> = trial.run().faults.lock().iter().map(place).collect();
                faults.sort_by_key(|fault| fault.0);
                assert_eq!(faults, expected.clone().collect::<Vec<_>>(), "{name} {n}");
            }
        }
    }
}

#[test]
fn the_surplus_of_a_large_local_variable_holds_values_but_is_reported() {
    for trial in trials("surplus", [2, 32], 256, 480) {
        let faults: Vec<_> = trial.run().faults.lock().iter().map(Fault::access).collect();
        assert_eq!(faults, [Some(Write), Some(Read)]);
        assert_eq!(
            device::words(&trial.arrays[0]),
            (0..32).rev().chain((32..64).rev()).collect::<Vec<_>>()
        );
    }
}

struct Tolerant(Arc<dyn Memory>, Mutex<Vec<Fault>>);

impl Memory for Tolerant {
    fn region(&self, address: Address) -> Option<Region> {
        self.0.region(address)
    }

    fn tolerates(&self, fault: &Fault) -> bool {
        self.1.lock().push(fault.clone());
        true
    }
}

fn tolerate(trial: &mut Trial) -> Arc<Tolerant> {
    let memory = Arc::new(Tolerant(trial.launch.memory.clone(), Mutex::default()));
    trial.launch.memory = memory.clone();
    memory
}

#[test]
fn tolerated_accesses_are_neither_made_nor_listed() {
    for mut trial in trials("overrun", [1, 32], 4 * 30 + 1, 0) {
        let (memory, log) = (tolerate(&mut trial), trial.run());
        assert_eq!(
            device::contents(&trial.arrays[0]),
            [&[2, 0, 0, 0].repeat(30)[..], &[1]].concat()
        );
        assert_eq!(log.ranges(Read), [(trial.b, trial.b + 120)]);
        assert_eq!(log.ranges(Write), [(trial.a, trial.a + 120)]);
        let faults: Vec<_> = memory.1.lock().iter().map(|it| (it.access(), it.address())).collect();
        let expected = [(Read, trial.b), (Write, trial.a)]
            .map(|(access, base)| [120, 124].map(|at| (Some(access), Some(Address(base + at)))));
        assert_eq!(faults, expected.concat());
    }
    for mut trial in trials("recount", [1, 32], 128, 0) {
        tolerate(&mut trial);
        assert_eq!(*trial.run().sync_accesses.lock(), []);
        assert_eq!(device::words(&trial.arrays[1]), [0; 32]);
    }
}
