//! Checks that the modules of each crate form layers, as cargo already makes the crates do.
//!
//! Among sibling modules, each taken with all its descendants, imports must point one way. A parent
//! and its own children may use each other.
//!
//! `parse` collects the paths that each module mentions, `resolve` finds the module that each leads
//! to, and `cycles` searches the resulting graph. Method calls are not seen, since that takes types.

mod cycles;
mod parse;
mod resolve;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Fails with every cycle in the workspace at `root`.
pub fn check(root: &Path) -> Result<()> {
    let mut text = String::new();
    for crate_root in crate_roots(root)? {
        text += &describe_cycles(root, &crate_root)?;
    }
    ensure!(text.is_empty(), "modules import each other in a cycle\n{text}");
    Ok(())
}

/// Each `lib.rs` and `main.rs`, relative to `root`.
fn crate_roots(root: &Path) -> Result<Vec<PathBuf>> {
    let mut packages = vec![PathBuf::new(), PathBuf::from("xtask")];
    for entry in fs::read_dir(root.join("crates"))? {
        packages.push(Path::new("crates").join(entry?.file_name()));
    }
    packages.sort();
    let candidates = |package: &PathBuf| ["src/lib.rs", "src/main.rs"].map(|it| package.join(it));
    Ok(packages.iter().flat_map(candidates).filter(|file| root.join(file).is_file()).collect())
}

/// A paragraph for each cycle in one crate, with the file and line of each edge.
fn describe_cycles(root: &Path, crate_root: &Path) -> Result<String> {
    let tree = parse::ModuleTree::read(root, crate_root)?;
    let mut text = String::new();
    for cycle in cycles::find(&tree) {
        text.push('\n');
        for edge in cycle {
            let (from, to) = (&tree[edge.from].name, &tree[edge.to].name);
            let (file, line) = (edge.file.display(), edge.reference.line);
            let path = edge.reference.path.join("::");
            text += &format!("  {from} -> {to}: {file}:{line}: {path}\n");
        }
    }
    Ok(text)
}
