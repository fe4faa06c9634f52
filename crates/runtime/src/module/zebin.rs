//! Modules that were compiled ahead of time. They run from the SPIR-V that their binary carries.

use std::collections::HashMap;

use once_cell::sync::OnceCell;
use zemock_spirv::Bytes;
use zemock_xe::{Error as Refusal, ExecutionEnvironment, IpVersion, Source, Unpacked};

use super::{Input, Module, retain};
use crate::device::Device;
use crate::error::{Error, Result};

/// The build option that keeps Intel's driver from saying that it has compiled a module again.
const NO_WARNING: &[u8] = b"-Wno-recompiled-from-ir";

/// oneMKL asks whether generated code runs with a binary of 2.5 KiB, and falls back to SPIR-V when that
/// is refused. Its kernels that do work start at 4 KiB.
const MAX_PROBE_BYTES: usize = 3 << 10;

/// How a binary suits a card.
pub enum Fit {
    Exact(Precompiled),
    /// It has no machine code for the card, whose driver would compile the SPIR-V.
    Recompiled {
        warning: Option<String>,
    },
}

/// A binary with machine code for the card.
pub struct Precompiled {
    /// The module's SPIR-V and `ze_info` are parts of this.
    pub binary: Bytes,
    ze_info: Bytes,
    kernels: OnceCell<HashMap<String, ExecutionEnvironment>>,
}

impl Precompiled {
    /// What a kernel was compiled for.
    pub fn environment(&self, kernel: &str) -> Option<ExecutionEnvironment> {
        let all = self.kernels.get_or_init(|| zemock_xe::execution_environments(&self.ze_info));
        all.get(kernel).copied()
    }
}

/// Whether this is a whole zebin or an archive of them, for whatever card.
pub fn is_for_a_card(binary: &[u8]) -> bool {
    let unpacked = zemock_xe::unpack(binary, IpVersion(0));
    !matches!(unpacked, Err(Refusal::UnknownFormat | Refusal::Damaged(_)))
}

pub fn open(binary: &[u8], device: &Device) -> Result<(Input, Fit)> {
    let card = IpVersion(device.properties.ipVersion);
    let Unpacked { source, ze_info } =
        zemock_xe::unpack(binary, card).map_err(|why| refused(why, binary))?;
    let (spirv, fit) = match ze_info {
        Some(ze_info) => {
            // A section without contents is an empty slice that lies anywhere.
            let start = |part: &[u8]| match part {
                [] => 0,
                _ => part.as_ptr().addr() - binary.as_ptr().addr(),
            };
            let copy = retain::copy_aligned(binary, start(source.spirv))?;
            let within = |part: &[u8]| copy.slice(start(part)..start(part) + part.len());
            let (spirv, ze_info) = (within(source.spirv), within(ze_info));
            (spirv, Fit::Exact(Precompiled { binary: copy, ze_info, kernels: OnceCell::new() }))
        }
        None => {
            let mut options = source.build_options.split(|byte| b" \0".contains(byte));
            let warning = (!options.any(|option| option == NO_WARNING)).then(|| {
                format!(
                    "the binary has no machine code for this card's IP version, {card}, so its \
                     SPIR-V was compiled again [-Wrecompiled-from-ir]"
                )
            });
            (retain::copy(source.spirv)?, Fit::Recompiled { warning })
        }
    };
    Ok((input(spirv, source)?, fit))
}

fn input(spirv: Bytes, Source { build_options, constants, .. }: Source) -> Result<Input> {
    let sizes = if constants.is_empty() { HashMap::new() } else { Module::constant_sizes(&spirv)? };
    let sized = |(id, value): (u32, &[u8; 8])| Some((id, value.get(..*sizes.get(&id)?)?.to_vec()));
    Ok(Input {
        spirv,
        flags: build_options.to_vec(),
        constants: constants.into_iter().filter_map(sized).collect(),
    })
}

fn refused(why: Refusal, binary: &[u8]) -> Error {
    let needs_spirv = "zemock runs a native binary from its SPIR-V, but";
    match why {
        Refusal::NoSpirv => {
            error!(InvalidNativeBinary, "{needs_spirv} {why}. Build it without that option")
        }
        Refusal::Generated => {
            let error = error!(InvalidNativeBinary, "{needs_spirv} {why}");
            if binary.len() <= MAX_PROBE_BYTES { error.quietly() } else { error }
        }
        Refusal::UnknownFormat | Refusal::Damaged(_) | Refusal::OtherCard { .. } => {
            error!(BuildFailure, "the native binary cannot be loaded: {why}").as_on_a_card()
        }
    }
}
