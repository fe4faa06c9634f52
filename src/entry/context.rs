//! Contexts and residency.

use super::prelude::*;

impl Api {
    pub fn zeContextCreate(
        driver: &'static Driver,
        desc: Desc<ze_context_desc_t>,
        out: Out<ze_context_handle_t>,
    ) -> Result<()> {
        Self::zeContextCreateEx(driver, desc, 0, Handles::new(), out)
    }

    pub fn zeContextCreateEx(
        driver: &'static Driver,
        _: Desc<ze_context_desc_t>,
        _: u32,
        devices: Handles<&'static Device>,
        out: Out<ze_context_handle_t>,
    ) -> Result<()> {
        out.set(handles::of(&Context::new(driver, &devices)?)?)
    }

    pub fn zeContextDestroy(context: Owned<Context>) -> Result<()> {
        ensure!(
            !context.driver.is_default(&context),
            InvalidArgument,
            "the default context belongs to the driver"
        );
        context.destroy().map(drop)
    }

    pub fn zeContextGetStatus(context: Arc<Context>) -> Result<()> {
        context.status()
    }

    /// Every write is visible to all as soon as its command is over.
    pub fn zeContextSystemBarrier(context: Arc<Context>, device: &'static Device) -> Result<()> {
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        context.admit(device)
    }

    pub fn zeContextMakeMemoryResident(
        context: Arc<Context>,
        device: &'static Device,
        address: Address,
        size: usize,
    ) -> Result<()> {
        context.make_resident(device, address, size as u64)
    }

    pub fn zeContextEvictMemory(
        context: Arc<Context>,
        device: &'static Device,
        address: Address,
        size: usize,
    ) -> Result<()> {
        context.check_hint(device, address, size as u64)
    }
}
