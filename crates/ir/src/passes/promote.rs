//! The `promote` pass: scalar replacement of aggregates, and promotion of memory to registers.
//!
//! A private variable becomes SSA values if every access to it is at a constant offset, and its
//! address is used for nothing else. It is cut into slices at the edges of its accesses. An access
//! that spans several slices is halved until it meets them, so unions and copies of structs need no
//! special case. Each slice is then put in SSA form by the method of Cytron and others: parameters
//! go at the iterated dominance frontier of its stores, and a walk of the dominator tree renames.
//!
//! A variable that is only ever loaded and stored as one long vector becomes a single slice.

use std::collections::BTreeSet;
use std::mem::take;

use rustc_hash::FxHashMap;

use super::aliases::Aliases;
use crate::analysis::Cfg;
use crate::function::{Block, Function, Inst, TooLarge, Value};
use crate::op::Op;
use crate::ops::{Func, Width};
use crate::vector::{VectorKind, VectorOp};

struct Variable {
    size: u64,
    declared_in: Block,
    /// Whether its address is used in a way that keeps it in memory.
    escapes: bool,
    accesses: Vec<(u64, Width)>,
    /// The size of the long vector that it holds, if it holds one.
    vector: Option<u64>,
    cuts: BTreeSet<u64>,
}

/// What a load or a store moves.
#[derive(Clone, Copy)]
enum Moved {
    Scalar(Width),
    /// So many bytes.
    Vector(u64),
}

impl Moved {
    fn by(inst: &Inst) -> Option<Self> {
        use VectorKind::{Load, Store};
        match inst.op {
            Op::Load { .. } | Op::Store { .. } => Some(Self::Scalar(inst.width)),
            Op::Vector(VectorOp { kind: Load(_) | Store(_), element, count }) => {
                Some(Self::Vector(element.bytes() * u64::from(count)))
            }
            _ => None,
        }
    }
}

struct Slice {
    width: Width,
    declared_in: Block,
    stored_in: Vec<Block>,
    /// Whether some block reads it before writing it.
    crosses_blocks: bool,
    /// Its value at the point that renaming has come to.
    value: Value,
}

struct Promotion<'a> {
    f: &'a mut Function,
    variables: FxHashMap<Value, Variable>,
    slices: Vec<Slice>,
    slice_at: FxHashMap<(Value, u64), usize>,
    /// Slices and the values that they had, to be put back on leaving a dominator.
    undo: Vec<(usize, Value)>,
}

/// Returns whether any variable was promoted.
pub fn promote(f: &mut Function, cfg: &Cfg, aliases: &mut Aliases) -> Result<bool, TooLarge> {
    let mut variables = find_variables(f, cfg);
    variables.retain(|_, it| !it.escapes && (it.vector.is_none() || it.accesses.is_empty()));
    if variables.is_empty() {
        return Ok(false);
    }
    variables.values_mut().for_each(Variable::cut);
    let (slices, slice_at, undo) = Default::default();
    let mut promotion = Promotion { f, variables, slices, slice_at, undo };
    promotion.find_slices(cfg);
    let params = promotion.place_params(cfg)?;
    promotion.rename(cfg, &params, aliases)?;
    Ok(true)
}

