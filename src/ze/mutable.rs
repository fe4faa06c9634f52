//! Mutable command lists.

use zemock_exec::Parameter as Declared;

use super::kernel::set_argument;
use super::launch::counts;
use crate::ffi::prelude::*;

impl Api {
    pub fn zeCommandListIsMutableExp(list: Arc<List>, out: Out<ze_bool_t>) -> Result<()> {
        out.set(list.is_mutable.into())
    }

    pub fn zeCommandListGetNextCommandIdExp(
        list: Arc<List>,
        desc: Desc<ze_mutable_command_id_exp_desc_t>,
        out: Out<u64>,
    ) -> Result<()> {
        out.set(list.next_command_id(desc.flags, Vec::new())?)
    }

    pub fn zeCommandListGetNextCommandIdWithKernelsExp(
        list: Arc<List>,
        desc: Desc<ze_mutable_command_id_exp_desc_t>,
        _: u32,
        kernels: Handles<Arc<Kernel>>,
        out: Out<u64>,
    ) -> Result<()> {
        out.set(list.next_command_id(desc.flags, kernels.into_vec())?)
    }

    /// # Safety
    /// The pointers in the chain's links lead to what the API says.
    pub unsafe fn zeCommandListUpdateMutableCommandsExp(
        list: Arc<List>,
        desc: Desc<ze_mutable_commands_exp_desc_t>,
    ) -> Result<()> {
        let mut updates = list.update_launches()?;
        for link in desc.chain.links() {
            if let Some(new) = link.get::<ze_mutable_kernel_argument_exp_desc_t>() {
                let launch =
                    updates.launch(new.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS)?;
                // SAFETY: the caller's contract.
                unsafe { update_argument(launch, &new) }?;
            } else if let Some(new) = link.get::<ze_mutable_group_count_exp_desc_t>() {
                let launch =
                    updates.launch(new.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT)?;
                // SAFETY: the caller's contract.
                let groups = &unsafe { slice(new.pGroupCount, 1, "pGroupCount") }?[0];
                launch.groups = launch.groups.with_counts(counts(groups));
            } else if let Some(new) = link.get::<ze_mutable_group_size_exp_desc_t>() {
                let launch =
                    updates.launch(new.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE)?;
                let size = [new.groupSizeX, new.groupSizeY, new.groupSizeZ];
                launch.kernel.set_group_size(&mut launch.settings, size)?;
            } else if let Some(new) = link.get::<ze_mutable_global_offset_exp_desc_t>() {
                let launch =
                    updates.launch(new.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET)?;
                launch.settings.global_offset =
                    [new.offsetX, new.offsetY, new.offsetZ].map(u64::from);
            } else {
                // Intel's driver skips the link.
                ensure!(
                    link.get::<ze_mutable_graph_argument_exp_desc_t>().is_none(),
                    UnsupportedFeature,
                    "the arguments of an NPU's graph are not implemented"
                );
            }
        }
        updates.commit()
    }

    pub fn zeCommandListUpdateMutableCommandSignalEventExp(
        list: Arc<List>,
        id: u64,
        signal: SignalEvent,
    ) -> Result<()> {
        list.update_signal(id, signal)
    }

    pub fn zeCommandListUpdateMutableCommandWaitEventsExp(
        list: Arc<List>,
        id: u64,
        _: u32,
        waits: &[ze_event_handle_t],
    ) -> Result<()> {
        let event = |&raw: &ze_event_handle_t| {
            (raw.0 != 0).then(|| handles::shared(raw, "phWaitEvents")).transpose()
        };
        list.update_waits(id, &waits.iter().map(event).collect::<Result<Vec<_>>>()?)
    }

    pub fn zeCommandListUpdateMutableCommandKernelsExp(
        list: Arc<List>,
        _: u32,
        ids: &[u64],
        kernels: Handles<Arc<Kernel>>,
    ) -> Result<()> {
        let mut updates = list.update_launches()?;
        ids.iter().zip(kernels).try_for_each(|(&id, kernel)| updates.replace_kernel(id, kernel))?;
        updates.commit()
    }
}

/// An update has stricter rules than `zeKernelSetArgumentValue`.
///
/// # Safety
/// The link's value is as that function demands.
unsafe fn update_argument(
    LaunchUpdate { kernel, settings, .. }: &mut LaunchUpdate,
    new: &ze_mutable_kernel_argument_exp_desc_t,
) -> Result<()> {
    let (index, size, name) = (new.argIndex as usize, new.argSize, kernel.name());
    let parameter = kernel.signature().parameters.get(index).ok_or_else(|| {
        error!(InvalidArgument, "kernel {name} has no argument {index}").as_on_a_card()
    })?;
    card_rule!(
        !matches!(parameter, Declared::Image(_) | Declared::Sampler),
        InvalidArgument,
        "argument {index} of kernel {name} is an image or a sampler, which cannot change"
    );
    card_rule!(
        !matches!(parameter, Declared::Pointer) || size == size_of::<usize>(),
        InvalidArgument,
        "argument {index} of kernel {name} is a pointer, and so does not have {size} bytes"
    );
    // SAFETY: the caller's contract.
    unsafe { set_argument(kernel, settings, index, size, new.pArgValue) }
}
