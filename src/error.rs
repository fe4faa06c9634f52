//! Why a call failed: a kind, which becomes the result code, and a sentence with the facts.

use std::borrow::Cow;

use zemock_engine::Address;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    AddressNotFound,
    BuildFailure,
    DeviceLost,
    /// By a fault rule.
    Injected(zemock_abi::ze_result_t),
    InsufficientPermissions,
    Internal,
    InUse,
    InvalidArgument,
    InvalidEnumeration,
    InvalidFunctionName,
    InvalidGlobalName,
    InvalidGlobalWidth,
    InvalidGroupSize,
    InvalidKernelHandle,
    InvalidKernelName,
    InvalidListType,
    InvalidNativeBinary,
    InvalidSize,
    InvalidSynchronizationObject,
    LinkFailure,
    NotReady,
    NullHandle,
    NullPointer,
    OutOfDeviceMemory,
    OutOfHostMemory,
    OverlappingRegions,
    Uninitialized,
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
    pub kind: Kind,
    pub text: Cow<'static, str>,
    /// A correct program can meet this error, so it is described on request but never printed.
    pub quiet: bool,
    pub suspect: Option<Suspect>,
}

/// What the checks can make of an error.
#[derive(Clone, Copy, Debug)]
pub enum Suspect {
    Handle,
    /// Bytes from here cannot be used.
    Access(Address),
    /// This is no allocation, perhaps because it has been freed.
    Gone(Address),
    Peer(Address),
}

impl Error {
    pub const NOT_READY: Self =
        Self { kind: Kind::NotReady, text: Cow::Borrowed("not ready"), quiet: true, suspect: None };

    pub fn about(self, suspect: Suspect) -> Self {
        Self { suspect: Some(suspect), ..self }
    }

    pub fn quietly(self) -> Self {
        Self { quiet: true, ..self }
    }
}

macro_rules! error {
    ($kind:ident, $($text:tt)+) => {
        $crate::error::Error {
            kind: $crate::error::Kind::$kind,
            text: format!($($text)+).into(),
            quiet: false,
            suspect: None,
        }
    };
}

macro_rules! ensure {
    ($condition:expr, about $suspect:expr, $($error:tt)+) => {
        if !$condition {
            return Err(error!($($error)+).about($suspect));
        }
    };
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err(error!($($error)+));
        }
    };
}

impl From<zemock_node::BadValue> for Error {
    fn from(why: zemock_node::BadValue) -> Self {
        error!(Uninitialized, "{why}")
    }
}
