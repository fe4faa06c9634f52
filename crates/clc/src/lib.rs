//! Compiles OpenCL C to SPIR-V.
//!
//! The work is done by the clang and the llvm-spirv that are installed, as other processes. This
//! crate finds them, tells them what the card has, translates the options that Intel's compiler
//! takes, and keeps the results in a cache on disk.

mod cache;
mod features;
mod options;
mod toolchain;

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

use cache::{Cache, Digest};
pub use features::Features;
pub use toolchain::Toolchain;

/// Declarations that Intel's compiler has and clang lacks.
const PRELUDE: &[u8] = include_bytes!("prelude.h");
/// The limit for a source together with its headers.
pub const MAX_SOURCE_BYTES: usize = 1 << 28;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "building OpenCL C needs clang-N and llvm-spirv-N of one version N, {oldest} or later, and no \
         such pair is on {0}. Install them with `apt install clang-15 llvm-spirv-15` or \
         `conda install -c conda-forge clang-19 llvm-spirv-19`",
        oldest = toolchain::VERSIONS.start()
    )]
    NoCompiler(&'static str),
    #[error("{0}")]
    BadOptions(String),
    #[error("{0}")]
    BadInput(String),
    /// `summary` is the line of `log` that says most.
    #[error("{tool} failed: {summary}")]
    Rejected { tool: String, summary: String, log: String },
    #[error("cannot run {0}: {1}")]
    CannotRun(PathBuf, io::Error),
}

/// A file that the source includes by this name.
pub struct Header {
    pub name: PathBuf,
    pub text: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub text: &'a [u8],
    /// As `clBuildProgram` takes them.
    pub options: &'a str,
    pub headers: &'a [Header],
}

pub struct Output {
    pub spirv: Vec<u8>,
    /// The warnings.
    pub log: String,
}

/// Making one touches no file.
#[derive(Clone, Default)]
pub struct Compiler {
    /// The folders to search in place of `PATH`.
    pub search_path: Option<OsString>,
    pub cache_folder: Option<PathBuf>,
}

impl Compiler {
    pub fn compile(&self, source: Source, features: &Features) -> Result<Output, Error> {
        let size = source.text.len() + source.headers.iter().map(|it| it.text.len()).sum::<usize>();
        if size > MAX_SOURCE_BYTES {
            let why = format!("{size} bytes of OpenCL C are above the limit of {MAX_SOURCE_BYTES}");
            return Err(Error::BadInput(why));
        }
        let options = options::translate(source.options)?;
        let toolchain = Toolchain::find(self.search_path.as_deref())?;
        let text = source.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source.text);
        let reads_files = mentions(text, &["include", "import", "embed"]);
        let may_overload = reads_files || mentions(text, &["overloadable"]);
        let ours = toolchain.clang_options(may_overload);
        let options = [ours, features.clang_options(), options].concat();
        // C makes it easy to count the terminator.
        let input = [PRELUDE, text.strip_suffix(b"\0").unwrap_or(text)].concat();

        // The folder's name changes, so it stays out of the key.
        let headers = write_headers(source.headers)?;
        let search = headers.iter().flat_map(|folder| ["-I".into(), folder.path().into()]);
        let arguments: Vec<OsString> = search.chain(options.iter().map(Into::into)).collect();

        // Only the preprocessor knows which files a source depends on.
        let expanded = reads_files.then(|| toolchain.preprocess(&arguments, &input)).transpose()?;
        let key = Digest::of(&[
            toolchain.identity().as_bytes(),
            options.join("\0").as_bytes(),
            &input,
            &expanded.unwrap_or_default(),
        ]);
        let cache = self.cache_folder.as_deref().map(Cache);
        if let Some(output) = cache.and_then(|cache| cache.load(key)) {
            return Ok(output);
        }
        let output = toolchain.compile(&arguments, &input)?;
        // A cache that cannot be written only costs time.
        let _ = cache.map(|cache| cache.store(key, &output));
        Ok(output)
    }
}

/// Whether a source has one of these words, even split across lines.
fn mentions(text: &[u8], words: &[&str]) -> bool {
    let letters: Vec<_> = text.iter().copied().filter(u8::is_ascii_alphabetic).collect();
    let has = |name: &str| letters.windows(name.len()).any(|word| word == name.as_bytes());
    words.iter().copied().any(has)
}

fn write_headers(headers: &[Header]) -> Result<Option<TempDir>, Error> {
    let write = || {
        let folder = tempfile::Builder::new().prefix("zemock-headers-").tempdir()?;
        // Of several headers with one name, the first counts.
        for Header { name, text } in headers.iter().rev() {
            if !stays_inside(name) {
                let why = format!("the name {name:?} is absolute or has `..` in it");
                return Err(io::Error::other(why));
            }
            let path = folder.path().join(name);
            zemock_os::FileLimit::get().check(text.len() as u64)?;
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, text)?;
        }
        Ok(folder)
    };
    let written = (!headers.is_empty()).then(write).transpose();
    written.map_err(|why| Error::BadInput(format!("cannot write the program's headers: {why}")))
}

fn stays_inside(name: &Path) -> bool {
    name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
