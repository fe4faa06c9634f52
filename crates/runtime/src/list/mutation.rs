//! Changing the launches of a mutable list. Executions that were submitted keep what they had.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;
use zemock_abi::*;

use super::{List, Mode, RecordedCommand, Recording};
use crate::error::Result;
use crate::event::Event;
use crate::module::{Kernel, LaunchSettings};
use crate::observer::CommandKind;
use crate::operation::{GroupCount, LaunchKernel};
use crate::scheduler::Signal;

const KERNEL: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION;

/// What the application declared, when it took an id for the next launch.
#[derive(Clone)]
pub(super) struct MutableCommand {
    /// Among the list's commands, once the launch has come.
    position: Option<usize>,
    /// The same among its calls, if it keeps them.
    call: usize,
    flags: ze_mutable_command_exp_flags_t,
    kernels: Vec<Arc<Kernel>>,
    has_changed: bool,
}

/// A launch, open for changes.
pub struct LaunchUpdate {
    pub kernel: Arc<Kernel>,
    pub settings: LaunchSettings,
    pub groups: GroupCount,
}

/// A launch as it is after changes, with the handles of its events.
pub struct ChangedLaunch {
    pub launch: LaunchUpdate,
    pub signal: usize,
    pub waits: Vec<usize>,
}

/// Changes to launches that are checked together, since only their sum has to fit the device.
pub struct LaunchUpdates<'a> {
    list: &'a List,
    recording: MutexGuard<'a, Recording>,
    /// By position.
    launches: BTreeMap<usize, LaunchUpdate>,
}

impl LaunchUpdate {
    fn of(command: &RecordedCommand) -> Option<Self> {
        let operation: &dyn Any = &**command.operation.as_ref()?;
        let LaunchKernel { kernel, settings, groups, .. } = operation.downcast_ref()?;
        Some(Self { kernel: kernel.clone(), settings: settings.clone(), groups: groups.clone() })
    }

    pub fn counts(&self) -> Option<[u32; 3]> {
        match self.groups {
            GroupCount::Given(counts) | GroupCount::Cooperative(counts) => Some(counts),
            GroupCount::Indirect { .. } => None,
        }
    }

    /// What Intel's driver writes to a list only when that is closed.
    fn shape(&self) -> (*const Kernel, Option<[u32; 3]>, [u32; 3], u64) {
        let Self { kernel, settings, .. } = self;
        (Arc::as_ptr(kernel), self.counts(), settings.group_size, kernel.local_memory(settings))
    }
}

impl LaunchUpdates<'_> {
    /// The launch with this id, for a change of the kind that `flag` names.
    pub fn launch(
        &mut self,
        id: u64,
        flag: ze_mutable_command_exp_flags_t,
    ) -> Result<&mut LaunchUpdate> {
        let position = self.list.position_to_change(&mut self.recording, id, flag)?;
        let current = self.recording.launch_at(position)?;
        Ok(self.launches.entry(position).or_insert(current))
    }

    /// The new kernel brings its own arguments and group size, which further updates then set.
    pub fn replace_kernel(&mut self, id: u64, kernel: Arc<Kernel>) -> Result<()> {
        if Arc::ptr_eq(&self.launch(id, KERNEL)?.kernel, &kernel) {
            return Ok(());
        }
        let declared = &self.recording.mutable[id as usize - 1];
        declared.ensure_lists(&kernel)?;
        // Intel's driver crashes.
        ensure!(
            declared.flags & ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT != 0,
            InvalidArgument,
            "the kernel of command {id} can change only if its group count can too"
        );
        let launch = self.launch(id, KERNEL)?;
        (launch.settings, launch.kernel) = (kernel.snapshot(), kernel);
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        let Self { list, mut recording, launches } = self;
        for (position, update) in launches {
            let is_reshaped = update.shape() != recording.launch_at(position)?.shape();
            let LaunchUpdate { kernel, settings, groups } = update;
            if is_reshaped && let GroupCount::Cooperative(counts) = groups {
                let count = counts.map(u128::from).iter().product::<u128>();
                let limit = kernel.resident_groups(&settings);
                card_rule!(
                    count <= limit.into(),
                    UnsupportedSize,
                    "{count} groups of kernel {} cannot run at once: the device holds {limit}",
                    kernel.name()
                );
            }
            let launch = LaunchKernel::new(kernel, settings, &list.view, &list.group, groups)?;
            recording.commands[position].operation = Some(Arc::new(launch));
            recording.needs_closing |= is_reshaped;
        }
        Ok(())
    }
}

impl MutableCommand {
    /// A card would crash, or run another kernel.
    fn ensure_lists(&self, kernel: &Arc<Kernel>) -> Result<()> {
        ensure!(
            self.flags & KERNEL == 0 || self.kernels.iter().any(|it| Arc::ptr_eq(it, kernel)),
            InvalidKernelHandle,
            "kernel {} was not listed when the command got its id",
            kernel.name()
        );
        Ok(())
    }
}

impl Recording {
    fn launch_at(&self, position: usize) -> Result<LaunchUpdate> {
        let launch = LaunchUpdate::of(&self.commands[position]);
        launch.ok_or_else(|| error!(Internal, "command {position} is no launch"))
    }

