//! What happens round a call when there are fault rules, a log or a trace.

use zemock_abi::Show;
use zemock_check::Argument;
use zemock_node::HostTime;
use zemock_runtime::Result;

use super::{placement, state};

pub const INIT_CALLS: [&str; 3] = ["zeInit", "zeInitDrivers", "zesInit"];

/// Hands a call's arguments to a visitor.
type Arguments<'a> = &'a dyn Fn(&mut dyn FnMut(&[Argument]));

pub struct Watched {
    function: &'static str,
    start: HostTime,
}

impl Watched {
    #[cold]
    pub fn begin(function: &'static str) -> Self {
        let start = HostTime::now();
        if INIT_CALLS.contains(&function) {
            // The rules are the node's, and may be for this very call. Its body reports a failure.
            let _ = state::start();
        }
        state::session().into_iter().for_each(|session| session.call_begins(function));
        Self { function, start }
    }

    #[cold]
    pub fn apply_fault_rules(&self, arguments: Arguments) -> Result<()> {
        let Some(session) = state::session() else { return Ok(()) };
        session.runtime.faults().at_call(self.function, || {
            let mut tiles = None;
            arguments(&mut |arguments| {
                let mut handles = arguments.iter().filter_map(|argument| argument.value.handle());
                tiles = handles.find_map(placement::tiles_of);
            });
            tiles
        })
    }

    #[cold]
    pub fn end(self, arguments: Arguments, result: &dyn Show, is_success: bool) {
        let Some(session) = state::session() else { return };
        let tell = || {
            arguments(&mut |all| {
                session.call_ends(self.function, self.start, all, result, is_success)
            })
        };
        let _bug = std::panic::catch_unwind(std::panic::AssertUnwindSafe(tell));
    }
}
