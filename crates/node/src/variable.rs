//! zemock's own variables. The command and the library read them by the same rules.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

/// The values that a `zemock run` gave its program, if the environment has lost them since.
static RECOVERED: OnceLock<Vec<(Variable, OsString)>> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(&'static str);

#[derive(Debug, thiserror::Error)]
#[error("{0} cannot be {1:?}: {2}")]
pub struct BadValue(Variable, String, String);

macro_rules! variables {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        impl Variable {
            $($(#[$doc])* pub const $name: Self = Self(concat!("ZEMOCK_", stringify!($name)));)*
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

variables! {
    TOPOLOGY, NODE, FAULT, CHECK, SUPPRESS, REPORT, SHUFFLE, SUMMARY, TRACE, LOG, HARDWARE, NATIVE,
    DUMP,
    /// The way from a command's children to its node.
    INTERNAL_NODE,
    /// The ways to its outputs.
    INTERNAL_REPORT, INTERNAL_TRACE,
    /// `zemock sweep` wants to know where calls come from.
    INTERNAL_SURVEY,
}

/// The value of a variable that is a switch or a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    Off,
    On,
    Other(OsString),
}

impl From<OsString> for Choice {
    fn from(value: OsString) -> Self {
        match value.to_ascii_lowercase().as_encoded_bytes() {
            b"" | b"0" | b"false" | b"no" | b"off" => Self::Off,
            b"1" | b"true" | b"yes" | b"on" => Self::On,
            _ => Self::Other(value),
        }
    }
}

impl Choice {
    pub fn other(self) -> Option<OsString> {
        if let Self::Other(value) = self { Some(value) } else { None }
    }
}

impl Variable {
    /// One that is empty counts as not set.
    pub fn get(self) -> Option<OsString> {
        let recovered = || Some(RECOVERED.get()?.iter().find(|(name, _)| *name == self)?.1.clone());
        std::env::var_os(self).or_else(recovered).filter(|value| !value.is_empty())
    }

    pub(crate) fn fall_back_on(values: Vec<(Self, OsString)>) {
        RECOVERED.get_or_init(|| values);
    }

    pub fn text(self) -> Option<String> {
        self.get().map(|value| value.to_string_lossy().into_owned())
    }

    pub fn choice(self) -> Choice {
        self.get().map_or(Choice::Off, Choice::from)
    }

    pub fn switch(self) -> Result<Option<bool>, BadValue> {
        self.read(|text| match OsString::from(text).into() {
            Choice::Other(_) => Err("it must be 1 or 0"),
            choice => Ok(choice == Choice::On),
        })
    }

    pub fn parsed<T: FromStr<Err: fmt::Display>>(self) -> Result<Option<T>, BadValue> {
        self.read(str::parse)
    }

    pub fn read<T, E: fmt::Display>(
        self,
        read: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, BadValue> {
        let Some(text) = self.text() else { return Ok(None) };
        let shown = || text.chars().take(200).collect();
        read(text.trim()).map(Some).map_err(|why| BadValue(self, shown(), why.to_string()))
    }
}

impl AsRef<OsStr> for Variable {
    fn as_ref(&self) -> &OsStr {
        self.0.as_ref()
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.0)
    }
}
