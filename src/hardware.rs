//! The seam for real hardware. A run that asks for a card must never pass on the mock.

use crate::error::Result;

/// Fails if the environment asks for real hardware.
pub fn refuse_if_requested() -> Result<()> {
    let requested =
        std::env::var_os("ZEMOCK_HARDWARE").is_some_and(|on| !on.is_empty() && on != "0");
    let reason = if cfg!(feature = "hardware") {
        "this version cannot forward calls to a real driver"
    } else {
        "this library was built without the cargo feature `hardware`"
    };
    ensure!(!requested, Uninitialized, "ZEMOCK_HARDWARE is set, but {reason}");
    Ok(())
}

/// Decides, before the mock sees a call, whether the call is the mock's to answer.
#[cfg(feature = "hardware")]
pub fn intercept() -> Result<()> {
    static VERDICT: once_cell::sync::Lazy<Result<()>> =
        once_cell::sync::Lazy::new(refuse_if_requested);
    VERDICT.clone()
}
