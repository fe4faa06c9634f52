//! Makes the events and immediate lists that scenarios of several areas need.

use std::ffi::c_void;
use std::ptr::null_mut;

use zemock_abi::*;

use super::Client;

/// A function for the application to hand to the driver.
pub unsafe extern "C" fn do_nothing(_: *mut c_void) {}

/// The same, which counts its calls in the `u32` that it is given.
pub unsafe extern "C" fn count_call(count: *mut c_void) {
    // SAFETY: see above.
    unsafe { *count.cast::<u32>() += 1 }
}

impl Client {
    pub fn event_pool(&self, flags: u32, pNext: *mut c_void) -> Option<ze_event_pool_handle_t> {
        let desc = ze_event_pool_desc_t { flags, count: 4, pNext, ..Tagged::tagged() };
        self.make("pool", |out| self.zeEventPoolCreate(self.context, &desc, 0, null_mut(), out))
    }

    /// An event in a pool of its own.
    pub fn latch(&self, name: &str, pool_flags: u32) -> ze_event_handle_t {
        let pool = self.event_pool(ZE_EVENT_POOL_FLAG_HOST_VISIBLE | pool_flags, null_mut());
        let desc = ze_event_desc_t { signal: ZE_EVENT_SCOPE_FLAG_HOST, ..Tagged::tagged() };
        let event =
            pool.and_then(|pool| self.make(name, |out| self.zeEventCreate(pool, &desc, out)));
        event.expect("a plain event is made")
    }

    pub fn counter_event(&self, name: &str, flags: u32) -> ze_event_handle_t {
        let desc = ze_event_counter_based_desc_t { flags, ..Tagged::tagged() };
        let create = |out| self.zeEventCounterBasedCreate(self.context, self.device, &desc, out);
        self.make(name, create).expect("a plain event is made")
    }

    /// An immediate or a regular list of the first queue group.
    pub fn list_of_kind(&self, is_immediate: bool, is_in_order: bool) -> ze_command_list_handle_t {
        let (context, device) = (self.context, self.device);
        let order = if is_in_order { "in_order" } else { "unordered" };
        let list = if is_immediate {
            let flags = if is_in_order { ZE_COMMAND_QUEUE_FLAG_IN_ORDER } else { 0 };
            let mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
            let desc = ze_command_queue_desc_t { flags, mode, ..Tagged::tagged() };
            let create = |out| self.zeCommandListCreateImmediate(context, device, &desc, out);
            self.make(&format!("{order}_immediate"), create)
        } else {
            let flags = if is_in_order { ZE_COMMAND_LIST_FLAG_IN_ORDER } else { 0 };
            let desc = ze_command_list_desc_t { flags, ..Tagged::tagged() };
            let create = |out| self.zeCommandListCreate(context, device, &desc, out);
            self.make(&format!("{order}_regular"), create)
        };
        list.expect("a plain list is made")
    }

    /// Up to two of these events, with their count, in an array that lasts as long as the process.
    pub fn some_events(&self, events: &[ze_event_handle_t]) -> (u32, *mut ze_event_handle_t) {
        let count = self.pick(&[0, 0, 1, 1, 2]);
        let chosen = Vec::leak((0..count).map(|_| self.pick(events)).collect());
        if count == 0 {
            return (0, null_mut());
        }
        let names: Vec<_> = chosen.iter().map(|event| self.show(event)).collect();
        self.name(chosen.as_ptr().addr(), 1, format!("[{}]", names.join(" ")));
        (count, chosen.as_mut_ptr())
    }

    /// One of these events, or none.
    pub fn maybe_event(&self, events: &[ze_event_handle_t]) -> ze_event_handle_t {
        if self.one_in(3) { Default::default() } else { self.pick(events) }
    }
}
