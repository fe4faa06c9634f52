//! Sharing blocks with other processes.
//!
//! On a card, the descriptor in an IPC handle is a dma-buf of the one allocation, and clients rely
//! on that: Intel MPI maps it from offset 0, and oneCCL builds a new handle round it. So an export
//! first moves the block out of the arena, into a file of its own. That costs a descriptor, so the
//! block moves back once no process has used it for a while. Host allocations start in a file of
//! their own, as far as descriptors allow, since their pages may be in use where we cannot see.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use zemock_os::mapping::has_fixed_size;
use zemock_os::{CheckedFd, shared_file};

use super::block::{Block, SharedFd};
use super::ipc_handle::{Content, Export, IpcHandle};
use crate::error::Result;

/// So many blocks keep their file after their last put, since they tend to be exported again.
const MAX_IDLE: u64 = 64;

/// Moves a block between the arena and a file of its own, if it is one that can move.
pub type ChangeFile<'a> = &'a dyn Fn(&Block) -> io::Result<()>;

/// What this process has exported.
#[derive(Default)]
pub struct Exports(Mutex<State>);

#[derive(Default)]
struct State {
    /// The last handle that each descriptor was in, and its part. Its block may have been freed since.
    by_descriptor: BTreeMap<RawFd, (IpcHandle, usize, Weak<Block>)>,
    /// Blocks that have had their last put, oldest first.
    idle: VecDeque<Weak<Block>>,
}

impl Exports {
    /// Exports `size` bytes from `offset` in the block. Asking again gives the same descriptor. Memory
    /// on several tiles has one for each `part`, all of which lead to the whole.
    pub fn get(
        &self,
        block: &Arc<Block>,
        (offset, size): (u64, u64),
        part: usize,
        content: Content,
        change_file: ChangeFile,
    ) -> Result<IpcHandle> {
        let failed =
            |why: io::Error| error!(OutOfHostMemory, "the memory cannot be exported: {why}");
        let mut state = self.0.lock();
        state.idle.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(block));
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
        let descriptor = share(block, part, &file).map_err(failed)?;
        let origin = (std::process::id(), descriptor);
        let export = Export { content, size, offset, inode: file.inode(), origin };
        let handle = IpcHandle { descriptor, export: Some(export) };
        state.by_descriptor.insert(descriptor, (handle, part, Arc::downgrade(block)));
        Ok(handle)
    }

    /// Undoes one get. As in Intel's driver, a handle whose memory is gone needs no put.
    pub fn put(&self, handle: IpcHandle, change_file: ChangeFile) {
        let mut state = self.0.lock();
        let Some((_, part, block)) = state.find(handle) else { return };
        let mut shared = block.shared.lock();
        let is_last = shared.get_mut(&part).is_some_and(|shared| {
            shared.count -= 1;
            shared.count == 0
        });
        let (closed, is_idle) =
            (is_last.then(|| shared.remove(&part)).flatten(), shared.is_empty());
        drop(shared);
        if let Some(SharedFd { descriptor, .. }) = closed {
            // It has stood in for the block's own, which must not hold the lock.
            if block.own_file().is_some_and(|own| Arc::ptr_eq(&own, &descriptor))
                && let Ok(own) =
                    descriptor.get().and_then(shared_file::reopen).and_then(CheckedFd::new)
            {
                block.set_own_file(own.into());
            }
            state.idle.extend(is_idle.then(|| Arc::downgrade(&block)));
        }
        // Two for each put, which keeps up with it even though some are still in use.
        for _ in 0..2 {
            if state.idle.len() as u64 > MAX_IDLE.min(zemock_os::descriptor::limit() / 16)
                && let Some(block) = state.idle.pop_front().and_then(|oldest| oldest.upgrade())
                && let Some(file) = block.own_file()
            {
                match file.get().is_ok_and(shared_file::is_used_elsewhere) {
                    true => state.idle.push_back(Arc::downgrade(&block)),
                    false => _ = change_file(&block),
                }
            }
        }
    }

    /// The handle as this process exported it, given a copy or just its descriptor.
    pub fn original(&self, handle: IpcHandle) -> Result<IpcHandle> {
        self.0.lock().find(handle).map(|(original, ..)| original).ok_or_else(|| {
            error!(
                InvalidArgument,
                "descriptor {} is not exported by this process", handle.descriptor
            )
            .as_on_a_card()
        })
    }
}

