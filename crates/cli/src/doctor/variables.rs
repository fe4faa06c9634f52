//! Mistakes in zemock's own variables.

use std::process::Command;

use anyhow::Result;
use zemock_node::{Name, Variable};
use zemock_topology::{FaultRule, Topology};

use crate::hardware::Hardware;
use crate::watch::Watch;

/// What `zemock run` would refuse.
pub fn refusals(topology: &Topology) -> Vec<String> {
    let faults = Variable::FAULT.text().unwrap_or_default();
    let verdicts: [Result<()>; 4] = [
        Hardware::default().choice().map(drop),
        Watch::default().pass_checks(&mut Command::new("zemock")).map(drop),
        Variable::NODE.parsed::<Name>().map(drop).map_err(Into::into),
        FaultRule::parse_all(&faults, topology).map(drop).map_err(Into::into),
    ];
    verdicts.into_iter().filter_map(|verdict| Some(format!("{:#}", verdict.err()?))).collect()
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
