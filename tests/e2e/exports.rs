//! What the library and its header look like from outside, before any of it runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Completion, Trial};
use zemock_testkit::{Result, oneapi, program, stdout, system_loader};

use crate::{CACHE, library, source, trial};

pub fn trials() -> Vec<Trial> {
    let check = |name: &str, check: fn() -> Result<()>| {
        trial(format!("exports::{name}"), move || check().map(|()| Completion::Completed))
    };
    vec![
        check("all_of_the_system_loader", || has_all_of(&system_loader()?)),
        check("all_of_the_current_loader", || has_all_of(&current_loader()?)),
        check("nothing_else_but_what_is_interposed", nothing_else_but_what_is_interposed),
        check("only_the_c_runtime_is_linked", only_the_c_runtime_is_linked),
        check("header_is_c99", || header_compiles("cc", "-std=c99")),
        check("header_is_cxx11", || header_compiles("c++", "-std=c++11")),
    ]
}

fn current_loader() -> Result<PathBuf> {
    oneapi("lib/libze_loader.so.1")
}

fn symbols(library: &Path) -> Result<BTreeSet<String>> {
    let listing =
        stdout(Command::new(program(&["nm"])?).args(["-D", "--defined-only"]).arg(library));
    Ok(listing.lines().filter_map(|line| line.split(' ').nth(2)).map(str::to_owned).collect())
}

fn has_all_of(loader: &Path) -> Result<()> {
    let (ours, mut theirs) = (symbols(&library())?, symbols(loader)?);
    // The rest is the loader's own C++.
    theirs.retain(|name| name.starts_with("ze"));
    assert!(theirs.contains("zeInit"));
    assert_eq!(Vec::from_iter(theirs.difference(&ours)), [""; 0]);
    Ok(())
}

fn nothing_else_but_what_is_interposed() -> Result<()> {
    let theirs = &symbols(&system_loader()?)? | &symbols(&current_loader()?)?;
    assert_eq!(
        Vec::from_iter(symbols(&library())?.difference(&theirs)),
        [
            "_Exit",
            "_exit",
            "clCreateContext",
            "clCreateContextFromType",
            "clGetPlatformIDs",
            "dlopen",
            "dlsym",
            "zemock_attach_stub",
            "zemock_checkpoint",
        ]
    );
    Ok(())
}

fn only_the_c_runtime_is_linked() -> Result<()> {
    let listing = stdout(Command::new(program(&["objdump"])?).arg("-p").arg(library()));
    let entries = |tag| listing.lines().filter_map(move |line| line.trim().strip_prefix(tag));
    let runtime = ["libc", "libm", "libdl", "libpthread", "librt", "libgcc_s", "ld-linux-x86-64"];
    let needed: Vec<_> =
        entries("NEEDED").filter_map(|name| name.trim().split('.').next()).collect();
    assert!(needed.contains(&"libc") && needed.iter().all(|it| runtime.contains(it)), "{needed:?}");
    assert_eq!(Vec::from_iter(entries("SONAME").map(str::trim)), ["libze_loader.so.1"]);
    Ok(())
}

fn header_compiles(compiler: &str, standard: &str) -> Result<()> {
    let flags = [standard, "-Wall", "-Wextra", "-pedantic", "-Werror"];
    CACHE.client(&[compiler], &flags, &source("inputs/header.c")).map(drop)
}
