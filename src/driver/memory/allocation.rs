//! A range of addresses with host, device or shared memory behind it.

use std::fmt;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use zemock_abi::*;
use zemock_engine::{Address, Region};
use zemock_node::Charge;
use zemock_topology::Stage;

use super::block::{Access, Block};
use super::export::{self, Opened};
use super::ipc_handle::{Content, IpcHandle};
use super::mapping::{DEVICE_PAGE, Extent, PAGE};
use super::{is_plain, pressure, system};
use crate::driver::fault::Faults;
use crate::driver::{Device, Driver, Tiles};
use crate::error::{Result, Suspect};
use crate::observe::{History, Stack, is_checking};

/// A device pointer is its host address with these bits set. That puts it among the kernel's
/// addresses, so a host access faults, and the fault carries the exact address.
pub const DEVICE_TAG: u64 = u64::MAX << 47;
pub const MAX_SIZE: u64 = 1 << 46;
pub const MAX_ALIGNMENT: u64 = 1 << 32;
/// Under the checks, fresh device memory up to this size holds a byte that makes huge numbers.
const POISONED: u64 = 64 << 20;
const POISON: u8 = 0x7f;

#[derive(Clone, Copy)]
pub enum Placement {
    Host,
    Device(&'static Device),
    Shared(Option<&'static Device>),
}

impl Placement {
    pub fn device(self) -> Option<&'static Device> {
        match self {
            Self::Host => None,
            Self::Device(device) => Some(device),
            Self::Shared(device) => device,
        }
    }

    pub fn page_size(self) -> u64 {
        if matches!(self, Self::Host) { PAGE } else { DEVICE_PAGE }
    }

    /// Whether the memory is on a card, out of the host's reach.
    pub(super) fn is_remote(self) -> bool {
        matches!(self, Self::Device(device) if !device.card.facts.is_integrated())
    }
}

#[derive(Clone, Copy)]
pub struct Request {
    pub size: u64,
    pub alignment: u64,
    pub placement: Placement,
    /// May exceed `maxMemAllocSize`.
    pub relaxed: bool,
}

/// Where the bytes of a new allocation come from.
#[derive(Clone, Copy)]
pub enum Origin {
    Fresh,
    /// Fresh, in a file that others can map.
    ForExport,
    Descriptor(RawFd),
    /// Pages that the application already has.
    Borrowed(Address),
}

/// Which call ends an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Application,
    Module,
    Image,
    Ipc,
    Physical,
    Mapping,
}

enum Store {
    Own(Arc<Block>),
    /// A virtual mapping of part of a physical block, which has no address of its own.
    Window {
        physical: Arc<Allocation>,
        offset: u64,
    },
}

/// Its bytes stay mapped, and its address taken, while any command refers to it.
pub struct Allocation {
    pub id: u64,
    pub address: Address,
    /// As requested. Whole pages are mapped.
    pub size: u64,
    pub placement: Placement,
    pub driver: &'static Driver,
    pub owner: Owner,
    pub is_borrowed: bool,
    /// The tiles that hold it, if it is not in the host's memory.
    pub homes: Tiles,
    /// What the application has declared about atomics, which changes nothing.
    pub atomics: AtomicU32,
    /// These two are filled only under the checks.
    pub made: Stack,
    pub history: Mutex<History>,
    store: Store,
    access: Mutex<ze_memory_access_attribute_t>,
    /// None while its device has had no room for it.
    charges: Mutex<Option<Vec<Charge>>>,
    is_freed: AtomicBool,
}

