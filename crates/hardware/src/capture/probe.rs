//! Queries the real drivers for all that a topology file says of their cards. Whatever old or
//! simulated drivers cannot answer is optional.

use std::ffi::{c_char, c_void};

use zemock_abi::*;

use crate::Loader;
use crate::error::Result;
use crate::query::{as_next, list, succeeded, text, value};

/// Makes a query whose last argument is the structure to fill in.
macro_rules! query {
    ($loader:ident.$function:ident($($argument:expr),*)) => {
        query!($loader.$function($($argument),*), Tagged::tagged())
    };
    ($loader:ident.$function:ident($($argument:expr),*), $blank:expr) => {
        // SAFETY: the handles are the loader's, and the output and its chain outlive the call.
        value($blank, |out| unsafe { $loader.$function($($argument,)* out) })
    };
}

/// The same for one whose last two are a count and an array.
macro_rules! query_list {
    ($loader:ident.$function:ident($($argument:expr),*), $blank:expr) => {
        // SAFETY: the handles are the loader's, and the array has as many elements as its count.
        list($blank, |count, out| unsafe { $loader.$function($($argument,)* count, out) })
    };
}

pub struct Driver {
    pub version: String,
    pub api: ze_api_version_t,
    pub cards: Vec<Card>,
}

/// Properties are those of its first tile.
pub struct Card {
    pub tiles: usize,
    pub device: ze_device_properties_t,
    pub ip_version: u32,
    pub compute: ze_device_compute_properties_t,
    pub module: ze_device_module_properties_t,
    pub memory: ze_device_memory_properties_t,
    pub memory_ext: ze_device_memory_ext_properties_t,
    pub access: ze_device_memory_access_properties_t,
    pub cache: ze_device_cache_properties_t,
    pub image: ze_device_image_properties_t,
    pub queues: Vec<ze_command_queue_group_properties_t>,
    pub pci: Option<ze_pci_ext_properties_t>,
    /// The most that it may do to another card's memory, if there is another.
    pub peer_flags: Option<ze_device_p2p_property_flags_t>,
    /// For each tile, the first tile of the driver that it has an Xe Link to, as a card and a
    /// tile, and that link's bandwidth.
    pub links: Vec<Option<(usize, usize, u32)>>,
    pub sysman: SysmanInfo,
    pub extensions: ExtensionInfo,
}

/// What extensions add. A driver leaves the links that it does not know at zero.
#[derive(Default)]
pub struct ExtensionInfo {
    /// The names that the driver lists.
    pub listed: Vec<String>,
    pub line: ze_device_cache_line_size_ext_t,
    pub register_files: Vec<u32>,
    pub atomics: ze_float_atomic_ext_properties_t,
    pub hints: ze_scheduling_hint_exp_properties_t,
    pub mutable: ze_mutable_command_list_exp_properties_t,
    pub graphs: ze_record_replay_graph_ext_properties_t,
    pub free: ze_driver_memory_free_ext_properties_t,
}

/// What sysman adds.
#[derive(Default)]
pub struct SysmanInfo {
    pub cslices: Option<usize>,
    pub milliwatts: Option<i32>,
    pub min_frequency: Option<f64>,
    pub has_ecc: Option<bool>,
}

pub fn drivers(loader: &Loader) -> Result<Vec<Driver>> {
    // SAFETY: these take no pointer.
    let (started, sysman) = unsafe { (loader.zeInit(0)?.1, succeeded(loader.zesInit(0))) };
    let drivers = query_list!(loader.zeDriverGet(), Default::default()).unwrap_or_default();
    if started != ZE_RESULT_SUCCESS || drivers.is_empty() {
        return Err(loader.no_driver_error(started));
    }
    let sysman_drivers =
        sysman.and_then(|()| query_list!(loader.zesDriverGet(), Default::default()));
    let of_sysman = |driver| query_list!(loader.zesDeviceGet(driver), Default::default());
    let sysman_devices: Vec<_> =
        sysman_drivers.into_iter().flatten().flat_map(of_sysman).flatten().collect();
    drivers.into_iter().map(|handle| driver(loader, handle, &sysman_devices)).collect()
}

