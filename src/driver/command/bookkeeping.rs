//! The small commands: event resets, timestamps and calls to the host.

use std::sync::Arc;

use zemock_engine::Address;

use crate::driver::Event;
use crate::driver::clock::HostTime;
use crate::driver::memory::{Allocation, Span};
use crate::driver::schedule::{Failure, Operation, Signal, Start, Work};
use crate::error;
use crate::observe::Deed;

pub struct ResetEvent(Arc<Signal>);

impl ResetEvent {
    pub fn new(event: &Event) -> error::Result<Self> {
        event.latch().cloned().map(Self)
    }
}

impl Operation for ResetEvent {
    fn deed(&self) -> Deed {
        Deed::Other("an event reset")
    }

    fn start(self: Arc<Self>, _: Start) -> Result<Work, Failure> {
        self.0.reset();
        Ok(Work::Done)
    }
}

pub struct WriteTimestamp(Span);

impl WriteTimestamp {
    pub fn new(to: Address) -> error::Result<Self> {
        Span::destination(to, 8).map(Self)
    }
}

impl Operation for WriteTimestamp {
    fn deed(&self) -> Deed {
        Deed::Other("a timestamp")
    }

    fn start(self: Arc<Self>, start: Start) -> Result<Work, Failure> {
        start.writes(&self.0, 8);
        self.0.write(0, &start.site.device.clock.global(HostTime::now()).to_ne_bytes());
        Ok(Work::Done)
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        self.0.allocations().collect()
    }
}

/// Writes a `ze_kernel_timestamp_result_t` for each event.
pub struct CopyTimestamps(Vec<(Arc<Signal>, Span)>);

impl CopyTimestamps {
    /// Without `offsets` the results are packed.
    pub fn new(
        events: &[Arc<Event>],
        to: Address,
        offsets: Option<&[usize]>,
    ) -> error::Result<Self> {
        const SIZE: usize = size_of::<zemock_abi::ze_kernel_timestamp_result_t>();
        let entry = |(index, event): (usize, &Arc<Event>)| {
            let offset = offsets.map_or(index * SIZE, |offsets| offsets[index]);
            let to = Span::destination(Address(to.0.wrapping_add(offset as u64)), SIZE as u64)?;
            Ok((event.timed_signal()?, to))
        };
        events.iter().enumerate().map(entry).collect::<error::Result<_>>().map(Self)
    }
}

impl Operation for CopyTimestamps {
    fn deed(&self) -> Deed {
        Deed::Other("a timestamp query")
    }

    fn start(self: Arc<Self>, _: Start) -> Result<Work, Failure> {
        for (signal, to) in &self.0 {
            let [start, end] = signal.times().ticks;
            to.write(0, [start, end, start, end].map(u64::to_ne_bytes).as_flattened());
        }
        Ok(Work::Done)
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        self.0.iter().flat_map(|(_, to)| to.allocations()).collect()
    }
}

pub struct HostCall(Box<dyn Fn() + Send + Sync>);

impl HostCall {
    pub fn new(function: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Box::new(function))
    }
}

impl Operation for HostCall {
    fn deed(&self) -> Deed {
        Deed::Other("a host function")
    }

    fn start(self: Arc<Self>, start: Start) -> Result<Work, Failure> {
        start.runs_host_code();
        Ok(Work::Call(Box::new(move || {
            self.0();
            Ok(())
        })))
    }
}
