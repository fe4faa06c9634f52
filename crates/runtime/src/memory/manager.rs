//! All the memory of a runtime: creating, exporting and looking up allocations.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockReadGuard};
use zemock_abi::*;
use zemock_exec::Address;
use zemock_os::address_space;
use zemock_os::mapping::PAGE;
use zemock_os::relocate::{self, Users};
use zemock_topology::Stage;

use super::allocation::{Allocation, DEVICE_TAG, Placement, Request, Source};
use super::arena::Arena;
use super::block::{Block, DEVICE_PAGE, FilePermit, Visibility};
use super::export::{self, Exports, Opened};
use super::imports::Imports;
use super::ipc_handle::{Content, IpcHandle};
use super::pressure::Pressure;
use super::reservation::Reservations;
use super::span::Span;
use super::table::Table;
use crate::device::{Device, DriverId};
use crate::error::{Misuse, Result};
use crate::observer::{Observer, Owner};

/// Larger allocations are not poisoned, since that touches every page.
const MAX_POISONED: u64 = 64 << 20;

/// Ways to make a program's mistakes show.
#[derive(Clone, Copy, Default)]
pub struct DebugOptions {
    /// The byte that fresh device memory holds in place of zero.
    pub poison: Option<u8>,
    /// How many freed allocations keep their addresses out of use.
    pub quarantine: usize,
    /// Commands reach shared memory at other addresses than the host does.
    pub maps_shared_twice: bool,
}

/// The order of locks is: exports, commands, reservations, then those of the table and of blocks.
pub struct MemoryManager {
    pub reservations: Reservations,
    pub imports: Imports,
    pub(crate) pressure: Pressure,
    table: Arc<Table>,
    arena: Arc<Arena>,
    exports: Exports,
    host_files: FilePermit,
    /// Commands hold this for reading while they touch memory, and a move of a block for writing.
    commands: RwLock<()>,
    /// The application's own code reaches device memory, and cannot be paused.
    has_host_users: AtomicBool,
    poison: Option<u8>,
    maps_shared_twice: bool,
}

impl MemoryManager {
    pub(crate) fn new(options: DebugOptions, observer: Option<Arc<dyn Observer>>) -> Self {
        let (table, arena) =
            (Arc::new(Table::new(observer)), Arc::new(Arena::new(options.quarantine)));
        Self {
            reservations: Reservations::new(table.clone()),
            imports: Imports::default(),
            pressure: Pressure::new(arena.clone()),
            table,
            arena,
            exports: Exports::default(),
            host_files: FilePermit::default(),
            commands: RwLock::default(),
            has_host_users: false.into(),
            poison: options.poison,
            maps_shared_twice: options.maps_shared_twice,
        }
    }

