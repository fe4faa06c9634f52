//! Mutable lists.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use zemock_abi::*;

use super::Reason::*;
use super::{Area, scenarios};
use crate::client::{Client, spirv};

pub const AREA: Area = Area {
    name: "mutable",
    scenarios: scenarios![updates],
    deliberate: &[
        (Stricter, "zeCommandListUpdateMutable*(*): card *, * mutableCommandFlags lack *"),
        (
            Stricter,
            "zeCommandListUpdateMutableCommandKernelsExp(*): card SUCCESS, * was not listed *",
        ),
        (
            Stricter,
            "zeCommandListUpdateMutableCommandsExp(*): card SUCCESS, zemock ERROR_INVALID_GROUP_SIZE*",
        ),
        (
            Stricter,
            "zeCommandQueueExecuteCommandLists(*): card SUCCESS, * since the list was closed",
        ),
    ],
    prepare: || spirv("mutable.cl", &[]).map(drop),
};

const KERNEL: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION;

/// Intel's compiler is slow, so all runs share one module, on the last device.
/// That is never a card of several tiles, whose launches crash the simulation.
fn kernel(c: &Client, name: &CStr, out: *mut c_void) -> ze_kernel_handle_t {
    static MODULE: OnceLock<ze_module_handle_t> = OnceLock::new();
    let module = MODULE.get_or_init(|| {
        let code = spirv("mutable.cl", &[]).expect("the area has prepared it");
        c.shared_module(c.devices[c.devices.len() - 1], &code)
    });
    let kernel = c.kernel(*module, name).expect("a plain kernel is made");
    c.zeKernelSetArgumentValue(kernel, 0, size_of_val(&out), (&raw const out).cast());
    c.zeKernelSetArgumentValue(kernel, 1, 4, (&raw const out).cast());
    c.zeKernelSetGroupSize(kernel, 16, 1, 1);
    kernel
}

