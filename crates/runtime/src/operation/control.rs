//! The operations that move no data: event resets, timestamps and calls to the host.

use std::sync::Arc;

use zemock_exec::Address;

use crate::clock::HostTime;
use crate::error;
use crate::event::Event;
use crate::memory::{Allocation, MemoryManager, Span};
use crate::observer::CommandKind;
use crate::scheduler::{Execution, Failure, Operation, Remaining, Signal};

pub struct ResetEvent(Arc<Signal>);

impl ResetEvent {
    pub fn new(event: &Event) -> error::Result<Self> {
        event.signal_to_reset().map(Self)
    }
}

impl Operation for ResetEvent {
    fn kind(&self) -> CommandKind {
        CommandKind::EventReset
    }

    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure> {
        if let Some(observer) = execution.observer.filter(|_| self.0.value() != 0) {
            observer.resets(&self.0.info);
        }
        self.0.reset();
        Ok(Remaining::Nothing)
    }
}

pub struct WriteTimestamp(Span);

impl WriteTimestamp {
    pub fn new(memory: &MemoryManager, to: Address) -> error::Result<Self> {
        memory.destination(to, 8).map(Self)
    }
}

impl Operation for WriteTimestamp {
    fn kind(&self) -> CommandKind {
        CommandKind::Timestamp
    }

    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure> {
        execution.may_write_flag(&self.0, 8);
        self.0.write(0, &execution.engine.device.clock.global(HostTime::now()).to_ne_bytes());
        Ok(Remaining::Nothing)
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
        memory: &MemoryManager,
        events: &[Arc<Event>],
        to: Address,
        offsets: Option<&[usize]>,
    ) -> error::Result<Self> {
        const SIZE: usize = size_of::<zemock_abi::ze_kernel_timestamp_result_t>();
        let entry = |(index, event): (usize, &Arc<Event>)| {
            let offset = offsets.map_or(index * SIZE, |offsets| offsets[index]);
            let to = memory.destination(Address(to.0.wrapping_add(offset as u64)), SIZE as u64)?;
            Ok((event.timed_signal()?, to))
        };
        events.iter().enumerate().map(entry).collect::<error::Result<_>>().map(Self)
    }
}

impl Operation for CopyTimestamps {
    fn kind(&self) -> CommandKind {
        CommandKind::TimestampQuery
    }

    fn start(self: Arc<Self>, _: Execution) -> Result<Remaining, Failure> {
        for (signal, to) in &self.0 {
            let [start, end] = signal.times().ticks;
            to.write(0, [start, end, start, end].map(u64::to_ne_bytes).as_flattened());
        }
        Ok(Remaining::Nothing)
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        self.0.iter().flat_map(|(_, to)| to.allocations()).collect()
    }
}

pub struct HostFunction(Box<dyn Fn() + Send + Sync>);

impl HostFunction {
    pub fn new(function: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Box::new(function))
    }
}

impl Operation for HostFunction {
    fn kind(&self) -> CommandKind {
        CommandKind::HostFunction
    }

    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure> {
        execution.runs_host_code();
        Ok(Remaining::HostCall(Box::new(move || {
            self.0();
            Ok(())
        })))
    }
}
