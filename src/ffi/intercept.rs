//! Lets a call be kept for later, as a graph does, before its body sees it.

use once_cell::sync::OnceCell;
use zemock_check::Argument;
use zemock_runtime::Result;

/// Gets a function's name and arguments, and says whether it has dealt with the call.
pub type Interceptor = unsafe fn(&str, &[Argument]) -> Result<bool>;

/// Empty until the application first has a use for it, so that others pay for one load.
pub static INTERCEPTOR: OnceCell<Interceptor> = OnceCell::new();

#[inline]
pub(super) fn takes(
    function: &str,
    arguments: &impl Fn(&mut dyn FnMut(&[Argument])),
) -> Result<bool> {
    let Some(interceptor) = INTERCEPTOR.get() else { return Ok(false) };
    let mut is_taken = Ok(false);
    // SAFETY: they are the arguments of that function, which its caller vouches for.
    arguments(&mut |all| is_taken = unsafe { interceptor(function, all) });
    is_taken
}
