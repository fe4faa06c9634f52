//! Command lists. An immediate list submits each command, and a regular one records it.

mod mutation;

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_abi::*;
use zemock_engine::Address;
use zemock_topology::QueueGroup;

pub use mutation::MUTABLE;

use super::command::{Fill, Groups, LaunchKernel};
use super::module::Settings;
use super::schedule::{Operation, Order, Signal, Step};
use super::{Context, Device, Engine, Event, Kernel, Timeout, check};
use crate::error::Result;

/// The events of an append call.
#[derive(Default)]
pub struct Dependencies {
    pub signal: Option<Arc<Event>>,
    pub waits: SmallVec<[Arc<Event>; 4]>,
}

#[derive(Clone)]
struct Command {
    waits: SmallVec<[Arc<Signal>; 1]>,
    operation: Option<Arc<dyn Operation>>,
    completion: Option<(Arc<Event>, Arc<Signal>)>,
    order: Order,
}

impl Command {
    /// Makes a counter-based event stand for this command.
    fn claim_event(&self) {
        if let Some((event, signal)) = &self.completion {
            event.follow(signal);
        }
    }

    /// One execution of the command.
    fn issue(&self) -> Step {
        let waits = self.waits.iter().map(Signal::point).collect();
        let signal = self.completion.as_ref().map(|(_, signal)| signal.clone());
        signal.iter().for_each(|signal| signal.promise());
        self.claim_event();
        Step { waits, operation: self.operation.clone(), signal, order: self.order }
    }
}

#[derive(Clone, Default)]
struct Recording {
    commands: Vec<Command>,
    /// For a mutable list, by command id.
    permits: Vec<mutation::Permit>,
    is_closed: bool,
}

enum Mode {
    Immediate(Engine),
    Regular(Mutex<Recording>),
}

/// Commands always run in order, which any list allows.
pub struct List {
    pub context: Arc<Context>,
    pub device: &'static Device,
    pub ordinal: u32,
    pub flags: ze_command_list_flags_t,
    pub is_mutable: bool,
    group: QueueGroup,
    mode: Mode,
}

impl List {
    pub fn regular(
        context: Arc<Context>,
        device: &'static Device,
        ordinal: u32,
        flags: ze_command_list_flags_t,
        is_mutable: bool,
    ) -> Result<Self> {
        context.admit(device)?;
        let group = device.queue_group(ordinal)?;
        Ok(Self {
            context,
            device,
            ordinal,
            flags,
            is_mutable,
            group,
            mode: Mode::Regular(Mutex::default()),
        })
    }

