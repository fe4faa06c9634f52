//! The library, loaded as applications load it, with a process for each case.
//!
//! The cases are the `CASE`s of the programs in `c/` and `sycl/`, which `case.h` describes. A new
//! case, or a new file, needs no change here.

mod cases;
mod exports;
mod launch;
mod valgrind;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};
use zemock_testkit::{Cache, Result, library};

const CACHE: Cache = Cache(env!("CARGO_TARGET_TMPDIR"));

fn main() -> ExitCode {
    // SYCL comes first, so that the rest runs while it compiles.
    let trials = [cases::in_folder("sycl"), cases::in_folder("c"), exports::trials()];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}

/// A test that fails by panicking, and is reported as ignored if it lacks a toolchain.
fn trial(
    name: impl Into<String>,
    test: impl FnOnce() -> Result<Completion> + Send + 'static,
) -> Trial {
    Trial::ignorable_test(name, || {
        Ok(test().unwrap_or_else(|missing| Completion::ignored_with(missing.skip_reason())))
    })
}

fn source(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e").join(path)
}
