//! Command lists. An immediate list submits each command, and a regular one records it.

mod mutation;

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_abi::*;
use zemock_exec::Address;
use zemock_topology::QueueGroup;

pub use mutation::MUTABLE;

use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::event::Event;
use crate::fence::Fence;
use crate::memory::{DeviceView, MemoryManager};
use crate::module::{Kernel, LaunchSettings};
use crate::observer::{OperationId, Order, Release};
use crate::operation::{Fill, GroupCount, LaunchKernel};
use crate::queue::Queue;
use crate::scheduler::{Command, Operation, Signal, Timeout};

/// The events of an append call.
#[derive(Default)]
pub struct Dependencies {
    pub signal: Option<Arc<Event>>,
    pub waits: SmallVec<[Arc<Event>; 4]>,
}

/// A command as it was appended. Each execution makes a [`Command`] of it.
#[derive(Clone)]
struct RecordedCommand {
    waits: SmallVec<[Arc<Signal>; 1]>,
    operation: Option<Arc<dyn Operation>>,
    completion: Option<(Arc<Event>, Arc<Signal>)>,
    order: Order,
}

impl RecordedCommand {
    /// Makes a counter-based event stand for this command.
    fn claim_event(&self) {
        if let Some((event, signal)) = &self.completion {
            event.follow(signal);
        }
    }

    /// One execution of the command.
    fn issue(&self) -> Command {
        let waits = self.waits.iter().map(Signal::next_point).collect();
        let signal = self.completion.as_ref().map(|(_, signal)| signal.clone());
        signal.iter().for_each(|signal| signal.promise());
        self.claim_event();
        Command { waits, operation: self.operation.clone(), signal, order: self.order }
    }
}

#[derive(Clone, Default)]
struct Recording {
    commands: Vec<RecordedCommand>,
    /// For a mutable list, by command id.
    mutable: Vec<mutation::MutableCommand>,
    is_closed: bool,
}

enum Mode {
    Immediate(Queue),
    Regular(Mutex<Recording>),
}

/// Commands always run in order, which any list allows.
pub struct List {
    pub context: Arc<Context>,
    pub ordinal: u32,
    pub flags: ze_command_list_flags_t,
    pub is_mutable: bool,
    pub group: QueueGroup,
    view: Arc<DeviceView>,
    mode: Mode,
}

impl List {
    pub fn regular(
        context: Arc<Context>,
        device: &Arc<Device>,
        ordinal: u32,
        flags: ze_command_list_flags_t,
        is_mutable: bool,
    ) -> Result<Self> {
        context.ensure_usable(device)?;
        let group = device.queue_group(ordinal)?;
        Ok(Self {
            view: view_of(&context, device),
            context,
            ordinal,
            flags,
            is_mutable,
            group,
            mode: Mode::Regular(Mutex::default()),
        })
    }

    pub fn immediate(queue: Queue) -> Self {
        let is_in_order = queue.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0;
        let flags = if is_in_order { ZE_COMMAND_LIST_FLAG_IN_ORDER } else { 0 };
        let Queue { ordinal, group, .. } = queue;
        Self {
            context: queue.context.clone(),
            view: view_of(&queue.context, queue.device()),
            ordinal,
            flags,
            is_mutable: false,
            group,
            mode: Mode::Immediate(queue),
        }
    }

