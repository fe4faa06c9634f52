//! How each value varies between work-items, which decides how often it must be computed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::provenance::Provenance;
use super::{Block, End, Function, Loops, Op, Position, TooLarge, Value};
use crate::ops::Func;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The same for the whole launch.
    Uniform,
    /// Lane `i` of a chunk holds the chunk's value plus `i` times the stride.
    Row {
        stride: u64,
    },
    Lane,
}

impl Shape {
    pub const FLAT: Self = Self::Row { stride: 0 };

    pub fn stride(self) -> Option<u64> {
        match self {
            Self::Uniform => Some(0),
            Self::Row { stride } => Some(stride),
            Self::Lane => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The lanes of a chunk are neighbours in x, in one work-group.
    Rows,
    /// Nothing is known of the work-items in a chunk.
    Scattered,
    /// Nor do they keep to the order of the blocks, so each keeps all values for itself.
    Independent,
}

pub struct Shapes<'a> {
    f: &'a Function,
    loops: &'a Loops,
    pub mode: Mode,
    pub provenance: Provenance<'a>,
    shapes: Vec<Option<Shape>>,
    /// The rank of the block that defines each value.
    homes: Vec<usize>,
    /// Loops that the lanes of a chunk may leave at different times.
    divergent: Vec<bool>,
    /// By rank: where lanes of one chunk arrive by different ways.
    joins: Vec<bool>,
    /// By rank: blocks that run while other lanes of the chunk wait elsewhere.
    partial: Vec<bool>,
}

impl<'a> Shapes<'a> {
    /// Falls back on [`Mode::Independent`] where the kernel needs it.
    pub fn new(f: &'a Function, loops: &'a Loops, mode: Mode) -> Result<Self, TooLarge> {
        let mut this = Self {
            f,
            loops,
            mode: if loops.irreducible { Mode::Independent } else { mode },
            provenance: Provenance::new(f, loops)?,
            shapes: vec![None; f.value_count()],
            homes: vec![0; f.value_count()],
            divergent: vec![false; loops.all.len()],
            joins: vec![false; loops.order.len()],
            partial: vec![false; loops.order.len()],
        };
        for (rank, &block) in loops.order.iter().enumerate() {
            for &value in f[block].params.iter().chain(&f[block].insts) {
                this.homes[value.index()] = rank;
            }
        }
        let mut followed = vec![this.mode == Mode::Independent; loops.order.len()];
        while this.propagate(&mut followed)? {}
        let mut blocks = loops.order.iter().zip(&this.partial);
        if blocks.any(|(&block, &partial)| partial && matches!(f[block].end, End::Barrier(..))) {
            return Self::new(f, loops, Mode::Independent);
        }
        Ok(this)
    }

    /// The shape of a value where it is defined.
    pub fn of(&self, value: Value) -> Shape {
        self.known(value).unwrap_or(Shape::Lane)
    }

    /// The shape of a value as the block at `rank` sees it.
    pub fn at(&self, value: Value, rank: usize) -> Shape {
        self.known_at(value, rank).unwrap_or(Shape::Lane)
    }

    /// Whether other lanes may define `value` again before the block at `rank` reads it.
    pub fn escapes(&self, value: Value, rank: usize) -> bool {
        let home = self.homes[value.index()];
        if home == rank || self.known(value) == Some(Shape::Uniform) {
            return false;
        }
        self.mode == Mode::Independent
            || self.loops.between(home, rank).any(|index| self.divergent[index])
    }

    pub fn is_divergent(&self, index: usize) -> bool {
        self.divergent[index]
    }

    fn known(&self, value: Value) -> Option<Shape> {
        match self.f[value].op {
            Op::Const(_) | Op::Input(_) | Op::Private { .. } => Some(Shape::Uniform),
            Op::Position(_) if self.mode != Mode::Rows => Some(Shape::Lane),
            Op::Position(Position::Global(0) | Position::Local(0)) => {
                Some(Shape::Row { stride: 1 })
            }
            Op::Position(_) => Some(Shape::FLAT),
            _ => self.shapes[value.index()],
        }
    }

    fn known_at(&self, value: Value, rank: usize) -> Option<Shape> {
        self.known(value).map(|shape| if self.escapes(value, rank) { Shape::Lane } else { shape })
    }

