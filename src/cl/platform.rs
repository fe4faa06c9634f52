//! The platform, and what it says of itself.

use std::sync::OnceLock;

use super::abi::*;
use super::call::guard;
use super::handles::{self, Object};
use super::info::{Info, unknown_query};

pub const VENDOR: &str = "Intel(R) Corporation";
pub const PROFILE: &str = "FULL_PROFILE";
pub const VERSION: &str = concat!("OpenCL 3.0 zemock ", env!("CARGO_PKG_VERSION"));
/// Libraries look for Intel's platform by its name.
const NAME: &str = "Intel(R) OpenCL Graphics";
const EXTENSIONS: &[&str] = &["cl_khr_icd"];

static HANDLE: OnceLock<Handle> = OnceLock::new();

pub struct Platform;

impl Object for Platform {
    const NOUN: &'static str = "platform";
    const INVALID: Status = CL_INVALID_PLATFORM;
}

/// This starts no session. The first request for devices does.
pub fn handle() -> Handle {
    *HANDLE.get_or_init(|| handles::create(Platform))
}

pub fn is_ours(platform: Handle) -> bool {
    HANDLE.get() == Some(&platform)
}

pub unsafe extern "C" fn clGetPlatformInfo(
    platform: Handle,
    query: u32,
    room: usize,
    value: *mut u8,
    size: Option<&mut usize>,
) -> Status {
    guard("clGetPlatformInfo", || {
        handles::get::<Platform>(platform)?;
        let info: Info = match query {
            CL_PLATFORM_PROFILE => PROFILE.into(),
            CL_PLATFORM_VERSION => VERSION.into(),
            CL_PLATFORM_NUMERIC_VERSION => version(3, 0).into(),
            CL_PLATFORM_NAME => NAME.into(),
            CL_PLATFORM_VENDOR => VENDOR.into(),
            CL_PLATFORM_EXTENSIONS => EXTENSIONS.join(" ").into(),
            CL_PLATFORM_EXTENSIONS_WITH_VERSION => Info::named_versions(EXTENSIONS, version(1, 0)),
            CL_PLATFORM_HOST_TIMER_RESOLUTION => 0_u64.into(),
            CL_PLATFORM_ICD_SUFFIX_KHR => "ZEMOCK".into(),
            _ => return Err(unknown_query()),
        };
        // SAFETY: the API's contract.
        unsafe { info.write(room, value, size) }
    })
}

pub extern "C" fn clUnloadPlatformCompiler(platform: Handle) -> Status {
    // No compiler is ever loaded.
    guard("clUnloadPlatformCompiler", || handles::get::<Platform>(platform).map(drop))
}
