//! Counter-based events that belong to no pool. Intel's older form of each function starts with `zex`.

use super::event::{ensure_no_interrupt, publish};
use super::ipc;
use crate::ffi::prelude::*;

type EventOut = Option<Out<ze_event_handle_t>>;

/// What an event with no descriptor has.
const DEFAULT_FLAGS: u32 =
    ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE;
const DEFAULT_SCOPES: Scopes =
    Scopes { signal: ZE_EVENT_SCOPE_FLAG_HOST, wait: ZE_EVENT_SCOPE_FLAG_DEVICE };

/// What the three ways to create one have in common.
struct Description {
    flags: ze_event_counter_based_flags_t,
    scopes: Scopes,
    chain: Option<Chain>,
    /// A link of the chain takes its place.
    counter: Option<ExternalCounter>,
}

impl Description {
    const DEFAULT: Self =
        Self { flags: DEFAULT_FLAGS, scopes: DEFAULT_SCOPES, chain: None, counter: None };

    fn create(
        self,
        context: Arc<Context>,
        device: Option<&Arc<Device>>,
        out: EventOut,
    ) -> Result<()> {
        let (device, out) = (given(device, "hDevice")?, given(out, "phEvent")?);
        let links = self.chain.into_iter().flat_map(Chain::links);
        let counter = links.filter_map(external_counter).last().or(self.counter);
        let event = Event::counter_based(context, device, self.flags, self.scopes, counter)?;
        self.chain.map_or(Ok(()), ensure_no_interrupt)?;
        publish(event, out)
    }
}

impl Api {
    pub fn zeEventCounterBasedCreate(
        context: Arc<Context>,
        device: Option<&Arc<Device>>,
        desc: Option<Desc<ze_event_counter_based_desc_t>>,
        out: EventOut,
    ) -> Result<()> {
        let description = desc.map_or(Description::DEFAULT, |desc| Description {
            flags: desc.flags,
            scopes: Scopes { signal: desc.signal, wait: desc.wait },
            chain: Some(desc.chain),
            counter: None,
        });
        description.create(context, device, out)
    }

    pub fn zexCounterBasedEventCreate2(
        context: Arc<Context>,
        device: Option<&Arc<Device>>,
        desc: Option<Desc<zex_counter_based_event_desc_t>>,
        out: EventOut,
    ) -> Result<()> {
        let description = desc.map_or(Description::DEFAULT, |desc| Description {
            flags: desc.flags,
            scopes: Scopes { signal: desc.signalScope, wait: desc.waitScope },
            chain: Some(desc.chain),
            counter: None,
        });
        description.create(context, device, out)
    }

    /// The addresses count only if both are given.
    pub fn zexCounterBasedEventCreate(
        context: Arc<Context>,
        device: Option<&Arc<Device>>,
        for_lists: Address,
        for_host: Address,
        completion: u64,
        desc: Option<Desc<ze_event_desc_t>>,
        out: EventOut,
    ) -> Result<()> {
        let desc = given(desc, "desc")?;
        let counter = ExternalCounter::Sync { for_lists, for_host: Some(for_host), completion };
        let description = Description {
            flags: DEFAULT_FLAGS,
            scopes: Scopes { signal: desc.signal, wait: desc.wait },
            chain: Some(desc.chain),
            counter: (for_lists.0 != 0 && for_host.0 != 0).then_some(counter),
        };
        description.create(context, device, out)
    }

    pub fn zeEventGetCounterBasedFlags(
        event: Arc<Event>,
        out: Out<ze_event_counter_based_flags_t>,
    ) -> Result<()> {
        out.set(event.counter_flags())
    }

    pub fn zeEventCounterBasedGetDeviceAddress(
        event: Option<Arc<Event>>,
        value_out: Option<Out<u64>>,
        address_out: Option<Out<u64>>,
    ) -> Result<()> {
        let value_out = given(value_out, "completionValue")?;
        let address_out = given(address_out, "deviceAddress")?;
        let (address, value) = given(event, "hEvent")?.device_address()?;
        value_out.set(value).and(address_out.set(address.0))
    }

