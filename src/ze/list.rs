//! Command lists, and the commands that only order others.

use super::kept_call;
use super::queue::new_queue;
use crate::ffi::prelude::*;
use zemock_runtime::operation::{HostFunction, WriteTimestamp};

impl Api {
    pub fn zeCommandListCreate(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: Desc<ze_command_list_desc_t>,
        out: Out<ze_command_list_handle_t>,
    ) -> Result<()> {
        let is_mutable = desc.chain.find::<ze_mutable_command_list_exp_desc_t>().is_some();
        let list =
            List::regular(context, device, desc.commandQueueGroupOrdinal, desc.flags, is_mutable)?;
        if list.keeps_calls() {
            kept_call::enable();
        }
        publish(list, desc.chain, out)
    }

    pub fn zeCommandListCreateImmediate(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: Desc<ze_command_queue_desc_t>,
        out: Out<ze_command_list_handle_t>,
    ) -> Result<()> {
        publish(List::immediate(new_queue(context, device, &desc)?), desc.chain, out)
    }

    pub fn zeCommandListCreateCloneExp(
        list: Arc<List>,
        out: Out<ze_command_list_handle_t>,
    ) -> Result<()> {
        out.set(handles::of(&Arc::new(list.duplicate()?))?)
    }

    pub fn zeCommandListDestroy(list: Owned<List>) -> Result<()> {
        list.destroy().map(|list| list.release())
    }

    pub fn zeCommandListClose(list: Arc<List>) -> Result<()> {
        list.close();
        Ok(())
    }

    pub fn zeCommandListReset(list: Arc<List>) -> Result<()> {
        list.reset();
        Ok(())
    }

    /// # Safety
    /// `function` can be called with `data` when the list is reset or destroyed.
    pub unsafe fn zexCommandListSetCleanupCallback(
        list: Arc<List>,
        function: zex_mem_graph_free_callback_fn_t,
        data: Address,
        _: Unchecked,
    ) -> Result<()> {
        let function =
            function.ok_or_else(|| error!(NullHandle, "pfnCallback is null").as_on_a_card())?;
        // SAFETY: the caller's contract.
        list.on_cleanup(unsafe { callback(function, data) });
        Ok(())
    }

    pub fn zeCommandListHostSynchronize(list: Arc<List>, timeout: u64) -> Result<()> {
        list.synchronize(Timeout(timeout))
    }

    pub fn zeCommandListGetDeviceHandle(
        list: Arc<List>,
        out: Out<ze_device_handle_t>,
    ) -> Result<()> {
        out.set(handles::of_permanent(list.device())?)
    }

    pub fn zeCommandListGetContextHandle(
        list: Arc<List>,
        out: Out<ze_context_handle_t>,
    ) -> Result<()> {
        out.set(handles::of(&list.context)?)
    }

    pub fn zeCommandListGetOrdinal(list: Arc<List>, out: Out<u32>) -> Result<()> {
        out.set(list.ordinal)
    }

    pub fn zeCommandListGetFlags(list: Arc<List>, out: Out<ze_command_list_flags_t>) -> Result<()> {
        out.set(list.flags)
    }

    pub fn zeCommandListIsImmediate(list: Arc<List>, out: Out<ze_bool_t>) -> Result<()> {
        out.set(list.is_immediate().into())
    }

    pub fn zeCommandListImmediateGetIndex(list: Arc<List>, out: Out<u32>) -> Result<()> {
        out.set(list.queue()?.index)
    }

    pub fn zeCommandListImmediateGetFlags(
        list: Arc<List>,
        out: Out<ze_command_queue_flags_t>,
    ) -> Result<()> {
        out.set(list.queue()?.flags)
    }

    pub fn zeCommandListImmediateGetMode(
        list: Arc<List>,
        out: Out<ze_command_queue_mode_t>,
    ) -> Result<()> {
        out.set(list.queue()?.mode)
    }

    pub fn zeCommandListImmediateGetPriority(
        list: Arc<List>,
        out: Out<ze_command_queue_priority_t>,
    ) -> Result<()> {
        out.set(list.queue()?.priority)
    }

    pub fn zeCommandListAppendBarrier(
        list: Arc<List>,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        list.barrier(Dependencies { signal, waits })
    }

    /// A whole barrier covers any ranges.
    pub fn zeCommandListAppendMemoryRangesBarrier(
        list: Arc<List>,
        _: u32,
        _sizes: &[usize],
        _ranges: &[*const c_void],
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        list.barrier(Dependencies { signal, waits })
    }

    pub fn zeCommandListAppendWriteGlobalTimestamp(
        list: Arc<List>,
        to: Address,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        list.append(WriteTimestamp::new(list.memory(), to)?, Dependencies { signal, waits })
    }

    pub fn zeCommandListImmediateAppendCommandListsExp(
        list: Arc<List>,
        _: u32,
        lists: Handles<Arc<List>>,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        list.append_lists(&lists, Dependencies { signal, waits })
    }

    pub fn zeCommandListImmediateAppendCommandListsWithParameters(
        list: Arc<List>,
        _: u32,
        lists: Handles<Arc<List>>,
        _: Unchecked,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        list.append_lists(&lists, Dependencies { signal, waits })
    }

    /// # Safety
    /// `function` can be called with `data` from any thread, whenever the list runs.
    pub unsafe fn zeCommandListAppendHostFunction(
        list: Arc<List>,
        function: ze_host_function_callback_t,
        data: Address,
        _: Unchecked,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let function = function.ok_or_else(|| error!(NullPointer, "pfnHostFunction is null"))?;
        // Intel's driver writes the start time before it has made a place for that, and crashes.
        ensure!(
            !signal.as_ref().is_some_and(|event| event.lacks_a_place_for_times()),
            InvalidArgument,
            "a host function cannot be the first to signal a counter-based event that keeps timestamps"
        );
        // SAFETY: the caller's contract.
        let call = HostFunction::new(move || unsafe { function(data.0 as *mut c_void) });
        list.append(call, Dependencies { signal, waits })
    }
}

/// Synchronized dispatch keeps two launches from each holding some tiles of a card and waiting for the
/// rest. That cannot happen here, so only its rule is left.
fn publish(list: List, chain: Chain, out: Out<ze_command_list_handle_t>) -> Result<()> {
    card_rule!(
        list.is_in_order() || chain.find::<ze_synchronized_dispatch_exp_desc_t>().is_none(),
        InvalidArgument,
        "synchronized dispatch needs an in-order list"
    );
    out.set(handles::of(&Arc::new(list))?)
}

/// # Safety
/// `function` can be called with `data` whenever the result is.
pub(super) unsafe fn callback(
    function: unsafe extern "C" fn(*mut c_void),
    data: Address,
) -> Callback {
    // SAFETY: the caller's contract.
    Box::new(move || unsafe { function(data.0 as *mut c_void) })
}
