//! Modules that were compiled ahead of time. They run from the SPIR-V that their binary carries,
//! and from its machine code only if it has none.

use std::collections::HashMap;

use once_cell::sync::OnceCell;
use zemock_spirv::Bytes;
use zemock_xe::zebin::{ExecutionEnvironment, ZeInfo};
use zemock_xe::{Architecture, Error as Refusal, IpVersion, Source, Unpacked, Zebin};

use super::machine_code::{MachineCode, unloadable};
use super::{Input, Module, retain};
use crate::device::Device;
use crate::error::Result;

/// The build option that keeps Intel's driver from saying that it has compiled a module again.
const NO_WARNING: &[u8] = b"-Wno-recompiled-from-ir";

/// oneMKL asks whether generated code runs with a binary of 2.5 KiB, and falls back to SPIR-V when that
/// is refused. Its kernels that do work start at 4 KiB.
const MAX_PROBE_BYTES: usize = 3 << 10;

pub enum Opened {
    Spirv(Input, Fit),
    MachineCode(Box<MachineCode>),
}

/// How a binary with SPIR-V suits a card.
pub enum Fit {
    Exact(Box<Precompiled>),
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
    kernels: OnceCell<ZeInfo>,
}

impl Precompiled {
    /// What a kernel was compiled for.
    pub fn environment(&self, kernel: &str) -> Option<ExecutionEnvironment> {
        let all = self.kernels.get_or_init(|| ZeInfo::new(&self.ze_info));
        all.environment(kernel)
    }
}

/// Whether this is a whole zebin or an archive of them, for whatever card.
pub fn is_for_a_card(binary: &[u8]) -> bool {
    let unpacked = zemock_xe::unpack(binary, IpVersion(0));
    !matches!(unpacked, Err(Refusal::UnknownFormat | Refusal::Damaged(_)))
}

pub fn open(binary: &[u8], device: &Device) -> Result<Opened> {
    let card = IpVersion(device.properties.ipVersion);
    // A section without contents is an empty slice that lies anywhere.
    let start = |part: &[u8]| match part {
        [] => 0,
        _ => part.as_ptr().addr() - binary.as_ptr().addr(),
    };
    let (source, compiled) = match zemock_xe::unpack(binary, card).map_err(unloadable)? {
        Unpacked::Spirv { source, compiled } => (source, compiled),
        Unpacked::MachineCode(zebin) => {
            let architecture = runnable_architecture(card, zebin)?;
            let copy = retain::copy(binary)?;
            let file = copy.slice(start(zebin.file)..start(zebin.file) + zebin.file.len());
            return Ok(Opened::MachineCode(MachineCode::new(architecture, copy, &file)?.into()));
        }
    };
    let (spirv, fit) = match compiled {
        Some(Zebin { ze_info, .. }) => {
            let copy = retain::copy_aligned(binary, start(source.spirv))?;
            let within = |part: &[u8]| copy.slice(start(part)..start(part) + part.len());
            let (spirv, ze_info) = (within(source.spirv), within(ze_info));
            (
                spirv,
                Fit::Exact(Precompiled { binary: copy, ze_info, kernels: OnceCell::new() }.into()),
            )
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
    Ok(Opened::Spirv(input(spirv, source)?, fit))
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

/// Refuses machine code that is right for the card, and that zemock cannot run.
fn runnable_architecture(card: IpVersion, zebin: Zebin) -> Result<Architecture> {
    let architecture = match card.architecture() {
        Some(own @ Architecture::XeHpc) => return Ok(own),
        // Unlike the compiler, the libraries compact no instructions.
        Some(own @ Architecture::Xe2) if zebin.is_generated => return Ok(own),
        other => other.map_or(format!("the IP version {card}"), |it| it.to_string()),
    };
    let reason = format!(
        "is for {architecture}, and zemock runs only that of Xe-HPC, and generated code for Xe2"
    );
    if !zebin.is_generated {
        return Err(error!(
            InvalidNativeBinary,
            "the binary was built with -exclude_ir. Its machine code {reason}. Build it without that option"
        ));
    }
    let error =
        error!(InvalidNativeBinary, "the machine code that a library has generated {reason}");
    Err(if zebin.file.len() <= MAX_PROBE_BYTES { error.quietly() } else { error })
}
