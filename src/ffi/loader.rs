//! What clients ask of the loader itself, when we stand in for it.

use crate::ffi::exports::export_unmangled;
use crate::ffi::prelude::*;

/// The loader release whose API level we have. Clients choose their init calls by this number.
const VERSION: zel_version_t = zel_version_t { major: 1, minor: 32, patch: 0 };

type TeardownNotice = Option<extern "C" fn(index: u32)>;

for_each_loader_export!(export_unmangled);

/// Defines bodies that ignore their arguments, and always give the same answer.
macro_rules! answers {
    ($($($name:ident $arguments:tt),+ -> $ty:ty = $answer:expr;)*) => {
        impl Api {
            $($(answers!(@one $name $arguments $ty, $answer);)+)*
        }
    };
    (@one $name:ident () $ty:ty, $answer:expr) => {
        fn $name() -> Result<$ty> { $answer }
    };
    // What these take differs between loaders, and matters only to a real one.
    (@one $name:ident (..) $ty:ty, $answer:expr) => {
        fn $name(_: usize, _: usize, _: usize, _: usize, _: usize, _: usize) -> Result<$ty> { $answer }
    };
}

answers! {
    // There is no driver to find and no layer to load. An error from any of these hides our
    // devices, and old callers pass garbage in the later arguments of the check.
    zeLoaderInit(), zelLoaderDriverCheck(..), zelLoaderTracingLayerInit(..), zelLoaderZerTracingLayerInit(..) -> () = Ok(());
    zelLoaderGetContext() -> usize = Ok(0);
    zelLoaderTracingLayerRegisterExtensionCallback(..) -> () =
        Err(error!(UnsupportedFeature, "functions that are found by name cannot be traced"));
    // We are never torn down, so that destructors can call us in any order.
    zelSetDriverTeardown(), zelSetDelayLoaderContextTeardown(), zelLoaderContextTeardown() -> () = Ok(());
    zelCheckIsLoaderInTearDown() -> bool = Ok(false);
}

impl Api {
    fn zelGetLoaderVersion(out: Out<zel_component_version_t>) -> Result<()> {
        out.set(zel_component_version_t {
            component_name: c_array("loader"),
            spec_version: ZE_API_VERSION_CURRENT,
            component_lib_version: VERSION,
        })
    }

    fn zelLoaderGetVersion(out: Out<zel_component_version_t>) -> Result<()> {
        Self::zelGetLoaderVersion(out)
    }

    fn zelLoaderGetVersions(
        count: Out<usize>,
        first: Option<Out<zel_component_version_t>>,
    ) -> Result<()> {
        first.filter(|_| count.get() > 0).map_or(Ok(()), Self::zelGetLoaderVersion)?;
        count.set(1)
    }

    fn zelLoaderGetVersionsInternal(
        count: Out<usize>,
        first: Option<Out<zel_component_version_t>>,
    ) -> Result<()> {
        Self::zelLoaderGetVersions(count, first)
    }

    /// No handle is wrapped.
    fn zelLoaderTranslateHandle(_kind: u32, handle: usize, out: Out<usize>) -> Result<()> {
        out.set(handle)
    }

    fn zelLoaderTranslateHandleInternal(kind: u32, handle: usize, out: Out<usize>) -> Result<()> {
        Self::zelLoaderTranslateHandle(kind, handle, out)
    }

    /// With no teardown, the callback is never due. Clients call the notice without checking it.
    fn zelRegisterTeardownCallback(
        _callback: usize,
        notice: Out<TeardownNotice>,
        index: Out<u32>,
    ) -> Result<()> {
        extern "C" fn forget(_index: u32) {}
        notice.set(Some(forget))?;
        index.set(0)
    }
}
