//! Contexts, and the rules for allocating and freeing memory in one.

use std::sync::Arc;

use zemock_engine::Address;
use zemock_topology::Stage;

use super::command::HostCall;
use super::fault::Faults;
use super::memory::{
    self, Allocation, IpcHandle, Origin, Owner, PhysicalMemory, Placement, Request, Span,
};
use super::schedule::{Order, Point, Site, Step, Stream};
use super::{Device, Driver, Identity, Timeout, check};
use crate::error::{Result, Suspect};

/// Children keep their context alive, so they may outlive its handle.
pub struct Context {
    pub(super) identity: Identity,
    pub driver: &'static Driver,
    /// Never empty.
    devices: Vec<&'static Device>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FreePolicy {
    /// Submitted commands keep what they name, but lose what they would reach through pointers.
    Immediate,
    Blocking,
    Deferred,
}

impl Context {
    /// With no `devices`, the context has all of the driver's.
    pub fn new(driver: &'static Driver, devices: &[&'static Device]) -> Result<Arc<Self>> {
        let are_its_own = devices.iter().all(|device| std::ptr::eq(device.driver, driver));
        ensure!(are_its_own, InvalidArgument, "one of the devices belongs to another driver");
        let devices = if devices.is_empty() { driver.devices()? } else { devices.to_vec() };
        Ok(Arc::new(Self { identity: Identity::new(), driver, devices }))
    }

    pub fn first_device(&self) -> &'static Device {
        self.devices[0]
    }

    pub fn status(&self) -> Result<()> {
        self.devices.iter().try_for_each(|device| device.card.status())
    }

    /// Intel's driver takes all handles of a card as one device here.
    pub fn has(&self, device: &Device) -> bool {
        self.devices.iter().any(|own| own.card.index == device.card.index)
    }

    /// For objects that are made on a device.
    pub fn admit(&self, device: &Device) -> Result<()> {
        ensure!(
            std::ptr::eq(device.driver, self.driver),
            InvalidArgument,
            "the device and the context belong to different drivers"
        );
        device.card.status()
    }

    pub fn allocate(&self, request: Request, origin: Origin) -> Result<Address> {
        self.check(request)?;
        Allocation::new(origin, self.driver, request, Owner::Application).map(publish)
    }

    pub fn physical_memory(
        &self,
        size: u64,
        placement: Placement,
        origin: Origin,
    ) -> Result<PhysicalMemory> {
        let (request, page) =
            (Request { size, alignment: 0, placement, relaxed: true }, placement.page_size());
        self.check(request)?;
        // What is imported has the size that its exporter gave it.
        let is_whole = size.is_multiple_of(page) || matches!(origin, Origin::Descriptor(_));
        ensure!(is_whole, UnsupportedSize, "{size} bytes are not whole pages of {page}");
        let request = Request { size: size.next_multiple_of(memory::PAGE), ..request };
        Allocation::new(origin, self.driver, request, Owner::Physical).map(PhysicalMemory)
    }

    pub fn open_ipc(&self, device: &'static Device, handle: IpcHandle) -> Result<Address> {
        self.admit(device)?;
        Allocation::open(handle, device).map(publish)
    }

    fn check(&self, request: Request) -> Result<()> {
        let Request { size, alignment, placement, relaxed } = request;
        // Intel's driver gives this code, odd as it is.
        let is_inside = placement.device().is_none_or(|device| self.has(device));
        ensure!(is_inside, DeviceLost, "the device is not part of the context");
        let device = placement.device().unwrap_or(self.first_device());
        let (limit, name) = match (placement, relaxed) {
            (Placement::Host, false) => {
                let card = device.card.facts;
                (
                    card.properties.maxMemAllocSize * u64::from(card.tiles),
                    "the first card's maxMemAllocSize",
                )
            }
            (Placement::Host, true) => (memory::MAX_SIZE, "what a process can address"),
            (_, false) => (device.properties.maxMemAllocSize, "maxMemAllocSize"),
            (_, true) => (device.properties.totalSize, "the device's memory"),
        };
        ensure!(size > 0, UnsupportedSize, "the size is 0");
        ensure!(size <= limit, UnsupportedSize, "{size} bytes are more than {name}, {limit}");
        ensure!(
            alignment <= memory::MAX_ALIGNMENT,
            UnsupportedSize,
            "the alignment {alignment} is above the limit of {}",
            memory::MAX_ALIGNMENT
        );
        Ok(())
    }

    /// The live allocation that holds `address`. Like Intel's, a driver knows all of its own,
    /// whichever context made them.
    pub fn find(&self, address: Address) -> Option<Arc<Allocation>> {
        let is_ours = |found: &Arc<Allocation>| {
            std::ptr::eq(found.driver, self.driver) && found.holds(address, 1)
        };
        memory::find(address).filter(is_ours)
    }

    pub fn get(&self, address: Address) -> Result<Arc<Allocation>> {
        self.find(address).ok_or_else(|| {
            error!(InvalidArgument, "{address} is not allocated: {}", memory::describe(address))
                .about(Suspect::Gone(address))
        })
    }

    /// As in Intel's driver, any address inside an allocation frees it, and closing an IPC handle
    /// is the same thing.
    pub fn free(&self, address: Address, policy: FreePolicy) -> Result<()> {
        let allocation = self.get(address)?;
        let is_ours = matches!(allocation.owner, Owner::Application | Owner::Ipc);
        ensure!(
            is_ours,
            InvalidArgument,
            "{address} is in {allocation}, which is not for this call to free"
        );
        ensure!(allocation.claim(), InvalidArgument, "{allocation} has been freed already");
        if policy == FreePolicy::Immediate {
            check::freeing(&allocation);
        }
        let uses =
            if policy == FreePolicy::Immediate { Vec::new() } else { self.uses_of(&allocation)? };
        match uses.first() {
            Some(&(site, _)) if policy == FreePolicy::Deferred => {
                // Dropping the step frees the memory, so that happens even if a device is lost.
                let freed_on_drop = memory::Removal(allocation);
                let operation = Arc::new(HostCall::new(move || _ = &freed_on_drop));
                let waits = uses.into_iter().map(|(_, end)| end).collect();
                let step =
                    Step { waits, operation: Some(operation), signal: None, order: Order::Barrier };
                let _lost = Stream::new(site).submit([step], false);
            }
            _ => {
                // Work on a lost device is over too.
                uses.into_iter().for_each(|(_, end)| _ = end.wait(Timeout::FOREVER));
                drop(memory::Removal(allocation));
            }
        }
        Ok(())
    }

    fn uses_of(&self, allocation: &Arc<Allocation>) -> Result<Vec<(Site, Point)>> {
        let mut cards: Vec<_> = self.driver.devices()?.iter().map(|device| device.card).collect();
        cards.dedup_by_key(|card| card.index);
        let streams = cards.into_iter().flat_map(|card| card.streams());
        Ok(streams
            .filter_map(|stream| Some((stream.site, stream.end_of_use(allocation)?)))
            .collect())
    }

    pub fn make_resident(&self, device: &Device, address: Address, size: u64) -> Result<()> {
        self.check_hint(device, address, size)?;
        Faults::at(Stage::Residency, device)?;
        match self.find(address) {
            Some(found) if device.card.facts.out_of_memory == Stage::Residency => {
                found.make_resident()
            }
            _ => Ok(()),
        }
    }

    /// For residency, prefetch and advice. All memory is always equally near, so these have nothing
    /// to do, but a request can still be wrong.
    pub fn check_hint(&self, device: &Device, address: Address, size: u64) -> Result<()> {
        self.admit(device)?;
        let span = Span::new(address, size.max(1), "range")?;
        let is_allowed = span.allocations().next().is_some()
            || device.properties.sharedSystemAllocCapabilities != 0;
        ensure!(
            is_allowed,
            InvalidArgument,
            "{size} bytes at {address} are not within an allocation: {}",
            memory::describe(address)
        );
        span.allocations().try_for_each(|used| used.ensure_reachable_from(device))
    }
}

fn publish(allocation: Arc<Allocation>) -> Address {
    memory::insert(&allocation);
    allocation.address
}
