//! Command queues, and the engine behind a queue or an immediate list.

use std::sync::Arc;

use zemock_abi::*;
use zemock_engine::Place;
use zemock_topology::QueueGroup;

use super::card::Lane;
use super::schedule::{Point, Site, Step, Stream};
use super::{Context, Device, Fence, List, Timeout};
use crate::error::Result;

/// A stream of its own on one of a device's engines.
pub struct Engine {
    pub ordinal: u32,
    pub index: u32,
    pub flags: ze_command_queue_flags_t,
    pub mode: ze_command_queue_mode_t,
    pub priority: ze_command_queue_priority_t,
    pub(super) group: QueueGroup,
    stream: Arc<Stream>,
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
        let ring = device.card.ring(Lane { tile: place.tile, ordinal, index, priority });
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

    pub(super) fn device(&self) -> &'static Device {
        self.stream.site.device
    }

    /// Hands `submitted` the end of the steps, and in synchronous mode then waits for it.
    pub(super) fn submit(
        &self,
        steps: impl IntoIterator<Item = Step>,
        submitted: impl FnOnce(&Point),
    ) -> Result<()> {
        let is_synchronous = self.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
        let end = self.stream.submit(steps, is_synchronous)?;
        submitted(&end);
        if is_synchronous { end.wait(Timeout::FOREVER) } else { Ok(()) }
    }

    pub fn wait(&self, timeout: Timeout) -> Result<()> {
        self.stream.end().wait(timeout)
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
        self.engine
            .submit(steps, |end| fence.into_iter().for_each(|fence| fence.follow(end.clone())))
    }
}
