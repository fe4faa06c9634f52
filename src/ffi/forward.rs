//! Passes calls on to the real loader.
//!
//! That loader's calls to its own exports bind to ours, so they come here too, and are passed back
//! unseen. Opening it with `RTLD_DEEPBIND` would avoid that, and break sanitizers and C++ streams.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use once_cell::sync::{Lazy, OnceCell};
use zemock_abi::{ZE_RESULT_SUCCESS, ze_result_t};
use zemock_config::Variable;
use zemock_hardware::Loader;

use super::outcome::Outcome;
use super::state;
use super::watch::INIT_CALLS;
use zemock_runtime::message::say;
use zemock_runtime::{Error, Result};
use zemock_session::Role;

type Found = std::result::Result<Loader, zemock_hardware::Error>;

static LOADER: Lazy<Option<Found>> = Lazy::new(|| {
    let named = || Variable::HARDWARE.choice().other();
    (Role::find() == Role::Forwarder).then(|| Loader::find(named().as_deref()))
});

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread's call comes from the real loader, and not from the application.
#[inline]
pub fn is_inside() -> bool {
    IS_INSIDE.get()
}

/// An export's namesake in the real loader.
pub struct RealFunction(AtomicPtr<c_void>);

struct Inside(bool);

impl Drop for Inside {
    fn drop(&mut self) {
        IS_INSIDE.set(self.0);
    }
}

impl RealFunction {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// Hands `call` its address. None if the call is the mock's.
    #[inline]
    pub fn call<R: Outcome>(
        &self,
        name: &str,
        call: impl FnOnce(*mut c_void) -> R,
    ) -> Result<Option<R>> {
        let Some(loader) = &*LOADER else { return Ok(None) };
        let loader = loader.as_ref().map_err(refusal)?;
        let inside = Inside(IS_INSIDE.replace(true));
        let outcome = call(self.address(loader, name, inside.0)?);
        if !inside.0 && INIT_CALLS.contains(&name) {
            outcome.code().into_iter().for_each(|code| note_init(loader, code));
        }
        Ok(Some(outcome))
    }

    fn address(&self, loader: &Loader, name: &str, is_nested: bool) -> Result<*mut c_void> {
        static VERIFIED: OnceCell<Result<()>> = OnceCell::new();
        if !is_nested {
            VERIFIED.get_or_init(|| loader.verify().map_err(|why| refusal(&why))).clone()?;
            if INIT_CALLS.contains(&name) {
                state::start()?;
            }
        }
        if self.0.load(Relaxed).is_null() {
            // Clients ask for every table that they know of, and an older loader has fewer.
            let lacking = |why| Error {
                is_quiet: name.ends_with("ProcAddrTable"),
                ..error!(UnsupportedFeature, "{why}")
            };
            let address = loader.symbol(name).map_err(lacking)?;
            self.0.store(address, Relaxed);
        }
        Ok(self.0.load(Relaxed))
    }
}

fn refusal(why: &zemock_hardware::Error) -> Error {
    error!(Uninitialized, "ZEMOCK_HARDWARE is set, but {why}")
}

/// Only the first verdict counts: a program that has its GPU may well ask for an NPU that is not there.
fn note_init(loader: &Loader, result: ze_result_t) {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    let is_first = !HAS_SPOKEN.swap(true, Relaxed);
    match state::session() {
        Some(session) if result == ZE_RESULT_SUCCESS => session.record_init(),
        _ if is_first => say(loader.no_driver_error(result)),
        _ => {}
    }
}
