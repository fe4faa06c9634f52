//! A block access as a load or a store for each element that a work-item holds. One that reaches
//! outside its region still runs as it is.

use super::Expander;
use crate::address::Access;
use crate::align::Align;
use crate::function::{Edge, Terminator, Value};
use crate::matrix::{BlockAccess, Region};
use crate::op::Op;
use crate::ops::Func;
use crate::ops::Width::{self, W8, W64};

/// The most loads or stores that one access becomes.
const MAX_PIECES: usize = 256;

/// A row and a column in memory, counted from the first block's corner.
type Place = [i64; 2];

/// Where the work-items find one piece of their buffers. Each run of so many goes on by one step
/// from work-item to work-item, and the runs follow one another by another.
#[derive(Clone, Copy)]
struct Spread {
    first: Place,
    run: usize,
    within: Place,
    between: Place,
}

impl Spread {
    fn of(places: &[Place]) -> Option<Self> {
        let step = |to: usize| {
            places.get(to).map_or([0; 2], |to| [0, 1].map(|axis| to[axis] - places[0][axis]))
        };
        let runs = (0..=places.len().ilog2()).rev().map(|level| 1 << level);
        let mut all =
            runs.map(|run| Self { first: places[0], run, within: step(1), between: step(run) });
        all.find(|spread| places.iter().enumerate().all(|(lane, &place)| spread.at(lane) == place))
    }

    fn at(&self, lane: usize) -> Place {
        let (runs, steps) = ((lane / self.run) as i64, (lane % self.run) as i64);
        [0, 1].map(|axis| self.first[axis] + runs * self.between[axis] + steps * self.within[axis])
    }
}

/// The rows and the columns of all the blocks together.
fn extent(block: BlockAccess) -> Place {
    let [height, width, count] = [block.height, block.width, block.count].map(i64::from);
    if block.downwards { [height * count, width] } else { [height, width * count] }
}

/// The width of the pieces in which a buffer is moved, and where each is. Padding is nowhere.
fn pieces(block: BlockAccess, size: usize) -> Option<(Width, Vec<Option<Spread>>)> {
    let element = block.element.bytes() as usize;
    let per_unit = Some(usize::from(block.unit) / element).filter(|&count| count > 0)?;
    let mut image = vec![None; (block.image_bytes() / element).next_multiple_of(per_unit * size)];
    let ([rows, columns], [height, width]) =
        (extent(block), [block.height, block.width].map(usize::from));
    for (row, column) in
        (0..rows as usize).flat_map(|row| (0..columns as usize).map(move |it| (row, it)))
    {
        let start = (row / height + column / width) * block.block_bytes();
        if !start.is_multiple_of(element) {
            return None;
        }
        image[start / element + block.position(row % height, column % width)] =
            Some([row as i64, column as i64]);
    }
    let is_in_a_row = |unit: &[Option<Place>]| {
        (0..)
            .zip(unit)
            .all(|(index, &place)| place == unit[0].map(|[row, column]| [row, column + index]))
    };
    let whole =
        Width::of_bytes(block.unit.into()).filter(|_| image.chunks(per_unit).all(is_in_a_row));
    let parts = if whole.is_some() { 1 } else { per_unit };
    let starts = (0..image.len()).step_by(per_unit * size).flat_map(|first| first..first + parts);
    let piece = |start: usize| {
        let places = Vec::from_iter((0..size).filter_map(|lane| image[start + lane * per_unit]));
        match places.len() {
            0 => Some(None),
            count => Spread::of(&places).filter(|_| count == size).map(Some),
        }
    };
    let pieces: Vec<_> = starts.map(piece).collect::<Option<_>>()?;
    (pieces.len() <= MAX_PIECES).then_some((whole.unwrap_or(block.element), pieces))
}

