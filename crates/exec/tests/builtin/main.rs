//! The builtin kernels, against plain loops.

mod device;
#[path = "../common/log.rs"]
mod log;
mod model;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use device::{Device, run};
use zemock_exec::{
    Access, Address, Fault, Kernel, Parameter, Signature, Task, TaskStatus, builtin,
};

const X: u64 = 1 << 32;
const Y: u64 = 2 << 32;
const Z: u64 = 3 << 32;

fn kernel(name: &str) -> Arc<dyn Kernel> {
    builtin::kernel(name, builtin::Isa::best(None)).expect("a builtin")
}

/// Arrays of so many 4-byte elements at `X`, `Y` and `Z`.
fn arrays(lens: [usize; 3]) -> Device {
    let mut device = Device::default();
    for (address, len) in [X, Y, Z].into_iter().zip(lens) {
        device.map(address, &vec![0; 4 * len], true);
    }
    device
}

fn outcome(device: &Device, name: &str, items: u64, arguments: &[u64]) -> Result<usize, Fault> {
    let kernel = kernel(name);
    run(&kernel, device.launch(&*kernel, items, arguments), 4)
}

fn only_task(device: &Device, kernel: Arc<dyn Kernel>, arguments: &[u64]) -> Box<dyn Task> {
    let launch = device.launch(&*kernel, 64, arguments);
    kernel.start(launch, NonZeroUsize::MIN).remove(0)
}

fn fault_at(item: u64, access: Access, address: u64) -> Result<usize, Fault> {
    Err(Fault::Memory {
        work_item: [item, 0, 0],
        access,
        address: Address(address),
        size: 4,
        is_read_ahead: false,
    })
}

#[test]
fn every_name_is_a_kernel_and_is_documented() {
    let page = include_str!("../../../../docs/builtins.md");
    assert_eq!(builtin::names().count(), 64);
    for name in builtin::names() {
        assert_eq!(kernel(&name).signature().name, name);
        let generic = format!("| `{}_T` |", name.split('_').next().unwrap());
        assert!(page.contains(&format!("| `{name}` |")) || page.contains(&generic), "{name}");
    }
    for name in ["", "saxpy", "saxpy_", "saxpy_f16", "wait_u64", "noop_f32"] {
        assert!(builtin::kernel(name, builtin::Isa::best(None)).is_none(), "{name}");
    }
}

#[test]
fn a_fault_names_the_first_work_item_out_of_bounds() {
    use Access::{Read, Write};
    let mut device = arrays([1024, 1000, 6]);
    device.map(Z + 24, &[0; 8], false);
    let cases: [(&str, &[u64], _); 13] = [
        ("saxpy_f32", &[0, X, Y, 1024], fault_at(1000, Read, Y + 4000)),
        ("saxpy_f32", &[0, X + 2, Y + 2, u64::MAX], fault_at(999, Read, Y + 3998)),
        ("saxpy_f32", &[0, X, Y, 1000], Ok(1)),
        ("saxpy_f32", &[0, 0, 0, 0], Ok(1)),
        ("copy_u32", &[0, Y, 1], fault_at(0, Read, 0)),
        ("copy_u32", &[X, u64::MAX, 9], fault_at(0, Write, u64::MAX)),
        ("copy_u32", &[Z, X, 8], Ok(1)),
        ("copy_u32", &[X, Z, 8], fault_at(6, Write, Z + 24)),
        ("dot_f32", &[X, Y, Z, 1024], fault_at(1000, Read, Y + 4000)),
        ("sum_i32", &[X, Z + 24, 0], fault_at(0, Write, Z + 24)),
        ("gemm_f32", &[0, 0, Z, X, Y, 4, 5, 3], fault_at(10, Read, Z + 32)),
        ("gemm_f32", &[0, 0, X, Z, Y, 4, 5, 2], fault_at(3, Read, Z + 32)),
        ("gemm_f32", &[0, 0, X, Z, Y, 4, 5, 3], fault_at(0, Read, Z + 40)),
    ];
    for (name, arguments, expected) in cases {
        assert_eq!(outcome(&device, name, 1024, arguments), expected, "{name} {arguments:x?}");
    }
    for sizes in 1..8 {
        let [m, n, k] = [1, 2, 4].map(|bit| if sizes & bit == 0 { 2 } else { u64::MAX });
        assert!(outcome(&device, "gemm_i64", 1024, &[0, 0, X, Y, Z, m, n, k]).is_err());
    }
}

#[test]
fn a_fault_gives_the_global_id_in_three_dimensions() {
    let fill = kernel("fill_u32");
    let mut launch = arrays([23, 1, 1]).launch(&*fill, 1, &[7, X, 100]);
    (launch.group_count, launch.group_size) = ([2, 1, 2], [2, 3, 2]);
    launch.global_offset = [100, 200, 300];
    assert!(matches!(run(&fill, launch, 1), Err(Fault::Memory { work_item: [103, 202, 301], .. })));
}

#[test]
fn only_large_launches_of_independent_work_items_are_shared() {
    let n = 1 << 19;
    let device = arrays([n + 1, n, 1]);
    let n = n as u64;
    assert_eq!(outcome(&device, "copy_u32", n, &[X, Y, n]), Ok(4));
    assert_eq!(outcome(&device, "copy_u32", n, &[X, Y, 1000]), Ok(1));
    assert_eq!(outcome(&device, "copy_u32", n, &[X, X + 4, n]), Ok(1));
}

