//! Memory that holds code. It is never writable and executable at once.

use std::ptr::NonNull;

pub struct Pages {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: the pages belong to this value, and do not change.
unsafe impl Send for Pages {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pages {}

impl Pages {
    /// None where the system forbids code that is made at run time, or has no room.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let (size, flags) = (bytes.len(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let writable = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the mapping is new, and has room for the bytes.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), size, writable, flags, -1, 0);
            let pages = Self {
                start: NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?,
                size,
            };
            pages.start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), size);
            (libc::mprotect(start, size, libc::PROT_READ | libc::PROT_EXEC) == 0).then_some(pages)
        }
    }

    pub fn at(&self, offset: usize) -> *const u8 {
        self.start.as_ptr().wrapping_add(offset)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and a task that runs it would have kept it alive.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.size) };
    }
}
