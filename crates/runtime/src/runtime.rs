//! The one value that holds a process's drivers, devices, memory and queues.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::sync::OnceCell;
use zemock_node::{Journal, Member};
use zemock_topology::{DeviceId, Environment, Topology, View};

use crate::card::{Card, FailedAssertion};
use crate::context::Context;
use crate::device::{Device, Driver, DriverId};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::faults::FaultInjector;
use crate::handle_cell::HandleCell;
use crate::host_kernels::{HostFunction, HostKernels};
use crate::memory::MemoryManager;
use crate::scheduler::Scheduler;
use crate::services::{Options, Services};
use crate::sysman::Sysman;

/// The kinds of driver that an init call asks for.
#[derive(Clone, Copy)]
pub struct DriverKinds {
    pub gpu: bool,
    pub npu: bool,
}

impl DriverKinds {
    fn include(self, driver: &zemock_topology::Driver) -> bool {
        if driver.is_npu { self.npu } else { self.gpu }
    }
}

/// A process's view of a node. Dropping it fails the work that is left, and ends its threads.
pub struct Runtime {
    pub member: Member,
    pub fabric: Fabric,
    pub sysman: Arc<Sysman>,
    services: Arc<Services>,
    cards: Vec<Arc<Card>>,
    /// By [`DeviceId`].
    devices: Vec<Arc<Device>>,
    /// Each with its default context.
    drivers: Vec<(Arc<Driver>, OnceCell<Arc<Context>>)>,
    /// The last reason that the environment gives for hiding devices.
    why_hidden: Option<String>,
}

impl Runtime {
    /// `topology` has the cards of `member`'s node, and `environment` says which of them are
    /// visible. `journal` learns which fault rules fire. No thread starts before the first queue.
    pub fn new(
        topology: &Topology,
        environment: &Environment,
        member: Member,
        journal: Journal,
        options: Options,
    ) -> Self {
        let assertion = Arc::new(FailedAssertion::default());
        let cards: Vec<_> = (0..topology.cards.len())
            .map(|index| Arc::new(Card::new(topology, index, member.clone(), assertion.clone())))
            .collect();
        let view = View::new(topology, environment);
        let devices: Vec<_> = (view.devices.iter())
            .map(|spec| {
                let properties = view.properties(topology, spec.id);
                Arc::new(Device::new(spec.clone(), properties, cards[spec.card].clone()))
            })
            .collect();
        let drivers = view.drivers.iter().map(|visible| Driver {
            handle: HandleCell::new(),
            id: DriverId(visible.driver),
            spec: topology.drivers[visible.driver].clone(),
            devices: visible.devices.iter().map(|id| devices[id.0].clone()).collect(),
            is_started: false.into(),
        });
        let drivers = drivers.map(|driver| (Arc::new(driver), OnceCell::new())).collect();

        let Options { observer, shuffle, .. } = options.clone();
        let memory = Arc::new(MemoryManager::new(options.memory, observer.clone()));
        let scheduler =
            Arc::new(Scheduler::new(&cards, memory.clone(), assertion, observer, shuffle));
        let faults = FaultInjector::new(member.clone(), journal);
        let host_kernels = HostKernels::default();
        Self {
            member,
            fabric: Fabric::default(),
            sysman: Arc::new(Sysman::new(&cards, &scheduler)),
            services: Arc::new(Services {
                memory,
                scheduler,
                faults,
                host_kernels,
                options,
                graphs_created: 0.into(),
            }),
            cards,
            devices,
            drivers,
            why_hidden: view.notes.last().cloned(),
        }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.services.options
    }

    pub fn memory(&self) -> &MemoryManager {
        &self.services.memory
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.services.scheduler
    }

    #[inline]
    pub fn faults(&self) -> &FaultInjector {
        &self.services.faults
    }

    /// All of them, in physical order, whatever the mask.
    pub fn cards(&self) -> &[Arc<Card>] {
        &self.cards
    }

    pub fn device(&self, id: DeviceId) -> &Arc<Device> {
        &self.devices[id.0]
    }

    /// Starts the drivers of these kinds, and returns them.
    pub fn start_drivers(&self, kinds: DriverKinds) -> Result<Vec<&Arc<Driver>>> {
        let drivers: Vec<_> = self.drivers().filter(|driver| kinds.include(&driver.spec)).collect();
        if drivers.is_empty() {
            let exists = self.member.node().topology.drivers.iter().any(|it| kinds.include(it));
            return Err(match &self.why_hidden {
                Some(reason) if exists => error!(Uninitialized, "{reason}"),
                _ => error!(Uninitialized, "the topology has no device of the kind asked for")
                    .quietly(),
            });
        }
        drivers.iter().for_each(|driver| driver.is_started.store(true, Relaxed));
        Ok(drivers)
    }

    pub fn started_drivers(&self) -> Result<Vec<&Arc<Driver>>> {
        let drivers: Vec<_> = self.drivers().filter(|it| it.is_started.load(Relaxed)).collect();
        if drivers.is_empty() {
            return Err(error!(Uninitialized, "no init call has succeeded").quietly());
        }
        Ok(drivers)
    }

    /// Those that have a visible device, started or not.
    pub fn drivers(&self) -> impl Iterator<Item = &Arc<Driver>> {
        self.drivers.iter().map(|(driver, _)| driver)
    }

    /// With no `devices`, the context has all of the driver's.
    pub fn create_context(
        &self,
        driver: &Arc<Driver>,
        devices: Vec<Arc<Device>>,
    ) -> Result<Arc<Context>> {
        Context::new(self.services.clone(), driver, devices)
            .inspect(Context::announce)
            .map(Arc::new)
    }

    pub fn default_context(&self, driver: &Arc<Driver>) -> Result<&Arc<Context>> {
        let found = self.drivers.iter().find(|(own, _)| Arc::ptr_eq(own, driver));
        let (_, cell) =
            found.ok_or_else(|| error!(InvalidArgument, "the driver is another runtime's"))?;
        cell.get_or_try_init(|| {
            let mut context = Context::new(self.services.clone(), driver, Vec::new())?;
            context.is_default = true;
            Ok(Arc::new(context))
        })
        .inspect(|context| context.announce())
    }

    /// Has `function` run in place of the kernels whose names match `pattern`. With the `sizes` of
    /// its arguments, it is also a new kernel of the builtin module.
    pub fn register_kernel(
        &self,
        pattern: &str,
        sizes: Option<&[usize]>,
        function: HostFunction,
    ) -> Result<()> {
        self.memory().expect_host_kernels();
        self.services.host_kernels.register(pattern, sizes, function)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.services.scheduler.shut_down();
    }
}
