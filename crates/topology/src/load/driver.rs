//! Reads the keys of a `[[driver]]` table, apart from its devices.

use zemock_abi::{ZE_API_VERSION_1_0, ZE_API_VERSION_CURRENT, ze_api_version_t};

use crate::notation::{digits, dotted, packed_version};
use crate::reader::{Result, Table};
use crate::{Driver, Uuid};

/// The version string, and the build number in it.
const DEFAULT_DRIVER_VERSION: (&str, u32) = ("1.15.39122", 39122);

pub fn read_driver(table: &Table, index: usize, is_npu: bool) -> Result<Driver> {
    let version = table.read("version", |entry| {
        let build =
            entry.text_as("a version such as \"1.6.33578\" or \"1.6.33578+42\"", build_number)?;
        Ok((entry.text()?.trim(), build))
    })?;
    let (version_string, build) = version.unwrap_or(DEFAULT_DRIVER_VERSION);
    let api = table.read("api", |entry| {
        let known = ZE_API_VERSION_1_0.0..=ZE_API_VERSION_CURRENT.0;
        let what = format!("a version from \"1.0\" to \"1.{}\"", known.end() - known.start());
        entry.text_as(&what, |text| packed_version(text).filter(|api| known.contains(api)))
    })?;
    // Intel's number stays at 1.3 whatever the string says: only the build counts up.
    let version: u32 = 0x0103_0000 + build;
    let mut uuid = [0; 16];
    uuid[..4].copy_from_slice(&version.to_le_bytes());
    uuid[4..8].copy_from_slice(&(index as u32 + 1).to_le_bytes());
    Ok(Driver {
        version,
        version_string: version_string.to_owned(),
        api: api.map_or(ZE_API_VERSION_CURRENT, ze_api_version_t),
        uuid: Uuid(uuid),
        is_npu,
    })
}

/// The third number of `major.minor.build[+hotfix]`.
fn build_number(text: &str) -> Option<u32> {
    let (version, hotfix) = text.split_once('+').unwrap_or((text, "0"));
    digits(hotfix, 10)?;
    dotted(version, [1 << 8, 1 << 8, 1 << 24]).map(|[_, _, build]| build)
}
