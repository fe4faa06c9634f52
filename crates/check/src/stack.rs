//! Where the application was. Addresses are cheap to take, and are named only for a finding.

use std::ffi::c_void;
use std::sync::Arc;

use zemock_os::LoadedFile;
use zemock_report::demangle;

const MAX_FRAMES: usize = 48;
const SHOWN_FRAMES: usize = 3;
/// Frames in these files and namespaces are not the user's to mend.
const RUNTIME_FILES: &[&str] =
    &["libsycl", "libur_", "libumf", "libze_", "libc.so", "libstdc++", "ld-linux"];
const RUNTIME_NAMES: &[&str] = &["sycl::", "std::", "_start"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stack(Arc<[usize]>);

/// Return addresses, taken without allocating, as a signal handler must.
#[derive(Clone, Copy)]
pub struct Frames {
    addresses: [usize; MAX_FRAMES],
    count: usize,
}

impl Frames {
    pub fn here() -> Self {
        let mut frames = Self { addresses: [0; _], count: 0 };
        // SAFETY: the system's unwinder needs no lock. The crate's would be held across a fault.
        unsafe {
            backtrace::trace_unsynchronized(|frame| {
                frames.addresses[frames.count] = frame.ip().addr();
                frames.count += 1;
                frames.count < MAX_FRAMES
            })
        };
        frames
    }
}

impl From<Frames> for Stack {
    fn from(Frames { addresses, count }: Frames) -> Self {
        Self(addresses[..count].into())
    }
}

impl Stack {
    pub fn here() -> Self {
        Frames::here().into()
    }

    /// The frame that goes on at `next` was interrupted for `instruction`, and is not waiting for a call.
    pub fn interrupted_at(&self, instruction: usize, next: usize) -> Self {
        let frames = self.frames().skip_while(|&address| address != next).skip(1);
        Self([instruction + 1].into_iter().chain(frames).collect())
    }

    fn frames(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }

    /// The frames that are neither zemock's nor in files whose names start so, innermost first.
    fn frames_outside(&self, files: &[&str]) -> impl Iterator<Item = (usize, LoadedFile)> {
        let own = LoadedFile::containing(Self::here as fn() -> Self as usize).map(|file| file.base);
        let is_wanted = move |file: &LoadedFile| {
            Some(file.base) != own && !files.iter().any(|it| file.name.starts_with(it))
        };
        self.frames()
            .filter_map(move |it| Some((it, LoadedFile::containing(it).filter(is_wanted)?)))
    }

    fn client_frames(&self) -> impl Iterator<Item = (usize, LoadedFile)> {
        self.frames_outside(RUNTIME_FILES)
    }

    /// The file that called Level Zero itself.
    pub fn direct_caller(&self) -> Option<LoadedFile> {
        self.frames_outside(&["libze_"]).next().map(|(_, file)| file)
    }

    /// Whether that is an adapter of SYCL's runtime.
    pub fn is_from_sycl(&self) -> bool {
        self.direct_caller().is_some_and(|file| file.name.starts_with("libur_"))
    }

    /// The name of the file whose code made the call, directly or through a runtime.
    pub fn caller(&self) -> Option<String> {
        self.client_frames().next().map(|(_, file)| file.name)
    }

    /// Whether the call comes from within the function with this symbol.
    pub fn is_within(&self, function: &str) -> bool {
        let mut is_found = false;
        for address in self.frames() {
            backtrace::resolve(address as *mut c_void, |symbol| {
                is_found |=
                    symbol.name().is_some_and(|name| name.as_bytes() == function.as_bytes());
            });
        }
        is_found
    }

    /// The application's innermost frames.
    pub fn describe(&self) -> Vec<String> {
        let names = |(address, LoadedFile { name, base, .. })| {
            name_frames(address, format!("{name}+{:#x}", address - base))
        };
        self.client_frames().flat_map(names).take(SHOWN_FRAMES).collect()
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
