//! Keeps a run's options for descendants whose environment has been cleared, as by `env -i`.
//!
//! `zemock run` saves a copy of the variables in a memory file, which its program inherits. A process
//! that has lost them looks for that file among its own descriptors, and then among its ancestors'.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{io, iter};

use zemock_os::procfs::memfd_name;
use zemock_os::{FileLimit, HostTime, InheritedFile, memfd};

use crate::{Variable, Variables};

/// The file holds the time at which the run started, and then `NAME=value`, each ended by a NUL.
const VARIABLES_FILE: &str = "zemock-run";

/// Has the program inherit a copy of the variables that `command` has by now.
pub fn save_variables(command: &mut Command) -> io::Result<()> {
    let mut bytes = format!("{}\0", HostTime::now().0).into_bytes();
    for variable in Variable::ALL {
        let value = match command.get_envs().find(|(name, _)| *name == variable.as_ref()) {
            Some((_, changed)) => changed.map(OsStr::to_owned),
            None => variable.get(),
        };
        if let Some(value) = value {
            bytes.extend([variable.as_ref().as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        }
    }
    let file = File::from(memfd::create(VARIABLES_FILE)?);
    FileLimit::append(&file, &bytes)?;
    InheritedFile::pass(&file, command).map(drop)
}

/// If this process descends from a `zemock run` but has lost its variables, adds those that the
/// environment lacks. The environment itself is not changed.
pub fn recover_variables(variables: &mut Variables) {
    if variables.get(Variable::INTERNAL_NODE).is_some() {
        return;
    }
    let saved = find_saved_variables().unwrap_or_default();
    for (variable, value) in saved.split(|&byte| byte == 0).filter_map(parse_entry) {
        // ZEMOCK_HARDWARE has been acted on before the first init call, so it is too late for it.
        let is_usable = variable != Variable::HARDWARE && !value.is_empty();
        if is_usable && std::env::var_os(variable).is_none() {
            variables.set(variable, value.into());
        }
    }
}

fn parse_entry(entry: &[u8]) -> Option<(Variable, &OsStr)> {
    let mut parts = entry.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    let (name, value) = (parts.next()?, parts.next()?);
    Some((*Variable::ALL.iter().find(|known| known.as_ref() == name)?, value))
}

fn find_saved_variables() -> Option<Vec<u8>> {
    let lineage = iter::successors(Ancestor::read("self"), |child| Ancestor::read(&child.parent));
    let mut commands = lineage.skip(1).filter(|process| process.is_command);
    innermost_run("self").or_else(|| commands.find_map(|command| innermost_run(&command.pid)))
}

/// A process as `/proc` shows it.
struct Ancestor {
    pid: String,
    parent: String,
    /// Whether it is a `zemock` command, going by its name. To look through every ancestor's descriptors would slow each start.
    is_command: bool,
}

impl Ancestor {
    fn read(pid: &str) -> Option<Self> {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |key| status.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let is_command = field("Name:")?.starts_with("zemock");
        Some(Self { pid: pid.into(), parent: field("PPid:")?.into(), is_command })
    }
}

/// The variables of the run that started last, among those that a process has a descriptor of.
fn innermost_run(process: &str) -> Option<Vec<u8>> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).ok()?.flatten();
    let paths: Vec<_> = descriptors.map(|entry| entry.path()).collect();
    let runs = paths.iter().filter(|path| memfd_name(path).is_some_and(|it| it == VARIABLES_FILE));
    runs.filter_map(|path| fs::read(path).ok()).max_by_key(|bytes| {
        let start = bytes.split(|&byte| byte == 0).next()?;
        str::from_utf8(start).ok()?.parse::<u64>().ok()
    })
}
