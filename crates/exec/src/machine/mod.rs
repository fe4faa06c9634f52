//! The machine that instructions run on: a batch's registers, and its checked view of memory.
//!
//! Each access site caches the [`Mapping`] that it last used, as a TLB does. An access within that
//! costs one comparison. Any other goes to [`Machine::remap`], which finds the allocation or
//! variable, or decides what becomes of an access that is out of bounds.

pub mod checks;
mod groups;
mod overrun;
mod pending_sums;
mod recorder;

use std::ops::Range;
use std::sync::Arc;

use checks::{BatchChecks, LaunchChecks};
pub use overrun::Request;
use pending_sums::PendingSums;
pub use recorder::{Mistake, Recorder};
use zemock_ir::vcode::Site;
use zemock_ir::{Access, Address, Function, Line, Local, Space};

use crate::fault::{ExecResult, Fault};
use crate::grid::Grid;
use crate::lanes::{LANES, Lanes, MAX_CHUNKS, Registers, bits};
use crate::layout::Layout;
use crate::{Launch, Region};

/// How many regions a batch keeps before it starts again.
const MAX_REGIONS: usize = 64;

/// Where a tolerated access that is out of bounds lands. It has room for the widest vector.
#[repr(align(8))]
struct Sink([u8; 128]);

static ZEROS: Sink = Sink([0; 128]);

/// All that is settled when a launch starts.
pub struct LaunchPlan {
    pub function: Arc<Function>,
    pub layout: Arc<Layout>,
    pub launch: Launch,
    pub grid: Grid,
    /// The bytes of each local variable, among those of a work-group.
    pub locals: Vec<Range<u64>>,
    pub local_size: u64,
    /// The most chunks in a batch.
    pub chunks: usize,
    /// Present if the launch has an observer.
    pub checks: Option<Arc<LaunchChecks>>,
}

impl LaunchPlan {
    /// The bytes of the local variables that start as zeros.
    pub fn zeroed_locals(&self) -> impl Iterator<Item = Range<usize>> {
        let all = self.function.locals.iter().zip(&self.locals);
        let zeroed = all.filter(|(local, _)| matches!(local, Local::Zeroed { .. }));
        zeroed.map(|(_, bytes)| bytes.start as usize..bytes.end as usize)
    }
}

/// Why a batch has stopped running.
pub enum BatchStatus {
    Finished,
    OutOfFuel,
    /// All that is left is in spin loops, or waits for lanes that are.
    Stalled,
}

/// The allocation or variable that one instruction last reached. An address `a` leads to
/// `host + (a - start)`, moved on by the strides for the work-item's group and lane.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: u64,
    pub size: u64,
    pub host: *mut u8,
    pub per_group: usize,
    pub per_lane: usize,
}

impl Mapping {
    pub const EMPTY: Self =
        Self { start: 0, size: 0, host: std::ptr::null_mut(), per_group: 0, per_lane: 0 };

    /// The number of offsets at which `size` bytes fit.
    #[inline(always)]
    pub fn limit(&self, size: u64) -> u64 {
        self.size.saturating_sub(size.saturating_sub(1))
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, size: u64) -> bool {
        address.wrapping_sub(self.start) < self.limit(size)
    }

    /// Whether it stands in for a read that was out of bounds.
    pub fn is_zeros(&self) -> bool {
        std::ptr::addr_eq(self.host, &ZEROS)
    }

    /// Whether only this thread can reach it.
    pub fn is_thread_local(&self) -> bool {
        self.per_group | self.per_lane != 0
    }
}

/// What a batch keeps from one turn to the next, apart from its storage.
pub struct BatchContext {
    /// The number of its first chunk in the launch.
    pub first: u64,
    /// Each chunk's work-group, counted within the batch.
    pub groups: [u8; MAX_CHUNKS],
    /// Where that group's local memory starts.
    pub locals: [u64; MAX_CHUNKS],
    /// By site.
    pub mappings: Vec<Mapping>,
    /// They keep the memory behind the mappings alive.
    pub regions: Vec<Region>,
    /// Where the batch's local and private memory start.
    pub local: *mut u8,
    pub private: *mut u8,
    /// Its copy of the kernel's constant vectors, which follows the private memory.
    pub constants: *mut u8,
    /// Whether memory that others can see has changed.
    pub progressed: bool,
    /// What `printf` has made, and is yet to be written.
    pub output: Vec<u8>,
    pub pending_sums: PendingSums,
    /// Present if the launch has an observer, but taken out while the sanitizer runs.
    pub checks: Option<Box<BatchChecks>>,
    sink: Sink,
}

