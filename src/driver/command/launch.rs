//! A kernel with the arguments that it had when it was appended.

use std::sync::Arc;

use zemock_engine::{Address, Argument, Fault, Launch, Parameter};

use crate::driver::memory::{self, Allocation, Reach, Span};
use crate::driver::module::{Body, Settings};
use crate::driver::schedule::{Failure, Operation, Site, Start, Work};
use crate::driver::{Device, Kernel, check, traffic};
use crate::error;
use crate::observe::Deed;

/// How many groups to launch.
#[derive(Clone)]
pub enum Groups {
    Given([u32; 3]),
    /// Read from memory when the launch starts. One of several launches also has its index among
    /// them, and runs only if that is below the count in memory.
    Indirect {
        counts: Span,
        among: Option<(Span, u32)>,
    },
}

impl Groups {
    pub fn indirect(counts: Address, among: Option<(Address, u32)>) -> error::Result<Self> {
        let among = among.map(|(address, index)| {
            Span::new(address, 4, "count buffer").map(|span| (span, index))
        });
        Ok(Self::Indirect {
            counts: Span::new(counts, 12, "launch arguments buffer")?,
            among: among.transpose()?,
        })
    }

    fn read(&self) -> [u32; 3] {
        match self {
            Self::Given(counts) => *counts,
            Self::Indirect { among: Some((count, index)), .. } if *index >= count.read_u32(0) => {
                [0; 3]
            }
            Self::Indirect { counts, .. } => [0, 4, 8].map(|offset| counts.read_u32(offset)),
        }
    }
}

pub struct LaunchKernel {
    pub kernel: Arc<Kernel>,
    pub groups: Groups,
    pub settings: Settings,
    reach: Arc<Reach>,
}

impl LaunchKernel {
    pub fn new(
        kernel: Arc<Kernel>,
        settings: Settings,
        device: &'static Device,
        groups: Groups,
    ) -> error::Result<Self> {
        let (local, limit) =
            (kernel.local_memory(&settings), device.properties.maxSharedLocalMemory);
        // Intel's driver gives this code.
        ensure!(
            local <= limit.into(),
            OutOfDeviceMemory,
            "kernel {} needs {local} bytes of local memory, and the device has {limit}",
            kernel.name()
        );
        let typed = kernel.signature().parameters.iter().zip(settings.arguments.iter());
        let named = typed.filter_map(|pair| match pair {
            (Parameter::Pointer, Argument::Bytes(bytes)) => {
                memory::find(Address(u64::from_ne_bytes(*bytes.first_chunk()?)))
            }
            (_, Argument::Image(Some(image))) => memory::find(image.start),
            _ => None,
        });
        let named = named.filter(|found| Reach::allows(device, found)).collect();
        let launch = Self { kernel, groups, settings, reach: Arc::new(Reach { device, named }) };
        if let Groups::Given(counts) = launch.groups {
            launch.check(counts).map_err(|why| error!(InvalidGlobalWidth, "{why}"))?;
        }
        Ok(launch)
    }

    fn check(&self, counts: [u32; 3]) -> Result<(), Failure> {
        let properties = &self.reach.device.properties;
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

impl Operation for LaunchKernel {
    fn deed(&self) -> Deed {
        Deed::Kernel(self.kernel.name.clone(), self.kernel.module.author)
    }

    fn is_work(&self) -> bool {
        true
    }

    fn start(self: Arc<Self>, start: Start) -> Result<Work, Failure> {
        if let Body::Host(_) = self.kernel.body {
            start.runs_host_code();
        }
        let Start { site, threads, observer } = start;
        let group_count = self.groups.read();
        if group_count.contains(&0) {
            return Ok(Work::Done);
        }
        self.check(group_count)?;
        let launch = Launch {
            group_count,
            group_size: self.settings.group_size,
            global_offset: self.settings.global_offset,
            sub_group_size: self.kernel.sub_group_size,
            arguments: self.settings.arguments.clone(),
            memory: match observer {
                Some(_) => Arc::new(check::CheckedLaunch {
                    reach: self.reach.clone(),
                    actor: site.actor(self.deed()),
                }),
                None => self.reach.clone(),
            },
            place: site.place,
            observer,
        };
        traffic::launched(site, self.reach.named.iter().map(|it| &**it), launch.work_items());
        Ok(match &self.kernel.body {
            Body::Engine(body) => Work::Tasks(body.clone().start(launch, threads)),
            Body::Host(body) => {
                let function = body.function.clone();
                Work::Call(Box::new(move || {
                    let name = self.kernel.name();
                    function(name, &launch).map_err(|why| format!("kernel {name} {why}"))
                }))
            }
        })
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        let buffers = match &self.groups {
            Groups::Given(_) => [None, None],
            Groups::Indirect { counts, among } => {
                [Some(counts), among.as_ref().map(|(span, _)| span)]
            }
        };
        self.reach
            .named
            .iter()
            .chain(buffers.into_iter().flatten().flat_map(Span::allocations))
            .collect()
    }

    fn is_indirect(&self) -> bool {
        self.settings.indirect_access != 0 || matches!(self.kernel.body, Body::Host(_))
    }

    fn explain(&self, fault: &Fault, site: Site) -> Failure {
        if check::kernel_fault(&site.actor(self.deed()), Some(site.device), fault) {
            return "the kernel could not go on".into();
        }
        let place = fault.address().map(|address| format!(": {}", memory::describe(address)));
        format!("in {}, {fault}{}", self.deed(), place.unwrap_or_default())
    }
}
