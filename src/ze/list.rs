//! Command lists, and the commands that only order others.

use crate::ffi::prelude::*;
use zemock_runtime::operation::{HostFunction, WriteTimestamp};

impl Api {
    pub fn zeCommandListCreate(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: Desc<ze_command_list_desc_t>,
        out: Out<ze_command_list_handle_t>,
    ) -> Result<()> {
        out.set(handles::create(List::regular(
            context,
            device,
            desc.commandQueueGroupOrdinal,
            desc.flags,
            desc.chain.find::<ze_mutable_command_list_exp_desc_t>().is_some(),
        )?)?)
    }

    pub fn zeCommandListCreateImmediate(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: Desc<ze_command_queue_desc_t>,
        out: Out<ze_command_list_handle_t>,
    ) -> Result<()> {
        let queue = Queue::new(context, device, &desc)?;
        out.set(handles::create(List::immediate(queue))?)
    }

    pub fn zeCommandListCreateCloneExp(
        list: Arc<List>,
        out: Out<ze_command_list_handle_t>,
    ) -> Result<()> {
        out.set(handles::create(list.duplicate()?)?)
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

    pub fn zeCommandListHostSynchronize(list: Arc<List>, timeout: u64) -> Result<()> {
        list.queue()?.wait(Timeout(timeout))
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
        // SAFETY: the caller's contract.
        let call = HostFunction::new(move || unsafe { function(data.0 as *mut c_void) });
        list.append(call, Dependencies { signal, waits })
    }
}