impl State {
    fn find(&self, handle: IpcHandle) -> Option<(IpcHandle, usize, Arc<Block>)> {
        let descriptor = handle.export.map_or(handle.descriptor, |export| export.origin.1);
        let (original, part, block) = self.by_descriptor.get(&descriptor)?;
        let block = block.upgrade()?;
        let is_current = block.shared.lock().get(part).is_some_and(|shared| match handle.export {
            Some(export) => export.inode == shared.descriptor.inode(),
            None => shared.descriptor.get().is_ok_and(|open| open.as_raw_fd() == descriptor),
        });
        is_current.then_some((*original, *part, block))
    }
}

/// Counts one more handle of a block, and returns the descriptor for it.
fn share(block: &Block, part: usize, file: &CheckedFd) -> io::Result<RawFd> {
    let mut shared = block.shared.lock();
    // The client may have closed the last one, whose number the new one could then take.
    let mut current = match shared.remove(&part).filter(|last| last.descriptor.get().is_ok()) {
        Some(last) => last,
        None => {
            let descriptor = Arc::new(CheckedFd::new(shared_file::share(file.get()?)?)?);
            // The block's own descriptor outlasts a client that closes this one. That is a luxury
            // once they run short.
            if descriptor.get()?.as_raw_fd() as u64 > zemock_os::descriptor::limit() / 8 {
                block.set_own_file(descriptor.clone());
            }
            SharedFd { descriptor, count: 0 }
        }
    };
    current.count += 1;
    Ok(shared.entry(part).or_insert(current).descriptor.get()?.as_raw_fd())
}

/// What an IPC handle leads to in this process.
pub struct Opened {
    pub block: Block,
    pub size: u64,
    /// None if only the descriptor is known. Intel's driver takes that to be device memory.
    pub content: Option<Content>,
}

impl Opened {
    /// Maps a handle's memory, at a new address each time.
    pub fn new(handle: IpcHandle, alignment: u64) -> Result<Self> {
        // Exported files have a fixed size, which tells them from the application's own.
        let local =
            zemock_os::descriptor::borrow(handle.descriptor).ok().filter(|&fd| has_fixed_size(fd));
        let local = local.and_then(|fd| Some((fd, shared_file::status(fd).ok()?)));
        // Like Intel's driver, we go by the descriptor if the client has changed it.
        let is_replaced = |export: &Export| {
            handle.descriptor != export.origin.1
                && local.as_ref().is_some_and(|(_, file)| file.inode != export.inode)
        };
        let Some(export) = handle.export.filter(|export| !is_replaced(export)) else {
            let (fd, file) = local.ok_or_else(|| {
                error!(InvalidArgument, "descriptor {} is not exported memory", handle.descriptor)
            })?;
            let block = Block::of_file(fd, 0, file.size, alignment)
                .map_err(|why| error!(InvalidArgument, "the IPC handle cannot be opened: {why}"))?;
            return Ok(Self { block, size: file.size, content: None });
        };
        let Export { offset, size, inode, origin: (pid, number), content } = export;
        let map = |fd: BorrowedFd| Block::of_file(fd, offset, size, alignment);
        let gone = || {
            io::Error::other(
                "it has been put or freed, or that process has ended or is not ours to inspect",
            )
        };
        let block = match local.filter(|(_, file)| file.inode == inode) {
            Some((fd, _)) => shared_file::mark_used(fd).and_then(|()| map(fd)),
            // The handle has travelled as plain bytes.
            None => shared_file::open_from(pid, number, inode)
                .and_then(|it| map(it.ok_or_else(gone)?.as_fd())),
        };
        let block = block.map_err(|why| {
            error!(InvalidArgument, "the IPC handle from process {pid} cannot be opened: {why}")
        })?;
        Ok(Self { block, size, content: Some(content) })
    }
}

/// Maps the memory of a descriptor: one that we exported, or any other that can be mapped.
pub fn import(descriptor: RawFd, size: u64, alignment: u64) -> Result<Block> {
    let open = || {
        let fd = zemock_os::descriptor::borrow(descriptor)?;
        if !shared_file::status(fd)?.is_regular {
            return Err(io::Error::other("it is not memory"));
        }
        let file = Arc::new(CheckedFd::new(shared_file::reopen(fd)?)?);
        Ok(Block::of_file(fd, 0, size, alignment)?.with_own_file(file))
    };
    open().map_err(|why| {
        error!(InvalidArgument, "{size} bytes of descriptor {descriptor} cannot be imported: {why}")
    })
}
