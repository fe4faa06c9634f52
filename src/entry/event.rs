//! Events and their pools.

use super::prelude::*;
use crate::driver::command::{CopyTimestamps, ResetEvent};

impl Api {
    pub fn zeEventPoolCreate(
        context: Arc<Context>,
        desc: Desc<ze_event_pool_desc_t>,
        _: u32,
        devices: Handles<&'static Device>,
        out: Out<ze_event_pool_handle_t>,
    ) -> Result<()> {
        let counter =
            desc.chain.find::<ze_event_pool_counter_based_exp_desc_t>().map(|desc| desc.flags);
        out.set(handles::of(&EventPool::new(context, devices.first().copied(), &desc, counter)?)?)
    }

    pub fn zeEventPoolDestroy(pool: Owned<EventPool>) -> Result<()> {
        pool.destroy().map(drop)
    }

    pub fn zeEventPoolGetContextHandle(
        pool: Arc<EventPool>,
        out: Out<ze_context_handle_t>,
    ) -> Result<()> {
        out.set(handles::of(&pool.context)?)
    }

    pub fn zeEventPoolGetFlags(
        pool: Arc<EventPool>,
        out: Out<ze_event_pool_flags_t>,
    ) -> Result<()> {
        out.set(pool.flags)
    }

    pub fn zeEventCreate(
        pool: Arc<EventPool>,
        desc: Desc<ze_event_desc_t>,
        out: Out<ze_event_handle_t>,
    ) -> Result<()> {
        let scopes = Scopes { signal: desc.signal, wait: desc.wait };
        out.set(handles::create(Event::in_pool(pool, desc.index, scopes)?)?)
    }

    pub fn zeEventCounterBasedCreate(
        context: Arc<Context>,
        device: &'static Device,
        desc: Desc<ze_event_counter_based_desc_t>,
        out: Out<ze_event_handle_t>,
    ) -> Result<()> {
        context.admit(device)?;
        let is_external =
            desc.chain.find::<ze_event_counter_based_external_sync_allocation_desc_t>().is_some()
                || desc
                    .chain
                    .find::<ze_event_counter_based_external_aggregate_storage_desc_t>()
                    .is_some();
        ensure!(
            !is_external,
            UnsupportedFeature,
            "events with a counter of the application's are not implemented"
        );
        let scopes = Scopes { signal: desc.signal, wait: desc.wait };
        out.set(handles::create(Event::counter_based(device, desc.flags, scopes))?)
    }

    pub fn zeEventDestroy(event: Owned<Event>) -> Result<()> {
        event.destroy().map(drop)
    }

    pub fn zeEventGetEventPool(event: Arc<Event>, out: Out<ze_event_pool_handle_t>) -> Result<()> {
        out.set(event.pool.as_ref().map(handles::of).transpose()?.unwrap_or_default())
    }

    pub fn zeEventGetSignalScope(
        event: Arc<Event>,
        out: Out<ze_event_scope_flags_t>,
    ) -> Result<()> {
        out.set(event.scopes.signal)
    }

    pub fn zeEventGetWaitScope(event: Arc<Event>, out: Out<ze_event_scope_flags_t>) -> Result<()> {
        out.set(event.scopes.wait)
    }

    pub fn zeEventGetCounterBasedFlags(
        event: Arc<Event>,
        out: Out<ze_event_counter_based_flags_t>,
    ) -> Result<()> {
        out.set(event.counter_flags)
    }

    pub fn zeEventHostSignal(event: Arc<Event>) -> Result<()> {
        event.signal_from_host()
    }

    pub fn zeEventHostReset(event: Arc<Event>) -> Result<()> {
        event.reset()
    }

    pub fn zeEventHostSynchronize(event: Arc<Event>, timeout: u64) -> Result<()> {
        event.wait(Timeout(timeout))
    }

    pub fn zeEventQueryStatus(event: Arc<Event>) -> Result<()> {
        event.wait(Timeout::POLL)
    }

    pub fn zeEventQueryKernelTimestamp(
        event: Arc<Event>,
        out: Out<ze_kernel_timestamp_result_t>,
    ) -> Result<()> {
        let times = event.times()?;
        let data = ze_kernel_timestamp_data_t { kernelStart: times.start, kernelEnd: times.end };
        out.set(ze_kernel_timestamp_result_t { global: data, context: data })
    }

    pub fn zeCommandListAppendSignalEvent(list: Arc<List>, event: Arc<Event>) -> Result<()> {
        list.barrier(Dependencies { signal: Some(event), ..Default::default() })
    }

    pub fn zeCommandListAppendWaitOnEvents(list: Arc<List>, _: u32, waits: Waits) -> Result<()> {
        list.barrier(Dependencies { signal: None, waits })
    }

    pub fn zeCommandListAppendEventReset(list: Arc<List>, event: Arc<Event>) -> Result<()> {
        list.append(ResetEvent::new(&event)?, Dependencies::default())
    }

    pub fn zeCommandListAppendQueryKernelTimestamps(
        list: Arc<List>,
        _: u32,
        events: Handles<Arc<Event>>,
        to: Address,
        offsets: Option<&[usize]>,
        signal: Signal,
        _: u32,
        waits: Waits,
    ) -> Result<()> {
        list.append(CopyTimestamps::new(&events, to, offsets)?, Dependencies { signal, waits })
    }
}