// SAFETY: the pointers lead into the batch that owns this, or into its regions.
unsafe impl Send for BatchContext {}

impl Default for BatchContext {
    fn default() -> Self {
        let (mappings, regions, output) = Default::default();
        let (local, private) = (std::ptr::null_mut(), std::ptr::null_mut());
        let (groups, locals) = ([0; MAX_CHUNKS], [0; MAX_CHUNKS]);
        Self {
            first: 0,
            groups,
            locals,
            mappings,
            regions,
            local,
            private,
            constants: std::ptr::null_mut(),
            progressed: false,
            output,
            pending_sums: PendingSums::default(),
            checks: None,
            sink: Sink([0; 128]),
        }
    }
}

impl Drop for BatchContext {
    fn drop(&mut self) {
        self.pending_sums.flush();
    }
}

impl BatchContext {
    pub fn is_sink(&self, host: *const u8) -> bool {
        host == self.sink.0.as_ptr()
    }

    /// Bounds the search for a region. It is for between blocks, when no instruction holds a
    /// pointer. Returns whether the mappings were dropped.
    #[inline(always)]
    pub fn limit_regions(&mut self) -> bool {
        let is_full = self.regions.len() > MAX_REGIONS;
        if is_full {
            self.pending_sums.flush();
            self.mappings.fill(Mapping::EMPTY);
            self.regions.clear();
        }
        is_full
    }
}

/// A batch while it runs.
pub struct Machine<'a> {
    pub registers: Registers,
    pub plan: &'a LaunchPlan,
    pub context: &'a mut BatchContext,
    /// Present if the launch has an observer.
    pub recorder: Option<&'a mut Recorder>,
}

