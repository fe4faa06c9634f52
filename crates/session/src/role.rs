//! Whose answers this library gives. A run that asks for a card must never pass on the mock.

use zemock_abi::SONAME;
use zemock_node::{Choice, Variable};
use zemock_os::LoadedFile;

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
        match Variable::HARDWARE.choice() {
            Choice::Off => Self::Mock,
            _ if is_the_loader() => Self::Forwarder,
            _ => Self::Behind,
        }
    }
}

/// The loader's name goes to the first library that has it.
fn is_the_loader() -> bool {
    let base_of = |address: usize| LoadedFile::holding(address).map(|file| file.base);
    // SAFETY: the names are C strings, and nothing is loaded.
    let init = unsafe {
        let first = libc::dlopen(SONAME.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        libc::dlsym(first, c"zeInit".as_ptr())
    };
    base_of(init.addr()) == base_of(is_the_loader as fn() -> bool as usize)
}