    /// Gives the id that was taken last to `command`, if that is the launch which it waits for.
    pub(super) fn assign_id(&mut self, command: &RecordedCommand, computes: bool) -> Result<()> {
        let is_open = !self.is_closed;
        let declared = self.mutable.last_mut().filter(|it| is_open && it.position.is_none());
        let (Some(declared), Some(operation)) = (declared, &command.operation) else {
            return Ok(());
        };
        if let Some(launch) = LaunchUpdate::of(command).filter(|it| it.counts().is_some()) {
            declared.ensure_lists(&launch.kernel)?;
            (declared.position, declared.call) = (Some(self.commands.len()), self.calls.len());
            return Ok(());
        }
        // On a compute engine these are launches too, of Intel's own kernels.
        let kind = operation.kind();
        card_rule!(
            !computes || !kind.is_work() && !matches!(kind, CommandKind::TimestampQuery),
            UnsupportedFeature,
            "an id has been taken for the next direct launch, so {kind} cannot come first"
        );
        Ok(())
    }

    /// By the position of their calls.
    pub(super) fn changed_launches(&self) -> BTreeMap<usize, ChangedLaunch> {
        let handle = |signal: &Arc<Signal>| signal.info.event_handle.load(Relaxed);
        let changed = |declared: &MutableCommand| {
            let command = &self.commands[declared.position.filter(|_| declared.has_changed)?];
            let signal = command.completion.as_ref().map_or(0, |(_, signal)| handle(signal));
            let waits = command.waits.iter().map(handle).collect();
            Some((
                declared.call,
                ChangedLaunch { launch: LaunchUpdate::of(command)?, signal, waits },
            ))
        };
        self.mutable.iter().filter_map(changed).collect()
    }
}

impl List {
    /// Ids count from 1. No `flags` means all but the kernel itself.
    pub fn next_command_id(
        &self,
        flags: ze_mutable_command_exp_flags_t,
        kernels: Vec<Arc<Kernel>>,
    ) -> Result<u64> {
        let mut recording = self.mutable()?;
        let flags = if flags == 0 { !KERNEL } else { flags };
        if flags & KERNEL != 0 {
            card_rule!(
                !kernels.is_empty(),
                InvalidArgument,
                "a launch whose kernel can change needs a list of kernels"
            );
            for kernel in &kernels {
                card_rule!(
                    !kernel.prints(),
                    InvalidKernelAttribute,
                    "kernel {} calls printf, so it cannot replace another",
                    kernel.name()
                );
            }
        }
        let declared =
            MutableCommand { position: None, call: 0, flags, kernels, has_changed: false };
        recording.mutable.push(declared);
        Ok(recording.mutable.len() as u64)
    }

    pub fn update_launches(&self) -> Result<LaunchUpdates<'_>> {
        Ok(LaunchUpdates { list: self, recording: self.mutable()?, launches: BTreeMap::new() })
    }

    pub fn update_signal(&self, id: u64, event: Option<Arc<Event>>) -> Result<()> {
        let recording = &mut *self.mutable()?;
        let position =
            self.position_to_change(recording, id, ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT)?;
        let command = &mut recording.commands[position];
        let (old, _) = command.completion.as_ref().ok_or_else(|| {
            error!(InvalidArgument, "command {id} signals no event that could be replaced")
                .as_on_a_card()
        })?;
        let event =
            event.ok_or_else(|| error!(NullHandle, "the command needs an event to signal"))?;
        if !Arc::ptr_eq(old, &event) {
            command.completion = Some(self.completion(event)?);
            command.claim_event();
        }
        Ok(())
    }

    /// These replace the first waits, and a null event empties its place.
    pub fn update_waits(&self, id: u64, waits: &[Option<Arc<Event>>]) -> Result<()> {
        let recording = &mut *self.mutable()?;
        if waits.is_empty() {
            return Ok(());
        }
        let position =
            self.position_to_change(recording, id, ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS)?;
        let places = &mut recording.commands[position].waits;
        card_rule!(
            waits.len() <= places.len(),
            InvalidArgument,
            "command {id} was appended with {} events to wait for, and cannot have {}",
            places.len(),
            waits.len()
        );
        for (place, event) in places.iter_mut().zip(waits) {
            *place = match event {
                Some(event) => event.signal_to_await(false)?,
                None => Signal::complete(),
            };
        }
        Ok(())
    }

    fn position_to_change(
        &self,
        recording: &mut Recording,
        id: u64,
        flag: ze_mutable_command_exp_flags_t,
    ) -> Result<usize> {
        let declared = recording.mutable.get_mut((id as usize).wrapping_sub(1));
        let declared = declared
            .ok_or_else(|| error!(InvalidArgument, "no launch in the list has the id {id}"))?;
        let name = ze_mutable_command_exp_flag_t(flag).name().unwrap_or_default();
        card_rule!(
            declared.flags & flag != 0,
            InvalidArgument,
            "command {id} got its id without {name}"
        );
        let position = declared.position.ok_or_else(|| {
            error!(InvalidArgument, "no launch has followed the id {id}").as_on_a_card()
        })?;
        // Intel's driver would change a part of the launch, and leave the rest as it was.
        ensure!(
            self.device().properties.mutableCommandFlags & flag != 0,
            UnsupportedFeature,
            "the device's mutableCommandFlags lack {name}"
        );
        declared.has_changed = true;
        Ok(position)
    }

    fn mutable(&self) -> Result<MutexGuard<'_, Recording>> {
        match &self.mode {
            Mode::Regular(recording) if self.is_mutable => Ok(recording.lock()),
            _ => Err(error!(InvalidArgument, "the list was not created as a mutable one")),
        }
    }
}
