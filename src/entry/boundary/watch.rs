//! What happens round a call when there are fault rules, a log or a trace.

use zemock_abi::Show;

use super::handles;
use crate::driver::Node;
use crate::error::Result;

const INIT_CALLS: [&str; 3] = ["zeInit", "zeInitDrivers", "zesInit"];

pub struct Argument<'a> {
    pub name: &'static str,
    pub value: &'a dyn Show,
    /// For an array, as the call leaves it.
    pub length: Option<usize>,
}

/// Hands a call's arguments to a visitor.
type Arguments<'a> = &'a dyn Fn(&mut dyn FnMut(&[Argument]));

pub struct Watched {
    function: &'static str,
}

impl Watched {
    #[cold]
    pub fn begin(function: &'static str) -> Self {
        if INIT_CALLS.contains(&function) {
            // The rules are the node's, and may be for this very call. Its body reports a failure.
            let _ = Node::start();
        }
        Self { function }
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
    pub fn end(self, _: Arguments, _: &dyn Show, _: bool) {}
}
