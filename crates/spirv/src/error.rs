//! Why a module or a kernel cannot be built.

use zemock_ir::TooLarge;

/// Why a module cannot be built. It displays as the build log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    #[error("invalid SPIR-V: {0}")]
    Invalid(String),
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("the device does not support {0}")]
    Target(String),
    #[error("{what} exceeds the limit of {limit}")]
    Limit { what: &'static str, limit: u64 },
    #[error("unresolved external symbol {}", .0.join(", "))]
    Unresolved(Vec<String>),
}

/// Why one kernel of a program cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KernelError {
    #[error("the module has no kernel named {0}")]
    UnknownName(String),
    /// Dynamic linking may yet supply it.
    #[error("unresolved external symbol {}", .0.join(", "))]
    Unresolved(Vec<String>),
    #[error("the kernel needs {size} bytes of local memory, and the device has {limit}")]
    LocalMemory { size: u64, limit: u32 },
    /// An unsupported or malformed instruction, or a limit. Other kernels are not affected.
    #[error(transparent)]
    Build(BuildError),
}

impl From<BuildError> for KernelError {
    fn from(error: BuildError) -> Self {
        match error {
            BuildError::Unresolved(names) => Self::Unresolved(names),
            other => Self::Build(other),
        }
    }
}

impl From<TooLarge> for BuildError {
    fn from(TooLarge { what, limit }: TooLarge) -> Self {
        Self::Limit { what, limit }
    }
}

pub(crate) type Result<T> = std::result::Result<T, BuildError>;

pub(crate) fn invalid<T>(why: impl Into<String>) -> Result<T> {
    Err(BuildError::Invalid(why.into()))
}

pub(crate) fn unsupported<T>(what: impl Into<String>) -> Result<T> {
    Err(BuildError::Unsupported(what.into()))
}

pub(crate) fn check_limit(what: &'static str, amount: u64, limit: u64) -> Result<()> {
    if amount > limit { Err(BuildError::Limit { what, limit }) } else { Ok(()) }
}
