//! Divergence analysis: how each value varies between work-items.
//!
//! A value's *shape* decides how often it is computed: once for the launch, once for each chunk, or
//! for each lane. It also shows which accesses are contiguous. Shapes follow from those of the
//! operands, and from control flow in two paths:
//!
//! - where lanes that took different sides of a branch meet, the block's parameters are varying;
//! - a value that is used outside a loop which lanes leave at different times is varying there,
//!   even if all lanes agree on it within each iteration (temporal divergence).

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::loops::Loops;
use super::low_bits::LowBits;
use super::provenance::Provenance;
use crate::function::{Block, Function, Terminator, TooLarge, Value};
use crate::op::{Input, Op, WorkItemId};
use crate::ops::Func;

/// How a value varies between work-items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The same for the whole launch.
    Uniform,
    /// Lane `i` of a chunk holds the chunk's value plus `i` times the stride.
    Strided { stride: u64 },
    /// Unrelated from lane to lane.
    Varying,
}

impl Shape {
    /// One value for all lanes of a chunk.
    pub const CHUNK_UNIFORM: Self = Self::Strided { stride: 0 };

    /// The difference between neighbouring lanes, if it is constant.
    pub fn stride(self) -> Option<u64> {
        match self {
            Self::Uniform => Some(0),
            Self::Strided { stride } => Some(stride),
            Self::Varying => None,
        }
    }
}

/// What code may assume about the lanes of a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneMode {
    /// The lanes of a chunk are neighbours in x, in one work-group.
    Rows,
    /// Nothing is known of the work-items in a chunk.
    Scattered,
    /// Nor do they keep to the order of the blocks, so each lane keeps all values for itself. This
    /// is for spin loops, irreducible loops, and barriers in divergent code.
    Independent,
}

impl LaneMode {
    /// Its name in dumps.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Scattered => "scattered",
            Self::Independent => "independent",
        }
    }
}

/// What is known of the launches that some code is built for, if it is not built for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The work-items that run together, in place of a chunk's: a power of two of whole chunks.
    pub lanes: u32,
    pub sub_group_size: u32,
    /// Powers of two that divide the size of a work-group in x, and the global id in x at which
    /// each row starts.
    pub row_size_factor: u32,
    pub row_start_factor: u32,
}

/// The shapes of all the values of a function.
pub struct Shapes<'a> {
    f: &'a Function,
    loops: &'a Loops,
    pub mode: LaneMode,
    pub provenance: Provenance<'a>,
    shapes: Vec<Option<Shape>>,
    geometry: Option<Geometry>,
    /// Those of each value's first lane. Without a geometry, none are sought.
    low_bits: Vec<LowBits>,
    /// The rank of the block that defines each value.
    defined_at: Vec<usize>,
    /// Loops that the lanes of a chunk may leave at different times.
    divergent: Vec<bool>,
    /// By rank: where lanes of one chunk arrive by different paths.
    joins: Vec<bool>,
    /// By rank: blocks that run while other lanes of the chunk wait elsewhere.
    partial: Vec<bool>,
}

impl<'a> Shapes<'a> {
    /// Falls back on [`LaneMode::Independent`] where the kernel needs it.
    pub fn new(f: &'a Function, loops: &'a Loops, mode: LaneMode) -> Result<Self, TooLarge> {
        Self::for_geometry(f, loops, mode, None)
    }

    pub fn for_geometry(
        f: &'a Function,
        loops: &'a Loops,
        mode: LaneMode,
        geometry: Option<Geometry>,
    ) -> Result<Self, TooLarge> {
        let mut this = Self {
            f,
            loops,
            mode: if loops.irreducible { LaneMode::Independent } else { mode },
            provenance: Provenance::new(f, loops)?,
            shapes: vec![None; f.value_count()],
            geometry,
            low_bits: vec![LowBits::UNKNOWN; geometry.map_or(0, |_| f.value_count())],
            defined_at: vec![0; f.value_count()],
            divergent: vec![false; loops.all.len()],
            joins: vec![false; loops.order.len()],
            partial: vec![false; loops.order.len()],
        };
        for (rank, &block) in loops.order.iter().enumerate() {
            for &value in f[block].params.iter().chain(&f[block].insts) {
                this.defined_at[value.index()] = rank;
            }
        }
        let mut followed = vec![this.mode == LaneMode::Independent; loops.order.len()];
        while this.propagate(&mut followed)? {}
        let mut blocks = loops.order.iter().zip(&this.partial);
        if blocks.any(|(&block, &partial)| {
            partial && matches!(f[block].terminator, Terminator::Barrier { .. })
        }) {
            return Self::new(f, loops, LaneMode::Independent);
        }
        Ok(this)
    }

    /// The shape of a value where it is defined.
    pub fn of(&self, value: Value) -> Shape {
        self.known(value).unwrap_or(Shape::Varying)
    }

    /// The shape of a value as the block at `rank` sees it.
    pub fn at(&self, value: Value, rank: usize) -> Shape {
        self.known_at(value, rank).unwrap_or(Shape::Varying)
    }

