//! The list of zemock's environment variables.

use std::ffi::{OsStr, OsString};
use std::fmt;

/// The name of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable(&'static str);

macro_rules! variables {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        impl Variable {
            $($(#[$doc])* pub const $name: Self = Self(concat!("ZEMOCK_", stringify!($name)));)*
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

variables! {
    TOPOLOGY,
    NODE,
    FAULT,
    CHECK,
    SUPPRESS,
    REPORT,
    SHUFFLE,
    SUMMARY,
    PLACEMENT,
    SYSFS,
    TRACE,
    LOG,
    HARDWARE,
    NATIVE,
    DUMP,
    OPENCL_PATH,
    /// Where the descendants of a `zemock run` find its node.
    INTERNAL_NODE,
    /// Where they find its report file.
    INTERNAL_REPORT,
    /// Where they find its trace file.
    INTERNAL_TRACE,
    /// Where they find its tree of `/sys` and `/dev`.
    INTERNAL_SYSFS,
    /// Set by `zemock sweep`, to learn where the program's calls come from.
    INTERNAL_CALL_SITES,
}

impl Variable {
    /// Whether it acts on API calls alone, and so also works when they go to real hardware.
    pub fn acts_on_calls(self) -> bool {
        matches!(
            self,
            Self::FAULT
                | Self::LOG
                | Self::TRACE
                | Self::INTERNAL_TRACE
                | Self::INTERNAL_CALL_SITES
        )
    }

    /// Its present value in the environment, for code that runs before there is a `Config` or needs
    /// no other variable. One that is empty counts as not set.
    pub fn get(self) -> Option<OsString> {
        std::env::var_os(self).filter(|value| !value.is_empty())
    }

    /// As [`Self::get`], for a switch that may also be a setting.
    pub fn choice(self) -> Choice {
        self.get().map_or(Choice::Off, Choice::from)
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