    pub(crate) fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// No block moves while the result lives.
    pub(crate) fn pin(&self) -> RwLockReadGuard<'_, ()> {
        self.commands.read()
    }

    pub(crate) fn expect_host_kernels(&self) {
        self.table.observer.iter().for_each(|observer| observer.host_kernels_expected());
        self.has_host_users.store(true, Relaxed);
    }

    /// An address at which the host can touch the bytes of an allocation.
    pub fn map_to_host(&self, allocation: &Allocation) -> Address {
        if allocation.is_mapped_twice {
            return allocation.address;
        }
        self.table.observer.iter().for_each(|observer| observer.exposed(allocation));
        if allocation.is_remote {
            self.has_host_users.store(true, Relaxed);
            allocation.is_mapped_to_host.store(true, Relaxed);
        }
        Address(allocation.host(allocation.address) as u64)
    }

    /// Reads bytes of an allocation for an observer, whatever commands are doing to them. Says whether
    /// that could be done without waiting.
    pub fn peek(&self, address: Address, bytes: &mut [u8]) -> bool {
        let Some(_pinned) = self.commands.try_read() else { return false };
        self.span(address, bytes.len() as u64, "range").map(|span| span.read(0, bytes)).is_ok()
    }

    /// Called as the process ends.
    pub fn hide_untouched_from_valgrind(&self) {
        self.arena.hide_untouched_from_valgrind();
    }

    /// An allocation that is not in the table yet.
    pub(crate) fn allocate(
        &self,
        request: Request,
        driver: DriverId,
        owner: Owner,
    ) -> Result<Arc<Allocation>> {
        let size = request.size;
        let mut charges = Some(Vec::new());
        if let Some(device) = request.placement.device().filter(|_| request.source.is_fresh()) {
            charges = match device.charge(size.next_multiple_of(PAGE)) {
                // Some cards find that they are full only when the memory is needed.
                Err(_) if device.card.spec.out_of_memory != Stage::Allocation => None,
                charges => Some(charges?),
            };
        }
        let mut block = self.obtain_block(&request, owner)?;
        if self.maps_shared_twice
            && matches!((&request.placement, owner), (Placement::Shared(_), Owner::Application))
        {
            block.map_twice();
        }
        if let (Some(byte), Placement::Device(_)) = (self.poison, &request.placement)
            && request.source.is_fresh()
            && owner != Owner::Module
            && size <= MAX_POISONED
            && self.pressure.can_spare(size)
        {
            // SAFETY: the block is new, and has at least this size.
            unsafe { block.start().write_bytes(byte, size as usize) };
        }
        let allocation =
            Allocation::new(self.table.next_id(), block, size, request.placement, driver, owner);
        let is_blank = allocation.is_remote && matches!(request.source, Source::Fresh);
        Ok(Arc::new(allocation.blank_if(is_blank).with_charges(charges)))
    }

    fn obtain_block(
        &self,
        &Request { size, alignment, ref placement, source, .. }: &Request,
        owner: Owner,
    ) -> Result<Block> {
        // Intel's driver accepts an alignment that is not a power of two.
        let alignment = alignment.next_power_of_two().max(placement.page_size());
        let visibility =
            if placement.is_remote() { Visibility::CommandsOnly } else { Visibility::HostToo };
        let refused =
            |why| error!(OutOfHostMemory, "the host cannot back {size} more bytes: {why}");
        if let (Source::Fresh, Placement::Device(device), Owner::Application) =
            (source, placement, owner)
            && device.properties.recyclesMemory
            && placement.is_remote()
        {
            return Block::recycled(&self.arena, device.card.index, size, alignment)
                .map_err(refused);
        }
        match source {
            Source::Fresh => {
                let block = Block::new(&self.arena, size, alignment, visibility);
                // An export must not replace pages that the kernel or a child may be using.
                let is_exportable = !placement.is_shared();
                let needs_file = is_exportable && visibility == Visibility::HostToo;
                match needs_file.then(|| self.host_files.take()).flatten() {
                    Some(permit) => block.and_then(|block| block.settle(permit)),
                    None => block,
                }
                .map_err(refused)
            }
            Source::ForExport => Block::in_own_file(size, alignment).map_err(refused),
            Source::Descriptor(descriptor) => export::import(descriptor, size, alignment),
            Source::Borrowed(start) => self.borrow(start, size, placement),
        }
    }

    fn borrow(&self, start: Address, size: u64, placement: &Placement) -> Result<Block> {
        // Intel's driver hands the address to the kernel driver, which takes only whole pages.
        let is_aligned = start.0.is_multiple_of(PAGE);
        match placement {
            Placement::Host => {
                card_rule!(is_aligned, OutOfHostMemory, "{start} is not the start of a page");
            }
            Placement::Shared(_) | Placement::SharedByCards => {
                card_rule!(is_aligned, OutOfDeviceMemory, "{start} is not the start of a page");
            }
            Placement::Device(_) => {
                return Err(error!(
                    InvalidArgument,
                    "device memory cannot be made of system memory"
                ));
            }
        }
        let is_its_own = self.is_system_memory(start)
            && !self.table.overlaps(start, size)
            && address_space::looks_mapped(start.0, size);
        ensure!(is_its_own, InvalidArgument, "{size} bytes at {start} are not plain mapped memory");
        Ok(Block::borrowed(start.0, size))
    }

    /// Another process's memory, as `device` sees it. It stays on its exporter's account.
    pub(crate) fn open(&self, handle: IpcHandle, device: &Arc<Device>) -> Result<Arc<Allocation>> {
        let Opened { block, size, content } = Opened::new(handle, DEVICE_PAGE)?;
        let placement = match content {
            Some(Content::HostMemory) => Placement::Host,
            Some(Content::DeviceMemory { .. }) | None => Placement::Device(device.clone()),
            Some(Content::EventPool { .. }) => {
                return Err(error!(InvalidArgument, "the IPC handle is an event pool's"));
            }
            Some(Content::Event) => {
                return Err(error!(InvalidArgument, "the IPC handle is an event's"));
            }
        };
        let allocation = Allocation::new(
            self.table.next_id(),
            block,
            size,
            placement,
            device.driver(),
            Owner::Ipc,
        );
        // The exporter may be on another node.
        let cards = &device.card.node().topology.cards;
        Ok(Arc::new(match content {
            Some(Content::DeviceMemory { home })
                if cards.get(home.card).is_some_and(|card| home.index < card.tiles) =>
            {
                allocation.with_homes([home].into_iter().collect())
            }
            _ => allocation,
        }))
    }

    /// `part` counts the allocation's [`Allocation::parts`].
    pub fn export(&self, allocation: &Allocation, part: usize) -> Result<IpcHandle> {
        let content = match allocation.placement {
            Placement::Host => Content::HostMemory,
            Placement::Device(_) => Content::DeviceMemory { home: allocation.homes[0] },
            Placement::Shared(_) | Placement::SharedByCards => {
                return Err(error!(
                    UnsupportedFeature,
                    "{allocation} cannot be exported: only host and device memory can"
                ));
            }
        };
        self.table.observer.iter().for_each(|observer| observer.exposed(allocation));
        let (block, offset) = allocation.block();
        self.export_block(block, (offset, allocation.size), part, content)
    }

    /// `range` is an offset and a size.
    pub(crate) fn export_block(
        &self,
        block: &Arc<Block>,
        range: (u64, u64),
        part: usize,
        content: Content,
    ) -> Result<IpcHandle> {
        self.exports.get(block, range, part, content, &|block| self.change_file(block))
    }

    /// Undoes one export.
    pub fn put(&self, handle: IpcHandle) {
        self.exports.put(handle, &|block| self.change_file(block));
    }

    /// The handle as this process exported it, given a copy or just its descriptor.
    pub fn original_handle(&self, handle: IpcHandle) -> Result<IpcHandle> {
        self.exports.original(handle)
    }

    fn change_file(&self, block: &Block) -> io::Result<()> {
        let Some(visibility) = block.visibility_if_movable() else { return Ok(()) };
        let users = match visibility == Visibility::HostToo || self.has_host_users.load(Relaxed) {
            true => relocate::block_writers_during_moves().map(|()| Users::Running)?,
            false => Users::Paused,
        };
        let _paused = self.commands.write();
        // SAFETY: no command is running, and any other writer is held.
        self.reservations
            .with_views_of(block, |aliases| unsafe { block.change_file(aliases, users) })
    }

    /// Whether `address` could be the application's own memory, such as its heap or a stack.
    pub(super) fn is_system_memory(&self, address: Address) -> bool {
        address.0 & DEVICE_TAG == 0 && !self.is_managed(address)
    }

    /// Whether `address` is where we put allocations, even if none is there now.
    fn is_managed(&self, address: Address) -> bool {
        self.arena.extent(address.0 & !DEVICE_TAG).is_some() || self.reservations.contains(address)
    }

    /// Says where an address lies, as a clause for a message.
    pub fn describe(&self, address: Address) -> String {
        let what = if self.is_managed(address) {
            "freed or was never allocated"
        } else {
            "not Level Zero memory"
        };
        match self.table.nearest(address) {
            _ if address.0 == 0 => "it is null".into(),
            None => format!("it is {what}"),
            Some((_, inside)) if inside.holds(address, 1) => {
                format!("it is at offset {} of {inside}", address.0 - inside.address.0)
            }
            Some((gap, nearest)) => {
                let side = if nearest.address > address { "before" } else { "past the end of" };
                format!("it is {what}, and is {gap} bytes {side} {nearest}")
            }
        }
    }

    /// Whether a driver knows the memory at `address`, or its device needs no driver to reach it.
    pub(crate) fn is_known_to(&self, device: &Device, address: Address) -> bool {
        device.properties.sharedSystemAllocCapabilities != 0
            || self.table.find(address).is_some_and(|found| found.holds(address, 1))
            || self.imports.range_at(device.driver(), address).is_some()
    }

    /// Checks bytes that a command reads. `role` names them in messages. A card would fault or
    /// corrupt memory on each error here.
    pub(crate) fn span(&self, address: Address, size: u64, role: &str) -> Result<Span> {
        if size == 0 {
            return Ok(Span::empty(address));
        }
        ensure!(address.0 != 0, NullPointer, "the {role} is null");
        // What follows the application's own memory on its last page is still plain memory.
        let found = self.table.find(address).filter(|it| it.holds(address, 1) || !it.is_borrowed());
        if let Some(first) = found {
            return Span::in_allocations(&self.table, first, address, size, role);
        }
        let on_device = Address(address.0 | DEVICE_TAG);
        let mapped = self.table.find(on_device).filter(|it| it.is_mapped_to_host.load(Relaxed));
        if let Some(first) = mapped {
            return Span::in_allocations(&self.table, first, on_device, size, role);
        }
        ensure!(
            self.is_system_memory(address),
            caused by Misuse::BadAccess(address),
            InvalidArgument,
            "the {role} is {address}: {}",
            self.describe(address)
        );
        Span::in_system_memory(address, size, role)
    }

    /// The same for bytes that it writes.
    pub(crate) fn destination(&self, address: Address, size: u64) -> Result<Span> {
        let span = self.span(address, size, "destination")?;
        if let Some(used) =
            span.allocations().find(|it| it.access() != ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE)
        {
            return Err(error!(
                InvalidArgument,
                "the destination is in {used}, which is read-only"
            ));
        }
        Ok(span)
    }
}
