//! Finds the tiles behind a handle of any type, so that a fault rule can name a card or a tile.

use std::sync::Arc;

use zemock_runtime::module::{Kernel, Module};
use zemock_runtime::sysman::*;
use zemock_runtime::*;

use super::slots::Slot;

/// The tiles that a handle's object is on, if it is on any.
pub fn tiles_of(address: usize) -> Option<Tiles> {
    let slot = Slot::at(address)?;
    let held = slot.contents.lock().object.clone();
    let permanent = slot.permanent.get();
    macro_rules! among {
        ($($type:ty: $tiles:expr,)*) => { None$(.or_else(|| {
            let permanent = || Some(&**permanent?.downcast_ref::<Arc<$type>>()?);
            held.as_ref().and_then(|it| it.downcast_ref::<$type>()).or_else(permanent).map($tiles)
        }))* };
    }
    among! {
        Device: Device::tiles,
        ManagedCard: |card| card.tiles(),
        Queue: |queue| queue.device().tiles(),
        List: |list| list.device().tiles(),
        Fence: |fence| fence.queue.device().tiles(),
        Event: |event| event.device().tiles(),
        Module: |module| module.device.tiles(),
        Kernel: |kernel| kernel.module.device.tiles(),
        MemoryModule: Part::tiles,
        EngineGroup: Part::tiles,
        PowerDomain: Part::tiles,
        FrequencyDomain: Part::tiles,
        TemperatureSensor: Part::tiles,
        FabricPort: Part::tiles,
        ErrorSet: Part::tiles,
    }
}
