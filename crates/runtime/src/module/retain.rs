//! The one copy that is kept of a module's bytes, which the application may free once it is created.

use memmap2::{Advice, MmapMut};
use zemock_spirv::Bytes;

use crate::error::Result;

const HUGE_PAGE: usize = 2 << 20;

pub fn copy(bytes: &[u8]) -> Result<Bytes> {
    copy_aligned(bytes, 0)
}

/// A copy in which the byte at `offset` starts a word, so that SPIR-V there is read in place.
pub fn copy_aligned(bytes: &[u8], offset: usize) -> Result<Bytes> {
    let padding = offset.next_multiple_of(size_of::<u32>()) - offset;
    let end = padding + bytes.len();
    if end < HUGE_PAGE {
        return Ok(Bytes::from([&[0; 3][..padding], bytes].concat()).slice(padding..));
    }
    let mut memory = MmapMut::map_anon(end.next_multiple_of(HUGE_PAGE)).map_err(|why| {
        error!(OutOfHostMemory, "no memory for a module of {} bytes: {why}", bytes.len())
    })?;
    // Faults on small pages would take longer than all the rest of creating the module. A host
    // without huge pages refuses the advice, and is only slower.
    let _ = memory.advise(Advice::HugePage);
    memory[padding..end].copy_from_slice(bytes);
    Ok(Bytes::from_owner(memory).slice(padding..end))
}
