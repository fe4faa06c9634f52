//! Kernels: their properties, settings and limits, and the ways to launch them.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use zemock_abi::*;

use super::Reason::*;
use super::{Area, scenarios};
use crate::client::{Client, spirv};

pub const AREA: Area = Area {
    name: "kernel",
    scenarios: scenarios![settings / 4, launches / 4, grid_barriers / 4, elsewhere / 4],
    deliberate: &[
        // The compiler's choices.
        (Unspecified, "zeKernelGetProperties(hKernel=demanding*): privateMemSize: *"),
        (Unspecified, "zeKernelGetProperties(hKernel=demanding*): spillMemSize: *"),
        (Unspecified, "zeKernelGetSourceAttributes(*): intel_reqd_workgroup_walk_order(*"),
        // The driver takes it, though the code is on another card.
        (Stricter, "zeCommandListAppendLaunchKernel(*): card SUCCESS*was built for card*"),
    ],
    prepare: || spirv("shapes.cl", &[]).and(spirv("assembled.spvasm", &[])).map(drop),
};

/// The kernels of shapes.cl, with a letter for each parameter: pointer, value or local.
const KERNELS: [(&CStr, &str); 7] = [
    (c"any_width", "pv"),
    (c"of_16", "ppvvvv"),
    (c"with_barrier", "p"),
    (c"with_blocks", "plll"),
    (c"shaped", "p"),
    (c"reduces", "p"),
    (c"without_arguments", ""),
];
const REQUIRED_SIZE: [u32; 3] = [8, 4, 2];
const KIB: usize = 1 << 10;
const NO_EVENT: ze_event_handle_t = ze_event_handle_t(0);

/// Every field of a kernel's properties, and its attributes.
pub fn describe(c: &Client, kernel: ze_kernel_handle_t) {
    let properties = |out| c.zeKernelGetProperties(kernel, out);
    c.query_linked::<_, ze_kernel_preferred_group_size_properties_t>(properties);
    c.query_linked::<_, zex_kernel_register_file_size_exp_t>(properties);
    let mut largest =
        ze_kernel_max_group_size_properties_ext_t { pNext: c.unknown_link(), ..Tagged::tagged() };
    c.query_with(Default::default(), (&raw mut largest).cast(), properties);
    c.fields("link.", &largest);

    let (mut text, mut size) = ([0 as c_char; 256], 0);
    c.zeKernelGetSourceAttributes(kernel, &mut size, null_mut());
    c.zeKernelGetSourceAttributes(kernel, &mut size, &mut text.as_mut_ptr());
    // SAFETY: the buffer ends with a zero.
    let attributes = unsafe { CStr::from_ptr(text.as_ptr()) }.to_string_lossy();
    c.fact("has that size", attributes.len() + 1 == size as usize);
    attributes.split_whitespace().for_each(|attribute| c.fact(attribute, "listed"));
}

pub fn suggest(c: &Client, kernel: ze_kernel_handle_t) {
    let extent = || match c.below(8) {
        0 => c.pick(&[0, 1, 251 * 251, 257 * 9, 1 << 20]),
        1 | 2 => 1 << c.below(13),
        3 | 4 => (1 + c.below(40) as u32) << c.below(8),
        _ => 1 + c.below(3000) as u32,
    };
    let dimensions = 1 + c.below(3);
    let [x, y, z] = std::array::from_fn(|axis| if axis < dimensions { extent() } else { 1 });
    let (mut across, mut down, mut deep) = (0, 0, 0);
    c.zeKernelSuggestGroupSize(kernel, x, y, z, &mut across, &mut down, &mut deep);
    c.fact("size", format!("{across} x {down} x {deep}"));
}

#[derive(Clone, Copy)]
struct Subject {
    kernel: ze_kernel_handle_t,
    name: &'static CStr,
    parameters: &'static str,
}

fn subjects(c: &Client) -> Vec<Subject> {
    let flags = c.mostly(c"", &[c"-ze-opt-large-register-file"]);
    let Some(module) = c.module(c.spirv_desc("shapes.cl", &[], flags)) else { return Vec::new() };
    let subject =
        |(name, parameters)| Some(Subject { kernel: c.kernel(module, name)?, name, parameters });
    KERNELS.into_iter().filter_map(subject).collect()
}

