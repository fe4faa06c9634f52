//! Command lists. An immediate list submits each command, and a regular one records it.

mod execution;
mod graph;
mod mutation;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use zemock_abi::*;
use zemock_exec::Address;
use zemock_topology::QueueGroup;

pub use graph::{Call, ExecutableGraph, Graph};
pub use mutation::{ChangedLaunch, LaunchUpdate};

use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::event::Event;
use crate::handle_cell::{HandleCell, has_handle_cell};
use crate::memory::{DeviceView, MemoryManager};
use crate::message::say;
use crate::module::{Kernel, LaunchSettings};
use crate::observer::{OperationId, Order, Release};
use crate::operation::{Fill, GroupCount, LaunchKernel, Transfer};
use crate::queue::Queue;
use crate::scheduler::{Command, Operation, Signal, Timeout};

/// A function of the application's, to be called once.
pub type Callback = Box<dyn FnOnce() + Send>;

/// A call that a list has kept, and what updates have made of it, if any have.
pub type ListedCall = (Arc<dyn Call>, Option<ChangedLaunch>);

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
    /// Makes a counter-based event stand for this command. As on a card, that happens when a command
    /// is appended, and not again when its list is executed.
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
        Command { waits, operation: self.operation.clone(), signal, order: self.order }
    }
}

#[derive(Clone, Default)]
struct Recording {
    commands: Vec<RecordedCommand>,
    /// For a mutable list, by command id.
    mutable: Vec<mutation::MutableCommand>,
    /// For a list that can be visited.
    calls: Vec<Arc<dyn Call>>,
    is_closed: bool,
    /// A launch has changed in a way that takes effect only when the list is closed.
    needs_closing: bool,
    /// It has been said that a command came after the list was closed.
    has_warned: bool,
}

enum Mode {
    Immediate(Queue),
    Regular(Mutex<Recording>),
}

/// Commands always run in order, which any list allows.
pub struct List {
    handle: HandleCell,
    pub context: Arc<Context>,
    pub ordinal: u32,
    pub flags: ze_command_list_flags_t,
    pub is_mutable: bool,
    pub group: QueueGroup,
    view: Arc<DeviceView>,
    mode: Mode,
    capture: Mutex<Option<graph::Capture>>,
    cleanup_callbacks: Mutex<Vec<Callback>>,
}

