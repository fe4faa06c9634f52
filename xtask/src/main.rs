//! Generators for the files that the repository commits.

mod abi;
mod coverage;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Regenerates crates/abi/src/generated
    Abi {
        /// A source tree of the Level Zero loader, for its headers and table versions
        tree: PathBuf,
        /// Built loaders, whose further exports get stubs
        #[arg(required = true)]
        loaders: Vec<PathBuf>,
    },
    /// Regenerates include/zemock.h and docs/coverage.md
    Refresh,
}

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace root")?;
    match Task::parse() {
        Task::Abi { tree, loaders } => {
            abi::generate(&tree, &loaders, &root.join("crates/abi/src/generated"))
        }
        Task::Refresh => header(root).and_then(|()| coverage::generate(root)),
    }
}

fn header(root: &Path) -> Result<()> {
    let config =
        cbindgen::Config::from_file(root.join("cbindgen.toml")).map_err(anyhow::Error::msg)?;
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(root.join("crates/abi/src/zemock.rs"))
        .generate()?
        .write_to_file(root.join("include/zemock.h"));
    Ok(())
}
