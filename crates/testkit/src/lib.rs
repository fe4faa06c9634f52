//! Support for zemock's own tests: finds the compilers and runtimes that they need, and builds test
//! programs with them.
//!
//! A missing toolchain gives [`Missing`], which skips the test. Any other failure is a panic.

mod build;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};

pub use build::{Cache, Log};

/// What a test needs and this machine lacks.
#[derive(Debug)]
pub struct Missing(pub String);

pub type Result<T> = std::result::Result<T, Missing>;

impl Missing {
    /// Why the test is skipped. With `CI` set nothing may be, so this fails the test.
    #[track_caller]
    pub fn skip_reason(self) -> String {
        assert!(std::env::var_os("CI").is_none(), "CI is set, and this test needs {}", self.0);
        format!("needs {}", self.0)
    }
}

/// For the standard harness, which cannot skip: `let Some(it) = or_skip(..) else { return }`.
#[track_caller]
pub fn or_skip<T>(found: Result<T>) -> Option<T> {
    let skip = |missing: Missing| {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        // Past the harness, which hides what a passing test prints.
        let _ = writeln!(std::io::stderr(), "skipped {test}: {}", missing.skip_reason());
    };
    found.map_err(skip).ok()
}

/// The first of these programs that is on `PATH`.
pub fn program(names: &[&str]) -> Result<PathBuf> {
    names.iter().find_map(|name| which::which(name).ok()).ok_or(Missing(names.join(" or ")))
}

/// A file of the oneAPI prefix that `ZEMOCK_TEST_ONEAPI` names, or else of the one with `icpx`.
pub fn oneapi(file: &str) -> Result<PathBuf> {
    let beside_icpx = || Some(program(&["icpx"]).ok()?.ancestors().nth(2)?.to_owned());
    let prefix = std::env::var_os("ZEMOCK_TEST_ONEAPI").map(PathBuf::from).or_else(beside_icpx);
    let found = prefix.map(|prefix| prefix.join(file)).filter(|path| path.exists());
    found.ok_or(Missing(format!("{file} under ZEMOCK_TEST_ONEAPI")))
}

/// A file of the virtual environment with dpnp that `ZEMOCK_TEST_PYTHON` names.
pub fn python(file: &str) -> Result<PathBuf> {
    let path =
        std::env::var_os("ZEMOCK_TEST_PYTHON").map(|prefix| PathBuf::from(prefix).join(file));
    path.filter(|path| path.exists()).ok_or(Missing(format!("{file} under ZEMOCK_TEST_PYTHON")))
}

/// The loader that C clients are linked to.
pub fn system_loader() -> Result<PathBuf> {
    let answer = stdout(Command::new(program(&["cc"])?).arg("-print-file-name=libze_loader.so"));
    PathBuf::from(answer.trim_end()).canonicalize().map_err(|_| Missing("libze-dev".into()))
}

/// The library that cargo has built beside the test.
pub fn library() -> PathBuf {
    std::env::current_exe().expect("this program has a path").with_file_name("libzemock.so")
}

/// What plays a card's driver: `ZEMOCK_TEST_DRIVER`, for a build without `hardware`, or else ours.
pub fn stand_in_driver() -> PathBuf {
    std::env::var_os("ZEMOCK_TEST_DRIVER").map_or_else(library, PathBuf::from)
}

/// If `ZEMOCK_TEST_HARDWARE` asks for real cards, the variables that lead a process to them.
pub fn hardware() -> Option<Vec<(OsString, OsString)>> {
    let choice = std::env::var_os("ZEMOCK_TEST_HARDWARE")?;
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::split_paths(&inherited).chain(oneapi("lib").ok());
    let folders = std::env::join_paths(folders).expect("no folder has a colon");
    let drivers = std::env::vars_os().filter(|(name, _)| name == "ZE_ENABLE_ALT_DRIVERS");
    let own = [("ZEMOCK_HARDWARE".into(), choice), ("LD_LIBRARY_PATH".into(), folders)];
    Some(drivers.chain(own).collect())
}

/// What a command prints. It must succeed.
#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().expect("the command starts");
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).into_owned()
}
