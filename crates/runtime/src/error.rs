//! Why a call failed: a kind, which becomes the result code, and a sentence with the facts.

use std::borrow::Cow;

use zemock_exec::Address;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    AddressNotFound,
    /// No failure, but a code that is the call's answer, such as yes or no.
    Answer(zemock_abi::ze_result_t),
    BuildFailure,
    DependencyUnavailable,
    DeviceLost,
    /// By a fault rule.
    Injected(zemock_abi::ze_result_t),
    InsufficientPermissions,
    Internal,
    InUse,
    InvalidArgument,
    InvalidArgumentIndex,
    InvalidBuildOptions,
    InvalidEnumeration,
    InvalidFunctionName,
    InvalidGlobalName,
    InvalidGlobalWidth,
    InvalidGroupSize,
    InvalidKernelAttribute,
    InvalidKernelHandle,
    InvalidKernelName,
    InvalidListType,
    InvalidNativeBinary,
    InvalidSize,
    InvalidSynchronizationObject,
    LinkFailure,
    NoCompiler,
    NotAvailable,
    NotReady,
    NullHandle,
    NullPointer,
    OutOfDeviceMemory,
    OutOfHostMemory,
    OverlappingRegions,
    Uninitialized,
    /// A refusal for which Intel's driver has no better code.
    Unknown,
    Unlinked,
    UnsupportedAlignment,
    UnsupportedEnumeration,
    UnsupportedFeature,
    UnsupportedImageFormat,
    UnsupportedSize,
    UnsupportedVersion,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    pub kind: ErrorKind,
    pub text: Cow<'static, str>,
    /// A correct program can meet this error, so it is described on request but never printed.
    pub is_quiet: bool,
    pub misuse: Option<Misuse>,
}

/// The kind of mistake behind an error, for a checker that can say more about it.
#[derive(Clone, Copy, Debug)]
pub enum Misuse {
    /// A handle is stale, of another type, or invented.
    BadHandle,
    /// Bytes from here cannot be used.
    BadAccess(Address),
    /// This is no allocation, perhaps because it has been freed.
    NotAllocated(Address),
    NoPeerAccess(Address),
}

impl Error {
    pub const NOT_READY: Self = Self {
        kind: ErrorKind::NotReady,
        text: Cow::Borrowed("not ready"),
        is_quiet: true,
        misuse: None,
    };

    pub fn answer(code: zemock_abi::ze_result_t) -> Self {
        Self { kind: ErrorKind::Answer(code), ..Self::NOT_READY }
    }

    pub fn caused_by(self, misuse: Misuse) -> Self {
        Self { misuse: Some(misuse), ..self }
    }

    /// Says that Intel's driver gives the same error, so the program would fail on a card too.
    pub fn as_on_a_card(self) -> Self {
        Self { text: format!("{}; a card refuses this too", self.text).into(), ..self }
    }

    /// Says where it happened.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self { text: format!("{place}: {}", self.text).into(), ..self }
    }

    pub fn quietly(self) -> Self {
        Self { is_quiet: true, ..self }
    }
}

/// An [`Error`] of a kind, with a formatted text.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($text:tt)+) => {
        $crate::Error {
            kind: $crate::ErrorKind::$kind,
            text: format!($($text)+).into(),
            is_quiet: false,
            misuse: None,
        }
    };
}

/// Returns an [`Error`] unless a condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, caused by $misuse:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error!($($error)+).caused_by($misuse));
        }
    };
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error!($($error)+));
        }
    };
}

/// The same for a rule that Intel's driver has too, with the same result code.
#[macro_export]
macro_rules! card_rule {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error!($($error)+).as_on_a_card());
        }
    };
}
