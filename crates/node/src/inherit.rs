//! How the descendants of a `zemock run` reach its node, its outputs and its settings.
//!
//! Each way can be cut. A launcher may close descriptors or clear the environment, and a process
//! of another user or in a PID namespace cannot look into the command's folder in `/proc`. So each
//! file is both inherited and named by a variable, and the variables are also in such a file.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{fmt, io, iter};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use zemock_os::FileId;

use crate::file::memfd_name;
use crate::{FileLimit, HostTime, Variable};

/// Shell scripts use the lower numbers as their own.
const FIRST_DESCRIPTOR: RawFd = 10;
/// The file holds the time at which the run started, and then `NAME=value`, each ended by a NUL.
const VARIABLES_FILE: &str = "zemock-run";

/// A file that a command keeps open for its descendants. As text, it fits in a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pid: u32,
    number: RawFd,
    pub(crate) id: FileId,
}

impl Descriptor {
    /// Has the program inherit the file. It stays open in this process as long as `command` exists.
    pub(crate) fn pass(file: &File, command: &mut Command) -> io::Result<Self> {
        let fd = fcntl_dupfd_cloexec(file, FIRST_DESCRIPTOR)?;
        let (number, id) = (fd.as_raw_fd(), FileId::of(&file.metadata()?));
        // SAFETY: `fcntl` is async-signal-safe.
        unsafe { command.pre_exec(move || Ok(fcntl_setfd(&fd, FdFlags::empty())?)) };
        Ok(Self { pid: std::process::id(), number, id })
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(':').map(|part| part.parse::<u64>().ok());
        let mut next = || parts.next().flatten();
        let (pid, number) = (next()?.try_into().ok()?, next()?.try_into().ok()?);
        Some(Self { pid, number, id: FileId { device: next()?, inode: next()? } })
    }

    /// The paths that lead to the file from this process.
    pub(crate) fn paths(self) -> impl Iterator<Item = PathBuf> {
        let paths = ["self".into(), self.pid.to_string()]
            .map(|process| PathBuf::from(format!("/proc/{process}/fd/{}", self.number)));
        paths.into_iter().filter(move |path| FileId::at(path) == Some(self.id))
    }

    /// A copy of the inherited descriptor, for a process that has no right to open the file.
    pub(crate) fn duplicate(self) -> Option<OwnedFd> {
        // SAFETY: if the number is closed, the call fails, and if it is another file's, the copy is dropped.
        let inherited = unsafe { BorrowedFd::borrow_raw(self.number) };
        let copy = File::from(inherited.try_clone_to_owned().ok()?);
        (FileId::of(&copy.metadata().ok()?) == self.id).then(|| copy.into())
    }
}

impl fmt::Display for Descriptor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}:{}", self.pid, self.number, self.id.device, self.id.inode)
    }
}

/// Passes on a copy of the variables that `command` has by now.
pub fn pass_variables(command: &mut Command) -> io::Result<()> {
    let mut bytes = format!("{}\0", HostTime::now().0).into_bytes();
    for variable in Variable::ALL {
        let set = command.get_envs().find(|(name, _)| *name == variable.as_ref());
        if let Some(value) = set.map_or(variable.get(), |(_, value)| value.map(OsStr::to_owned)) {
            bytes.extend([variable.as_ref().as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        }
    }
    let file = File::from(zemock_os::memfd(VARIABLES_FILE)?);
    FileLimit::append(&file, &bytes)?;
    Descriptor::pass(&file, command).map(drop)
}

/// If this process descends from a `zemock run` but has lost its variables, makes
/// [`Variable::get`] fall back on them. The environment itself is not changed.
pub fn recover_variables() {
    if Variable::INTERNAL_NODE.get().is_some() {
        return;
    }
    let ancestors = iter::successors(Ancestor::read("self"), |child| Ancestor::read(&child.parent));
    let mut commands = ancestors.skip(1).filter(|process| process.is_command);
    let Some(bytes) =
        innermost_run("self").or_else(|| commands.find_map(|it| innermost_run(&it.pid)))
    else {
        return;
    };
    let setting = |entry: &[u8]| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        let variable = *Variable::ALL.iter().find(|known| known.as_ref().as_bytes() == name)?;
        // This one has been acted on before the first init call, so it is too late for it.
        (variable != Variable::HARDWARE).then(|| (variable, OsString::from_vec(value[1..].into())))
    };
    Variable::fall_back_on(bytes.split(|&byte| byte == 0).filter_map(setting).collect());
}

/// A process as `/proc` shows it.
struct Ancestor {
    pid: String,
    parent: String,
    /// Going by its name. To look through every ancestor's descriptors would slow each start.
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
