//! The text form of real kernels, what it keeps of their source, and dumps.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_exec::{CompiledKernel, Dump, Kernel, Tiering};
use zemock_ir::{Function, passes, text, verify};

use crate::device::{self, Device};
use crate::random::Random;
use crate::toolchain;

const PASSES: [&str; 7] =
    ["trivial-params", "fold", "merge-blocks", "dce", "promote", "unroll", "latches"];

fn assert_round_trip(f: &Function, context: &str) {
    assert_eq!(verify(f), Ok(()), "{context}");
    let printed = f.to_string();
    let parsed = text::parse(&printed).unwrap_or_else(|error| unreachable!("{context}: {error}"));
    assert_eq!(verify(&parsed), Ok(()), "{context}");
    assert_eq!(parsed.to_string(), printed, "{context}");
}

#[test]
fn every_kernel_is_valid_and_round_trips_after_passes_in_any_order() {
    if !toolchain::present() {
        return;
    }
    let (mut random, mut kernels) = (Random::new(), 0);
    for file in toolchain::kernel_files() {
        for flags in [&["-O2"][..], &["-O0", "-g"]] {
            let program =
                Device::default().load_one(&toolchain::compile_file(&file, flags)).unwrap();
            for name in program.kernel_names() {
                // Some kernels are there to be refused.
                let Ok((_, mut f)) = program.lower(name) else { continue };
                let mut context = format!("{name} {flags:?}");
                assert_round_trip(&f, &context);
                for pass in [(); 4].map(|()| random.pick(&PASSES)).into_iter().chain(["optimise"]) {
                    assert!(passes::run_by_name(&mut f, pass).unwrap());
                    context += &format!(" {pass}");
                    assert_round_trip(&f, &context);
                }
                kernels += 1;
            }
        }
    }
    assert!(kernels > 50, "only {kernels} kernels were tried");
}

/// Each `//?` comment in the file gives text that the optimised kernel must have, on the line of
/// the IR that comes from that line of the source.
#[test]
fn orderings_alignments_and_lines_survive_lowering_and_optimisation() {
    if !toolchain::present() {
        return;
    }
    let file =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lowering/attributes.cl");
    let program =
        Device::default().load_one(&toolchain::compile_file(&file, &["-O0", "-g"])).unwrap();
    let (_, mut f) = program.lower("attributes").unwrap();
    passes::run_by_name(&mut f, "optimise").unwrap();
    let (source, printed) = (std::fs::read_to_string(file).unwrap(), f.to_string());
    let lines = source.lines().zip(1..);
    let expected: Vec<_> =
        lines.filter_map(|(line, n)| Some((line.split_once("//? ")?.1, n))).collect();
    assert!(expected.len() > 8);
    for (parts, number) in expected {
        let is_it = |line: &str| {
            line.ends_with(&format!("attributes.cl\":{number}"))
                && parts.split(" ... ").all(|part| line.contains(part))
        };
        assert!(printed.lines().any(is_it), "line {number} has no `{parts}` in\n{printed}");
    }
}

#[derive(Default)]
struct Files(Mutex<BTreeMap<String, Vec<u8>>>);

impl Dump for Files {
    fn write(&self, file_name: &str, contents: &[u8]) {
        self.0.lock().insert(file_name.to_owned(), contents.to_vec());
    }
}

#[test]
fn a_dump_has_every_stage_and_its_ir_can_be_run() {
    if !toolchain::present() {
        return;
    }
    let source =
        "kernel void k(global int *a) { for (int i = 0; i < 3; i++) a[get_global_id(0)] += i; }";
    let (mut device, files) = (Device::default(), Arc::new(Files::default()));
    let module = toolchain::compile(source, ".cl", &["-O0"]);
    let mut program = device.load_one(&module).unwrap().with_tiering(Tiering::AlwaysNative);
    program.options.dump = Some(files.clone());
    let mut run = |kernel: Arc<dyn Kernel>| {
        let array = device.allocate(&[0; 128]);
        let launch = device.launch([1; 3], [32, 1, 1], vec![device::pointer(&array)]);
        device::run(&kernel, launch).unwrap();
        assert_eq!(device::words(&array), [3; 32]);
    };
    run(program.kernel("k").unwrap());

    let files = files.0.lock();
    let read = |name: &str| String::from_utf8_lossy(&files[name]).into_owned();
    for ending in ["000-input.ir", "-promote.ir", "-unroll.ir", "vcode-rows.txt"] {
        assert!(files.keys().any(|name| name.ends_with(ending)), "{ending}: {:?}", files.keys());
    }
    assert!(read("shapes-rows.ir").contains("; stride 4"));
    if device::has_native_code() {
        let mut native = files.keys().filter(|name| name.starts_with("native-rows-sg16"));
        let stem = native.find_map(|name| name.strip_suffix(".bin")).expect("native code");
        assert!(read(&format!("{stem}.txt")).contains("store.strided"));
    }
    for name in files.keys().filter(|name| name.ends_with(".ir")) {
        let (signature, f) = (program.signature("k").unwrap(), text::parse(&read(name)).unwrap());
        run(Arc::new(CompiledKernel::new(signature, f, Default::default()).unwrap()));
    }
}
