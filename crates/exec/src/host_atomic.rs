//! Atomic operations of the host on raw pointers, for each width. All are sequentially consistent.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

use zemock_ir::ops::Bits;

pub trait HostAtomic: Bits + Eq {
    /// Replaces the value atomically, and returns the old one. It writes only to change it.
    ///
    /// # Safety
    /// The pointer is aligned, and may be read and written.
    unsafe fn update(place: *mut Self, next: impl Fn(Self) -> Self) -> Self;

    /// # Safety
    /// As for [`Self::update`].
    unsafe fn add(place: *mut Self, value: Self);
}

macro_rules! host_atomics {
    ($($type:ty => $atomic:ty),*) => {$(
        impl HostAtomic for $type {
            #[inline(always)]
            unsafe fn update(place: *mut Self, next: impl Fn(Self) -> Self) -> Self {
                // SAFETY: the caller has checked the range and the alignment.
                let atomic = unsafe { <$atomic>::from_ptr(place) };
                let change = |old| Some(next(old)).filter(|&new| new != old);
                atomic.fetch_update(SeqCst, SeqCst, change).unwrap_or_else(|old| old)
            }

            #[inline(always)]
            unsafe fn add(place: *mut Self, value: Self) {
                // SAFETY: as above.
                unsafe { <$atomic>::from_ptr(place) }.fetch_add(value, SeqCst);
            }
        }
    )*};
}

host_atomics!(u8 => AtomicU8, u16 => AtomicU16, u32 => AtomicU32, u64 => AtomicU64);
