//! Turns a case's settings into a process: its program, its files and its way to the library.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;
use zemock_testkit::{Missing, Result, hardware, oneapi, program, system_loader};

use crate::{CACHE, library, source, valgrind};

/// With a RUNPATH, so that a case can show that it is still followed.
const C_FLAGS: &[&str] =
    &["-Wall", "-Wextra", "-Werror", "-pthread", "-ldl", "-Wl,--enable-new-dtags,-rpath,plugins"];
const PASSED_ON: &[&str] = &["ZEMOCK_TEST_SEED", "ZEMOCK_TEST_LENGTH"];

/// A command that has nothing else of this process's environment.
pub fn bare(program: &Path) -> Command {
    let passed_on = PASSED_ON.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(program);
    command.env_clear().envs(passed_on);
    command
}

fn each(settings: &str) -> impl Iterator<Item = (&str, &str)> {
    settings.split_whitespace().map(|it| it.split_once('=').expect("a setting is NAME=value"))
}

/// Builds a program as plain SYCL, unless the settings choose one of its lines `// build NAME: FLAGS`.
fn dpcpp(file: &Path, settings: &str) -> Result<PathBuf> {
    let Some((_, name)) = each(settings).find(|&(key, _)| key == "build") else {
        return CACHE.sycl(&["-O1"], file);
    };
    let (text, start) = (std::fs::read_to_string(file), format!("// build {name}: "));
    let text = text.expect("the program is text");
    let flags = text.lines().find_map(|line| line.strip_prefix(&start)).expect("the build exists");
    let flags: Vec<_> = flags.split(' ').map(|flag| flag.replace('+', " ")).collect();
    CACHE.dpcpp(&flags.iter().map(String::as_str).collect::<Vec<_>>(), file)
}

/// It needs an ICD loader, and the compiler that the library runs.
fn opencl_client(file: &Path) -> Result<PathBuf> {
    program(&["clang-15"]).and(program(&["llvm-spirv-15"]))?;
    let client = CACHE.client(&["cc"], &[C_FLAGS, &["-lOpenCL"]].concat(), file);
    client.map_err(|_| Missing("libze-dev, ocl-icd-opencl-dev and cc".into()))
}

pub struct Launch {
    command: Command,
    /// The working folder, which starts empty.
    folder: TempDir,
}

impl Launch {
    pub fn new(file: &Path, settings: &str) -> Result<Self> {
        let is_sycl = file.starts_with(source("sycl"));
        let client = match is_sycl {
            true => dpcpp(file, settings)?,
            false if file.ends_with("opencl.c") => opencl_client(file)?,
            false => CACHE.client(&["cc"], C_FLAGS, file)?,
        };
        let command = match valgrind::is_wanted() && !is_sycl {
            true => valgrind::command(&client)?,
            false => bare(&client),
        };
        let folder = TempDir::new().expect("a temporary folder");
        let mut launch = Self { command, folder };
        launch.command.current_dir(&launch.folder).env("LIBRARY", library());
        if is_sycl {
            launch.command.env("LD_LIBRARY_PATH", oneapi("lib")?);
            launch.command.env("ONEAPI_DEVICE_SELECTOR", "level_zero:*");
        }
        let mut via = "preload";
        for setting in each(settings) {
            match setting {
                ("build", _) => {}
                ("ocloc", flags) => launch.compile_ahead(flags)?,
                ("via", way) => via = way,
                ("on", preset) => _ = launch.command.env("ZEMOCK_TOPOLOGY", preset),
                ("with", file) => launch.provide(file)?,
                (name, value) => _ = launch.command.env(name, value),
            }
        }
        launch.load(via)?;
        launch.command.envs(hardware().into_iter().flatten());
        Ok(launch)
    }

    /// What the case has diverted from standard error to the file `messages`.
    pub fn diverted(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("messages")).unwrap_or_default()
    }

    pub fn run(&mut self, case: &str) -> Output {
        self.command.arg(case).output().expect("the client starts")
    }

    /// Builds a file of `inputs/` into the working folder.
    fn provide(&self, file: &str) -> Result<()> {
        let input = source("inputs").join(file);
        let Some(name) = file.strip_suffix(".c") else {
            let flags: &[_] = if file.ends_with(".cl") { &["-O1"] } else { &[] };
            self.link(CACHE.spirv(flags, &input)?, Path::new(file).with_extension("spv"));
            return Ok(());
        };
        let plugin = CACHE.build(&program(&["cc"])?, &["-shared", "-fPIC"], &input, "so");
        std::fs::create_dir_all(self.folder.path().join("plugins")).expect("a writable folder");
        self.link(plugin, format!("plugins/{name}.so"));
        Ok(())
    }

    /// Compiles the one module of the working folder into `module.bin`.
    fn compile_ahead(&self, flags: &str) -> Result<()> {
        let mut files = self.folder.path().read_dir().expect("a readable folder").flatten();
        let module = files.next().expect("with= comes first").path().canonicalize();
        let flags: Vec<_> = flags.split('+').collect();
        self.link(CACHE.zebin(&flags, &module.expect("the module exists"))?, "module.bin");
        Ok(())
    }

    fn load(&mut self, via: &str) -> Result<()> {
        let as_driver = ("ZE_ENABLE_ALT_DRIVERS", library());
        let (loader, variables) = match via {
            "preload" => (library(), vec![("LD_PRELOAD", library())]),
            "loader" => {
                self.link(library(), "libze_loader.so.1");
                (library(), vec![("LD_LIBRARY_PATH", self.folder.path().to_owned())])
            }
            "system-driver" => (system_loader()?, vec![as_driver]),
            "current-driver" => (
                oneapi("lib/libze_loader.so.1")?,
                vec![as_driver, ("LD_LIBRARY_PATH", oneapi("lib")?)],
            ),
            _ => unreachable!("via={via} is not a way to load the library"),
        };
        self.command.envs(variables).env("LOADER", loader);
        self.command.envs(system_loader().ok().map(|path| ("SYSTEM_LOADER", path)));
        Ok(())
    }

    fn link(&self, target: PathBuf, name: impl AsRef<Path>) {
        symlink(target, self.folder.path().join(name)).expect("a writable folder");
    }
}
