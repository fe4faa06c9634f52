//! The 64 bytes of an IPC handle.
//!
//! As in Intel's driver, they start with a descriptor, which clients send along and patch back in.
//! Some send only that, and leave the rest zero. Others send the plain bytes, so the rest also says
//! where the exporter has the file open.

use std::os::fd::RawFd;

use zemock_topology::Tile;

use super::allocation::MAX_SIZE;
use crate::error::Result;

const MAGIC: u64 = u64::from_le_bytes(*b"zemock\0\x02");

#[derive(Clone, Copy)]
pub struct IpcHandle {
    pub descriptor: RawFd,
    /// None in a handle that a client has rebuilt round its descriptor.
    pub export: Option<Export>,
}

/// What the exporter says about the memory.
#[derive(Clone, Copy)]
pub struct Export {
    pub content: Content,
    pub size: u64,
    /// In the file. Only a virtual mapping can start after the first byte.
    pub offset: u64,
    pub inode: u64,
    /// The exporter's process id, and its own number for the descriptor.
    pub origin: (u32, RawFd),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    HostMemory,
    DeviceMemory { home: Tile },
    EventPool { flags: u32 },
    Event,
}

impl IpcHandle {
    pub fn of_descriptor(descriptor: RawFd) -> Self {
        Self { descriptor, export: None }
    }

    /// A bare descriptor is taken to be.
    pub fn is_of_device_memory(&self) -> bool {
        self.export.is_none_or(|export| matches!(export.content, Content::DeviceMemory { .. }))
    }

    /// Of the file that it leads to, if it leads to any.
    pub fn inode(&self) -> Option<u64> {
        let of_descriptor = || {
            let descriptor = zemock_os::descriptor::borrow(self.descriptor).ok()?;
            Some(zemock_os::shared_file::status(descriptor).ok()?.inode)
        };
        self.export.map(|export| export.inode).or_else(of_descriptor)
    }

    pub fn to_bytes(self) -> [u8; 64] {
        let mut words = [self.descriptor as u64, 0, 0, 0, 0, 0, 0, 0];
        if let Some(Export { content, size, offset, inode, origin: (pid, number) }) = self.export {
            let content = match content {
                Content::HostMemory => 0,
                Content::DeviceMemory { home } => {
                    1 | (home.card as u64) << 48 | u64::from(home.index) << 32
                }
                Content::EventPool { flags } => 2 | u64::from(flags) << 32,
                Content::Event => 3,
            };
            // Intel's driver has an offset into a pool in the second word, which MPI may read.
            let origin = u64::from(pid) << 32 | number as u64;
            words[1..].copy_from_slice(&[offset, 0, MAGIC, content, size, inode, origin]);
        }
        std::array::from_fn(|index| words[index / 8].to_le_bytes()[index % 8])
    }

    pub fn from_bytes(bytes: [u8; 64]) -> Result<Self> {
        let words = bytes.as_chunks().0;
        let [descriptor, offset, _, magic, content, size, inode, origin] =
            std::array::from_fn(|index| u64::from_le_bytes(words[index]));
        let descriptor = descriptor as RawFd;
        if bytes[8..].iter().all(|&byte| byte == 0) {
            return Ok(Self::of_descriptor(descriptor));
        }
        let content = match content as u32 {
            0 => Some(Content::HostMemory),
            1 => Some(Content::DeviceMemory {
                home: Tile { card: (content >> 48) as usize, index: (content >> 32) as u16 as u32 },
            }),
            2 => Some(Content::EventPool { flags: (content >> 32) as u32 }),
            3 => Some(Content::Event),
            _ => None,
        };
        let is_ours = magic == MAGIC && (1..=MAX_SIZE).contains(&size) && offset <= MAX_SIZE;
        let content = content.filter(|_| is_ours).ok_or_else(|| {
            error!(InvalidArgument, "the bytes are not an IPC handle of zemock's")
        })?;
        let origin = ((origin >> 32) as u32, origin as RawFd);
        Ok(Self { descriptor, export: Some(Export { content, size, offset, inode, origin }) })
    }
}
