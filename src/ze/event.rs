//! Events and their pools.

use crate::ffi::prelude::*;
use zemock_runtime::clock::Interval;
use zemock_runtime::operation::{CopyTimestamps, ResetEvent};

impl Api {
    pub fn zeEventPoolCreate(
        context: Arc<Context>,
        desc: Desc<ze_event_pool_desc_t>,
        _: u32,
        devices: Handles<&Arc<Device>>,
        out: Out<ze_event_pool_handle_t>,
    ) -> Result<()> {
        let link = desc.chain.first().and_then(Link::get::<ze_event_pool_counter_based_exp_desc_t>);
        let counter = link.map(|link| link.flags);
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
        out.set(pool.flags())
    }

    pub fn zeEventCreate(
        pool: Arc<EventPool>,
        desc: Desc<ze_event_desc_t>,
        out: Out<ze_event_handle_t>,
    ) -> Result<()> {
        let scopes = Scopes { signal: desc.signal, wait: desc.wait };
        let event = Event::in_pool(pool, desc.index, scopes)?;
        ensure_no_interrupt(desc.chain)?;
        publish(event, out)
    }

    pub fn zeEventDestroy(event: Owned<Event>) -> Result<()> {
        event.destroy().map(|event| event.release())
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

    pub fn zeEventHostSignal(event: Arc<Event>) -> Result<()> {
        event.signal_from_host()
    }

    pub fn zeEventHostReset(event: Arc<Event>) -> Result<()> {
        event.reset()
    }

    pub fn zeEventHostSynchronize(event: Arc<Event>, timeout: u64) -> Result<()> {
        event.synchronize(Timeout(timeout))
    }

    pub fn zeEventQueryStatus(event: Arc<Event>) -> Result<()> {
        event.wait(Timeout::POLL)
    }

    pub fn zeEventQueryKernelTimestamp(
        event: Arc<Event>,
        out: Out<ze_kernel_timestamp_result_t>,
    ) -> Result<()> {
        out.set(in_ticks(event.times()?))
    }

    /// A command runs on one tile, so there is one result.
    pub fn zeEventQueryTimestampsExp(
        event: Arc<Event>,
        _: &Arc<Device>,
        count: Out<u32>,
        results: OutList<ze_kernel_timestamp_result_t>,
    ) -> Result<()> {
        results.fill(count, [event], |event| event.times().map(in_ticks))
    }

    /// # Safety
    /// Each buffer of `results` is null, or has room for as many results as `count` says.
    pub unsafe fn zeEventQueryKernelTimestampsExt(
        event: Arc<Event>,
        _: &Arc<Device>,
        count: Out<u32>,
        results: OutList<ze_event_query_kernel_timestamps_results_ext_properties_t>,
    ) -> Result<()> {
        results.fill_properties(count, [event], |results, event| {
            let (times, buffers) = (event.times()?, results.get());
            let data = ze_synchronized_timestamp_data_ext_t {
                kernelStart: times.host[0],
                kernelEnd: times.host[1],
            };
            // SAFETY: the caller's contract.
            let (ticks, host) = unsafe {
                (
                    buffers.pKernelTimestampsBuffer.as_mut(),
                    buffers.pSynchronizedTimestampsBuffer.as_mut(),
                )
            };
            ticks.into_iter().for_each(|ticks| *ticks = in_ticks(times));
            host.into_iter().for_each(|host| {
                *host = ze_synchronized_timestamp_result_ext_t { global: data, context: data }
            });
            Ok(())
        })
    }

    pub fn zeCommandListAppendSignalEvent(list: Arc<List>, event: Arc<Event>) -> Result<()> {
        list.barrier(Dependencies { signal: Some(event), ..Default::default() })
    }

    pub fn zeCommandListAppendWaitOnEvents(
        list: Arc<List>,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        list.wait_for(waits)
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
        signal: SignalEvent,
        _: u32,
        mut waits: WaitEvents,
    ) -> Result<()> {
        if events.is_empty() {
            return list.barrier(Dependencies { signal, waits });
        }
        let copy = CopyTimestamps::new(list.memory(), &events, to, offsets)?;
        // Intel's driver waits for those of the events that are counter-based.
        waits.extend(events.into_iter().filter(|event| event.is_created_counter_based()));
        list.append(copy, Dependencies { signal, waits })
    }
}

/// No command is ever preempted, so its own time is the same as the global time.
fn in_ticks(
    Interval { ticks: [kernelStart, kernelEnd], .. }: Interval,
) -> ze_kernel_timestamp_result_t {
    let data = ze_kernel_timestamp_data_t { kernelStart, kernelEnd };
    ze_kernel_timestamp_result_t { global: data, context: data }
}

/// Only cards that are later than any preset can signal an event with an interrupt.
pub(super) fn ensure_no_interrupt(chain: Chain) -> Result<()> {
    let standard = chain.find::<ze_event_sync_mode_desc_t>().map_or(0, |it| it.syncModeFlags);
    let intels =
        chain.find::<zex_intel_event_sync_mode_exp_desc_t>().map_or(0, |it| it.syncModeFlags);
    card_rule!(
        (standard | intels) & ZE_EVENT_SYNC_MODE_FLAG_SIGNAL_INTERRUPT == 0,
        UnsupportedFeature,
        "the device cannot signal an event with an interrupt"
    );
    Ok(())
}

pub(super) fn publish(event: Event, out: Out<ze_event_handle_t>) -> Result<()> {
    let event = Arc::new(event);
    let handle = handles::create::<Event>(event.clone())?;
    event.set_handle(handle.0);
    out.set(handle)
}