    pub fn immediate(context: Arc<Context>, engine: Engine) -> Self {
        let is_in_order = engine.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0;
        let flags = if is_in_order { ZE_COMMAND_LIST_FLAG_IN_ORDER } else { 0 };
        let Engine { ordinal, group, .. } = engine;
        Self {
            context,
            device: engine.device(),
            ordinal,
            flags,
            is_mutable: false,
            group,
            mode: Mode::Immediate(engine),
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
            mode: Mode::Regular(Mutex::new(recording)),
            ..*self
        })
    }

    pub fn is_immediate(&self) -> bool {
        matches!(self.mode, Mode::Immediate(_))
    }

    pub fn engine(&self) -> Result<&Engine> {
        match &self.mode {
            Mode::Immediate(engine) => Ok(engine),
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
            check::recycling(old.commands.iter().filter_map(|command| command.operation.as_ref()));
        }
    }

    /// Intel's driver waits before it destroys an immediate list, and programs rely on that.
    pub fn end(&self) {
        match &self.mode {
            Mode::Immediate(engine) => _ = engine.wait(Timeout::FOREVER),
            Mode::Regular(_) => self.reset(),
        }
    }

    pub fn append(&self, operation: impl Operation + 'static, events: Dependencies) -> Result<()> {
        operation
            .allocations()
            .iter()
            .try_for_each(|used| used.ensure_reachable_from(self.device))?;
        self.push(Some(Arc::new(operation)), events)
    }

    /// Waits and signals, and does nothing in between.
    pub fn barrier(&self, events: Dependencies) -> Result<()> {
        self.push(None, events)
    }

    /// Holds up later commands, without waiting for earlier ones.
    pub fn wait_for(&self, waits: SmallVec<[Arc<Event>; 4]>) -> Result<()> {
        let command = self.command(None, Dependencies { signal: None, waits })?;
        self.enter(Command { order: self.order_of_work(), ..command })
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
        self.append(Fill::new(to, size, pattern)?, events)
    }

    pub fn launch(
        &self,
        kernel: Arc<Kernel>,
        settings: Settings,
        groups: Groups,
        events: Dependencies,
    ) -> Result<()> {
        ensure!(
            self.group.computes(),
            InvalidListType,
            "queue group {} only copies, and cannot run kernel {}",
            self.ordinal,
            kernel.name()
        );
        ensure!(
            std::ptr::eq(kernel.module.device.driver, self.device.driver),
            InvalidArgument,
            "kernel {} was built for a device of another driver",
            kernel.name()
        );
        self.push(Some(Arc::new(LaunchKernel::new(kernel, settings, self.device, groups)?)), events)
    }

    /// A launch whose groups all run at once, and so may wait for each other.
    pub fn launch_cooperative(
        &self,
        kernel: Arc<Kernel>,
        settings: Settings,
        counts: [u32; 3],
        events: Dependencies,
    ) -> Result<()> {
        let cooperates =
            self.group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS != 0;
        ensure!(
            cooperates,
            InvalidListType,
            "queue group {} does not run cooperative kernels",
            self.ordinal
        );
        let (groups, limit) =
            (counts.map(u128::from).iter().product::<u128>(), kernel.resident_groups(&settings));
        ensure!(
            groups <= limit.into(),
            InvalidArgument,
            "{groups} groups of kernel {} cannot run at once: the device holds {limit}",
            kernel.name()
        );
        self.launch(kernel, settings, Groups::Given(counts), events)
    }

    /// Runs closed lists on this immediate one.
    pub fn append_lists(&self, lists: &[Arc<Self>], events: Dependencies) -> Result<()> {
        let engine = self.engine()?;
        let before = self.command(None, Dependencies { signal: None, ..events })?.issue();
        let after =
            self.command(None, Dependencies { signal: events.signal, ..Default::default() })?;
        let steps = Self::replay(lists, engine)?;
        engine.submit([before].into_iter().chain(steps).chain([after.issue()]))
    }

    /// One execution of closed lists, or none of it if any is unfit for the engine.
    pub(super) fn replay(lists: &[Arc<Self>], engine: &Engine) -> Result<Vec<Step>> {
        engine.device().card.status()?;
        let recordings =
            lists.iter().map(|list| list.recording_for(engine)).collect::<Result<Vec<_>>>()?;
        let work = |recording: &&Mutex<Recording>| -> Vec<_> {
            recording
                .lock()
                .commands
                .iter()
                .filter_map(|command| command.operation.clone())
                .collect()
        };
        engine.admit(recordings.iter().flat_map(work))?;
        let mut steps = Vec::new();
        for recording in recordings {
            let first = steps.len();
            steps.extend(recording.lock().commands.iter().map(Command::issue));
            steps
                .get_mut(first)
                .into_iter()
                .for_each(|step: &mut Step| step.order = step.order.max(Order::After));
        }
        Ok(steps)
    }

    fn recording_for(&self, engine: &Engine) -> Result<&Mutex<Recording>> {
        let Mode::Regular(recording) = &self.mode else {
            return Err(error!(InvalidListType, "an immediate list cannot be executed"));
        };
        ensure!(
            self.group.computes() == engine.group.computes(),
            InvalidListType,
            "a list for queue group {} cannot run in group {}",
            self.ordinal,
            engine.ordinal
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
        if is_in_order || !self.group.computes() { Order::After } else { Order::Free }
    }

    fn command(
        &self,
        operation: Option<Arc<dyn Operation>>,
        events: Dependencies,
    ) -> Result<Command> {
        let is_in_order = self.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0;
        let completion = events.signal.map(|event| {
            event
                .signal_for(self.device, is_in_order, self.is_immediate())
                .map(|signal| (event, signal))
        });
        let waits = events.waits.iter().map(|event| event.signal()).collect();
        let order = match &operation {
            Some(operation) if operation.is_work() => self.order_of_work(),
            _ => Order::Barrier,
        };
        Ok(Command { waits, operation, completion: completion.transpose()?, order })
    }

    fn push(&self, operation: Option<Arc<dyn Operation>>, events: Dependencies) -> Result<()> {
        self.enter(self.command(operation, events)?)
    }

    fn enter(&self, command: Command) -> Result<()> {
        self.device.card.status()?;
        match &self.mode {
            Mode::Immediate(engine) => {
                if command.operation.is_some() {
                    engine.admit(command.operation.iter().cloned())?;
                }
                let step = command.issue();
                drop(command);
                engine.submit([step])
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
