//! The environment variables that load the library into a program, for `zemock run` and `zemock env`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::Result;
use zemock_config::{NO_POOLING, SYCL_POOL_VARIABLE};

use crate::library::{self, Embedded};

pub const SYCL_SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";

/// A variable that is empty counts as not set.
pub fn get(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Each builds on its present value, and applying them twice changes nothing.
pub fn for_library(library: &Embedded) -> Result<[(&'static str, OsString); 2]> {
    let present = |name| std::env::var_os(name).unwrap_or_default();
    let sanitizer_options = sanitizer_options(present("ASAN_OPTIONS").as_bytes());
    Ok([
        ("LD_PRELOAD", preload(&present("LD_PRELOAD"), &library::install(library)?)),
        ("ASAN_OPTIONS", OsString::from_vec(sanitizer_options)),
    ])
}

/// What MPI libraries need on a virtual node, unless the user has chosen otherwise.
pub fn for_mpi() -> impl Iterator<Item = (&'static str, &'static str)> {
    [
        // By default MPICH shares memory through ioctls on a render node.
        ("MPIR_CVAR_CH4_IPC_ZE_SHAREABLE_HANDLE", "pidfd"),
        // This algorithm of Intel MPI crashes unless its launcher has pinned the ranks to GPUs. That
        // happens only on an Intel CPU, and only if the launcher is under the run too.
        ("I_MPI_OFFLOAD_ALLREDUCE_KERNEL_MDFI_AWARE", "0"),
    ]
    .into_iter()
    .filter(|(name, _)| get(name).is_none())
}

/// Keeps SYCL from a real GPU, and from falling back to the CPU unnoticed, unless the user has chosen.
pub fn for_sycl() -> Option<(&'static str, &'static str)> {
    // The runtime refuses to start if its older variable is set as well.
    let has_chosen = [SYCL_SELECTOR, "SYCL_DEVICE_FILTER"].into_iter().any(|it| get(it).is_some());
    (!has_chosen).then_some((SYCL_SELECTOR, "level_zero:*"))
}

/// What the checks need of SYCL, unless the user has chosen otherwise.
pub fn for_checks() -> Result<(&'static str, OsString)> {
    let pool = SYCL_POOL_VARIABLE.to_str()?;
    Ok((pool, get(pool).unwrap_or(NO_POOLING.to_str()?.into())))
}

/// The user's libraries stay in front, where a sanitizer or a tracer must be. Another zemock there would win,
/// so it goes, and with it the tree of an enclosing run.
fn preload(present: &OsStr, library: &Path) -> OsString {
    let kept = library::preloads(present).filter(|entry| !library::is_ours(entry));
    Vec::from_iter(kept.chain([library]).map(Path::as_os_str)).join(":".as_ref())
}

/// A shared AddressSanitizer runtime refuses to start behind any preload, lest that replace malloc. Ours does not.
fn sanitizer_options(present: &[u8]) -> Vec<u8> {
    const OPTION: &[u8] = b"verify_asan_link_order=0";
    match present {
        [] => OPTION.to_vec(),
        _ if present.starts_with(OPTION) => present.to_vec(),
        // The last mention counts, so the user's own choice stands.
        _ => [OPTION, present].join(&b':'),
    }
}
