//! The repository's chores, run as `cargo xtask TASK`: generating the files that it commits,
//! checking its module structure, and building a release.

mod abi;
mod coverage;
mod dist;
mod layers;
mod schema;

use std::io::Write;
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
    /// Regenerates include/zemock.h, docs/coverage.md and topology.schema.json
    Refresh,
    /// Fails if the modules of any crate import each other in a cycle
    Layers,
    /// Builds the wheel and the archive in target/dist with maturin, and prints their paths
    Dist(dist::Dist),
}

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace root")?;
    match Task::parse() {
        Task::Abi { tree, loaders } => {
            abi::generate(&tree, &loaders, &root.join("crates/abi/src/generated"))
        }
        Task::Refresh => header(root)
            .and_then(|()| coverage::generate(root))
            .and_then(|()| schema::generate(root)),
        Task::Layers => layers::check(root),
        Task::Dist(dist) => {
            let [wheel, archive] = dist.build(root)?;
            Ok(writeln!(std::io::stdout(), "{}\n{}", wheel.display(), archive.display())?)
        }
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
