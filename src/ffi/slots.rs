//! The storage behind handles. A handle is the address of a slot, and slots are never freed: a
//! loader may read a stale handle's header, and we can say what the handle used to be.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::header::Header;
use zemock_runtime::Context;
use zemock_runtime::Result;

/// A destroyed handle is known to be stale until this many more have been destroyed.
const QUARANTINE: usize = 1 << 16;
const FIRST_CHUNK: usize = 256;
/// Each is twice the size of the one before, which makes 16.7 million slots.
const CHUNK_COUNT: usize = 16;

pub type Shared = Arc<dyn Any + Send + Sync>;

#[repr(C)]
pub struct Slot {
    header: Header,
    /// The `Arc` of an object that lives as long as the process, and so needs no lock.
    pub permanent: OnceCell<Box<dyn Any + Send + Sync>>,
    pub contents: Mutex<Contents>,
}

#[derive(Default)]
pub struct Contents {
    /// What the slot holds or last held. Empty if it was never used.
    pub noun: &'static str,
    pub object: Option<Shared>,
}

struct FreeSlots {
    fresh: &'static [Slot],
    retired: VecDeque<&'static Slot>,
}

static CHUNKS: [OnceCell<Box<[Slot]>>; CHUNK_COUNT] = [const { OnceCell::new() }; CHUNK_COUNT];
static FREE: Mutex<FreeSlots> = Mutex::new(FreeSlots { fresh: &[], retired: VecDeque::new() });

impl Slot {
    /// The slot at `address`, found without touching that address.
    #[inline]
    pub fn at(address: usize) -> Option<&'static Self> {
        CHUNKS.iter().map_while(OnceCell::get).find_map(|chunk| {
            let offset = address.wrapping_sub(chunk.as_ptr().addr());
            chunk.get(offset / size_of::<Self>()).filter(|slot| slot.address() == address)
        })
    }

    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    fn new(header: Header) -> Self {
        Self { header, permanent: OnceCell::new(), contents: Mutex::default() }
    }

    /// `header` is the same in every call.
    pub fn vacant(header: Header) -> Result<&'static Self> {
        let mut free = FREE.lock();
        if free.retired.len() > QUARANTINE
            && let Some(slot) = free.retired.pop_front()
        {
            return Ok(slot);
        }
        if free.fresh.is_empty() {
            let next = CHUNKS.iter().position(|chunk| chunk.get().is_none());
            let next = next.ok_or_else(|| {
                error!(
                    OutOfHostMemory,
                    "the limit of {} live handles is reached",
                    (FIRST_CHUNK << CHUNK_COUNT) - FIRST_CHUNK
                )
            })?;
            free.fresh = CHUNKS[next]
                .get_or_init(|| (0..FIRST_CHUNK << next).map(|_| Self::new(header)).collect());
        }
        let slot = &free.fresh[0];
        free.fresh = &free.fresh[1..];
        Ok(slot)
    }

    /// Empties the slot, unless another thread just did.
    pub fn retire(&'static self) -> Option<Shared> {
        let object = self.contents.lock().object.take()?;
        FREE.lock().retired.push_back(self);
        Some(object)
    }
}

/// How many handles of each kind the application has yet to destroy.
pub fn count_live() -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    for slot in CHUNKS.iter().map_while(OnceCell::get).flatten() {
        // The process is ending, and other threads may never let go.
        let Some(contents) = slot.contents.try_lock() else { continue };
        let is_the_drivers =
            |object: &Shared| object.downcast_ref().is_some_and(|it: &Context| it.is_default);
        if contents.object.as_ref().is_some_and(|object| !is_the_drivers(object)) {
            *counts.entry(contents.noun).or_default() += 1;
        }
    }
    counts
}
