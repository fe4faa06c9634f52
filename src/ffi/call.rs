//! The one wrapper round every call.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use zemock_abi::*;
use zemock_check::Argument;
use zemock_os::DefaultFloatMode;
use zemock_runtime::message::say;
use zemock_runtime::{Error, ErrorKind, Result};
use zemock_session::{Session, fork};

use super::outcome::Outcome;
use super::watch::Watched;
use super::{intercept, state};

/// A program that retries in a loop must not flood its own log.
pub const MAX_MESSAGES: u32 = 10;

/// An exported function.
pub struct Function {
    name: &'static str,
    messages: AtomicU32,
    has_refused: AtomicBool,
}

impl Function {
    pub const fn new(name: &'static str) -> Self {
        Self { name, messages: AtomicU32::new(0), has_refused: AtomicBool::new(false) }
    }
}

/// `arguments` is used only if something is watching the calls.
#[inline]
pub fn guard<R: Outcome>(
    function: &Function,
    arguments: impl Fn(&mut dyn FnMut(&[Argument])),
    body: impl FnOnce() -> Result<R>,
) -> R {
    let _mode = DefaultFloatMode::enter();
    let mut call = None;
    let result = catch_unwind(AssertUnwindSafe(|| {
        fork::ensure_not_forked()?;
        #[cfg(feature = "hardware")]
        if super::forward::is_inside() {
            return body();
        }
        // Before the session has started, any call may be the one that starts it.
        if state::session().is_none_or(Session::intercepts_calls) {
            call.insert(Watched::begin(function.name)).apply_fault_rules(&arguments)?;
        }
        if intercept::takes(function.name, &arguments)? {
            return Err(Error::answer(ZE_RESULT_SUCCESS));
        }
        body()
    }));
    let result = result.unwrap_or_else(|_| Err(error!(Internal, "this is a bug in zemock")));
    let outcome = result.unwrap_or_else(|error| R::failure(report(function, &error)));
    if let Some(call) = call {
        call.end(&arguments, &outcome, outcome.code().is_none_or(|code| code == ZE_RESULT_SUCCESS));
    }
    outcome
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Stays valid until this thread's next failing call.
pub fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|text| text.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

fn report(function: &Function, error: &Error) -> ze_result_t {
    let code = code_of(error.kind);
    if matches!(error.kind, ErrorKind::NotReady | ErrorKind::Answer(_)) {
        return code;
    }
    let text = format!("{}: {error}", function.name);
    let check = || state::session().is_some_and(|it| it.call_failed(function.name, error));
    let is_finding = catch_unwind(AssertUnwindSafe(check)).unwrap_or(false);
    if !error.is_quiet && !is_finding {
        let name = code.name().unwrap_or_default();
        // Clients probe for features and retry their start-up, and once says it all.
        let earlier = match error.kind {
            ErrorKind::UnsupportedFeature | ErrorKind::Uninitialized => {
                if function.has_refused.swap(true, Relaxed) { u32::MAX } else { 0 }
            }
            _ => function.messages.fetch_add(1, Relaxed),
        };
        match earlier {
            ..MAX_MESSAGES => say(format_args!("{text} ({name})")),
            MAX_MESSAGES => say(format_args!("{}: further errors are not shown", function.name)),
            _ => {}
        }
    }
    let text = CString::new(text.replace('\0', "")).unwrap_or_default();
    // A thread that is ending has lost its locals, and may still call us.
    let _ = LAST_ERROR.try_with(|last| last.replace(text));
    code
}

fn code_of(kind: ErrorKind) -> ze_result_t {
    match kind {
        ErrorKind::AddressNotFound => ZE_RESULT_ERROR_ADDRESS_NOT_FOUND,
        ErrorKind::BuildFailure => ZE_RESULT_ERROR_MODULE_BUILD_FAILURE,
        ErrorKind::DependencyUnavailable => ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE,
        ErrorKind::DeviceLost => ZE_RESULT_ERROR_DEVICE_LOST,
        ErrorKind::Answer(code) | ErrorKind::Injected(code) => code,
        ErrorKind::InsufficientPermissions => ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS,
        ErrorKind::InUse => ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE,
        ErrorKind::Internal => ZE_RESULT_ERROR_UNKNOWN,
        ErrorKind::InvalidArgument => ZE_RESULT_ERROR_INVALID_ARGUMENT,
        ErrorKind::InvalidArgumentIndex => ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
        ErrorKind::InvalidBuildOptions => ZE_RESULT_ERROR_MODULE_BUILD_FAILURE,
        ErrorKind::InvalidEnumeration => ZE_RESULT_ERROR_INVALID_ENUMERATION,
        ErrorKind::InvalidFunctionName => ZE_RESULT_ERROR_INVALID_FUNCTION_NAME,
        ErrorKind::InvalidGlobalName => ZE_RESULT_ERROR_INVALID_GLOBAL_NAME,
        ErrorKind::InvalidGlobalWidth => ZE_RESULT_ERROR_INVALID_GLOBAL_WIDTH_DIMENSION,
        ErrorKind::InvalidGroupSize => ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION,
        ErrorKind::InvalidKernelAttribute => ZE_RESULT_ERROR_INVALID_KERNEL_ATTRIBUTE_VALUE,
        ErrorKind::InvalidKernelHandle => ZE_RESULT_ERROR_INVALID_KERNEL_HANDLE,
        ErrorKind::InvalidKernelName => ZE_RESULT_ERROR_INVALID_KERNEL_NAME,
        ErrorKind::InvalidListType => ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE,
        ErrorKind::InvalidNativeBinary => ZE_RESULT_ERROR_INVALID_NATIVE_BINARY,
        ErrorKind::InvalidSize => ZE_RESULT_ERROR_INVALID_SIZE,
        ErrorKind::InvalidSynchronizationObject => ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT,
        ErrorKind::LinkFailure => ZE_RESULT_ERROR_MODULE_LINK_FAILURE,
        ErrorKind::NoCompiler => ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE,
        ErrorKind::NotAvailable => ZE_RESULT_ERROR_NOT_AVAILABLE,
        ErrorKind::NotReady => ZE_RESULT_NOT_READY,
        ErrorKind::NullHandle => ZE_RESULT_ERROR_INVALID_NULL_HANDLE,
        ErrorKind::NullPointer => ZE_RESULT_ERROR_INVALID_NULL_POINTER,
        ErrorKind::OutOfDeviceMemory => ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY,
        ErrorKind::OutOfHostMemory => ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY,
        ErrorKind::OverlappingRegions => ZE_RESULT_ERROR_OVERLAPPING_REGIONS,
        ErrorKind::Uninitialized => ZE_RESULT_ERROR_UNINITIALIZED,
        ErrorKind::Unknown => ZE_RESULT_ERROR_UNKNOWN,
        ErrorKind::Unlinked => ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED,
        ErrorKind::UnsupportedAlignment => ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT,
        ErrorKind::UnsupportedEnumeration => ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION,
        ErrorKind::UnsupportedFeature => ZE_RESULT_ERROR_UNSUPPORTED_FEATURE,
        ErrorKind::UnsupportedImageFormat => ZE_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT,
        ErrorKind::UnsupportedSize => ZE_RESULT_ERROR_UNSUPPORTED_SIZE,
        ErrorKind::UnsupportedVersion => ZE_RESULT_ERROR_UNSUPPORTED_VERSION,
    }
}
