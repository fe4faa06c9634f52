//! What a driver asks of a program besides running it.

use std::sync::atomic::{AtomicU32, Ordering};

use zemock_exec::{Memory, Parameter, TaskStatus};
use zemock_spirv::{BuildError, KernelError, Source, Target, constant_sizes};

use crate::device::{self, Device, Program};
use crate::toolchain::{self, compile, present};

const USER: &str = "
    extern global int counter;
    global int *global alias = &counter;
    int next(void);
    kernel void use(global int *out) { out[0] = next(); out[1] = *alias; }
    kernel void alone(global int *out) { out[0] = 1; }";
const LIBRARY: &str = "global int counter = 41; int next(void) { return ++counter; }";

fn run_once(device: &mut Device, program: &Program, name: &str) -> Vec<u32> {
    let out = device.allocate(&[0; 8]);
    let launch = device.launch([1; 3], [1; 3], vec![device::pointer(&out)]);
    device::run(&program.kernel(name).expect("a kernel"), launch).expect("no fault");
    device::words(&out)
}

#[test]
fn modules_link_at_once_or_later() {
    if !present() {
        return;
    }
    let [user, library] = [USER, LIBRARY].map(|text| compile(text, ".cl", &["-O2"]));
    let mut device = Device::default();
    let both = [&user, &library].map(|bytes| bytes.clone().into());
    let both = device.load(&both.each_ref().map(|bytes| Source { bytes, constants: &[] })).unwrap();
    assert_eq!(both.imports(), [""; 0]);
    assert_eq!(run_once(&mut device, &both, "use"), [42, 42]);

    let [user, library] = [user, library].map(|bytes| device.load_one(&bytes).unwrap());
    assert_eq!(user.imports(), ["counter", "next"]);
    assert_eq!(library.exports(), ["counter", "next"]);
    assert_eq!(run_once(&mut device, &user, "alone"), [1, 0]);
    assert_eq!(user.kernel("use").err(), Some(KernelError::Unresolved(user.imports())));
    assert_eq!(user.kernel("us").err(), Some(KernelError::UnknownName("us".into())));
    assert_eq!(zemock_spirv::Program::link(&[&user]), Err(BuildError::Unresolved(user.imports())));
    zemock_spirv::Program::link(&[&user, &library]).unwrap();
    assert_eq!(run_once(&mut device, &user, "use"), [42, 42]);
    let (address, size) = library.global("counter").unwrap();
    assert_eq!((device::words(&device.region(address).unwrap()), size), (vec![42], 4));
    assert!(
        library.function_pointer("next").is_some() && library.function_pointer("counter").is_none()
    );
}

#[test]
fn only_the_imports_that_a_kernel_reaches_matter() {
    if !present() {
        return;
    }
    let source = "
        extern global int absent, pointed_at;
        int missing(void), next(void);
        global int *global unused = &absent, *global used = &pointed_at;
        int uncalled(void) { return missing() + *unused; }
        kernel void use(global int *out) { out[0] = next(); }";
    let reader =
        "extern global int *global used; kernel void read(global int *out) { *out = *used; }";
    let library = format!("{LIBRARY} int lost(void); int spare(void) {{ return lost(); }}");
    for flags in [&["-O2"][..], &["-O0", "-g"]] {
        let mut device = Device::default();
        let [user, reader, library] = [source, reader, &library]
            .map(|text| device.load_one(&compile(text, ".cl", flags)).unwrap());
        assert_eq!([user.imports(), library.imports()], [["next"], ["lost"]]);
        // Through another module's initialiser.
        let refusal = zemock_spirv::Program::link(&[&user, &reader, &library]);
        assert_eq!(refusal, Err(BuildError::Unresolved(vec!["pointed_at".into()])));
        zemock_spirv::Program::link(&[&user, &library]).unwrap();
        assert_eq!(run_once(&mut device, &user, "use"), [42, 0]);
    }
}

#[test]
fn specialization_constants_take_the_callers_values() {
    if !present() {
        return;
    }
    let file =
        toolchain::kernel_files().into_iter().find(|file| file.ends_with("extensions.spvasm"));
    let bytes = toolchain::compile_file(&file.unwrap(), &[]).into();
    assert_eq!(constant_sizes(&bytes).unwrap(), [(3, 4), (9, 1)].into());
    let mut device = Device::default();
    let constants = [(3, vec![0, 1, 0, 0]), (9, vec![0]), (77, vec![5])];
    let program = device.load(&[Source { bytes: &bytes, constants: &constants }]).unwrap();
    assert_eq!(run_once(&mut device, &program, "specialised"), [512, 2]);
}

#[test]
fn signatures_are_exact_and_the_devices_limits_hold() {
    if !present() {
        return;
    }
    let source = "
        typedef struct { char c; double d; } Pair;
        __attribute__((reqd_work_group_size(4, 2, 1), intel_reqd_sub_group_size(8)))
        kernel void k(global double *out, local int *scratch, Pair pair, float3 v) {
            local int table[100];
            int own[8];
            table[pair.c] = own[pair.c] = *scratch;
            *out = pair.d * table[1] * own[2];
        }";
    let bytes = compile(source, ".cl", &["-O2"]).into();
    let build = |target| Program::new(&[Source { bytes: &bytes, constants: &[] }], &target);
    let kernel = build(device::target()).unwrap().kernel("k").unwrap();
    let (signature, by_value) = (kernel.signature(), Parameter::Value { size: 16 });
    assert_eq!(signature.parameters, [Parameter::Pointer, Parameter::Local, by_value, by_value]);
    assert_eq!(
        (signature.required_group_size, signature.required_sub_group_size),
        (Some([4, 2, 1]), Some(8))
    );
    assert_eq!((signature.local_memory, signature.private_memory), (400, 32));

    let refusal = |target| match build(target) {
        Ok(program) => program.kernel("k").err().unwrap().to_string(),
        Err(error) => error.to_string(),
    };
    assert!(
        refusal(Target { sub_group_sizes: vec![16], ..device::target() })
            .contains("sub-group size 8")
    );
    assert!(refusal(Target { local_memory: 399, ..device::target() }).contains("400 bytes"));
    assert!(refusal(Target { group_size: 7, ..device::target() }).contains("group size"));
}

#[test]
fn a_kernel_that_waits_for_the_host_says_so_and_a_fault_has_its_line() {
    if !present() {
        return;
    }
    let source = "kernel void k(volatile global int *flag) {\n while (!*flag) {}\n flag[1] = 0;\n}";
    let mut device = Device::default();
    let kernel =
        device.load_one(&compile(source, ".cl", &["-O0", "-g"])).unwrap().kernel("k").unwrap();
    let flag = device.allocate(&[0; 4]);
    let mut tasks =
        device::start(&kernel, device.launch([1; 3], [64, 1, 1], vec![device::pointer(&flag)]));
    assert!((0..100).any(|_| tasks[0].resume() == Ok(TaskStatus::Spin)));
    // SAFETY: the region is aligned, and outlives this line.
    unsafe { AtomicU32::from_ptr(flag.host(flag.start(), 4).unwrap().cast()) }
        .store(1, Ordering::SeqCst);
    let fault = tasks[0].resume().unwrap_err();
    assert_eq!(fault.address().unwrap().0, flag.start().0 + 4);
    assert!(fault.to_string().ends_with(".cl:3"), "{fault}");
}
