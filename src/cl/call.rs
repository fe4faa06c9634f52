//! The wrapper round every OpenCL call, its errors, and the decoding of its lists.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use zemock_os::DefaultFloatMode;
use zemock_runtime::ErrorKind;
use zemock_runtime::message::say;
use zemock_session::fork;

use super::abi::*;
use crate::ffi::MAX_MESSAGES;
use crate::ffi::prelude::c_str;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Error {
    pub status: Status,
    /// What is printed. An error that a correct program can meet has no text.
    pub text: Option<String>,
}

impl Status {
    pub fn because(self, text: impl Into<String>) -> Error {
        Error { status: self, text: Some(text.into()) }
    }

    pub fn quietly(self) -> Error {
        Error { status: self, text: None }
    }

    pub fn unless(self, condition: bool, text: &str) -> Result<()> {
        if condition { Ok(()) } else { Err(self.because(text)) }
    }
}

impl From<zemock_runtime::Error> for Error {
    fn from(why: zemock_runtime::Error) -> Self {
        let status = match why.kind {
            ErrorKind::InvalidNativeBinary => CL_INVALID_BINARY,
            _ => CL_OUT_OF_RESOURCES,
        };
        Self { status, text: (!why.is_quiet).then(|| why.text.into()) }
    }
}

/// For a function that returns its status.
pub fn guard(function: &'static str, body: impl FnOnce() -> Result<()>) -> Status {
    let _mode = DefaultFloatMode::enter();
    let checked = || fork::ensure_not_forked().map_err(Error::from).and_then(|()| body());
    let bug = |_| Err(CL_OUT_OF_RESOURCES.because("this is a bug in zemock"));
    let Err(error) = catch_unwind(AssertUnwindSafe(checked)).unwrap_or_else(bug) else {
        return CL_SUCCESS;
    };
    if let Some(text) = error.text {
        report(function, &text, error.status);
    }
    error.status
}

/// For a function that returns a new object, and has its status as an optional output.
pub fn guard_creation(
    function: &'static str,
    status: Option<&mut Status>,
    body: impl FnOnce() -> Result<Handle>,
) -> Handle {
    let mut created = Handle::NULL;
    put(status, guard(function, || body().map(|handle| created = handle)));
    created
}

fn report(function: &'static str, text: &str, status: Status) {
    static COUNTS: Mutex<BTreeMap<&str, u32>> = Mutex::new(BTreeMap::new());
    // In a forked child, a thread that is gone may hold the lock.
    let count = || *COUNTS.lock().entry(function).and_modify(|it| *it += 1).or_default();
    match if fork::is_forked() { 0 } else { count() } {
        ..MAX_MESSAGES => say(format_args!("{function}: {text} ({})", status.name())),
        MAX_MESSAGES => say(format_args!("{function}: further errors are not shown")),
        _ => {}
    }
}

/// Sets an optional output.
pub fn put<T>(output: Option<&mut T>, value: T) {
    if let Some(output) = output {
        *output = value;
    }
}

/// # Safety
/// `start` is null, or points to `count` items that outlive the result.
pub unsafe fn list<'a, T>(start: *const T, count: u32, name: &str) -> Result<&'a [T]> {
    match (start.is_null(), count) {
        (true, 0) => Ok(&[]),
        // SAFETY: the caller's contract.
        (false, 1..) => Ok(unsafe { std::slice::from_raw_parts(start, count as usize) }),
        (true, _) => {
            Err(CL_INVALID_VALUE.because(format!("{name} is null, with a count of {count}")))
        }
        (false, _) => Err(CL_INVALID_VALUE.because(format!("{name} is given, with a count of 0"))),
    }
}

/// Serves a call that is made once for the count and again for the handles.
///
/// # Safety
/// `start` is null, or has room for `room` handles.
pub unsafe fn write_handles(
    handles: &[Handle],
    room: u32,
    start: *mut Handle,
    count: Option<&mut u32>,
) -> Result<()> {
    let is_asked = if start.is_null() { count.is_some() } else { room > 0 };
    CL_INVALID_VALUE.unless(is_asked, "there is room for neither the list nor its count")?;
    if !start.is_null() {
        // SAFETY: the caller's contract.
        unsafe { start.copy_from(handles.as_ptr(), handles.len().min(room as usize)) };
    }
    put(count, handles.len() as u32);
    Ok(())
}

/// Null counts as empty.
///
/// # Safety
/// `start` is null, or points to a terminated string.
pub unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller's contract.
    unsafe { c_str(start) }.unwrap_or_default().to_string_lossy().into_owned()
}
