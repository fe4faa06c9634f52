//! What is particular to compiled code: that it runs, yields, and keeps to the same bounds.

use zemock_exec::Tiering;
use zemock_exec::{Argument, Fault, TaskStatus};

use crate::device::{self, Device, TIERINGS};
use crate::toolchain;

const SOURCE: &str = "
#define I get_global_id(0)
#define K(name) kernel void name(global uint *a, global uint *b, uint n)
K(forever) { for (uint i = I; n; i++) a[I] = i; }
K(count) { uint sum = I; float f = 0;
           for (uint i = 0; i < n + I % 3; i++) { sum = sum * 3 + i; f = f / 2 + sum % 8; }
           a[I] = sum + (uint)f; }
K(next) { a[I] = b[I + n]; }
K(narrow) { a[I] = b[(int)I + (int)n]; }
K(spaced) { a[I * 3 + n] = b[I * 3 + n + 2]; }
K(large) { a[I + n] = b[I / 4096] + I; }
K(same) { a[I] = b[n]; }
K(gathered) { a[(I * 7) % 32 + n] = 1; }
K(bytes) { ((global uchar *)a)[I] = ((global uchar *)b)[(I * 7) % 32 + 4 * n]; }
K(window) { a[I] = b[I + n] + b[I + n + 1] + b[I + n + 2] + b[I + n + 5]; }
K(shared) { local uint t[100]; size_t at = get_local_id(0) + (int)n;
            t[get_local_id(0)] = I; barrier(1); a[I] = t[at] + t[at + 1] + t[at + 2] + t[at + 5]; }
K(own) { uint p[72]; for (uint i = 0; i < 72; i++) p[i] = i; a[I] = p[n + I % 4]; }
";

/// Runs 32 work-items on arrays of 100 words. A fault may be that of any work-item.
fn outcome(
    module: &[u8],
    tiering: Tiering,
    name: &str,
    n: u32,
) -> Result<Vec<u32>, Option<zemock_exec::Access>> {
    let mut device = Device::default();
    let program = device.load_one(module).expect("a module").with_tiering(tiering);
    let numbers: Vec<u8> = (0..100u32).flat_map(u32::to_le_bytes).collect();
    let arrays = [(); 2].map(|()| device.allocate(&numbers));
    let mut arguments = arrays.each_ref().map(device::pointer).to_vec();
    arguments.push(Argument::Bytes(n.to_le_bytes()[..].into()));
    let launch = device.launch([1; 3], [32, 1, 1], arguments);
    let ended = device::run(&program.kernel(name).expect("a kernel"), launch);
    ended.map(|()| device::words(&arrays[0])).map_err(|fault: Fault| fault.access())
}

#[test]
fn every_kind_of_access_faults_at_the_same_edge() {
    if !toolchain::present() {
        return;
    }
    let module = toolchain::compile(SOURCE, ".cl", &["-O0"]);
    let last_valid = [
        ("next", 68),
        ("narrow", 68),
        ("spaced", 4),
        ("same", 99),
        ("gathered", 68),
        ("bytes", 92),
        ("window", 63),
        ("shared", 63),
        ("own", 68),
    ];
    for (name, last) in last_valid {
        for n in [0, last, last + 1, 1 << 20, i32::MAX as u32 - 8, u32::MAX - 7] {
            let expected = outcome(&module, Tiering::Reference, name, n);
            // A kernel goes on after it overruns a variable.
            let is_variable = matches!(name, "shared" | "own");
            assert_eq!(expected.is_ok(), n <= last || is_variable, "{name} {n}");
            for tiering in TIERINGS {
                assert_eq!(outcome(&module, tiering, name, n), expected, "{name} {n} {tiering:?}");
            }
        }
    }
}

#[test]
fn a_launch_that_is_large_enough_to_stream_writes_just_its_elements() {
    if !toolchain::present() {
        return;
    }
    const ITEMS: u32 = (1 << 22) + 5;
    let module = toolchain::compile(SOURCE, ".cl", &["-O0"]);
    for tiering in [Tiering::AlwaysNative, Tiering::AlwaysNativeAvx2] {
        let mut device = Device::default();
        let kernel =
            device.load_one(&module).unwrap().with_tiering(tiering).kernel("large").unwrap();
        let arrays = [4 * ITEMS as usize + 128, 8192].map(|bytes| device.allocate(&vec![0; bytes]));
        // Only an aligned store streams.
        let aligned = arrays[0].host(arrays[0].start(), 0).unwrap().align_offset(64) as u32 / 4;
        let mut arguments = arrays.each_ref().map(device::pointer).to_vec();
        arguments.push(Argument::Bytes(aligned.to_le_bytes()[..].into()));
        device::run(&kernel, device.launch([ITEMS, 1, 1], [1; 3], arguments)).unwrap();
        let expected = (0..aligned).map(|_| 0).chain(0..ITEMS).chain((aligned..32).map(|_| 0));
        assert!(device::words(&arrays[0]).into_iter().eq(expected), "{tiering:?}");
    }
}

#[test]
fn a_long_loop_keeps_its_values_while_it_yields() {
    if !toolchain::present() {
        return;
    }
    let module = toolchain::compile(SOURCE, ".cl", &["-O0"]);
    let expected = outcome(&module, Tiering::Interpreter, "count", 200_000);
    assert!(expected.is_ok());
    assert_eq!(outcome(&module, Tiering::AlwaysNative, "count", 200_000), expected);
}

#[test]
fn an_endless_loop_runs_as_native_code_and_yields() {
    if !toolchain::present() {
        return;
    }
    let mut device = Device::default();
    let program = device.load_one(&toolchain::compile(SOURCE, ".cl", &["-O0"])).unwrap();
    let array = device::pointer(&device.allocate(&[0; 128]));
    let arguments = vec![array.clone(), array, Argument::Bytes([1; 4][..].into())];
    let launch = device.launch([1; 3], [32, 1, 1], arguments);
    let mut tasks = device::start(&program.kernel("forever").unwrap(), launch);
    assert_eq!([(); 3].map(|()| tasks[0].resume()), [const { Ok(TaskStatus::Yield) }; 3]);

    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let is_made = |line: &str| {
        matches!(line.split_whitespace().collect::<Vec<_>>()[..], [_, "r-xp", _, _, "0"])
    };
    assert_eq!(maps.lines().any(is_made), device::has_native_code());
    assert!(!maps.contains("rwx"));
}
