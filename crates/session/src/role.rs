//! Decides whether this library answers calls itself or forwards them to real hardware. A run that
//! asks for a real card must never pass on the mock.

use zemock_abi::SONAME;
use zemock_config::{Choice, Variable};
use zemock_os::dynamic_linker::Library;
use zemock_os::interposition;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It answers every call from virtual cards.
    Mock,
    /// It stands in for the loader, and `ZEMOCK_HARDWARE` asks for the real one.
    Forwarder,
    /// It is a driver under a real loader, to which another copy of zemock forwards. That copy
    /// traces the calls and applies the fault rules.
    DriverBehindForwarder,
}

impl Role {
    pub fn find() -> Self {
        match Variable::HARDWARE.choice() {
            Choice::Off => Self::Mock,
            _ if is_the_loader() => Self::Forwarder,
            _ => Self::DriverBehindForwarder,
        }
    }

    /// Whether a library in this role acts on a variable.
    pub(crate) fn uses(self, variable: Variable) -> bool {
        match self {
            Self::Mock => true,
            Self::Forwarder => variable.acts_on_calls(),
            Self::DriverBehindForwarder => !variable.acts_on_calls(),
        }
    }
}

/// The loader's name goes to the first library that has it.
fn is_the_loader() -> bool {
    let init = Library::if_loaded(SONAME).and_then(|loader| loader.symbol(c"zeInit"));
    init.is_some_and(|init| interposition::is_own(init.addr()))
}