    pub fn duplicate(&self) -> Result<Self> {
        let is_cloneable = self.flags & ZE_COMMAND_LIST_FLAG_EXP_CLONEABLE != 0;
        let recording = match &self.mode {
            Mode::Regular(recording) if is_cloneable => recording.lock().clone(),
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "the list was created without the CLONEABLE flag"
                ));
            }
        };
        ensure!(recording.is_closed, InvalidArgument, "the list is not closed");
        Ok(Self {
            context: self.context.clone(),
            view: self.view.clone(),
            mode: Mode::Regular(Mutex::new(recording)),
            ..*self
        })
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.view.device
    }

    pub fn memory(&self) -> &MemoryManager {
        &self.view.memory
    }

    pub fn is_immediate(&self) -> bool {
        matches!(self.mode, Mode::Immediate(_))
    }

    pub fn queue(&self) -> Result<&Queue> {
        match &self.mode {
            Mode::Immediate(queue) => Ok(queue),
            Mode::Regular(_) => Err(error!(InvalidArgument, "the list is not an immediate list")),
        }
    }

    pub fn close(&self) {
        if let Mode::Regular(recording) = &self.mode {
            recording.lock().is_closed = true;
        }
    }

    pub fn reset(&self) {
        if let Mode::Regular(recording) = &self.mode {
            let old = std::mem::take(&mut *recording.lock());
            if let Some(observer) = self.context.services.observer() {
                let operations = old.commands.iter().flat_map(|command| &command.operation);
                let work: Vec<_> =
                    operations.filter(|it| it.is_work()).map(OperationId::of).collect();
                observer.releasing(Release::Recording(&work));
            }
        }
    }

    /// Intel's driver waits before it destroys an immediate list, and programs rely on that.
    pub fn release(&self) {
        match &self.mode {
            Mode::Immediate(queue) => _ = queue.wait(Timeout::FOREVER),
            Mode::Regular(_) => self.reset(),
        }
    }

    pub fn append(&self, operation: impl Operation + 'static, events: Dependencies) -> Result<()> {
        operation
            .allocations()
            .iter()
            .try_for_each(|used| used.ensure_reachable_from(self.device()))?;
        self.push(Some(Arc::new(operation)), events)
    }

    /// Waits and signals, and does nothing in between.
    pub fn barrier(&self, events: Dependencies) -> Result<()> {
        self.push(None, events)
    }

    /// Holds up later commands, without waiting for earlier ones.
    pub fn wait_for(&self, waits: SmallVec<[Arc<Event>; 4]>) -> Result<()> {
        let command = self.command(None, Dependencies { signal: None, waits })?;
        self.submit_or_record(RecordedCommand { order: self.order_of_work(), ..command })
    }

    pub fn fill(&self, to: Address, size: u64, pattern: &[u8], events: Dependencies) -> Result<()> {
        let (length, limit) = (pattern.len(), self.group.maxMemoryFillPatternSize);
        ensure!(length > 0, InvalidSize, "the pattern is empty");
        ensure!(
            length <= limit,
            InvalidSize,
            "the pattern has {length} bytes, and queue group {} takes at most {limit}",
            self.ordinal
        );
        self.append(Fill::new(self.memory(), to, size, pattern)?, events)
    }

    pub fn launch(
        &self,
        kernel: Arc<Kernel>,
        settings: LaunchSettings,
        groups: GroupCount,
        events: Dependencies,
    ) -> Result<()> {
        let launch = LaunchKernel::new(kernel, settings, &self.view, &self.group, groups)?;
        self.push(Some(Arc::new(launch)), events)
    }

    /// Runs closed lists on this immediate one.
    pub fn append_lists(&self, lists: &[Arc<Self>], events: Dependencies) -> Result<()> {
        let queue = self.queue()?;
        let before = self.command(None, Dependencies { signal: None, ..events })?.issue();
        let after =
            self.command(None, Dependencies { signal: events.signal, ..Default::default() })?;
        let commands = Self::replay(lists, queue)?;
        queue.submit([before].into_iter().chain(commands).chain([after.issue()]))
    }

    /// One execution of closed lists, or none of it if any is unfit for the queue.
    fn replay(lists: &[Arc<Self>], queue: &Queue) -> Result<Vec<Command>> {
        queue.device().card.status()?;
        let recordings =
            lists.iter().map(|list| list.recording_for(queue)).collect::<Result<Vec<_>>>()?;
        let work = |recording: &&Mutex<Recording>| -> Vec<_> {
            recording
                .lock()
                .commands
                .iter()
                .filter_map(|command| command.operation.clone())
                .collect()
        };
        queue.admit(recordings.iter().flat_map(work))?;
        let mut commands = Vec::new();
        for recording in recordings {
            let first = commands.len();
            commands.extend(recording.lock().commands.iter().map(RecordedCommand::issue));
            commands.get_mut(first).into_iter().for_each(|issued: &mut Command| {
                issued.order = issued.order.max(Order::AfterEarlier)
            });
        }
        Ok(commands)
    }

    fn recording_for(&self, queue: &Queue) -> Result<&Mutex<Recording>> {
        let Mode::Regular(recording) = &self.mode else {
            return Err(error!(InvalidListType, "an immediate list cannot be executed"));
        };
        ensure!(
            self.group.computes() == queue.group.computes(),
            InvalidListType,
            "a list for queue group {} cannot run in group {}",
            self.ordinal,
            queue.ordinal
        );
        let Recording { commands, is_closed, .. } = &*recording.lock();
        ensure!(*is_closed, InvalidArgument, "the list is not closed");
        let operations = commands.iter().filter_map(|command| command.operation.as_ref());
        match operations.flat_map(|operation| operation.allocations()).find(|used| used.is_freed())
        {
            Some(freed) => {
                Err(error!(InvalidArgument, "the list uses {freed}, which has been freed"))
            }
            None => Ok(recording),
        }
    }

    /// A copy engine takes one command at a time.
    fn order_of_work(&self) -> Order {
        let is_in_order = self.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0;
        if is_in_order || !self.group.computes() { Order::AfterEarlier } else { Order::Unordered }
    }

    fn command(
        &self,
        operation: Option<Arc<dyn Operation>>,
        events: Dependencies,
    ) -> Result<RecordedCommand> {
        let is_in_order = self.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0;
        let completion = events.signal.map(|event| {
            event
                .signal_for(self.device(), is_in_order, self.is_immediate())
                .map(|signal| (event, signal))
        });
        let waits = events.waits.iter().map(|event| event.signal()).collect();
        let order = match &operation {
            Some(operation) if operation.is_work() => self.order_of_work(),
            _ => Order::Barrier,
        };
        Ok(RecordedCommand { waits, operation, completion: completion.transpose()?, order })
    }

    fn push(&self, operation: Option<Arc<dyn Operation>>, events: Dependencies) -> Result<()> {
        self.submit_or_record(self.command(operation, events)?)
    }

    fn submit_or_record(&self, command: RecordedCommand) -> Result<()> {
        self.device().card.status()?;
        match &self.mode {
            Mode::Immediate(queue) => {
                if command.operation.is_some() {
                    queue.admit(command.operation.iter().cloned())?;
                }
                let issued = command.issue();
                drop(command);
                queue.submit([issued])
            }
            Mode::Regular(recording) => {
                let mut recording = recording.lock();
                ensure!(
                    !recording.is_closed,
                    InvalidArgument,
                    "the list is closed, and needs a reset first"
                );
                command.claim_event();
                recording.commands.push(command);
                Ok(())
            }
        }
    }
}

fn view_of(context: &Context, device: &Arc<Device>) -> Arc<DeviceView> {
    Arc::new(DeviceView { device: device.clone(), memory: context.memory().clone() })
}

impl Queue {
    /// Submits one execution of closed lists.
    pub fn execute(self: &Arc<Self>, lists: &[Arc<List>], fence: Option<&Fence>) -> Result<()> {
        ensure!(!lists.is_empty(), InvalidSize, "there is no list to execute");
        let is_ours = fence.is_none_or(|fence| Arc::ptr_eq(&fence.queue, self));
        ensure!(is_ours, InvalidSynchronizationObject, "the fence belongs to another queue");
        let commands = List::replay(lists, self)?;
        self.submit(commands.into_iter().chain(fence.map(Fence::arm)))
    }
}
