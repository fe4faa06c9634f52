//! Contexts and residency.

use crate::ffi::prelude::*;

impl Api {
    pub fn zeContextCreate(
        driver: &Arc<Driver>,
        desc: Desc<ze_context_desc_t>,
        out: Out<ze_context_handle_t>,
    ) -> Result<()> {
        Self::zeContextCreateEx(driver, desc, 0, Handles::new(), out)
    }

    pub fn zeContextCreateEx(
        driver: &Arc<Driver>,
        _: Desc<ze_context_desc_t>,
        _: u32,
        devices: Handles<&Arc<Device>>,
        out: Out<ze_context_handle_t>,
    ) -> Result<()> {
        out.set(handles::of(
            &runtime()?.create_context(driver, devices.into_iter().cloned().collect())?,
        )?)
    }

    pub fn zeContextDestroy(context: Owned<Context>) -> Result<()> {
        ensure!(!context.is_default, InvalidArgument, "the default context belongs to the driver");
        context.destroy().map(drop)
    }

    pub fn zeContextGetStatus(context: Arc<Context>) -> Result<()> {
        context.status()
    }

    /// Every write is visible to all as soon as its command is over.
    pub fn zeContextSystemBarrier(context: Arc<Context>, device: &Arc<Device>) -> Result<()> {
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        context.ensure_usable(device)
    }

    pub fn zeContextMakeMemoryResident(
        context: Arc<Context>,
        device: &Arc<Device>,
        address: Address,
        size: usize,
    ) -> Result<()> {
        context.make_resident(device, address, size as u64)
    }

    pub fn zeContextEvictMemory(
        context: Arc<Context>,
        device: &Arc<Device>,
        address: Address,
        size: usize,
    ) -> Result<()> {
        context.check_hint(device, address, size as u64)
    }
}
