//! A snapshot of the variables as text, and the rules for reading each kind of value.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::str::FromStr;

use zemock_node::NodeName;
use zemock_os::InheritedFile;

use crate::variable::{Choice, Variable};

/// How much of a bad value an error repeats.
const MAX_SHOWN: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{variable} cannot be {value:?}: {reason}")]
    BadValue { variable: Variable, value: String, reason: String },
    #[error("{0}")]
    BadSuppression(String),
}

/// The variables that are set, with their values not yet checked.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<Variable, OsString>);

impl Variables {
    pub fn from_environment() -> Self {
        let with_value = |&variable: &Variable| Some((variable, variable.get()?));
        Self(Variable::ALL.iter().filter_map(with_value).collect())
    }

    pub fn get(&self, variable: Variable) -> Option<&OsStr> {
        self.0.get(&variable).map(OsString::as_os_str)
    }

    pub fn set(&mut self, variable: Variable, value: OsString) {
        self.0.insert(variable, value);
    }

    /// Keeps only the variables that the caller acts on, so that a bad value in another is no error.
    pub fn filter(mut self, is_wanted: impl Fn(Variable) -> bool) -> Self {
        self.0.retain(|&variable, _| is_wanted(variable));
        self
    }

    /// Where to find the node of the `zemock run` that this process descends from.
    pub fn run_node(&self) -> Option<InheritedFile> {
        InheritedFile::parse(&self.text(Variable::INTERNAL_NODE)?)
    }

    pub fn node_name(&self) -> Result<Option<NodeName>, Error> {
        self.parse(Variable::NODE)
    }

    pub(crate) fn text(&self, variable: Variable) -> Option<String> {
        self.get(variable).map(|value| value.to_string_lossy().into_owned())
    }

    pub(crate) fn switch(&self, variable: Variable) -> Result<Option<bool>, Error> {
        self.parse_with(variable, |text| match OsString::from(text).into() {
            Choice::Other(_) => Err("it must be 1 or 0"),
            choice => Ok(choice == Choice::On),
        })
    }

    pub(crate) fn parse<T: FromStr<Err: Display>>(
        &self,
        variable: Variable,
    ) -> Result<Option<T>, Error> {
        self.parse_with(variable, str::parse)
    }

    pub(crate) fn parse_with<T, E: Display>(
        &self,
        variable: Variable,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        let Some(text) = self.text(variable) else { return Ok(None) };
        parse(text.trim()).map(Some).map_err(|why| Error::BadValue {
            variable,
            value: text.chars().take(MAX_SHOWN).collect(),
            reason: why.to_string(),
        })
    }
}
