//! With `ZEMOCK_TEST_VALGRIND` set, each C case runs under memcheck and must leave it silent.

use std::path::Path;
use std::process::Command;

use zemock_testkit::{Result, program};

use crate::launch::bare;
use crate::source;

const VARIABLE: &str = "ZEMOCK_TEST_VALGRIND";
/// What it finds goes to standard error, where a case allows only the lines that it announced.
const OPTIONS: &[&str] =
    &["--quiet", "--leak-check=full", "--fair-sched=yes", "--vgdb=no", "--read-inline-info=no"];
/// Few cases destroy their modules, whose hash tables then count as possibly lost. A case may set
/// this otherwise.
const LEAK_KINDS: (&str, &str) = ("VALGRIND_OPTS", "--show-leak-kinds=definite,indirect");

pub fn is_wanted() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

pub fn command(client: &Path) -> Result<Command> {
    // Debian's `valgrind` is a script that changes the environment.
    let mut command = bare(&program(&["valgrind.bin", "valgrind"])?);
    let suppressions = format!("--suppressions={}", source("cases.supp").display());
    command.args(OPTIONS).arg(suppressions).arg(client).envs([(VARIABLE, "1"), LEAK_KINDS]);
    Ok(command)
}
