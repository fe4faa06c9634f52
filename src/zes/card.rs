//! A card as a whole: what it is, who uses it, and its events and reset.

use std::time::Duration;

use zemock_topology::{KernelDriver, SysmanFeature};

use super::SysmanDevice;
use crate::ffi::prelude::*;
use crate::ze::device::core_properties;

impl Api {
    pub fn zesDeviceGetProperties(
        SysmanDevice(card): SysmanDevice,
        out: Properties<zes_device_properties_t>,
    ) -> Result<()> {
        let (facts, uuid) = (card.spec.properties.spanning(card.spec.tiles), card.spec.uuid());
        out.chain().change(|more: &mut zes_device_ext_properties_t| {
            (more.uuid.id, more.r#type.0, more.flags) = (uuid.0, facts.deviceType.0, facts.flags);
        });
        let given = out.get().core;
        let is_in_hertz = given.stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
        let stype = if is_in_hertz { given.stype } else { ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES };
        let mut core = ze_device_properties_t { stype, ..core_properties(&facts, uuid, stype) };
        if card.sysman().is_real() && !runtime()?.sysman.is_legacy_only() {
            // Intel's driver has no core device to ask. It describes one tile, and leaves these two.
            core.numSlices = card.spec.properties.numSlices;
            (core.maxMemAllocSize, core.physicalEUSimdWidth) =
                (given.maxMemAllocSize, given.physicalEUSimdWidth);
        }
        // These are what Intel's driver says when it cannot read the board.
        let (unknown, intel) = (c_array("unknown"), c_array("Intel(R) Corporation"));
        out.set(zes_device_properties_t {
            core,
            numSubdevices: card.sub_devices().len() as u32,
            serialNumber: unknown,
            boardNumber: unknown,
            brandName: intel,
            modelName: c_array(&facts.name),
            vendorName: intel,
            driverVersion: c_array(&card.driver_spec.version_string),
            ..Default::default()
        })
    }

    pub fn zesDeviceGetSubDevicePropertiesExp(
        SysmanDevice(card): SysmanDevice,
        count: Out<u32>,
        tiles: OutList<zes_subdevice_exp_properties_t>,
    ) -> Result<()> {
        if runtime()?.sysman.is_legacy_only() {
            card.ensure_imaginary("list of tiles without zesInit")?;
        }
        tiles.fill_properties(count, card.sub_devices(), |out, subdeviceId| {
            let uuid = zes_uuid_t { id: card.spec.tile_uuid(subdeviceId).0 };
            out.set(zes_subdevice_exp_properties_t { subdeviceId, uuid, ..Default::default() })
        })
    }

    pub fn zesDeviceGetState(
        SysmanDevice(card): SysmanDevice,
        out: Properties<zes_device_state_t>,
    ) -> Result<()> {
        let can_tell = card.sysman().has(SysmanFeature::Repair) && !card.hides_from_caller();
        out.set(zes_device_state_t {
            reset: if card.state().is_lost() { ZES_RESET_REASON_FLAG_WEDGED } else { 0 },
            repaired: if can_tell {
                ZES_REPAIR_STATUS_NOT_PERFORMED
            } else {
                ZES_REPAIR_STATUS_UNSUPPORTED
            },
            ..Default::default()
        })
    }

    pub fn zesDeviceReset(SysmanDevice(card): SysmanDevice, force: ze_bool_t) -> Result<()> {
        card.request_reset(force != 0)
    }

    pub fn zesDeviceResetExt(
        SysmanDevice(card): SysmanDevice,
        how: Desc<zes_reset_properties_t>,
    ) -> Result<()> {
        card.ensure_privileged()?;
        card_rule!(
            how.resetType.name().is_some(),
            InvalidArgument,
            "{} is not a reset type",
            how.resetType.0
        );
        card.request_reset(how.force != 0)
    }

    pub fn zesDeviceProcessesGetState(
        SysmanDevice(card): SysmanDevice,
        count: Out<u32>,
        processes: OutList<zes_process_state_t>,
    ) -> Result<()> {
        if card.is_under(KernelDriver::I915) {
            return Err(lacking("list of processes under mainline i915"));
        }
        let (users, room, total) = (card.users(), count.get(), count.clone());
        let needed = users.len() as u32;
        processes.fill_properties(count, users, |out, (processId, tiles)| {
            let flag = |computes| {
                if computes { ZES_ENGINE_TYPE_FLAG_COMPUTE } else { ZES_ENGINE_TYPE_FLAG_DMA }
            };
            let engines = tiles.iter().flat_map(|tile| &tile.engines);
            out.set(zes_process_state_t {
                processId,
                memSize: tiles.iter().map(|tile| tile.memory).sum(),
                engines: engines.fold(0, |all, engine| all | flag(engine.compute)),
                ..Default::default()
            })
        })?;
        if (1..needed).contains(&room) {
            total.set(needed)?;
            // Processes come and go between the two calls, and the spec has the caller try again.
            return Err(error!(InvalidSize, "there are now {needed} processes").quietly());
        }
        Ok(())
    }

    pub fn zesDeviceEventRegister(
        SysmanDevice(card): SysmanDevice,
        events: zes_event_type_flags_t,
    ) -> Result<()> {
        let known = zes_event_type_flag_t::NAMES.iter().fold(0, |all, (_, flag)| all | flag);
        ensure!(events & !known == 0, InvalidEnumeration, "{events:#x} has unknown events");
        card.subscribe(events);
        Ok(())
    }

    pub fn zesDriverEventListen(
        driver: ze_driver_handle_t,
        milliseconds: u32,
        count: u32,
        cards: &[ze_device_handle_t],
        eventful: Out<u32>,
        events: Out<zes_event_type_flags_t>,
    ) -> Result<()> {
        let milliseconds = if milliseconds == u32::MAX { u64::MAX } else { milliseconds.into() };
        Self::zesDriverEventListenEx(driver, milliseconds, count, cards, eventful, events)
    }

    pub fn zesDriverEventListenEx(
        driver: ze_driver_handle_t,
        milliseconds: u64,
        _: u32,
        cards: &[ze_device_handle_t],
        eventful: Out<u32>,
        events: Out<zes_event_type_flags_t>,
    ) -> Result<()> {
        if handles::permanent::<Driver>(driver, "hDriver").is_err() {
            handles::permanent::<Sysman>(driver, "hDriver")?;
        }
        let cards =
            cards.iter().map(|&raw| SysmanDevice::find(raw, "phDevices").map(|found| &**found.0));
        let cards = cards.collect::<Result<Vec<_>>>()?;
        let timeout = (milliseconds != u64::MAX).then(|| Duration::from_millis(milliseconds));
        let news = ManagedCard::listen(&cards, timeout);
        // SAFETY: the API gives this array an element for each device.
        unsafe { events.set_all(&news) };
        // Intel's driver says only whether there is any.
        let most = if cards.iter().any(|card| card.sysman().is_real()) { 1 } else { usize::MAX };
        eventful.set(news.iter().filter(|&&events| events != 0).take(most).count() as u32)
    }
}
