//! Whose answers this library gives. A run that asks for a card must never pass on the mock.

use std::ffi::{OsString, c_void};

use zemock_abi::SONAME;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Mock,
    /// It stands in for the loader, and `ZEMOCK_HARDWARE` asks for the real one.
    Forwarder,
    /// It is a driver under a loader that another zemock forwards to. That one sees to the calls.
    Behind,
}

impl Role {
    pub fn find() -> Self {
        match hardware() {
            None => Self::Mock,
            Some(_) if is_the_loader() => Self::Forwarder,
            Some(_) => Self::Behind,
        }
    }
}

/// `1`, or the real loader's path.
pub fn hardware() -> Option<OsString> {
    std::env::var_os("ZEMOCK_HARDWARE").filter(|value| !value.is_empty() && value != "0")
}

/// The loader's name goes to the first library that has it.
fn is_the_loader() -> bool {
    let base_of = |address: *const c_void| {
        // SAFETY: the structure is plain data.
        unsafe {
            let mut found = std::mem::zeroed::<libc::Dl_info>();
            libc::dladdr(address, &mut found);
            found.dli_fbase
        }
    };
    // SAFETY: the names are C strings, and nothing is loaded.
    let init = unsafe {
        let first = libc::dlopen(SONAME.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        libc::dlsym(first, c"zeInit".as_ptr())
    };
    base_of(init) == base_of(is_the_loader as fn() -> bool as _)
}
