//! oneMKL, through dpnp, and oneDNN. They choose their kernels by the card, so each family of cards
//! has its tests.

use std::path::{Path, PathBuf};
use std::process::Command;

use zemock_testkit::{Cache, Result, library, oneapi, or_skip, program, python};

const CACHE: Cache = Cache(env!("CARGO_TARGET_TMPDIR"));

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/libraries").join(name)
}

fn client(file: &Path, libraries: &Path, topology: &str) -> Result<Command> {
    let mut command = Command::new(file);
    command
        .env_clear()
        .env("LD_LIBRARY_PATH", libraries)
        .env("ONEAPI_DEVICE_SELECTOR", "level_zero:*");
    command.env("LD_PRELOAD", library()).env("ZEMOCK_TOPOLOGY", topology);
    command.env("PATH", program(&["llvm-spirv-15"])?.with_file_name(""));
    Ok(command)
}

fn dpnp(topology: &str) -> Result<Command> {
    let mut command = client(&python("bin/python")?, &python("lib")?, topology)?;
    command.arg(source("onemkl.py"));
    Ok(command)
}

fn onednn(topology: &str) -> Result<Command> {
    client(&CACHE.onednn(&source("onednn.cpp"))?, &oneapi("lib")?, topology)
}

fn checked(mut command: Command) -> Command {
    command.env("ZEMOCK_CHECK", "1").env("ZEMOCK_SUPPRESS", "leak");
    command
}

/// The client succeeds, and neither zemock nor the library complains.
fn passes(command: Result<Command>) {
    let Some(mut command) = or_skip(command) else { return };
    let output = command.output().expect("the client starts");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let complains = said.contains("zemock:") || said.contains("MKL Warning");
    assert!(output.status.success() && !complains, "{}\n{said}", output.status);
}

#[test]
fn onemkl_on_a_max_has_no_findings() {
    passes(dpnp("max1550").map(checked));
}

#[test]
fn onemkl_on_a_battlemage() {
    passes(dpnp("arc-b580"));
}

#[test]
fn onednn_on_a_max_has_no_findings() {
    passes(onednn("max1550").map(checked));
}
