//! Changing the commands of a closed list. Executions that were submitted keep what they had.

use std::any::Any;
use std::sync::Arc;

use parking_lot::MutexGuard;
use zemock_abi::*;

use super::{Dependencies, List, Mode, RecordedCommand, Recording};
use crate::error::Result;
use crate::event::Event;
use crate::module::{Kernel, LaunchSettings};
use crate::operation::{GroupCount, LaunchKernel};
use crate::scheduler::Signal;

/// All that can change.
pub const MUTABLE: ze_mutable_command_exp_flags_t = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET
    | ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT
    | ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS
    | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION;

/// What the application declared, when it took an id for the next launch.
#[derive(Clone)]
pub(super) struct MutableCommand {
    /// The launch is the first at or after this position.
    from: usize,
    flags: ze_mutable_command_exp_flags_t,
    kernels: Vec<Arc<Kernel>>,
}

/// A launch, open for changes.
pub struct LaunchUpdate {
    pub kernel: Arc<Kernel>,
    pub settings: LaunchSettings,
    pub groups: GroupCount,
}

impl List {
    /// Ids count from 1. No `flags` means all but the kernel itself.
    pub fn next_command_id(
        &self,
        flags: ze_mutable_command_exp_flags_t,
        kernels: Vec<Arc<Kernel>>,
    ) -> Result<u64> {
        ensure!(
            flags & !MUTABLE == 0,
            UnsupportedFeature,
            "of the mutation flags {flags:#x}, only {MUTABLE:#x} are supported"
        );
        let flags = if flags == 0 {
            MUTABLE & !ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION
        } else {
            flags
        };
        let mut recording = self.mutable()?;
        let from = recording.commands.len();
        recording.mutable.push(MutableCommand { from, flags, kernels });
        Ok(recording.mutable.len() as u64)
    }

    pub fn update_launch(
        &self,
        id: u64,
        flag: ze_mutable_command_exp_flags_t,
        change: impl FnOnce(&mut LaunchUpdate) -> Result<()>,
    ) -> Result<()> {
        self.update(id, flag, |command, launch, _| {
            let LaunchKernel { kernel, settings, groups, .. } = launch;
            let mut update = LaunchUpdate {
                kernel: kernel.clone(),
                settings: settings.clone(),
                groups: groups.clone(),
            };
            change(&mut update)?;
            self.relaunch(command, update)
        })
    }

    /// The new kernel brings its own arguments and group size, which further updates then set.
    pub fn update_kernel(&self, id: u64, kernel: Arc<Kernel>) -> Result<()> {
        self.update(
            id,
            ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION,
            |command, launch, declared| {
                let is_declared =
                    declared.kernels.iter().any(|listed| Arc::ptr_eq(listed, &kernel));
                ensure!(
                    is_declared,
                    InvalidKernelHandle,
                    "kernel {} was not listed when command {id} got its id",
                    kernel.name()
                );
                self.relaunch(
                    command,
                    LaunchUpdate {
                        settings: kernel.snapshot(),
                        kernel,
                        groups: launch.groups.clone(),
                    },
                )
            },
        )
    }

    pub fn update_signal(&self, id: u64, signal: Option<Arc<Event>>) -> Result<()> {
        self.update(id, ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT, |command, _, _| {
            command.completion =
                self.command(None, Dependencies { signal, ..Default::default() })?.completion;
            command.claim_event();
            Ok(())
        })
    }

    /// As in Intel's driver, these replace the first waits, and a null event empties its place.
    pub fn update_waits(&self, id: u64, waits: &[Option<Arc<Event>>]) -> Result<()> {
        self.update(id, ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS, |command, _, _| {
            let signal = |event: &Option<Arc<Event>>| {
                event.as_ref().map_or_else(|| Signal::complete(false), |event| event.signal())
            };
            let kept = command.waits.iter().skip(waits.len()).cloned();
            command.waits = waits.iter().map(signal).chain(kept).collect();
            Ok(())
        })
    }

    fn relaunch(
        &self,
        command: &mut RecordedCommand,
        LaunchUpdate { kernel, settings, groups }: LaunchUpdate,
    ) -> Result<()> {
        command.operation =
            Some(Arc::new(LaunchKernel::new(kernel, settings, &self.view, &self.group, groups)?));
        Ok(())
    }

    fn update(
        &self,
        id: u64,
        flag: ze_mutable_command_exp_flags_t,
        change: impl FnOnce(&mut RecordedCommand, &LaunchKernel, &MutableCommand) -> Result<()>,
    ) -> Result<()> {
        let Recording { commands, mutable, .. } = &mut *self.mutable()?;
        let unknown = || error!(InvalidArgument, "no launch in the list has the id {id}");
        let declared = mutable.get((id as usize).wrapping_sub(1)).ok_or_else(unknown)?;
        let name = ze_mutable_command_exp_flag_t(flag).name().unwrap_or_default();
        ensure!(
            declared.flags & flag != 0,
            InvalidArgument,
            "command {id} got its id without {name}"
        );
        let with_launch = |command: &RecordedCommand| {
            (command.operation.clone()? as Arc<dyn Any + Send + Sync>)
                .downcast::<LaunchKernel>()
                .ok()
        };
        let mut later = commands[declared.from..].iter_mut();
        let (launch, command) =
            later.find_map(|command| Some((with_launch(command)?, command))).ok_or_else(unknown)?;
        change(command, &launch, declared)
    }

    fn mutable(&self) -> Result<MutexGuard<'_, Recording>> {
        match &self.mode {
            Mode::Regular(recording) if self.is_mutable => Ok(recording.lock()),
            _ => Err(error!(InvalidArgument, "the list was not created as a mutable one")),
        }
    }
}
