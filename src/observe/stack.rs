//! Where the application was. Addresses are cheap to take, and are named only for a finding.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

const MAX_FRAMES: usize = 48;
const SHOWN_FRAMES: usize = 3;
const MAX_NAME: usize = 400;
/// Frames in these files and namespaces are not the user's to mend.
const RUNTIME_FILES: &[&str] =
    &["libsycl", "libur_", "libumf", "libze_", "libc.so", "libstdc++", "ld-linux"];
const RUNTIME_NAMES: &[&str] = &["sycl::", "std::", "_start"];

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Stack(Option<Arc<[usize]>>);

impl Stack {
    pub fn here() -> Self {
        let mut frames = Vec::with_capacity(MAX_FRAMES);
        // SAFETY: the system's unwinder needs no lock. The crate's would be held across a fault.
        unsafe {
            backtrace::trace_unsynchronized(|frame| {
                frames.push(frame.ip().addr());
                frames.len() < MAX_FRAMES
            })
        };
        Self(Some(frames.into()))
    }

    pub fn if_checking() -> Self {
        if super::is_checking() { Self::here() } else { Self::default() }
    }

    /// The frame at `instruction` was interrupted there, and is not waiting for a call.
    pub fn interrupted_at(&self, instruction: usize) -> Self {
        let frames = self.frames().skip_while(|&address| address != instruction).skip(1);
        Self(Some([instruction + 1].into_iter().chain(frames).collect()))
    }

    fn frames(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|frames| frames.iter().copied())
    }

    /// The application's innermost frames.
    pub fn describe(&self) -> Vec<String> {
        let own = file_of(Self::here as fn() -> Self as usize).map(|(_, base)| base);
        let names = |address| match file_of(address) {
            Some((file, base))
                if Some(base) != own && !RUNTIME_FILES.iter().any(|it| file.starts_with(it)) =>
            {
                name_frames(address, format!("{file}+{:#x}", address - base))
            }
            _ => Vec::new(),
        };
        self.frames().flat_map(names).take(SHOWN_FRAMES).collect()
    }
}

/// An address may stand for several functions that were inlined into each other.
fn name_frames(address: usize, offset: String) -> Vec<String> {
    let (mut names, mut is_known) = (Vec::new(), false);
    backtrace::resolve(address as *mut c_void, |symbol| {
        let Some(name) = symbol.name().map(|name| demangle(&format!("{name:#}"))) else { return };
        is_known = true;
        let line = symbol.filename().zip(symbol.lineno());
        let place =
            line.map_or(offset.clone(), |(file, line)| format!("{}:{line}", file.display()));
        if !RUNTIME_NAMES.iter().any(|runtime| name.starts_with(runtime)) {
            names.push(format!("{name} ({place})"));
        }
    });
    if is_known { names } else { vec![offset] }
}

/// The name and the start of the loaded file that holds `address`.
pub fn file_of(address: usize) -> Option<(String, usize)> {
    // SAFETY: the structure is plain data, and on success its name is a C string.
    unsafe {
        let mut found = std::mem::zeroed::<libc::Dl_info>();
        (libc::dladdr(address as _, &mut found) != 0 && !found.dli_fname.is_null()).then(|| {
            let path = CStr::from_ptr(found.dli_fname).to_string_lossy();
            (path.rsplit('/').next().unwrap_or_default().to_owned(), found.dli_fbase.addr())
        })
    }
}

/// A C++ name without its parameters. SYCL names a kernel by the type information of its class.
pub fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let plain = symbol.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or(name.into());
    let plain = plain.trim_start_matches("typeinfo name for ").replace("sycl::_V1::", "sycl::");
    match plain.char_indices().nth(MAX_NAME) {
        Some((end, _)) => format!("{}...", &plain[..end]),
        None => plain,
    }
}
