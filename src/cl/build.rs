//! Compiling and linking programs. Each call ends its work, and calls its callback, before it returns.

use std::ffi::{c_char, c_void};

use zemock_runtime::module::Input;
use zemock_runtime::module::opencl_c::{self, Header, Source};
use zemock_runtime::{Device as Gpu, ErrorKind};

use super::abi::*;
use super::call::{Error, Result, guard, list, put, text};
use super::context::Context;
use super::device::Device;
use super::handles;
use super::program::{Binary, BinaryKind, Build, Program, position};
use crate::ffi::state;

type Callback = Option<unsafe extern "C" fn(Handle, *mut c_void)>;

/// Besides `-create-library`. They only permit something.
const LINK_OPTIONS: &[&str] = &[
    "-enable-link-options",
    "-cl-denorms-are-zero",
    "-cl-no-signed-zeros",
    "-cl-unsafe-math-optimizations",
    "-cl-finite-math-only",
    "-cl-fast-relaxed-math",
    "-cl-no-subgroup-ifp",
];

/// A call's own statuses.
struct Failures {
    of_options: Status,
    of_program: Status,
}

pub unsafe extern "C" fn clBuildProgram(
    handle: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    callback: Callback,
    data: *mut c_void,
) -> Status {
    const FAILURES: Failures =
        Failures { of_options: CL_INVALID_BUILD_OPTIONS, of_program: CL_BUILD_PROGRAM_FAILURE };
    guard("clBuildProgram", || {
        let program = handles::get::<Program>(handle)?;
        // SAFETY: the API's contract.
        let (devices, options) =
            unsafe { (chosen(devices, count, &program.devices)?, text(options)) };
        let result = build_each(&program, &devices, &options, FAILURES, |device, gpu, log| {
            let inputs = match &program.source {
                Some(text) => compile(gpu, Source { text, options: &options, headers: &[] }, log)?,
                None => match binary_of(&program, device)? {
                    built @ Binary { kind: BinaryKind::ForCard { .. }, .. } => return Ok(built),
                    Binary { inputs, .. } => inputs,
                },
            };
            executable(gpu, inputs)
        });
        // SAFETY: the API's contract.
        callback.inspect(|callback| unsafe { callback(handle, data) });
        result
    })
}

pub unsafe extern "C" fn clCompileProgram(
    handle: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    header_count: u32,
    headers: *const Handle,
    names: *const *const c_char,
    callback: Callback,
    data: *mut c_void,
) -> Status {
    const FAILURES: Failures = Failures {
        of_options: CL_INVALID_COMPILER_OPTIONS,
        of_program: CL_COMPILE_PROGRAM_FAILURE,
    };
    guard("clCompileProgram", || {
        let program = handles::get::<Program>(handle)?;
        // SAFETY: the API's contract, for all of this block.
        let (devices, options, headers) = unsafe {
            let names = list(names, header_count, "header_include_names")?;
            let header = |(&program, &name): (&Handle, &*const c_char)| {
                Ok(Header { name: text(name).into(), text: source_of(program)? })
            };
            let headers = list(headers, header_count, "input_headers")?.iter().zip(names);
            let headers = headers.map(header).collect::<Result<Vec<_>>>()?;
            (chosen(devices, count, &program.devices)?, text(options), headers)
        };
        let source = Source { text: &source_of(handle)?, options: &options, headers: &headers };
        let result = build_each(&program, &devices, &options, FAILURES, |_, gpu, log| {
            Ok(Binary { inputs: compile(gpu, source, log)?, kind: BinaryKind::Object })
        });
        // SAFETY: the API's contract.
        callback.inspect(|callback| unsafe { callback(handle, data) });
        result
    })
}

/// A link that fails still gives a program, for the sake of its log.
pub unsafe extern "C" fn clLinkProgram(
    context: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    part_count: u32,
    parts: *const Handle,
    callback: Callback,
    data: *mut c_void,
    status: Option<&mut Status>,
) -> Handle {
    const FAILURES: Failures =
        Failures { of_options: CL_INVALID_LINKER_OPTIONS, of_program: CL_LINK_PROGRAM_FAILURE };
    let mut handle = Handle::NULL;
    let outcome = guard("clLinkProgram", || {
        let all = &handles::get::<Context>(context)?.devices;
        // SAFETY: the API's contract.
        let (devices, options, parts) = unsafe {
            (
                chosen(devices, count, all)?,
                text(options),
                list(parts, part_count, "input_programs")?,
            )
        };
        CL_INVALID_VALUE.unless(!parts.is_empty(), "there is nothing to link")?;
        let parts =
            parts.iter().map(|&it| handles::get::<Program>(it)).collect::<Result<Vec<_>>>()?;
        let is_library = creates_library(&options)?;
        let builds = vec![Build::default(); devices.len()];
        handle = Program::create(context, devices.clone(), None, builds)?;
        let program = handles::get::<Program>(handle)?;
        let result = build_each(&program, &devices, &options, FAILURES, |device, gpu, _| {
            let inputs = parts.iter().map(|part| inputs_of(part, device));
            let inputs = inputs.collect::<zemock_runtime::Result<Vec<_>>>()?.concat();
            match is_library {
                true => Ok(Binary { inputs, kind: BinaryKind::Library }),
                false => executable(gpu, inputs),
            }
        });
        // SAFETY: the API's contract.
        callback.inspect(|callback| unsafe { callback(handle, data) });
        result
    });
    put(status, outcome);
    handle
}

