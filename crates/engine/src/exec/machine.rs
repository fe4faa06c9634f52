//! What steps work on: a batch's registers, and its view of memory.

use std::ops::Range;
use std::sync::Arc;

use super::code::{Code, Outcome, Role, Site};
use super::grid::Grid;
use super::record::Recorder;
use super::stray::Request;
use super::tally::Tally;
use crate::ir::{Function, Line};
use crate::lanes::{LANES, Lanes, MAX_CHUNKS, Registers, bits};
use crate::space::may_be_allocated;
use crate::{Access, Address, Fault, Launch, Region, Space};

/// How many regions a batch keeps before it starts again.
const MAX_REGIONS: usize = 64;

/// Where a forgiven access lands. It has room for the widest vector.
#[repr(align(8))]
struct Sink([u8; 128]);

static ZEROS: Sink = Sink([0; 128]);

/// All that is settled when a launch starts.
pub struct Plan {
    pub function: Arc<Function>,
    pub code: Arc<Code>,
    pub launch: Launch,
    pub grid: Grid,
    /// The bytes of each local variable, among those of a work-group.
    pub locals: Vec<Range<u64>>,
    pub local_size: u64,
    /// The most chunks in a batch.
    pub chunks: usize,
}

/// The bytes that a local variable may use. Cards give out more than a kibibyte only in powers of
/// two, and oneMKL's Cholesky keeps values in the surplus.
pub fn local_room(size: u64) -> u64 {
    if size > 1024 { size.next_power_of_two() } else { size }
}

/// The allocation or variable that one instruction last reached. An address `a` leads to
/// `host + (a - start)`, moved on by the strides for the work-item's group and lane.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: u64,
    pub size: u64,
    pub host: *mut u8,
    pub per_group: usize,
    pub per_lane: usize,
}

impl Window {
    pub const EMPTY: Self =
        Self { start: 0, size: 0, host: std::ptr::null_mut(), per_group: 0, per_lane: 0 };

    /// The number of offsets at which `size` bytes fit.
    #[inline(always)]
    pub fn room(&self, size: u64) -> u64 {
        self.size.saturating_sub(size.saturating_sub(1))
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, size: u64) -> bool {
        address.wrapping_sub(self.start) < self.room(size)
    }

    pub fn is_forgiven(&self) -> bool {
        std::ptr::addr_eq(self.host, &ZEROS)
    }

    /// Whether only this thread can reach it.
    pub fn is_own(&self) -> bool {
        self.per_group | self.per_lane != 0
    }
}

/// What a batch keeps between its turns.
pub struct Context {
    /// The number of its first chunk in the launch.
    pub first: u64,
    /// Each chunk's work-group, counted within the batch.
    pub groups: [u8; MAX_CHUNKS],
    /// Where that group's local memory starts.
    pub locals: [u64; MAX_CHUNKS],
    pub windows: Vec<Window>,
    pub regions: Vec<Region>,
    pub local: *mut u8,
    pub private: *mut u8,
    /// Whether memory that others can see has changed.
    pub progressed: bool,
    pub output: Vec<u8>,
    pub tally: Tally,
    sink: Sink,
}

// SAFETY: the pointers lead into the batch that owns this, or into its regions.
unsafe impl Send for Context {}

impl Default for Context {
    fn default() -> Self {
        let (windows, regions, output) = Default::default();
        let (local, private) = (std::ptr::null_mut(), std::ptr::null_mut());
        let (groups, locals) = ([0; MAX_CHUNKS], [0; MAX_CHUNKS]);
        Self {
            first: 0,
            groups,
            locals,
            windows,
            regions,
            local,
            private,
            progressed: false,
            output,
            tally: Tally::default(),
            sink: Sink([0; 128]),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.tally.settle();
    }
}

impl Context {
    pub fn is_sink(&self, host: *const u8) -> bool {
        host == self.sink.0.as_ptr()
    }

