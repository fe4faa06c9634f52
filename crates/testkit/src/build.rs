//! Builds test programs and SPIR-V modules, and caches them by a hash of their sources and flags.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Missing, Result, oneapi, program};

/// The folder for what is built. Give it `env!("CARGO_TARGET_TMPDIR")`.
pub struct Cache(pub &'static str);

impl Cache {
    /// A client of the system's loader, built by the first of `compilers` that exists.
    pub fn client(&self, compilers: &[&str], flags: &[&str], source: &Path) -> Result<PathBuf> {
        let (compiler, flags) = (program(compilers)?, [flags, &["-lze_loader"]].concat());
        // A program that cannot be wrong tells a missing header or runtime from a mistake.
        let probe = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/probe.c");
        self.try_build(&compiler, &flags, &probe, "out")
            .map_err(|_| Missing(format!("libze-dev and {}", compilers.join(" or "))))?;
        Ok(self.build(&compiler, &flags, source, "out"))
    }

    pub fn sycl(&self, flags: &[&str], source: &Path) -> Result<PathBuf> {
        self.dpcpp(&[&["-fsycl"], flags].concat(), source)
    }

    /// A SYCL or OpenMP program, as `flags` say.
    pub fn dpcpp(&self, flags: &[&str], source: &Path) -> Result<PathBuf> {
        if flags.iter().any(|flag| flag.contains("spir64_gen")) {
            oneapi("bin/ocloc")?;
        }
        if flags.contains(&"-fiopenmp") {
            oneapi("lib/libomptarget.so")?;
        }
        Ok(self.build(&oneapi("bin/icpx")?, flags, source, "out"))
    }

    /// A C++ program that uses oneDNN.
    pub fn onednn(&self, source: &Path) -> Result<PathBuf> {
        let (library, headers) = (oneapi("lib/libdnnl.so")?, oneapi("include")?);
        let [library, headers] = [library, headers].map(|path| path.display().to_string());
        let flags = [&library, "-idirafter", &headers, "-Wl,--allow-shlib-undefined"];
        Ok(self.build(&program(&["c++"])?, &flags, source, "out"))
    }

    /// What Intel's offline compiler makes of a SPIR-V module. `flags` name the cards.
    pub fn zebin(&self, flags: &[&str], spirv: &Path) -> Result<PathBuf> {
        let flags = [flags, &["-spirv_input", "-file"]].concat();
        Ok(self.build(&oneapi("bin/ocloc")?, &flags, spirv, "bin"))
    }

    /// A module from OpenCL C (`.cl`), compiled with `flags`, or else from SPIR-V assembly.
    pub fn spirv(&self, flags: &[&str], source: &Path) -> Result<PathBuf> {
        if source.extension().is_none_or(|extension| extension != "cl") {
            let flags = [&["--target-env", "spv1.4"], flags].concat();
            return Ok(self.build(&program(&["spirv-as"])?, &flags, source, "spv"));
        }
        let (clang, translator) = (program(&["clang-15"])?, program(&["llvm-spirv-15"])?);
        let usual = ["-c", "-target", "spir64", "-emit-llvm", "-cl-std=CL2.0"];
        let bitcode = self.build(&clang, &[&usual, flags].concat(), source, "bc");
        Ok(self.build(&translator, &[], &bitcode, "spv"))
    }

    /// Runs `tool source flags -o output`, unless that has been done with the same contents.
    pub fn build(&self, tool: &Path, flags: &[&str], source: &Path, extension: &str) -> PathBuf {
        self.try_build(tool, flags, source, extension).expect("the source builds")
    }

    /// The same, for a tool that may fail.
    pub fn try_build(
        &self,
        tool: &Path,
        flags: &[&str],
        source: &Path,
        extension: &str,
    ) -> std::result::Result<PathBuf, Log> {
        let mut hasher = DefaultHasher::new();
        let installed = fs::metadata(tool).and_then(|tool| tool.modified()).ok();
        (tool, installed, flags, contents(source)).hash(&mut hasher);
        let name = source.file_stem().unwrap_or_default().display();
        let output = Path::new(self.0).join(format!("{name}-{:016x}.{extension}", hasher.finish()));

        // Tests that want the same file wait for the first, in this process or another.
        let lock = File::create(output.with_extension("lock")).expect("the cache is writable");
        lock.lock().expect("the cache has locks");
        if !output.exists() {
            let partial = output.with_extension("part");
            let mut command = Command::new(tool);
            // DPC++ looks for ocloc on the path.
            let path = std::env::var_os("PATH").unwrap_or_default();
            let folders = std::env::split_paths(&path).chain(tool.parent().map(PathBuf::from));
            command.env("PATH", std::env::join_paths(folders).expect("no folder has a colon"));
            // For ocloc the source is the value of an option. For a linker it precedes the libraries.
            let (before, after) =
                if flags.ends_with(&["-file"]) { (flags, &[][..]) } else { (&[][..], flags) };
            let run = command.args(before).arg(source).args(after).arg("-o").arg(&partial).output();
            let run = run.expect("the tool starts");
            if !run.status.success() {
                let said = [run.stdout, run.stderr].concat();
                return Err(Log(format!("{command:?}\n{}", String::from_utf8_lossy(&said))));
            }
            fs::rename(partial, &output).expect("the cache is writable");
        }
        Ok(output)
    }
}

/// The bytes of a file, and of all that it includes with `#include "path"`.
fn contents(file: &Path) -> Vec<u8> {
    let own = fs::read(file).expect("a source and its quoted includes exist");
    let text = String::from_utf8_lossy(&own);
    let included =
        text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
    let included = included.flat_map(|path| contents(&file.with_file_name(path)));
    included.chain(own.iter().copied()).collect()
}

/// A compiler's complaints, which a panic shows line by line.
pub struct Log(String);

impl std::fmt::Debug for Log {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
