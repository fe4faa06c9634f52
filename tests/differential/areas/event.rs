//! Events of both kinds, the commands that use them, waits on memory and external semaphores.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use zemock_abi::*;

use super::Reason::*;
use super::{Area, scenarios};
use crate::client::{Client, do_nothing};

pub const AREA: Area = Area {
    name: "event",
    scenarios: scenarios![
        pools,
        counter_events,
        commands,
        shared_pools / 2,
        shared_events / 50,
        timestamps / 2,
        memory_words / 2,
        semaphores / 2
    ],
    deliberate: &[
        // It never finishes what was submitted, and never waits.
        (Simulation, "zeEventQuery*(*): card NOT_READY, zemock SUCCESS*"),
        (Simulation, "zeEventHostSynchronize(*): card SUCCESS, zemock NOT_READY*"),
        // It runs without static partitioning, which these need.
        (Simulation, "zeEventQuery*TimestampsE*(*): card ERROR_UNSUPPORTED_FEATURE, *"),
        // It has no kernel driver.
        (Simulation, "zeEventPoolGetIpcHandle(*): card ERROR_UNSUPPORTED_FEATURE, zemock SUCCESS*"),
        (Simulation, "zeEventPoolOpenIpcHandle(*): card ERROR_INVALID_ARGUMENT, zemock SUCCESS*"),
        (Simulation, "ze*CounterBased*OpenIpcHandle(*): card crash, zemock SUCCESS*"),
        (
            Simulation,
            "zeDeviceImportExternalSemaphoreExt(*): card ERROR_UNSUPPORTED_FEATURE, zemock SUCCESS*",
        ),
        (
            Stricter,
            "zeCommandListAppendQueryKernelTimestamps(*): card SUCCESS, * without a timestamp flag",
        ),
        (Stricter, "zeCommandListAppendBarrier(*): card SUCCESS, * needs DEVICE_TIMESTAMP too"),
        (
            DriverCrashes,
            "zeCommandListAppendHostFunction(*): both * cannot be the first to signal *",
        ),
        (Stricter, "zexCommandListAppend*Memory(*): * is not aligned to *"),
        (
            NotImplemented,
            "ze*GetDeviceAddress(*): card SUCCESS, * that processes share is not implemented",
        ),
        // The driver checks nothing of a barrier that it can leave out, which depends on what came before.
        (
            Stricter,
            "ze*(*): card SUCCESS, *zeCommandListAppendBarrier: * flag that this list needs*",
        ),
        (
            Stricter,
            "ze*(*): card SUCCESS, *zeCommandListAppendSignalEvent: * flag that this list needs*",
        ),
        // A card also splits a copy among its engines.
        (
            Unspecified,
            "zeDeviceGetAggregatedCopyOffloadIncrementValue(*): value: card 12, zemock 1",
        ),
    ],
    prepare: || Ok(()),
};

const NO_EVENT: ze_event_handle_t = ze_event_handle_t(0);

/// On a card of several tiles, the simulation crashes where it needs static partitioning.
fn has_tiles(c: &Client) -> bool {
    !c.all(|count, out| c.zeDeviceGetSubDevices(c.device, count, out)).is_empty()
}

fn sync_mode(c: &Client) -> *mut c_void {
    let syncModeFlags = c.pick(&[0, 1, 2, 3]);
    match c.below(8) {
        0 => c.link(ze_event_sync_mode_desc_t { syncModeFlags, ..Tagged::tagged() }),
        1 => c.link(zex_intel_event_sync_mode_exp_desc_t { syncModeFlags, ..Tagged::tagged() }),
        2 => c.unknown_link(),
        _ => null_mut(),
    }
}

fn describe(c: &Client, event: ze_event_handle_t) {
    c.value(|out| c.zeEventGetEventPool(event, out));
    c.value(|out| c.zeEventGetSignalScope(event, out));
    c.value(|out| c.zeEventGetWaitScope(event, out));
    c.value(|out| c.zeEventGetCounterBasedFlags(event, out));
    let mut address = 0;
    c.zeEventCounterBasedGetDeviceAddress(event, &mut 0, c.mostly(&raw mut address, &[null_mut()]));
}

