//! Opens `libzemock.so`, which lies beside the stub, and finds its functions.

use core::mem::{ManuallyDrop, transmute};
use core::ptr::{null_mut, without_provenance};
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::abi::{Text, bytes_of, c_int, c_void};
use crate::next::{self, LinkMap, Next};
use crate::path::{PathBuffer, last_slash};
use crate::protocol::LIBRARY;
use crate::sys;

pub const RTLD_NEXT: *const c_void = without_provenance(usize::MAX);
const RTLD_NOW: c_int = 2;
const PATH_MAX: usize = 4096;
/// The status of `zemock run` when zemock itself has failed.
const ZEMOCK_FAILED: c_int = 125;

type FindNext = unsafe extern "C" fn(Text) -> *mut c_void;
type CorrectStatus = extern "C" fn(c_int) -> c_int;

/// Threads that race to open the library get the same handle.
static OPENED: AtomicPtr<LinkMap> = AtomicPtr::new(null_mut());
static CORRECT_STATUS: AtomicUsize = AtomicUsize::new(0);

/// The address of one of the library's exports.
pub fn function(name: &[u8]) -> usize {
    export_of(open(), name)
}

fn export_of(library: &LinkMap, name: &[u8]) -> usize {
    library
        .function(name)
        .unwrap_or_else(|| give_up(&[b"it is of another build, and lacks ", name]))
}

#[cold]
pub fn open() -> &'static LinkMap {
    // SAFETY: the library is never unloaded.
    if let Some(library) = unsafe { OPENED.load(Acquire).as_ref() } {
        return library;
    }
    let library = load().unwrap_or_else(|| give_up(&[last_error()]));
    let attach = export_of(library, b"zemock_attach_stub");
    // SAFETY: the library defines it with this type.
    let attach = unsafe { transmute::<usize, extern "C" fn(FindNext) -> CorrectStatus>(attach) };
    CORRECT_STATUS.store(attach(find_next) as usize, Release);
    OPENED.store(core::ptr::from_ref(library).cast_mut(), Release);
    library
}

#[inline(never)]
fn load() -> Option<&'static LinkMap> {
    type Dlopen = unsafe extern "C" fn(Text, c_int) -> Option<&'static LinkMap>;
    // SAFETY: a loaded object keeps its name.
    let own = unsafe { bytes_of(next::this_library()?.name) };
    let folder = own.get(..last_slash(own).map_or(0, |slash| slash + 1))?;
    let path = PathBuffer::<PATH_MAX>::of(&[folder, LIBRARY.as_bytes()])?;
    // Before glibc 2.34, `dlopen` is in libdl. To link that would slow every process on every glibc.
    let dlopen = next::anywhere("dlopen").or_else(|| next::anywhere("__libc_dlopen_mode"))?;
    // SAFETY: both functions have this type, and the library's constructor starts nothing.
    unsafe { transmute::<usize, Dlopen>(dlopen)(path.text(), RTLD_NOW) }
}

fn last_error() -> &'static [u8] {
    type Dlerror = extern "C" fn() -> Text;
    // SAFETY: the function has this type, and gives null or a C string.
    let text =
        next::anywhere("dlerror").map(|it| unsafe { bytes_of(transmute::<usize, Dlerror>(it)()) });
    text.filter(|text| !text.is_empty()).unwrap_or(b"it must be beside the preloaded library")
}

/// Ends the process, as the dynamic linker does when a lazy binding fails. An error code would let
/// SYCL go on with another device, and a test pass that has used no GPU.
fn give_up(why: &[&[u8]]) -> ! {
    let standard_error = ManuallyDrop::new(sys::File(2));
    let start: [&[u8]; 3] = [b"zemock: cannot load ", LIBRARY.as_bytes(), b": "];
    start.iter().chain(why).for_each(|part| standard_error.write(part));
    standard_error.write(b"\n");
    sys::exit(ZEMOCK_FAILED)
}

/// The status to end with, in place of the program's. This is async-signal-safe.
pub fn corrected_status(status: c_int) -> c_int {
    // SAFETY: it is null, or what the library has given us.
    let correct =
        unsafe { transmute::<usize, Option<CorrectStatus>>(CORRECT_STATUS.load(Acquire)) };
    correct.map_or(status, |correct| correct(status))
}

pub fn next_dlsym() -> usize {
    static NEXT: Next = Next::new();
    NEXT.get_anywhere("dlsym").addr()
}

/// The library is outside the global search order, so it asks here what comes after the stub.
unsafe extern "C" fn find_next(name: Text) -> *mut c_void {
    type Dlsym = unsafe extern "C" fn(*const c_void, Text) -> *mut c_void;
    // SAFETY: the function has this type, and the library has brought it in if nothing else had.
    let found = unsafe { transmute::<usize, Dlsym>(next_dlsym())(RTLD_NEXT, name) };
    // A tail call would make the library the caller.
    core::hint::black_box(found)
}
