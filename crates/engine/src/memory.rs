//! How a kernel reaches memory that the application allocated.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::Fault;

/// A pointer as the application and its kernels see it. Only a [`Region`] says where it leads.
///
/// Allocations have their top 17 bits all clear or all set. The engine keeps the other patterns
/// for its local and private memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The addresses that a launch may touch.
pub trait Memory: Send + Sync {
    /// The region that holds `address`. This may take a lock, so tasks keep what they find.
    fn region(&self, address: Address) -> Option<Region>;

    /// Whether a SPIR-V kernel goes on after this access of up to 128 bytes, which no region
    /// allows. If so, a read gives zeros and a write is lost.
    fn forgives(&self, _stray: &Fault) -> bool {
        false
    }
}

/// A run of addresses and the host bytes behind it, which stay mapped while this value lives.
#[derive(Clone)]
pub struct Region {
    start: Address,
    size: u64,
    host: *mut u8,
    writable: bool,
    _owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: the bytes are only ever reached through raw pointers, and `_owner` keeps them mapped.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    /// # Safety
    /// `size` bytes at `host` stay readable, and writable if so marked, while `owner` lives.
    pub unsafe fn new(
        start: Address,
        size: u64,
        host: *mut u8,
        writable: bool,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        Self { start, size, host, writable, _owner: owner }
    }

    pub fn start(&self) -> Address {
        self.start
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Where `size` bytes at `address` are on the host, if the region holds them all.
    #[inline]
    pub fn host(&self, address: Address, size: u64) -> Option<*mut u8> {
        let offset = address.0.wrapping_sub(self.start.0);
        (offset <= self.size && size <= self.size - offset)
            .then(|| self.host.wrapping_add(offset as usize))
    }
}
