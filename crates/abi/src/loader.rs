//! The types of the Level Zero loader itself, which are no part of the API's headers.

use std::ffi::{c_char, c_void};

use crate::ze_api_version_t;

record!(
    struct zel_version_t {
        major: i32,
        minor: i32,
        patch: i32,
    }
);
record!(
    struct zel_component_version_t {
        component_name: [c_char; 64],
        spec_version: ze_api_version_t,
        component_lib_version: zel_version_t,
    }
);

handle!(zel_tracer_handle_t);
enumeration!(zel_tracer_reg_t { ZEL_REGISTER_PROLOGUE = 0, ZEL_REGISTER_EPILOGUE = 1, });
record!(
    struct zel_tracer_desc_t {
        stype: u32,
        pNext: *const c_void,
        pUserData: *mut c_void,
    }
);
