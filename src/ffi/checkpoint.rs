//! The one export that the Python package calls. It is no part of the public interface.

use std::ffi::{CString, c_char};
use std::panic::catch_unwind;

use parking_lot::Mutex;
use zemock_os::DefaultFloatMode;
use zemock_session::{Checkpoints, fork};

use super::state;

/// Returns the JSON of [`Checkpoints::take`], which lasts until the next call. It passes no guard,
/// since it must count for no fault rule and show in no log.
#[unsafe(no_mangle)]
extern "C" fn zemock_checkpoint() -> *const c_char {
    static STATE: Mutex<Option<(Checkpoints, CString)>> = Mutex::new(None);
    let _mode = DefaultFloatMode::enter();
    let take = || {
        let mut state = STATE.lock();
        let (checkpoints, answer) =
            state.get_or_insert_with(|| (Checkpoints::of_this_process(), CString::default()));
        let session = state::session().filter(|_| !fork::is_forked());
        *answer = CString::new(checkpoints.take(session)).unwrap_or_default();
        answer.as_ptr()
    };
    catch_unwind(take).unwrap_or(cr#"{"error": "this is a bug in zemock"}"#.as_ptr())
}
