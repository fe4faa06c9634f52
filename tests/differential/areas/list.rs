//! Queues, lists and fences.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use zemock_abi::*;

use super::Reason::*;
use super::{Area, scenarios};
use crate::client::{Client, count_call};

pub const AREA: Area = Area {
    name: "list",
    scenarios: scenarios![queues, immediate_lists, regular_lists, executions, older_transfers / 2],
    deliberate: &[
        // It never finishes what was submitted.
        (Simulation, "zeFenceQueryStatus(*): card NOT_READY, zemock SUCCESS*"),
        (Simulation, "zeFenceHostSynchronize(*): card SUCCESS, zemock NOT_READY*"),
        (Stricter, "zeCommand*CommandLists*(*): card SUCCESS, * cannot run in group *"),
        (Stricter, "zeCommand*CommandLists*(*): card SUCCESS, * cannot run on card *"),
        (Stricter, "zeCommandQueueExecuteCommandLists(*): card SUCCESS, * uses another engine"),
    ],
    prepare: || Ok(()),
};

const NO_EVENT: ze_event_handle_t = ze_event_handle_t(0);

fn link(c: &Client) -> *mut c_void {
    match c.below(8) {
        0 => c.unknown_link(),
        1 => c.link(ze_queue_priority_desc_t {
            priority: c.pick(&[-5, -1, 0, 3]),
            ..Tagged::tagged()
        }),
        2 => c.link(ze_synchronized_dispatch_exp_desc_t {
            flags: c.pick(&[0, 1, 2]),
            ..Tagged::tagged()
        }),
        3 => c.link(zex_intel_queue_copy_operations_offload_hint_exp_desc_t {
            copyOffloadEnabled: c.pick(&[0, 1]),
            ..Tagged::tagged()
        }),
        _ => null_mut(),
    }
}

fn queue_desc(c: &Client) -> ze_command_queue_desc_t {
    ze_command_queue_desc_t {
        pNext: link(c),
        ordinal: c.pick(&[0, 0, 0, 1, 1, 2, 3, u32::MAX]),
        index: c.mostly(0, &[1, 7, 8, u32::MAX]),
        flags: c.pick(&[0, 1, 2, 2, 4, 6, 0x100]),
        mode: ze_command_queue_mode_t(c.pick(&[0, 1, 2, 77])),
        priority: ze_command_queue_priority_t(c.pick(&[0, 0, 1, 2, 77])),
        ..Tagged::tagged()
    }
}

fn queues(c: &Client) {
    let (mut lowest, mut highest) = (0, 0);
    c.zeDeviceGetPriorityLevels(c.device, &mut lowest, &mut highest);
    c.field("levels", &[lowest, highest]);
    let desc = queue_desc(c);
    let create = |out| c.zeCommandQueueCreate(c.context, c.device, &desc, out);
    let Some(queue) = c.make("queue", create) else { return };
    c.value(|out| c.zeCommandQueueGetOrdinal(queue, out));
    c.value(|out| c.zeCommandQueueGetIndex(queue, out));
    c.value(|out| c.zeCommandQueueGetFlags(queue, out));
    c.value(|out| c.zeCommandQueueGetMode(queue, out));
    c.value(|out| c.zeCommandQueueGetPriority(queue, out));
    c.zeCommandQueueSynchronize(queue, c.pick(&[0, 1, u64::MAX]));

    let desc = ze_fence_desc_t { flags: c.pick(&[0, 1, 2, 3]), ..Tagged::tagged() };
    let Some(fence) = c.make("fence", |out| c.zeFenceCreate(queue, &desc, out)) else { return };
    c.fact("status", c.zeFenceQueryStatus(fence).0);
    c.zeFenceReset(fence);
    c.zeFenceQueryStatus(fence);
    c.zeFenceDestroy(fence);
    c.zeCommandQueueDestroy(queue);
}

fn immediate_lists(c: &Client) {
    let desc = queue_desc(c);
    let create = |out| c.zeCommandListCreateImmediate(c.context, c.device, &desc, out);
    c.make("immediate", create).into_iter().for_each(|list| use_any_list(c, list));
}

fn regular_lists(c: &Client) {
    let mutable = || c.link(ze_mutable_command_list_exp_desc_t::tagged());
    let desc = ze_command_list_desc_t {
        pNext: if c.one_in(4) { mutable() } else { link(c) },
        commandQueueGroupOrdinal: c.mostly(0, &[1, 2, 3, u32::MAX]),
        flags: c.pick(&[0, 1, 2, 4, 8, 8, 0x10, 0x28, 0x40, 0x1000]),
        ..Tagged::tagged()
    };
    let create = |out| c.zeCommandListCreate(c.context, c.device, &desc, out);
    c.make("regular", create).into_iter().for_each(|list| use_any_list(c, list));
}

