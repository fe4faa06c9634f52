//! Programs: making them, and asking about them. `build` compiles and links them.

use std::ffi::{CStr, c_char};
use std::slice;

use parking_lot::Mutex;
use zemock_runtime::module::opencl_c::MAX_SOURCE_BYTES;
use zemock_runtime::module::{Input, is_for_a_card, native};

use super::abi::*;
use super::call::{Result, guard, guard_creation, list, put};
use super::context::Context;
use super::handles::{self, Object};
use super::info::{Info, ensure_room, unknown_query};

pub struct Program {
    /// The program holds a reference to it.
    context: Handle,
    pub devices: Vec<Handle>,
    pub source: Option<Vec<u8>>,
    /// One for each of `devices`.
    pub builds: Mutex<Vec<Build>>,
}

/// What a program has for one device.
#[derive(Clone, Default)]
pub struct Build {
    /// Whether the last attempt succeeded, if there was one.
    pub has_succeeded: Option<bool>,
    pub options: String,
    pub log: String,
    pub binary: Option<Binary>,
}

#[derive(Clone)]
pub struct Binary {
    pub inputs: Vec<Input>,
    pub kind: BinaryKind,
}

#[derive(Clone)]
pub enum BinaryKind {
    Object,
    Library,
    Executable {
        kernels: Vec<String>,
    },
    /// Machine code, which needs no build. It is given back as it came, so that whether it can run
    /// is for `zeModuleCreate` alone to say.
    ForCard {
        bytes: Vec<u8>,
    },
}

impl Object for Program {
    const NOUN: &'static str = "program";
    const INVALID: Status = CL_INVALID_PROGRAM;
}

impl Program {
    pub fn create(
        context: Handle,
        devices: Vec<Handle>,
        source: Option<Vec<u8>>,
        builds: Vec<Build>,
    ) -> Result<Handle> {
        handles::retain::<Context>(context)?;
        Ok(handles::create(Self { context, devices, source, builds: Mutex::new(builds) }))
    }

    pub fn build_for(&self, device: Handle) -> Result<Build> {
        Ok(self.builds.lock()[position(device, &self.devices)?].clone())
    }

    /// For each device, in the format that `zeModuleCreate` takes as native. It is empty if there is none.
    fn binaries(&self) -> Vec<Vec<u8>> {
        let encode = |build: &Build| match &build.binary {
            Some(Binary { kind: BinaryKind::ForCard { bytes }, .. }) => bytes.clone(),
            Some(Binary { inputs, .. }) => native::encode(inputs),
            None => Vec::new(),
        };
        self.builds.lock().iter().map(encode).collect()
    }

    fn kernels(&self) -> Result<Vec<String>> {
        let kernels = |build: &Build| match &build.binary.as_ref()?.kind {
            BinaryKind::Executable { kernels } => Some(kernels.clone()),
            _ => None,
        };
        // Tools ask every program, built or not.
        self.builds.lock().iter().find_map(kernels).ok_or(CL_INVALID_PROGRAM_EXECUTABLE.quietly())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // This fails only if the application has released the context once too often.
        let _ = handles::release::<Context>(self.context);
    }
}

pub fn position(device: Handle, among: &[Handle]) -> Result<usize> {
    let stranger = || format!("{:#x} is not a device of this program or context", device.0);
    among.iter().position(|&it| it == device).ok_or_else(|| CL_INVALID_DEVICE.because(stranger()))
}

pub unsafe extern "C" fn clCreateProgramWithSource(
    context: Handle,
    count: u32,
    strings: *const *const c_char,
    lengths: *const usize,
    status: Option<&mut Status>,
) -> Handle {
    guard_creation("clCreateProgramWithSource", status, || {
        let devices = handles::get::<Context>(context)?.devices.clone();
        CL_INVALID_VALUE.unless(count > 0, "count is 0")?;
        let mut source = Vec::new();
        // SAFETY: the API's contract, for all of this block.
        unsafe {
            for (index, &start) in list(strings, count, "strings")?.iter().enumerate() {
                CL_INVALID_VALUE.unless(!start.is_null(), "one of the strings is null")?;
                let given = (!lengths.is_null()).then(|| *lengths.add(index)).filter(|&it| it > 0);
                let length = given.unwrap_or_else(|| CStr::from_ptr(start).count_bytes());
                if length > MAX_SOURCE_BYTES - source.len() {
                    let why = format!("the source is above the limit of {MAX_SOURCE_BYTES} bytes");
                    return Err(CL_OUT_OF_HOST_MEMORY.because(why));
                }
                let bytes = slice::from_raw_parts(start.cast::<u8>(), length);
                source.extend(bytes.strip_suffix(b"\0").unwrap_or(bytes));
            }
        }
        let builds = vec![Build::default(); devices.len()];
        Program::create(context, devices, Some(source), builds)
    })
}

