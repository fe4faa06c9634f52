//! A kernel with the arguments that it had when it was appended.

use std::sync::Arc;

use zemock_abi::*;
use zemock_exec::{Address, Fault, Launch};
use zemock_topology::QueueGroup;

use super::launch_memory::{OutOfReach, add_barrier_counter};
use crate::error;
use crate::memory::{Allocation, DeviceView, KernelMemory, MemoryManager, Span};
use crate::module::{Body, Kernel, LaunchSettings, Runnable};
use crate::observer::{CommandKind, ExecutionObserver, IndirectAccess, LaunchInfo};
use crate::scheduler::{Execution, Failure, Operation, Remaining};

/// How many groups to launch.
#[derive(Clone)]
pub enum GroupCount {
    Given([u32; 3]),
    /// Groups that all run at once, and so may wait for each other.
    Cooperative([u32; 3]),
    /// Read from memory when the launch starts. One of several launches also has its index among
    /// them, and runs only if that is below the count in memory.
    Indirect {
        counts: Span,
        among: Option<(Span, u32)>,
    },
}

impl GroupCount {
    pub fn indirect(
        memory: &MemoryManager,
        counts: Address,
        among: Option<(Address, u32)>,
    ) -> error::Result<Self> {
        let among = among.map(|(address, index)| {
            memory.span(address, 4, "count buffer").map(|span| (span, index))
        });
        Ok(Self::Indirect {
            counts: memory.span(counts, 12, "launch arguments buffer")?,
            among: among.transpose()?,
        })
    }

    /// Other counts, for the same kind of launch.
    pub fn with_counts(&self, counts: [u32; 3]) -> Self {
        match self {
            Self::Cooperative(_) => Self::Cooperative(counts),
            Self::Given(_) | Self::Indirect { .. } => Self::Given(counts),
        }
    }

    fn read(&self) -> [u32; 3] {
        match self {
            Self::Given(counts) | Self::Cooperative(counts) => *counts,
            Self::Indirect { among: Some((count, index)), .. } if *index >= count.read_u32(0) => {
                [0; 3]
            }
            Self::Indirect { counts, .. } => [0, 4, 8].map(|offset| counts.read_u32(offset)),
        }
    }
}

pub struct LaunchKernel {
    pub kernel: Arc<Kernel>,
    pub groups: GroupCount,
    pub settings: LaunchSettings,
    memory: Arc<KernelMemory>,
    out_of_reach: OutOfReach,
}

impl LaunchKernel {
    /// Checks every rule of a launch on the device of `view`, in a list of `queue_group`.
    pub fn new(
        kernel: Arc<Kernel>,
        settings: LaunchSettings,
        view: &Arc<DeviceView>,
        queue_group: &QueueGroup,
        groups: GroupCount,
    ) -> error::Result<Self> {
        let name = kernel.name();
        ensure!(
            queue_group.computes(),
            InvalidListType,
            "the list's queue group only copies, and cannot run kernel {name}"
        );
        ensure!(
            kernel.module.runs_on(&view.device),
            InvalidArgument,
            "kernel {name} was built for card {}, and the list is for card {}, which would fault on it",
            kernel.module.device.card.index,
            view.device.card.index
        );
        card_rule!(
            !kernel.is_poisoned,
            InvalidArgument,
            "kernel {name} uses the type double (fp64), which the device does not support"
        );
        kernel.runnable()?;
        check_cooperation(&kernel, &settings, queue_group, &groups)?;
        kernel.checked_local_memory(&settings)?;

        let addresses = || kernel.addresses(&settings.arguments).map(|(_, address)| address);
        let named = addresses().filter_map(|address| view.memory.table().find(address));
        let named = named.filter(|found| view.can_reach(found)).collect();
        let memory = Arc::new(KernelMemory {
            view: view.clone(),
            named,
            reaches_padding: kernel.is_for_a_card(),
        });
        let out_of_reach = match kernel.has_stateful_buffers() {
            true => OutOfReach::new(&memory.named, &Vec::from_iter(addresses())),
            false => OutOfReach::default(),
        };
        let launch = Self { kernel, groups, settings, memory, out_of_reach };
        if let GroupCount::Given(counts) | GroupCount::Cooperative(counts) = launch.groups {
            launch.check_group_count(counts).map_err(|why| error!(InvalidGlobalWidth, "{why}"))?;
        }
        Ok(launch)
    }

    fn check_group_count(&self, counts: [u32; 3]) -> Result<(), Failure> {
        let properties = &self.memory.view.device.properties;
        let limits =
            [properties.maxGroupCountX, properties.maxGroupCountY, properties.maxGroupCountZ];
        let name = self.kernel.name();
        if counts.iter().zip(limits).any(|(&count, limit)| count > limit) {
            return Err(format!(
                "kernel {name} has {counts:?} groups, and the device allows {limits:?}"
            ));
        }
        let mut factors = counts.iter().chain(&self.settings.group_size);
        match factors.try_fold(1i64, |items, &factor| items.checked_mul(factor.into())) {
            Some(_) => Ok(()),
            None => Err(format!(
                "kernel {name} has {counts:?} groups, which is 2^63 work-items or more"
            )),
        }
    }
}

