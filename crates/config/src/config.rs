//! The options of a run as typed, checked values.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use zemock_abi::FUNCTIONS;
use zemock_node::NodeName;
use zemock_os::InheritedFile;
use zemock_report::Suppression;
use zemock_topology::{DEFAULT_PRESET, glob_matches};

use crate::variable::{Choice, Variable};
use crate::variables::{Error, Variables};

/// Each field is the variable of the same name. `ZEMOCK_HARDWARE` has none, because it decides which
/// of the others are read.
pub struct Config {
    /// A preset or the path of a file.
    pub topology: Option<OsString>,
    pub node: Option<NodeName>,
    /// Fault rules as text, since only a topology can say whether they are valid.
    pub fault: String,
    pub check: bool,
    pub suppress: Vec<Suppression>,
    pub report: Option<PathBuf>,
    pub summary: bool,
    pub placement: bool,
    /// Whether `zemock run` shows the cards in `/sys` and `/dev`.
    pub sysfs: bool,
    pub trace: Option<PathBuf>,
    /// The seed for delaying and reordering commands.
    pub shuffle: Option<u64>,
    /// A pattern for the calls to print.
    pub log: Option<String>,
    pub native: Native,
    /// `FOLDER` or `FOLDER:PATTERN`: where to write the stages of compiling kernels, and of which.
    pub dump: Option<OsString>,
    /// The folders to search for the compiler of OpenCL C, in place of `PATH`.
    pub opencl_path: Option<OsString>,
    /// The report file of the `zemock run` that this process descends from.
    pub inherited_report: Option<InheritedOutput>,
    /// Its trace file.
    pub inherited_trace: Option<InheritedOutput>,
    /// Whether to record the first call from each place, for `zemock sweep`.
    pub call_sites: bool,
}

impl Config {
    /// This touches no file.
    pub fn parse(variables: &Variables) -> Result<Self, Error> {
        let path = |variable| variables.get(variable).map(PathBuf::from);
        let inherited = |variable| variables.get(variable).and_then(InheritedOutput::parse);
        let suppressions = variables.text(Variable::SUPPRESS).unwrap_or_default();
        Ok(Self {
            topology: variables.get(Variable::TOPOLOGY).map(OsString::from),
            node: variables.node_name()?,
            fault: variables.text(Variable::FAULT).unwrap_or_default(),
            check: variables.switch(Variable::CHECK)?.unwrap_or(false),
            suppress: Suppression::parse_all(&suppressions).map_err(Error::BadSuppression)?,
            report: path(Variable::REPORT),
            summary: variables.switch(Variable::SUMMARY)?.unwrap_or(false),
            placement: variables.switch(Variable::PLACEMENT)?.unwrap_or(false),
            sysfs: variables.switch(Variable::SYSFS)?.unwrap_or(true),
            trace: path(Variable::TRACE),
            shuffle: variables.parse(Variable::SHUFFLE)?,
            log: variables.parse_with(Variable::LOG, log_pattern)?.flatten(),
            native: variables.parse_with(Variable::NATIVE, native)?.unwrap_or(Native::Best),
            dump: variables.get(Variable::DUMP).map(OsString::from),
            opencl_path: variables.get(Variable::OPENCL_PATH).map(OsString::from),
            inherited_report: inherited(Variable::INTERNAL_REPORT),
            inherited_trace: inherited(Variable::INTERNAL_TRACE),
            call_sites: variables.switch(Variable::INTERNAL_CALL_SITES)?.unwrap_or(false),
        })
    }

    pub fn topology_or_default(&self) -> &OsStr {
        self.topology.as_deref().unwrap_or(DEFAULT_PRESET.as_ref())
    }
}

/// Whether kernels may be compiled to native code, and the widest vectors that they may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Native {
    Off,
    Best,
    Avx2,
    Avx512,
}

fn native(text: &str) -> Result<Native, &'static str> {
    match OsString::from(text).into() {
        Choice::Off => Ok(Native::Off),
        Choice::On => Ok(Native::Best),
        _ if text.eq_ignore_ascii_case("avx2") => Ok(Native::Avx2),
        _ if text.eq_ignore_ascii_case("avx512") => Ok(Native::Avx512),
        _ => Err("it must be 1, 0, avx2 or avx512"),
    }
}

/// A pattern must match something, since an empty log would pass for a program that makes no such call.
fn log_pattern(text: &str) -> Result<Option<String>, &'static str> {
    match OsString::from(text).into() {
        Choice::Off => Ok(None),
        Choice::On => Ok(Some("*".into())),
        _ if FUNCTIONS.iter().any(|name| glob_matches(text, name)) => Ok(Some(text.into())),
        _ => Err("it matches no function"),
    }
}

/// An output file that a `zemock run` has opened for its descendants.
pub struct InheritedOutput {
    pub file: InheritedFile,
    /// The path that it was opened by. In a descendant, that may lead to another file or to none.
    pub path: PathBuf,
}

impl InheritedOutput {
    /// The value for its variable.
    pub fn to_os_string(&self) -> OsString {
        let mut value = OsString::from(format!("{} ", self.file));
        value.push(&self.path);
        value
    }

    fn parse(value: &OsStr) -> Option<Self> {
        let mut parts = value.as_bytes().splitn(2, |&byte| byte == b' ').map(OsStr::from_bytes);
        let file = InheritedFile::parse(parts.next()?.to_str()?)?;
        Some(Self { file, path: parts.next()?.into() })
    }
}