pub unsafe extern "C" fn clCreateProgramWithBinary(
    context: Handle,
    count: u32,
    devices: *const Handle,
    lengths: *const usize,
    binaries: *const *const u8,
    statuses: *mut Status,
    status: Option<&mut Status>,
) -> Handle {
    guard_creation("clCreateProgramWithBinary", status, || {
        let allowed = handles::get::<Context>(context)?;
        CL_INVALID_VALUE.unless(count > 0, "num_devices is 0")?;
        // SAFETY: the API's contract, for all of this block.
        unsafe {
            let devices = list(devices, count, "device_list")?;
            devices.iter().try_for_each(|&it| position(it, &allowed.devices).map(drop))?;
            let given =
                list(binaries, count, "binaries")?.iter().zip(list(lengths, count, "lengths")?);
            let mut builds = Vec::new();
            for (index, (&start, &length)) in given.enumerate() {
                let build = CL_INVALID_VALUE
                    .unless(!start.is_null() && length > 0, "one of the binaries is null or empty")
                    .and_then(|()| decode(slice::from_raw_parts(start, length)));
                let status = build.as_ref().map_or_else(|why| why.status, |_| CL_SUCCESS);
                put((!statuses.is_null()).then(|| &mut *statuses.add(index)), status);
                builds.push(build);
            }
            Program::create(
                context,
                devices.to_vec(),
                None,
                builds.into_iter().collect::<Result<_>>()?,
            )
        }
    })
}

fn decode(bytes: &[u8]) -> Result<Build> {
    let binary = match native::decode(bytes)? {
        // It does not say how far it was linked, and can always be linked again.
        Some(inputs) => Binary { inputs, kind: BinaryKind::Object },
        None if is_for_a_card(bytes) => {
            Binary { inputs: Vec::new(), kind: BinaryKind::ForCard { bytes: bytes.to_vec() } }
        }
        // Programs try a binary from their cache, and fall back on source.
        None => return Err(CL_INVALID_BINARY.quietly()),
    };
    Ok(Build { binary: Some(binary), ..Build::default() })
}

pub extern "C" fn clRetainProgram(program: Handle) -> Status {
    guard("clRetainProgram", || handles::retain::<Program>(program))
}

pub extern "C" fn clReleaseProgram(program: Handle) -> Status {
    guard("clReleaseProgram", || handles::release::<Program>(program))
}

pub unsafe extern "C" fn clGetProgramInfo(
    handle: Handle,
    query: u32,
    room: usize,
    value: *mut u8,
    size: Option<&mut usize>,
) -> Status {
    guard("clGetProgramInfo", || {
        let program = handles::get::<Program>(handle)?;
        let info: Info = match query {
            CL_PROGRAM_REFERENCE_COUNT => handles::references::<Program>(handle)?.into(),
            CL_PROGRAM_CONTEXT => program.context.into(),
            CL_PROGRAM_NUM_DEVICES => (program.devices.len() as u32).into(),
            CL_PROGRAM_DEVICES => program.devices.iter().copied().collect(),
            CL_PROGRAM_SOURCE => program.source.iter().flatten().copied().chain([0]).collect(),
            CL_PROGRAM_IL => Info::from_iter([0_u8; 0]),
            CL_PROGRAM_BINARY_SIZES => program.binaries().iter().map(Vec::len).collect(),
            // SAFETY: the API's contract.
            CL_PROGRAM_BINARIES => return unsafe { write_binaries(&program, room, value, size) },
            CL_PROGRAM_NUM_KERNELS => program.kernels()?.len().into(),
            CL_PROGRAM_KERNEL_NAMES => program.kernels()?.join(";").into(),
            _ => return Err(unknown_query()),
        };
        // SAFETY: the API's contract.
        unsafe { info.write(room, value, size) }
    })
}

/// In this one query, the value is an input: where each device's binary is to go.
///
/// # Safety
/// `value` is null, or has `room` bytes of pointers. Each is null, or has room for its binary.
unsafe fn write_binaries(
    program: &Program,
    room: usize,
    value: *mut u8,
    size: Option<&mut usize>,
) -> Result<()> {
    let needed = program.devices.len() * size_of::<*mut u8>();
    if !value.is_null() {
        ensure_room(needed, room)?;
        for (index, binary) in program.binaries().iter().enumerate() {
            // SAFETY: the caller's contract.
            unsafe {
                let place = *value.cast::<*mut u8>().add(index);
                if !place.is_null() {
                    place.copy_from(binary.as_ptr(), binary.len());
                }
            }
        }
    }
    put(size, needed);
    Ok(())
}

pub unsafe extern "C" fn clGetProgramBuildInfo(
    program: Handle,
    device: Handle,
    query: u32,
    room: usize,
    value: *mut u8,
    size: Option<&mut usize>,
) -> Status {
    guard("clGetProgramBuildInfo", || {
        let build = handles::get::<Program>(program)?.build_for(device)?;
        let info: Info = match query {
            CL_PROGRAM_BUILD_OPTIONS => build.options.into(),
            CL_PROGRAM_BUILD_LOG => build.log.into(),
            CL_PROGRAM_BUILD_STATUS => match build.has_succeeded {
                None => CL_BUILD_NONE.into(),
                Some(false) => CL_BUILD_ERROR.into(),
                Some(true) => CL_BUILD_SUCCESS.into(),
            },
            CL_PROGRAM_BINARY_TYPE => match build.binary.map(|binary| binary.kind) {
                None => CL_PROGRAM_BINARY_TYPE_NONE.into(),
                Some(BinaryKind::Object) => CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT.into(),
                Some(BinaryKind::Library) => CL_PROGRAM_BINARY_TYPE_LIBRARY.into(),
                Some(BinaryKind::Executable { .. } | BinaryKind::ForCard { .. }) => {
                    CL_PROGRAM_BINARY_TYPE_EXECUTABLE.into()
                }
            },
            _ => return Err(unknown_query()),
        };
        // SAFETY: the API's contract.
        unsafe { info.write(room, value, size) }
    })
}
