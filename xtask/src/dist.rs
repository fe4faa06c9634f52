//! Builds the release archive: the command, the library, the header, packaging files and docs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// From the repository to the archive. `@VERSION@` is filled in.
const TEXTS: [(&str, &str); 9] = [
    ("include/zemock.h", "include/zemock.h"),
    ("packaging/zemock.pc", "lib/pkgconfig/zemock.pc"),
    ("packaging/zemock-config.cmake", "lib/cmake/zemock/zemock-config.cmake"),
    ("packaging/zemock-config-version.cmake", "lib/cmake/zemock/zemock-config-version.cmake"),
    (crate::schema::FILE, "share/zemock/topology.schema.json"),
    ("LICENSE", "share/doc/zemock/LICENSE"),
    ("README.md", "share/doc/zemock/README.md"),
    ("CHANGELOG.md", "share/doc/zemock/CHANGELOG.md"),
    ("CONTRIBUTING.md", "share/doc/zemock/CONTRIBUTING.md"),
];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/zemock"),
    ("zsh", "share/zsh/site-functions/_zemock"),
    ("fish", "share/fish/vendor_completions.d/zemock.fish"),
];

/// Returns the archive's path.
pub fn build(root: &Path, features: Option<&str>) -> Result<PathBuf> {
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(root.join("target"), PathBuf::from);
    let (target, name) = (std::path::absolute(target)?, format!("zemock-{VERSION}-x86_64-linux"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root).args(["build", "--locked", "--release", "--lib", "--bins"]);
    cargo.args(["-p", "zemock", "-p", "zemock-driver", "--target-dir"]).arg(&target);
    run(cargo.args(features.map(|features| format!("--features={features}"))))?;

    let (built, dist) = (target.join("release"), target.join("dist"));
    let tree = dist.join(&name);
    if tree.exists() {
        fs::remove_dir_all(&tree)?;
    }
    let place = |file: &str| -> Result<PathBuf> {
        let path = tree.join(file);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(path)
    };
    let zemock = built.join("zemock");
    fs::copy(&zemock, place("bin/zemock")?)?;
    // Not in `lib`, where ldconfig would take it for the real loader.
    fs::copy(built.join("libzemock.so"), place("lib/zemock/libzemock.so")?)?;
    for (from, to) in TEXTS {
        fs::write(place(to)?, fs::read_to_string(root.join(from))?.replace("@VERSION@", VERSION))?;
    }
    for page in fs::read_dir(root.join("docs"))? {
        let page = page?;
        let to = format!("share/doc/zemock/docs/{}", page.file_name().display());
        fs::copy(page.path(), place(&to)?)?;
    }
    for (shell, to) in COMPLETIONS {
        fs::write(place(to)?, run(Command::new(&zemock).args(["completions", shell]))?)?;
    }
    run(Command::new(&zemock).arg("man").arg(place("share/man/man1")?))?;

    let archive = dist.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.current_dir(&dist).args(["--sort=name", "--owner=0", "--group=0", "--mode=go=rX", "-czf"]);
    run(tar.arg(&archive).arg(name))?;
    Ok(archive)
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(output.stdout)
}
