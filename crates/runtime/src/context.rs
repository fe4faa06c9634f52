//! Contexts, and the rules for allocating and freeing memory in one.

use std::sync::Arc;

use zemock_exec::Address;
use zemock_topology::Stage;

use crate::device::{Device, Driver};
use crate::error::{Misuse, Result};
use crate::handle_cell::{HandleCell, has_handle_cell};
use crate::memory::{
    self, Allocation, IpcHandle, MemoryManager, PhysicalMemory, Placement, Published, Request,
    Source,
};
use crate::observer::{CommandKind, ContextInfo, Order, Owner, Release};
use crate::scheduler::{Command, Execution, Failure, Operation, Remaining, Timeout};
use crate::services::Services;

/// Objects keep their context alive, so they may outlive its handle.
pub struct Context {
    handle: HandleCell,
    pub driver: Arc<Driver>,
    /// It is the driver's own, which the application cannot destroy.
    pub is_default: bool,
    pub(crate) services: Arc<Services>,
    pub(crate) info: Arc<ContextInfo>,
    /// Never empty.
    devices: Vec<Arc<Device>>,
}

has_handle_cell!(Context);

/// What a free does about commands that may still use the memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FreePolicy {
    /// They keep what they name, but lose what they would reach through pointers.
    Immediate,
    Blocking,
    Deferred,
}

impl Context {
    /// With no `devices`, the context has all of the driver's.
    pub(crate) fn new(
        services: Arc<Services>,
        driver: &Arc<Driver>,
        devices: Vec<Arc<Device>>,
    ) -> Result<Self> {
        let are_its_own = devices.iter().all(|device| device.driver() == driver.id);
        ensure!(are_its_own, InvalidArgument, "one of the devices belongs to another driver");
        let devices = if devices.is_empty() { driver.devices.clone() } else { devices };
        let (handle, driver) = (HandleCell::new(), driver.clone());
        Ok(Self { handle, driver, is_default: false, services, info: Arc::default(), devices })
    }

    /// The application is about to get its handle.
    pub(crate) fn announce(&self) {
        self.services.observer().into_iter().for_each(|it| it.context_obtained(&self.info));
    }

    pub fn memory(&self) -> &Arc<MemoryManager> {
        &self.services.memory
    }

    pub fn first_device(&self) -> &Arc<Device> {
        &self.devices[0]
    }

    pub fn status(&self) -> Result<()> {
        self.devices.iter().try_for_each(|device| device.card.status())
    }

    /// Checks that objects can be made on a device.
    pub fn ensure_usable(&self, device: &Device) -> Result<()> {
        ensure!(
            device.driver() == self.driver.id,
            InvalidArgument,
            "the device and the context belong to different drivers"
        );
        device.card.status()
    }

    /// Where Intel's driver puts shared memory.
    pub fn shared_placement(&self, device: Option<&Arc<Device>>) -> Placement {
        let is_on_another_card = |it: &Arc<Device>| it.card.index != self.first_device().card.index;
        match device {
            None if self.devices.iter().any(is_on_another_card) => Placement::SharedByCards,
            device => Placement::Shared(device.cloned()),
        }
    }

    pub fn allocate(&self, request: Request) -> Result<Address> {
        self.check_limits(&request)?;
        let is_fresh = request.source.is_fresh();
        let allocation = self.publish(self.create_allocation(request, Owner::Application)?);
        if let Some(observer) = self.services.observer() {
            observer.allocated_in(&allocation, &self.info);
            if !is_fresh {
                observer.exposed(&allocation);
            }
        }
        Ok(allocation.keep())
    }

    pub fn physical_memory(
        &self,
        size: u64,
        placement: Placement,
        source: Source,
    ) -> Result<PhysicalMemory> {
        let page =
            if placement.device().is_some() { memory::page_size(size) } else { memory::PAGE };
        // What is imported has the size that its exporter gave it.
        let is_whole =
            size > 0 && size.is_multiple_of(page) || matches!(source, Source::Descriptor(_));
        card_rule!(is_whole, UnsupportedSize, "{size} bytes are not whole pages of {page}");
        let request = Request { source, ..Request::unlimited(size, placement) };
        self.check_limits(&request)?;
        let request = Request { size: size.next_multiple_of(memory::PAGE), ..request };
        self.create_allocation(request, Owner::Physical).map(PhysicalMemory)
    }