fn use_any_list(c: &Client, list: ze_command_list_handle_t) {
    c.value(|out| c.zeCommandListGetDeviceHandle(list, out));
    c.value(|out| c.zeCommandListGetContextHandle(list, out));
    c.value(|out| c.zeCommandListGetOrdinal(list, out));
    c.value(|out| c.zeCommandListGetFlags(list, out));
    c.value(|out| c.zeCommandListIsImmediate(list, out));
    c.value(|out| c.zeCommandListIsMutableExp(list, out));
    c.value(|out| c.zeCommandListImmediateGetIndex(list, out));
    c.value(|out| c.zeCommandListImmediateGetFlags(list, out));
    c.value(|out| c.zeCommandListImmediateGetMode(list, out));
    c.value(|out| c.zeCommandListImmediateGetPriority(list, out));
    let cleanups = Box::into_raw(Box::new(0u32));
    // SAFETY: it is never freed.
    let count = || c.fact("cleanups", unsafe { *cleanups });
    for _ in 0..6 {
        match c.below(7) {
            0 => c.zeCommandListClose(list),
            1 => c.zeCommandListReset(list),
            2 => c.zeCommandListHostSynchronize(list, u64::MAX),
            3 => c.zeCommandListCreateCloneExp(list, &mut Default::default()),
            4 => c.zeCommandListAppendBarrier(list, NO_EVENT, 0, null_mut()),
            _ => {
                let function = c.mostly(Some(count_call as unsafe extern "C" fn(_)), &[None]);
                c.zexCommandListSetCleanupCallback(list, function, cleanups.cast(), null())
            }
        };
        count();
    }
    c.zeCommandListDestroy(list);
    count();
}

fn executions(c: &Client) {
    let mut lists = Vec::new();
    for _ in 0..c.pick(&[1, 1, 2]) {
        let list = if c.one_in(10) {
            Some(c.list_of_kind(true, false))
        } else {
            c.list(c.mostly(0, &[1]))
        };
        let Some(list) = list else { return };
        c.zeCommandListAppendBarrier(list, NO_EVENT, 0, null_mut());
        if c.value(|out| c.zeCommandListIsImmediate(list, out)) == Some(0) && !c.one_in(6) {
            c.zeCommandListClose(list);
        }
        lists.push(list);
    }
    let (count, lists) = (lists.len() as u32, lists.as_mut_ptr());
    if c.one_in(3) {
        let (runner, done) = (c.list_of_kind(!c.one_in(6), c.one_in(2)), c.latch("done", 0));
        let link = c.mostly(null_mut(), &[c.unknown_link()]);
        c.zeCommandListImmediateAppendCommandListsExp(runner, count, lists, done, 0, null_mut());
        c.zeCommandListImmediateAppendCommandListsWithParameters(
            runner,
            count,
            lists,
            link,
            NO_EVENT,
            0,
            null_mut(),
        );
        return;
    }
    let queue = |name, device| {
        let desc = ze_command_queue_desc_t { ordinal: c.mostly(0, &[1]), ..Tagged::tagged() };
        c.make(name, |out| c.zeCommandQueueCreate(c.context, device, &desc, out))
    };
    let device = c.mostly(c.device, &c.devices);
    let (Some(queue), Some(other)) = (queue("queue", device), queue("other", device)) else {
        return;
    };
    let (owner, desc) = (c.mostly(queue, &[other]), ze_fence_desc_t::tagged());
    let Some(fence) = c.make("fence", |out| c.zeFenceCreate(owner, &desc, out)) else { return };
    if c.zeCommandQueueExecuteCommandLists(queue, count, lists, fence) == ZE_RESULT_SUCCESS {
        c.zeCommandQueueSynchronize(queue, u64::MAX);
    }
    c.zeFenceQueryStatus(fence);
    c.zeFenceHostSynchronize(fence, u64::MAX);
}

fn older_transfers(c: &Client) {
    let (list, mut event) = (c.list_of_kind(false, c.one_in(2)), c.latch("event", 0));
    let (to, from) = (c.device_memory(64), c.host_memory(64));
    for _ in 0..4 {
        let (to, from) = (c.mostly(to, &[null_mut()]), c.mostly(from, &[null_mut()]));
        let link = c.mostly(null_mut(), &[c.unknown_link()]);
        let (count, waits) = c.mostly((0, null_mut()), &[(1, &raw mut event), (1, null_mut())]);
        if c.one_in(2) {
            c.zexCommandListAppendMemoryCopyWithParameters(
                list, to, from, 64, link, count, waits, NO_EVENT,
            );
        } else {
            c.zexCommandListAppendMemoryFillWithParameters(
                list, to, from, 4, 64, link, NO_EVENT, count, waits,
            );
        }
    }
}
