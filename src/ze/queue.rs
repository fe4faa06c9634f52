//! Command queues and fences.

use crate::ffi::prelude::*;

/// Every engine copies alike here, so the hint to move copies to another is left unread.
pub(super) fn new_queue(
    context: Arc<Context>,
    device: &Arc<Device>,
    desc: &Desc<ze_command_queue_desc_t>,
) -> Result<Queue> {
    let level = desc.chain.find::<ze_queue_priority_desc_t>().map(|link| link.priority);
    Queue::new(context, device, desc, level)
}

impl Api {
    pub fn zeCommandQueueCreate(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: Desc<ze_command_queue_desc_t>,
        out: Out<ze_command_queue_handle_t>,
    ) -> Result<()> {
        out.set(handles::create(new_queue(context, device, &desc)?)?)
    }

    pub fn zeDeviceGetPriorityLevels(
        _: &Arc<Device>,
        lowest: Out<i32>,
        highest: Out<i32>,
    ) -> Result<()> {
        lowest.set(Queue::LOWEST_PRIORITY).and(highest.set(Queue::HIGHEST_PRIORITY))
    }

    pub fn zeCommandQueueDestroy(queue: Owned<Queue>) -> Result<()> {
        queue.destroy().map(|queue| queue.release())
    }

    pub fn zeCommandQueueExecuteCommandLists(
        queue: Arc<Queue>,
        _: u32,
        lists: Handles<Arc<List>>,
        fence: Option<Arc<Fence>>,
    ) -> Result<()> {
        queue.execute(&lists, fence.as_deref())
    }

    pub fn zeCommandQueueSynchronize(queue: Arc<Queue>, timeout: u64) -> Result<()> {
        queue.wait(Timeout(timeout))
    }

    pub fn zeCommandQueueGetOrdinal(queue: Arc<Queue>, out: Out<u32>) -> Result<()> {
        out.set(queue.ordinal)
    }

    pub fn zeCommandQueueGetIndex(queue: Arc<Queue>, out: Out<u32>) -> Result<()> {
        out.set(queue.index)
    }

    pub fn zeCommandQueueGetFlags(
        queue: Arc<Queue>,
        out: Out<ze_command_queue_flags_t>,
    ) -> Result<()> {
        out.set(queue.flags)
    }

    pub fn zeCommandQueueGetMode(
        queue: Arc<Queue>,
        out: Out<ze_command_queue_mode_t>,
    ) -> Result<()> {
        out.set(queue.mode)
    }

    pub fn zeCommandQueueGetPriority(
        queue: Arc<Queue>,
        out: Out<ze_command_queue_priority_t>,
    ) -> Result<()> {
        out.set(queue.priority)
    }

    pub fn zeFenceCreate(
        queue: Arc<Queue>,
        desc: Desc<ze_fence_desc_t>,
        out: Out<ze_fence_handle_t>,
    ) -> Result<()> {
        out.set(handles::create(Fence::new(queue, desc.flags & ZE_FENCE_FLAG_SIGNALED != 0))?)
    }

    pub fn zeFenceDestroy(fence: Owned<Fence>) -> Result<()> {
        fence.destroy().map(|fence| fence.release())
    }

    pub fn zeFenceHostSynchronize(fence: Arc<Fence>, timeout: u64) -> Result<()> {
        fence.wait(Timeout(timeout))
    }

    pub fn zeFenceQueryStatus(fence: Arc<Fence>) -> Result<()> {
        fence.wait(Timeout::POLL)
    }

    pub fn zeFenceReset(fence: Arc<Fence>) -> Result<()> {
        fence.reset();
        Ok(())
    }
}
