//! Sharing blocks with other processes.
//!
//! On a card, the descriptor in an IPC handle is a dma-buf of the one allocation, and clients rely
//! on that: Intel MPI maps it from offset 0, and oneCCL builds a new handle round it. So an export
//! first moves the block out of the arena, into a file of its own.
//!
//! That costs a descriptor, so a block moves back once it has not been shared for a while. To tell
//! when that is safe, each exported descriptor holds a read lock, which the kernel keeps while any
//! process has the descriptor open or mapped, however that process ends.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::fs::OpenOptions;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::fs::{FileType, SealFlags, fcntl_get_seals, fstat};
use rustix::process::{Resource, getrlimit};
use zemock_os::{CheckedFd, above_stdio};

use super::block::{Access, Block};
use super::ipc_handle::{Content, Export, IpcHandle};
use super::relocate::Paused;
use super::reservation;
use crate::driver::module::has_host_kernels;
use crate::error::Result;

/// So many blocks keep their file after their last put, since they tend to be exported again.
const MAX_IDLE: u64 = 64;

/// Those blocks, oldest first. Held during each get and put, and taken before commands are paused.
static IDLE: Mutex<VecDeque<Weak<Block>>> = Mutex::new(VecDeque::new());
/// By inode.
static SHARED: Mutex<BTreeMap<u64, Shared>> = Mutex::new(BTreeMap::new());

/// A file that has been exported more often than put.
struct Shared {
    descriptor: CheckedFd,
    handle: IpcHandle,
    block: Weak<Block>,
    start: u64,
    count: u64,
}

/// Exports `size` bytes from `offset` in the block. Asking again gives the same descriptor.
pub fn export(block: &Arc<Block>, offset: u64, size: u64, content: Content) -> Result<IpcHandle> {
    let failed = |why: io::Error| error!(OutOfHostMemory, "the memory cannot be exported: {why}");
    let mut idle = IDLE.lock();
    idle.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(block));
    if block.own_file().is_none() {
        change_file(block).map_err(failed)?;
    }
    let file = block.own_file().ok_or_else(|| {
        error!(
            InvalidArgument,
            "memory that was opened from an IPC handle, or is the application's own, cannot be \
             exported"
        )
    })?;
    let inode = file.inode();
    let handle_with = |descriptor| {
        let origin = (std::process::id(), descriptor);
        IpcHandle { descriptor, export: Some(Export { content, size, offset, inode, origin }) }
    };
    let mut all = SHARED.lock();
    if let Some(known) = all.get_mut(&inode).filter(|known| known.descriptor.get().is_ok()) {
        known.count += 1;
        return Ok(handle_with(known.handle.descriptor));
    }
    // Before the new descriptor can take the number of one that the client has closed.
    all.remove(&inode);
    let own_path = format!("/proc/self/fd/{}", file.get().map_err(failed)?.as_raw_fd());
    let descriptor = open_locked(&own_path).map_err(failed)?;
    let handle = handle_with(descriptor.as_raw_fd());
    let descriptor = CheckedFd::new(descriptor).map_err(failed)?;
    let (start, block) = (block.start() as u64, Arc::downgrade(block));
    all.insert(inode, Shared { descriptor, handle, block, start, count: 1 });
    Ok(handle)
}

/// Undoes one export. As in Intel's driver, a handle whose memory is gone needs no put.
pub fn put(handle: IpcHandle) {
    let mut idle = IDLE.lock();
    let mut all = SHARED.lock();
    let Some((inode, known)) = find(&mut all, handle) else { return };
    known.count -= 1;
    if known.count == 0 {
        idle.extend(all.remove(&inode).map(|shared| shared.block));
    }
    drop(all);
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // Two for each put, which keeps up with it even though some are still in use.
    for _ in 0..2 {
        if idle.len() as u64 > MAX_IDLE.min(descriptors / 16)
            && let Some(block) = idle.pop_front().and_then(|oldest| oldest.upgrade())
            && let Some(file) = block.own_file()
        {
            match file.get().is_ok_and(is_locked_by_another) {
                true => idle.push_back(Arc::downgrade(&block)),
                false => _ = change_file(&block),
            }
        }
    }
}

/// Moves a block of the arena out of it or back. Other blocks stay where they are.
fn change_file(block: &Block) -> io::Result<()> {
    let Some(access) = block.arena_access() else { return Ok(()) };
    // The application's own kernels reach device memory, and cannot be paused.
    let paused = Paused::new(if has_host_kernels() { Access::HostToo } else { access })?;
    reservation::with_views_of(block, |aliases| block.change_file(aliases, &paused))
}

fn find(all: &mut BTreeMap<u64, Shared>, handle: IpcHandle) -> Option<(u64, &mut Shared)> {
    let has_its_descriptor = |shared: &Shared| {
        shared.handle.descriptor == handle.descriptor && shared.descriptor.get().is_ok()
    };
    let inode = match handle.export {
        Some(export) => export.inode,
        None => *all.iter().find(|(_, shared)| has_its_descriptor(shared))?.0,
    };
    Some((inode, all.get_mut(&inode)?))
}

/// The handle as this process exported it, given a copy or just its descriptor.
pub fn original(handle: IpcHandle) -> Result<IpcHandle> {
    find(&mut SHARED.lock(), handle).map(|(_, shared)| shared.handle).ok_or_else(|| {
        let descriptor = handle.descriptor;
        error!(InvalidArgument, "descriptor {descriptor} is not exported by this process")
    })
}

