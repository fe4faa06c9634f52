//! The ways to launch a kernel.

use zemock_exec::Parameter as Declared;

use super::kernel::set_argument;
use crate::ffi::prelude::*;
use zemock_runtime::module::LaunchSettings;
use zemock_runtime::operation::GroupCount;

impl Api {
    pub fn zeCommandListAppendLaunchKernel(
        list: Arc<List>,
        kernel: Arc<Kernel>,
        groups: &ze_group_count_t,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let settings = kernel.snapshot();
        list.launch(
            kernel,
            settings,
            GroupCount::Given(counts(groups)),
            Dependencies { signal, waits },
        )
    }

    pub fn zeCommandListAppendLaunchCooperativeKernel(
        list: Arc<List>,
        kernel: Arc<Kernel>,
        groups: &ze_group_count_t,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let settings = kernel.snapshot();
        list.launch(
            kernel,
            settings,
            GroupCount::Cooperative(counts(groups)),
            Dependencies { signal, waits },
        )
    }

    pub fn zeCommandListAppendLaunchKernelWithParameters(
        list: Arc<List>,
        kernel: Arc<Kernel>,
        groups: &ze_group_count_t,
        chain: Chain,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let settings = kernel.snapshot();
        launch_with(&list, kernel, settings, groups, chain, Dependencies { signal, waits })
    }

    /// # Safety
    /// `values` has a pointer for each argument: to its value, or for local memory to its size.
    pub unsafe fn zeCommandListAppendLaunchKernelWithArguments(
        list: Arc<List>,
        kernel: Arc<Kernel>,
        groups: ze_group_count_t,
        size: ze_group_size_t,
        values: *mut *mut c_void,
        chain: Chain,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        let snapshot = unsafe { set_for_launch(&kernel, size, values) }?;
        launch_with(&list, kernel, snapshot, &groups, chain, Dependencies { signal, waits })
    }

    pub fn zeCommandListAppendLaunchKernelIndirect(
        list: Arc<List>,
        kernel: Arc<Kernel>,
        groups: Address,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let settings = kernel.snapshot();
        list.launch(
            kernel,
            settings,
            GroupCount::indirect(list.memory(), groups, None)?,
            Dependencies { signal, waits },
        )
    }

    pub fn zeCommandListAppendLaunchMultipleKernelsIndirect(
        list: Arc<List>,
        _: u32,
        kernels: Handles<Arc<Kernel>>,
        count: Address,
        groups: Address,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        list.barrier(Dependencies { signal: None, waits })?;
        for (index, kernel) in (0..).zip(kernels) {
            let own = Address(
                groups.0.wrapping_add(u64::from(index) * size_of::<ze_group_count_t>() as u64),
            );
            let settings = kernel.snapshot();
            list.launch(
                kernel,
                settings,
                GroupCount::indirect(list.memory(), own, Some((count, index)))?,
                Dependencies::default(),
            )?;
        }
        list.barrier(Dependencies { signal, ..Default::default() })
    }
}

/// As on a card, the kernel keeps the group size and the arguments that come with a launch.
///
/// # Safety
/// As for `zeCommandListAppendLaunchKernelWithArguments`.
pub(super) unsafe fn set_for_launch(
    kernel: &Kernel,
    size: ze_group_size_t,
    values: *mut *mut c_void,
) -> Result<LaunchSettings> {
    let (parameters, mut settings) = (&kernel.signature().parameters, kernel.settings());
    kernel.set_group_size(&mut settings, [size.groupSizeX, size.groupSizeY, size.groupSizeZ])?;
    card_rule!(parameters.is_empty() || !values.is_null(), NullPointer, "pArguments is null");
    // SAFETY: the caller's contract, for all of this block.
    unsafe {
        for (index, &value) in slice(values, parameters.len(), "pArguments")?.iter().enumerate() {
            let size = match parameters[index] {
                Declared::Value { size } => size as usize,
                Declared::Pointer | Declared::Image(_) | Declared::Sampler => size_of::<usize>(),
                Declared::Local => slice(value.cast::<usize>(), 1, "a local argument's size")?[0],
            };
            set_argument(kernel, &mut settings, index, size, value)?;
        }
    }
    Ok(settings.clone())
}

fn launch_with(
    list: &List,
    kernel: Arc<Kernel>,
    settings: LaunchSettings,
    groups: &ze_group_count_t,
    chain: Chain,
    events: Dependencies,
) -> Result<()> {
    let mut is_cooperative = false;
    for link in chain.links() {
        let desc = link.get::<ze_command_list_append_launch_kernel_param_cooperative_desc_t>();
        card_rule!(desc.is_some(), UnsupportedFeature, "a launch does not take {link}");
        is_cooperative = desc.is_some_and(|desc| desc.isCooperative != 0);
    }
    let kind = if is_cooperative { GroupCount::Cooperative } else { GroupCount::Given };
    list.launch(kernel, settings, kind(counts(groups)), events)
}

pub(super) fn counts(groups: &ze_group_count_t) -> [u32; 3] {
    [groups.groupCountX, groups.groupCountY, groups.groupCountZ]
}
