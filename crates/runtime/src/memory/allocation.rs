//! A range of addresses with host, device or shared memory behind it.

use std::fmt;
use std::ops::Deref;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use zemock_abi::*;
use zemock_exec::{Address, Region};
use zemock_node::Charge;
use zemock_os::mapping::{Extent, PAGE};

use super::block::{Block, DEVICE_PAGE};
use crate::card::Tiles;
use crate::device::{Device, DriverId};
use crate::error::{Misuse, Result};
use crate::observer::{AllocationInfo, MemoryKind, Owner};

/// A device pointer is its host address with these bits set. That puts it among the kernel's
/// addresses, so a host access faults, and the fault carries the exact address.
pub const DEVICE_TAG: u64 = u64::MAX << 47;
pub const MAX_SIZE: u64 = 1 << 46;
pub const MAX_ALIGNMENT: u64 = 1 << 32;

#[derive(Clone)]
pub enum Placement {
    Host,
    Device(Arc<Device>),
    Shared(Option<Arc<Device>>),
    /// Shared memory of no device, in a context of several cards. It stays in the host's memory.
    SharedByCards,
}

impl Placement {
    pub fn device(&self) -> Option<&Arc<Device>> {
        match self {
            Self::Host | Self::SharedByCards => None,
            Self::Device(device) => Some(device),
            Self::Shared(device) => device.as_ref(),
        }
    }

    pub fn is_shared(&self) -> bool {
        self.kind() == MemoryKind::Shared
    }

    /// Whether a card always reaches the memory over the bus.
    pub(super) fn stays_on_host(&self) -> bool {
        matches!(self, Self::Host | Self::SharedByCards)
    }

    pub fn page_size(&self) -> u64 {
        if self.stays_on_host() { PAGE } else { DEVICE_PAGE }
    }

    /// Whether the memory is on a card, out of the host's reach.
    pub(super) fn is_remote(&self) -> bool {
        matches!(self, Self::Device(device) if !device.card.spec.is_integrated())
    }

    fn migrates(&self) -> bool {
        let Self::Shared(Some(device)) = self else { return false };
        let capabilities = device.properties.sharedSingleDeviceAllocCapabilities;
        !device.card.spec.is_integrated()
            && capabilities & ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT == 0
    }

    fn kind(&self) -> MemoryKind {
        match self {
            Self::Host => MemoryKind::Host,
            Self::Device(_) => MemoryKind::Device,
            Self::Shared(_) | Self::SharedByCards => MemoryKind::Shared,
        }
    }
}

/// Where the bytes of a new allocation come from.
#[derive(Clone, Copy)]
pub enum Source {
    Fresh,
    /// Fresh, in a file that others can map.
    ForExport,
    Descriptor(RawFd),
    /// Bytes that the application already has.
    Borrowed(Address),
}

impl Source {
    /// Other memory is on the account of whoever made it.
    pub(crate) fn is_fresh(self) -> bool {
        matches!(self, Self::Fresh | Self::ForExport)
    }
}

#[derive(Clone)]
pub struct Request {
    pub size: u64,
    /// 0 for that of a page.
    pub alignment: u64,
    pub placement: Placement,
    pub source: Source,
    /// May exceed `maxMemAllocSize`.
    pub is_relaxed: bool,
}

impl Request {
    /// Fresh memory that only the device's capacity limits.
    pub fn unlimited(size: u64, placement: Placement) -> Self {
        Self { size, alignment: 0, placement, source: Source::Fresh, is_relaxed: true }
    }
}

pub type FreeCallback = Box<dyn FnOnce() + Send>;

enum Storage {
    Own(Arc<Block>),
    /// A virtual mapping of part of a physical block, which has no address of its own.
    Mapped {
        physical: Arc<Allocation>,
        offset: u64,
    },
}