/// Closes what this process exported of the block at `start`, which is going away.
pub(super) fn revoke(inode: u64, start: u64) {
    let mut all = SHARED.lock();
    if all.get(&inode).is_some_and(|shared| shared.start == start) {
        all.remove(&inode);
    }
}

/// What an IPC handle leads to in this process.
pub struct Opened {
    pub block: Block,
    pub size: u64,
    /// None if only the descriptor is known. Intel's driver takes that to be device memory.
    pub content: Option<Content>,
}

/// Maps a handle's memory, at a new address each time.
pub fn open(handle: IpcHandle, alignment: u64) -> Result<Opened> {
    let local = borrow(handle.descriptor).and_then(|fd| Some((fd, fstat(fd).ok()?)));
    // Like Intel's driver, we go by the descriptor if the client has changed it.
    let is_replaced = |export: &Export| {
        handle.descriptor != export.origin.1
            && local.is_some_and(|(fd, file)| file.st_ino != export.inode && is_export(fd))
    };
    let Some(export) = handle.export.filter(|export| !is_replaced(export)) else {
        let (fd, file) = local.filter(|&(fd, _)| is_export(fd)).ok_or_else(|| {
            error!(InvalidArgument, "descriptor {} is not exported memory", handle.descriptor)
        })?;
        let size = file.st_size as u64;
        let block = Block::of_file(fd, 0, size, alignment)
            .map_err(|why| error!(InvalidArgument, "the IPC handle cannot be opened: {why}"))?;
        return Ok(Opened { block, size, content: None });
    };
    let map = |fd: BorrowedFd| Block::of_file(fd, export.offset, export.size, alignment);
    let block = match local.filter(|&(fd, file)| file.st_ino == export.inode && is_export(fd)) {
        // The number may lead to the exporter's private descriptor, which holds no lock.
        Some((fd, _)) => lock(fd, libc::F_OFD_SETLK, libc::F_RDLCK).and_then(|_| map(fd)),
        None => open_at_origin(export).and_then(|file| map(file.as_fd())),
    };
    let block = block.map_err(|why| {
        let pid = export.origin.0;
        error!(InvalidArgument, "the IPC handle from process {pid} cannot be opened: {why}")
    })?;
    Ok(Opened { block, size: export.size, content: Some(export.content) })
}

/// For a handle that travelled as plain bytes.
fn open_at_origin(Export { inode, origin: (pid, number), .. }: Export) -> io::Result<OwnedFd> {
    let path = format!("/proc/{pid}/fd/{number}");
    if !std::fs::metadata(&path).is_ok_and(|file| file.is_file() && file.ino() == inode) {
        return Err(io::Error::other(
            "it has been put or freed, or that process has ended or is not ours to inspect",
        ));
    }
    let file = open_locked(&path)?;
    // Our own lock is in place, so the owner cannot move the block from here on.
    if fstat(&file)?.st_ino != inode || !is_locked_by_another(file.as_fd()) {
        return Err(io::Error::other("it has been put, or its memory freed"));
    }
    Ok(file)
}

/// Maps the memory of a descriptor: one that we exported, or any other that can be mapped.
pub fn import(descriptor: RawFd, size: u64, alignment: u64) -> Result<Block> {
    let open = || {
        let fd = borrow(descriptor).ok_or(rustix::io::Errno::BADF)?;
        if !FileType::from_raw_mode(fstat(fd)?.st_mode).is_file() {
            return Err(io::Error::other("it is not memory"));
        }
        let file = Arc::new(CheckedFd::new(above_stdio(fd.try_clone_to_owned()?)?)?);
        Ok(Block::of_file(fd, 0, size, alignment)?.with_own_file(file))
    };
    open().map_err(|why| {
        error!(InvalidArgument, "{size} bytes of descriptor {descriptor} cannot be imported: {why}")
    })
}

fn borrow<'a>(descriptor: RawFd) -> Option<BorrowedFd<'a>> {
    // SAFETY: the application keeps a descriptor open during the call that it passes it to. If it
    // is not open at all, each use fails.
    (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) })
}

/// Exported files are sealed at their size, which tells them from the application's own.
fn is_export(fd: BorrowedFd) -> bool {
    fcntl_get_seals(fd).is_ok_and(|seals| seals.contains(SealFlags::SHRINK | SealFlags::GROW))
}

/// Opens a file anew, since a lock belongs to all the duplicates of one descriptor.
fn open_locked(path: &str) -> io::Result<OwnedFd> {
    let file = above_stdio(OpenOptions::new().read(true).write(true).open(path)?.into())?;
    lock(file.as_fd(), libc::F_OFD_SETLK, libc::F_RDLCK)?;
    Ok(file)
}

fn is_locked_by_another(file: BorrowedFd) -> bool {
    let found = lock(file, libc::F_OFD_GETLK, libc::F_WRLCK);
    found.map_or(true, |lock| c_int::from(lock.l_type) != libc::F_UNLCK)
}

/// Sets or tests a lock on a whole file.
fn lock(file: BorrowedFd, command: c_int, kind: c_int) -> io::Result<libc::flock> {
    let mut lock = libc::flock { l_type: kind as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: both commands take a pointer to this structure.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}
