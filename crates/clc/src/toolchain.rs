//! Finds clang and llvm-spirv, and runs them.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use zemock_os::{FileLimit, hidden_child, memfd};

use crate::{Error, Output};

/// The versions of LLVM that are looked for.
pub const VERSIONS: RangeInclusive<u32> = 15..=40;
/// Before this version, llvm-spirv needs pointers to have types.
const OPAQUE_POINTERS: u32 = 17;

const CLANG_OPTIONS: &[&str] = &[
    "--target=spir64",
    "-xcl",
    "-cl-std=CL1.2",
    // llvm-spirv cannot translate all that LLVM's passes make, and kernels run as fast after our
    // own. `-O0` would mark each function as not to be optimised.
    "-O2",
    "-Xclang",
    "-disable-llvm-passes",
    // As with Intel's compiler, an `inline` function has a definition even where it is not inlined.
    "-fgnu89-inline",
    // Sources enable extensions of Intel's that clang has not heard of.
    "-Wno-ignored-pragmas",
    "-fno-crash-diagnostics",
];

const TRANSLATOR_OPTIONS: &[&str] = &[
    // Without its extension, inline assembly crashes llvm-spirv. With it, we refuse it by name.
    "--spirv-ext=+SPV_INTEL_subgroups,+SPV_INTEL_inline_assembly,\
     +SPV_EXT_shader_atomic_float_add,+SPV_EXT_shader_atomic_float_min_max,\
     +SPV_KHR_bit_instructions,+SPV_KHR_integer_dot_product",
    "--spirv-allow-unknown-intrinsics=llvm.",
    "-o",
    "-",
    "-",
];

/// A clang, and the llvm-spirv that reads its bitcode.
pub struct Toolchain {
    pub clang: PathBuf,
    pub translator: PathBuf,
    version: u32,
}

impl Toolchain {
    /// The latest pair in `search_path`, or else on `PATH`. Debian and conda-forge both put the
    /// version in the names, so nothing has to be run to match them.
    pub fn find(search_path: Option<&OsStr>) -> Result<Self, Error> {
        // A launcher may start its ranks with no environment. This is what `execvp` then searches.
        let usual = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
        let folders = search_path.unwrap_or(&usual);
        let pair = |version| {
            let find = |name| which::which_in(format!("{name}-{version}"), Some(folders), ".").ok();
            Some(Self { translator: find("llvm-spirv")?, clang: find("clang")?, version })
        };
        let searched = if search_path.is_some() { "ZEMOCK_OPENCL_PATH" } else { "PATH" };
        VERSIONS.rev().find_map(pair).ok_or(Error::NoCompiler(searched))
    }

    /// A text that changes when either program is replaced, or is used in another way.
    pub(crate) fn identity(&self) -> String {
        let describe = |program: &Path| {
            let file = fs::metadata(program).ok().map(|file| (file.len(), file.modified().ok()));
            (fs::canonicalize(program).ok(), file)
        };
        format!("{:?}", (describe(&self.clang), describe(&self.translator), TRANSLATOR_OPTIONS))
    }

    pub(crate) fn clang_options(&self, may_overload: bool) -> Vec<String> {
        // A source's own `max(float, float)` hides all the built-in ones, unless those come from the
        // header. That is slow to read.
        let header = ["-cl-no-stdinc", "-Xclang", "-finclude-default-header"];
        let builtins = if may_overload { &header[..] } else { &[] };
        let typed = ["-Xclang", "-no-opaque-pointers"];
        let pointers = if self.version < OPAQUE_POINTERS { &typed[..] } else { &[] };
        CLANG_OPTIONS.iter().chain(pointers).chain(builtins).map(|&option| option.into()).collect()
    }

    pub(crate) fn preprocess(&self, options: &[OsString], source: &[u8]) -> Result<Vec<u8>, Error> {
        self.run_clang(options, &["-E", "-P"], source).map(|(text, _)| text)
    }

    pub(crate) fn compile(&self, options: &[OsString], source: &[u8]) -> Result<Output, Error> {
        let (bitcode, log) = self.run_clang(options, &["-c", "-emit-llvm"], source)?;
        let (spirv, more) = filter(&self.translator, TRANSLATOR_OPTIONS, &bitcode)?;
        Ok(Output { spirv, log: log + &more })
    }

    fn run_clang(
        &self,
        options: &[OsString],
        action: &[&str],
        source: &[u8],
    ) -> Result<(Vec<u8>, String), Error> {
        let rest = action.iter().chain(&["-o", "-", "-"]).map(OsStr::new);
        let arguments: Vec<_> = options.iter().map(OsString::as_os_str).chain(rest).collect();
        filter(&self.clang, &arguments, source)
    }
}

/// Gives what a program makes of `input`, and its log. All three are files in memory, so that a
/// full disk is no obstacle and a killed process leaves nothing behind.
fn filter(
    program: &Path,
    arguments: &[impl AsRef<OsStr>],
    input: &[u8],
) -> Result<(Vec<u8>, String), Error> {
    let run = || -> io::Result<_> {
        FileLimit::get().check(input.len() as u64)?;
        let new = || memfd::create("zemock-compiler").map(File::from);
        let mut files = [new()?, new()?, new()?];
        files[0].write_all(input)?;
        files[0].rewind()?;
        let stdio = files.each_ref().map(File::as_fd);
        let status = hidden_child::run(program, arguments, &environment(), stdio)?;
        Ok((status, contents(&files[1])?, contents(&files[2])?))
    };
    let (status, output, log) = run().map_err(|why| Error::CannotRun(program.into(), why))?;
    let log = String::from_utf8_lossy(&log).into_owned();
    if status == 0 {
        return Ok((output, log));
    }
    let first_error = log.lines().find(|line| line.contains("error")).or(log.lines().next());
    let summary = first_error.map_or_else(|| format!("exit status {status}"), str::to_owned);
    let tool = program.file_name().unwrap_or_default().display().to_string();
    Err(Error::Rejected { tool, summary, log })
}

fn contents(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The application's, without the libraries that were put into it: zemock, a sanitizer or a tracer.
fn environment() -> Vec<OsString> {
    let kept = std::env::vars_os().filter(|(name, _)| name != "LD_PRELOAD" && name != "LD_AUDIT");
    kept.map(|(name, value)| [name, value].join(OsStr::new("="))).collect()
}
