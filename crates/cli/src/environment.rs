//! The environment variables that load the library into a program, for `zemock run` and `zemock env`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use zemock_config::Variable;

use crate::library;
use crate::topology_option::{SharedTopology, TopologyOption};

/// A variable that is empty counts as not set.
pub fn get(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Each builds on its present value, and applying them twice changes nothing.
pub fn for_library() -> Result<[(&'static str, OsString); 2]> {
    let library = library::install(&library::DRIVER)?;
    let present = |name| std::env::var_os(name).unwrap_or_default().into_vec();
    Ok([
        ("LD_PRELOAD", OsString::from_vec(preload(&present("LD_PRELOAD"), &library))),
        ("ASAN_OPTIONS", OsString::from_vec(sanitizer_options(&present("ASAN_OPTIONS")))),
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

/// Adds the library that redirects paths to a `command` that has the variables of [`for_library`].
pub fn preload_redirection(command: &mut Command) -> Result<()> {
    let library = library::install(&library::REDIRECTION)?;
    let present =
        command.get_envs().find_map(|(name, value)| value.filter(|_| name == "LD_PRELOAD"));
    let mut entries =
        Vec::from_iter(present.unwrap_or_default().as_bytes().split(|&byte| byte == b':'));
    entries.insert(entries.len() - 1, library.as_os_str().as_bytes());
    let value = OsString::from_vec(entries.join(&b':'));
    command.env("LD_PRELOAD", value);
    Ok(())
}

/// The output of `zemock env`.
pub fn for_shell(topology: &TopologyOption) -> Result<Vec<u8>> {
    let topology = SharedTopology::load(&topology.name())?;
    let mut script = export_line(Variable::TOPOLOGY.as_ref(), &topology.name)?;
    for (name, value) in for_library()? {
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
fn preload(present: &[u8], library: &Path) -> Vec<u8> {
    let is_zemock = |entry| {
        let path = Path::new(OsStr::from_bytes(entry));
        [&library::DRIVER, &library::REDIRECTION].iter().any(|it| path.ends_with(it.file_name))
    };
    let kept = present
        .split(|byte| b" :".contains(byte))
        .filter(|&entry| !entry.is_empty() && !is_zemock(entry));
    kept.chain([library.as_os_str().as_bytes()]).collect::<Vec<_>>().join(&b':')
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
