//! Which topology the user means.

use anyhow::{Context, Result};
use std::ffi::OsString;
use zemock_node::Variable;
use zemock_topology::{DEFAULT_PRESET, Description, Preset, Topology};

#[derive(clap::Args, Clone)]
pub struct Source {
    /// A preset or a TOML file [default: $ZEMOCK_TOPOLOGY, or else max1550]
    #[arg(short, long, value_name = "T")]
    topology: Option<OsString>,
}

pub fn parse(description: &Description) -> Result<Topology> {
    Ok(description.parse(zemock_exec::builtin::names())?)
}

impl Source {
    pub fn is_option(&self) -> bool {
        self.topology.is_some()
    }

    pub fn given(&self) -> Option<OsString> {
        self.topology.clone().or_else(|| Variable::TOPOLOGY.get())
    }

    pub fn name(&self) -> OsString {
        self.given().unwrap_or_else(|| DEFAULT_PRESET.into())
    }

    pub fn load(&self) -> Result<Topology> {
        parse(&Description::read(&self.name())?)
    }

    /// Checks the topology, and names it so that a process in any folder finds the same one.
    pub fn for_children(&self) -> Result<(OsString, Description, Topology)> {
        let given = self.name();
        let description = Description::read(&given)?;
        let topology = parse(&description)?;
        if let Ok(preset) = Preset::named(&given.to_string_lossy()) {
            return Ok((preset.name.into(), description, topology));
        }
        let file = std::fs::canonicalize(&given).ok().filter(|path| path.is_file());
        let file = file.with_context(|| {
            format!(
                "{} is not a regular file, and each process reads the topology anew",
                given.display()
            )
        })?;
        let name = file.to_string_lossy().into_owned();
        Ok((file.into(), Description { name, ..description }, topology))
    }
}
