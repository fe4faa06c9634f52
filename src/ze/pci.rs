//! A card's place on the PCI bus, in the structures of the core API and of sysman.

use zemock_topology::{PciAddress, PciSpeed};

use crate::ffi::prelude::*;

impl Api {
    pub fn zeDevicePciGetPropertiesExt(
        device: &Arc<Device>,
        out: Properties<ze_pci_ext_properties_t>,
    ) -> Result<()> {
        let PciSpeed { genVersion, width, maxBandwidth } = device.card.spec.pci_speed;
        out.set(ze_pci_ext_properties_t {
            address: address(&device.card),
            maxSpeed: ze_pci_speed_ext_t { genVersion, width, maxBandwidth },
            ..Default::default()
        })
    }
}

/// The API has three structures for an address, with the same fields.
pub trait Address {
    fn new(at: PciAddress) -> Self;
}

macro_rules! addresses {
    ($($record:ty),*) => {$(
        impl Address for $record {
            fn new(PciAddress { domain, bus, device, function }: PciAddress) -> Self {
                let [bus, device, function] = [bus, device, function].map(u32::from);
                Self { domain: domain.into(), bus, device, function }
            }
        }
    )*};
}

addresses!(ze_pci_address_ext_t, ze_fabric_vertex_pci_exp_address_t, zes_pci_address_t);

pub fn address<T: Address>(card: &Card) -> T {
    T::new(card.spec.pci)
}
