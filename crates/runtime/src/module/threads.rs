//! The size of a kernel's sub-groups and of its register file, as a card's compiler would choose
//! them. Together they bound its groups.

use zemock_exec::Signature;
use zemock_spirv::Declarations;
use zemock_topology::splitmix64;
use zemock_xe::zebin::ExecutionEnvironment;

use super::Module;
use super::flags::{LARGE_REGISTERS, USUAL_REGISTERS};
use crate::device::Device;

/// The hardware threads that a card's compiler would build a kernel for. Each runs a sub-group.
#[derive(Clone, Copy)]
pub struct Threads {
    pub sub_group_size: u32,
    pub registers: u32,
}

impl Threads {
    /// Those of machine code.
    pub(super) fn built(environment: ExecutionEnvironment) -> Self {
        Self { sub_group_size: environment.simd_size, registers: environment.grf_count.max(1) }
    }

    /// `declarations` is none for a kernel that does not run from SPIR-V.
    pub(super) fn choose(
        module: &Module,
        signature: &Signature,
        declarations: Option<&Declarations>,
    ) -> Self {
        let properties = &module.device.properties;
        let built = module.precompiled().and_then(|it| it.environment(&signature.name));
        let asked = module
            .program()
            .and_then(|it| it.flags.registers(&signature.name, declarations?.threads_per_eu));
        let offered = &properties.registerFileSizes;
        let wishes = [built.map(|it| it.grf_count), asked, Some(USUAL_REGISTERS)];
        let registers = wishes.into_iter().flatten().find(|it| offered.contains(it));
        let registers = registers.unwrap_or(offered[0]);

        let built = built.map(|it| it.simd_size).filter(|it| properties.subGroupSizes.contains(it));
        let fixed = signature.required_sub_group_size.or(built);
        let free = || declarations.and_then(|_| free_sub_group_size(module, signature, registers));
        let widest = properties.subGroupSizes.iter().copied().max().unwrap_or(1);
        Self { sub_group_size: fixed.or_else(free).unwrap_or(widest), registers }
    }

    /// In work-items.
    pub(super) fn largest_group(self, Device { properties, .. }: &Device) -> u32 {
        let is_halved = self.registers == LARGE_REGISTERS && self.sub_group_size != 32;
        let by_threads = properties.maxGroupThreads.saturating_mul(self.sub_group_size);
        (properties.maxTotalGroupSize >> u32::from(is_halved)).max(1).min(by_threads)
    }

    pub(super) fn per_eu(self, Device { properties, .. }: &Device) -> u32 {
        properties.numThreadsPerEU.div_ceil(self.registers.div_ceil(USUAL_REGISTERS))
    }
}

/// The sub-group size of a kernel that leaves it to the compiler. That takes the widest for simple
/// code, and a narrower one for code that it finds short of registers, which `--shuffle` stands for.
fn free_sub_group_size(module: &Module, signature: &Signature, registers: u32) -> Option<u32> {
    let (flags, device) = (&module.program()?.flags, &*module.device);
    let mut sizes = device.properties.subGroupSizes.clone();
    sizes.sort_unstable();
    let narrowest = *sizes.first()?;

    let items = |size: [u32; 3]| size.into_iter().fold(1, u32::saturating_mul);
    let required = signature.required_group_size.map(items);
    let holds_the_group = |&sub_group_size: &u32| {
        Threads { sub_group_size, registers }.largest_group(device) >= required.unwrap_or(1)
    };
    sizes.retain(holds_the_group);
    // On the cards that have sub-groups of 8, none is made much wider than its group.
    if let Some(group) = required.or(signature.group_size_hint.map(items))
        && narrowest == 8
    {
        sizes.retain(|&size| size == narrowest || size / 2 < group);
    }
    if !flags.optimises() {
        sizes.truncate(1);
    }
    let chosen = match module.context.services.options.shuffle {
        // By its name, so that all the objects of one kernel agree, in every process.
        Some(seed) if !sizes.is_empty() => {
            let draw =
                signature.name.bytes().fold(seed, |state, byte| splitmix64(state, byte.into()));
            sizes.get((draw % sizes.len() as u64) as usize)
        }
        _ => sizes.last(),
    };
    chosen.copied()
}
