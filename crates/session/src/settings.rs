//! The variables that say what to watch.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use zemock_abi::FUNCTIONS;
use zemock_node::{Choice, OutputPaths, Variable};
use zemock_report::Suppression;
use zemock_runtime::{Result, error};
use zemock_topology::{Preset, glob_matches};

use crate::role::Role;

/// These need nothing of the driver behind the calls.
const FOR_CALLS: [Variable; 3] = [Variable::LOG, Variable::TRACE, Variable::INTERNAL_SURVEY];

pub struct Settings {
    pub checks: bool,
    pub suppressions: Vec<Suppression>,
    /// Whether kernels may move to native code.
    pub compiles: bool,
    /// Where to dump kernels, and perhaps which.
    pub dump: Option<OsString>,
    pub shuffle: Option<u64>,
    /// A pattern for the calls to print.
    pub log: Option<String>,
    /// `zemock sweep` wants to know where calls come from.
    pub lists_call_sites: bool,
    pub summarises: bool,
    pub paths: OutputPaths,
}

impl Settings {
    /// This touches no file.
    pub fn read(role: Role) -> Result<Self> {
        let ours = |variable| match role {
            Role::Mock => Some(variable),
            _ => (FOR_CALLS.contains(&variable) == (role == Role::Forwarder)).then_some(variable),
        };
        let switch = |variable| ours(variable).map_or(Ok(None), Variable::switch);
        let path = |variable| ours(variable)?.get().map(PathBuf::from);
        let rules = ours(Variable::SUPPRESS).and_then(Variable::text).unwrap_or_default();
        let topology =
            Variable::TOPOLOGY.get().filter(|name| Preset::named(&name.to_string_lossy()).is_err());
        let inputs: Vec<_> =
            topology.iter().map(|file| (Path::new(file), "the topology")).collect();
        Ok(Self {
            checks: switch(Variable::CHECK)?.unwrap_or(false),
            suppressions: Suppression::parse_all(&rules)
                .map_err(|why| error!(Uninitialized, "{why}"))?,
            compiles: switch(Variable::NATIVE)?.unwrap_or(true),
            dump: ours(Variable::DUMP).and_then(Variable::get),
            shuffle: ours(Variable::SHUFFLE).map_or(Ok(None), Variable::parsed)?,
            log: ours(Variable::LOG).map_or(Ok(None), |log| log.read(pattern))?.flatten(),
            lists_call_sites: switch(Variable::INTERNAL_SURVEY)?.unwrap_or(false),
            summarises: switch(Variable::SUMMARY)?.unwrap_or(false),
            paths: OutputPaths::new(path(Variable::REPORT), path(Variable::TRACE), &inputs)
                .map_err(|why| error!(Uninitialized, "{why}"))?,
        })
    }
}

/// A log that stayed empty would pass for a program that makes no such call.
fn pattern(text: &str) -> std::result::Result<Option<String>, &'static str> {
    match OsString::from(text).into() {
        Choice::Off => Ok(None),
        Choice::On => Ok(Some("*".into())),
        _ if FUNCTIONS.iter().any(|name| glob_matches(text, name)) => Ok(Some(text.into())),
        _ => Err("it matches no function"),
    }
}
