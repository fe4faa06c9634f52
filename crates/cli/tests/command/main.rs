//! The command, used as a user uses it.

mod clients;
mod describe;
mod doctor;
#[cfg(feature = "hardware")]
mod hardware;
mod install;
mod nodes;
mod outputs;
mod report;
mod run;
mod statuses;
mod stub;
mod survive;
mod sycl;
mod sysfs;
mod watching;

use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use zemock_testkit::{Cache, or_skip};

const ZEMOCK: &str = env!("CARGO_BIN_EXE_zemock");

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A user with an empty home, which is also the working and the temporary folder.
struct User(TempDir);

impl User {
    fn new() -> Self {
        Self(TempDir::new().expect("a temporary folder"))
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().canonicalize().expect("the folder exists").join(name)
    }

    /// Builds a Level Zero program into the folder, unless the machine lacks the tools.
    fn with_program(self, compilers: &[&str], flags: &[&str], source: &str) -> Option<Self> {
        let source = repository(source);
        let program =
            or_skip(Cache(env!("CARGO_TARGET_TMPDIR")).client(compilers, flags, &source))?;
        std::os::unix::fs::symlink(program, self.path(source.file_stem()?))
            .expect("the folder is writable");
        Some(self)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).expect("the folder is writable");
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("ZEMOCK", ZEMOCK);
        command.env("HOME", self.path("")).env("TMPDIR", self.path("")).current_dir(self.path(""));
        command
    }

    fn zemock(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(ZEMOCK);
        command.args(arguments);
        command
    }

    /// A script in which `$ZEMOCK` is the command.
    fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", script]);
        command
    }
}

#[derive(Debug)]
struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().expect("the command starts");
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// The standard output of a command that must succeed.
#[track_caller]
fn printed(command: &mut Command) -> String {
    let outcome = outcome(command);
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    outcome.stdout
}

#[track_caller]
fn assert_refused(command: &mut Command, code: i32, message: &str) {
    let outcome = outcome(command);
    let explained = outcome.stderr.starts_with("zemock: ") && outcome.stderr.contains(message);
    assert!(outcome.code == Some(code) && outcome.stdout.is_empty() && explained, "{outcome:?}");
}