    /// One pass, in which shapes only become more general. Returns whether any did.
    fn propagate(&mut self, followed: &mut [bool]) -> Result<bool, TooLarge> {
        let (f, mut changed) = (self.f, false);
        for (rank, &block) in self.loops.order.iter().enumerate() {
            let moves: usize = f[block].end.edges().iter().map(|edge| edge.args.len()).sum();
            f.spend((1 + f[block].insts.len() + moves) * (1 + self.loops.around(rank).count()))?;
            for &value in &f[block].insts {
                let shape = self.infer(value, rank);
                changed |= self.shapes[value.index()].replace(shape) != Some(shape);
            }
            if let Some(condition) = f[block].end.condition()
                && self.at(condition, rank).stride() != Some(0)
                && !std::mem::replace(&mut followed[rank], true)
            {
                self.follow_divergence(rank)?;
                changed = true;
            }
            for edge in f[block].end.edges() {
                let target = self.loops.rank(edge.target);
                let per_lane = self.joins[target] || self.mode == Mode::Independent;
                for (&param, &arg) in f[edge.target].params.iter().zip(&edge.args) {
                    let stride = self.at(arg, target).stride().filter(|_| !per_lane);
                    let shape = stride.map_or(Shape::Lane, |stride| Shape::Row { stride });
                    let old = self.shapes[param.index()];
                    let new = if old.is_none_or(|old| old == shape) { shape } else { Shape::Lane };
                    self.shapes[param.index()] = Some(new);
                    changed |= old != Some(new) && (old.is_some() || target <= rank);
                }
            }
        }
        Ok(changed)
    }

    fn infer(&self, value: Value, rank: usize) -> Shape {
        let inst = &self.f[value];
        let shape = |index: usize| self.at(inst.args[index], rank);
        let mut shapes = (0..inst.args.len()).map(shape);
        let stride = match inst.op {
            Op::Private { .. } => return Shape::Uniform,
            Op::Pure(_) if shapes.clone().all(|shape| shape == Shape::Uniform) => {
                return Shape::Uniform;
            }
            _ if self.mode == Mode::Independent => None,
            Op::Pure(_) if shapes.all(|shape| shape.stride() == Some(0)) => Some(0),
            Op::Pure(func) => shape(0).stride().and_then(|left| match func {
                Func::Add => Some(left.wrapping_add(shape(1).stride()?)),
                Func::Sub => Some(left.wrapping_sub(shape(1).stride()?)),
                Func::Mul => Some(left.wrapping_mul(self.f.as_constant(inst.args[1])?)),
                Func::Resize if inst.width < self.f[inst.args[0]].width => Some(left),
                _ => None,
            }),
            Op::Load { shared, volatile: false }
                if shared || !self.provenance.may_be_private(inst.args[0]) =>
            {
                shape(0).stride().filter(|&stride| stride == 0)
            }
            _ => None,
        };
        stride.map_or(Shape::Lane, |stride| Shape::Row { stride: stride & inst.width.mask() })
    }

    /// Walks on from a branch that parts the lanes of a chunk, until they are together again.
    /// Each way carries a label, and a block that two labels reach is a join.
    fn follow_divergence(&mut self, branch: usize) -> Result<(), TooLarge> {
        let (f, loops) = (self.f, self.loops);
        let mut ways = Ways::default();
        for edge in f[loops.order[branch]].end.edges() {
            let label = ways.fresh();
            self.reach(&mut ways, branch, edge.target, label);
        }
        while let Some((place, label)) = ways.waiting.pop_first() {
            if ways.waiting.is_empty() {
                break;
            }
            match place {
                (rank, None) => {
                    f.spend(8)?;
                    self.partial[rank] = true;
                    for edge in f[loops.order[rank]].end.edges() {
                        self.reach(&mut ways, rank, edge.target, label);
                    }
                }
                // Some lanes go round again while others wait outside, and may take any exit.
                (_, Some(index)) => {
                    let blocks = loops.all[index].blocks.clone();
                    f.spend(8 * blocks.len())?;
                    if !blocks.contains(&branch) {
                        continue;
                    }
                    self.divergent[index] = true;
                    for rank in blocks.clone() {
                        self.partial[rank] = true;
                        let edges = f[loops.order[rank]].end.edges().iter();
                        for exit in edges.filter(|e| !blocks.contains(&loops.rank(e.target))) {
                            let label = ways.fresh();
                            self.reach(&mut ways, rank, exit.target, label);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn reach(&mut self, ways: &mut Ways, from: usize, target: Block, label: u32) {
        // Lanes that only have to return hold up nobody.
        if self.f[target].only_returns() {
            return;
        }
        let rank = self.loops.rank(target);
        let place = if rank > from { (rank, None) } else { (from, self.loops.around(rank).next()) };
        let fresh = ways.fresh();
        match ways.waiting.entry(place) {
            Entry::Vacant(entry) => drop(entry.insert(label)),
            Entry::Occupied(mut entry) if *entry.get() != label && rank > from => {
                self.joins[rank] = true;
                entry.insert(fresh);
            }
            Entry::Occupied(_) => {}
        }
    }
}

#[derive(Default)]
struct Ways {
    /// Labels by rank. With a loop, the place is the back edge that follows the block.
    waiting: BTreeMap<(usize, Option<usize>), u32>,
    labels: u32,
}

impl Ways {
    fn fresh(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }
}
