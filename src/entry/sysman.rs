//! Sysman: finding a card, and reading its memory.

use zemock_topology::Uuid;

use super::device::{core_properties, pci};
use super::prelude::*;

/// Intel's own flag for starting without a GPU, which its driver accepts here.
const VENDOR_INIT_FLAG: u32 = 1 << 16;

/// A sysman device handle, or a core one that the application has cast.
pub struct Managed(&'static Card);

impl Decode<ze_device_handle_t> for Managed {
    unsafe fn decode(raw: ze_device_handle_t, parameter: Parameter) -> Result<Self> {
        let card = match handles::fixed::<Device>(raw, parameter.name) {
            Ok(device) => Node::get()?.card_for_sysman(device),
            Err(_) => handles::fixed(raw, parameter.name),
        };
        card.map(Self)
    }
}

impl Api {
    pub fn zesInit(flags: zes_init_flags_t) -> Result<()> {
        ensure!(
            flags & !(ZES_INIT_FLAG_PLACEHOLDER | VENDOR_INIT_FLAG) == 0,
            Uninitialized,
            "{flags:#x} has unknown flags"
        );
        Node::start()?.init_sysman()
    }

    pub fn zesDriverGet(count: Out<u32>, drivers: OutList<zes_driver_handle_t>) -> Result<()> {
        drivers.fill(count, [Node::get()?.sysman()?], handles::of_fixed)
    }

    pub fn zesDriverGetExtensionProperties(
        _: &'static Sysman,
        count: Out<u32>,
        _: Unchecked,
    ) -> Result<()> {
        count.set(0)
    }

    pub fn zesDeviceGet(
        _: &'static Sysman,
        count: Out<u32>,
        cards: OutList<zes_device_handle_t>,
    ) -> Result<()> {
        cards.fill(count, Node::get()?.gpus(), handles::of_fixed)
    }

    pub fn zesDriverGetDeviceByUuidExp(
        _: &'static Sysman,
        uuid: zes_uuid_t,
        out: Out<zes_device_handle_t>,
        is_tile: Out<ze_bool_t>,
        tile_id: Out<u32>,
    ) -> Result<()> {
        let uuid = Uuid(uuid.id);
        // Clients try each sysman driver in turn.
        let unknown = || error!(InvalidArgument, "no card or tile has the UUID {uuid}").quietly();
        let (card, tile) = Node::get()?.card_by_uuid(uuid).ok_or_else(unknown)?;
        is_tile.set(tile.is_some().into())?;
        tile_id.set(tile.unwrap_or(0))?;
        out.set(handles::of_fixed(card)?)
    }

    pub fn zesDeviceGetProperties(
        Managed(card): Managed,
        out: Properties<zes_device_properties_t>,
    ) -> Result<()> {
        let (facts, uuid) = (card.facts.properties.spanning(card.facts.tiles), card.facts.uuid());
        out.extend(|more: &mut zes_device_ext_properties_t| {
            (more.uuid.id, more.r#type.0, more.flags) = (uuid.0, facts.deviceType.0, facts.flags);
        });
        let stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
        // These are what Intel's driver says when it cannot read the board.
        let (unknown, intel) = (c_array("unknown"), c_array("Intel(R) Corporation"));
        out.set(zes_device_properties_t {
            core: ze_device_properties_t { stype, ..core_properties(&facts, uuid, stype) },
            numSubdevices: card.sub_devices().len() as u32,
            serialNumber: unknown,
            boardNumber: unknown,
            brandName: intel,
            modelName: c_array(&facts.name),
            vendorName: intel,
            driverVersion: c_array(&card.driver.version_string),
            ..Default::default()
        })
    }

    pub fn zesDeviceGetSubDevicePropertiesExp(
        Managed(card): Managed,
        count: Out<u32>,
        tiles: OutList<zes_subdevice_exp_properties_t>,
    ) -> Result<()> {
        tiles.fill_properties(count, card.sub_devices(), |out, subdeviceId| {
            let uuid = zes_uuid_t { id: card.facts.tile_uuid(subdeviceId).0 };
            out.set(zes_subdevice_exp_properties_t { subdeviceId, uuid, ..Default::default() })
        })
    }

    pub fn zesDevicePciGetProperties(
        Managed(card): Managed,
        out: Properties<zes_pci_properties_t>,
    ) -> Result<()> {
        let (ze_pci_address_ext_t { domain, bus, device, function }, speed) = pci(card);
        out.set(zes_pci_properties_t {
            address: zes_pci_address_t { domain, bus, device, function },
            maxSpeed: zes_pci_speed_t {
                r#gen: speed.genVersion,
                width: speed.width,
                maxBandwidth: speed.maxBandwidth,
            },
            ..Default::default()
        })
    }

    pub fn zesDeviceEnumMemoryModules(
        Managed(card): Managed,
        count: Out<u32>,
        modules: OutList<zes_mem_handle_t>,
    ) -> Result<()> {
        // An integrated GPU has no memory of its own to list.
        let own = if card.facts.is_integrated() { &[] } else { &card.memory[..] };
        modules.fill(count, own, handles::of_fixed)
    }

    pub fn zesMemoryGetProperties(
        module: &'static MemoryModule,
        out: Properties<zes_mem_properties_t>,
    ) -> Result<()> {
        // The two APIs give the same kinds of memory the same names, and different numbers.
        let kind =
            module.card.properties.memoryType.name().and_then(|name| name.rsplit('_').next());
        let twin = zes_mem_type_t::NAMES.iter().find(|(name, _)| name.rsplit('_').next() == kind);
        out.set(zes_mem_properties_t {
            r#type: twin.map_or(ZES_MEM_TYPE_DDR, |&(_, number)| zes_mem_type_t(number)),
            onSubdevice: (module.card.tiles > 1).into(),
            subdeviceId: module.tile,
            location: ZES_MEM_LOC_DEVICE,
            physicalSize: module.card.memory,
            // The spec's value for unknown.
            busWidth: -1,
            numChannels: -1,
            ..Default::default()
        })
    }

    pub fn zesMemoryGetState(
        module: &'static MemoryModule,
        out: Properties<zes_mem_state_t>,
    ) -> Result<()> {
        out.set(zes_mem_state_t {
            health: ZES_MEM_HEALTH_OK,
            free: module.free(),
            size: module.card.memory,
            ..Default::default()
        })
    }
}
