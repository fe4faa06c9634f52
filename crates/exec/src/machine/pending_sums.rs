//! Atomic additions whose results nobody reads. They are summed by address in a small direct-mapped
//! table first, so that a histogram takes few atomic operations of the host.

use zemock_ir::by_width;
use zemock_ir::ops::Width;

use crate::host_atomic::HostAtomic;

const SLOTS: usize = 1024;

/// Sums that are yet to be added. They lead into the regions of the context that holds this.
#[derive(Default)]
pub struct PendingSums {
    /// By a few bits of the address.
    slots: Vec<(*mut u8, u64)>,
    used: Vec<u16>,
    width: Option<Width>,
}

impl PendingSums {
    /// Makes room for sums of `T`. The table holds one width at a time.
    #[inline(always)]
    pub fn prepare<T: HostAtomic>(&mut self) {
        if self.width != T::WIDTH {
            self.flush();
            self.slots.resize(SLOTS, (std::ptr::null_mut(), 0));
            self.width = T::WIDTH;
        }
    }

    /// Adds all the sums to memory.
    #[inline(always)]
    pub fn flush(&mut self) {
        if let Some(width) = self.width.take() {
            by_width!(width, T => self.flush_as::<T>());
        }
    }

    #[inline(never)]
    fn flush_as<T: HostAtomic>(&mut self) {
        for slot in self.used.drain(..) {
            let (host, sum) =
                std::mem::replace(&mut self.slots[usize::from(slot)], (std::ptr::null_mut(), 0));
            // SAFETY: the address has been checked, and regions outlive the sums for them.
            unsafe { T::add(host.cast(), T::of(sum)) };
        }
    }

    /// Adds to the sum for an address, and evicts the one that had its slot.
    ///
    /// # Safety
    /// The table is prepared for `T`, and `host` is aligned and stays writable until the next
    /// flush.
    #[inline(always)]
    pub unsafe fn add<T: HostAtomic>(&mut self, host: *mut T, value: T) {
        let index = host.addr() / size_of::<T>() % SLOTS;
        let slot = &mut self.slots[index];
        if slot.0 != host.cast() {
            match std::mem::replace(slot, (host.cast(), 0)) {
                (other, _) if other.is_null() => self.used.push(index as u16),
                // SAFETY: as above.
                (other, sum) => unsafe { T::add(other.cast(), T::of(sum)) },
            }
        }
        slot.1 = slot.1.wrapping_add(value.bits());
    }
}