impl Allocation {
    /// The size and alignment are within the limits of this module.
    pub fn new(
        origin: Origin,
        driver: &'static Driver,
        request: Request,
        owner: Owner,
    ) -> Result<Arc<Self>> {
        let Request { size, placement, .. } = request;
        let is_borrowed = matches!(origin, Origin::Borrowed(_));
        ensure!(
            !is_borrowed || matches!(placement, Placement::Host),
            InvalidArgument,
            "only a host allocation can be made of system memory"
        );
        let mut charges = Some(Vec::new());
        if let Some(device) = placement.device() {
            device.card.status()?;
            // Imported memory is on its exporter's account.
            if matches!(origin, Origin::Fresh | Origin::ForExport) {
                Faults::at(Stage::Allocation, device)?;
                charges = match device.charge(size.next_multiple_of(PAGE)) {
                    Err(_) if device.card.facts.out_of_memory != Stage::Allocation => None,
                    charges => Some(charges?),
                };
            }
        }
        // Intel's driver accepts an alignment that is not a power of two.
        let alignment = request.alignment.next_power_of_two().max(placement.page_size());
        let access = if placement.is_remote() { Access::CommandsOnly } else { Access::HostToo };
        let block = obtain(origin, size, alignment, access)?;
        let is_fresh = matches!(
            (origin, placement),
            (Origin::Fresh | Origin::ForExport, Placement::Device(_))
        );
        if is_checking()
            && is_fresh
            && owner != Owner::Module
            && size <= POISONED
            && pressure::is_plentiful(size)
        {
            // SAFETY: the block is new, and has at least this size.
            unsafe { block.start().write_bytes(POISON, size as usize) };
        }
        let allocation = Self::of_block(block, size, placement, driver, owner);
        Ok(Arc::new(Self { charges: Mutex::new(charges), is_borrowed, ..allocation }))
    }

    /// Another process's memory, as `device` sees it. It stays on its exporter's account.
    pub fn open(handle: IpcHandle, device: &'static Device) -> Result<Arc<Self>> {
        let Opened { block, size, content } = export::open(handle, DEVICE_PAGE)?;
        let placement = match content {
            Some(Content::HostMemory) => Placement::Host,
            Some(Content::DeviceMemory { .. }) | None => Placement::Device(device),
            Some(Content::EventPool { .. }) => {
                return Err(error!(InvalidArgument, "the IPC handle is an event pool's"));
            }
        };
        let mut allocation = Self::of_block(block, size, placement, device.driver, Owner::Ipc);
        // The exporter may be on another node.
        let cards = &device.card.live().topology.cards;
        if let Some(Content::DeviceMemory { home }) = content
            && cards.get(home.card).is_some_and(|card| home.index < card.tiles)
        {
            allocation.homes = [home].into_iter().collect();
        }
        Ok(Arc::new(allocation))
    }

    fn of_block(
        block: Block,
        size: u64,
        placement: Placement,
        driver: &'static Driver,
        owner: Owner,
    ) -> Self {
        if placement.is_remote() {
            crate::driver::check::allocating_remote_memory();
        }
        let tag = if placement.is_remote() { DEVICE_TAG } else { 0 };
        let address = Address(block.start() as u64 | tag);
        Self::at(address, size, placement, driver, owner, Store::Own(Arc::new(block)))
    }

    /// `size` bytes from `offset` of this physical block, seen at `address`.
    pub(super) fn window(self: &Arc<Self>, address: Address, offset: u64, size: u64) -> Arc<Self> {
        let store = Store::Window { physical: self.clone(), offset };
        Arc::new(Self::at(address, size, self.placement, self.driver, Owner::Mapping, store))
    }

