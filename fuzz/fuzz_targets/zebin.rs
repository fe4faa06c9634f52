//! Loads any bytes as a binary that was compiled ahead of time, and translates its machine code.

#![no_main]

use zemock_eu::MachineKernel;
use zemock_exec::CompileOptions;
use zemock_xe::{Architecture, IpVersion, isa, unpack, zebin};

/// 12.60.7, a Max card.
const CARD: IpVersion = IpVersion(0x030f_0007);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = unpack(bytes, CARD);
    isa::disassemble(Architecture::XeHpc, bytes);
    let Ok(program) = zebin::Program::new(Architecture::XeHpc, &bytes.to_vec().into()) else {
        return;
    };
    program.initial_values(0).for_each(drop);
    for kernel in program.kernel_names().filter_map(|name| program.kernel(name, 0)?.ok()) {
        let _ = MachineKernel::new(&kernel, CompileOptions::default());
    }
});
