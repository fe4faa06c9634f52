//! Compiles the tests' kernels.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// Whether the tools are installed. Without them a test is skipped, unless this is CI.
#[allow(clippy::print_stderr)]
pub fn present() -> bool {
    static PRESENT: OnceLock<bool> = OnceLock::new();
    let runs = |tool| Command::new(tool).arg("--version").output().is_ok();
    let present =
        *PRESENT.get_or_init(|| ["clang-15", "llvm-spirv-15", "spirv-as"].into_iter().all(runs));
    if !present {
        assert!(std::env::var_os("CI").is_none(), "clang-15, llvm-spirv-15 or spirv-as is missing");
        eprintln!("skipped: needs clang-15, llvm-spirv-15 and spirv-as");
    }
    present
}

/// How many modules a random test makes.
pub fn rounds() -> usize {
    std::env::var("ZEMOCK_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().expect("a number"))
}

pub fn kernel_files() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels");
    let entries = folder.read_dir().expect("the kernels' folder");
    let mut files: Vec<_> = entries.map(|entry| entry.expect("an entry").path()).collect();
    files.sort();
    files
}

pub fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().expect("a tool that starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// SPIR-V from assembly, or from OpenCL C with these flags.
pub fn compile_file(source: &Path, flags: &[&str]) -> Vec<u8> {
    if source.extension().is_some_and(|extension| extension == "spvasm") {
        let respelt = tempfile::NamedTempFile::new().expect("a temporary file");
        let text = std::fs::read_to_string(source).expect("a text file");
        std::fs::write(&respelt, crate::assembly::respell(&text)).expect("room for the source");
        let flags = ["--target-env", "spv1.4", "-o", "-"];
        return output(Command::new("spirv-as").args(flags).arg(respelt.path()));
    }
    let bitcode = tempfile::NamedTempFile::new().expect("a temporary file");
    output(clang().args(flags).arg(source).arg("-o").arg(bitcode.path()));
    let extensions = "--spirv-ext=+SPV_INTEL_subgroups,+SPV_INTEL_arbitrary_precision_integers";
    output(Command::new("llvm-spirv-15").args([extensions, "-o", "-"]).arg(bitcode.path()))
}

/// The compiler, set to make LLVM's IR for a GPU.
pub fn clang() -> Command {
    let mut command = Command::new("clang-15");
    command.args(["-c", "-emit-llvm", "--target=spir64", "-cl-std=CL2.0"]);
    command.args(["-Xclang", "-no-opaque-pointers"]);
    command
}

pub fn compile(text: &str, suffix: &str, flags: &[&str]) -> Vec<u8> {
    let source = tempfile::Builder::new().suffix(suffix).tempfile().expect("a temporary file");
    std::fs::write(&source, text).expect("room for the source");
    compile_file(source.path(), flags)
}
