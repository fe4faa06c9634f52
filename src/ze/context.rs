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
        desc: Desc<ze_context_desc_t>,
        _: u32,
        devices: Handles<&Arc<Device>>,
        out: Out<ze_context_handle_t>,
    ) -> Result<()> {
        // The power that is drawn does not depend on it.
        if let Some(ze_context_power_saving_hint_exp_desc_t { hint, .. }) = desc.chain.find() {
            let limit = ZE_POWER_SAVING_HINT_TYPE_MAX.0;
            card_rule!(
                hint <= limit,
                InvalidEnumeration,
                "the power saving hint {hint} is above {limit}"
            );
        }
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
        let is_offered = device.properties.systemBarrier;
        card_rule!(is_offered, UnsupportedFeature, "the device has no system barrier");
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
        context.evict(device, address, size as u64)
    }
}
