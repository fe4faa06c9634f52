//! Compiles this crate again, as the libraries to preload.
//!
//! Every process of a job loads one, so it must be small in any profile. That takes a build without
//! `std` and with `panic=abort`, and cargo cannot set the latter for one package.

use std::env::var_os;
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;

const OPTIONS: &[&str] = &[
    "panic=abort",
    "opt-level=s",
    "lto",
    "codegen-units=1",
    "strip=symbols",
    // A cancelled thread, or an exception from a callback, unwinds through the hooks.
    "force-unwind-tables",
    // Loading costs a system call for each segment, and a search for each import that is not lazy.
    "relro-level=off",
    "link-arg=-Wl,-z,noseparate-code",
    "link-arg=-nostartfiles",
    "link-arg=-Wl,-soname,libze_loader.so.1",
    "link-arg=-Wl,-z,nodelete",
    "link-arg=-Wl,-Bsymbolic",
    "link-arg=-Wl,-z,defs",
];

fn main() {
    let variable = |name| var_os(name).expect("cargo sets it");
    let mut hasher = DefaultHasher::new();
    for (file, switches) in [("stub.so", &[][..]), ("sysfs.so", &["--cfg=sysfs"])] {
        let library = PathBuf::from(variable("OUT_DIR")).join(file);
        let mut rustc = Command::new(variable("RUSTC"));
        rustc.args(["src/lib.rs", "--crate-name=preload", "--crate-type=cdylib", "--edition=2024"]);
        rustc.args(switches).args(["--cfg=preloaded", "--target"]).arg(variable("TARGET"));
        rustc.arg("-o").arg(&library).args(OPTIONS.iter().map(|option| format!("-C{option}")));
        rustc.args(var_os("RUSTC_LINKER").map(|linker| format!("-Clinker={}", linker.display())));
        assert!(rustc.status().expect("rustc starts").success(), "{rustc:?} failed");
        hasher.write(&std::fs::read(library).expect("rustc wrote it"));
    }
    println!("cargo::rustc-env=LIBRARY_HASH={:016x}", hasher.finish());
    println!("cargo::rustc-check-cfg=cfg(preloaded, sysfs)");
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=../abi/src");
}
