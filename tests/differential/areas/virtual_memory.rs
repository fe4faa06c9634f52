//! Reservations, physical memory and mappings.

use std::ptr::{null, null_mut};

use zemock_abi::*;

use super::Reason::*;
use super::memory::memory_link;
use super::{Area, scenarios};
use crate::client::Client;

pub const AREA: Area = Area {
    name: "virtual_memory",
    scenarios: scenarios![sizes, mappings],
    deliberate: &[
        // It has no pages of 2 MiB, and cannot make a mapping resident.
        (Simulation, "zeVirtualMemQueryPageSize(*): value: card 65536, zemock 2097152"),
        (Simulation, "zePhysicalMemCreate(*): card SUCCESS, *not whole pages of 2097152*"),
        (Simulation, "zeVirtualMemMap(*flags 0]*): card ERROR_UNINITIALIZED, zemock SUCCESS*"),
        // The driver would leave the mapping in place, or lay another over it.
        (Stricter, "zeVirtualMemUnmap(*): card SUCCESS, *are only a part of*"),
        (Stricter, "zeVirtualMemMap(*): card *, zemock *some of the * are mapped already"),
    ],
    prepare: || Ok(()),
};

const PAGE: usize = 64 << 10;

fn physical(c: &Client, desc: ze_physical_mem_desc_t) -> Option<ze_physical_mem_handle_t> {
    let name = format!("physical[{}, flags {}]", desc.size, desc.flags);
    c.make(&name, |out| c.zePhysicalMemCreate(c.context, c.device, &mut { desc }, out))
}

fn sizes(c: &Client) {
    let size = c.pick(&[0, 1, 4096, PAGE, PAGE + 4096, 3 * PAGE, 2 << 20, 3 << 20, 4 << 20]);
    c.value(|out| c.zeVirtualMemQueryPageSize(c.context, c.device, size, out));
    let reserve = |out| c.zeVirtualMemReserve(c.context, null(), size, out);
    if let Some(start) = c.make_range("reserved", size, reserve) {
        c.fact("is aligned", start.addr().is_multiple_of(2 << 20));
        c.zeVirtualMemFree(c.context, start.wrapping_add(4096), size);
        c.zeVirtualMemFree(c.context, start, size + 4096);
        c.zeVirtualMemFree(c.context, start, size);
        c.zeVirtualMemFree(c.context, start, size);
    }
    let (pNext, flags) = (memory_link(c), c.pick(&[0, 1, 2, 3, 4]));
    let Some(block) =
        physical(c, ze_physical_mem_desc_t { pNext, flags, size, ..Tagged::tagged() })
    else {
        return;
    };
    let chain = c.mostly(null_mut(), &[c.unknown_link()]);
    c.query_with(Tagged::tagged(), chain, |out| {
        c.zePhysicalMemGetProperties(c.context, block, out)
    });
    c.zePhysicalMemDestroy(c.context, block);
}

fn mappings(c: &Client) {
    let (context, whole) = (c.context, 16 * PAGE);
    let reserve = |out| c.zeVirtualMemReserve(context, null(), whole, out);
    let start = c.make_range("reserved", whole, reserve).expect("a plain reservation is made");
    let on_host = ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST;
    let blocks = [0, on_host, on_host].map(|flags| {
        physical(c, ze_physical_mem_desc_t { flags, size: 4 * PAGE, ..Tagged::tagged() })
    });
    for _ in 0..24 {
        let at = start.wrapping_add(c.mostly(c.below(4) * 4 * PAGE, &[4096, 15 * PAGE]));
        let size = c.mostly(2 * PAGE, &[0, 4096, 4 * PAGE]);
        let access = ze_memory_access_attribute_t(c.mostly(1, &[0, 2, 3]));
        match c.below(8) {
            0..=2 => {
                let block = c.pick(&blocks).expect("plain physical memory is made");
                let offset = c.mostly(0, &[4096, PAGE, 3 * PAGE]);
                c.zeVirtualMemMap(context, at, size, block, offset, access);
            }
            3 => _ = c.zeVirtualMemUnmap(context, at, size),
            // Any other size would have the simulation map the memory again, which it cannot.
            4 => _ = c.zeVirtualMemSetAccessAttribute(context, at, 4096, access),
            5 => {
                let mut extent = 0;
                c.value(|out| {
                    c.zeVirtualMemGetAccessAttribute(context, at, size, out, &mut extent)
                });
                c.field("outSize", &extent);
            }
            6 => _ = c.query(|out| c.zeMemGetAllocProperties(context, at, out, null_mut())),
            _ => _ = c.value(|out| c.zeMemGetAddressRange(context, at, null_mut(), out)),
        }
    }
    c.zeVirtualMemUnmap(context, start, whole);
    c.zeVirtualMemFree(context, start, whole);
}
