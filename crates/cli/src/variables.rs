//! The variables that put a process on a virtual node.

use crate::{library, source::Source};
use anyhow::Result;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use zemock_node::Variable;

/// A variable that is empty counts as not set.
pub fn inherited(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Each builds on its present value, and applying them twice changes nothing.
pub fn for_library() -> Result<[(&'static str, OsString); 2]> {
    let library = library::install()?;
    let extended = |name, extend: &dyn Fn(&[u8]) -> Vec<u8>| {
        (name, OsString::from_vec(extend(std::env::var_os(name).unwrap_or_default().as_bytes())))
    };
    Ok([
        extended("LD_PRELOAD", &|present| preload(present, &library)),
        extended("ASAN_OPTIONS", &sanitizer_options),
    ])
}

/// The output of `zemock env`.
pub fn for_shell(source: &Source) -> Result<Vec<u8>> {
    let mut script = Vec::new();
    let topology = (Variable::TOPOLOGY.to_string(), source.for_children()?.0);
    for (name, value) in
        [topology].into_iter().chain(for_library()?.map(|(name, value)| (name.into(), value)))
    {
        let value = shlex::bytes::try_quote(value.as_bytes())?;
        script.extend([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    Ok(script)
}

/// The user's libraries stay in front, where a sanitizer or a tracer must be. Another zemock there would win, so it goes.
fn preload(present: &[u8], library: &Path) -> Vec<u8> {
    let is_zemock = |entry| Path::new(OsStr::from_bytes(entry)).ends_with(library::FILE_NAME);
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
