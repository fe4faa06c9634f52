//! Reads the access log of native code, and does for each entry what a hook would have done.
//!
//! Most accesses only have to be recorded. Those take a short way, on which the loads of neighbouring
//! bytes count as one.

use std::ops::Range;
use std::ptr::null;

use zemock_ir::vcode::{Check, Kind, VCode, VInst};
use zemock_ir::{GroupScope, Op};
use zemock_jit::abi::LogEntry;
use zemock_jit::{IndexType, Logged};
use zemock_shadow::words::Words;

use super::window::{Indexed, with_words};
use super::{Sanitizer, with_sanitizer};
use crate::lanes::{Chunk, Isa, LANES, Lanes, bits, for_each_isa};
use crate::machine::Machine;

/// With lanes no further apart than this, no sum of distances overflows.
const MAX_STRIDE: u64 = 1 << 24;

/// What the entries of one kernel's log stand for.
pub struct LogReader {
    events: Vec<Event>,
    read: unsafe fn(&[Event], &mut Machine, &[u8], *const u8),
}

/// All are of one shape, so that the usual ones are told apart without a jump through a table.
struct Event {
    kind: EventKind,
    /// The rest is for accesses.
    index: IndexType,
    scale: u64,
    spans: Vec<Span>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EventKind {
    Loads,
    Store,
    /// A fence or a collective operation of some lanes of a sub-group.
    Meeting,
    /// These have their sites.
    SubGroupBarrier(usize),
    GroupBarrier(usize),
    DivisionByZero(usize),
}

/// Accesses of one source line to neighbouring bytes, which are aligned if the first is.
struct Span {
    whole: Part,
    /// The bits that must be clear in its address.
    low_bits: u64,
    parts: Vec<Part>,
}

#[derive(Clone, Copy)]
struct Part {
    site: usize,
    offset: u64,
    size: u64,
}

impl LogReader {
    pub fn new(code: &VCode, logged: &[Logged], isa: Isa) -> Self {
        let event = |logged: &Logged| match *logged {
            Logged::Accesses { ref insts, index, scale } => {
                let is_store = matches!(insts[0].op, Op::Store { .. });
                let kind = if is_store { EventKind::Store } else { EventKind::Loads };
                Event { kind, index, scale, spans: spans(code, insts) }
            }
            Logged::Other(VInst { kind, site, .. }) => {
                let kind = match kind {
                    Kind::Check(Check::Barrier(GroupScope::SubGroup)) => {
                        EventKind::SubGroupBarrier(site)
                    }
                    Kind::Check(Check::Barrier(GroupScope::Group)) => EventKind::GroupBarrier(site),
                    Kind::Check(Check::Divisor) => EventKind::DivisionByZero(site),
                    _ => EventKind::Meeting,
                };
                Event { kind, index: IndexType::Lane, scale: 0, spans: Vec::new() }
            }
        };
        Self { events: logged.iter().map(event).collect(), read: read(isa) }
    }

    /// # Safety
    /// The log has whole entries of this kernel, for lanes of the batch. `values` is null, or has what
    /// the last is about to store if it is a store.
    #[inline]
    pub unsafe fn read(&self, machine: &mut Machine, log: &[u8], values: *const u8) {
        // SAFETY: it was chosen for an instruction set that the host has.
        unsafe { (self.read)(&self.events, machine, log, values) }
    }
}

fn spans(code: &VCode, insts: &[VInst]) -> Vec<Span> {
    let facts = |site: usize| code.checks.as_ref().map(|tables| tables.sites[site]);
    let line = |site| facts(site).map(|it| (it.source, it.may_race_globally));
    let mut parts = Vec::from_iter(insts.iter().map(|it| Part {
        site: it.site,
        offset: it.offset,
        size: it.width.bytes(),
    }));
    parts.sort_by_key(|part| (line(part.site), part.offset as i64));
    let mut spans: Vec<Span> = Vec::new();
    for part in parts {
        let low_bits = facts(part.site).map_or(0, |it| it.align.bytes() - 1);
        if let Some(span) = spans.last_mut()
            && let distance = part.offset.wrapping_sub(span.whole.offset)
            && line(span.whole.site) == line(part.site)
            && distance <= span.whole.size
            && low_bits <= span.low_bits
            && distance & low_bits == 0
        {
            span.whole.size = span.whole.size.max(distance + part.size);
            span.parts.push(part);
        } else {
            spans.push(Span { whole: part, low_bits, parts: vec![part] });
        }
    }
    spans
}

for_each_isa! {
    fn read<>(events: &[Event], machine: &mut Machine, log: &[u8], values: *const u8) {
        with_sanitizer(machine, #[inline(always)] |sanitizer| {
            // SAFETY: the caller's promise is the same.
            with_words!(W => unsafe { sanitizer.read_log::<W>(events, log, values) })
        });
    }
}

