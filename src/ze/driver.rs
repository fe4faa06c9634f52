//! Initialisation and drivers.

use super::extensions;
use crate::ffi::prelude::*;

impl Api {
    pub fn zeInit(flags: ze_init_flags_t) -> Result<()> {
        crate::cl::show_platform_to_onemkl();
        let wants = |flag| flags == 0 || flags & flag != 0;
        let kinds =
            DriverKinds { gpu: wants(ZE_INIT_FLAG_GPU_ONLY), npu: wants(ZE_INIT_FLAG_VPU_ONLY) };
        // A loader repeats the first call's success, whatever a later one asks for.
        start_drivers(kinds)
            .map(drop)
            .or_else(|why| runtime().and_then(Runtime::started_drivers).map(drop).map_err(|_| why))
    }

    pub fn zeInitDrivers(
        count: Out<u32>,
        drivers: OutList<ze_driver_handle_t>,
        desc: Desc<ze_init_driver_type_desc_t>,
    ) -> Result<()> {
        let wants = |flag| desc.flags & flag != 0;
        let kinds = DriverKinds {
            gpu: wants(ZE_INIT_DRIVER_TYPE_FLAG_GPU),
            npu: wants(ZE_INIT_DRIVER_TYPE_FLAG_NPU),
        };
        drivers.fill(count, start_drivers(kinds)?, handles::of_permanent)
    }

    pub fn zeDriverGet(count: Out<u32>, drivers: OutList<ze_driver_handle_t>) -> Result<()> {
        drivers.fill(count, runtime()?.started_drivers()?, handles::of_permanent)
    }

    pub fn zeDriverGetApiVersion(
        driver: &Arc<Driver>,
        version: Out<ze_api_version_t>,
    ) -> Result<()> {
        version.set(driver.spec.api)
    }

    pub fn zeDriverGetProperties(
        driver: &Arc<Driver>,
        out: Properties<ze_driver_properties_t>,
    ) -> Result<()> {
        out.extend(|ddi: &mut ze_driver_ddi_handles_ext_properties_t| {
            ddi.flags = ZE_DRIVER_DDI_HANDLE_EXT_FLAG_DDI_HANDLE_EXT_SUPPORTED;
        });
        out.extend(|free: &mut ze_driver_memory_free_ext_properties_t| {
            free.freePolicies = driver.devices[0].properties.freePolicies;
        });
        out.set(ze_driver_properties_t {
            uuid: ze_driver_uuid_t { id: driver.spec.uuid.0 },
            driverVersion: driver.spec.version,
            ..Default::default()
        })
    }

    /// No terminator is counted or written.
    ///
    /// # Safety
    /// `text` is null, or has the size that the caller gives.
    pub unsafe fn zeIntelGetDriverVersionString(
        driver: &Arc<Driver>,
        text: *mut c_char,
        size: Out<usize>,
    ) -> Result<()> {
        let version = Content::Bytes(driver.spec.version_string.as_bytes());
        // SAFETY: the caller's contract.
        unsafe { write_sized(size, text.cast(), version) }
    }

    pub fn zeDriverGetIpcProperties(
        _: &Arc<Driver>,
        out: Properties<ze_driver_ipc_properties_t>,
    ) -> Result<()> {
        let flags = ZE_IPC_PROPERTY_FLAG_MEMORY | ZE_IPC_PROPERTY_FLAG_EVENT_POOL;
        out.set(ze_driver_ipc_properties_t { flags, ..Default::default() })
    }

    pub fn zeDriverGetExtensionProperties(
        driver: &Arc<Driver>,
        count: Out<u32>,
        list: OutList<ze_driver_extension_properties_t>,
    ) -> Result<()> {
        list.fill(count, extensions::listed_by(driver), |(name, version)| {
            Ok(ze_driver_extension_properties_t { name: c_array(name), version })
        })
    }

    pub fn zeDriverGetExtensionFunctionAddress(
        _: &Arc<Driver>,
        name: &CStr,
        address: Out<*mut c_void>,
    ) -> Result<()> {
        let name = name.to_string_lossy();
        let found = extensions::address_of(&name);
        address.set(found.unwrap_or_default())?;
        found.map(drop).ok_or_else(|| {
            error!(InvalidArgument, "there is no extension function {name}")
                .as_on_a_card()
                .quietly()
        })
    }

    pub fn zeDriverGetLastErrorDescription(
        _: &Arc<Driver>,
        text: Out<*const c_char>,
    ) -> Result<()> {
        text.set(last_error())
    }

    pub fn zeDriverGetDefaultContext(driver: &Arc<Driver>) -> Result<ze_context_handle_t> {
        handles::of(runtime()?.default_context(driver)?)
    }

    pub fn zerGetLastErrorDescription(text: Out<*const c_char>) -> Result<()> {
        text.set(last_error())
    }

    pub fn zerGetDefaultContext() -> Result<ze_context_handle_t> {
        Self::zeDriverGetDefaultContext(first_driver()?)
    }

    pub fn zerTranslateDeviceHandleToIdentifier(device: &Arc<Device>) -> Result<u32> {
        let position =
            first_driver()?.devices.iter().position(|listed| Arc::ptr_eq(listed, device));
        let position = position.ok_or_else(|| {
            error!(
                InvalidArgument,
                "only the devices that zeDeviceGet lists for the first driver have identifiers"
            )
        })?;
        Ok(position as u32)
    }

    pub fn zerTranslateIdentifierToDeviceHandle(identifier: u32) -> Result<ze_device_handle_t> {
        let device = first_driver()?.devices.get(identifier as usize);
        handles::of_permanent(
            device.ok_or_else(|| {
                error!(InvalidArgument, "no device has the identifier {identifier}")
            })?,
        )
    }
}

fn start_drivers(kinds: DriverKinds) -> Result<Vec<&'static Arc<Driver>>> {
    let runtime = state::start()?;
    runtime.sysman.set_legacy_mode(zemock_session::wants_legacy_sysman());
    runtime.start_drivers(kinds)
}

/// The one that the zer calls speak of.
fn first_driver() -> Result<&'static Arc<Driver>> {
    Ok(runtime()?.started_drivers()?[0])
}
