//! Contexts, allocations, residency, imported pointers and IPC handles.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use zemock_abi::*;

use super::Reason::*;
use super::{Area, scenarios};
use crate::client::Client;

pub const AREA: Area = Area {
    name: "memory",
    scenarios: scenarios![contexts, allocations, own_memory, imports, ipc, odd_alignment / 1000],
    deliberate: &[
        // It cannot make memory resident, and has neither a kernel driver's buffers nor their descriptors.
        (Simulation, "zeContextMake*Resident(*): card ERROR_UNINITIALIZED, *"),
        (Simulation, "zeContextEvictMemory(*): card ERROR_INVALID_ARGUMENT, zemock SUCCESS*"),
        (Simulation, "zeMemAllocHost(*size=17592186044416*): card ERROR_OUT_OF_HOST_MEMORY, *"),
        (Simulation, "zeMemGetAllocProperties(*ptr=plain*): pageSize: *"),
        (Simulation, "zeMemAlloc*(*alignment=65536*): is aligned: card false*"),
        (Simulation, "zeMemGetAllocProperties(*): card ERROR_UNSUPPORTED_ENUMERATION, *"),
        (Simulation, "zexMemGetIpcHandles(*): count: card 0, *"),
        (Simulation, "ze*MemOpenIpcHandle*(*): card ERROR_INVALID_ARGUMENT, zemock SUCCESS*"),
        // It is the kernel driver that refuses these.
        (Simulation, "zeMemAlloc*(*): card SUCCESS, *not the start of a page*"),
        // The importer would see only the card's own copy of the bytes.
        (Stricter, "ze*MemGetIpcHandle*(*ptr=shared*): card SUCCESS, *"),
        (Unspecified, "ze*Properties*(*): id: *"),
        // The driver may give a new allocation the attributes of a freed one.
        (
            Unspecified,
            "zeMemGetAtomicAccessAttributeExp(*): card SUCCESS, zemock ERROR_INVALID_ARGUMENT*",
        ),
    ],
    prepare: || Ok(()),
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn contexts(c: &Client) {
    let hint = c.pick(&[0, 50, 100, 101]);
    let hint = c.link(ze_context_power_saving_hint_exp_desc_t { hint, ..Tagged::tagged() });
    let pNext = c.pick(&[null_mut(), hint, c.unknown_link()]);
    let desc = ze_context_desc_t { pNext, flags: c.mostly(0, &[1, 2]), ..Tagged::tagged() };
    let mut devices = [c.pick(&c.devices), c.pick(&c.devices)];
    let (count, devices) = (c.below(3) as u32, devices.as_mut_ptr());
    let create = |out| c.zeContextCreateEx(c.driver, &desc, count, devices, out);
    let Some(context) = c.make("other_context", create) else { return };
    c.zeContextGetStatus(context);
    c.zeContextSystemBarrier(context, c.device);
    let desc = ze_device_mem_alloc_desc_t::tagged();
    c.make_range("device", 64, |out| c.zeMemAllocDevice(context, &desc, 64, 0, c.device, out));
    // A driver knows its allocations, whichever context has made them.
    let memory = c.host_memory(64);
    c.query(|out| c.zeMemGetAllocProperties(context, memory, out, null_mut()));
    c.zeMemFree(context, memory);
    c.zeContextDestroy(context);
}

/// A link for the descriptor of an allocation, or none.
pub fn memory_link(c: &Client) -> *mut c_void {
    let flags = c.pick(&[1, 1, 2, 0, 3, 0x20]);
    match c.below(16) {
        0 => c.link(ze_relaxed_allocation_limits_exp_desc_t { flags, ..Tagged::tagged() }),
        1 => c.link(ze_relaxed_allocation_limits_ext_desc_t { flags, ..Tagged::tagged() }),
        2 => c.link(ze_memory_compression_hints_ext_desc_t { flags, ..Tagged::tagged() }),
        3 => c.link(ze_external_memory_export_desc_t { flags, ..Tagged::tagged() }),
        4 => c.link(ze_external_memory_import_fd_t {
            flags: flags & 0x20,
            fd: -1,
            ..Tagged::tagged()
        }),
        5 => c.link(ze_raytracing_mem_alloc_ext_desc_t::tagged()),
        6 => c.link(ze_ipc_mem_handle_type_ext_desc_t { typeFlags: 1, ..Tagged::tagged() }),
        7 => c.link(ze_eu_count_ext_t::tagged()),
        8 => c.unknown_link(),
        _ => null_mut(),
    }
}

fn allocate(c: &Client) -> Option<(*mut c_void, usize)> {
    let size = c.mostly(c.pick(&[1, 100, 4 * KIB, 64 * KIB, 3 * MIB]), &[0, 1 << 44, usize::MAX]);
    // A larger one corrupts the simulation's heap.
    let alignment = c.mostly(0, &[1, 64, 4 * KIB, 64 * KIB]);
    let (flags, ordinal) = (c.mostly(0, &[1, 2, 4, 0x80]), c.mostly(0, &[1, 9]));
    let near =
        ze_device_mem_alloc_desc_t { pNext: memory_link(c), flags, ordinal, ..Tagged::tagged() };
    let far = ze_host_mem_alloc_desc_t { pNext: memory_link(c), flags, ..Tagged::tagged() };
    let (context, device) = (c.context, c.mostly(c.device, &[Default::default()]));
    let start = match c.below(3) {
        0 => {
            c.make_range("host", size, |out| c.zeMemAllocHost(context, &far, size, alignment, out))
        }
        1 => c.make_range("device", size, |out| {
            c.zeMemAllocDevice(context, &near, size, alignment, c.device, out)
        }),
        _ => c
            .make_range("shared", size, |out| {
                c.zeMemAllocShared(context, &near, &far, size, alignment, device, out)
            })
            .inspect(|&start| move_to_host(start)),
    }?;
    c.fact("is aligned", start.addr().is_multiple_of(alignment.max(64)));
    Some((start, size))
}

/// Intel's driver protects the pages of shared memory that starts on the card, and leaves them so at a
/// free. The simulation has them from `malloc`, which would then crash in some later call.
fn move_to_host(shared: *mut c_void) {
    // SAFETY: the host can read shared memory.
    unsafe { shared.cast::<u8>().read_volatile() };
}

fn allocations(c: &Client) {
    let (plain, mut live) = (c.plain_memory(KIB), Vec::new());
    for _ in 0..24 {
        if live.is_empty() || c.one_in(4) {
            live.extend(allocate(c));
            continue;
        }
        let (start, size) = c.pick(&live);
        let inside = [size / 2, size - 1].map(|offset| start.wrapping_add(offset));
        let at = c.mostly(start, &[inside[0], inside[1], plain, null_mut()]);
        if c.one_in(6) {
            if free(c, at) {
                live.retain(|it| it.0 != start);
                // Its address may be given out again, but not yet.
                c.zeMemFree(c.context, start);
            }
        } else {
            ask_about(c, at, c.mostly(1, &[0, size, size + 1, 1 << 40]));
        }
    }
    for (start, _) in live {
        c.zeMemFree(c.context, start);
    }
}

fn free(c: &Client, at: *mut c_void) -> bool {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    unsafe extern "C" fn count(_: *mut c_void) {
        CALLS.fetch_add(1, Relaxed);
    }
    let mut callback =
        zex_memory_free_callback_ext_desc_t { pfnCallback: Some(count), ..Tagged::tagged() };
    c.zexMemFreeRegisterCallbackExt(c.context, &mut callback, at);
    let desc = ze_memory_free_ext_desc_t { freePolicy: c.below(5) as u32, ..Tagged::tagged() };
    let result = c.zeMemFreeExt(c.context, &desc, at);
    c.field("callbacks", &CALLS.swap(0, Relaxed));
    result == ZE_RESULT_SUCCESS
}

fn ask_about(c: &Client, at: *mut c_void, size: usize) {
    let (context, mut owner) = (c.context, ze_device_handle_t::default());
    match c.below(8) {
        0 => {
            c.query(|out| c.zeMemGetAllocProperties(context, at, out, &mut owner));
            c.field("device", &owner);
        }
        1 => {
            let (mut count, head) = (0, Tagged::tagged());
            let pCount = c.mostly(&raw mut count, &[null_mut()]);
            let parts = ze_memory_sub_allocations_exp_properties_t { pCount, ..Tagged::tagged() };
            let chain = if c.one_in(2) { c.link(parts) } else { c.unknown_link() };
            c.query_with(head, chain, |out| {
                c.zeMemGetAllocProperties(context, at, out, null_mut())
            });
        }
        2 => {
            let (mut base, mut size) = (null_mut(), 0);
            c.zeMemGetAddressRange(context, at, &mut base, &mut size);
            c.field("base", &base);
            c.field("size", &size);
        }
        3 => _ = c.zeContextMakeMemoryResident(context, c.device, at, size),
        4 => _ = c.zeContextEvictMemory(context, c.device, at, size),
        5 => {
            let flags = c.pick(&[0, 1, 2, 4, 8, 16, 32, 64, 20, 128]);
            c.zeMemSetAtomicAccessAttributeExp(context, c.device, at, size, flags);
        }
        6 => {
            _ = c.value(|out| c.zeMemGetAtomicAccessAttributeExp(context, c.device, at, size, out))
        }
        _ => {
            let chain = c.mostly(null_mut(), &[c.unknown_link()]);
            c.zeIntelMemMapDeviceMemToHost(context, at, &mut null_mut(), chain);
        }
    }
}

/// Allocations that are made of the application's own memory.
fn own_memory(c: &Client) {
    let size = c.mostly(64 * KIB, &[100, 4 * KIB]);
    let own = c.plain_memory(128 * KIB).wrapping_add(c.mostly(0, &[64, 4 * KIB]));
    let (near, mut far) = (Tagged::tagged(), ze_host_mem_alloc_desc_t::tagged());
    let (mut start, way) = (own, c.below(3));
    let (pSystemMemory, length) = (own, size as u64);
    let link =
        ze_external_memmap_sysmem_ext_desc_t { pSystemMemory, size: length, ..Tagged::tagged() };
    if way == 0 {
        far.pNext = c.link(link);
    } else {
        far.flags = ZEX_HOST_MEM_ALLOC_FLAG_USE_HOST_PTR;
    }
    let result = match way {
        2 => c.zeMemAllocShared(c.context, &near, &far, size, 0, c.device, &mut start),
        _ => c.zeMemAllocHost(c.context, &far, size, 0, &mut start),
    };
    if result == ZE_RESULT_SUCCESS {
        c.fact("is the caller's", start == own);
        c.query(|out| c.zeMemGetAllocProperties(c.context, start, out, null_mut()));
        c.zeMemFree(c.context, start);
    }
}

/// It comes last, since it damages the simulation's heap.
fn odd_alignment(c: &Client) {
    c.zeMemAllocDevice(c.context, &Tagged::tagged(), 64, 3, c.device, &mut null_mut());
}

fn imports(c: &Client) {
    let (plain, list) = (c.plain_memory(64 * KIB), c.list(0).expect("a plain list is made"));
    for _ in 0..24 {
        let at = c.mostly(plain.wrapping_add(c.below(8) * 3000), &[plain, null_mut()]);
        let size = c.pick(&[0, 1, 1000, 3000, 4000]);
        match c.below(7) {
            0 | 1 => _ = c.zexDriverImportExternalPointer(c.driver, at, size),
            2 => _ = c.zexDriverReleaseImportedPointer(c.driver, at),
            3 => _ = c.value(|out| c.zexDriverGetHostPointerBaseAddress(c.driver, at, out)),
            4 => _ = c.zeCommandListAppendMemoryPrefetch(list, at, size),
            5 => {
                let none = Default::default();
                c.zeCommandListAppendMemoryFill(list, at, plain, 1, size, none, 0, null_mut());
            }
            _ => ask_about(c, at, size),
        }
    }
}

fn ipc(c: &Client) {
    let size = c.pick(&[KIB, 8 * MIB]);
    let kinds =
        [Client::device_memory, Client::host_memory, Client::shared_memory, Client::plain_memory];
    let (context, at) = (c.context, c.pick(&kinds)(c, size));
    let (mut handle, mut count) = (ze_ipc_mem_handle_t::default(), 0);
    c.zexMemGetIpcHandles(context, at, &mut count, null_mut());
    c.field("count", &count);
    let kinds = c.link(ze_ipc_mem_handle_type_ext_desc_t { typeFlags: 1, ..Tagged::tagged() });
    let result = match c.pick(&[null_mut(), kinds, c.unknown_link()]) {
        chain if chain.is_null() => c.zeMemGetIpcHandle(context, at, &mut handle),
        chain => c.zeMemGetIpcHandleWithProperties(context, at, chain, &mut handle),
    };
    c.zeMemGetIpcHandleFromFileDescriptorExp(context, 999, &mut Default::default());
    if result != ZE_RESULT_SUCCESS {
        return;
    }
    c.zeMemGetFileDescriptorFromIpcHandleExp(context, handle, &mut 0);
    let opened = c.make_range("opened", size, |out| match c.one_in(2) {
        true => c.zeMemOpenIpcHandle(context, c.device, handle, 0, out),
        false => c.zexMemOpenIpcHandles(context, c.device, 1, &mut handle, 0, out),
    });
    opened.map(|start| c.zeMemCloseIpcHandle(context, start));
    c.zeMemPutIpcHandle(context, handle);
    c.zeMemPutIpcHandle(context, handle);
    c.zeMemGetFileDescriptorFromIpcHandleExp(context, handle, &mut 0);
}