    pub fn open_ipc(&self, device: &Arc<Device>, handle: IpcHandle) -> Result<Address> {
        self.ensure_usable(device)?;
        Ok(self.publish(self.memory().open(handle, device)?).keep())
    }

    /// Opens device memory from the handles of its parts, the first of which leads to all of it.
    pub fn open_ipc_parts(&self, device: &Arc<Device>, handles: &[IpcHandle]) -> Result<Address> {
        let [first, others @ ..] = handles else {
            return Err(error!(InvalidArgument, "there is no handle to open").as_on_a_card());
        };
        let is_on_device = handles.iter().all(IpcHandle::is_of_device_memory);
        card_rule!(is_on_device, InvalidArgument, "only device memory is opened in parts");
        let is_one = others.iter().all(|other| other.inode() == first.inode());
        ensure!(is_one, InvalidArgument, "the handles are of different allocations");
        self.open_ipc(device, *first)
    }

    /// The size and the alignment are within the limits of [`memory`].
    pub(crate) fn create_allocation(
        &self,
        request: Request,
        owner: Owner,
    ) -> Result<Arc<Allocation>> {
        if let Some(device) = request.placement.device() {
            device.card.status()?;
            if request.source.is_fresh() {
                self.services.faults.at_stage(Stage::Allocation, device)?;
            }
        }
        self.memory().allocate(request, self.driver.id, owner)
    }

    pub(crate) fn publish(&self, allocation: Arc<Allocation>) -> Published {
        self.memory().table().publish(allocation)
    }

    pub fn check_limits(&self, request: &Request) -> Result<()> {
        let &Request { size, alignment, ref placement, is_relaxed, .. } = request;
        // Intel's driver takes all handles of a card as one device here, and gives this odd code.
        let has = |device: &Arc<Device>| {
            self.devices.iter().any(|own| own.card.index == device.card.index)
        };
        card_rule!(
            placement.device().is_none_or(has),
            DeviceLost,
            "the device is not part of the context"
        );
        let device = placement.device().unwrap_or(self.first_device());
        let card = &device.card.spec;
        let (limit, name) = match (placement, is_relaxed) {
            (Placement::Host, false) => (
                card.properties.maxMemAllocSize * u64::from(card.tiles),
                "the first card's maxMemAllocSize",
            ),
            (Placement::Host, true) => (memory::MAX_SIZE, "what a process can address"),
            (_, false) => (device.properties.maxMemAllocSize, "maxMemAllocSize"),
            (_, true) => (device.properties.totalSize, "the device's memory"),
        };
        card_rule!(size > 0, UnsupportedSize, "the size is 0");
        card_rule!(size <= limit, UnsupportedSize, "{size} bytes are more than {name}, {limit}");
        ensure!(
            alignment <= memory::MAX_ALIGNMENT,
            UnsupportedSize,
            "the alignment {alignment} is above the limit of {}",
            memory::MAX_ALIGNMENT
        );
        Ok(())
    }

    /// What Intel's driver reports. It gives large pages to host memory that a card reaches over the bus.
    pub fn page_size_of(&self, allocation: &Allocation) -> u64 {
        let is_large =
            allocation.size >= memory::HUGE_PAGE && !self.first_device().card.spec.is_integrated();
        match &allocation.placement {
            Placement::Device(_) => allocation.placement.page_size(),
            Placement::Shared(device) => {
                device.as_ref().unwrap_or(self.first_device()).properties.sharedPageSize
            }
            _ if is_large || allocation.owner == Owner::Mapping => memory::HUGE_PAGE,
            Placement::Host | Placement::SharedByCards => memory::PAGE,
        }
    }

    /// The live allocation that holds `address`. Like Intel's, a driver knows all of its own,
    /// whichever context made them.
    pub fn find(&self, address: Address) -> Option<Arc<Allocation>> {
        let found = self.memory().table().find(address);
        found.filter(|found| found.driver == self.driver.id && found.holds(address, 1))
    }

    /// The same, with an error that says what the address is instead.
    pub fn get(&self, address: Address) -> Result<Arc<Allocation>> {
        self.find(address).ok_or_else(|| {
            error!(
                InvalidArgument,
                "{address} is not allocated: {}",
                self.memory().describe(address)
            )
            .as_on_a_card()
            .caused_by(Misuse::NotAllocated(address))
        })
    }

