//! Checks zemock's own variables for bad values and misspelt names.

use zemock_config::{Config, Variable};
use zemock_topology::{FaultRule, Topology};

use crate::hardware_option::HardwareOption;
use crate::run_options::checked_variables;

/// Each value that `zemock run` would refuse.
pub fn problems(topology: &Topology) -> Vec<String> {
    let variables = checked_variables();
    let check = |variable: Variable| -> anyhow::Result<()> {
        let config = Config::parse(&variables.clone().filter(|other| other == variable))?;
        FaultRule::parse_all(&config.fault, topology)?;
        Ok(())
    };
    let of_hardware = HardwareOption::default().choice().err();
    let of_others = Variable::ALL.iter().filter_map(|&variable| check(variable).err());
    of_hardware.into_iter().chain(of_others).map(|why| format!("{why:#}")).collect()
}

/// Scripts have variables of their own with our prefix, so only near misses count.
pub fn misspellings() -> Vec<String> {
    let misspelt = |name: String| {
        let distance = |known: &&Variable| strsim::osa_distance(&known.to_string(), &name);
        let nearest = Variable::ALL.iter().min_by_key(distance).filter(|it| distance(it) == 1)?;
        Some(format!("{name:?} is ignored; did you mean {nearest}?"))
    };
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| name.starts_with("ZEM")).filter_map(misspelt).collect()
}