    pub fn zeEventCounterBasedGetIpcHandle(
        event: Option<Arc<Event>>,
        out: Option<Out<ze_ipc_event_counter_based_handle_t>>,
    ) -> Result<()> {
        let (event, out) = (given(event, "hEvent")?, given(out, "phIpc")?);
        out.set(ze_ipc_event_counter_based_handle_t { data: ipc::write(event.export()?) })
    }

    pub fn zeEventCounterBasedOpenIpcHandle(
        context: Option<Arc<Context>>,
        handle: ze_ipc_event_counter_based_handle_t,
        out: EventOut,
    ) -> Result<()> {
        let (context, out) = (given(context, "hContext")?, given(out, "phEvent")?);
        publish(Event::open(context, ipc::read(handle.data)?)?, out)
    }

    pub fn zeEventCounterBasedCloseIpcHandle(event: Owned<Event>) -> Result<()> {
        Self::zeEventDestroy(event)
    }

    /// An aggregate event's increment must be a multiple of this, since each tile adds its share.
    pub fn zeDeviceGetAggregatedCopyOffloadIncrementValue(
        device: Option<&Arc<Device>>,
        out: Option<Out<u32>>,
    ) -> Result<()> {
        given(out, "incrementValue")?.set(given(device, "hDevice")?.spec.tiles.len() as u32)
    }

    pub fn zeDeviceGetCounterBasedEventMaxValue(device: &Arc<Device>, out: Out<u64>) -> Result<()> {
        device.ensure_has_function("zeDeviceGetCounterBasedEventMaxValue")?;
        out.set(u64::MAX)
    }

    pub fn zexEventGetDeviceAddress(
        event: Option<Arc<Event>>,
        value_out: Option<Out<u64>>,
        address_out: Option<Out<u64>>,
    ) -> Result<()> {
        Self::zeEventCounterBasedGetDeviceAddress(event, value_out, address_out)
    }

    pub fn zexCounterBasedEventGetIpcHandle(
        event: Option<Arc<Event>>,
        out: Option<Out<ze_ipc_event_counter_based_handle_t>>,
    ) -> Result<()> {
        Self::zeEventCounterBasedGetIpcHandle(event, out)
    }

    pub fn zexCounterBasedEventOpenIpcHandle(
        context: Option<Arc<Context>>,
        handle: ze_ipc_event_counter_based_handle_t,
        out: EventOut,
    ) -> Result<()> {
        Self::zeEventCounterBasedOpenIpcHandle(context, handle, out)
    }

    pub fn zexCounterBasedEventCloseIpcHandle(event: Owned<Event>) -> Result<()> {
        Self::zeEventDestroy(event)
    }

    pub fn zexDeviceGetAggregatedCopyOffloadIncrementValue(
        device: Option<&Arc<Device>>,
        out: Option<Out<u32>>,
    ) -> Result<()> {
        Self::zeDeviceGetAggregatedCopyOffloadIncrementValue(device, out)
    }
}

/// Each kind has a link of the specification's and one of Intel's.
fn external_counter(link: Link) -> Option<ExternalCounter> {
    let address = |pointer: *mut u64| Address(pointer as u64);
    let sync = |device, host: *mut u64, completion| ExternalCounter::Sync {
        for_lists: address(device),
        for_host: (!host.is_null()).then(|| address(host)),
        completion,
    };
    let aggregate = |device, increment, completion| ExternalCounter::Aggregate {
        address: address(device),
        increment,
        completion,
    };
    if let Some(it) = link.get::<ze_event_counter_based_external_sync_allocation_desc_t>() {
        Some(sync(it.deviceAddress, it.hostAddress, it.completionValue))
    } else if let Some(it) = link.get::<zex_counter_based_event_external_sync_alloc_properties_t>()
    {
        Some(sync(it.deviceAddress, it.hostAddress, it.completionValue))
    } else if let Some(it) = link.get::<ze_event_counter_based_external_aggregate_storage_desc_t>()
    {
        Some(aggregate(it.deviceAddress, it.incrementValue, it.completionValue))
    } else {
        let it = link.get::<zex_counter_based_event_external_storage_properties_t>()?;
        Some(aggregate(it.deviceAddress, it.incrementValue, it.completionValue))
    }
}