/// All the chunks of a batch that can have come to a barrier have done so.
pub fn open_barriers(machine: &mut Machine) {
    with_sanitizer(machine, |sanitizer| {
        while let Some((site, lanes)) = sanitizer.batch.arrivals.pop() {
            sanitizer.open_barrier(site, &lanes);
            if lanes != sanitizer.batch.everyone {
                sanitizer.machine.check_barrier(
                    site,
                    sanitizer.plan.layout.sites[site].line,
                    &lanes,
                );
            }
        }
    });
}

/// The chunks of 16 lanes that an entry has, counted from its first, with their masks.
#[inline(always)]
fn chunks(entry: &LogEntry) -> impl Iterator<Item = (usize, u16)> {
    crate::lanes::by_pack(entry.lanes)
}

impl Sanitizer<'_, '_> {
    #[inline(always)]
    unsafe fn read_log<W: Words>(&mut self, events: &[Event], log: &[u8], values: *const u8) {
        let Range { mut start, end } = log.as_ptr_range();
        while start < end {
            // SAFETY: the caller vouches for the entries, which are aligned, and for the values.
            unsafe {
                let (entry, indexes) =
                    (&*start.cast::<LogEntry>(), start.add(size_of::<LogEntry>()));
                let event = &events[entry.number as usize];
                start = start.add(entry.size.into());
                if event.spans.is_empty() {
                    W::out_of_line(
                        #[inline(always)]
                        || self.event(event.kind, entry),
                    );
                    continue;
                }
                let indexed =
                    Indexed { base: entry.base, index: event.index, indexes, scale: event.scale };
                let even = match event.index {
                    IndexType::Lane => Some([entry.base, event.scale]),
                    _ => even_spacing::<W>(indexed, entry.lanes),
                };
                for span in &event.spans {
                    if span.parts.len() > 1
                        && let Some(recorder) = &mut self.machine.recorder
                    {
                        recorder.include_others(span.whole.site);
                    }
                    if !even.is_some_and(
                        #[inline(always)]
                        |it| self.record_even::<W>(span, it, entry.lanes),
                    ) {
                        let is_due = start == end && event.kind == EventKind::Store;
                        let values = if is_due { values } else { null() };
                        let this = &mut *self;
                        W::out_of_line(
                            #[inline(always)]
                            move || this.check_span::<W>(event, span, entry, indexes, values),
                        );
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn event(&mut self, kind: EventKind, entry: &LogEntry) {
        let first = usize::from(entry.chunk);
        let add =
            |lanes: &mut Lanes| chunks(entry).for_each(|(it, mask)| lanes.set(first + it, mask));
        let is_whole = |everyone: &Lanes| {
            let count = self.plan.layout.lanes / LANES;
            (0..count).all(|it| everyone.mask(first + it) == (entry.lanes >> (it * LANES)) as u16)
        };
        match kind {
            EventKind::GroupBarrier(site) => {
                let arrivals = &mut self.batch.arrivals;
                let index = arrivals.iter().position(|it| it.0 == site).unwrap_or_else(|| {
                    arrivals.push((site, Lanes::NONE));
                    arrivals.len() - 1
                });
                add(&mut arrivals[index].1);
            }
            EventKind::DivisionByZero(site) => {
                self.report_division(site, first * LANES + entry.lanes.trailing_zeros() as usize)
            }
            EventKind::SubGroupBarrier(site) if !is_whole(&self.batch.everyone) => {
                let mut lanes = Lanes::NONE;
                add(&mut lanes);
                self.meet_all(site, &lanes);
            }
            _ if self.meetings_matter() => {
                let mut left = entry.lanes;
                while let Some(lane) = bits(left).next().map(|it| first * LANES + it) {
                    let team =
                        self.batch.clocks.sub_group_barrier(self.machine.group(lane / LANES), lane);
                    left &= u64::MAX.unbounded_shl((team.end.max(lane + 1) - first * LANES) as u32);
                }
            }
            _ => {}
        }
    }

    /// Records the accesses of lanes that are `stride` bytes apart, if they need no more. Returns whether so.
    #[inline(always)]
    fn record_even<W: Words>(&mut self, span: &Span, [base, stride]: [u64; 2], lanes: u64) -> bool {
        let (Part { site, offset, size }, first) = (span.whole, (lanes | 1 << 63).trailing_zeros());
        let (settled, count) = (&self.batch.sites[site].settled, (lanes >> first | 1).ilog2());
        let origin = base.wrapping_add(offset);
        let start = origin.wrapping_add(stride.wrapping_mul(first.into()));
        let extent = stride.wrapping_mul(count.into()).wrapping_add(size);
        let is_settled = stride < MAX_STRIDE
            && (start | stride) & span.low_bits == 0
            && settled.contains(&start)
            && extent <= settled.end - start;
        let (true, Some(recorder)) = (is_settled, &mut self.machine.recorder) else { return false };
        let (plan, has_gaps) = (self.plan, (lanes >> first).wrapping_add(1) & lanes >> first != 0);
        if stride <= size && !has_gaps || stride == 0 {
            recorder.record(plan, site, start, extent);
        } else {
            let addresses = bits(lanes).map(move |lane| origin.wrapping_add(lane as u64 * stride));
            W::out_of_line(
                #[inline(always)]
                move || recorder.record_each(plan, site, addresses, size),
            );
        }
        true
    }

    /// For accesses that are uneven, or that need more than to be recorded.
    #[inline(always)]
    unsafe fn check_span<W: Words>(
        &mut self,
        event: &Event,
        span: &Span,
        entry: &LogEntry,
        indexes: *const u8,
        values: *const u8,
    ) {
        let (first, &Event { index, scale, .. }) = (usize::from(entry.chunk), event);
        let indexed = |chunk: usize, offset: u64| {
            let (skipped, bytes) = match index {
                IndexType::Lane => (scale.wrapping_mul((chunk * LANES) as u64), 0),
                IndexType::Wide => (0, size_of::<Chunk<u64>>()),
                _ => (0, size_of::<Chunk<u32>>()),
            };
            let base = entry.base.wrapping_add(offset).wrapping_add(skipped);
            Indexed { base, index, indexes: indexes.wrapping_add(chunk * bytes), scale }
        };
        let (Part { site, offset, size }, mut left) = (span.whole, 0);
        let Range { start, end } = self.batch.sites[site].settled;
        // SAFETY: the entry has an index for each lane, and the caller vouches for the values.
        unsafe {
            for (chunk, mask) in chunks(entry) {
                if end - start >= size
                    && let Some(addresses) = indexed(chunk, offset).addresses::<W>(mask, size)
                    && addresses.are_within(
                        mask,
                        size,
                        [start, end - start - size + 1],
                        span.low_bits,
                    )
                {
                    self.record_chunk(site, addresses, mask, size);
                } else {
                    left |= 1 << (first + chunk);
                }
            }
            if left == 0 {
                return;
            }
            for &Part { site, offset, size } in &span.parts {
                let chunk_of = |chunk: usize| {
                    let own = (chunk - first) * LANES;
                    let data =
                        if values.is_null() { values } else { values.add(own * size as usize) };
                    ((entry.lanes >> own) as u16, indexed(chunk - first, offset), data)
                };
                self.check_chunks::<W>((site, size), left, chunk_of, false, |this, access| {
                    if event.kind == EventKind::Store {
                        this.check_values(access, true);
                    }
                });
            }
        }
        let settled = self.settled_target(site).map(|it| &it.region);
        let settled = settled.map(|it| it.start().0..it.start().0 + it.size());
        self.batch.sites[site].settled = settled.unwrap_or_default();
    }
}

/// The address of the first lane and the distance to each next, if the active lanes rise evenly. Mostly
/// they do, although the compiler could not tell.
///
/// # Safety
/// There is an index for each lane of the chunks that have any of `lanes`.
#[inline(always)]
unsafe fn even_spacing<W: Words>(indexed: Indexed, lanes: u64) -> Option<[u64; 2]> {
    let (first, last) = ((lanes | 1 << 63).trailing_zeros() as usize, (lanes | 1).ilog2() as usize);
    // SAFETY: the caller's promise.
    unsafe {
        let own = indexed.index(first);
        let step = indexed.index(last.min(first + 1)).wrapping_sub(own);
        let start = own.wrapping_sub(step.wrapping_mul(first as u64));
        // With the same high word at both ends, none between has wrapped.
        let end = own.wrapping_add(step.wrapping_mul((last - first) as u64));
        if W::COUNT != LANES
            || step >= MAX_STRIDE
            || indexed.index(last) != end
            || (own ^ end) >> 32 != 0
        {
            return None;
        }
        let mut expected = W::splat(start as u32) + W::indexes() * W::splat(step as u32);
        for chunk in 0..=last / LANES {
            let differences = if indexed.index == IndexType::Wide {
                let [low, high] = W::load(indexed.indexes.cast::<u64>().add(chunk * LANES));
                low ^ expected | high ^ W::splat((own >> 32) as u32)
            } else {
                W::read(indexed.indexes.cast::<u32>().add(chunk * LANES)) ^ expected
            };
            if (lanes >> (chunk * LANES)) as u16 & !differences.equals(W::splat(0)).signs() as u16
                != 0
            {
                return None;
            }
            expected = expected + W::splat(step as u32 * LANES as u32);
        }
        Some([
            indexed.base.wrapping_add(start.wrapping_mul(indexed.scale)),
            step.wrapping_mul(indexed.scale),
        ])
    }
}
