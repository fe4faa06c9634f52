//! Watches API calls: prints them for `ZEMOCK_LOG`, and lists where they come from for `zemock sweep`.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use zemock_abi::{Printer, Show};
use zemock_os::address_space::try_read;
use zemock_os::thread::ThreadId;
use zemock_report::CallSite;
use zemock_runtime::message::say;
use zemock_topology::glob_matches;

use crate::stack::Stack;

/// For each function.
const MAX_SITES: usize = 10_000;

pub struct Argument<'a> {
    pub name: &'static str,
    pub value: &'a dyn Show,
    /// For an array, as the call leaves it.
    pub length: Option<usize>,
}

/// Prints the calls whose names match a pattern.
pub struct CallLog {
    pub pattern: String,
}

impl CallLog {
    /// What a call has returned, as the log and the trace show it.
    pub fn result_text(result: &dyn Show) -> String {
        let mut printer = Printer::new(try_read, false);
        printer.argument(result, None);
        printer.text
    }

    /// Outputs are shown only if the call has succeeded.
    pub fn print(&self, function: &str, arguments: &[Argument], result: &str, is_success: bool) {
        if glob_matches(&self.pattern, function) {
            let mut printer = Printer::new(try_read, is_success);
            for (index, Argument { name, value, length }) in arguments.iter().enumerate() {
                printer.put(format_args!("{}{name}=", if index > 0 { ", " } else { "" }));
                printer.argument(*value, *length);
            }
            say(format_args!("[{}] {function}({}) = {result}", ThreadId::current(), printer.text));
        }
    }
}

/// For each function, how often it has been called and from which stacks.
#[derive(Default)]
pub struct CallSites(Mutex<HashMap<&'static str, (u64, HashSet<Stack>)>>);

impl CallSites {
    /// Counts a call that this thread is making, and describes it if it comes from a new place.
    pub fn count(&self, function: &'static str) -> Option<CallSite> {
        let (stack, mut calls) = (Stack::here(), self.0.lock());
        let (count, known) = calls.entry(function).or_default();
        *count += 1;
        let is_new = known.len() < MAX_SITES && known.insert(stack.clone());
        is_new.then(|| CallSite { function: function.into(), nth: *count, stack: stack.describe() })
    }
}
