//! Which topology the user means.

use anyhow::{Context, Result};
use std::ffi::OsString;
use zemock_topology::{DEFAULT_PRESET, Preset, Topology};

pub const VARIABLE: &str = "ZEMOCK_TOPOLOGY";

#[derive(clap::Args)]
pub struct Source {
    /// A preset or a TOML file [default: $ZEMOCK_TOPOLOGY, or else max1550]
    #[arg(short, long, value_name = "T")]
    topology: Option<OsString>,
}

impl Source {
    pub fn name(&self) -> OsString {
        let inherited = || std::env::var_os(VARIABLE).filter(|name| !name.is_empty());
        self.topology.clone().or_else(inherited).unwrap_or_else(|| DEFAULT_PRESET.into())
    }

    pub fn load(&self) -> Result<Topology> {
        let builtins: Vec<_> = zemock_engine::builtin::names().collect();
        Ok(Topology::load(&self.name(), &builtins.iter().map(String::as_str).collect::<Vec<_>>())?)
    }

    /// Checks the topology, and names it so that a process in any folder finds the same one.
    pub fn for_children(&self) -> Result<OsString> {
        self.load()?;
        let name = self.name();
        if let Ok(preset) = Preset::named(&name.to_string_lossy()) {
            return Ok(preset.name.into());
        }
        let file = std::fs::canonicalize(&name).ok().filter(|path| path.is_file());
        let unfit = || {
            format!(
                "{} is not a regular file, and each process reads the topology anew",
                name.display()
            )
        };
        Ok(file.with_context(unfit)?.into())
    }
}
