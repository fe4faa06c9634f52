//! External semaphores. A card's are objects of its kernel driver, and here an eventfd stands in.

use std::io;
use std::os::fd::RawFd;

use parking_lot::Mutex;
use zemock_os::eventfd::EventFd;

use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SemaphoreKind {
    /// It is signalled while its count is not zero. A wait leaves it so, as on a card.
    Binary,
    /// Its count is its value.
    Timeline,
}

pub struct Semaphore {
    kind: SemaphoreKind,
    /// A signal reads the count and then adds to it.
    file: Mutex<EventFd>,
}

impl Semaphore {
    /// Closes the descriptor if it succeeds, as Intel's driver does.
    pub fn import(descriptor: RawFd, kind: SemaphoreKind) -> Result<Self> {
        let file = EventFd::take(descriptor).map_err(|why| {
            error!(UnsupportedFeature, "descriptor {descriptor} is no semaphore: {why}")
                .as_on_a_card()
        })?;
        Ok(Self { kind, file: file.into() })
    }

    pub(crate) fn has_reached(&self, value: u64) -> io::Result<bool> {
        Ok(self.file.lock().count()? >= self.count_for(value))
    }

    pub(crate) fn signal(&self, value: u64) -> io::Result<()> {
        let file = self.file.lock();
        file.add(self.count_for(value).saturating_sub(file.count()?))
    }

    fn count_for(&self, value: u64) -> u64 {
        match self.kind {
            SemaphoreKind::Binary => 1,
            SemaphoreKind::Timeline => value.min(EventFd::MAX_COUNT),
        }
    }
}