#[test]
fn wait_spins_until_the_flag_matches() {
    let mut device = arrays([2, 1, 1]);
    device.map(Y + 4, &[0; 4], false);
    for flag in [X + 4, X + 1, Y + 2] {
        let mut task = only_task(&device, kernel("wait_u32"), &[flag, 0x900]);
        assert_eq!(task.resume(), Ok(TaskStatus::Spin));
        // SAFETY: the byte is mapped, and no task is running.
        unsafe { device.host(flag + 1).write(9) };
        assert_eq!(task.resume(), Ok(TaskStatus::Done));
    }
    assert_eq!(outcome(&device, "wait_u32", 1, &[Z + 1, 0]), fault_at(0, Access::Read, Z + 1));
}

#[test]
fn whereami_writes_its_engine() {
    let device = arrays([3, 2, 1]);
    assert_eq!(outcome(&device, "whereami", 8, &[X]), Ok(1));
    // SAFETY: three elements are mapped, and the launch is over.
    assert_eq!(unsafe { device.host(X).cast::<[u32; 3]>().read_unaligned() }, [5, 1, 3]);
    assert_eq!(outcome(&device, "whereami", 1, &[Y]), fault_at(0, Access::Write, Y + 8));
}

#[test]
fn sleep_is_timed_from_its_first_resume() {
    let hour = Duration::from_secs(3600);
    let original = Signature { parameters: vec![Parameter::Pointer], ..Signature::default() };
    let stand_in =
        builtin::substitute("sleep", Some(hour), &original, builtin::Isa::best(None)).unwrap();
    for (kernel, argument) in [(kernel("sleep"), hour.as_nanos() as u64), (stand_in, 0)] {
        let mut task = only_task(&Device::default(), kernel, &[argument]);
        let before = Instant::now();
        let step = task.resume();
        let window = before + hour..=Instant::now() + hour;
        assert!(matches!(step, Ok(TaskStatus::SleepUntil(end)) if window.contains(&end)));
        assert_eq!(task.resume(), step);
    }
    assert_eq!(outcome(&Device::default(), "sleep", 1, &[1000]), Ok(1));
}

#[test]
fn a_substitute_keeps_the_signature_or_shows_both_lists() {
    let mut original = Signature {
        name: "app".into(),
        parameters: vec![Parameter::Pointer, Parameter::Value { size: 4 }],
        required_group_size: Some([8, 1, 1]),
        ..Signature::default()
    };
    for name in ["noop", "sleep", "wait_u32"] {
        assert_eq!(
            builtin::substitute(name, None, &original, builtin::Isa::best(None))
                .unwrap()
                .signature(),
            &original
        );
    }
    original.parameters.push(Parameter::Local);
    let error = |name| {
        builtin::substitute(name, None, &original, builtin::Isa::best(None))
            .err()
            .unwrap()
            .to_string()
    };
    assert_eq!(
        error("sum_f32"),
        "builtin sum_f32 takes (pointer, pointer, 8-byte value), \
         but kernel \"app\" takes (pointer, 4-byte value, local memory)"
    );
    assert_eq!(error("nop"), "there is no builtin kernel named \"nop\"");
}

#[test]
fn an_observer_hears_of_the_elements_that_are_used() {
    type Ranges<'a> = &'a [(u64, u64)];
    let device = arrays([100, 100, 100]);
    let cases: [(&str, u64, &[u64], Ranges, Ranges); 8] = [
        ("triad_f32", 9, &[0, X, Y, Z, 50], &[(X, X + 36), (Y, Y + 36)], &[(Z, Z + 36)]),
        ("saxpy_f64", 64, &[0, X, Y, 5], &[(X, X + 40)], &[(Y, Y + 40)]),
        ("fill_u32", 64, &[0, X, 0], &[], &[]),
        ("sum_i32", 64, &[X, Z, 7], &[(X, X + 28)], &[(Z, Z + 4)]),
        ("gemm_f32", 64, &[0, 0, X, Y, Z, 2, 3, 4], &[(X, X + 32), (Y, Y + 48)], &[(Z, Z + 24)]),
        (
            "gemm_f32",
            2,
            &[0, 0, X, Y, Z, 2, 3, 2],
            &[(X, X + 8), (Y, Y + 8), (Y + 12, Y + 20)],
            &[(Z, Z + 8)],
        ),
        ("whereami", 1, &[X], &[], &[(X, X + 12)]),
        ("wait_u32", 1, &[Y, 0], &[], &[]),
    ];
    for (name, items, arguments, read, written) in cases {
        let kernel = kernel(name);
        let mut launch = device.launch(&*kernel, items, arguments);
        let log = log::Log::watch(&mut launch);
        run(&kernel, launch, 1).unwrap();
        assert_eq!(log.ranges(Access::Read), read, "{name}");
        assert_eq!(log.ranges(Access::Write), written, "{name}");
        let expected = (name == "wait_u32").then_some(zemock_exec::SyncAccess::Read);
        assert_eq!(*log.sync_accesses.lock(), expected.as_slice(), "{name}");
    }
}