fn pools(c: &Client) {
    let counter = ze_event_pool_counter_based_exp_desc_t {
        flags: c.pick(&[0, 1, 2, 3, 4, 5]),
        ..Tagged::tagged()
    };
    let pNext = match c.below(6) {
        0 | 1 => c.link(counter),
        2 => c.link(ze_fence_desc_t { pNext: c.link(counter), ..Tagged::tagged() }),
        _ => null_mut(),
    };
    let (flags, count) = (c.pick(&[0, 1, 1, 3, 5, 9, 12, 0x101]), c.pick(&[1, 3, 3, 1000]));
    let desc = ze_event_pool_desc_t { pNext, flags, count, ..Tagged::tagged() };
    let (mut devices, device_count) = ([c.device, c.pick(&c.devices)], c.pick(&[0, 1, 2]));
    let create =
        |out| c.zeEventPoolCreate(c.context, &desc, device_count, devices.as_mut_ptr(), out);
    let Some(pool) = c.make("pool", create) else { return };
    c.value(|out| c.zeEventPoolGetFlags(pool, out));
    c.value(|out| c.zeEventPoolGetContextHandle(pool, out));
    let mut events = Vec::new();
    for name in ["first", "second", "third"] {
        let [signal, wait] = [(); 2].map(|()| c.pick(&[0, 1, 4, 7, 0x100]));
        let index = c.pick(&[0, 0, 2, 3, u32::MAX]);
        let desc = ze_event_desc_t { pNext: sync_mode(c), index, signal, wait, ..Tagged::tagged() };
        events.extend(c.make(name, |out| c.zeEventCreate(pool, &desc, out)));
    }
    // A handle that has seen its event signalled remembers that, so all are reset together.
    for &signalled in &events {
        describe(c, signalled);
        c.zeEventHostSignal(signalled);
        events.iter().for_each(|&event| c.fact("status", c.zeEventQueryStatus(event).0));
        events.iter().for_each(|&event| _ = c.zeEventHostReset(event));
    }
    events.into_iter().for_each(|event| _ = c.zeEventDestroy(event));
    c.zeEventPoolDestroy(pool);
}

/// A link that gives an event a counter of the application's.
fn external_counter(c: &Client, counter: *mut u64) -> *mut c_void {
    let deviceAddress = c.mostly(counter, &[null_mut(), c.plain_memory(8).cast()]);
    let (hostAddress, incrementValue) = (c.mostly(counter, &[null_mut()]), c.mostly(2, &[0]));
    let completionValue = c.pick(&[0, 4, 6]);
    macro_rules! link {
        ($type:ident, $field:ident) => {
            c.link($type { deviceAddress, $field, completionValue, ..Tagged::tagged() })
        };
    }
    // SAFETY: each is null, or a word that the host can write.
    unsafe {
        [counter, deviceAddress].iter().filter(|it| !it.is_null()).for_each(|it| it.write(4))
    };
    match c.below(4) {
        0 => link!(ze_event_counter_based_external_sync_allocation_desc_t, hostAddress),
        1 => link!(zex_counter_based_event_external_sync_alloc_properties_t, hostAddress),
        2 => link!(ze_event_counter_based_external_aggregate_storage_desc_t, incrementValue),
        _ => link!(zex_counter_based_event_external_storage_properties_t, incrementValue),
    }
}

fn counter_events(c: &Client) {
    c.zeDeviceGetCounterBasedEventMaxValue(c.device, &mut 0);
    if !has_tiles(c) {
        c.value(|out| c.zeDeviceGetAggregatedCopyOffloadIncrementValue(c.device, out));
    }
    c.zexDeviceGetAggregatedCopyOffloadIncrementValue(c.device, null_mut());

    let (counter, is_external) = (c.host_memory(8).cast::<u64>(), c.one_in(2));
    let pNext = if is_external { external_counter(c, counter) } else { sync_mode(c) };
    let (flags, signal, wait) =
        (c.pick(&[0, 1, 2, 3, 7, 0xb, 0x13, 0x1b, 0x23, 0x43, 0x100]), c.pick(&[0, 4]), 2);
    let standard = ze_event_counter_based_desc_t { pNext, flags, signal, wait, ..Tagged::tagged() };
    let intels = zex_counter_based_event_desc_t {
        pNext,
        flags,
        signalScope: signal,
        waitScope: wait,
        ..Tagged::tagged()
    };
    let oldest = ze_event_desc_t { pNext, signal, wait, ..Tagged::tagged() };
    let (context, device) =
        (c.context, c.mostly(c.device, &[c.device, c.device, Default::default()]));
    let Some(event) = c.make("event", |out| match c.below(3) {
        0 => c.zeEventCounterBasedCreate(
            context,
            device,
            c.mostly(&raw const standard, &[null()]),
            out,
        ),
        1 => c.zexCounterBasedEventCreate2(
            context,
            device,
            c.mostly(&raw const intels, &[null()]),
            out,
        ),
        _ => {
            let [near, far] = [(); 2].map(|()| c.pick(&[counter.cast(), null_mut()]));
            c.zexCounterBasedEventCreate(
                context,
                device,
                near,
                far,
                0,
                c.mostly(&raw const oldest, &[null()]),
                out,
            )
        }
    }) else {
        return;
    };
    describe(c, event);
    let (mut value, mut address) = (0, 0);
    if c.zexEventGetDeviceAddress(event, &mut value, &mut address) == ZE_RESULT_SUCCESS {
        c.field("value", &value);
        c.field("address", &(address as *const c_void));
    }
    c.fact("status", c.zeEventQueryStatus(event).0);
    c.zeEventHostSignal(event);
    c.zeEventHostReset(event);
    if has_tiles(c) && flags & ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP != 0 {
        return;
    }
    let (list, mut events) = (c.list_of_kind(c.one_in(2), !c.one_in(4)), [event]);
    c.zeCommandListAppendBarrier(list, event, 0, null_mut());
    c.zeCommandListAppendWaitOnEvents(c.list_of_kind(false, c.one_in(2)), 1, events.as_mut_ptr());
}

