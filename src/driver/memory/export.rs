//! Sharing blocks with other processes.
//!
//! An export is a description of the block's file, opened anew, with a read lock on the block's
//! bytes. The kernel keeps such a lock while any process has the description open or mapped. So
//! the owner can tell when a freed block is no longer in use, however the importers ended.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::OpenOptions;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;

use parking_lot::Mutex;
use rustix::fs::{SeekFrom, fstat, seek};
use zemock_topology::Tile;

use super::block::{Block, Extent};
use super::{MAX_SIZE, arena};
use crate::error::Result;

const MAGIC: [u8; 8] = *b"zemock\0\x01";

static EXPORTS: Mutex<BTreeMap<Key, Export>> = Mutex::new(BTreeMap::new());

/// Some bytes of a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    inode: u64,
    offset: u64,
    size: u64,
}

struct Export {
    ticket: Ticket,
    /// Gets less puts.
    count: u64,
}

/// What an exported block is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    HostMemory,
    DeviceMemory { home: Tile },
    EventPool { flags: u32 },
}

/// An IPC handle. It works with its descriptor sent along and patched in, or as plain bytes.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub descriptor: RawFd,
    pub content: Content,
    /// The bytes that count, which the block may exceed.
    pub size: u64,
    key: Key,
    /// The exporter, and its own number for the descriptor.
    origin: (u32, RawFd),
}

impl Ticket {
    /// As in Intel's driver, the descriptor has the first eight bytes, which clients overwrite.
    pub fn to_bytes(self) -> [u8; 64] {
        let content = match self.content {
            Content::HostMemory => 0,
            Content::DeviceMemory { home } => {
                1 | (home.card as u64) << 48 | u64::from(home.index) << 32
            }
            Content::EventPool { flags } => 2 | u64::from(flags) << 32,
        };
        let origin = u64::from(self.origin.0) << 32 | self.origin.1 as u64;
        let Key { inode, offset, size } = self.key;
        let words = [
            self.descriptor as u64,
            u64::from_le_bytes(MAGIC),
            content,
            self.size,
            inode,
            offset,
            size,
            origin,
        ];
        std::array::from_fn(|index| words[index / 8].to_le_bytes()[index % 8])
    }

    pub fn from_bytes(bytes: [u8; 64]) -> Result<Self> {
        let word =
            |index: usize| u64::from_le_bytes(std::array::from_fn(|byte| bytes[index * 8 + byte]));
        let [descriptor, magic, content, size, inode, offset, whole, origin] =
            std::array::from_fn(word);
        let content = match content as u32 {
            0 => Some(Content::HostMemory),
            1 => Some(Content::DeviceMemory {
                home: Tile { card: (content >> 48) as usize, index: (content >> 32) as u16 as u32 },
            }),
            2 => Some(Content::EventPool { flags: (content >> 32) as u32 }),
            _ => None,
        };
        let is_ours = magic.to_le_bytes() == MAGIC
            && (1..=whole).contains(&size)
            && whole <= MAX_SIZE
            && offset <= i64::MAX as u64 / 2;
        let content = content.filter(|_| is_ours).ok_or_else(|| {
            error!(InvalidArgument, "the bytes are not an IPC handle of zemock's")
        })?;
        let (key, origin) =
            (Key { inode, offset, size: whole }, ((origin >> 32) as u32, origin as RawFd));
        Ok(Self { descriptor: descriptor as RawFd, content, size, key, origin })
    }

    /// The ticket of a descriptor that this process has exported.
    pub fn of_descriptor(descriptor: RawFd) -> Result<Self> {
        let exports = EXPORTS.lock();
        let found = exports
            .values()
            .map(|export| export.ticket)
            .find(|ticket| ticket.descriptor == descriptor && ticket.is_open());
        found.ok_or_else(|| {
            error!(InvalidArgument, "descriptor {descriptor} was not exported by this process")
        })
    }

    /// The exporter's own descriptor, if this is the exporter.
    pub fn own_descriptor(self) -> Result<RawFd> {
        let found = EXPORTS.lock().get(&self.key).map(|export| export.ticket.descriptor);
        found.ok_or_else(|| {
            error!(
                InvalidArgument,
                "the handle is not one that this process has got and not yet put"
            )
        })
    }

    /// Undoes one export. As in Intel's driver, a handle whose memory is gone needs no put.
    pub fn put(self) {
        let mut exports = EXPORTS.lock();
        let is_last = exports.get_mut(&self.key).is_some_and(|export| {
            export.count -= 1;
            export.count == 0
        });
        if is_last {
            exports.remove(&self.key);
        }
    }