/// The private variables by their addresses, with the accesses to each.
fn find_variables(f: &Function, cfg: &Cfg) -> FxHashMap<Value, Variable> {
    let mut variables = FxHashMap::default();
    for &declared_in in &cfg.order {
        for &value in &f[declared_in].insts {
            if let Op::Private { size } = f[value].op {
                let (escapes, accesses, vector, cuts) = Default::default();
                let variable = Variable { size, declared_in, escapes, accesses, vector, cuts };
                variables.insert(value, variable);
            }
        }
    }
    let mut used = |value, access: Option<Moved>| {
        let (base, offset) = f.split_offset(value);
        if let Some(variable) = variables.get_mut(&base) {
            // An access out of bounds stays in memory, where it is reported.
            match access {
                Some(Moved::Scalar(width))
                    if offset.saturating_add(width.bytes()) <= variable.size =>
                {
                    variable.accesses.push((offset, width));
                }
                Some(Moved::Vector(bytes)) if offset == 0 && bytes <= variable.size => {
                    variable.escapes |= *variable.vector.get_or_insert(bytes) != bytes;
                }
                _ => variable.escapes = true,
            }
        }
    };
    for &block in &cfg.order {
        for &value in &f[block].insts {
            let inst = &f[value];
            if let Some((base, _)) = f.as_with_constant(value, Func::Add)
                && matches!(f[base].op, Op::Private { .. })
            {
                continue;
            }
            for (index, &arg) in inst.args.iter().enumerate() {
                used(arg, Moved::by(inst).filter(|_| index == 0));
            }
        }
        f[block]
            .terminator
            .edges()
            .iter()
            .flat_map(|edge| &edge.args)
            .for_each(|&arg| used(arg, None));
    }
    variables
}

impl Variable {
    /// Finds the offsets at which the variable is cut, so that every access is a whole slice, or
    /// can be halved into whole slices.
    fn cut(&mut self) {
        self.accesses.sort_unstable();
        self.accesses.dedup();
        let mut work = take(&mut self.accesses);
        self.cuts.extend(work.iter().flat_map(|&(at, width)| [at, at + width.bytes()]));
        let mut whole: BTreeSet<(u64, Width)> = BTreeSet::new();
        while let Some((at, width)) = work.pop() {
            if !self.is_cut(at, width) {
                whole.insert((at, width));
                continue;
            }
            let middle = at + width.half().bytes();
            work.extend([(at, width.half()), (middle, width.half())]);
            if self.cuts.insert(middle) {
                let near = (middle.saturating_sub(7), Width::W8)..(middle, Width::W8);
                for access in whole.range(near).copied().collect::<Vec<_>>() {
                    whole.remove(&access);
                    work.push(access);
                }
            }
        }
    }

    fn is_cut(&self, at: u64, width: Width) -> bool {
        self.cuts.range(at + 1..at + width.bytes()).next().is_some()
    }
}