fn driver(
    loader: &Loader,
    handle: ze_driver_handle_t,
    sysman_devices: &[zes_device_handle_t],
) -> Result<Driver> {
    let roots = query_list!(loader.zeDeviceGet(handle), Default::default())?;
    let tiles_of = |&root| {
        let tiles = query_list!(loader.zeDeviceGetSubDevices(root), Default::default())?;
        Ok(if tiles.is_empty() { vec![root] } else { tiles })
    };
    let tiles = roots.iter().map(tiles_of).collect::<Result<Vec<_>>>()?;
    let number = query!(loader.zeDriverGetProperties(handle))?.driverVersion;
    let from_number =
        || format!("1.3.{}", number.checked_sub(0x0103_0000).unwrap_or(number) & 0xff_ffff);
    Ok(Driver {
        version: version_string(loader, handle).unwrap_or_else(from_number),
        api: query!(loader.zeDriverGetApiVersion(handle), Default::default())?,
        cards: (0..roots.len())
            .map(|index| card(loader, handle, index, &roots, &tiles, sysman_devices))
            .collect::<Result<_>>()?,
    })
}

fn extensions(
    loader: &Loader,
    driver: ze_driver_handle_t,
    tile: ze_device_handle_t,
) -> Result<ExtensionInfo> {
    /// The link as a query fills it in, or as it was if the driver refuses it.
    macro_rules! linked {
        ($function:ident($($argument:expr),*), $head:ident, $link:expr) => {{
            let mut link = $link;
            let head = $head { pNext: as_next(&mut link), ..Tagged::tagged() };
            let _refused = query!(loader.$function($($argument),*), head);
            link
        }};
    }
    macro_rules! of_modules {
        ($link:expr) => {
            linked!(zeDeviceGetModuleProperties(tile), ze_device_module_properties_t, $link)
        };
    }
    let listed = query_list!(loader.zeDriverGetExtensionProperties(driver), Default::default())?;
    let mut sizes = [0; 16];
    let _files = of_modules!(zex_device_module_register_file_exp_t {
        registerFileSizesCount: sizes.len() as u32,
        registerFileSizes: sizes.as_mut_ptr(),
        ..Tagged::tagged()
    });
    Ok(ExtensionInfo {
        listed: listed.iter().map(|it| text(&it.name)).collect(),
        line: linked!(
            zeDeviceGetCacheProperties(tile, &mut 1),
            ze_device_cache_properties_t,
            Tagged::tagged()
        ),
        register_files: sizes.into_iter().take_while(|&size| size > 0).collect(),
        atomics: of_modules!(Tagged::tagged()),
        hints: of_modules!(Tagged::tagged()),
        mutable: linked!(zeDeviceGetProperties(tile), ze_device_properties_t, Tagged::tagged()),
        graphs: linked!(zeDeviceGetProperties(tile), ze_device_properties_t, Tagged::tagged()),
        free: linked!(zeDriverGetProperties(driver), ze_driver_properties_t, Tagged::tagged()),
    })
}

fn version_string(loader: &Loader, driver: ze_driver_handle_t) -> Option<String> {
    type Get = unsafe extern "C" fn(*mut c_void, *mut c_char, *mut usize) -> ze_result_t;
    let name = c"zeIntelGetDriverVersionString".as_ptr();
    let address =
        query!(loader.zeDriverGetExtensionFunctionAddress(driver, name), std::ptr::null_mut())
            .ok()?;
    let (mut own, mut bytes, mut size) = (driver.0 as *mut c_void, [0; 128], 0);
    // SAFETY: the functions have these types, and the buffer is longer than the size.
    unsafe {
        // The extension bypasses the loader, so it needs the driver's own handle.
        type Translate = unsafe extern "C" fn(u32, usize, *mut *mut c_void) -> ze_result_t;
        let translate: Translate =
            std::mem::transmute(loader.symbol("zelLoaderTranslateHandle").ok()?);
        translate(0, driver.0, &mut own);
        let get = std::mem::transmute::<*mut c_void, Option<Get>>(address)?;
        let fits =
            get(own, std::ptr::null_mut(), &mut size) == ZE_RESULT_SUCCESS && size < bytes.len();
        (fits && get(own, bytes.as_mut_ptr(), &mut size) == ZE_RESULT_SUCCESS).then(|| text(&bytes))
    }
}

