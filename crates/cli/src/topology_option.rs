//! The option `--topology`, and loading the topology that it names.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result};
use zemock_config::Variable;
use zemock_topology::{DEFAULT_PRESET, Description, Preset, Topology};

#[derive(clap::Args, Clone, Default)]
pub struct TopologyOption {
    /// A preset or a TOML file [default: $ZEMOCK_TOPOLOGY, or else max1550]
    #[arg(short, long, value_name = "T")]
    pub topology: Option<OsString>,
}

impl TopologyOption {
    /// The value of the option, or else of its variable.
    pub fn given(&self) -> Option<OsString> {
        self.topology.clone().or_else(|| Variable::TOPOLOGY.get())
    }

    pub fn name(&self) -> OsString {
        self.given().unwrap_or_else(|| DEFAULT_PRESET.into())
    }

    pub fn load(&self) -> Result<Topology> {
        parse(&Description::read(&self.name())?)
    }
}

pub fn parse(description: &Description) -> Result<Topology> {
    Ok(description.parse(zemock_exec::builtin::names())?)
}

/// A valid topology that child processes can load too.
pub struct SharedTopology {
    /// A preset's name or an absolute path, which means the same in any working directory.
    pub name: OsString,
    pub description: Description,
    pub topology: Topology,
}

impl SharedTopology {
    pub fn load(given: &OsStr) -> Result<Self> {
        let description = Description::read(given)?;
        let topology = parse(&description)?;
        if let Ok(preset) = Preset::named(&given.to_string_lossy()) {
            return Ok(Self { name: preset.name.into(), description, topology });
        }
        let file = std::fs::canonicalize(given).ok().filter(|path| path.is_file());
        let file = file.with_context(|| {
            let given = given.display();
            format!("{given} is not a regular file, and each process reads the topology anew")
        })?;
        let description = Description { name: file.to_string_lossy().into_owned(), ..description };
        Ok(Self { name: file.into(), description, topology })
    }

    /// From a text that has been read before, such as a running node's.
    pub fn parse(description: Description) -> Result<Self> {
        let topology = parse(&description)?;
        Ok(Self { name: description.name.clone().into(), description, topology })
    }
}