    /// As in Intel's driver, any address inside an allocation frees it, and closing an IPC handle
    /// is the same thing.
    pub fn free(&self, address: Address, policy: FreePolicy) -> Result<()> {
        let allocation = self.get(address)?;
        ensure!(
            matches!(allocation.owner, Owner::Application | Owner::Ipc),
            InvalidArgument,
            "{address} is in {allocation}, which is not for this call to free"
        );
        // Intel's driver forgets the callback of memory whose free is deferred.
        let callback = allocation.on_free.lock().take().filter(|_| policy != FreePolicy::Deferred);
        callback.into_iter().for_each(|callback| callback());
        ensure!(allocation.mark_freed(), InvalidArgument, "{allocation} has been freed already");
        let scheduler = &self.services.scheduler;
        let uses = match policy {
            FreePolicy::Immediate => {
                self.services.release(Release::Memory(&allocation));
                Vec::new()
            }
            FreePolicy::Blocking | FreePolicy::Deferred => scheduler.last_uses(&allocation),
        };
        let published = self.memory().table().adopt(allocation);
        match uses.first() {
            Some((stream, _)) if policy == FreePolicy::Deferred => {
                let stream = stream.sibling();
                let command = Command {
                    waits: uses.into_iter().map(|(_, end)| end).collect(),
                    operation: Some(Arc::new(DeferredFree { _memory: published })),
                    signal: None,
                    order: Order::Barrier,
                };
                let _lost = stream.submit([command], false);
            }
            // Work on a lost device is over too.
            _ => uses.into_iter().for_each(|(_, end)| _ = scheduler.wait(end, Timeout::FOREVER)),
        }
        Ok(())
    }

    pub fn make_resident(&self, device: &Device, address: Address, size: u64) -> Result<()> {
        self.check_residency(device, address, size)?;
        self.services.faults.at_stage(Stage::Residency, device)?;
        let Some(found) = self.find(address) else { return Ok(()) };
        if device.card.spec.out_of_memory == Stage::Residency {
            found.make_resident()?;
        }
        if let Some(observer) = self.services.observer() {
            observer.made_resident(&found, device.card.index);
        }
        Ok(())
    }

    /// Nothing is ever evicted, but the request can still be wrong.
    pub fn evict(&self, device: &Device, address: Address, size: u64) -> Result<()> {
        self.check_residency(device, address, size)?;
        let Some(found) = self.find(address) else { return Ok(()) };
        if let Placement::Device(home) = &found.placement {
            let (card, is_its_own) = (device.card.index, home.card.index == device.card.index);
            card_rule!(
                is_its_own,
                InvalidArgument,
                "card {card} cannot evict {found}, which is another's"
            );
        }
        self.services.release(Release::Residency(&found, device.card.index));
        Ok(())
    }

    fn check_residency(&self, device: &Device, address: Address, size: u64) -> Result<()> {
        self.ensure_usable(device)?;
        let imported = self.memory().imports.range_at(self.driver.id, address);
        let is_allowed = match self.find(address) {
            Some(found) => {
                found.ensure_reachable_from(device)?;
                found.holds(address, size) || found.owner == Owner::Mapping
            }
            None if device.properties.sharedSystemAllocCapabilities != 0 => {
                self.memory().span(address, size.max(1), "range").map(|_| true)?
            }
            None => imported.is_some_and(|range| size <= range.end - address.0),
        };
        card_rule!(
            is_allowed,
            InvalidArgument,
            "{size} bytes at {address} are not within an allocation: {}",
            self.memory().describe(address)
        );
        Ok(())
    }

    /// All memory is equally near, so there is nothing to fetch. Only the first byte is looked at.
    pub fn prefetch(&self, device: &Device, address: Address) -> Result<()> {
        self.ensure_usable(device)?;
        if device.properties.sharedSystemAllocCapabilities == 0 {
            self.get(address)?;
        }
        Ok(())
    }
}

/// Frees memory by being dropped, which happens even if the device is lost.
struct DeferredFree {
    _memory: Published,
}

impl Operation for DeferredFree {
    fn kind(&self) -> CommandKind {
        CommandKind::HostFunction
    }

    fn start(self: Arc<Self>, execution: Execution) -> std::result::Result<Remaining, Failure> {
        execution.runs_host_code();
        Ok(Remaining::Nothing)
    }
}