fn updates(c: &Client) {
    let (device, memory) = (c.devices[c.devices.len() - 1], c.host_memory(4096));
    let pNext = c.link(ze_mutable_command_list_exp_desc_t::tagged());
    let flags = c.pick(&[0, ZE_COMMAND_LIST_FLAG_IN_ORDER]);
    let desc = ze_command_list_desc_t { pNext, flags, ..Tagged::tagged() };
    let Some(list) = c.make("list", |out| c.zeCommandListCreate(c.context, device, &desc, out))
    else {
        return;
    };
    let mut kernels = [c"store", c"gather", c"report"].map(|name| kernel(c, name, memory));
    c.zeKernelSetArgumentValue(kernels[1], 2, 4, null());
    let events = [c.latch("first", 0), c.latch("second", 0)];

    let no_groups = c.host_memory(12);
    // SAFETY: it has so many bytes.
    unsafe { no_groups.write_bytes(0, 12) };
    let mut ids = Vec::new();
    for round in 0..3 {
        let flags = c.pick(&[0, 0, 0, 1, 6, 0x38, 0x7f, 0x7f, KERNEL | 2, 0x1003]);
        let desc = ze_mutable_command_id_exp_desc_t { flags, ..Tagged::tagged() };
        let id = c.value(|out| match c.pick(&[0, 2, 2, 2, 3]) {
            0 => c.zeCommandListGetNextCommandIdExp(list, &desc, out),
            count => c.zeCommandListGetNextCommandIdWithKernelsExp(
                list,
                &desc,
                count,
                kernels.as_mut_ptr(),
                out,
            ),
        });
        ids.extend(id);
        let (signal, (count, waits)) = (c.maybe_event(&events), c.some_events(&events));
        let (no_signal, groups) = (
            Default::default(),
            ze_group_count_t { groupCountX: 2, groupCountY: 1, groupCountZ: 1 },
        );
        match c.below(8) {
            0 => c.zeCommandListAppendMemoryFill(
                list,
                memory,
                memory,
                1,
                64,
                no_signal,
                0,
                null_mut(),
            ),
            1 => c.zeCommandListAppendMemoryCopy(
                list,
                memory.wrapping_byte_add(64),
                memory,
                64,
                no_signal,
                0,
                null_mut(),
            ),
            2 => c.zeCommandListAppendLaunchKernelIndirect(
                list,
                kernels[0],
                no_groups.cast(),
                no_signal,
                0,
                null_mut(),
            ),
            3 => c.zeCommandListAppendBarrier(list, no_signal, 0, null_mut()),
            _ => ZE_RESULT_SUCCESS,
        };
        let kernel = c.pick(&kernels[..2]);
        match c.below(8) {
            // An id that is refused would change the flags of one that still waits for its launch.
            0 if round == 2 => break,
            1 | 2 => c.zeCommandListAppendLaunchCooperativeKernel(
                list, kernel, &groups, signal, count, waits,
            ),
            _ => c.zeCommandListAppendLaunchKernel(list, kernel, &groups, signal, count, waits),
        };
    }
    c.zeCommandListClose(list);

    for _ in 0..ids.len() * 3 {
        let mut id = c.pick(&ids);
        let result = match c.below(6) {
            0 => c.zeCommandListUpdateMutableCommandSignalEventExp(list, id, c.pick(&events)),
            1 => {
                let (count, waits) = c.some_events(&[events[0], events[1], Default::default()]);
                c.zeCommandListUpdateMutableCommandWaitEventsExp(list, id, count, waits)
            }
            2 => c.zeCommandListUpdateMutableCommandKernelsExp(
                list,
                1,
                &mut id,
                &mut c.mostly(c.pick(&kernels[..2]), &kernels),
            ),
            _ => {
                let desc = ze_mutable_commands_exp_desc_t {
                    pNext: change(c, id, memory),
                    ..Tagged::tagged()
                };
                c.zeCommandListUpdateMutableCommandsExp(list, &desc)
            }
        };
        // A card keeps the count that it has refused, and so refuses the next updates too.
        if result == ZE_RESULT_ERROR_UNSUPPORTED_SIZE {
            return;
        }
    }
    if !c.one_in(4) {
        c.zeCommandListClose(list);
    }
    let desc = ze_command_queue_desc_t::tagged();
    let queue = c.make("queue", |out| c.zeCommandQueueCreate(c.context, device, &desc, out));
    c.zeCommandQueueExecuteCommandLists(
        queue.unwrap_or_default(),
        1,
        &mut { list },
        Default::default(),
    );
}

/// A link that changes one thing of a launch.
fn change(c: &Client, commandId: u64, memory: *mut c_void) -> *mut c_void {
    match c.below(7) {
        0 => {
            let groupCountX = c.pick(&[1, 4, 4, 100_000]);
            let pGroupCount =
                c.link(ze_group_count_t { groupCountX, groupCountY: 1, groupCountZ: 1 }).cast();
            c.link(ze_mutable_group_count_exp_desc_t { commandId, pGroupCount, ..Tagged::tagged() })
        }
        1 => c.link(ze_mutable_group_size_exp_desc_t {
            commandId,
            groupSizeX: c.pick(&[1, 32, 256]),
            groupSizeY: 1,
            groupSizeZ: 1,
            ..Tagged::tagged()
        }),
        2 => c.link(ze_mutable_global_offset_exp_desc_t {
            commandId,
            offsetX: 3,
            ..Tagged::tagged()
        }),
        3 => c.unknown_link(),
        _ => {
            let argIndex = c.pick(&[0, 0, 1, 1, 2, 3]);
            let pArgValue = if argIndex == 2 { null_mut() } else { c.link([memory.addr(), 0]) };
            let argSize = c.pick(&[4, 8, 8, 16]);
            c.link(ze_mutable_kernel_argument_exp_desc_t {
                commandId,
                argIndex,
                argSize,
                pArgValue,
                ..Tagged::tagged()
            })
        }
    }
}