    fn at(
        address: Address,
        size: u64,
        placement: Placement,
        driver: &'static Driver,
        owner: Owner,
        store: Store,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            address,
            size,
            placement,
            driver,
            owner,
            is_borrowed: false,
            homes: placement.device().map(Device::tiles).unwrap_or_default(),
            atomics: 0.into(),
            made: Stack::if_checking(),
            history: Mutex::default(),
            store,
            access: Mutex::new(ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE),
            charges: Mutex::new(Some(Vec::new())),
            is_freed: false.into(),
        }
    }

    /// Whether the bytes that were asked for include these.
    pub fn holds(&self, address: Address, size: u64) -> bool {
        let offset = address.0.wrapping_sub(self.address.0);
        offset <= self.size && size <= self.size - offset
    }

    /// Whether `address` is on one of its pages, which is all that a card could tell.
    pub fn maps(&self, address: Address) -> bool {
        address.0.wrapping_sub(self.address.0) < self.size.next_multiple_of(PAGE)
    }

    /// Its pages.
    pub fn region(self: &Arc<Self>) -> Region {
        self.region_of(self.size.next_multiple_of(PAGE))
    }

    pub fn exact_region(self: &Arc<Self>) -> Region {
        self.region_of(self.size)
    }

    fn region_of(self: &Arc<Self>, size: u64) -> Region {
        let writable = self.access() == ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE;
        // SAFETY: the block has whole pages, and lives as long as the allocation.
        unsafe { Region::new(self.address, size, self.host(self.address), writable, self.clone()) }
    }

    pub(super) fn host(&self, address: Address) -> *mut u8 {
        let (block, offset) = self.block();
        block.start().wrapping_add((offset + (address.0 - self.address.0)) as usize)
    }

    pub(super) fn extent(&self) -> Option<Extent> {
        let (block, offset) = self.block();
        block.extent().map(|extent| extent.advanced(offset))
    }

    /// Its block, and where in that it starts.
    pub(super) fn block(&self) -> (&Arc<Block>, u64) {
        match &self.store {
            Store::Own(block) => (block, 0),
            Store::Window { physical, offset } => (physical.block().0, *offset),
        }
    }

    /// Only a virtual mapping is ever less than readable and writable.
    pub fn access(&self) -> ze_memory_access_attribute_t {
        if self.owner == Owner::Mapping {
            *self.access.lock()
        } else {
            ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE
        }
    }

    pub(super) fn set_access(&self, access: ze_memory_access_attribute_t) {
        *self.access.lock() = access;
    }

    /// Another card's own memory needs peer access, and another driver's is out of reach.
    pub fn is_reachable_from(&self, device: &Device) -> bool {
        match self.placement {
            Placement::Device(home) => device.can_access(home),
            Placement::Host | Placement::Shared(_) => true,
        }
    }

    pub fn ensure_reachable_from(&self, device: &Device) -> Result<()> {
        ensure!(
            self.is_reachable_from(device),
            about Suspect::Peer(self.address),
            InvalidArgument,
            "card {} has no peer access to {self}",
            device.card.index
        );
        Ok(())
    }

    pub fn export(&self) -> Result<IpcHandle> {
        let content = match self.placement {
            Placement::Host => Content::HostMemory,
            Placement::Device(_) => Content::DeviceMemory { home: self.homes[0] },
            Placement::Shared(_) => {
                return Err(error!(
                    UnsupportedFeature,
                    "{self} cannot be exported: only host and device memory can"
                ));
            }
        };
        let (block, offset) = self.block();
        export::export(block, offset, self.size, content)
    }

    /// Marks it freed, and says whether this was the first call to do so.
    pub fn claim(&self) -> bool {
        !self.is_freed.swap(true, Relaxed)
    }

    pub fn is_freed(&self) -> bool {
        self.is_freed.load(Relaxed)
    }

    pub(super) fn refund(&self) {
        *self.charges.lock() = Some(Vec::new());
    }

    /// Finds room for an allocation that its device let pass without any.
    pub fn make_resident(&self) -> Result<()> {
        if let Store::Window { physical, .. } = &self.store {
            return physical.make_resident();
        }
        if let (charges @ None, Some(device)) = (&mut *self.charges.lock(), self.placement.device())
        {
            *charges = Some(device.charge(self.size.next_multiple_of(PAGE))?);
        }
        Ok(())
    }
}

fn obtain(origin: Origin, size: u64, alignment: u64, access: Access) -> Result<Block> {
    let refused = |why| error!(OutOfHostMemory, "the host cannot back {size} more bytes: {why}");
    match origin {
        Origin::Fresh => Block::new(size, alignment, access).map_err(refused),
        Origin::ForExport => Block::separate(size, alignment).map_err(refused),
        Origin::Descriptor(descriptor) => export::import(descriptor, size, alignment),
        Origin::Borrowed(start) => {
            ensure!(
                (start.0 | size).is_multiple_of(PAGE),
                InvalidArgument,
                "{size} bytes at {start} are not whole pages"
            );
            let is_its_own = is_plain(start)
                && !super::table::overlaps(start, size)
                && system::looks_mapped(start, size);
            ensure!(
                is_its_own,
                InvalidArgument,
                "{size} bytes at {start} are not plain mapped memory"
            );
            Ok(Block::borrowed(start.0, size))
        }
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.placement {
            Placement::Host => "host",
            Placement::Device(_) => "device",
            Placement::Shared(_) => "shared",
        };
        let noun = match self.owner {
            Owner::Module => "variables",
            Owner::Mapping => "mapping",
            Owner::Image => "image",
            _ => "allocation",
        };
        write!(f, "the {kind} {noun} of {} bytes at {}", self.size, self.address)
    }
}
