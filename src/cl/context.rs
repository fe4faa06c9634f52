//! Contexts, which here are only sets of devices.

use std::ffi::c_void;

use super::abi::*;
use super::call::{Result, guard, guard_creation, list};
use super::device::Device;
use super::handles::{self, Object};
use super::info::{Info, unknown_query};
use super::platform;

pub type Create = unsafe extern "C" fn(
    *const usize,
    u32,
    *const Handle,
    *const c_void,
    *mut c_void,
    Option<&mut Status>,
) -> Handle;
pub type CreateFromType = unsafe extern "C" fn(
    *const usize,
    u64,
    *const c_void,
    *mut c_void,
    Option<&mut Status>,
) -> Handle;

pub struct Context {
    pub devices: Vec<Handle>,
    /// As the caller gave them, with their terminator.
    properties: Vec<usize>,
}

impl Object for Context {
    const NOUN: &'static str = "context";
    const INVALID: Status = CL_INVALID_CONTEXT;
}

/// Nothing happens later in a context, so its callback is never called.
pub unsafe extern "C" fn clCreateContext(
    properties: *const usize,
    count: u32,
    devices: *const Handle,
    _callback: *const c_void,
    _data: *mut c_void,
    status: Option<&mut Status>,
) -> Handle {
    // SAFETY: the API's contract.
    guard_creation("clCreateContext", status, || unsafe {
        create(properties, list(devices, count, "devices")?)
    })
}

pub unsafe extern "C" fn clCreateContextFromType(
    properties: *const usize,
    types: u64,
    _callback: *const c_void,
    _data: *mut c_void,
    status: Option<&mut Status>,
) -> Handle {
    // SAFETY: the API's contract.
    guard_creation("clCreateContextFromType", status, || unsafe {
        create(properties, super::device::devices_of(types)?)
    })
}

pub extern "C" fn clRetainContext(context: Handle) -> Status {
    guard("clRetainContext", || handles::retain::<Context>(context))
}

pub extern "C" fn clReleaseContext(context: Handle) -> Status {
    guard("clReleaseContext", || handles::release::<Context>(context))
}

pub unsafe extern "C" fn clGetContextInfo(
    handle: Handle,
    query: u32,
    room: usize,
    value: *mut u8,
    size: Option<&mut usize>,
) -> Status {
    guard("clGetContextInfo", || {
        let context = handles::get::<Context>(handle)?;
        let info: Info = match query {
            CL_CONTEXT_REFERENCE_COUNT => handles::references::<Context>(handle)?.into(),
            CL_CONTEXT_NUM_DEVICES => (context.devices.len() as u32).into(),
            CL_CONTEXT_DEVICES => context.devices.iter().copied().collect(),
            CL_CONTEXT_PROPERTIES => context.properties.iter().copied().collect(),
            _ => return Err(unknown_query()),
        };
        // SAFETY: the API's contract.
        unsafe { info.write(room, value, size) }
    })
}

/// The names and values in a list of properties.
///
/// # Safety
/// `start` is null, or points to pairs that end with a name of 0.
pub unsafe fn pairs(start: *const usize) -> impl Iterator<Item = [usize; 2]> {
    (0..).map_while(move |index| {
        // SAFETY: the caller's contract.
        unsafe {
            let name = (!start.is_null()).then(|| start.add(2 * index))?;
            (*name != 0).then(|| [*name, *name.add(1)])
        }
    })
}

/// # Safety
/// As for [`pairs`].
unsafe fn create(start: *const usize, listed: &[Handle]) -> Result<Handle> {
    let mut properties = Vec::new();
    // SAFETY: the caller's contract.
    for [name, value] in unsafe { pairs(start) } {
        match name {
            CL_CONTEXT_PLATFORM => CL_INVALID_PLATFORM.unless(
                Handle(value) == platform::handle(),
                "the devices are another platform's",
            )?,
            CL_CONTEXT_INTEROP_USER_SYNC => {}
            _ => return Err(CL_INVALID_PROPERTY.because(format!("{name:#x} is no known property"))),
        }
        properties.extend([name, value]);
    }
    properties.extend((!start.is_null()).then_some(0));

    CL_INVALID_VALUE.unless(!listed.is_empty(), "a context needs a device")?;
    let mut devices = Vec::new();
    for &device in listed {
        handles::get::<Device>(device)?;
        devices.extend((!devices.contains(&device)).then_some(device));
    }
    Ok(handles::create(Context { devices, properties }))
}