    /// Whether other lanes may define `value` again before the block at `rank` reads it.
    pub fn escapes(&self, value: Value, rank: usize) -> bool {
        let definition = self.defined_at[value.index()];
        if definition == rank || self.known(value) == Some(Shape::Uniform) {
            return false;
        }
        self.mode == LaneMode::Independent
            || self.loops.between(definition, rank).any(|index| self.divergent[index])
    }

    /// Whether the lanes of a chunk may leave a loop in different iterations.
    pub fn is_divergent(&self, index: usize) -> bool {
        self.divergent[index]
    }

    /// Those of the value's first lane, unless it is varying.
    pub fn low_bits(&self, value: Value) -> LowBits {
        let Some(geometry) = self.geometry else { return LowBits::UNKNOWN };
        match self.f[value].op {
            Op::Const(bits) => LowBits::exactly(bits),
            Op::Input(Input::SubGroupSize) => LowBits::exactly(geometry.sub_group_size.into()),
            Op::Input(Input::GroupSize(0)) => LowBits::multiple_of(geometry.row_size_factor),
            Op::Input(Input::GlobalOffset(0)) => LowBits::multiple_of(geometry.row_start_factor),
            _ if self.of(value) == Shape::Varying => LowBits::UNKNOWN,
            Op::WorkItemId(WorkItemId::Local(0)) => LowBits::multiple_of(geometry.lanes),
            Op::WorkItemId(WorkItemId::Global(0)) => {
                LowBits::multiple_of(geometry.lanes.min(geometry.row_start_factor))
            }
            _ => self.low_bits[value.index()],
        }
    }

    /// The value, if it is the same in all launches of the geometry.
    pub fn constant(&self, value: Value) -> Option<u64> {
        let known = || self.low_bits(value).constant().filter(|_| self.of(value) == Shape::Uniform);
        self.f.as_constant(value).or_else(known)
    }

    /// Works out the known bits of an instruction. Returns whether they have changed.
    fn infer_low_bits(&mut self, value: Value) -> bool {
        let inst = &self.f[value];
        let (Some(_), Op::Pure(func)) = (self.geometry, inst.op) else { return false };
        let Some(definition) = self.f.definition(func, inst.width, &inst.args) else {
            return false;
        };
        let arg = |index| inst.args.get(index).map_or(LowBits::exactly(0), |&it| self.low_bits(it));
        let bits = LowBits::after(func, &definition, [0, 1, 2].map(arg));
        std::mem::replace(&mut self.low_bits[value.index()], bits) != bits
    }

    /// The stride of an operation on one argument that has a stride and one that has none, as far
    /// as their known bits tell.
    fn stride_by_low_bits(&self, value: Value, func: Func, rank: usize) -> Option<u64> {
        let (lanes, args) = (self.geometry?.lanes.into(), &self.f[value].args);
        let stride = |value| self.at(value, rank).stride();
        let (rising, other) = match args[..] {
            [only] => (only, LowBits::exactly(0)),
            [left, right] if stride(right) == Some(0) => (left, self.low_bits(right)),
            [left, right] if stride(left) == Some(0) && func.commutes() => {
                (right, self.low_bits(left))
            }
            _ => return None,
        };
        let width = self.f[rising].width;
        self.low_bits(rising).stride_after(func, [stride(rising)?, lanes], width, other)
    }

    fn known(&self, value: Value) -> Option<Shape> {
        match self.f[value].op {
            Op::Const(_) | Op::Input(_) | Op::Private { .. } => Some(Shape::Uniform),
            Op::WorkItemId(_) if self.mode != LaneMode::Rows => Some(Shape::Varying),
            Op::WorkItemId(WorkItemId::Global(0) | WorkItemId::Local(0)) => {
                Some(Shape::Strided { stride: 1 })
            }
            Op::WorkItemId(_) => Some(Shape::CHUNK_UNIFORM),
            _ => self.shapes[value.index()],
        }
    }

    fn known_at(&self, value: Value, rank: usize) -> Option<Shape> {
        self.known(value)
            .map(|shape| if self.escapes(value, rank) { Shape::Varying } else { shape })
    }