    /// Bounds the search for a region. It is for between blocks, when no step holds a pointer.
    /// Returns whether the windows were closed.
    #[inline(always)]
    pub fn limit_regions(&mut self) -> bool {
        let is_full = self.regions.len() > MAX_REGIONS;
        if is_full {
            self.tally.settle();
            self.windows.fill(Window::EMPTY);
            self.regions.clear();
        }
        is_full
    }
}

pub struct Machine<'a> {
    pub registers: Registers,
    pub plan: &'a Plan,
    pub context: &'a mut Context,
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
    ) -> Outcome<*mut u8> {
        let mut window = self.context.windows[site];
        if !window.holds(address, size) {
            window = self.open(site, lane, access, address, size)?;
        }
        Ok(self.host_in(window, lane, address))
    }

    /// Where an address in a window leads for one lane.
    #[inline(always)]
    pub fn host_in(&self, window: Window, lane: usize, address: u64) -> *mut u8 {
        let own = self.group(lane / LANES) * window.per_group + lane * window.per_lane;
        window.host.wrapping_add(own).wrapping_add(address.wrapping_sub(window.start) as usize)
    }

    /// Finds the window for an access that is outside the site's last one.
    #[inline(never)]
    pub fn open(
        &mut self,
        site: usize,
        lane: usize,
        access: Access,
        address: u64,
        size: u64,
    ) -> Outcome<Window> {
        let (variable, Site { line, role, .. }) =
            (self.variable(address), self.plan.code.sites[site]);
        let window =
            variable.map(|(_, window)| window).or_else(|| self.allocation(address, access));
        if let Some(window) = window.filter(|window| window.holds(address, size)) {
            if let (None, Some(recorder), Some(observer)) =
                (variable, &mut self.recorder, &self.plan.launch.observer)
            {
                recorder.reach(site, role, &**observer);
            }
            self.context.windows[site] = window;
            return Ok(window);
        }
        let request = Request { site, lane, access, address, size };
        let work_item = self.work_item(lane);
        let fault = Fault::Memory { work_item, access, address: Address(address), size };
        if size > size_of::<Sink>() as u64 {
            return Err(fault.into());
        } else if let Some((space, variable)) = self.overrun_variable(request) {
            let around = self.overrun(request, space, variable);
            if around.holds(address, size) {
                self.context.windows[site] = around;
                return Ok(around);
            }
        } else if !self.plan.launch.memory.forgives(&self.located(line, fault.clone().into())) {
            return Err(fault.into());
        } else if let Some(recorder) = &mut self.recorder {
            recorder.trails[site].has_strayed = true;
        }
        let window = |host| Window { start: address, size, host, ..Window::EMPTY };
        if access == Access::Read {
            self.context.windows[site] = window((&raw const ZEROS).cast_mut().cast());
            return Ok(self.context.windows[site]);
        }
        // The site does not keep this window, since an atomic must find zeros every time.
        self.context.sink.0.fill(0);
        Ok(window(self.context.sink.0.as_mut_ptr()))
    }

    /// Whether the observer wants to hear what a site has just reached.
    #[inline(always)]
    pub fn is_recording(&self, site: usize) -> bool {
        self.recorder.as_ref().is_some_and(|recorder| recorder.wants(site))
    }

    /// Records an access that has been made: `count` elements of `size` bytes, side by side.
    #[inline(always)]
    pub fn touch(&mut self, site: usize, address: u64, size: u64, count: u64) {
        match &mut self.recorder {
            _ if !may_be_allocated(address) => {}
            Some(recorder) if !recorder.trails[site].has_strayed => {
                recorder.touch(site, address, size * count);
            }
            _ => (0..count)
                .for_each(|i| self.touch_if_real(site, address.wrapping_add(i * size), size)),
        }
    }

    #[cold]
    fn touch_if_real(&mut self, site: usize, address: u64, size: u64) {
        let reads = self.plan.code.sites[site].role == Role::Plain(Access::Read);
        let allows = |region: &Region| {
            region.host(Address(address), size).is_some() && (reads || region.is_writable())
        };
        if let (Some(recorder), true) =
            (&mut self.recorder, self.context.regions.iter().any(allows))
        {
            recorder.touch(site, address, size);
        }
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
            observer
                .noticed(*self.located(line, Fault::Barrier { work_item, arrived, size }.into()));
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

    pub fn variable(&self, address: u64) -> Option<(Space, Window)> {
        let (space, index) = Space::of(address)?;
        let (plan, context) = (self.plan, &self.context);
        let (bytes, base, per_group, per_lane) = match space {
            Space::Local => (plan.locals.get(index)?, context.local, plan.local_size, 0),
            Space::Private => {
                (plan.code.privates.get(index)?, context.private, 0, plan.code.private_size)
            }
        };
        let window = Window {
            start: space.address(index),
            size: bytes.end - bytes.start,
            host: base.wrapping_add(bytes.start as usize),
            per_group: per_group as usize,
            per_lane: per_lane as usize,
        };
        Some((space, window))
    }

    fn allocation(&mut self, address: u64, access: Access) -> Option<Window> {
        let regions = &mut self.context.regions;
        if !regions.iter().any(|region| region.host(Address(address), 1).is_some()) {
            regions.push(self.plan.launch.memory.region(Address(address))?);
        }
        let region = regions.iter().find(|region| region.host(Address(address), 1).is_some())?;
        let host = region.host(region.start(), 0)?;
        let window = Window { start: region.start().0, size: region.size(), host, ..Window::EMPTY };
        (access == Access::Read || region.is_writable()).then_some(window)
    }
}
