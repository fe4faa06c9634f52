//! Eight bytes in the application's address space, through which it and its commands synchronise.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use zemock_exec::Address;

use crate::error::Result;
use crate::memory::{Allocation, MemoryManager, Span};

pub struct Word(Span);

impl Word {
    pub const SIZE: u64 = 8;

    pub fn readable(memory: &MemoryManager, address: Address) -> Result<Self> {
        Self::aligned(memory.span(address, Self::SIZE, "word")?)
    }

    pub fn writable(memory: &MemoryManager, address: Address) -> Result<Self> {
        Self::aligned(memory.destination(address, Self::SIZE)?)
    }

    /// A card ignores the low bits of such an address, and so uses other bytes.
    fn aligned(span: Span) -> Result<Self> {
        ensure!(
            span.address.0.is_multiple_of(Self::SIZE),
            InvalidArgument,
            "the word at {} is not aligned to {} bytes",
            span.address,
            Self::SIZE
        );
        Ok(Self(span))
    }

    pub fn span(&self) -> &Span {
        &self.0
    }

    pub fn allocations(&self) -> Vec<&Arc<Allocation>> {
        self.0.allocations().collect()
    }

    pub fn atomic(&self) -> &AtomicU64 {
        // SAFETY: the bytes are checked and aligned, so they are within one page.
        unsafe { AtomicU64::from_ptr(self.0.host_start().cast()) }
    }
}
