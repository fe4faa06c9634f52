//! Accesses that leave their local or private variable.
//!
//! A card does not fault on these, and libraries count on that, so the launch goes on and only the
//! observer hears of them. An access lands in the memory around the variable if there is any.
//! Beyond that, a read gives zeros and a write is dropped.

use std::ops::Range;

use zemock_ir::address::may_be_allocated;
use zemock_ir::vcode::PRIVATE_ALIGN;
use zemock_ir::{Access, Space};

use super::{Machine, Mapping, Mistake};
use crate::fault::{ExecResult, Fault};

/// What one work-item asks of memory, at one site in the code.
#[derive(Clone, Copy)]
pub struct Request {
    pub site: usize,
    pub lane: usize,
    pub access: Access,
    pub address: u64,
    pub size: u64,
}

/// The part of a request that has memory behind it.
pub struct ResolvedRange {
    /// Counted from the request's address.
    pub offsets: Range<u64>,
    /// Where the first of them is.
    pub host: *mut u8,
}

impl Machine<'_> {
    /// The variable that a request was derived from, if it does not lie within it.
    pub fn overrun_variable(&self, request: Request) -> Option<(Space, Mapping)> {
        let Request { site, address, size, .. } = request;
        let found = self.variable(address).or_else(|| {
            // An index can be so large that the address no longer tells its variable.
            let is_local = self.plan.layout.sites[site].is_local && !may_be_allocated(address);
            let starts = (0..self.plan.locals.len()).map(|index| Space::Local.address(index));
            let nearest = is_local.then(|| starts.min_by_key(|start| start.abs_diff(address)));
            self.variable(nearest.flatten()?)
        });
        found.filter(|(_, mapping)| !mapping.holds(address, size))
    }

    /// Tells the observer of an overrun, and returns the memory around the variable: all of the
    /// work-group's for a local one, and its own padding for a private one.
    #[cold]
    pub fn overrun(&mut self, request: Request, space: Space, variable: Mapping) -> Mapping {
        let Request { site, lane, access, address, size } = request;
        if self.is_first(site, Mistake::Overrun) {
            let (work_item, length) = (self.work_item(lane), variable.size);
            let offset = address.wrapping_sub(variable.start) as i64;
            self.report(site, Fault::Variable { work_item, access, space, offset, size, length });
        }
        match space {
            Space::Private => {
                Mapping { size: variable.size.next_multiple_of(PRIVATE_ALIGN), ..variable }
            }
            Space::Local => {
                let (host, size) = (self.context.local, self.plan.local_size);
                let start = variable.start - (variable.host.addr() - host.addr()) as u64;
                Mapping { start, size, host, ..variable }
            }
        }
    }

    /// As [`Machine::host`], for a request of any size, which may overrun a variable in part.
    pub fn resolve_range(&mut self, request: Request) -> ExecResult<ResolvedRange> {
        let Request { site, lane, access, address, size } = request;
        let Some((space, variable)) = self.overrun_variable(request) else {
            let host = self.host(site, lane, access, address, size)?;
            return Ok(ResolvedRange { offsets: 0..size, host });
        };
        let mapping = self.overrun(request, space, variable);
        let first = i128::from(mapping.start.wrapping_sub(address) as i64);
        let [start, end] =
            [first, first + i128::from(mapping.size)].map(|at| at.clamp(0, size.into()) as u64);
        let host = self.host_in(mapping, lane, address.wrapping_add(start));
        Ok(ResolvedRange { offsets: start..end, host })
    }
}

impl ResolvedRange {
    /// Copies the bytes that both sides have, and fills the rest of this side with zeros.
    ///
    /// # Safety
    /// Both came from [`Machine::resolve_range`] in this instruction, and this one is for writing.
    pub unsafe fn copy_from(&self, source: &Self) {
        let Range { start, end } = self.offsets;
        let [first, last] =
            [source.offsets.start, source.offsets.end].map(|at| at.clamp(start, end));
        // SAFETY: each range lies within the offsets of the sides that it touches.
        unsafe {
            if first < last {
                self.at(first).copy_from(source.at(first), (last - first) as usize);
            }
            for gap in [start..first, last..end].into_iter().filter(|gap| !gap.is_empty()) {
                self.at(gap.start).write_bytes(0, (gap.end - gap.start) as usize);
            }
        }
    }

    fn at(&self, offset: u64) -> *mut u8 {
        self.host.wrapping_add((offset - self.offsets.start) as usize)
    }
}
