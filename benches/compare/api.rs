//! The cost of calls, how it grows with the node, and the builtins, all through the C ABI.

use std::path::PathBuf;
use std::process::Command;

use zemock_testkit::Result;

use crate::sample::{Digits, Sample, command, in_turns, on_zemock};
use crate::{CACHE, library, source};

/// The bytes that saxpy and triad move, and the operations of gemm, at the sizes in `api.c`.
const STREAMED: f64 = (12 << 24) as f64;
pub const GEMM_OPERATIONS: f64 = (2u64 << 30) as f64;

fn print(name: &str, first: Sample, second: Sample) {
    println!("| {name} | {first} | {second} | {} |", Digits(first.seconds / second.seconds));
}

fn heading(columns: &str) {
    println!("\n| {columns} | Ratio |\n|---|--:|--:|--:|");
}

pub fn program() -> Result<PathBuf> {
    CACHE.client(&["cc"], &["-O3", "-march=native", "-pthread"], &source("api.c"))
}

/// How soon the first launch from a module of 21 MB ends, against one from a small module.
pub fn start_up() -> Result<()> {
    let program = program()?;
    let case = |kernels, which| on_zemock(command(&program, &["start", kernels, which]), "max1550");
    let [many, few, all_of_many, all_of_few] =
        in_turns([case("800", "one"), case("4", "one"), case("800", "all"), case("4", "all")]);
    heading("Module creation to the end of a launch | 800 kernels, 21 MB | 4 kernels");
    print("one kernel is created", many["start"], few["start"]);
    print("all are created", all_of_many["start"], all_of_few["start"]);
    print("of either, creating the module", many["module"], few["module"]);
    Ok(())
}

pub fn run() -> Result<()> {
    let program = program()?;
    let case = |arguments: &[&str]| command(&program, arguments);
    let on_card = |arguments: &[&str]| on_zemock(case(arguments), "max1550");
    query(|| case(&["query"]));

    let [many, few] = in_turns([on_card(&["crowd", "100000"]), on_card(&["crowd", "10000"])]);
    heading("Operation | 100,000 live | 10,000 live");
    for (key, operation) in [
        ("new_allocation", "allocate and free"),
        ("any_allocation", "replace a random allocation"),
        ("new_event", "create, signal and destroy an event"),
        ("any_event", "replace and signal a random event"),
        ("command", "append and run a command"),
    ] {
        print(operation, many[key], few[key]);
    }

    let folder = tempfile::tempdir().expect("a temporary folder");
    let on_tiles = |tiles: u32, name| {
        let file = folder.path().join(format!("{tiles}.toml"));
        let text = format!(
            "version = 1\n[[driver]]\n[[driver.device]]\nmodel = 'max1550'\ncount = {}\n",
            tiles / 2
        );
        std::fs::write(&file, text).expect("room for a topology");
        on_zemock(case(&[name]), file)
    };
    let [many, few, idle] =
        in_turns([on_tiles(120, "tiles"), on_tiles(12, "tiles"), on_tiles(12, "idle")]);
    heading("Operation | 120 tiles | 12 tiles");
    print("allocate, fill, wait and free", many["tile"], few["tile"]);
    println!("\nAn idle node uses {} of CPU time in a second.", idle["idle"]);

    let [builtins] = in_turns([on_card(&["builtins"])]);
    println!("\n| Builtin | Rate | Ratio to a plain threaded loop |\n|---|--:|--:|");
    for name in ["saxpy", "triad"] {
        let [ours, plain] = [name, &format!("plain_{name}")].map(|name| builtins[name].seconds);
        println!(
            "| `{name}_f32` | {} GB/s | {} |",
            Digits(STREAMED / ours / 1e9),
            Digits(plain / ours)
        );
    }
    println!(
        "| `gemm_f32` | {} GFLOP/s | |",
        Digits(GEMM_OPERATIONS / builtins["gemm"].seconds / 1e9)
    );
    Ok(())
}

fn query(case: impl Fn() -> Command) {
    let Some(null_driver) = std::env::var_os("ZEMOCK_BENCH_NULL_DRIVER") else {
        return println!("\nSkipped the property query: needs ZEMOCK_BENCH_NULL_DRIVER");
    };
    // It fills the tables of its own release, so it needs the loader that was built with it.
    let folder = std::path::Path::new(&null_driver).parent().unwrap_or(".".as_ref());
    let behind_loader = |driver: &std::ffi::OsStr| {
        let mut command = case();
        command.env("LD_LIBRARY_PATH", folder);
        command.env("ZE_ENABLE_ALT_DRIVERS", driver).env("ZEMOCK_TOPOLOGY", "max1550");
        command
    };
    let [preloaded, as_driver, null] = in_turns([
        on_zemock(case(), "max1550"),
        behind_loader(library().as_os_str()),
        behind_loader(&null_driver),
    ]);
    heading("`zeDeviceGetProperties` | zemock | Null driver");
    print("preloaded", preloaded["query"], null["query"]);
    print("behind the loader", as_driver["query"], null["query"]);
}