fn commands(c: &Client) {
    let lists = [(); 3].map(|()| c.list_of_kind(!c.one_in(3), !c.one_in(3)));
    let events = [
        c.latch("latch", 0),
        c.latch("timed_latch", ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP),
        c.counter_event("counter", 3),
        c.counter_event("other_counter", c.pick(&[1, 2, if has_tiles(c) { 3 } else { 0x13 }])),
    ];
    let memory = c.host_memory(64);
    for _ in 0..16 {
        let (list, mut event, signal) = (c.pick(&lists), c.pick(&events), c.maybe_event(&events));
        let (count, waits) = c.some_events(&events);
        let mut range = memory.cast_const();
        match c.below(12) {
            0 => c.zeCommandListAppendBarrier(list, signal, count, waits),
            1 => c.zeCommandListAppendMemoryRangesBarrier(
                list, 1, &64, &mut range, signal, count, waits,
            ),
            2 => {
                c.zeCommandListAppendWriteGlobalTimestamp(list, memory.cast(), signal, count, waits)
            }
            3 => c.zeCommandListAppendSignalEvent(list, event),
            4 => c.zeCommandListAppendWaitOnEvents(list, 1, &mut event),
            5 => c.zeCommandListAppendEventReset(list, event),
            6 => c.zeEventHostSignal(event),
            7 => c.zeEventHostReset(event),
            8 => c.zeEventCounterBasedGetDeviceAddress(event, &mut 0, &mut 0),
            9 => {
                let mut none = NO_EVENT;
                let waits = c.pick(&[null_mut(), &raw mut none]);
                c.zeCommandListAppendWriteGlobalTimestamp(
                    c.list_of_kind(false, false),
                    memory.cast(),
                    NO_EVENT,
                    1,
                    waits,
                )
            }
            10 => c.zeCommandListAppendHostFunction(
                c.list_of_kind(false, c.one_in(2)),
                Some(do_nothing),
                null_mut(),
                null(),
                signal,
                count,
                waits,
            ),
            _ => c
                .value(|out| c.zeEventGetCounterBasedFlags(event, out))
                .map_or(ZE_RESULT_NOT_READY, |_| ZE_RESULT_SUCCESS),
        };
    }
    c.zeEventHostSynchronize(c.pick(&events), 0);
}

fn shared_pools(c: &Client) {
    let Some(pool) = c.event_pool(c.pick(&[1, 3, 3, 7]), null_mut()) else { return };
    let mut handle = Default::default();
    c.zeEventPoolPutIpcHandle(c.context, handle);
    if c.zeEventPoolGetIpcHandle(pool, &mut handle) == ZE_RESULT_SUCCESS {
        let opened = c.make("opened", |out| c.zeEventPoolOpenIpcHandle(c.context, handle, out));
        opened.into_iter().for_each(|pool| _ = c.zeEventPoolCloseIpcHandle(pool));
    }
}

