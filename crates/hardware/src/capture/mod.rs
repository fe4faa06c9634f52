//! `zemock capture`: writes what the real drivers report as a topology file.

mod device_table;
mod probe;
mod sysfs;

use std::collections::BTreeSet;

use zemock_abi::ZE_API_VERSION_CURRENT;

use crate::Loader;
use crate::error::Result;
use probe::{Card, Driver};

/// The environment must show whole cards, and all of them.
pub fn capture(loader: &Loader) -> Result<String> {
    loader.verify()?;
    let drivers = probe::drivers(loader)?;
    let cards = || drivers.iter().flat_map(|driver| &driver.cards);
    // A simulated driver gives all its cards one address, or none.
    let has_addresses =
        cards().filter_map(address).collect::<BTreeSet<_>>().len() == cards().count();
    let mut file = String::from("# Captured by zemock\nversion = 1\n");
    for driver in drivers.iter().filter(|driver| !driver.cards.is_empty()) {
        let api = driver.api.min(ZE_API_VERSION_CURRENT).0 & 0xffff;
        file += &format!("\n[[driver]]\nversion = {:?}\napi = \"1.{api}\"\n", driver.version);
        let planes = planes(driver);
        let cards: Vec<_> = driver
            .cards
            .iter()
            .zip(&planes)
            .map(|(card, planes)| (device_table::text_of(card), card, planes))
            .collect();
        for alike in cards.chunk_by(|(one, ..), (other, ..)| one == other) {
            file += &format!("\n[[driver.device]]\ncount = {}\n", alike.len());
            if has_addresses {
                let addresses: Vec<_> =
                    alike.iter().filter_map(|(_, card, _)| address(card)).collect();
                file += &format!("pci = {addresses:?}\n");
                let ids = alike.iter().map(|(_, card, _)| card.device.deviceId);
                file += &sysfs::keys(addresses.iter().zip(ids));
            }
            if alike.iter().any(|(_, card, _)| card.links.iter().any(Option::is_some)) {
                file += &format!(
                    "planes = {:?}\n",
                    alike.iter().map(|(.., planes)| planes).collect::<Vec<_>>()
                );
            }
            file += &alike[0].0;
        }
    }
    Ok(file)
}

fn address(card: &Card) -> Option<String> {
    let at = card.pci?.address;
    let is_real = at.domain <= 0xffff && at.bus <= 0xff && at.device < 32 && at.function < 8;
    is_real.then(|| format!("{:04x}:{:02x}:{:02x}.{:x}", at.domain, at.bus, at.device, at.function))
}

/// A tile is in the plane of the earlier tile that it is linked to, or else starts a new one.
/// Tiles of one card cannot share a plane.
fn planes(driver: &Driver) -> Vec<Vec<usize>> {
    let (mut planes, mut count) = (Vec::<Vec<usize>>::new(), 0);
    for card in &driver.cards {
        let mut own = Vec::new();
        for link in &card.links {
            let earlier = link.and_then(|(card, tile, _)| Some(planes.get(card)?[tile]));
            let earlier = earlier.filter(|plane| !own.contains(plane));
            count += usize::from(earlier.is_none());
            own.push(earlier.unwrap_or(count - 1));
        }
        planes.push(own);
    }
    planes
}
