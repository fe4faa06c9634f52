//! Accesses that leave a local or private variable: the kernel goes on, and an observer hears.

use zemock_exec::Access::{self, Read, Write};
use zemock_exec::{Argument, Fault, Space};

use crate::device::{self, Device, TIERINGS};
use crate::log::Log;
use crate::toolchain;

/// Each kernel reaches `n` elements from a variable. Two groups of 16 run it.
const SOURCE: &str = r"
#define I get_global_id(0)
#define L get_local_id(0)
#define K(name) kernel void name(global uint *out, long n, local uint *t)
#define FILL t[L] = 1; barrier(1);
typedef struct { uint words[300]; } Big;
K(load) { FILL out[I] = t[n + L] + 5; }
K(load_one) { FILL out[I] = t[n] + 5; }
K(store) { FILL t[n + L] = 9; barrier(1); out[I] = t[L] + 4; }
K(vector) { FILL out[I] = vload4(L, t + n).w + 5; }
K(exchange) { FILL out[I] = atomic_xchg(t + n, 9) + 5; }
K(count) { FILL atomic_inc(t + n); barrier(1); out[I] = t[L] + 4; }
K(either) { local uint other[16]; FILL other[L] = 2; local uint *p = get_group_id(0) ? t : other;
            for (uint i = 0; i < L % 2 + 1; i++) out[I] = (p++)[n] + 5; }
K(fetch) { FILL event_t e = async_work_group_copy(t + n, out, 16, 0); wait_group_events(1, &e);
           out[I] = t[L] + 4; }
K(any_space) { FILL uint *p = L < 99 * get_num_groups(0) ? (uint *)t : (uint *)out; out[I] = p[n] + 5; }
K(own_load) { uint own[4] = {1, 2, 3, L}; out[I] = own[n] + 5; }
K(own_store) { uint own[4] = {5, 5, 5, 5}; own[n] = 9; out[I] = own[L % 4]; }
K(neighbour) { local uint next[16]; next[L] = I; FILL out[I] = t[n + L] + next[15 - L]; }
K(copy) { FILL if (L == 0) ((global Big *)out)[get_group_id(0)] = *(local Big *)(t + n); }
K(surplus) { FILL t[n + L] = I; barrier(1); out[I] = t[n + 15 - L]; }
K(unwritten) { uint own[4], alone; own[n] = 1;
               out[I] = L == 1 ? t[L] : L == 2 ? own[n + 1] : alone; t[L] = own[n + 1] = 3; }
K(wild) { FILL out[I] = t[L] + out[n]; }
";

type Overruns = Vec<(Space, Access)>;

/// The output and the overruns of a launch, which are the same in every tiering.
fn run(name: &str, n: i64) -> Result<(Vec<u32>, Overruns), Fault> {
    static MODULE: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
    let module = MODULE.get_or_init(|| toolchain::compile(SOURCE, ".cl", &["-O0"]));
    let [first, others @ ..] = TIERINGS.map(|tiering| {
        let mut device = Device::default();
        let program = device.load_one(module).expect("a module").with_tiering(tiering);
        let kernel = program.kernel(name).expect("a kernel");
        let out = device.allocate(&[7, 0, 0, 0].repeat(600));
        let n = Argument::Bytes(n.to_le_bytes()[..].into());
        let arguments = vec![device::pointer(&out), n, Argument::Local { size: 64 }];
        let mut launch = device.launch([2, 1, 1], [16, 1, 1], arguments);
        device::run(&kernel, launch.clone())?;
        let (unobserved, log) = (device::words(&out), Log::watch(&mut launch));
        device::run(&kernel, launch)?;
        assert_eq!(device::words(&out), unobserved);
        let kind = |fault: &Fault| match *fault {
            Fault::Variable { space, access, .. } => Some((space, access)),
            _ => None,
        };
        // Some of these kernels race as well.
        let mut kinds: Overruns = log.faults.lock().iter().filter_map(kind).collect();
        kinds.dedup();
        Ok((unobserved, kinds))
    });
    assert!(others.iter().all(|other| *other == first), "{name} {n}: {first:?} {others:?}");
    first
}

#[test]
fn an_overrun_reads_zeros_and_writes_nothing_at_any_distance() {
    if !toolchain::present() {
        return;
    }
    let near = [256, -100, 1 << 20, -(1 << 29), 1 << 30, u32::MAX.into(), i32::MIN.into()];
    let any = [&near[..], &[1 << 45, -(1 << 50), 0x1234_5678_9abc_def0]].concat();
    for (name, space, access, distances) in [
        ("load", Space::Local, Read, &any[..]),
        ("load_one", Space::Local, Read, &any),
        ("store", Space::Local, Write, &any),
        ("vector", Space::Local, Read, &any),
        ("exchange", Space::Local, Write, &any),
        ("count", Space::Local, Write, &any),
        ("either", Space::Local, Read, &any),
        ("fetch", Space::Local, Write, &any),
        ("any_space", Space::Local, Read, &near),
        ("own_load", Space::Private, Read, &near),
        ("own_store", Space::Private, Write, &near),
    ] {
        for &n in distances {
            let (out, overruns) = run(name, n).unwrap();
            assert_eq!((&out[..32], overruns), (&[5; 32][..], vec![(space, access)]), "{name} {n}");
        }
    }
}

#[test]
fn an_overrun_lands_in_the_next_local_variable_of_its_own_group() {
    if toolchain::present() {
        let (out, overruns) = run("neighbour", 16).unwrap();
        assert_eq!(out[..32], [[15; 16], [47; 16]].concat());
        assert_eq!(overruns, [(Space::Local, Read)]);
    }
}

#[test]
fn a_group_may_use_the_rest_of_its_kibibyte() {
    if toolchain::present() {
        let (out, _) = run("surplus", 240).unwrap();
        assert_eq!(out[..32], Vec::from_iter((0..16).rev().chain((16..32).rev())));
        assert_eq!(run("surplus", 256).unwrap().0[..32], [0; 32]);
    }
}

#[test]
fn variables_start_with_the_pattern_whatever_ran_before() {
    if toolchain::present() {
        assert_eq!(run("unwritten", 0).unwrap().0[..32], [0x7f7f_7f7f; 32]);
    }
}

#[test]
fn a_copy_that_overruns_keeps_the_bytes_that_exist() {
    if toolchain::present() {
        let (out, overruns) = run("copy", -4).unwrap();
        assert_eq!(out, [&[0; 4][..], &[1; 16], &[0x7f7f_7f7f; 240], &[0; 40]].concat().repeat(2));
        assert_eq!(overruns, [(Space::Local, Read)]);
    }
}

#[test]
fn a_wild_global_access_still_ends_the_launch() {
    for n in [600, 1 << 50, 1 << 60].into_iter().filter(|_| toolchain::present()) {
        assert!(matches!(run("wild", n), Err(Fault::Memory { .. })), "{n}");
    }
}
