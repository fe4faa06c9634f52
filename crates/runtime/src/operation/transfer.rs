//! Copies and fills.

use std::ops::Range;
use std::sync::Arc;

use zemock_exec::{Access, AccessRange, Address};
use zemock_topology::QueueGroup;

use super::parallel::{PIECE, in_pieces};
use crate::device::Device;
use crate::error::Result;
use crate::memory::{Allocation, DeviceView, MemoryManager, Span};
use crate::observer::{CommandKind, Owner};
use crate::scheduler::{Execution, Failure, Operation, Remaining};

/// A copy of this size would not stay in the caches.
const STREAMED_BYTES: u64 = 16 << 20;

/// Where a box of bytes lies in a buffer.
#[derive(Clone, Copy)]
pub struct Layout {
    pub base: Address,
    pub origin: [u32; 3],
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Layout {
    /// Takes a pitch of 0 to mean that a box of this width and height ends its rows or slices.
    pub fn or_packed(self, width: u32, height: u32) -> Self {
        let ([x, y, _], or) =
            (self.origin.map(u64::from), |pitch, packed| if pitch == 0 { packed } else { pitch });
        let row_pitch = or(self.row_pitch, x + u64::from(width));
        let slice_pitch = or(self.slice_pitch, (y + u64::from(height)).saturating_mul(row_pitch));
        Self { row_pitch, slice_pitch, ..self }
    }
}

#[derive(Clone, Copy)]
enum Role {
    Source,
    Destination,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Destination => "destination",
        }
    }

    fn span(self, memory: &MemoryManager, address: Address, size: u64) -> Result<Span> {
        match self {
            Self::Source => memory.span(address, size, self.name()),
            Self::Destination => memory.destination(address, size),
        }
    }
}

/// One side of a copy, starting at the first byte of its box.
struct Side {
    span: Span,
    row_pitch: u64,
    slice_pitch: u64,
}

impl Side {
    fn new(
        memory: &MemoryManager,
        layout: Layout,
        [width, height, depth]: [u64; 3],
        role: Role,
    ) -> Result<Self> {
        let [x, y, z] = layout.origin.map(u128::from);
        let [row_pitch, slice_pitch] = [layout.row_pitch, layout.slice_pitch].map(u128::from);
        let start = u128::from(layout.base.0) + x + y * row_pitch + z * slice_pitch;
        let size = u128::from(width)
            + u128::from(height - 1) * row_pitch
            + u128::from(depth - 1) * slice_pitch;
        ensure!(layout.base.0 != 0, NullPointer, "the {} is null", role.name());
        ensure!(
            start + size <= u64::MAX.into(),
            InvalidSize,
            "the {} region runs past the end of memory",
            role.name()
        );
        let span = role.span(memory, Address(start as u64), size as u64)?;
        Ok(Self { span, row_pitch: row_pitch as u64, slice_pitch: slice_pitch as u64 })
    }

    fn offset(&self, row: u64, slice: u64) -> u64 {
        row * self.row_pitch + slice * self.slice_pitch
    }
}

/// A copy of a box of bytes. A linear copy is a box of one row.
pub struct Transfer {
    to: Side,
    from: Side,
    width: u64,
    height: u64,
    bytes: u64,
}

impl Transfer {
    pub fn linear(memory: &MemoryManager, to: Address, from: Address, bytes: u64) -> Result<Self> {
        let side = |address, role: Role| {
            role.span(memory, address, bytes).map(|span| Side {
                span,
                row_pitch: 0,
                slice_pitch: 0,
            })
        };
        Ok(Self {
            to: side(to, Role::Destination)?,
            from: side(from, Role::Source)?,
            width: bytes,
            height: 1,
            bytes,
        })
    }

