//! How a kernel would occupy a card: its local and private memory, its barriers, and how many of its
//! groups run at once.

use zemock_exec::Argument;

use super::{Kernel, LaunchSettings};
use crate::error::Result;

const KIB: u64 = 1 << 10;
/// The compiler rounds a kernel's own local memory up to this.
const OWN_LOCAL_ALIGNMENT: u64 = 32;
/// The amounts of local memory that the hardware gives a group.
const LOCAL_KIBIBYTES: [u64; 11] = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128];
pub(super) const BARRIERS_PER_SUBSLICE: u32 = 32;

impl Kernel {
    /// In work-items.
    pub fn largest_group(&self) -> u32 {
        self.threads.largest_group(&self.module.device)
    }

    /// Groups should be a multiple of this many work-items.
    pub fn preferred_multiple(&self) -> u32 {
        self.threads.sub_group_size << u32::from(self.module.device.properties.fusedEUs)
    }

    /// Bytes for each group, as Intel's driver counts them.
    pub fn local_memory(&self, settings: &LaunchSettings) -> u64 {
        let mut blocks = 0u64;
        for (index, argument) in settings.arguments.iter().enumerate() {
            if let &Argument::Local { size } = argument {
                let alignment = self.declarations.alignments.get(index).copied().unwrap_or(1);
                blocks = blocks.next_multiple_of(alignment) + u64::from(size);
            }
        }
        self.own_local_memory().saturating_add(blocks.next_multiple_of(KIB))
    }

    /// The same, unless it is more than the device has.
    pub fn checked_local_memory(&self, settings: &LaunchSettings) -> Result<u64> {
        let needed = self.local_memory(settings);
        let limit = self.module.device.properties.maxSharedLocalMemory;
        card_rule!(
            needed <= limit.into(),
            OutOfDeviceMemory,
            "kernel {} needs {needed} bytes of local memory, and the device has {limit}",
            self.name()
        );
        Ok(needed)
    }

    /// Its variables, and what Intel's compiler adds for collectives: a reduction has a place for each
    /// work-item of the device's largest group.
    fn own_local_memory(&self) -> u64 {
        let (needs, items) = (self.needs(), self.module.device.properties.maxTotalGroupSize);
        let scratch = (needs.reduced_bytes * u64::from(items)).max(needs.broadcast.into());
        let round =
            |bytes: u64| bytes.checked_next_multiple_of(OWN_LOCAL_ALIGNMENT).unwrap_or(bytes);
        round(self.footprint().local).saturating_add(round(scratch))
    }

    /// Intel's driver sets private memory aside for every thread of the device. What a kernel only
    /// declares may never need memory, so one that is not compiled yet passes.
    pub(super) fn check_own_memory(&self) -> Result<()> {
        if self.is_deferred() {
            return Ok(());
        }
        self.checked_local_memory(&self.settings())?;
        let (properties, each) = (&self.module.device.properties, self.footprint().private);
        let narrowest = properties.subGroupSizes.iter().copied().min();
        let lanes = self.signature().required_sub_group_size.or(narrowest).unwrap_or(1);
        let factors = [lanes, properties.numThreadsPerEU, properties.eu_count()];
        let needed = factors.map(u64::from).into_iter().fold(each, u64::saturating_mul);
        card_rule!(
            needed <= properties.totalSize,
            OutOfDeviceMemory,
            "kernel {} has {each} bytes of private memory for each work-item, which is {needed} for \
             all the device's threads, and the device has {}",
            self.name(),
            properties.totalSize
        );
        Ok(())
    }

    /// Whether its groups take one of the hardware's barriers. A group of one thread needs none.
    pub(super) fn takes_a_barrier(&self) -> bool {
        let required = self.signature().required_group_size;
        let is_one_thread =
            |size: [u32; 3]| size.iter().product::<u32>() <= self.threads.sub_group_size;
        self.needs().barrier && !required.is_some_and(is_one_thread)
    }

    /// Compiles a deferred kernel, for a query that depends on its code. If that fails, its launches
    /// will say why.
    pub(super) fn compile_for_a_query(&self) {
        let _ = self.runnable();
    }

    /// How many groups a cooperative launch may have. It runs on one tile, even of a whole card.
    pub fn resident_groups(&self, settings: &LaunchSettings) -> u32 {
        self.compile_for_a_query();
        let device = &*self.module.device;
        let tile = &device.card.spec.properties;
        let mut divisors = tile.cooperativeDivisors.iter().take(device.spec.cslices as usize);
        let Some(&divisor) = divisors.next_back() else { return 1 };

        let items = settings.group_size.iter().product::<u32>();
        let threads = tile.numEUsPerSubslice.saturating_mul(self.threads.per_eu(device));
        let mut per_subslice = threads / items.div_ceil(self.threads.sub_group_size);
        if self.takes_a_barrier() {
            per_subslice = per_subslice.min(BARRIERS_PER_SUBSLICE);
        }
        let subslices = u64::from(tile.numSlices) * u64::from(tile.numSubslicesPerSlice);
        let mut groups = subslices.saturating_mul(per_subslice.into());
        let local = self.local_memory(settings);
        if local > 0 {
            let given = LOCAL_KIBIBYTES.iter().map(|it| it * KIB).find(|&it| it >= local);
            groups = groups
                .min(subslices * u64::from(tile.maxSharedLocalMemory) / given.unwrap_or(local));
        }
        (groups / u64::from(divisor)).clamp(1, u32::MAX.into()) as u32
    }
}
