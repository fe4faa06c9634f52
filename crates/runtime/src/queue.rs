//! Command queues. An immediate command list has one of its own.

use std::sync::Arc;

use zemock_abi::*;
use zemock_topology::{QueueGroup, Stage};

use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::observer::Release;
use crate::scheduler::{Command, Operation, Stream, Timeout};

/// A stream of commands on one of a device's engines.
pub struct Queue {
    pub context: Arc<Context>,
    pub ordinal: u32,
    pub index: u32,
    pub flags: ze_command_queue_flags_t,
    pub mode: ze_command_queue_mode_t,
    pub priority: ze_command_queue_priority_t,
    pub(crate) group: QueueGroup,
    stream: Arc<Stream>,
}

impl Queue {
    /// The levels that can take the place of a descriptor's priority.
    pub const HIGHEST_PRIORITY: i32 = -1;
    pub const LOWEST_PRIORITY: i32 = 0;

    /// Like Intel's driver, this takes a mode or a priority that it does not know as the default.
    pub fn new(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: &ze_command_queue_desc_t,
        priority_level: Option<i32>,
    ) -> Result<Self> {
        let ze_command_queue_desc_t { ordinal, index, flags, mode, priority, .. } = *desc;
        context.ensure_usable(device)?;
        let group = device.queue_group(ordinal)?;
        let engine_priority = match priority_level {
            Some(..=Self::HIGHEST_PRIORITY) => ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH,
            None if priority.name().is_some() => priority,
            _ => ZE_COMMAND_QUEUE_PRIORITY_NORMAL,
        };
        // A tile has one compute engine for low priority, whatever the index.
        let ignores_index = engine_priority == ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_LOW
            && group.computes()
            && device.spec.tiles.len() == 1;
        card_rule!(
            index < group.numQueues || ignores_index,
            InvalidArgument,
            "there is no queue {index} in group {ordinal}, which has {}",
            group.numQueues
        );
        let engine = if index < group.numQueues { index } else { 0 };
        let scheduler = &context.services.scheduler;
        let stream = scheduler.create_stream(device, ordinal, engine, engine_priority)?;
        if let Some(observer) = context.services.observer() {
            observer.queue_created(stream.progress(), &context.info);
        }
        Ok(Self { context, ordinal, index, flags, mode, priority, group, stream })
    }

    /// Whether both submit to one engine, at one priority.
    pub(crate) fn shares_engine_with(&self, other: &Self) -> bool {
        self.stream.shares_ring_with(&other.stream)
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.stream.engine.device
    }

    /// The last chance to refuse work: nothing has been promised of it yet.
    pub(crate) fn admit(&self, work: impl Iterator<Item = Arc<dyn Operation>>) -> Result<()> {
        self.context.services.faults.at_stage(Stage::Submission, self.device())?;
        for operation in work {
            operation.ensure_host_has_room(self.context.memory())?;
            if self.device().card.spec.out_of_memory != Stage::Allocation {
                operation.allocations().iter().try_for_each(|used| used.make_resident())?;
            }
        }
        Ok(())
    }

    /// In synchronous mode, this waits for the commands.
    pub(crate) fn submit(&self, commands: impl IntoIterator<Item = Command>) -> Result<()> {
        let is_synchronous = self.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
        let end = self.stream.submit(commands, is_synchronous)?;
        if is_synchronous {
            self.context.services.scheduler.wait(end, Timeout::FOREVER)
        } else {
            Ok(())
        }
    }

    /// Waits for all that has been submitted so far.
    pub fn wait(&self, timeout: Timeout) -> Result<()> {
        self.context.services.scheduler.wait(self.stream.end(), timeout)?;
        self.device().card.status()
    }

    /// Lets what has been submitted finish, in a call for which the API promises no such thing.
    pub(crate) fn drain(&self) {
        self.context.services.scheduler.wait_unasked(&self.stream);
    }

    /// The application is done with it. Its commands still run.
    pub fn release(&self) {
        self.context.services.release(Release::Queue { progress: self.stream.progress() });
    }
}
