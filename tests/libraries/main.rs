//! oneMKL, through dpnp. It chooses its kernels by the card, so each family of cards has a test.

use std::process::Command;

use zemock_testkit::{Result, library, or_skip, program, python};

fn dpnp(topology: &str) -> Result<Command> {
    let mut command = Command::new(python("bin/python")?);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/libraries/onemkl.py")).env_clear();
    command.env("LD_LIBRARY_PATH", python("lib")?).env("ONEAPI_DEVICE_SELECTOR", "level_zero:*");
    command.env("LD_PRELOAD", library()).env("ZEMOCK_TOPOLOGY", topology);
    command.env("PATH", program(&["llvm-spirv-15"])?.with_file_name(""));
    Ok(command)
}

/// What zemock prints. The script must succeed.
fn messages(command: &mut Command) -> Vec<String> {
    let output = command.output().expect("Python starts");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}\n{errors}", output.status);
    errors.lines().filter(|line| line.starts_with("zemock:")).map(Into::into).collect()
}

#[test]
fn a_max_runs_all_but_generated_code() {
    let Some(mut command) = or_skip(dpnp("max1550")) else { return };
    let messages = messages(command.arg("batches_fail"));
    assert!(matches!(&messages[..], [only] if only.contains("has generated")), "{messages:?}");
}

#[test]
fn a_battlemage_runs_all() {
    let Some(mut command) = or_skip(dpnp("arc-b580")) else { return };
    assert_eq!(messages(&mut command), [""; 0]);
}