/// Where a pointer argument may lead.
fn pointers(c: &Client) -> Vec<*mut c_void> {
    // Smaller ones may share an allocation.
    const SIZE: usize = 5 << 20;
    let device = c.device_memory(SIZE);
    let others = [c.host_memory(SIZE), c.shared_memory(SIZE), c.plain_memory(KIB), null_mut()];
    [device, device.wrapping_add(100)].into_iter().chain(others).collect()
}

fn local_size(c: &Client) -> usize {
    let boundaries = [0, 1, KIB, 20 * KIB, 63 * KIB, 64 * KIB, 127 * KIB, 128 * KIB];
    c.mostly(c.below(5000), &boundaries)
}

fn group_size(c: &Client, subject: Subject) -> [u32; 3] {
    let boundaries = [
        [0, 1, 1],
        [1, 1, 0],
        [512, 1, 1],
        [1, 513, 1],
        [1, 1, 1024],
        [1025, 1, 1],
        [64, 32, 1],
        [u32::MAX, 2, 1],
    ];
    let usual = [1 + c.below(100) as u32, 1 + c.below(3) as u32, 1 + c.below(2) as u32];
    c.mostly(if subject.name == c"shaped" { REQUIRED_SIZE } else { usual }, &boundaries)
}

/// Intel's driver keeps a size that it refuses for not being the required one, and takes it the next
/// time. This puts the required one back.
fn restore_group_size(c: &Client, subject: Subject) {
    if subject.name == c"shaped" {
        let [x, y, z] = REQUIRED_SIZE;
        c.zeKernelSetGroupSize(subject.kernel, x, y, z);
    }
}

fn set_argument(c: &Client, Subject { kernel, parameters, .. }: Subject, pointers: &[*mut c_void]) {
    let index = c.below(parameters.len() + 1);
    let value = [c.pick(pointers), null_mut(), null_mut(), null_mut()];
    let (size, value) = match parameters.as_bytes().get(index) {
        Some(b'l') => (local_size(c), c.mostly(null(), &[value.as_ptr()])),
        Some(b'p') => (c.mostly(8, &[0, 4, 32]), c.mostly(value.as_ptr(), &[null()])),
        _ => (c.pick(&[0, 1, 4, 8, 16, 24, 32]), value.as_ptr()),
    };
    c.zeKernelSetArgumentValue(kernel, index as u32, size, value.cast());
}

