//! `zemock env`: prints the variables that put a shell, or a Python process, on a virtual node.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use zemock_config::{Config, Variable};
use zemock_topology::FaultRule;

use crate::console::print;
use crate::run_options::checked_variables;
use crate::topology_option::{SharedTopology, TopologyOption};
use crate::{environment, library};

#[derive(clap::Args)]
pub struct Env {
    #[command(flatten)]
    topology: TopologyOption,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Env {
    pub fn run(&self) -> Result<()> {
        let variables = self.variables()?;
        print(if self.json { as_json(&variables)? } else { as_script(&variables)? })
    }

    fn variables(&self) -> Result<Vec<(String, OsString)>> {
        let shared = SharedTopology::load(&self.topology.name())?;
        // The library would refuse them too, but SYCL shows that only as having no device.
        let config = Config::parse(&checked_variables())?;
        FaultRule::parse_all(&config.fault, &shared.topology)?;

        let mut others = Vec::from(environment::for_library(&library::DRIVER)?);
        others.extend(environment::for_sycl().map(|(name, value)| (name, value.into())));
        others.extend(config.check.then(environment::for_checks).transpose()?);
        let others = others.into_iter().map(|(name, value)| (name.to_owned(), value));
        Ok([(Variable::TOPOLOGY.to_string(), shared.name)].into_iter().chain(others).collect())
    }
}

fn as_script(variables: &[(String, OsString)]) -> Result<Vec<u8>> {
    let mut script = Vec::new();
    for (name, value) in variables {
        let value = shlex::bytes::try_quote(value.as_bytes())?;
        script.extend([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    Ok(script)
}

fn as_json(variables: &[(String, OsString)]) -> Result<Vec<u8>> {
    let mut object = serde_json::Map::new();
    for (name, value) in variables {
        let text = value.to_str().with_context(|| format!("{name}={value:?} is not UTF-8"))?;
        object.insert(name.clone(), text.into());
    }
    Ok((serde_json::to_string_pretty(&object)? + "\n").into_bytes())
}
