//! Where this library stands in the dynamic linker's search order.
//!
//! `zemock run` preloads a stub that has the library's exports, and that opens the library at the
//! first call. It is then the stub that clients bind to, and the stub's place that says which
//! definition of a name comes next.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use crate::LoadedFile;
use crate::imports::visit_files;

/// The stub's own `dlsym(RTLD_NEXT, name)`.
pub type FindNext = unsafe extern "C" fn(name: *const c_char) -> *mut c_void;

static STUB: OnceLock<FindNext> = OnceLock::new();

pub fn set_stub(find_next: FindNext) {
    let _ = STUB.set(find_next);
}

/// What a client would get for a name if zemock did not define it, or null.
pub fn next(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string, and the stub is never unloaded.
    unsafe {
        match STUB.get() {
            Some(find_next) => find_next(name.as_ptr()),
            None => libc::dlsym(libc::RTLD_NEXT, name.as_ptr()),
        }
    }
}

/// An address in this library, and one in its stub if it has one.
pub fn own_addresses() -> impl Iterator<Item = usize> {
    [(&raw const STUB).addr()].into_iter().chain(STUB.get().map(|&function| function as usize))
}

/// Whether an address is in this library or its stub.
pub fn is_own(address: usize) -> bool {
    let base_of = |address| LoadedFile::containing(address).map(|file| file.base);
    own_addresses().any(|own| base_of(own) == base_of(address))
}

/// Stands in for a function after the fact, in the loaded files whose names start with `clients`.
/// A library that was not preloaded has no other way to come before the C library.
///
/// # Safety
/// The replacement takes and gives what the original does.
pub unsafe fn redirect(clients: &str, function: &CStr, original: usize, replacement: usize) {
    visit_files(|file| {
        if file.name().starts_with(clients.as_bytes()) {
            for import in file.imports().filter(|import| import.name == function) {
                // SAFETY: the caller's contract, and this library is never unloaded.
                unsafe { import.redirect(original, replacement) };
            }
        }
        true
    });
}
