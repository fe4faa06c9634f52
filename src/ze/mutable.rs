//! Mutable command lists.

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
        for link in desc.chain.links() {
            if let Some(new) = link.get::<ze_mutable_kernel_argument_exp_desc_t>() {
                list.update_launch(
                    new.commandId,
                    ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS,
                    |update| {
                        // SAFETY: the caller's contract.
                        unsafe {
                            set_argument(
                                &update.kernel,
                                &mut update.settings,
                                new.argIndex as usize,
                                new.argSize,
                                new.pArgValue,
                            )
                        }
                    },
                )?;
            } else if let Some(new) = link.get::<ze_mutable_group_count_exp_desc_t>() {
                list.update_launch(
                    new.commandId,
                    ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT,
                    |update| {
                        // SAFETY: the caller's contract.
                        update.groups = update.groups.with_counts(counts(
                            &unsafe { slice(new.pGroupCount, 1, "pGroupCount") }?[0],
                        ));
                        Ok(())
                    },
                )?;
            } else if let Some(new) = link.get::<ze_mutable_group_size_exp_desc_t>() {
                list.update_launch(
                    new.commandId,
                    ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE,
                    |update| {
                        update.kernel.set_group_size(
                            &mut update.settings,
                            [new.groupSizeX, new.groupSizeY, new.groupSizeZ],
                        )
                    },
                )?;
            } else if let Some(new) = link.get::<ze_mutable_global_offset_exp_desc_t>() {
                list.update_launch(
                    new.commandId,
                    ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET,
                    |update| {
                        update.settings.global_offset =
                            [new.offsetX, new.offsetY, new.offsetZ].map(u64::from);
                        Ok(())
                    },
                )?;
            } else {
                ensure!(
                    link.get::<ze_mutable_graph_argument_exp_desc_t>().is_none(),
                    UnsupportedFeature,
                    "graphs are not implemented"
                );
            }
        }
        Ok(())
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
        ids.iter().zip(kernels).try_for_each(|(&id, kernel)| list.update_kernel(id, kernel))
    }
}
