//! A range of addresses of a surface, and where its bytes are on the host.

use zemock_exec::Region;

/// Some addresses, and the host's bytes behind them. It is valid until the next is looked up.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: u64,
    pub size: u64,
    pub host: *mut u8,
    pub owner: Owner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// The region with this index. `base` is the pointer that address zero of the surface stands for.
    Application {
        region: u32,
        base: u64,
    },
    Group,
    /// The thread's own memory, or a buffer of the driver.
    Driver,
}

impl Mapping {
    pub fn of(bytes: &mut [u8], start: u64, owner: Owner) -> Self {
        Self { start, size: bytes.len() as u64, host: bytes.as_mut_ptr(), owner }
    }

    pub fn of_region(region: &Region, start: u64, owner: Owner) -> Option<Self> {
        Some(Self { start, size: region.size(), host: region.host(region.start(), 0)?, owner })
    }

    /// The number of offsets at which so many bytes fit.
    #[inline(always)]
    pub fn limit(&self, size: u64) -> u64 {
        self.size.saturating_sub(size.saturating_sub(1))
    }

    /// Where some bytes are on the host, if it has them all.
    #[inline(always)]
    pub fn host(&self, address: u64, size: usize) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.start);
        (offset < self.limit(size as u64)).then(|| self.host.wrapping_add(offset as usize))
    }
}
