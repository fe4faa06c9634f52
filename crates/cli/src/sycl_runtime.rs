//! Finds the runtime library of a SYCL or OpenMP program that could not start without it.
//!
//! DPC++ gives its programs no RPATH, and counts on a script to set `LD_LIBRARY_PATH`. That outranks the
//! system's folders, and a conda environment has its own copy of many libraries. So a folder is added only
//! for a program that is on the command line, and whose runtime the dynamic linker does not find.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::elf::{DT_NEEDED, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, ReadCache};
use zemock_config::folder_named_by;

use crate::{environment, program};

const VARIABLE: &str = "LD_LIBRARY_PATH";
const RUNTIMES: [&str; 2] = ["libsycl", "libomptarget"];
const DYNAMIC_LINKER: &str = "/lib64/ld-linux-x86-64.so.2";

/// The variable that `command` needs, if any. The program may be an argument, as of `mpiexec`.
pub fn search_path_for(command: &Command) -> Option<(&'static str, OsString)> {
    let arguments = command.get_args().map(PathBuf::from).filter(|path| is_executable(path));
    let mut files = program::find_file(command.get_program()).into_iter().chain(arguments);
    let folder = files.find_map(|file| folder_with(&missing_runtime(&file)?))?;
    let entries = Vec::from_iter(environment::get(VARIABLE).into_iter().chain([folder.into()]));
    Some((VARIABLE, entries.join(":".as_ref())))
}

/// Why the program cannot start even so, if that is so.
pub fn problem(program: &Path) -> Option<String> {
    let runtime = missing_runtime(program).filter(|runtime| folder_with(runtime).is_none())?;
    Some(format!(
        "{program:?} needs {runtime}, which was not found; put its compiler on PATH, or its folder in {VARIABLE}"
    ))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}

fn missing_runtime(program: &Path) -> Option<String> {
    let runtime = needed_runtime(program)?;
    // This is what `ldd` does. No code of the program runs.
    let mut ldd = Command::new(DYNAMIC_LINKER);
    ldd.arg(std::path::absolute(program).ok()?).env("LD_TRACE_LOADED_OBJECTS", "1");
    let listing = String::from_utf8_lossy(&ldd.output().ok()?.stdout).into_owned();
    listing.contains(&format!("\t{runtime} => not found")).then_some(runtime)
}

fn needed_runtime(program: &Path) -> Option<String> {
    let data = &ReadCache::new(File::open(program).ok()?);
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    let table = sections.dynamic_table(endian, data).ok()?;
    let needed = table.iter().filter(|entry| entry.tag == DT_NEEDED);
    let mut names = needed.filter_map(|entry| str::from_utf8(table.string(entry).ok()?).ok());
    names.find(|name| RUNTIMES.iter().any(|it| name.starts_with(it))).map(str::to_owned)
}

/// Looks beside the compiler, in the active environments, and in the one that zemock is installed in.
fn folder_with(library: &str) -> Option<PathBuf> {
    let prefix_of =
        |program: PathBuf| Some(program.canonicalize().ok()?.ancestors().nth(2)?.into());
    let compiler = program::find_executable("icpx".as_ref()).ok().and_then(prefix_of);
    let [venv, conda] = ["VIRTUAL_ENV", "CONDA_PREFIX"].map(folder_named_by);
    let prefixes = [compiler, venv, conda, std::env::current_exe().ok().and_then(prefix_of)];
    let mut folders = prefixes.into_iter().flatten().map(|prefix: PathBuf| prefix.join("lib"));
    folders.find(|folder| folder.join(library).is_file())
}
