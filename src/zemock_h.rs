//! The functions of zemock.h.

use std::ffi::CString;

use parking_lot::Mutex;
use zemock_exec::{Argument, Launch, Region};

use crate::ffi::prelude::*;

pub static API: zemock_api_t = zemock_api_t {
    size: size_of::<zemock_api_t>(),
    version: concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast(),
    register_kernel: zemock_register_kernel,
    inject: zemock_inject,
    clear_faults: zemock_clear_faults,
    get_counters: zemock_get_counters,
};

export! {
    fn zemock_register_kernel(name: *const c_char, argument_count: u32, argument_sizes: *const usize [argument_count], function: zemock_kernel_fn, user_data: *mut c_void) -> ze_result_t;
    fn zemock_inject(rules: *const c_char) -> ze_result_t;
    fn zemock_clear_faults() -> ze_result_t;
    fn zemock_get_counters(device: ze_device_handle_t, counters: *mut zemock_counters_t) -> ze_result_t;
    fn zemock_map(launch: *const zemock_launch_t, pointer: *const c_void, size: usize) -> *mut c_void;
}

/// A launch in progress. The application sees the first field, and `map` finds the rest from it.
#[repr(C)]
struct Call<'a> {
    public: zemock_launch_t,
    launch: &'a Launch,
    /// Keeps what was mapped from being reused before the function returns.
    mapped: Mutex<Vec<Region>>,
    first_fault: Mutex<Option<String>>,
}

impl Api {
    fn zemock_inject(rules: &CStr) -> Result<()> {
        runtime()?.faults().inject(&rules.to_string_lossy())
    }

    fn zemock_clear_faults() -> Result<()> {
        runtime().map(|runtime| runtime.faults().clear())
    }

    fn zemock_get_counters(
        device: Option<&Arc<Device>>,
        out: Out<zemock_counters_t>,
    ) -> Result<()> {
        let (member, size) = (&runtime()?.member, out.get().size);
        let needed = size_of::<zemock_counters_t>();
        ensure!(size >= needed, InvalidSize, "counters->size is {size}, and not {needed}");
        let mut counters = zemock_counters_t { size, ..Default::default() };
        let all = || member.node().topology.select_tiles(None, None).collect();
        for used in device
            .map_or_else(all, |device| device.tiles())
            .iter()
            .map(|&tile| member.process().usage_of(tile))
        {
            counters.memory += used.memory;
            counters.peak_memory += used.peak_memory;
            for engine in used.engines {
                counters.launches += engine.launches;
                counters.bytes_copied += engine.bytes_copied;
                if engine.compute {
                    counters.cslice_launches[engine.index as usize] += engine.launches;
                }
            }
        }
        out.set(counters)
    }

    /// # Safety
    /// `function` can be called with `data` from any thread, from now on.
    unsafe fn zemock_register_kernel(
        name: &CStr,
        _: u32,
        sizes: Option<&[usize]>,
        function: zemock_kernel_fn,
        data: Address,
    ) -> Result<()> {
        let function = function.ok_or_else(|| error!(NullPointer, "function is null"))?;
        // SAFETY: the caller's contract.
        let call = move |launch: &Call| unsafe {
            function(std::ptr::from_ref(launch).cast(), data.0 as *mut c_void)
        };
        runtime()?.register_kernel(
            &name.to_string_lossy(),
            sizes,
            Arc::new(move |name, launch| run(name, launch, call)),
        )
    }

    /// # Safety
    /// `launch` is null, or is what a kernel's function that is still running was given.
    unsafe fn zemock_map(
        launch: *const zemock_launch_t,
        address: Address,
        size: usize,
    ) -> Result<*mut c_void> {
        // SAFETY: the caller's contract, and a `Call` starts with its public part.
        let call = unsafe { launch.cast::<Call>().as_ref() }
            .ok_or_else(|| error!(NullPointer, "launch is null"))?;
        let mut mapped = call.mapped.lock();
        if !mapped.iter().any(|region| region.host(address, 1).is_some()) {
            mapped.extend(call.launch.memory.region(address));
        }
        let host = mapped.iter().find_map(|region| region.host(address, size as u64));
        if host.is_none() && size > 0 {
            let memory = runtime()?.memory();
            let fault =
                || format!("asked to map {size} bytes at {address}: {}", memory.describe(address));
            call.first_fault.lock().get_or_insert_with(fault);
        }
        Ok(host.unwrap_or_default().cast())
    }
}

fn run(
    name: &str,
    launch: &Launch,
    function: impl Fn(&Call) -> i32,
) -> std::result::Result<(), String> {
    // Copied so that a function may read a value in place, whatever its type's alignment.
    let aligned: Vec<Vec<Aligned>> = launch.arguments.iter().map(aligned).collect();
    let describe = |(argument, value): (&Argument, &Vec<Aligned>)| match argument {
        Argument::Bytes(bytes) => {
            zemock_argument_t { size: bytes.len(), value: value.as_ptr().cast() }
        }
        Argument::Image(_) => zemock_argument_t { size: 0, value: std::ptr::null() },
        Argument::Local { size } => {
            zemock_argument_t { size: *size as usize, value: std::ptr::null() }
        }
    };
    let arguments: Vec<_> = launch.arguments.iter().zip(&aligned).map(describe).collect();
    let name = CString::new(name).unwrap_or_default();
    let public = zemock_launch_t {
        size: size_of::<zemock_launch_t>(),
        name: name.as_ptr(),
        group_count: launch.group_count,
        group_size: launch.group_size,
        global_offset: launch.global_offset,
        card: launch.engine.card,
        tile: launch.engine.tile,
        cslice: launch.engine.cslice,
        argument_count: arguments.len() as u32,
        arguments: arguments.as_ptr(),
        map: zemock_map,
    };
    let call = Call { public, launch, mapped: Mutex::default(), first_fault: Mutex::default() };
    match (function(&call), call.first_fault.into_inner()) {
        (_, Some(fault)) => Err(fault),
        (0, None) => Ok(()),
        (status, None) => Err(format!("returned {status}")),
    }
}

/// As strictly aligned as the widest vector, `double16`.
#[repr(C, align(128))]
struct Aligned([u8; 128]);

fn aligned(argument: &Argument) -> Vec<Aligned> {
    let Argument::Bytes(bytes) = argument else { return Vec::new() };
    let padded =
        |chunk: &[u8]| Aligned(std::array::from_fn(|index| chunk.get(index).copied().unwrap_or(0)));
    bytes.chunks(size_of::<Aligned>()).map(padded).collect()
}
