//! The end of the process. Nothing is torn down, but there may be something to report.

use super::slots;
use crate::driver::Node;
use crate::driver::process::is_forked;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

/// Other libraries' destructors may still call us. A handler that is added now runs after them all.
extern "C" fn destructor() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(i32, usize), argument: usize) -> i32;
    }
    extern "C" fn at_the_very_end(_status: i32, _: usize) {
        let _bug =
            std::panic::catch_unwind(|| Node::started().map(|node| node.take_leave(slots::census)));
    }
    if !is_forked() && Node::started().is_some() {
        // SAFETY: the library is never unloaded.
        unsafe { on_exit(at_the_very_end, 0) };
    }
}
