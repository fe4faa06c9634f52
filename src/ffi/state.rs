//! The one session of the process. The first init call starts it, and it is never dropped, because
//! applications call us from their destructors.

use once_cell::sync::OnceCell;
use zemock_runtime::{Result, Runtime};
use zemock_session::Session;

static SESSION: OnceCell<Result<Session>> = OnceCell::new();

/// A failure is final, and each init call reports it.
pub fn start() -> Result<&'static Runtime> {
    let session = SESSION.get_or_init(|| {
        super::tracing::start();
        Session::start(cfg!(feature = "hardware"))
    });
    session.as_ref().map(|session| &*session.runtime).map_err(Clone::clone)
}

/// For a call that needs an earlier init call.
pub fn runtime() -> Result<&'static Runtime> {
    // Loaders and libraries ask for drivers to learn whether anyone has called init yet.
    let too_early = || error!(Uninitialized, "no init call has been made").quietly();
    let session = SESSION.get().ok_or_else(too_early)?;
    session.as_ref().map(|session| &*session.runtime).map_err(|why| why.clone().quietly())
}

#[inline]
pub fn session() -> Option<&'static Session> {
    SESSION.get()?.as_ref().ok()
}