/// Intel's driver counts the groups only of a kernel that has a grid barrier.
fn check_cooperation(
    kernel: &Kernel,
    settings: &LaunchSettings,
    queue_group: &QueueGroup,
    groups: &GroupCount,
) -> error::Result<()> {
    let (name, has_grid_barrier) = (kernel.name(), kernel.needs().grid_barrier);
    let GroupCount::Cooperative(counts) = groups else {
        card_rule!(
            !has_grid_barrier,
            InvalidArgument,
            "kernel {name} has a barrier for all its groups, and so needs a cooperative launch"
        );
        return Ok(());
    };
    ensure!(
        queue_group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS != 0,
        InvalidListType,
        "the list's queue group does not run cooperative kernels"
    );
    if has_grid_barrier {
        let count = counts.map(u128::from).iter().product::<u128>();
        let limit = kernel.resident_groups(settings);
        card_rule!(
            count <= limit.into(),
            InvalidArgument,
            "{count} groups of kernel {name} cannot run at once: the device holds {limit}"
        );
    }
    Ok(())
}

impl Operation for LaunchKernel {
    fn kind(&self) -> CommandKind {
        CommandKind::Kernel {
            name: self.kernel.name.clone(),
            module: self.kernel.module.info.clone(),
        }
    }

    fn is_work(&self) -> bool {
        true
    }

    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure> {
        if let Body::Host(_) = self.kernel.body {
            execution.runs_host_code();
        }
        let Execution { engine, threads, observer } = execution;
        let group_count = self.groups.read();
        if group_count.contains(&0) {
            return Ok(Remaining::Nothing);
        }
        self.check_group_count(group_count)?;
        let mut launch = Launch {
            group_count,
            group_size: self.settings.group_size,
            global_offset: self.settings.global_offset,
            sub_group_size: self.kernel.threads.sub_group_size,
            local_fill: self.memory.view.device.properties.localMemoryFill,
            arguments: self.settings.arguments.clone(),
            memory: match observer {
                Some(observer) => self.memory.clone().observed_by(observer.clone()),
                None => self.memory.clone(),
            },
            engine: engine.location(),
            observer: observer.map(|observer| observer.clone() as _),
        };
        self.out_of_reach.hide_from(&mut launch);
        if self.kernel.needs().grid_barrier {
            add_barrier_counter(&mut launch);
        }
        engine.count_launch(&self.memory.named, launch.work_items());
        Ok(match self.kernel.runnable().map_err(|why| why.to_string())? {
            Runnable::Engine(body) => Remaining::Tasks(body.clone().start(launch, threads)),
            Runnable::Host(body) => {
                let function = body.function.clone();
                Remaining::HostCall(Box::new(move || {
                    let name = self.kernel.name();
                    function(name, &launch).map_err(|why| format!("kernel {name} {why}"))
                }))
            }
        })
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        let buffers = match &self.groups {
            GroupCount::Given(_) | GroupCount::Cooperative(_) => [None, None],
            GroupCount::Indirect { counts, among } => {
                [Some(counts), among.as_ref().map(|(span, _)| span)]
            }
        };
        self.memory
            .named
            .iter()
            .chain(buffers.into_iter().flatten().flat_map(Span::allocations))
            .collect()
    }

    fn is_indirect(&self) -> bool {
        self.settings.indirect_access != 0 || matches!(self.kernel.body, Body::Host(_))
    }

    fn launch_info(&self) -> Option<LaunchInfo<'_>> {
        let properties = &self.memory.view.device.properties;
        // A card that takes page faults fetches what it lacks. Unless it shares the host's page
        // tables, it is still the driver that moves shared memory.
        let shares_page_tables = properties.sharedSystemAllocCapabilities != 0;
        let takes_faults =
            shares_page_tables || properties.flags & ZE_DEVICE_PROPERTY_FLAG_ONDEMANDPAGING != 0;
        let has = |flag| self.settings.indirect_access & flag != 0;
        let indirect = IndirectAccess {
            host: takes_faults || has(ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST),
            device: takes_faults || has(ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE),
            shared: shares_page_tables || has(ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED),
        };
        Some(LaunchInfo { arguments: &self.settings.arguments, indirect })
    }

    fn explain(&self, fault: &Fault, observer: Option<&dyn ExecutionObserver>) -> Failure {
        const REPORTED: &str = "the kernel could not go on";
        if fault.address().is_some_and(|address| self.out_of_reach.contains(address)) {
            if observer.is_some_and(|observer| observer.overflowed_offset(fault)) {
                return REPORTED.into();
            }
            return format!(
                "in {}, {fault}: on this card, a kernel reaches 4 GiB or more past an argument only if \
                 it is built with -ze-opt-greater-than-4GB-buffer-required",
                self.kind()
            );
        }
        let view = &self.memory.view;
        let target = fault.address().and_then(|address| view.memory.table().find(address));
        let lacks_peer_access = target.is_some_and(|target| !view.can_reach(&target));
        if observer.is_some_and(|observer| observer.failed(fault, lacks_peer_access)) {
            return REPORTED.into();
        }
        let place = fault.address().map(|address| format!(": {}", view.memory.describe(address)));
        format!("in {}, {fault}{}", self.kind(), place.unwrap_or_default())
    }
}
