//! Adds up the first twelve million squares, with a share on every device of the node.
//!
//! It is an ordinary Level Zero client that opens the loader by name. It needs no Level Zero
//! package, because the declarations come from the abi crate and the kernels are builtin.

#![allow(non_snake_case, clippy::print_stdout)]

use std::error::Error;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use zemock_abi::*;

const TERMS: u64 = 12_000_000;
const GROUP: u32 = 256;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Loader(libloading::Library);

macro_rules! methods {
    ($(fn $name:ident($($argument:ident: $ty:ty $([$length:ident])?),*) -> $outcome:ty;)*) => {
        #[allow(dead_code, clippy::too_many_arguments)]
        impl Loader {$(
            unsafe fn $name(&self, $($argument: $ty),*) -> Result<$outcome> {
                type Function = unsafe extern "C" fn($($ty),*) -> $outcome;
                // SAFETY: the type is the function's declared one.
                Ok(unsafe { self.0.get::<Function>(stringify!($name).as_bytes())?($($argument),*) })
            }
        )*}
    };
}
for_each_function!(methods);

/// Makes a call that must succeed.
macro_rules! call {
    ($ze:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: each pointer is to a local or an allocation that outlives its use.
        match unsafe { $ze.$name($($argument),*) }? {
            ZE_RESULT_SUCCESS => {}
            code => return Err(format!("{}: {}", stringify!($name), code.name().unwrap_or("?")).into()),
        }
    };
}

fn main() -> Result<()> {
    // SAFETY: a Level Zero loader is safe to load.
    let ze = Loader(unsafe { libloading::Library::new("libze_loader.so.1") }?);
    let (mut driver, mut context, mut count) = Default::default();
    call!(ze.zeInit(ZE_INIT_FLAG_GPU_ONLY));
    call!(ze.zeDriverGet(&mut 1, &mut driver));
    call!(ze.zeContextCreate(driver, &Tagged::tagged(), &mut context));
    call!(ze.zeDeviceGet(driver, &mut count, null_mut()));
    let mut devices = vec![Default::default(); count as usize];
    call!(ze.zeDeviceGet(driver, &mut count, devices.as_mut_ptr()));

    let mut sums = vec![0; devices.len()];
    let mut lists = Vec::new();
    let bound = |index: usize| TERMS * index as u64 / u64::from(count);
    for (index, (&device, sum)) in devices.iter().zip(&mut sums).enumerate() {
        lists.push(submit(&ze, context, device, bound(index)..bound(index + 1), sum)?);
    }
    for list in lists {
        call!(ze.zeCommandListHostSynchronize(list, u64::MAX));
    }

    let mut properties = ze_device_properties_t::tagged();
    call!(ze.zeDeviceGetProperties(devices[0], &mut properties));
    // SAFETY: the driver terminates the name.
    let name = unsafe { CStr::from_ptr(properties.name.as_ptr()) };
    println!("{count} devices: {}", name.to_string_lossy());

    let total = sums.into_iter().fold(0, u64::wrapping_add);
    let n = u128::from(TERMS);
    let expected = ((n - 1) * n * (2 * n - 1) / 6) as u64;
    println!("the squares below {TERMS} add up to {total} (mod 2^64)");
    if total == expected { Ok(()) } else { Err(format!("expected {expected}").into()) }
}

/// Starts one device on its terms. `sum` holds the result once the list is done.
fn submit(
    ze: &Loader,
    context: ze_context_handle_t,
    device: ze_device_handle_t,
    terms: std::ops::Range<u64>,
    sum: *mut u64,
) -> Result<ze_command_list_handle_t> {
    let (mut list, mut module, mut memory) = Default::default();
    let none = ze_event_handle_t::default();
    let n = terms.end - terms.start;
    let queue =
        ze_command_queue_desc_t { flags: ZE_COMMAND_QUEUE_FLAG_IN_ORDER, ..Tagged::tagged() };
    call!(ze.zeCommandListCreateImmediate(context, device, &queue, &mut list));
    call!(ze.zeMemAllocDevice(
        context,
        &Tagged::tagged(),
        8 * (n as usize + 1),
        8,
        device,
        &mut memory
    ));
    let (numbers, result) = (memory as u64, memory.wrapping_byte_add(8 * n as usize));

    let text = b"zemock:builtin";
    let source = ze_module_desc_t {
        format: ZE_MODULE_FORMAT_NATIVE,
        inputSize: text.len(),
        pInputModule: text.as_ptr(),
        ..Tagged::tagged()
    };
    call!(ze.zeModuleCreate(context, device, &source, &mut module, null_mut()));
    let launch = |name: &CStr, arguments: &[u64]| -> Result<()> {
        let mut kernel = Default::default();
        call!(ze.zeKernelCreate(
            module,
            &ze_kernel_desc_t { pKernelName: name.as_ptr(), ..Tagged::tagged() },
            &mut kernel
        ));
        for (index, argument) in (0..).zip(arguments) {
            call!(ze.zeKernelSetArgumentValue(
                kernel,
                index,
                8,
                std::ptr::from_ref(argument).cast()
            ));
        }
        call!(ze.zeKernelSetGroupSize(kernel, GROUP, 1, 1));
        let groups = ze_group_count_t {
            groupCountX: (n as u32).div_ceil(GROUP),
            groupCountY: 1,
            groupCountZ: 1,
        };
        call!(ze.zeCommandListAppendLaunchKernel(list, kernel, &groups, none, 0, null_mut()));
        Ok(())
    };
    launch(c"iota_u64", &[terms.start, numbers, n])?;
    launch(c"dot_u64", &[numbers, numbers, result as u64, n])?;
    call!(ze.zeCommandListAppendMemoryCopy(list, sum.cast(), result, 8, none, 0, null_mut()));
    Ok(list)
}