fn shared_events(c: &Client) {
    let mut handle = Default::default();
    c.zeEventCounterBasedGetIpcHandle(c.latch("latch", 0), &mut handle);
    c.zexCounterBasedEventGetIpcHandle(c.counter_event("private", 3), &mut handle);
    let event = c.counter_event("shared", 3 | ZE_EVENT_COUNTER_BASED_FLAG_IPC);
    c.zeCommandListAppendSignalEvent(c.list_of_kind(true, true), event);
    if c.zeEventCounterBasedGetIpcHandle(event, &mut handle) == ZE_RESULT_SUCCESS {
        let opened =
            c.make("opened", |out| c.zeEventCounterBasedOpenIpcHandle(c.context, handle, out));
        opened.into_iter().for_each(|event| _ = c.zeEventCounterBasedCloseIpcHandle(event));
        let opened =
            c.make("opened", |out| c.zexCounterBasedEventOpenIpcHandle(c.context, handle, out));
        opened.into_iter().for_each(|event| _ = c.zexCounterBasedEventCloseIpcHandle(event));
    }
}

fn timestamps(c: &Client) {
    let mut event = c.latch("event", c.pick(&[0, 4, 4, 8]));
    let (mut times, mut host_times) = Default::default();
    // Once the event is signalled, the simulation waits seconds for a clock that stands still.
    c.zeEventQueryKernelTimestamp(event, &mut times);
    if !c.one_in(3) {
        c.zeEventHostSignal(event);
    }
    c.zeEventQueryTimestampsExp(event, c.device, &mut c.pick(&[0, 1]), &mut times);
    let mut results = ze_event_query_kernel_timestamps_results_ext_properties_t {
        pKernelTimestampsBuffer: &mut times,
        pSynchronizedTimestampsBuffer: &mut host_times,
        ..Tagged::tagged()
    };
    c.zeEventQueryKernelTimestampsExt(event, c.device, &mut c.pick(&[0, 1]), &mut results);
    let (list, to, offset) = (c.list_of_kind(false, c.one_in(2)), c.host_memory(64), 32);
    let offsets = c.pick(&[null(), &raw const offset]);
    c.zeCommandListAppendQueryKernelTimestamps(
        list,
        c.mostly(1, &[0]),
        &mut event,
        to,
        offsets,
        NO_EVENT,
        0,
        null_mut(),
    );
}

fn memory_words(c: &Client) {
    let list = c.mostly(c.list_of_kind(false, c.one_in(2)), &[c.list(1).unwrap_or_default()]);
    let places = [c.host_memory(64), c.device_memory(64), c.shared_memory(64), c.plain_memory(64)];
    let events = [c.latch("latch", 0), c.counter_event("counter", 3)];
    for _ in 0..4 {
        let word = c.pick(&places).wrapping_byte_add(c.pick(&[0, 0, 0, 8, 8, 56, 4, 1]));
        let desc = zex_wait_on_mem_desc_t {
            actionFlag: c.pick(&[1, 2, 4, 8, 16, 32, 0, 3, 64]),
            waitScope: c.pick(&[0, 4]),
        };
        match c.below(3) {
            0 => c.zexCommandListAppendWaitOnMemory(list, &desc, word, 5, c.maybe_event(&events)),
            1 => c.zexCommandListAppendWaitOnMemory64(list, &desc, word, 5, NO_EVENT),
            _ => c.zexCommandListAppendWriteToMemory(list, &Default::default(), word, u64::MAX),
        };
    }
}

fn semaphores(c: &Client) {
    let (list, none) = (c.list_of_kind(false, false), null_mut());
    c.zeCommandListAppendSignalExternalSemaphoreExt(
        list,
        0,
        none,
        null_mut(),
        NO_EVENT,
        0,
        null_mut(),
    );
    c.zeCommandListAppendWaitExternalSemaphoreExt(
        list,
        0,
        none,
        null_mut(),
        NO_EVENT,
        0,
        null_mut(),
    );
    let import = |flags, pNext| {
        let desc = ze_external_semaphore_ext_desc_t { pNext, flags, ..Tagged::tagged() };
        c.make("semaphore", |out| c.zeDeviceImportExternalSemaphoreExt(c.device, &desc, out))
    };
    let of_descriptor = |fd| c.link(ze_external_semaphore_fd_ext_desc_t { fd, ..Tagged::tagged() });
    let windows = c.link(ze_external_semaphore_win32_ext_desc_t::tagged());
    for _ in 0..4 {
        import(
            c.pick(&[0, 1, 2, 3, 8, 0x80, 0x200]),
            c.pick(&[null_mut(), c.unknown_link(), windows, of_descriptor(-1)]),
        );
    }
    // SAFETY: it takes any count.
    let semaphore = import(c.pick(&[1, 0x80]), of_descriptor(unsafe { libc::eventfd(0, 0) }));
    semaphore.into_iter().for_each(|it| _ = c.zeDeviceReleaseExternalSemaphoreExt(it));
}
