//! A sampler is a few bits, which a kernel's argument copies.

use zemock_abi::*;
use zemock_exec::Argument;
use zemock_image::Addressing;

use crate::context::Context;
use crate::device::Device;
use crate::error::Result;

pub struct Sampler(zemock_image::Sampler);

impl Sampler {
    pub fn new(context: &Context, device: &Device, desc: &ze_sampler_desc_t) -> Result<Self> {
        context.ensure_usable(device)?;
        if device.properties.maxSamplers == 0 {
            // Programs probe for this. Intel's driver has the one code for every failure.
            return Err(error!(Uninitialized, "the device has no samplers")
                .as_on_a_card()
                .quietly());
        }
        let addressing = match desc.addressMode {
            ZE_SAMPLER_ADDRESS_MODE_NONE | ZE_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER => {
                Addressing::Border
            }
            ZE_SAMPLER_ADDRESS_MODE_CLAMP => Addressing::Edge,
            ZE_SAMPLER_ADDRESS_MODE_REPEAT => Addressing::Repeat,
            ZE_SAMPLER_ADDRESS_MODE_MIRROR => Addressing::Mirror,
            other => {
                return Err(
                    error!(Uninitialized, "{} is not an address mode", other.0).as_on_a_card()
                );
            }
        };
        let filter = desc.filterMode;
        card_rule!(filter.name().is_some(), Uninitialized, "{} is not a filter mode", filter.0);
        let is_linear = filter == ZE_SAMPLER_FILTER_MODE_LINEAR;
        let is_normalized = desc.isNormalized != 0;
        Ok(Self(zemock_image::Sampler { addressing, is_linear, is_normalized }))
    }

    pub fn argument(&self) -> Argument {
        Argument::Bytes(u64::from(self.0.to_bits()).to_ne_bytes()[..].into())
    }
}
