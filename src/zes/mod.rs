//! Sysman: finding a card. Each kind of part has a file of its own.

mod card;
mod engine;
mod fabric;
mod frequency;
mod health;
mod memory;
mod pci;
mod power;
mod temperature;

use zemock_topology::Uuid;

use crate::ffi::prelude::*;

/// A sysman device handle, or a core one that the application has cast.
pub struct SysmanDevice(pub &'static Arc<ManagedCard>);

impl SysmanDevice {
    fn find(raw: ze_device_handle_t, name: &str) -> Result<Self> {
        let card = match handles::permanent::<Device>(raw, name) {
            Ok(device) => runtime()?.sysman.card_of(device),
            Err(_) => handles::permanent(raw, name),
        };
        card.map(Self)
    }
}

impl Decode<ze_device_handle_t> for SysmanDevice {
    unsafe fn decode(raw: ze_device_handle_t, parameter: Parameter) -> Result<Self> {
        Self::find(raw, parameter.name)
    }
}

impl Api {
    pub fn zesInit(flags: zes_init_flags_t) -> Result<()> {
        // Intel's driver reads them as the flags of `zeInit`.
        card_rule!(
            flags == 0 || flags & ZE_INIT_FLAG_GPU_ONLY != 0,
            Uninitialized,
            "{flags:#x} has unknown flags"
        );
        state::start()?.sysman.start()
    }

    pub fn zesDriverGet(count: Out<u32>, drivers: OutList<zes_driver_handle_t>) -> Result<()> {
        let sysman = &runtime()?.sysman;
        sysman.ensure_started()?;
        drivers.fill(count, [sysman], handles::of_permanent)
    }

    pub fn zesDriverGetExtensionProperties(
        _: &Arc<Sysman>,
        count: Out<u32>,
        extensions: OutList<zes_driver_extension_properties_t>,
    ) -> Result<()> {
        let names = [
            ZES_DEVICE_ECC_DEFAULT_PROPERTIES_EXT_NAME,
            ZES_POWER_LIMITS_EXT_NAME,
            ZES_ENGINE_ACTIVITY_EXT_NAME,
            ZES_RAS_GET_STATE_EXP_NAME,
            ZES_SYSMAN_DEVICE_MAPPING_EXP_NAME,
        ];
        extensions.fill(count, names, |name| {
            Ok(zes_driver_extension_properties_t {
                name: c_array(name),
                version: make_version(1, 0),
            })
        })
    }

    pub fn zesDeviceGet(
        _: &Arc<Sysman>,
        count: Out<u32>,
        cards: OutList<zes_device_handle_t>,
    ) -> Result<()> {
        card_rule!(
            count.get() == 0 || !cards.is_null(),
            NullHandle,
            "phDevices is null, but the count is not 0"
        );
        cards.fill(count, runtime()?.sysman.gpus(), handles::of_permanent)
    }

    pub fn zesDriverGetDeviceByUuidExp(
        _: &Arc<Sysman>,
        uuid: zes_uuid_t,
        out: Out<zes_device_handle_t>,
        is_tile: Out<ze_bool_t>,
        tile_id: Out<u32>,
    ) -> Result<()> {
        let uuid = Uuid(uuid.id);
        // Clients try each sysman driver in turn.
        let unknown = || error!(InvalidArgument, "no card or tile has the UUID {uuid}").quietly();
        let (card, tile) = runtime()?.sysman.card_by_uuid(uuid).ok_or_else(unknown)?;
        is_tile.set(tile.is_some().into())?;
        tile_id.set(tile.unwrap_or(0))?;
        out.set(handles::of_permanent(card)?)
    }

    pub fn zesDeviceEnumLeds(
        SysmanDevice(card): SysmanDevice,
        count: Out<u32>,
        _: Unchecked,
    ) -> Result<()> {
        card.ensure_imaginary("list of LEDs")?;
        count.set(0)
    }

    pub fn zesDeviceEnumPsus(
        SysmanDevice(card): SysmanDevice,
        count: Out<u32>,
        _: Unchecked,
    ) -> Result<()> {
        card.ensure_imaginary("list of power supplies")?;
        count.set(0)
    }
}

/// Defines the calls that list a card's parts.
macro_rules! enumerations {
    ($($(pub fn $name:ident($handle:ty)),+ = $parts:ident;)* none: $(pub fn $empty:ident()),*) => {
        impl Api {
            $($(pub fn $name(SysmanDevice(card): SysmanDevice, count: Out<u32>, parts: OutList<$handle>) -> Result<()> {
                parts.fill(count, &card.parts().$parts, handles::of_permanent)
            })+)*

            $(pub fn $empty(_: SysmanDevice, count: Out<u32>, _: Unchecked) -> Result<()> {
                count.set(0)
            })*
        }
    };
}

enumerations! {
    pub fn zesDeviceEnumMemoryModules(zes_mem_handle_t) = memory;
    pub fn zesDeviceEnumPowerDomains(zes_pwr_handle_t) = power;
    pub fn zesDeviceEnumFrequencyDomains(zes_freq_handle_t) = frequency;
    pub fn zesDeviceEnumTemperatureSensors(zes_temp_handle_t) = temperature;
    pub fn zesDeviceEnumFabricPorts(zes_fabric_port_handle_t) = ports;
    pub fn zesDeviceEnumRasErrorSets(zes_ras_handle_t) = errors;
    none: pub fn zesDeviceEnumFans(), pub fn zesDeviceEnumFirmwares(), pub fn zesDeviceEnumSchedulers(),
    pub fn zesDeviceEnumStandbyDomains(), pub fn zesDeviceEnumDiagnosticTestSuites(),
    pub fn zesDeviceEnumPerformanceFactorDomains()
}