/// Its bytes stay mapped, and its address taken, while any command refers to it.
pub struct Allocation {
    info: AllocationInfo,
    pub placement: Placement,
    pub(crate) driver: DriverId,
    /// The tiles that hold it, if it is not in the host's memory.
    pub(crate) homes: Tiles,
    /// What the application has declared about atomics, which changes nothing.
    pub atomics: Mutex<Option<ze_memory_atomic_attr_exp_flags_t>>,
    pub on_free: Mutex<Option<FreeCallback>>,
    /// The host has been given its own address for this device memory.
    pub(super) is_mapped_to_host: AtomicBool,
    storage: Storage,
    /// The bytes of [`Self::padding`], once a kernel has reached them.
    padding: OnceLock<Box<[AtomicU64]>>,
    access: Mutex<ze_memory_access_attribute_t>,
    /// Its share of each tile's capacity. None while its device has had no room for it.
    charges: Mutex<Option<Vec<Charge>>>,
    is_freed: AtomicBool,
}

impl Deref for Allocation {
    type Target = AllocationInfo;

    fn deref(&self) -> &AllocationInfo {
        &self.info
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.fmt(out)
    }
}

impl Allocation {
    /// The first `size` bytes of a block, which count against no tile yet.
    pub(super) fn new(
        id: u64,
        block: Block,
        size: u64,
        placement: Placement,
        driver: DriverId,
        owner: Owner,
    ) -> Self {
        let (is_remote, kind) = (placement.is_remote(), placement.kind());
        let address = Address(block.start() as u64 | if is_remote { DEVICE_TAG } else { 0 });
        let homes = placement.device().map(|device| device.tiles()).unwrap_or_default();
        let info = AllocationInfo {
            id,
            address,
            size,
            kind,
            owner,
            is_remote,
            is_blank: false,
            migrates: placement.migrates(),
            is_mapped_twice: block.start_for_commands() != block.start(),
            home: None,
        };
        Self::of(info, placement, driver, Storage::Own(Arc::new(block))).with_homes(homes)
    }

    /// `size` bytes from `offset` of this physical block, seen at `address`.
    pub(super) fn mapped_at(
        self: &Arc<Self>,
        id: u64,
        address: Address,
        offset: u64,
        size: u64,
    ) -> Self {
        let info = AllocationInfo {
            id,
            address,
            size,
            owner: Owner::Mapping,
            is_blank: false,
            ..self.info
        };
        let storage = Storage::Mapped { physical: self.clone(), offset };
        Self::of(info, self.placement.clone(), self.driver, storage).with_homes(self.homes.clone())
    }

    fn of(info: AllocationInfo, placement: Placement, driver: DriverId, storage: Storage) -> Self {
        Self {
            info,
            placement,
            driver,
            homes: Tiles::new(),
            atomics: Mutex::default(),
            on_free: Mutex::default(),
            is_mapped_to_host: false.into(),
            storage,
            padding: OnceLock::new(),
            access: Mutex::new(ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE),
            charges: Mutex::new(Some(Vec::new())),
            is_freed: false.into(),
        }
    }

    pub(super) fn with_homes(self, homes: Tiles) -> Self {
        Self { info: AllocationInfo { home: homes.first().copied(), ..self.info }, homes, ..self }
    }

    pub(super) fn blank_if(self, is_blank: bool) -> Self {
        Self { info: AllocationInfo { is_blank, ..self.info }, ..self }
    }

    pub(super) fn with_charges(self, charges: Option<Vec<Charge>>) -> Self {
        Self { charges: Mutex::new(charges), ..self }
    }

    /// Whether its pages are the application's own.
    pub fn is_borrowed(&self) -> bool {
        self.block().0.is_borrowed()
    }

    /// The start and size of what each of its tiles holds. A card spreads whole pages over them.
    pub fn parts(&self) -> Vec<(Address, u64)> {
        let (size, tiles) = (self.size.next_multiple_of(DEVICE_PAGE), self.homes.len() as u64);
        let count = if size < tiles * DEVICE_PAGE { 1 } else { tiles };
        let edge = |index: u64| (size / DEVICE_PAGE * index).div_ceil(count) * DEVICE_PAGE;
        let part = |index| (Address(self.address.0 + edge(index)), edge(index + 1) - edge(index));
        (0..count).map(part).collect()
    }

    /// All its pages.
    pub(crate) fn region(self: &Arc<Self>) -> Region {
        self.region_of(self.mapped_size())
    }