impl Promotion<'_> {
    /// The variable and offset, if `value` is an access to one that is being promoted.
    fn target(&self, value: Value) -> Option<(Value, u64)> {
        let inst = &self.f[value];
        let address = Moved::by(inst).and(inst.args.first());
        Some(self.f.split_offset(*address?)).filter(|(base, _)| self.variables.contains_key(base))
    }

    /// Makes the slices, and notes where each is stored and read.
    fn find_slices(&mut self, cfg: &Cfg) {
        let mut parts = Vec::new();
        for &block in &cfg.order {
            for index in 0..self.f[block].insts.len() {
                let access = self.f[block].insts[index];
                let Some((base, offset)) = self.target(access) else { continue };
                let variable = &self.variables[&base];
                let is_vector = variable.vector.is_some();
                parts.push((offset, if is_vector { Width::W64 } else { self.f[access].width }));
                while let Some((at, width)) = parts.pop() {
                    if variable.is_cut(at, width) {
                        parts.extend([at, at + width.half().bytes()].map(|at| (at, width.half())));
                        continue;
                    }
                    let slice = *self.slice_at.entry((base, at)).or_insert_with(|| {
                        self.slices.push(Slice {
                            width,
                            declared_in: variable.declared_in,
                            stored_in: Vec::new(),
                            crosses_blocks: false,
                            // The only constant that stands for a long vector is zero.
                            value: if is_vector {
                                self.f.constant(width, 0)
                            } else {
                                self.f.unwritten(width)
                            },
                        });
                        self.slices.len() - 1
                    });
                    let slice = &mut self.slices[slice];
                    match self.f[access].op {
                        _ if slice.stored_in.last() == Some(&block) => {}
                        op if !op.has_result() => slice.stored_in.push(block),
                        _ => slice.crosses_blocks = true,
                    }
                }
            }
        }
    }

    /// Adds a parameter wherever two versions of a slice meet, and lists them by block.
    fn place_params(&mut self, cfg: &Cfg) -> Result<Vec<Vec<(usize, Value)>>, TooLarge> {
        let mut frontiers = vec![Vec::new(); self.f.block_count()];
        for &join in &cfg.order {
            for &pred in &cfg.preds[join.index()] {
                let mut runner = pred;
                while runner != cfg.idom[join.index()]
                    && frontiers[runner.index()].last() != Some(&join)
                {
                    self.f.charge(4)?;
                    frontiers[runner.index()].push(join);
                    runner = cfg.idom[runner.index()];
                }
            }
        }
        let mut params: Vec<Vec<(usize, Value)>> = vec![Vec::new(); self.f.block_count()];
        for (index, slice) in self.slices.iter_mut().enumerate().filter(|(_, s)| s.crosses_blocks) {
            while let Some(block) = slice.stored_in.pop() {
                self.f.charge(frontiers[block.index()].len())?;
                for &join in &frontiers[block.index()] {
                    let is_in_scope =
                        join != slice.declared_in && cfg.dominates(slice.declared_in, join);
                    if is_in_scope && params[join.index()].last().is_none_or(|last| last.0 != index)
                    {
                        params[join.index()].push((index, self.f.param(join, slice.width)));
                        slice.stored_in.push(join);
                    }
                }
            }
        }
        Ok(params)
    }

    /// Replaces each load by the current value of its slices, and passes those values along edges.
    fn rename(
        &mut self,
        cfg: &Cfg,
        params: &[Vec<(usize, Value)>],
        aliases: &mut Aliases,
    ) -> Result<(), TooLarge> {
        let mut dominators: Vec<(Block, usize)> = Vec::new();
        for block in cfg.dominator_preorder() {
            while let Some((_, mark)) = dominators.pop_if(|top| !cfg.dominates(top.0, block)) {
                for (slice, value) in self.undo.drain(mark..).rev() {
                    self.slices[slice].value = value;
                }
            }
            dominators.push((block, self.undo.len()));
            params[block.index()].iter().for_each(|&(slice, param)| self.assign(slice, param));
            self.f.current = block;
            for value in take(&mut self.f[block].insts) {
                self.f.charge(1)?;
                match (self.target(value), self.f[value].op) {
                    (Some((base, at)), op) if !op.has_result() => {
                        self.write(base, at, aliases.get(self.f[value].args[1]));
                    }
                    (Some((base, at)), _) => {
                        let width = self.f[value].width;
                        aliases.set(value, self.read(base, at, width));
                    }
                    (None, _) => self.f[block].insts.push(value),
                }
            }
            let mut added = 0;
            for edge in self.f[block].terminator.edges_mut() {
                let slices = &params[edge.target.index()];
                edge.args.extend(slices.iter().map(|&(slice, _)| self.slices[slice].value));
                added += slices.len();
            }
            self.f.charge(4 * added)?;
        }
        Ok(())
    }

    fn assign(&mut self, slice: usize, value: Value) {
        self.undo.push((slice, std::mem::replace(&mut self.slices[slice].value, value)));
    }

    fn write(&mut self, base: Value, at: u64, value: Value) {
        let width = self.f[value].width;
        if self.variables[&base].is_cut(at, width) {
            let [low, high] = self.f.halves(value);
            self.write(base, at, low);
            self.write(base, at + width.half().bytes(), high);
        } else {
            self.assign(self.slice_at[&(base, at)], value);
        }
    }

    fn read(&mut self, base: Value, at: u64, width: Width) -> Value {
        if !self.variables[&base].is_cut(at, width) {
            return self.slices[self.slice_at[&(base, at)]].value;
        }
        let low = self.read(base, at, width.half());
        let high = self.read(base, at + width.half().bytes(), width.half());
        self.f.concat(low, high)
    }
}
