//! API calls, for the log, the trace and `zemock sweep`.

use std::collections::{HashMap, HashSet};

use once_cell::sync::Lazy;
use parking_lot::Mutex;
use zemock_abi::{Page, Show};
use zemock_node::HostTime;
use zemock_report::{Record, Site};
use zemock_topology::glob_matches;

use super::{Stack, settings, trace};
use crate::message::say;

const MAX_SITES: usize = 10_000;

pub struct Argument<'a> {
    pub name: &'static str,
    pub value: &'a dyn Show,
    /// For an array, as the call leaves it.
    pub length: Option<usize>,
}

pub fn begins(function: &'static str) {
    type Calls = HashMap<&'static str, (u64, HashSet<Stack>)>;
    static CALLS: Lazy<Mutex<Calls>> = Lazy::new(Mutex::default);
    let Some(settings) = settings().filter(|settings| settings.surveys) else { return };
    let (stack, mut calls) = (Stack::here(), CALLS.lock());
    let (count, known) = calls.entry(function).or_default();
    *count += 1;
    if known.len() < MAX_SITES && known.insert(stack.clone()) {
        let site = Site { function: function.into(), nth: *count, stack: stack.describe() };
        settings.record(&Record::Called(site));
    }
}

pub fn ends(
    function: &str,
    start: HostTime,
    arguments: &[Argument],
    result: &dyn Show,
    is_success: bool,
) {
    let Some(settings) = settings().filter(|settings| settings.watches_calls()) else { return };
    let mut outcome = Page::new(read, false);
    outcome.argument(result, None);
    trace::call(function, start, &outcome.text);
    if settings.log.as_ref().is_some_and(|pattern| glob_matches(pattern, function)) {
        let mut page = Page::new(read, is_success);
        for (index, Argument { name, value, length }) in arguments.iter().enumerate() {
            page.put(format_args!("{}{name}=", if index > 0 { ", " } else { "" }));
            page.argument(*value, *length);
        }
        let thread = rustix::thread::gettid().as_raw_nonzero();
        say(format_args!("[{thread}] {function}({}) = {}", page.text, outcome.text));
    }
}

/// Arguments may be device pointers or simply wrong, so the kernel does the reading.
fn read(address: usize, bytes: &mut [u8]) -> bool {
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let from = libc::iovec { iov_base: address as _, iov_len: bytes.len() };
    // SAFETY: only `bytes` is written.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == bytes.len() as isize }
}