    /// Maps the block, at a new address each time.
    pub fn open(self, alignment: u64) -> Result<Block> {
        let (pid, number) = self.origin;
        let paths = [own_path(self.descriptor), format!("/proc/{pid}/fd/{number}")];
        let is_the_file = |path: &&String| {
            std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.ino() == self.key.inode)
        };
        let gone = |why: &str| {
            error!(InvalidArgument, "the IPC handle from process {pid} cannot be opened: {why}")
        };
        let path = paths.iter().find(is_the_file).ok_or_else(|| {
            gone("it has been put, or that process has ended or is not ours to inspect")
        })?;
        let file = hold(path, self.key).map_err(|why| gone(&why.to_string()))?;
        // Our own lock is in place, so the owner cannot reuse the block from here on.
        if !is_held(&Extent { file: file.as_fd(), offset: self.key.offset }, self.key.size) {
            return Err(gone("it has been put, or its memory freed"));
        }
        Block::of_file(file, self.key.offset, self.key.size, alignment, false)
            .map_err(|why| gone(&why.to_string()))
    }

    /// Clients close an exported descriptor themselves, and its number may then be anything.
    fn is_open(self) -> bool {
        // SAFETY: both calls only ask, and fail if the descriptor is not open.
        unsafe {
            let mut file = std::mem::zeroed();
            libc::fstat(self.descriptor, &mut file) == 0
                && file.st_ino == self.key.inode
                && (!arena::has_inode(file.st_ino)
                    || libc::lseek(self.descriptor, 0, libc::SEEK_CUR) as u64 == self.key.offset)
        }
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if self.ticket.is_open() {
            // SAFETY: the descriptor is still the one that we opened.
            unsafe { libc::close(self.ticket.descriptor) };
        }
    }
}

/// Exports `size` bytes from `offset` in the block. Asking again gives the same descriptor.
pub fn export(block: &Block, offset: u64, size: u64, content: Content) -> Result<Ticket> {
    let failed = |why: io::Error| error!(OutOfHostMemory, "the memory cannot be exported: {why}");
    arena::file().map_err(failed)?;
    let extent = block.extent().ok_or_else(|| error!(InvalidArgument, "memory that was opened from an IPC handle, or is the application's own, cannot be exported"))?;
    let inode = block.inode_for_export(&extent).map_err(failed)?;
    let key =
        Key { inode, offset: extent.offset + offset, size: size.next_multiple_of(super::PAGE) };
    let mut exports = EXPORTS.lock();
    if let Some(known) = exports.get_mut(&key).filter(|known| known.ticket.is_open()) {
        known.count += 1;
        return Ok(known.ticket);
    }
    // Before the new descriptor can take the number of one that the client has closed.
    exports.remove(&key);
    let descriptor = hold(&own_path(extent.file.as_raw_fd()), key).map_err(failed)?.into_raw_fd();
    let ticket =
        Ticket { descriptor, content, size, key, origin: (std::process::id(), descriptor) };
    exports.insert(key, Export { ticket, count: 1 });
    Ok(ticket)
}

/// Maps the memory of a descriptor: one that we exported, or any other that can be mapped.
pub fn import(descriptor: RawFd, size: u64, alignment: u64) -> Result<Block> {
    let open = || {
        let (path, position) = (own_path(descriptor), arena_position(descriptor));
        let file = std::fs::metadata(&path)?;
        if !file.is_file() {
            return Err(io::Error::other("it is not memory"));
        }
        let key = Key { inode: file.ino(), offset: position.unwrap_or(0), size };
        let file = hold(&path, key)?;
        // The exporter's lock ends where its block does.
        let last = Extent { file: file.as_fd(), offset: key.offset + size - 1 };
        if position.is_some() && !is_held(&last, 1) {
            return Err(io::Error::other("it has fewer bytes"));
        }
        Block::of_file(file, key.offset, size, alignment, true)
    };
    open().map_err(|why| {
        error!(InvalidArgument, "{size} bytes of descriptor {descriptor} cannot be imported: {why}")
    })
}

/// Closes what this process exported of a block that is going away.
pub(super) fn revoke(extent: &Extent, size: u64) {
    let Ok(inode) = fstat(extent.file).map(|file| file.st_ino) else { return };
    let key = |offset| Key { inode, offset, size: 0 };
    let mut exports = EXPORTS.lock();
    let within: Vec<_> =
        exports.range(key(extent.offset)..key(extent.offset + size)).map(|(key, _)| *key).collect();
    within.iter().for_each(|key| _ = exports.remove(key));
}

/// Whether any other description of the file holds some of these bytes.
pub(super) fn is_held(extent: &Extent, size: u64) -> bool {
    let found = lock(extent.file, libc::F_OFD_GETLK, libc::F_WRLCK, extent.offset, size);
    found.is_ok_and(|lock| c_int::from(lock.l_type) != libc::F_UNLCK)
}

fn own_path(descriptor: RawFd) -> String {
    format!("/proc/self/fd/{descriptor}")
}

/// A descriptor of an arena says by its position which block it stands for.
fn arena_position(descriptor: RawFd) -> Option<u64> {
    let name = std::fs::read_link(own_path(descriptor)).ok()?;
    let is_arena = name.to_str()?.strip_prefix("/memfd:")?.starts_with(arena::FILE_NAME);
    // SAFETY: only asks for the position, and fails if the descriptor is not open.
    is_arena.then(|| unsafe { libc::lseek(descriptor, 0, libc::SEEK_CUR) } as u64)
}

/// Opens a new description of a file, locks the key's bytes, and moves to their start.
fn hold(path: &str, key: Key) -> io::Result<OwnedFd> {
    let file = OwnedFd::from(OpenOptions::new().read(true).write(true).open(path)?);
    lock(file.as_fd(), libc::F_OFD_SETLK, libc::F_RDLCK, key.offset, key.size)?;
    seek(&file, SeekFrom::Start(key.offset))?;
    Ok(file)
}

fn lock(
    file: BorrowedFd,
    command: c_int,
    kind: c_int,
    offset: u64,
    size: u64,
) -> io::Result<libc::flock> {
    let mut lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: offset as i64,
        l_len: size as i64,
        l_pid: 0,
    };
    // SAFETY: both commands take a pointer to this structure.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}