impl Expander<'_> {
    pub(super) fn block_access(
        &mut self,
        block: BlockAccess,
        args @ [base, buffer, operand]: [Value; 3],
    ) {
        let Some((piece, spreads)) = pieces(block, self.size) else {
            self.f.push(Op::BlockAccess(block), W8, &args);
            return;
        };
        let [pitch, size, place] = [0, 1, 2].map(|index| self.read(operand, index, W64));
        let ([width, height], [x, y]) = (self.f.halves(size), self.f.halves(place));
        let region = Region { base, width, height, pitch, x, y };
        let (general, after) = (self.f.block(), self.f.block());
        let is_outside = self.is_outside(block, region);
        self.f.branch_if(is_outside, general.into());
        self.move_pieces(block, region, buffer, piece, &spreads);
        self.f.terminate(Terminator::Jump(Edge::from(after)));

        // It has a buffer of its own, so that the other can be promoted.
        self.f.current = general;
        let bytes = spreads.len() as u64 * piece.bytes();
        let own = self.f.private(bytes);
        if block.access == Access::Write {
            self.copy(own, buffer, bytes);
        }
        self.f.block_access(block, region, own);
        if block.access == Access::Read {
            self.copy(buffer, own, bytes);
        }
        self.f.terminate(Terminator::Jump(Edge::from(after)));
        self.f.current = after;
    }

    fn is_outside(&mut self, block: BlockAccess, region: Region<Value>) -> Value {
        let sides = [(region.y, region.height, 1), (region.x, region.width, block.element.bytes())];
        let mut any = self.f.constant(W8, 0);
        for ((first, limit, scale), count) in sides.into_iter().zip(extent(block)) {
            let (first, limit) = (self.f.resize_signed(first, W64), self.f.resize(limit, W64));
            let end = self.f.offset(first, count as u64);
            let end = self.f.with_constant(Func::Mul, end, scale);
            for test in [
                self.f.compare_constant(Func::SLt, first, 0),
                self.f.compare(Func::SLt, limit, end),
            ] {
                any = self.f.apply(Func::Or, [any, test]);
            }
        }
        any
    }

    fn move_pieces(
        &mut self,
        block: BlockAccess,
        region: Region<Value>,
        buffer: Value,
        width: Width,
        spreads: &[Option<Spread>],
    ) {
        // `start`, moved on by `times` so many rows and columns.
        let moved = |this: &mut Self, start: Value, times: Value, [rows, columns]: Place| {
            let down = this.f.with_constant(Func::Mul, region.pitch, rows as u64);
            let step = this.f.offset(down, (columns as u64).wrapping_mul(block.element.bytes()));
            let distance = this.f.apply(Func::Mul, [times, step]);
            this.f.apply(Func::Add, [start, distance])
        };
        let [x, y] = [region.x, region.y].map(|at| self.f.resize_signed(at, W64));
        let row = moved(self, region.base, y, [1, 0]);
        let (corner, once) = (moved(self, row, x, [0, 1]), self.f.constant(W64, 1));
        for (index, spread) in spreads.iter().enumerate() {
            let address = spread.map(|Spread { first, run, within, between }| {
                let (lane, step) = (self.lane(self.size), self.lane(run));
                let runs = self.f.with_constant(Func::UDiv, lane, run as u64);
                let steps = [(runs, between), (step, within), (once, first)];
                steps.into_iter().fold(corner, |start, (times, by)| moved(self, start, times, by))
            });
            match (block.access, address) {
                (Access::Read, _) => {
                    let load = Op::Load { non_private: true, volatile: false, align: Align::BYTE };
                    let value = match address {
                        Some(address) => self.f.access(load, width, &[address]),
                        None => self.f.constant(width, 0),
                    };
                    self.write(buffer, index, value);
                }
                (Access::Write, Some(address)) => {
                    let value = self.read(buffer, index, width);
                    self.f.store(address, value, Align::BYTE);
                }
                (Access::Write, None) => {}
            }
        }
    }
}
