//! The storage behind handles. A handle is the address of a slot, and slots are never freed: a
//! loader may read a stale handle's header, and we can say what the handle used to be.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::tables::Header;
use crate::driver::Context;
use crate::error::Result;

/// A destroyed handle is known to be stale until this many more have been destroyed.
const QUARANTINE: usize = 1 << 16;
const FIRST_CHUNK: usize = 256;
/// Each is twice the size of the one before, which makes 16.7 million slots.
const CHUNK_COUNT: usize = 16;

pub type Shared = Arc<dyn Any + Send + Sync>;

#[repr(C)]
#[derive(Default)]
pub struct Slot {
    header: Header,
    /// An object that lives as long as the process, and so needs no lock.
    pub fixed: OnceCell<&'static (dyn Any + Send + Sync)>,
    pub tenant: Mutex<Tenant>,
}

#[derive(Default)]
pub struct Tenant {
    /// What the slot holds or last held. Empty if it was never used.
    pub noun: &'static str,
    pub object: Option<Shared>,
}

struct Supply {
    fresh: &'static [Slot],
    retired: VecDeque<&'static Slot>,
}

static CHUNKS: [OnceCell<Box<[Slot]>>; CHUNK_COUNT] = [const { OnceCell::new() }; CHUNK_COUNT];
static SUPPLY: Mutex<Supply> = Mutex::new(Supply { fresh: &[], retired: VecDeque::new() });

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

    pub fn vacant() -> Result<&'static Self> {
        let mut supply = SUPPLY.lock();
        if supply.retired.len() > QUARANTINE
            && let Some(slot) = supply.retired.pop_front()
        {
            return Ok(slot);
        }
        if supply.fresh.is_empty() {
            let next = CHUNKS.iter().position(|chunk| chunk.get().is_none());
            let next = next.ok_or_else(|| {
                error!(
                    OutOfHostMemory,
                    "the limit of {} live handles is reached",
                    (FIRST_CHUNK << CHUNK_COUNT) - FIRST_CHUNK
                )
            })?;
            supply.fresh = CHUNKS[next]
                .get_or_init(|| (0..FIRST_CHUNK << next).map(|_| Self::default()).collect());
        }
        let slot = &supply.fresh[0];
        supply.fresh = &supply.fresh[1..];
        Ok(slot)
    }

    /// Empties the slot, unless another thread just did.
    pub fn retire(&'static self) -> Option<Shared> {
        let object = self.tenant.lock().object.take()?;
        SUPPLY.lock().retired.push_back(self);
        Some(object)
    }
}

/// How many handles of each kind the application has yet to destroy.
pub fn census() -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    for slot in CHUNKS.iter().map_while(OnceCell::get).flatten() {
        // The process is ending, and other threads may never let go.
        let Some(tenant) = slot.tenant.try_lock() else { continue };
        let is_the_drivers = |object: &Shared| {
            object.downcast_ref().is_some_and(|it: &Context| it.driver.is_default(it))
        };
        if tenant.object.as_ref().is_some_and(|object| !is_the_drivers(object)) {
            *counts.entry(tenant.noun).or_default() += 1;
        }
    }
    counts
}
