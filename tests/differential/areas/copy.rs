//! Copies, fills, and hints about memory. They are appended to lists that never run.

use std::ffi::c_void;
use std::ptr::null_mut;

use zemock_abi::*;

use super::Reason::*;
use super::{Area, scenarios};
use crate::client::Client;

pub const AREA: Area = Area {
    name: "copy",
    scenarios: scenarios![appends],
    deliberate: &[(
        Stricter,
        "zeCommandListAppendMemory*(*): card SUCCESS, *runs past the end of*",
    )],
    prepare: || Ok(()),
};

const SIZE: usize = 64 << 10;
const NONE: ze_event_handle_t = ze_event_handle_t(0);

fn appends(c: &Client) {
    let Some(list) = c.list(c.below(2) as u32) else { return };
    let kinds =
        [Client::device_memory, Client::host_memory, Client::shared_memory, Client::plain_memory];
    let buffers = kinds.map(|make| make(c, SIZE));
    let pointer = || c.pick(&buffers).wrapping_add(c.mostly(0, &[1, 4, SIZE / 2]));
    let waits = null_mut();
    for _ in 0..24 {
        let (to, from, size) = (pointer(), pointer(), c.mostly(4096, &[0, 1, 4095, SIZE / 2]));
        let (pattern, width) =
            (buffers[3], c.pick(&[0, 1, 1, 2, 3, 4, 8, 12, 16, 32, 128, 1024, 8192]));
        let chain = c.mostly(null_mut(), &[c.unknown_link()]);
        match c.below(10) {
            0 => c.zeCommandListAppendMemoryCopy(list, to, from, size, NONE, 0, waits),
            1 => c.zeCommandListAppendMemoryCopyWithParameters(
                list, to, from, size, chain, NONE, 0, waits,
            ),
            2 => c.zeCommandListAppendMemoryCopyFromContext(
                list, to, c.context, from, size, NONE, 0, waits,
            ),
            3 | 4 => copy_region(c, list, to, from),
            5 | 6 => {
                c.zeCommandListAppendMemoryFill(list, to, pattern, width, size, NONE, 0, waits)
            }
            7 => c.zeCommandListAppendMemoryFillWithParameters(
                list, to, pattern, width, size, chain, NONE, 0, waits,
            ),
            8 => c.zeCommandListAppendMemoryPrefetch(list, c.mostly(to, &[null_mut()]), size << 8),
            _ => {
                let advice = ze_memory_advice_t(c.below(12) as u32);
                c.zeCommandListAppendMemAdvise(
                    list,
                    c.device,
                    c.mostly(to, &[null_mut()]),
                    size << 8,
                    advice,
                )
            }
        };
    }
    // This would fault on a card, so it comes last.
    let (to, from) = (c.pick(&buffers[..3]), buffers[3]);
    match c.below(3) {
        0 => c.zeCommandListAppendMemoryCopy(list, to.wrapping_add(1), from, SIZE, NONE, 0, waits),
        1 => {
            c.zeCommandListAppendMemoryFill(list, to.wrapping_add(1), from, 1, SIZE, NONE, 0, waits)
        }
        _ => {
            c.zeCommandListAppendMemoryCopy(list, to, null_mut(), c.pick(&[0, 64]), NONE, 0, waits)
        }
    };
    c.zeCommandListDestroy(list);
}

fn copy_region(
    c: &Client,
    list: ze_command_list_handle_t,
    to: *mut c_void,
    from: *mut c_void,
) -> ze_result_t {
    let [width, height, depth] = [8, 4, 1].map(|ordinary| c.mostly(ordinary, &[0, 1, 3]));
    let side = || {
        let [originX, originY, originZ] = [(); 3].map(|()| c.mostly(0, &[1, 2]));
        let region = ze_copy_region_t { originX, originY, originZ, width, height, depth };
        (region, c.pick(&[(64, 1024), (64, 1024), (64, 1024), (64, 0), (0, 0), (4, 4)]))
    };
    let ((near, (row, slice)), (far, (far_row, far_slice))) = (side(), side());
    let row = if c.one_in(100) { 0 } else { row };
    c.zeCommandListAppendMemoryCopyRegion(
        list,
        to,
        &near,
        row,
        slice,
        from,
        &far,
        far_row,
        far_slice,
        NONE,
        0,
        null_mut(),
    )
}
