//! The extensions that a driver lists, and the functions that are found by name.

use crate::ffi::prelude::*;

/// As in Intel's driver, the first device decides.
pub fn listed_by(driver: &Driver) -> Vec<(&'static str, u32)> {
    let first = &driver.devices[0];
    let on_its_card = driver.devices.iter().filter(|it| it.card.index == first.card.index);
    let tiles: usize = on_its_card.map(|device| device.spec.tiles.len()).sum();
    let is_listed = |&(name, _): &(&str, u32)| {
        first.has_extension(name) && (name != ZE_SYNCHRONIZED_DISPATCH_EXP_NAME || tiles > 1)
    };
    EXTENSIONS.iter().copied().filter(is_listed).collect()
}

/// Being found tells a client that the function works.
pub fn address_of(name: &str) -> Option<*mut c_void> {
    macro_rules! among {
        ($($function:ident),*) => {
            match name {
                "zemock_api" => Some((&raw const crate::zemock_h::API).cast_mut().cast()),
                $(stringify!($function) => Some(exports::$function as _),)*
                _ => intel_function(name),
            }
        };
    }
    // These are in the specification too. Intel's driver serves them for the sake of old loaders.
    among!(
        zeCommandListAppendHostFunction,
        zeCommandListGetContextHandle,
        zeCommandListGetDeviceHandle,
        zeCommandListGetFlags,
        zeCommandListGetOrdinal,
        zeCommandListImmediateGetFlags,
        zeCommandListImmediateGetIndex,
        zeCommandListImmediateGetMode,
        zeCommandListImmediateGetPriority,
        zeCommandListIsImmediate,
        zeCommandListIsMutableExp,
        zeCommandQueueGetFlags,
        zeCommandQueueGetIndex,
        zeCommandQueueGetMode,
        zeCommandQueueGetOrdinal,
        zeCommandQueueGetPriority,
        zeExecutableGraphGetSourceGraphExt,
        zeGraphGetPrimaryCommandListExt,
        zeEventGetCounterBasedFlags,
        zeImageGetDeviceOffsetExp,
        zeMemGetPitchFor2dImage
    )
}

macro_rules! by_name {
    ($(fn $name:ident($($parameters:tt)*) -> $outcome:ty;)*) => {
        export! { $(fn $name($($parameters)*) -> $outcome;)* }

        fn intel_function(name: &str) -> Option<*mut c_void> {
            match name {
                $(stringify!($name) => Some($name as _),)*
                _ => None,
            }
        }
    };
}
for_each_intel_function!(by_name);