    /// One pass, in which shapes only become more general. Returns whether any did.
    fn propagate(&mut self, followed: &mut [bool]) -> Result<bool, TooLarge> {
        let (f, mut changed) = (self.f, false);
        for (rank, &block) in self.loops.order.iter().enumerate() {
            let moves: usize = f[block].terminator.edges().iter().map(|edge| edge.args.len()).sum();
            f.charge((1 + f[block].insts.len() + moves) * (1 + self.loops.around(rank).count()))?;
            for &value in &f[block].insts {
                let shape = self.infer(value, rank);
                changed |= self.shapes[value.index()].replace(shape) != Some(shape);
                changed |= self.infer_low_bits(value);
            }
            if let Some(condition) = f[block].terminator.condition()
                && self.at(condition, rank).stride() != Some(0)
                && !std::mem::replace(&mut followed[rank], true)
            {
                self.follow_divergence(rank)?;
                changed = true;
            }
            for edge in f[block].terminator.edges() {
                let target = self.loops.rank(edge.target);
                let per_lane = self.joins[target] || self.mode == LaneMode::Independent;
                for (&param, &arg) in f[edge.target].params.iter().zip(&edge.args) {
                    let stride = self.at(arg, target).stride().filter(|_| !per_lane);
                    let shape = stride.map_or(Shape::Varying, |stride| Shape::Strided { stride });
                    let old = self.shapes[param.index()];
                    let new =
                        if old.is_none_or(|old| old == shape) { shape } else { Shape::Varying };
                    self.shapes[param.index()] = Some(new);
                    changed |= old != Some(new) && (old.is_some() || target <= rank);
                    if self.geometry.is_some() {
                        let (bits, known) = (self.low_bits(arg), &mut self.low_bits[param.index()]);
                        let bits = if old.is_some() { known.meet(bits) } else { bits };
                        changed |= std::mem::replace(known, bits) != bits;
                    }
                }
            }
        }
        Ok(changed)
    }

    /// The shape of an instruction's result, from those of its operands.
    fn infer(&self, value: Value, rank: usize) -> Shape {
        let inst = &self.f[value];
        let shape = |index: usize| self.at(inst.args[index], rank);
        let mut shapes = (0..inst.args.len()).map(shape);
        let stride = match inst.op {
            Op::Private { .. } => return Shape::Uniform,
            Op::Pure(_) if shapes.clone().all(|shape| shape == Shape::Uniform) => {
                return Shape::Uniform;
            }
            _ if self.mode == LaneMode::Independent => None,
            Op::Pure(_) if shapes.all(|shape| shape.stride() == Some(0)) => Some(0),
            Op::Pure(func) => shape(0).stride().and_then(|left| match func {
                Func::Add => Some(left.wrapping_add(shape(1).stride()?)),
                Func::Sub => Some(left.wrapping_sub(shape(1).stride()?)),
                Func::Mul => Some(left.wrapping_mul(self.constant(inst.args[1])?)),
                Func::Resize if inst.width < self.f[inst.args[0]].width => Some(left),
                _ => self.stride_by_low_bits(value, func, rank),
            }),
            Op::Load { non_private, volatile: false, .. }
                if non_private || !self.provenance.may_be_private(inst.args[0]) =>
            {
                shape(0).stride().filter(|&stride| stride == 0)
            }
            _ => None,
        };
        stride
            .map_or(Shape::Varying, |stride| Shape::Strided { stride: stride & inst.width.mask() })
    }

    /// Walks on from a branch that parts the lanes of a chunk, until they are together again.
    /// Each path carries a label, and a block that two labels reach is a join.
    fn follow_divergence(&mut self, branch: usize) -> Result<(), TooLarge> {
        let (f, loops) = (self.f, self.loops);
        let mut paths = Paths::default();
        for edge in f[loops.order[branch]].terminator.edges() {
            let label = paths.fresh();
            self.reach(&mut paths, branch, edge.target, label);
        }
        while let Some((point, label)) = paths.waiting.pop_first() {
            if paths.waiting.is_empty() {
                break;
            }
            match point {
                (rank, None) => {
                    f.charge(8)?;
                    self.partial[rank] = true;
                    for edge in f[loops.order[rank]].terminator.edges() {
                        self.reach(&mut paths, rank, edge.target, label);
                    }
                }
                // Some lanes go round again while others wait outside, and may take any exit.
                (_, Some(index)) => {
                    let blocks = loops.all[index].blocks.clone();
                    f.charge(8 * blocks.len())?;
                    if !blocks.contains(&branch) {
                        continue;
                    }
                    self.divergent[index] = true;
                    for rank in blocks.clone() {
                        self.partial[rank] = true;
                        let edges = f[loops.order[rank]].terminator.edges().iter();
                        for exit in edges.filter(|e| !blocks.contains(&loops.rank(e.target))) {
                            let label = paths.fresh();
                            self.reach(&mut paths, rank, exit.target, label);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Extends a labelled path along the edge from the block at rank `from` to `target`.
    fn reach(&mut self, paths: &mut Paths, from: usize, target: Block, label: u32) {
        // Lanes that only have to return hold up nobody.
        if self.f[target].only_returns() {
            return;
        }
        let rank = self.loops.rank(target);
        let point = if rank > from { (rank, None) } else { (from, self.loops.around(rank).next()) };
        let fresh = paths.fresh();
        match paths.waiting.entry(point) {
            Entry::Vacant(entry) => {
                entry.insert(label);
            }
            Entry::Occupied(mut entry) if *entry.get() != label && rank > from => {
                self.joins[rank] = true;
                entry.insert(fresh);
            }
            Entry::Occupied(_) => {}
        }
    }
}

/// The frontier of the walk from a divergent branch.
#[derive(Default)]
struct Paths {
    /// Labels by rank. With a loop, the point is the back edge that follows the block.
    waiting: BTreeMap<(usize, Option<usize>), u32>,
    labels: u32,
}

impl Paths {
    fn fresh(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }
}