/// The queries of profilers.
fn inspect(c: &Client, Subject { kernel, name, parameters }: Subject) {
    let length = name.count_bytes();
    let (mut text, mut size) = ([0 as c_char; 64], c.pick(&[0, 3, length, length + 1, 64]));
    c.zeKernelGetName(kernel, &mut size, c.mostly(text.as_mut_ptr(), &[null_mut()]));
    c.field("size", &size);
    c.field("name", &text);

    let index = c.below(parameters.len() + 1) as u32;
    c.value(|out| c.zexKernelGetArgumentSize(kernel, index, out));
    let (mut text, mut size) = ([0 as c_char; 64], c.pick(&[0, 1, 64, 64]));
    c.zexKernelGetArgumentType(kernel, index, &mut size, text.as_mut_ptr());
    c.field("size", &size);
    c.field("type", &text);

    let mut address = 0;
    c.zexKernelGetBaseAddress(kernel, &mut address);
    c.fact("has an address", address != 0);
    let (mut bytes, mut whole, mut room) = ([0; 16], 0, c.pick(&[0, 16]));
    c.zeKernelGetBinaryExp(kernel, &mut whole, null_mut());
    c.fact("has code", whole > 16);
    c.zeIntelKernelGetBinaryExp(kernel, &mut room, bytes.as_mut_ptr());
    c.field("size", &room);

    let allocations = |count, out| c.zeKernelGetAllocationPropertiesExp(kernel, count, out);
    for (index, allocation) in c.some(Tagged::tagged(), allocations).iter().enumerate() {
        let ze_kernel_allocation_exp_properties_t { base, size, r#type, argIndex, .. } =
            *allocation;
        c.field(&format!("{index}.base"), &(base as *const c_void));
        c.field(&format!("{index}.size"), &size);
        c.field(&format!("{index}.type"), &r#type);
        c.field(&format!("{index}.argIndex"), &argIndex);
    }
}

fn settings(c: &Client) {
    let pointers = pointers(c);
    for subject @ Subject { kernel, .. } in subjects(c) {
        for _ in 0..100 {
            match c.below(10) {
                0 => describe(c, kernel),
                1 => inspect(c, subject),
                2 | 3 => set_argument(c, subject, &pointers),
                4 => {
                    let [x, y, z] = group_size(c, subject);
                    c.zeKernelSetGroupSize(kernel, x, y, z);
                    restore_group_size(c, subject);
                }
                5 => {
                    // With more local memory than the device has, Intel's driver aborts.
                    let properties = c.query(|out| c.zeKernelGetProperties(kernel, out));
                    if properties.is_some_and(|it| it.localMemSize as usize <= 64 * KIB) {
                        c.value(|out| c.zeKernelSuggestMaxCooperativeGroupCount(kernel, out));
                    }
                }
                6 => {
                    let flags = c.pick(&[0, 1, 2, 4, 8, u32::MAX]);
                    c.zeKernelSetIndirectAccess(kernel, flags);
                    c.value(|out| c.zeKernelGetIndirectAccess(kernel, out));
                    c.zeKernelSetCacheConfig(kernel, flags);
                    c.zeKernelSchedulingHintExp(
                        kernel,
                        &mut ze_scheduling_hint_exp_desc_t { flags, ..Tagged::tagged() },
                    );
                    c.zeKernelSetGlobalOffsetExp(kernel, flags, 0, 1);
                }
                _ => suggest(c, kernel),
            }
        }
        c.zeKernelDestroy(kernel);
    }
}

fn groups(groupCountX: u32, groupCountY: u32) -> ze_group_count_t {
    ze_group_count_t { groupCountX, groupCountY, groupCountZ: 1 }
}

fn launch_chain(c: &Client) -> *const c_void {
    let cooperative = |isCooperative, pNext| {
        c.link(ze_command_list_append_launch_kernel_param_cooperative_desc_t {
            isCooperative,
            pNext,
            ..Tagged::tagged()
        })
    };
    match c.below(6) {
        0 => c.unknown_link(),
        1 => cooperative(1, c.unknown_link()),
        2 => cooperative(1, cooperative(0, null())),
        3 => cooperative(c.pick(&[0, 1]), null()),
        _ => null(),
    }
}

/// Counts for indirect launches.
fn counts_buffer(c: &Client) -> *mut c_void {
    let buffer = if c.one_in(2) { c.host_memory(KIB) } else { c.shared_memory(KIB) };
    // SAFETY: the host can write both kinds of memory.
    unsafe { buffer.cast::<[u32; 8]>().write([1; 8]) };
    buffer
}

/// Appends a launch in one of the ways that take the kernel as it is. No list is ever executed.
fn launch(
    c: &Client,
    list: ze_command_list_handle_t,
    mut kernel: ze_kernel_handle_t,
    count: ze_group_count_t,
    buffer: *mut c_void,
) {
    // The simulation divides work among tiles as no card does, and then aborts at an indirect launch.
    let mut tiles = 0;
    c.zeDeviceGetSubDevices(c.device, &mut tiles, null_mut());
    match c.below(if tiles > 0 { 4 } else { 6 }) {
        0 => c.zeCommandListAppendLaunchKernel(list, kernel, &count, NO_EVENT, 0, null_mut()),
        1 | 2 => c.zeCommandListAppendLaunchCooperativeKernel(
            list,
            kernel,
            &count,
            NO_EVENT,
            0,
            null_mut(),
        ),
        3 => c.zeCommandListAppendLaunchKernelWithParameters(
            list,
            kernel,
            &count,
            launch_chain(c),
            NO_EVENT,
            0,
            null_mut(),
        ),
        4 => c.zeCommandListAppendLaunchKernelIndirect(
            list,
            kernel,
            buffer.cast(),
            NO_EVENT,
            0,
            null_mut(),
        ),
        _ => {
            let (launches, counts) = (buffer.cast(), buffer.wrapping_add(16).cast());
            c.zeCommandListAppendLaunchMultipleKernelsIndirect(
                list,
                1,
                &mut kernel,
                launches,
                counts,
                NO_EVENT,
                0,
                null_mut(),
            )
        }
    };
}

fn launch_with_arguments(
    c: &Client,
    list: ze_command_list_handle_t,
    subject: Subject,
    pointers: &[*mut c_void],
) {
    let value =
        |kind| if kind == b'l' { [local_size(c), 0, 0] } else { [c.pick(pointers).addr(), 0, 0] };
    let mut values = Vec::from_iter(subject.parameters.bytes().map(value));
    let mut arguments =
        Vec::from_iter(values.iter_mut().map(|it| it.as_mut_ptr().cast::<c_void>()));
    let arguments = if c.one_in(8) { null_mut() } else { arguments.as_mut_ptr() };
    let [groupSizeX, groupSizeY, groupSizeZ] = group_size(c, subject);
    let size = ze_group_size_t { groupSizeX, groupSizeY, groupSizeZ };
    let (kernel, chain) = (subject.kernel, launch_chain(c));
    c.zeCommandListAppendLaunchKernelWithArguments(
        list,
        kernel,
        groups(2, 1),
        size,
        arguments,
        chain,
        NO_EVENT,
        0,
        null_mut(),
    );
    restore_group_size(c, subject);
    // It has changed the kernel.
    c.query(|out| c.zeKernelGetProperties(kernel, out));
}

fn launches(c: &Client) {
    let (pointers, Some(list)) = (pointers(c), c.list(0)) else { return };
    let buffer = counts_buffer(c);
    for subject in subjects(c) {
        for _ in 0..30 {
            let boundaries = [groups(0, 1), groups(1, 0), groups(100_000, 1), groups(u32::MAX, 1)];
            match c.below(4) {
                0 => set_argument(c, subject, &pointers),
                1 => launch_with_arguments(c, list, subject, &pointers),
                _ => launch(c, list, subject.kernel, c.mostly(groups(3, 2), &boundaries), buffer),
            }
        }
    }
}

fn grid_barriers(c: &Client) {
    let module = c.module(c.spirv_desc(
        "assembled.spvasm",
        &[],
        c.pick(&[c"", c"-ze-opt-large-register-file"]),
    ));
    let (Some(kernel), Some(list)) = (module.and_then(|it| c.kernel(it, c"gathers")), c.list(0))
    else {
        return;
    };
    let buffer = counts_buffer(c);
    for _ in 0..30 {
        c.zeKernelSetGroupSize(kernel, c.pick(&[1, 16, 17, 100, 256, 512]), 1, 1);
        let most =
            c.value(|out| c.zeKernelSuggestMaxCooperativeGroupCount(kernel, out)).unwrap_or(1);
        let count = c.pick(&[groups(1, 1), groups(most, 1), groups(most + 1, 1), groups(most, 2)]);
        launch(c, list, kernel, count, buffer);
    }
}

/// A launch on a list of any device, or of an engine that only copies.
fn elsewhere(c: &Client) {
    let module = c.module(c.spirv_desc("assembled.spvasm", &[], c""));
    let Some(kernel) = module.and_then(|it| c.kernel(it, c"large")) else { return };
    let (device, commandQueueGroupOrdinal) =
        if c.one_in(4) { (c.device, 1) } else { (c.pick(&c.devices), 0) };
    let desc = ze_command_list_desc_t { commandQueueGroupOrdinal, ..Tagged::tagged() };
    if let Some(list) = c.make("list", |out| c.zeCommandListCreate(c.context, device, &desc, out)) {
        c.zeCommandListAppendLaunchKernel(list, kernel, &groups(1, 1), NO_EVENT, 0, null_mut());
    }
}