    /// Its size in the pages of a card, which may be larger than the host's.
    pub(super) fn padded_size(&self) -> u64 {
        self.size.next_multiple_of(self.placement.page_size())
    }

    /// What a card maps after the last of the host's pages. Its bytes are kept apart from the block,
    /// so that only an allocation that a kernel overruns pays for them.
    pub(super) fn padding(self: &Arc<Self>) -> Region {
        let (start, end) = (self.mapped_size(), self.padded_size());
        let zeros = || (start..end).step_by(size_of::<u64>()).map(|_| AtomicU64::new(0)).collect();
        let host = self.padding.get_or_init(zeros).as_ptr().cast::<u8>().cast_mut();
        // SAFETY: the allocation owns these bytes, and atomics may be written through a shared reference.
        unsafe {
            Region::new(Address(self.address.0 + start), end - start, host, true, self.clone())
        }
    }

    /// Just the bytes that were asked for.
    pub(super) fn exact_region(self: &Arc<Self>) -> Region {
        self.region_of(self.size)
    }

    fn region_of(self: &Arc<Self>, size: u64) -> Region {
        let is_writable = self.access() == ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE;
        // SAFETY: the block has whole pages, and lives as long as the allocation.
        unsafe {
            Region::new(self.address, size, self.host(self.address), is_writable, self.clone())
        }
    }

    /// Where commands find one of its addresses on the host.
    pub(super) fn host(&self, address: Address) -> *mut u8 {
        let (block, offset) = self.block();
        block.start_for_commands().wrapping_add((offset + (address.0 - self.address.0)) as usize)
    }

    pub(super) fn extent(&self) -> Option<Extent> {
        let (block, offset) = self.block();
        block.extent().map(|extent| extent.advanced(offset))
    }

    /// For a virtual mapping, the id of what it maps.
    pub(super) fn physical_id(&self) -> u64 {
        match &self.storage {
            Storage::Own(_) => self.id,
            Storage::Mapped { physical, .. } => physical.id,
        }
    }

    /// Its block, and where in that it starts.
    pub(super) fn block(&self) -> (&Arc<Block>, u64) {
        match &self.storage {
            Storage::Own(block) => (block, 0),
            Storage::Mapped { physical, offset } => (physical.block().0, *offset),
        }
    }

    /// Only a virtual mapping is ever less than readable and writable.
    pub(super) fn access(&self) -> ze_memory_access_attribute_t {
        if self.owner == Owner::Mapping {
            *self.access.lock()
        } else {
            ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE
        }
    }

    pub(super) fn set_access(&self, access: ze_memory_access_attribute_t) {
        *self.access.lock() = access;
    }

    /// Another card's own memory needs peer access.
    pub(crate) fn is_reachable_from(&self, device: &Device) -> bool {
        match &self.placement {
            Placement::Device(home) => device.can_access(home),
            Placement::Host | Placement::Shared(_) | Placement::SharedByCards => true,
        }
    }

    pub(crate) fn ensure_reachable_from(&self, device: &Device) -> Result<()> {
        ensure!(
            self.is_reachable_from(device),
            caused by Misuse::NoPeerAccess(self.address),
            InvalidArgument,
            "card {} has no peer access to {self}",
            device.card.index
        );
        Ok(())
    }

    /// Says whether this was the first call to do so.
    pub(crate) fn mark_freed(&self) -> bool {
        !self.is_freed.swap(true, Relaxed)
    }

    pub(crate) fn is_freed(&self) -> bool {
        self.is_freed.load(Relaxed)
    }

    /// Gives its capacity back to the tiles.
    pub(super) fn refund(&self) {
        *self.charges.lock() = Some(Vec::new());
    }

    /// Finds room for an allocation that its device let pass without any.
    pub(crate) fn make_resident(&self) -> Result<()> {
        if let Storage::Mapped { physical, .. } = &self.storage {
            return physical.make_resident();
        }
        if let (charges @ None, Some(device)) = (&mut *self.charges.lock(), self.placement.device())
        {
            *charges = Some(device.charge(self.size.next_multiple_of(PAGE))?);
        }
        Ok(())
    }
}