    /// A depth of 0 stands for a two-dimensional region.
    pub fn region(
        memory: &MemoryManager,
        to: Layout,
        from: Layout,
        [width, height, depth]: [u32; 3],
    ) -> Result<Self> {
        if width == 0 || height == 0 {
            return Self::linear(memory, to.base, from.base, 0);
        }
        let extent @ [width, height, depth] = [width, height, depth.max(1)].map(u64::from);
        let (to, from) = (
            Side::new(memory, to, extent, Role::Destination)?,
            Side::new(memory, from, extent, Role::Source)?,
        );
        let bytes = (width * height).checked_mul(depth).filter(|&bytes| bytes < 1 << 47);
        let bytes =
            bytes.ok_or_else(|| error!(InvalidSize, "a region of {extent:?} is too large"))?;
        // Rows that follow each other on both sides are one long row.
        let is_packed = |side: &Side| {
            side.offset(height - 1, depth - 1) + width == bytes
                && (height == 1 || side.row_pitch == width)
        };
        let (width, height) =
            if is_packed(&to) && is_packed(&from) { (bytes, 1) } else { (width, height) };
        Ok(Self { to, from, width, height, bytes })
    }

    /// Whether the driver of `device` would make this copy itself, through a mapping of the card's
    /// memory. It does for a small one between ordinary memory and an allocation on one tile.
    pub(crate) fn is_for_the_cpu(&self, device: &Device) -> bool {
        let sides = [&self.to, &self.from].map(|side| side.span.allocations().next());
        let (allocation, limit) = match sides {
            [Some(to), None] => (to, device.properties.cpuCopyToDevice),
            [None, Some(from)] => (from, device.properties.cpuCopyFromDevice),
            _ => return false,
        };
        self.bytes <= limit
            && allocation.is_remote
            && matches!(allocation.owner, Owner::Application | Owner::Module)
            && matches!(allocation.homes[..], [home] if home.card == device.card.index)
    }

    /// The rows of one side, for an observer. Of a very tall box, it hears of only the first.
    fn rows(&self, side: &Side, access: Access) -> impl Iterator<Item = AccessRange> {
        const MAX_ROWS: u64 = 2048;
        let lines = 0..self.bytes.checked_div(self.width).unwrap_or(0).min(MAX_ROWS);
        lines.map(move |line| {
            touch(
                &side.span,
                side.offset(line % self.height, line / self.height),
                self.width,
                access,
            )
        })
    }

    /// Copies a range of the box's bytes, counted row by row.
    fn run(&self, mut range: Range<u64>) {
        while !range.is_empty() {
            let (line, column) = (range.start / self.width, range.start % self.width);
            let (slice, row) = (line / self.height, line % self.height);
            let size = (self.width - column).min(range.end - range.start);
            let (to, from) = (self.to.offset(row, slice), self.from.offset(row, slice));
            let streams = self.bytes >= STREAMED_BYTES && size >= PIECE / 4;
            let copy = if streams { Span::stream_from } else { Span::copy_from };
            copy(&self.to.span, to + column, &self.from.span, from + column, size);
            range.start += size;
        }
    }
}

impl Operation for Transfer {
    fn kind(&self) -> CommandKind {
        CommandKind::Copy
    }

    fn start(self: Arc<Self>, execution: Execution) -> std::result::Result<Remaining, Failure> {
        execution.may_write_flag(&self.to.span, self.bytes);
        let Execution { engine, threads, observer } = execution;
        engine.count_copy(Some(&self.from.span), &self.to.span, self.bytes);
        if let Some(observer) = observer {
            observer.accessed(
                &mut self.rows(&self.from, Access::Read).chain(self.rows(&self.to, Access::Write)),
            );
            for line in 0..self.bytes.checked_div(self.width).unwrap_or(0) {
                let start = |side: &Side| {
                    Address(
                        side.span.address.0 + side.offset(line % self.height, line / self.height),
                    )
                };
                observer.copied(start(&self.to), start(&self.from), self.width);
            }
        }
        // A row costs about as much as 64 bytes do.
        let piece = PIECE / 64 * self.width.clamp(1, 64);
        // In pieces, a move within one buffer would depend on their order.
        let is_move = self.width == self.bytes && self.to.span.overlaps(&self.from.span);
        let piece = if is_move { self.bytes } else { piece };
        Ok(in_pieces(self.bytes, piece, threads, move |range| self.run(range)))
    }

