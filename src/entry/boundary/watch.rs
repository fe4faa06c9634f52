//! What happens round a call when there are fault rules, a log or a trace.

use zemock_abi::Show;
use zemock_node::HostTime;

use super::handles;
use crate::driver::Node;
use crate::error::Result;
use crate::observe::calls::{self, Argument};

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
            let _ = Node::start();
        }
        calls::begins(function);
        Self { function, start }
    }

    #[cold]
    pub fn disturb(&self, arguments: Arguments) -> Result<()> {
        let Some(node) = Node::started() else { return Ok(()) };
        node.faults.at_call(self.function, || {
            let mut tiles = None;
            arguments(&mut |arguments| {
                let mut handles = arguments.iter().filter_map(|argument| argument.value.handle());
                tiles = handles.find_map(handles::tiles_of);
            });
            tiles
        })
    }

    #[cold]
    pub fn end(self, arguments: Arguments, result: &dyn Show, is_success: bool) {
        let tell = || {
            arguments(&mut |all| calls::ends(self.function, self.start, all, result, is_success))
        };
        let _bug = std::panic::catch_unwind(std::panic::AssertUnwindSafe(tell));
    }
}
