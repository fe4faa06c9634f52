//! Command queues, and the engine behind a queue or an immediate list.

use std::sync::Arc;

use zemock_abi::*;
use zemock_engine::Place;
use zemock_node::EngineId;
use zemock_topology::{QueueGroup, Stage};

use super::fault::Faults;
use super::schedule::{Operation, Site, Step, Stream, WORKERS};
use super::{Context, Device, Fence, List, Node, Timeout};
use crate::error::Result;

/// A stream of its own on one of a device's engines.
pub struct Engine {
    pub ordinal: u32,
    pub index: u32,
    pub flags: ze_command_queue_flags_t,
    pub mode: ze_command_queue_mode_t,
    pub priority: ze_command_queue_priority_t,
    pub(super) group: QueueGroup,
    pub(super) stream: Arc<Stream>,
}

impl Engine {
    pub fn new(
        context: &Context,
        device: &'static Device,
        desc: &ze_command_queue_desc_t,
    ) -> Result<Self> {
        let ze_command_queue_desc_t { ordinal, index, flags, mode, priority, .. } = *desc;
        context.admit(device)?;
        let group = device.queue_group(ordinal)?;
        ensure!(
            index < group.numQueues,
            InvalidArgument,
            "there is no queue {index} in group {ordinal}, which has {}",
            group.numQueues
        );
        ensure!(mode.name().is_some(), InvalidEnumeration, "{} is not a queue mode", mode.0);
        ensure!(priority.name().is_some(), InvalidEnumeration, "{} is not a priority", priority.0);
        let place = Place {
            card: device.card.index as u32,
            tile: device.facts.tiles[0],
            cslice: if group.computes() { index } else { 0 },
        };
        let engine = EngineId { tile: device.card.tile(place.tile), ordinal, index };
        let ring = device.card.ring(engine, priority);
        Node::get()?.follow_changes()?;
        WORKERS.staff()?;
        Ok(Self {
            ordinal,
            index,
            flags,
            mode,
            priority,
            group,
            stream: Stream::new(Site { device, place, ring }),
        })
    }

    pub fn device(&self) -> &'static Device {
        self.stream.site.device
    }

    /// The last chance to refuse work: nothing has been promised of it yet.
    pub(super) fn admit(&self, work: impl Iterator<Item = Arc<dyn Operation>>) -> Result<()> {
        Faults::at(Stage::Submission, self.device())?;
        for operation in work {
            operation.ensure_host_has_room()?;
            if self.device().card.facts.out_of_memory != Stage::Allocation {
                operation.allocations().iter().try_for_each(|used| used.make_resident())?;
            }
        }
        Ok(())
    }

    /// In synchronous mode, this waits for the steps.
    pub(super) fn submit(&self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        let is_synchronous = self.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
        let end = self.stream.submit(steps, is_synchronous)?;
        if is_synchronous { end.wait(Timeout::FOREVER) } else { Ok(()) }
    }

    pub fn wait(&self, timeout: Timeout) -> Result<()> {
        self.stream.end().wait(timeout)?;
        self.device().card.status()
    }
}

pub struct Queue {
    pub engine: Engine,
}

impl Queue {
    pub fn execute(self: &Arc<Self>, lists: &[Arc<List>], fence: Option<&Fence>) -> Result<()> {
        ensure!(!lists.is_empty(), InvalidSize, "there is no list to execute");
        let is_ours = fence.is_none_or(|fence| Arc::ptr_eq(&fence.queue, self));
        ensure!(is_ours, InvalidSynchronizationObject, "the fence belongs to another queue");
        let steps = List::replay(lists, &self.engine)?;
        self.engine.submit(steps.into_iter().chain(fence.map(Fence::arm)))
    }
}
