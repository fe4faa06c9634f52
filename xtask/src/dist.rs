//! Builds a release: the wheel, and an archive with the same command, the library, the header,
//! packaging files and docs.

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

#[derive(clap::Args)]
pub struct Dist {
    /// The root of a system with glibc 2.28 to link against, such as conda-forge's sysroot_linux-64.
    /// Without it, the result needs this machine's glibc or a later one
    #[arg(long, value_name = "FOLDER")]
    sysroot: Option<PathBuf>,
    /// Cargo features, such as hardware
    #[arg(long)]
    features: Option<String>,
    /// The cargo profile
    #[arg(long, default_value = "release")]
    profile: String,
}

impl Dist {
    /// Returns the paths of the wheel and the archive.
    pub fn build(&self, root: &Path) -> Result<[PathBuf; 2]> {
        let target =
            std::env::var_os("CARGO_TARGET_DIR").map_or(root.join("target"), PathBuf::from);
        let target = std::path::absolute(target)?;
        let dist = target.join("dist");
        if dist.exists() {
            fs::remove_dir_all(&dist)?;
        }
        let wheel = self.wheel(root, &target, &dist)?;
        let built = target.join(if self.profile == "dev" { "debug" } else { &self.profile });
        Ok([wheel, archive(root, &built, &dist)?])
    }

    fn wheel(&self, root: &Path, target: &Path, dist: &Path) -> Result<PathBuf> {
        let mut maturin = Command::new("maturin");
        maturin.current_dir(root).args(["build", "--profile", &self.profile]);
        maturin.arg("--target-dir").arg(target).arg("--out").arg(dist);
        maturin.args(self.features.as_ref().map(|features| format!("--features={features}")));
        if let Some(sysroot) = &self.sysroot {
            maturin.args(["--compatibility", "manylinux_2_28"]);
            maturin.env("ZEMOCK_SYSROOT", std::path::absolute(sysroot)?);
            maturin.env(
                "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER",
                root.join("packaging/sysroot-gcc"),
            );
        }
        run(&mut maturin)?;
        Ok(fs::read_dir(dist)?.next().context("maturin has written no wheel")??.path())
    }
}

fn archive(root: &Path, built: &Path, dist: &Path) -> Result<PathBuf> {
    let name = format!("zemock-{VERSION}-x86_64-linux");
    let tree = dist.join(&name);
    let place = |file: &str| -> Result<PathBuf> {
        let path = tree.join(file);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(path)
    };
    let zemock = built.join("zemock");
    fs::copy(&zemock, place("bin/zemock")?)?;
    // Not in `lib`, where ldconfig would take it for the real loader.
    fs::copy(built.join("deps/libzemock.so"), place("lib/zemock/libzemock.so")?)?;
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
    tar.current_dir(dist).args(["--sort=name", "--owner=0", "--group=0", "--mode=go=rX", "-czf"]);
    run(tar.arg(&archive).arg(name))?;
    fs::remove_dir_all(tree)?;
    Ok(archive)
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(output.stdout)
}