has_handle_cell!(List);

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
        card_rule!(
            !is_mutable || device.properties.mutableCommandFlags != 0,
            UnsupportedFeature,
            "the device has no mutable lists"
        );
        let mode = Mode::Regular(Mutex::default());
        Ok(Self { is_mutable, ..Self::new(context, device, (ordinal, group), flags, mode) })
    }

    pub fn immediate(queue: Queue) -> Self {
        let is_in_order = queue.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0;
        let flags = if is_in_order { ZE_COMMAND_LIST_FLAG_IN_ORDER } else { 0 };
        let (context, device) = (queue.context.clone(), queue.device().clone());
        Self::new(context, &device, (queue.ordinal, queue.group), flags, Mode::Immediate(queue))
    }

    fn new(
        context: Arc<Context>,
        device: &Arc<Device>,
        (ordinal, group): (u32, QueueGroup),
        flags: ze_command_list_flags_t,
        mode: Mode,
    ) -> Self {
        Self {
            handle: HandleCell::new(),
            view: Arc::new(DeviceView { device: device.clone(), memory: context.memory().clone() }),
            context,
            ordinal,
            flags,
            is_mutable: false,
            group,
            mode,
            capture: Mutex::default(),
            cleanup_callbacks: Mutex::default(),
        }
    }

    pub fn duplicate(&self) -> Result<Self> {
        card_rule!(
            self.device().has_extension(ZE_COMMAND_LIST_CLONE_EXP_NAME),
            UnsupportedFeature,
            "the device's lists cannot be cloned"
        );
        let is_cloneable = self.flags & ZE_COMMAND_LIST_FLAG_EXP_CLONEABLE != 0;
        let recording = self.recording().filter(|_| is_cloneable).ok_or_else(|| {
            error!(InvalidArgument, "the list was created without the CLONEABLE flag")
        })?;
        ensure!(recording.is_closed, InvalidArgument, "the list is not closed");
        let Self { ordinal, group, flags, is_mutable, .. } = *self;
        let mode = Mode::Regular(recording.clone().into());
        let twin = Self::new(self.context.clone(), self.device(), (ordinal, group), flags, mode);
        Ok(Self { is_mutable, ..twin })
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

    pub fn is_in_order(&self) -> bool {
        self.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0
    }

    pub fn queue(&self) -> Result<&Queue> {
        match &self.mode {
            Mode::Immediate(queue) => Ok(queue),
            Mode::Regular(_) => {
                Err(error!(InvalidArgument, "the list is not an immediate list").as_on_a_card())
            }
        }
    }

    /// None for an immediate list.
    fn recording(&self) -> Option<MutexGuard<'_, Recording>> {
        if let Mode::Regular(recording) = &self.mode { Some(recording.lock()) } else { None }
    }

    /// Waits for all that has been appended to an immediate list.
    pub fn synchronize(&self, timeout: Timeout) -> Result<()> {
        let queue = self.queue()?;
        card_rule!(!self.is_capturing(), UnsupportedFeature, "the list is capturing into a graph");
        queue.wait(timeout)
    }

    pub fn close(&self) {
        if let Some(mut recording) = self.recording() {
            (recording.is_closed, recording.needs_closing) = (true, false);
        }
    }

    pub fn reset(&self) {
        let old = self.recording().map(|mut recording| std::mem::take(&mut *recording));
        if let (Some(old), Some(observer)) = (old, self.context.services.observer()) {
            let operations = old.commands.iter().flat_map(|command| &command.operation);
            let work: Vec<_> = operations.filter(|it| it.is_work()).map(OperationId::of).collect();
            observer.releasing(Release::Recording(&work));
        }
        let callbacks = std::mem::take(&mut *self.cleanup_callbacks.lock());
        callbacks.into_iter().for_each(|callback| callback());
    }

    /// Has the next reset, or else the list's destruction, call a function.
    pub fn on_cleanup(&self, callback: Callback) {
        self.cleanup_callbacks.lock().push(callback);
    }

    /// Intel's driver waits before it destroys an immediate list, and programs rely on that.
    pub fn release(&self) {
        self.abandon_capture();
        if let Mode::Immediate(queue) = &self.mode {
            let _lost = queue.wait(Timeout::FOREVER);
        }
        self.reset();
    }

    /// Whether it keeps the calls that were made on it, for a visitor.
    pub fn keeps_calls(&self) -> bool {
        self.flags & ZE_COMMAND_LIST_FLAG_ENABLE_CMD_VISITING != 0
    }

    /// Keeps a call that has just been made.
    pub fn keep_call(&self, call: Arc<dyn Call>) {
        self.recording().into_iter().for_each(|mut recording| recording.calls.push(call.clone()));
    }

    /// The calls that it has kept.
    pub fn calls(&self) -> Result<Vec<ListedCall>> {
        let recording = self.recording().filter(|_| self.keeps_calls()).ok_or_else(|| {
            error!(UnsupportedFeature, "the list was created without the flag for visits")
                .as_on_a_card()
        })?;
        let (calls, mut changed) = (recording.calls.iter().cloned(), recording.changed_launches());
        Ok(calls.enumerate().map(|(index, call)| (call, changed.remove(&index))).collect())
    }

    fn claim_events_that_follow_graphs(&self) {
        let Some(recording) = self.recording() else { return };
        let follows_graphs = |command: &&RecordedCommand| {
            command.completion.as_ref().is_some_and(|(event, _)| event.follows_graphs)
        };
        recording.commands.iter().filter(follows_graphs).for_each(RecordedCommand::claim_event);
    }

    pub fn append(&self, operation: impl Operation + 'static, events: Dependencies) -> Result<()> {
        operation
            .allocations()
            .iter()
            .try_for_each(|used| used.ensure_reachable_from(self.device()))?;
        self.push(Some(Arc::new(operation)), events)
    }

    /// A linear copy. Where the card's driver has made it by the time that the call returns, it is
    /// over here too: programs copy from their stack and do not wait.
    pub fn copy(&self, to: Address, from: Address, size: u64, events: Dependencies) -> Result<()> {
        let transfer = Transfer::linear(self.memory(), to, from, size)?;
        let is_for_the_cpu = self.is_immediate() && transfer.is_for_the_cpu(self.device());
        self.append(transfer, events)?;
        if is_for_the_cpu {
            self.queue()?.drain();
        }
        Ok(())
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
        self.append(Fill::new(&self.view, self.group, to, size, pattern)?, events)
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

    /// A copy engine takes one command at a time.
    fn order_of_work(&self) -> Order {
        if self.is_in_order() || !self.group.computes() {
            Order::AfterEarlier
        } else {
            Order::Unordered
        }
    }

    fn command(
        &self,
        operation: Option<Arc<dyn Operation>>,
        events: Dependencies,
    ) -> Result<RecordedCommand> {
        let awaited = |event: &Arc<Event>| event.signal_to_await(self.is_immediate());
        let waits = events.waits.iter().map(awaited).collect::<Result<_>>()?;
        let completion = events.signal.map(|event| self.completion(event)).transpose()?;
        let order = match &operation {
            Some(operation) if operation.is_work() => self.order_of_work(),
            _ => Order::Barrier,
        };
        Ok(RecordedCommand { waits, operation, completion, order })
    }

    fn completion(&self, event: Arc<Event>) -> Result<(Arc<Event>, Arc<Signal>)> {
        let signal =
            event.signal_to_raise(self.device(), self.is_in_order(), self.is_immediate())?;
        Ok((event, signal))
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
                command.claim_event();
                drop(command);
                queue.submit([issued])
            }
            Mode::Regular(recording) => {
                let mut recording = recording.lock();
                recording.assign_id(&command, self.group.computes())?;
                command.claim_event();
                if !recording.is_closed {
                    recording.commands.push(command);
                } else if !std::mem::replace(&mut recording.has_warned, true) {
                    say("warning: a command is appended to a closed list. As on a card, the call \
                         succeeds and the command never runs");
                }
                Ok(())
            }
        }
    }
}
