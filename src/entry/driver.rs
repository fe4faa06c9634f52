//! Initialisation and drivers.

use super::extensions;
use super::prelude::*;

impl Api {
    pub fn zeInit(flags: ze_init_flags_t) -> Result<()> {
        let wants = |flag| flags == 0 || flags & flag != 0;
        let kinds = Kinds { gpu: wants(ZE_INIT_FLAG_GPU_ONLY), npu: wants(ZE_INIT_FLAG_VPU_ONLY) };
        let node = Node::start()?;
        // A loader repeats the first call's success, whatever a later one asks for.
        node.init(kinds).or_else(|why| node.started_drivers().map_err(|_| why)).map(drop)
    }

    pub fn zeInitDrivers(
        count: Out<u32>,
        drivers: OutList<ze_driver_handle_t>,
        desc: Desc<ze_init_driver_type_desc_t>,
    ) -> Result<()> {
        let wants = |flag| desc.flags & flag != 0;
        let kinds = Kinds {
            gpu: wants(ZE_INIT_DRIVER_TYPE_FLAG_GPU),
            npu: wants(ZE_INIT_DRIVER_TYPE_FLAG_NPU),
        };
        drivers.fill(count, Node::start()?.init(kinds)?, handles::of_fixed)
    }

    pub fn zeDriverGet(count: Out<u32>, drivers: OutList<ze_driver_handle_t>) -> Result<()> {
        drivers.fill(count, Node::get()?.started_drivers()?, handles::of_fixed)
    }

    pub fn zeDriverGetApiVersion(
        driver: &'static Driver,
        version: Out<ze_api_version_t>,
    ) -> Result<()> {
        version.set(driver.facts.api)
    }

    pub fn zeDriverGetProperties(
        driver: &'static Driver,
        out: Properties<ze_driver_properties_t>,
    ) -> Result<()> {
        out.extend(|ddi: &mut ze_driver_ddi_handles_ext_properties_t| {
            ddi.flags = ZE_DRIVER_DDI_HANDLE_EXT_FLAG_DDI_HANDLE_EXT_SUPPORTED;
        });
        out.extend(|free: &mut ze_driver_memory_free_ext_properties_t| {
            free.freePolicies = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE
                | ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE;
        });
        out.set(ze_driver_properties_t {
            uuid: ze_driver_uuid_t { id: driver.facts.uuid.0 },
            driverVersion: driver.facts.version,
            ..Default::default()
        })
    }

    pub fn zeDriverGetIpcProperties(
        _: &'static Driver,
        out: Properties<ze_driver_ipc_properties_t>,
    ) -> Result<()> {
        let flags = ZE_IPC_PROPERTY_FLAG_MEMORY | ZE_IPC_PROPERTY_FLAG_EVENT_POOL;
        out.set(ze_driver_ipc_properties_t { flags, ..Default::default() })
    }

    pub fn zeDriverGetExtensionProperties(
        driver: &'static Driver,
        count: Out<u32>,
        list: OutList<ze_driver_extension_properties_t>,
    ) -> Result<()> {
        let has_images = driver.devices()?.iter().any(|device| device.has_images());
        let images = if has_images { extensions::IMAGES } else { &[] };
        list.fill(count, [extensions::CORE, images].concat(), |(name, version)| {
            Ok(ze_driver_extension_properties_t { name: c_array(name), version })
        })
    }

    pub fn zeDriverGetExtensionFunctionAddress(
        _: &'static Driver,
        name: &CStr,
        address: Out<*mut c_void>,
    ) -> Result<()> {
        let name = name.to_string_lossy();
        let found = extensions::address_of(&name);
        address.set(found.unwrap_or_default())?;
        found.map(drop).ok_or_else(|| {
            error!(InvalidArgument, "there is no extension function {name}").quietly()
        })
    }

    pub fn zeDriverGetLastErrorDescription(
        _: &'static Driver,
        text: Out<*const c_char>,
    ) -> Result<()> {
        text.set(last_error())
    }

    pub fn zeDriverGetDefaultContext(driver: &'static Driver) -> Result<ze_context_handle_t> {
        handles::of(driver.default_context()?)
    }

    pub fn zerGetLastErrorDescription(text: Out<*const c_char>) -> Result<()> {
        text.set(last_error())
    }

    pub fn zerGetDefaultContext() -> Result<ze_context_handle_t> {
        Self::zeDriverGetDefaultContext(first_driver()?)
    }

    pub fn zerTranslateDeviceHandleToIdentifier(device: &'static Device) -> Result<u32> {
        let position =
            first_driver()?.devices()?.iter().position(|listed| std::ptr::eq(*listed, device));
        let position = position.ok_or_else(|| {
            error!(
                InvalidArgument,
                "only the devices that zeDeviceGet lists for the first driver have identifiers"
            )
        })?;
        Ok(position as u32)
    }

    pub fn zerTranslateIdentifierToDeviceHandle(identifier: u32) -> Result<ze_device_handle_t> {
        let device = first_driver()?.devices()?.get(identifier as usize).copied();
        handles::of_fixed(
            device.ok_or_else(|| {
                error!(InvalidArgument, "no device has the identifier {identifier}")
            })?,
        )
    }
}

/// The one that the zer calls speak of.
fn first_driver() -> Result<&'static Driver> {
    Ok(Node::get()?.started_drivers()?[0])
}