    fn ensure_host_has_room(&self, memory: &MemoryManager) -> Result<()> {
        // The rows of a box may share pages, so it is only watched as it runs.
        let linear = if self.width == self.bytes { self.bytes } else { 0 };
        let growth = pieces(linear).map(|(offset, size)| {
            self.to.span.growth(offset, size, self.from.span.is_untouched(offset, size))
        });
        memory.pressure.admit("a copy", linear, growth)
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        self.to.span.allocations().chain(self.from.span.allocations()).collect()
    }
}

pub struct Fill {
    to: Span,
    bytes: u64,
    /// One byte, or the pattern repeated until it is worth a `memcpy`.
    pattern: Vec<u8>,
}

impl Fill {
    /// For a list of this queue group. The last repeat may be cut short.
    pub(crate) fn new(
        DeviceView { device, memory }: &DeviceView,
        group: QueueGroup,
        to: Address,
        bytes: u64,
        pattern: &[u8],
    ) -> Result<Self> {
        let (length, limit) = (pattern.len(), group.maxMemoryFillPatternSize);
        card_rule!(length > 0, InvalidSize, "the pattern is empty");
        card_rule!(
            length <= limit,
            InvalidSize,
            "the pattern has {length} bytes, and the list's queue group takes at most {limit}"
        );
        let is_known = memory.is_known_to(device, to);
        // A copy engine is given a fill that starts in an allocation, wherever it ends.
        let span = memory.destination(to, bytes).map_err(|why| match why.misuse {
            Some(_) if !is_known || group.computes() => why.as_on_a_card(),
            _ => why,
        });
        let span = if to.0 == 0 && !is_known { None } else { Some(span?) };
        let span = span.filter(|_| is_known).ok_or_else(|| {
            let place = memory.describe(to);
            error!(
                InvalidArgument,
                "a fill takes only allocations and imported memory, and not {to}: {place}"
            )
            .as_on_a_card()
        })?;
        let pattern = match pattern {
            [first, rest @ ..] if rest.iter().all(|byte| byte == first) => vec![*first],
            _ => pattern.repeat((bytes.clamp(1, 4096) as usize).div_ceil(pattern.len())),
        };
        Ok(Self { to: span, bytes, pattern })
    }

    fn run(&self, range: Range<u64>) {
        if let [byte] = self.pattern[..] {
            return self.to.fill(range.start, range.end - range.start, byte);
        }
        for offset in range.clone().step_by(self.pattern.len()) {
            let size = self.pattern.len().min((range.end - offset) as usize);
            self.to.write(offset, &self.pattern[..size]);
        }
    }
}

impl Operation for Fill {
    fn kind(&self) -> CommandKind {
        CommandKind::Fill
    }

    fn start(self: Arc<Self>, execution: Execution) -> std::result::Result<Remaining, Failure> {
        execution.may_write_flag(&self.to, self.bytes);
        let Execution { engine, threads, observer } = execution;
        engine.count_copy(None, &self.to, self.bytes);
        if let Some(observer) = observer.filter(|_| self.bytes > 0) {
            observer.accessed(&mut [touch(&self.to, 0, self.bytes, Access::Write)].into_iter());
            observer.defined(self.to.address.0..self.to.address.0 + self.bytes);
        }
        let piece = PIECE.next_multiple_of(self.pattern.len() as u64);
        Ok(in_pieces(self.bytes, piece, threads, move |range| self.run(range)))
    }

    fn ensure_host_has_room(&self, memory: &MemoryManager) -> Result<()> {
        let growth = pieces(self.bytes)
            .map(|(offset, size)| self.to.growth(offset, size, self.pattern == [0]));
        memory.pressure.admit("a fill", self.bytes, growth)
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        self.to.allocations().collect()
    }
}

/// The offset and size of each piece of so many bytes.
fn pieces(bytes: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..bytes).step_by(PIECE as usize).map(move |offset| (offset, PIECE.min(bytes - offset)))
}

fn touch(span: &Span, offset: u64, size: u64, access: Access) -> AccessRange {
    let start = span.address.0 + offset;
    AccessRange {
        addresses: start..start + size,
        only: None,
        access,
        source: None,
        accessors: None,
    }
}