/// The devices that a call names, which are `all` if it names none.
///
/// # Safety
/// As for [`list`].
unsafe fn chosen(start: *const Handle, count: u32, all: &[Handle]) -> Result<Vec<Handle>> {
    // SAFETY: the caller's contract.
    let named = unsafe { list(start, count, "device_list") }?;
    named.iter().try_for_each(|&device| position(device, all).map(drop))?;
    Ok(all.iter().filter(|device| named.is_empty() || named.contains(device)).copied().collect())
}

/// Records what `make` gives for each device, and returns the first failure.
fn build_each(
    program: &Program,
    devices: &[Handle],
    options: &str,
    failures: Failures,
    make: impl Fn(Handle, &Gpu, &mut String) -> zemock_runtime::Result<Binary>,
) -> Result<()> {
    let mut first_failure: Option<Error> = None;
    let mut done: Vec<(&Gpu, Build)> = Vec::new();
    for &device in devices {
        let gpu = handles::get::<Device>(device)?.gpu;
        // A source is compiled once for all the cards of a model.
        let is_alike = |other: &Gpu| program.source.is_some() && other.properties == gpu.properties;
        let alike = done.iter().find(|(other, _)| is_alike(other)).map(|(_, build)| build.clone());
        let build = alike.unwrap_or_else(|| {
            let mut log = String::new();
            let binary = make(device, gpu, &mut log).inspect_err(|why| {
                log += &format!("error: {why}\n");
                let status = match why.kind {
                    ErrorKind::NoCompiler => CL_COMPILER_NOT_AVAILABLE,
                    ErrorKind::InvalidBuildOptions => failures.of_options,
                    ErrorKind::InvalidArgument => CL_INVALID_OPERATION,
                    _ => failures.of_program,
                };
                first_failure.get_or_insert(status.because(why.to_string()));
            });
            let has_succeeded = Some(binary.is_ok());
            Build { has_succeeded, options: options.into(), log, binary: binary.ok() }
        });
        done.push((gpu, build.clone()));
        let place = &mut program.builds.lock()[position(device, &program.devices)?];
        // A program that was made from a binary has nothing else.
        let given = place.binary.take().filter(|_| program.source.is_none());
        *place = Build { binary: build.binary.or(given), ..build };
    }
    first_failure.map_or(Ok(()), Err)
}

fn compile(gpu: &Gpu, source: Source, log: &mut String) -> zemock_runtime::Result<Vec<Input>> {
    Ok(vec![opencl_c::compile(state::runtime()?, gpu, source, log)?])
}

fn executable(gpu: &Gpu, inputs: Vec<Input>) -> zemock_runtime::Result<Binary> {
    let kernels = opencl_c::link(gpu, &inputs)?;
    Ok(Binary { inputs, kind: BinaryKind::Executable { kernels } })
}

fn source_of(program: Handle) -> Result<Vec<u8>> {
    let source = handles::get::<Program>(program)?.source.clone();
    source.ok_or_else(|| CL_INVALID_OPERATION.because("the program was not made from source"))
}

fn binary_of(program: &Program, device: Handle) -> zemock_runtime::Result<Binary> {
    let binary = program.build_for(device).ok().and_then(|build| build.binary);
    binary.ok_or_else(|| error!(InvalidArgument, "a program has not been compiled for this device"))
}

fn inputs_of(program: &Program, device: Handle) -> zemock_runtime::Result<Vec<Input>> {
    let Binary { inputs, kind } = binary_of(program, device)?;
    match kind {
        BinaryKind::ForCard { .. } => Err(error!(InvalidArgument, "machine code cannot be linked")),
        _ => Ok(inputs),
    }
}

fn creates_library(options: &str) -> Result<bool> {
    let mut is_library = false;
    for option in options.split_whitespace() {
        let is_for_the_card = option.starts_with("-cl-intel-") || option.starts_with("-ze-");
        if option == "-create-library" {
            is_library = true;
        } else if !LINK_OPTIONS.contains(&option) && !is_for_the_card {
            return Err(CL_INVALID_LINKER_OPTIONS.because(format!("{option:?} is no link option")));
        }
    }
    Ok(is_library)
}