impl Machine<'_> {
    pub fn work_item(&self, lane: usize) -> [u64; 3] {
        self.plan.grid.work_item(self.context.first, lane)
    }

    #[cold]
    pub fn trap(&self, lane: usize, what: impl Into<String>) -> Box<Fault> {
        Box::new(Fault::Trap { work_item: self.work_item(lane), what: what.into() })
    }

    #[inline(always)]
    pub fn group(&self, chunk: usize) -> usize {
        self.context.groups[chunk % MAX_CHUNKS].into()
    }

    /// Where a lane finds `size` bytes at `address`, which it may then use for `access`.
    #[inline(always)]
    pub fn host(
        &mut self,
        site: usize,
        lane: usize,
        access: Access,
        address: u64,
        size: u64,
    ) -> ExecResult<*mut u8> {
        let mut mapping = self.context.mappings[site];
        if !mapping.holds(address, size) {
            mapping = self.remap(site, lane, access, address, size)?;
        }
        Ok(self.host_in(mapping, lane, address))
    }

    /// Where an address in a mapping leads for one lane.
    #[inline(always)]
    pub fn host_in(&self, mapping: Mapping, lane: usize, address: u64) -> *mut u8 {
        let own = self.group(lane / LANES) * mapping.per_group + lane * mapping.per_lane;
        mapping.host.wrapping_add(own).wrapping_add(address.wrapping_sub(mapping.start) as usize)
    }

    /// Finds the mapping for an access that is outside the site's last one. In order, it may be:
    ///
    /// - within an allocation or a variable;
    /// - an overrun of a variable, which lands in the memory around that, or else in the sink;
    /// - outside all allocations but tolerated by the launch's memory, and so in the sink;
    /// - a fault.
    #[inline(never)]
    pub fn remap(
        &mut self,
        site: usize,
        lane: usize,
        access: Access,
        address: u64,
        size: u64,
    ) -> ExecResult<Mapping> {
        let Site { line, kind, is_read_ahead, .. } = self.plan.layout.sites[site];
        let variable = self.variable(address);
        let mapping =
            variable.map(|(_, mapping)| mapping).or_else(|| self.allocation(address, access));
        if let Some(mapping) = mapping.filter(|mapping| mapping.holds(address, size)) {
            if let (None, Some(observer)) = (variable, &self.plan.launch.observer) {
                let access = (address..address + size, self.work_item(lane));
                if let Some(recorder) = &mut self.recorder {
                    recorder.first_access(site, kind, mapping.start, access, &**observer);
                }
            }
            self.context.mappings[site] = mapping;
            return Ok(mapping);
        }
        let request = Request { site, lane, access, address, size };
        let work_item = self.work_item(lane);
        let fault =
            Fault::Memory { work_item, access, address: Address(address), size, is_read_ahead };
        if size > size_of::<Sink>() as u64 {
            return Err(fault.into());
        } else if let Some((space, variable)) = self.overrun_variable(request) {
            let around = self.overrun(request, space, variable);
            if around.holds(address, size) {
                self.context.mappings[site] = around;
                return Ok(around);
            }
        } else if !self.plan.launch.memory.tolerates(&self.located(line, fault.clone().into())) {
            return Err(fault.into());
        }
        let mapping = |host| Mapping { start: address, size, host, ..Mapping::EMPTY };
        if access == Access::Read {
            self.context.mappings[site] = mapping((&raw const ZEROS).cast_mut().cast());
            return Ok(self.context.mappings[site]);
        }
        // The site does not keep this mapping, since an atomic must find zeros every time.
        self.context.sink.0.fill(0);
        Ok(mapping(self.context.sink.0.as_mut_ptr()))
    }

    /// Whether an observer has yet to hear from this task of a mistake at a site. From now on it has.
    #[inline]
    pub fn is_first(&mut self, site: usize, mistake: Mistake) -> bool {
        self.recorder.as_mut().is_some_and(|recorder| recorder.is_first(site, mistake))
    }

    /// Tells the observer of a mistake that does not end the launch.
    #[cold]
    pub fn report(&self, site: usize, fault: Fault) {
        let fault = self.located(self.plan.layout.sites[site].line, fault.into());
        self.plan.launch.observer.iter().for_each(|it| it.non_fatal_fault(*fault.clone()));
    }

    /// Tells the observer if `lanes`, which a barrier now lets go, hold only a part of some group.
    #[inline(never)]
    pub fn check_barrier(&mut self, barrier: usize, line: Line, lanes: &Lanes) {
        let (mut counts, launch) = ([0; MAX_CHUNKS], &self.plan.launch);
        for chunk in bits(lanes.chunks()) {
            counts[self.group(chunk)] += lanes.mask(chunk).count_ones();
        }
        let size = launch.group_size.iter().product();
        if let Some(chunk) = bits(lanes.chunks()).find(|&chunk| counts[self.group(chunk)] != size)
            && self.recorder.as_mut().is_some_and(|recorder| recorder.is_new(barrier))
            && let Some(observer) = &launch.observer
        {
            let lane = chunk * LANES + lanes.mask(chunk).trailing_zeros() as usize;
            let (work_item, arrived) = (self.work_item(lane), counts[self.group(chunk)]);
            let fault = Fault::Barrier { work_item, arrived, size };
            observer.non_fatal_fault(*self.located(line, fault.into()));
        }
    }

    /// Adds the source line, if the kernel has them.
    #[cold]
    pub fn located(&self, line: Line, fault: Box<Fault>) -> Box<Fault> {
        match self.plan.function.source(line) {
            Some((file, line)) if !matches!(*fault, Fault::Assert { .. }) => {
                Box::new(Fault::At { file: file.to_string(), line, fault })
            }
            _ => fault,
        }
    }

    /// The local or private variable that an address is derived from.
    pub fn variable(&self, address: u64) -> Option<(Space, Mapping)> {
        let (space, index) = Space::of(address)?;
        let (plan, context) = (self.plan, &self.context);
        let (bytes, base, per_group, per_lane) = match space {
            Space::Local => (plan.locals.get(index)?, context.local, plan.local_size, 0),
            Space::Private => {
                (plan.layout.privates.get(index)?, context.private, 0, plan.layout.private_size)
            }
        };
        let mapping = Mapping {
            start: space.address(index),
            size: bytes.end - bytes.start,
            host: base.wrapping_add(bytes.start as usize),
            per_group: per_group as usize,
            per_lane: per_lane as usize,
        };
        Some((space, mapping))
    }

    /// The allocation that holds an address, if it allows this access.
    pub fn region(&mut self, address: u64, access: Access) -> Option<&Region> {
        let regions = &mut self.context.regions;
        if !regions.iter().any(|region| region.host(Address(address), 1).is_some()) {
            regions.push(self.plan.launch.memory.region(Address(address))?);
        }
        let region = regions.iter().find(|region| region.host(Address(address), 1).is_some())?;
        (access == Access::Read || region.is_writable()).then_some(region)
    }

    fn allocation(&mut self, address: u64, access: Access) -> Option<Mapping> {
        let region = self.region(address, access)?;
        let host = region.host(region.start(), 0)?;
        Some(Mapping { start: region.start().0, size: region.size(), host, ..Mapping::EMPTY })
    }
}
