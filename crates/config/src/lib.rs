//! The options of a run, which the command and the library read by the same rules.
//!
//! Every option is a `ZEMOCK_*` environment variable, because that is all that reaches a library
//! inside another program. A process takes one snapshot of them, as [`Variables`]. The command lays
//! its own options over that, and [`Config::parse`] turns the result into typed values.
//!
//! To add a variable, list it in `variable.rs`, give it a field in `config.rs`, and describe it in
//! docs/command.md.

#![forbid(unsafe_code)]

mod config;
mod recovery;
mod variable;
mod variables;

use std::ffi::CStr;
use std::path::PathBuf;

pub use config::{Config, InheritedOutput, Native};
pub use recovery::{recover_variables, save_variables};
pub use variable::{Choice, Variable};
pub use variables::{Error, Variables};

/// SYCL's variable for its memory pool, which `--check` sets to [`NO_POOLING`].
pub const SYCL_POOL_VARIABLE: &CStr = c"UR_L0_USM_ALLOCATOR";

/// SYCL's pool would put small allocations side by side in one of ours, and hide their ends. This
/// value leaves it nothing to pool; removing the pool would break `async_malloc`.
pub const NO_POOLING: &CStr = c"1;0;0";

/// Where launchers put a process's rank. Slurm's comes last: `mpiexec` in a Slurm job inherits it.
const RANK_VARIABLES: [&str; 5] =
    ["PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID", "SLURM_PROCID"];

/// The number that a launcher has given this process.
pub fn rank() -> Option<usize> {
    RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// The folder that a standard variable such as `HOME` names. A relative path counts as none.
pub fn folder_named_by(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// zemock's folder in the user's cache. It may not exist.
pub fn cache_folder() -> Option<PathBuf> {
    let in_home = || Some(folder_named_by("HOME")?.join(".cache"));
    Some(folder_named_by("XDG_CACHE_HOME").or_else(in_home)?.join("zemock"))
}
