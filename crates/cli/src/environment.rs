//! The environment variables that load the library into a program, for `zemock run` and `zemock env`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::Result;
use zemock_config::Variable;

use crate::library::{self, Embedded};
use crate::topology_option::{SharedTopology, TopologyOption};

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

/// The output of `zemock env`.
pub fn for_shell(topology: &TopologyOption) -> Result<Vec<u8>> {
    let topology = SharedTopology::load(&topology.name())?;
    let mut script = export_line(Variable::TOPOLOGY.as_ref(), &topology.name)?;
    for (name, value) in for_library(&library::DRIVER)? {
        script.extend(export_line(name.as_ref(), &value)?);
    }
    Ok(script)
}

fn export_line(name: &OsStr, value: &OsStr) -> Result<Vec<u8>> {
    let value = shlex::bytes::try_quote(value.as_bytes())?;
    Ok([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat())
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
