//! A method for each function of the API.
//!
//! They take raw pointers and are not `unsafe`, since wrong arguments are the point: a crash ends only
//! this client, and is one of the results that are compared.

use std::ffi::{CStr, CString, c_char, c_void};

use zemock_abi::*;

use super::Client;

/// A call that takes longer has hung.
const SECONDS_FOR_A_CALL: u32 = 60;

macro_rules! methods {
    ($(fn $name:ident($($argument:ident: $ty:ty $([$length:ident])?),*) -> $outcome:ty;)*) => {
        #[allow(dead_code)]
        impl Client {$(
            pub fn $name(&self, $($argument: $ty),*) -> $outcome {
                let address = self.begin(stringify!($name), &[$((stringify!($argument), &$argument)),*]);
                type Function = unsafe extern "C" fn($($ty),*) -> $outcome;
                // SAFETY: it has this type. For its arguments, see the head of the module.
                let outcome = unsafe { std::mem::transmute::<*mut c_void, Function>(address)($($argument),*) };
                self.end(&outcome);
                outcome
            }
        )*}
    };
}
for_each_function!(methods);
for_each_intel_function!(methods);

macro_rules! names {
    ($(fn $name:ident($($arguments:tt)*) -> $outcome:ty;)*) => {
        pub const INTEL_FUNCTIONS: &[&str] = &[$(stringify!($name)),*];
    };
}
for_each_intel_function!(names);

impl Client {
    /// Writes that a call begins, and gives the function's address.
    fn begin(&self, function: &str, arguments: &[(&str, &dyn Show)]) -> *mut c_void {
        if let Some(transcript) = &self.transcript {
            let shown = arguments.iter().map(|(name, it)| format!("{name}={}", self.show(*it)));
            transcript.call(function, &shown.collect::<Vec<_>>().join(", "));
        }
        // SAFETY: it only sets a timer.
        unsafe { libc::alarm(SECONDS_FOR_A_CALL) };
        if !INTEL_FUNCTIONS.contains(&function) {
            return self.export(function);
        }
        type Find = unsafe extern "C" fn(usize, *const c_char, *mut *mut c_void) -> ze_result_t;
        let (name, mut address) =
            (CString::new(function).unwrap_or_default(), std::ptr::null_mut());
        // SAFETY: it has this type, and the arguments are valid.
        unsafe {
            let find = self.export("zeDriverGetExtensionFunctionAddress");
            std::mem::transmute::<*mut c_void, Find>(find)(
                self.driver.0,
                name.as_ptr(),
                &mut address,
            )
        };
        assert!(!address.is_null(), "the driver does not serve {function}");
        address
    }

    fn end(&self, outcome: &dyn Show) {
        let Some(transcript) = &self.transcript else { return };
        let outcome = self.show(outcome);
        let result = match outcome.strip_prefix("ZE_RESULT_") {
            Some(code) => code,
            // Handles differ from side to side.
            None if outcome.len() > "0x7fff0000".len() => "a handle",
            None => &outcome,
        };
        let description = if result.starts_with("ERROR") { self.last_error() } else { "".into() };
        transcript.result(result, &description);
    }

    /// A module that several runs share. Its call is in no transcript, since after a crash only one
    /// side builds it again.
    pub fn shared_module(&self, device: ze_device_handle_t, code: &[u8]) -> ze_module_handle_t {
        type Create = unsafe extern "C" fn(
            usize,
            usize,
            *const ze_module_desc_t,
            *mut usize,
            usize,
        ) -> ze_result_t;
        let desc = ze_module_desc_t {
            inputSize: code.len(),
            pInputModule: code.as_ptr(),
            ..Tagged::tagged()
        };
        let (create, mut module) = (self.export("zeModuleCreate"), 0);
        // SAFETY: it has this type, and the arguments are valid.
        let result = unsafe {
            std::mem::transmute::<*mut c_void, Create>(create)(
                self.context.0,
                device.0,
                &desc,
                &mut module,
                0,
            )
        };
        assert_eq!(result, ZE_RESULT_SUCCESS);
        ze_module_handle_t(module)
    }

    fn last_error(&self) -> String {
        type Describe = unsafe extern "C" fn(usize, *mut *const c_char) -> ze_result_t;
        let (describe, mut text) = (self.export("zeDriverGetLastErrorDescription"), c"".as_ptr());
        // SAFETY: it has this type, and gives a C string.
        unsafe {
            std::mem::transmute::<*mut c_void, Describe>(describe)(self.driver.0, &mut text);
            self.with_names(&CStr::from_ptr(text).to_string_lossy())
        }
    }

    fn export(&self, name: &str) -> *mut c_void {
        // SAFETY: nothing is assumed of the symbol's type.
        let symbol = unsafe { self.loader.get::<*mut c_void>(name.as_bytes()) };
        symbol.expect("the loader exports every function").into_raw()
    }
}