fn card(
    loader: &Loader,
    driver: ze_driver_handle_t,
    index: usize,
    roots: &[ze_device_handle_t],
    tiles: &[Vec<ze_device_handle_t>],
    sysman_devices: &[zes_device_handle_t],
) -> Result<Card> {
    let (root, tile) = (roots[index], tiles[index][0]);
    let (mut ip, mut memory_ext) =
        (ze_device_ip_version_ext_t::tagged(), ze_device_memory_ext_properties_t::tagged());
    let in_hertz = ze_device_properties_t {
        stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2,
        pNext: as_next(&mut ip),
        ..Default::default()
    };
    let device = query!(loader.zeDeviceGetProperties(tile), in_hertz)?;
    let memory =
        ze_device_memory_properties_t { pNext: as_next(&mut memory_ext), ..Tagged::tagged() };
    let memory = query!(loader.zeDeviceGetMemoryProperties(tile, &mut 1), memory)?;
    let others = || (0..roots.len()).filter(|&other| other != index);
    let peers = others().map(|other| query!(loader.zeDeviceGetP2PProperties(root, roots[other])));
    let first_link = |&near| {
        let far = others().flat_map(|card| {
            tiles[card].iter().enumerate().map(move |(tile, &far)| (card, tile, far))
        });
        far.into_iter()
            .find_map(|(card, tile, far)| Some((card, tile, xe_link(loader, near, far)?)))
    };
    let uuid = query!(loader.zeDeviceGetProperties(root))?.uuid.id;
    let is_it = |&&card: &&_| {
        query!(loader.zesDeviceGetProperties(card)).is_ok_and(|it| it.core.uuid.id == uuid)
    };
    Ok(Card {
        tiles: tiles[index].len(),
        extensions: extensions(loader, driver, tile)?,
        device,
        ip_version: ip.ipVersion,
        compute: query!(loader.zeDeviceGetComputeProperties(tile))?,
        module: query!(loader.zeDeviceGetModuleProperties(tile))?,
        memory,
        memory_ext,
        // A tile's depend on what else is visible.
        access: query!(loader.zeDeviceGetMemoryAccessProperties(root))?,
        cache: query!(loader.zeDeviceGetCacheProperties(tile, &mut 1)).unwrap_or_default(),
        image: query!(loader.zeDeviceGetImageProperties(tile)).unwrap_or_default(),
        queues: query_list!(loader.zeDeviceGetCommandQueueGroupProperties(tile), Tagged::tagged())?,
        pci: query!(loader.zeDevicePciGetPropertiesExt(root)).ok(),
        peer_flags: peers.map(|answer| answer.map_or(0, |it| it.flags)).max(),
        links: tiles[index].iter().map(first_link).collect(),
        sysman: sysman_devices
            .iter()
            .find(is_it)
            .map(|&card| sysman_info(loader, card))
            .unwrap_or_default(),
    })
}

/// The bandwidth of a direct link.
fn xe_link(loader: &Loader, near: ze_device_handle_t, far: ze_device_handle_t) -> Option<u32> {
    let vertex =
        |device| query!(loader.zeDeviceGetFabricVertexExp(device), Default::default()).ok();
    let (near, far) = (vertex(near)?, vertex(far)?);
    let edges = query_list!(loader.zeFabricEdgeGetExp(near, far), Default::default()).ok()?;
    let mut edges =
        edges.into_iter().flat_map(|edge| query!(loader.zeFabricEdgeGetPropertiesExp(edge)));
    edges.find(|edge| text(&edge.model) == "XeLink").map(|edge| edge.bandwidth)
}

fn sysman_info(loader: &Loader, card: zes_device_handle_t) -> SysmanInfo {
    let engines =
        query_list!(loader.zesDeviceEnumEngineGroups(card), Default::default()).unwrap_or_default();
    let engines =
        engines.into_iter().flat_map(|engine| query!(loader.zesEngineGetProperties(engine)));
    let cslices = engines
        .filter(|it| it.r#type == ZES_ENGINE_GROUP_COMPUTE_SINGLE && it.subdeviceId == 0)
        .count();
    let power =
        query_list!(loader.zesDeviceEnumPowerDomains(card), Default::default()).unwrap_or_default();
    let mut power =
        power.into_iter().flat_map(|domain| query!(loader.zesPowerGetProperties(domain)));
    let clocks = query_list!(loader.zesDeviceEnumFrequencyDomains(card), Default::default())
        .unwrap_or_default();
    let mut clocks =
        clocks.into_iter().flat_map(|domain| query!(loader.zesFrequencyGetProperties(domain)));
    SysmanInfo {
        cslices: (cslices > 0).then_some(cslices),
        milliwatts: power
            .find(|it| it.onSubdevice == 0 && it.defaultLimit >= 1000)
            .map(|it| it.defaultLimit),
        min_frequency: clocks
            .find(|it| it.r#type == ZES_FREQ_DOMAIN_GPU && it.min >= 1.)
            .map(|it| it.min),
        has_ecc: query!(loader.zesDeviceEccAvailable(card), 0).ok().map(|has| has != 0),
    }
}
