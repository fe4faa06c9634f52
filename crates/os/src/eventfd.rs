//! An eventfd whose count is looked at, and never taken.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use crate::{CheckedFd, descriptor};

pub struct EventFd(CheckedFd);

impl EventFd {
    pub const MAX_COUNT: u64 = u64::MAX - 1;

    /// Takes over a descriptor that the application gives away. Any other kind of file is left open.
    pub fn take(given: RawFd) -> io::Result<Self> {
        let own = Self(CheckedFd::new(descriptor::borrow(given)?.try_clone_to_owned()?)?);
        own.count()?;
        // SAFETY: it is open, and the application is done with it.
        drop(unsafe { OwnedFd::from_raw_fd(given) });
        Ok(own)
    }

    /// A read would also reset it.
    pub fn count(&self) -> io::Result<u64> {
        let path = format!("/proc/thread-self/fdinfo/{}", self.0.get()?.as_raw_fd());
        let text = std::fs::read_to_string(path)?;
        let digits = text.lines().find_map(|line| line.strip_prefix("eventfd-count:"));
        let count = digits.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
        count.ok_or_else(|| io::Error::other("it is not an eventfd"))
    }

    pub fn add(&self, amount: u64) -> io::Result<()> {
        self.0.file()?.write_all(&amount.to_ne_bytes())
    }
}
