//! How a kernel reaches memory that the application allocated.
//!
//! A kernel's pointers are never used as the host's. Each is looked up to find a [`Region`], which
//! bounds the access and says where its bytes are.

use std::any::Any;
use std::sync::Arc;

use zemock_ir::Address;

use crate::Fault;

/// The addresses that a launch may touch.
pub trait Memory: Send + Sync {
    /// The region that holds `address`. This may take a lock, so tasks keep what they find.
    fn region(&self, address: Address) -> Option<Region>;

    /// Whether a compiled kernel goes on after this access of up to 128 bytes, which no region
    /// allows. If so, a read gives zeros and a write is lost.
    fn tolerates(&self, _fault: &Fault) -> bool {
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
    has_atomics: bool,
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
        Self { start, size, host, writable, has_atomics: true, _owner: owner }
    }

    /// Without atomics, one that reads and writes is a fault. Atomic loads and stores still work.
    pub fn with_atomics(self, has_atomics: bool) -> Self {
        Self { has_atomics, ..self }
    }

    pub fn has_atomics(&self) -> bool {
        self.has_atomics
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

    /// Copies bytes to an offset in the region. Returns whether it is writable and has room.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> bool {
        let host = self.host(Address(self.start.0.wrapping_add(offset)), bytes.len() as u64);
        let Some(host) = host.filter(|_| self.writable) else { return false };
        // SAFETY: the region holds these bytes, and they may be written.
        unsafe { host.copy_from(bytes.as_ptr(), bytes.len()) };
        true
    }

    /// Where `size` bytes at `address` are on the host, if the region holds them all.
    #[inline]
    pub fn host(&self, address: Address, size: u64) -> Option<*mut u8> {
        let offset = address.0.wrapping_sub(self.start.0);
        (offset <= self.size && size <= self.size - offset)
            .then(|| self.host.wrapping_add(offset as usize))
    }
}
