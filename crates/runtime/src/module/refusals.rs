//! What Intel's driver and its compiler refuse a whole module for.

use zemock_spirv::{FloatUse, KernelError};

use super::program::Program;
use crate::device::Device;
use crate::error::Result;

/// Holds for every module, wherever it was built.
pub fn check_types(program: &Program, device: &Device) -> Result<()> {
    let (flags, allowed) = (&program.flags, program.flags.doubles(device));
    if allowed == FloatUse::Arithmetic || flags.poisons_doubles() {
        return Ok(());
    }
    card_rule!(
        program.spirv.doubles(flags.exports()) <= allowed,
        BuildFailure,
        "the device does not support the type double (fp64)"
    );
    Ok(())
}

/// Holds for a module that a card would compile now.
pub fn check_source(program: &Program, device: &Device) -> Result<()> {
    let Program { spirv, flags, .. } = program;
    flags.check(device)?;
    card_rule!(
        device.has_images() || !spirv.declares_images(),
        BuildFailure,
        "the module declares the capability ImageBasic, and the device has no images"
    );
    if let Some((name, bytes)) = spirv.largest_arguments() {
        let limit = device.properties.maxArgumentsSize;
        card_rule!(
            bytes <= limit.into(),
            BuildFailure,
            "kernel {name} has {bytes} bytes of arguments, and the device takes {limit}"
        );
    }
    Ok(())
}

/// One kernel with too much fails its module. The program's variables must have their memory.
pub fn check_local_memory(Program { spirv, .. }: &Program) -> Result<()> {
    for name in spirv.kernels_past_local_memory() {
        if let Err(why @ KernelError::LocalMemory { .. }) = spirv.lower(name) {
            return Err(super::refused(name, why));
        }
    }
    Ok(())
}
