//! Command queues and fences.

use super::prelude::*;

impl Api {
    pub fn zeCommandQueueCreate(
        context: Arc<Context>,
        device: &'static Device,
        desc: Desc<ze_command_queue_desc_t>,
        out: Out<ze_command_queue_handle_t>,
    ) -> Result<()> {
        out.set(handles::create(Queue { engine: Engine::new(&context, device, &desc)? })?)
    }

    pub fn zeCommandQueueDestroy(queue: Owned<Queue>) -> Result<()> {
        queue.destroy().map(|queue| check::destroying_queue(&queue))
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
        queue.engine.wait(Timeout(timeout))
    }

    pub fn zeCommandQueueGetOrdinal(queue: Arc<Queue>, out: Out<u32>) -> Result<()> {
        out.set(queue.engine.ordinal)
    }

    pub fn zeCommandQueueGetIndex(queue: Arc<Queue>, out: Out<u32>) -> Result<()> {
        out.set(queue.engine.index)
    }

    pub fn zeCommandQueueGetFlags(
        queue: Arc<Queue>,
        out: Out<ze_command_queue_flags_t>,
    ) -> Result<()> {
        out.set(queue.engine.flags)
    }

    pub fn zeCommandQueueGetMode(
        queue: Arc<Queue>,
        out: Out<ze_command_queue_mode_t>,
    ) -> Result<()> {
        out.set(queue.engine.mode)
    }

    pub fn zeCommandQueueGetPriority(
        queue: Arc<Queue>,
        out: Out<ze_command_queue_priority_t>,
    ) -> Result<()> {
        out.set(queue.engine.priority)
    }

    pub fn zeFenceCreate(
        queue: Arc<Queue>,
        desc: Desc<ze_fence_desc_t>,
        out: Out<ze_fence_handle_t>,
    ) -> Result<()> {
        out.set(handles::create(Fence::new(queue, desc.flags & ZE_FENCE_FLAG_SIGNALED != 0))?)
    }

    pub fn zeFenceDestroy(fence: Owned<Fence>) -> Result<()> {
        fence.destroy().map(|fence| check::destroying_fence(&fence))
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
