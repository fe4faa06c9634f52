//! Gives registers their places, sharing them so that a batch stays in the nearest cache.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Index, Range};

use rustc_hash::FxHashMap;

use super::code::{Action, Block, Code, Exit, Kind, Preset, Step};
use crate::ir::{Function, Loops, Mode, TooLarge};
use crate::lanes::{LANES, Register};
use crate::ops::Width;

/// With this, offsets in a batch fit in 32 bits.
const MAX_REGISTER_BYTES: u64 = 1 << 24;
const CACHE_LINE: u32 = 64;
/// How many times a loop is guessed to run.
const TRIPS: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Uniform,
    Row,
    Lane,
}

/// A register that has no place yet. Until it does, its offset is its number.
#[derive(Clone, Copy)]
pub struct Virtual {
    pub class: Class,
    pub width: Width,
    /// Whether it carries a value between blocks when lanes run independently.
    kept: bool,
}

#[derive(Default)]
pub struct DraftBlock {
    pub steps: Vec<Step>,
    /// These two are by edge.
    pub moves: [Vec<Step>; 2],
    pub in_place: [Vec<Register>; 2],
    pub convergent: bool,
}

pub struct Draft {
    pub code: Code,
    pub blocks: Vec<(DraftBlock, Exit)>,
    pub virtuals: Vec<Virtual>,
    constants: FxHashMap<(Width, u64), Register>,
}

impl Index<Register> for Draft {
    type Output = Virtual;

    fn index(&self, register: Register) -> &Virtual {
        &self.virtuals[register.offset as usize]
    }
}

/// A time in the code, and the rank of the block that it is in.
type Moment = (usize, usize);

impl Draft {
    pub fn new(mode: Mode) -> Self {
        let code = Code {
            mode,
            blocks: Vec::new(),
            steps: Vec::new(),
            presets: Vec::new(),
            prologue: Vec::new(),
            positions: Vec::new(),
            uniform_size: 0,
            frame_size: 0,
            lane_size: 0,
            spare_row: Register::default(),
            sites: Vec::new(),
            privates: Vec::new(),
            private_size: 0,
            grouped: false,
            polls: false,
            cost: 0,
            spent: Default::default(),
            native: None,
        };
        // The first register stands for operands that a step does not have.
        let virtuals = vec![Virtual { class: Class::Uniform, width: Width::W8, kept: false }];
        Self { code, blocks: Vec::new(), virtuals, constants: FxHashMap::default() }
    }

    pub fn register(&mut self, class: Class, width: Width, kept: bool) -> Register {
        self.virtuals.push(Virtual { class, width, kept });
        Register { offset: self.virtuals.len() as u32 - 1, in_frame: 0 }
    }

    pub fn constant(&mut self, width: Width, bits: u64) -> Register {
        if let Some(&register) = self.constants.get(&(width, bits)) {
            return register;
        }
        let register = self.register(Class::Uniform, width, false);
        self.code.presets.push((register, width, Preset::Constant(bits)));
        self.constants.insert((width, bits), register);
        register
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.blocks
            .iter()
            .flat_map(|(block, _)| block.steps.iter().chain(block.moves.iter().flatten()))
    }

    pub fn finish(mut self, f: &Function, loops: &Loops) -> Result<Code, TooLarge> {
        let mut names: Vec<usize> = (0..self.virtuals.len()).collect();
        for (block, exit) in &mut self.blocks {
            coalesce(block, exit, &self.virtuals, &mut names);
        }
        let (lives, times) = self.lay_out(loops, &names);
        let mut intervals = Vec::new();
        for (index, life) in lives.into_iter().enumerate() {
            let Some([(mut start, first), (mut end, last)]) = life else { continue };
            f.spend(1 + loops.around(first).count() + loops.around(last).count())?;
            // What lives into or out of a loop must survive all of it.
            if let Some(outer) = loops.between(first, last).last() {
                start = times[loops.all[outer].blocks.start].start;
            }
            if let Some(outer) = loops.between(last, first).last() {
                end = times[loops.all[outer].blocks.end - 1].end;
            }
            if self.code.mode == Mode::Independent && self.virtuals[index].kept {
                (start, end) = (0, usize::MAX);
            }
            intervals.push((start, end, index));
        }
        let places = self.place(intervals)?;

        self.code.rename(|register| places[names[register.offset as usize]]);
        Ok(self.code)
    }

    /// Puts the steps in one sequence. Returns when each register is first and last touched, and
    /// the times that each block spans.
    fn lay_out(
        &mut self,
        loops: &Loops,
        names: &[usize],
    ) -> (Vec<Option<[Moment; 2]>>, Vec<Range<usize>>) {
        let (code, mut times) = (&mut self.code, Vec::new());
        let mut lives = vec![None; self.virtuals.len()];
        let mut touch = |register: Register, now: Moment| {
            lives[names[register.offset as usize]].get_or_insert([now; 2])[1] = now;
        };
        code.positions.iter().for_each(|position| touch(position.0, (0, 0)));
        for (rank, (block, mut exit)) in self.blocks.drain(..).enumerate() {
            let start = code.steps.len();
            let cost =
                2 + block.steps.iter().chain(block.moves.iter().flatten()).map(cost).sum::<u64>();
            code.steps.extend(block.steps);
            let steps = start..code.steps.len();
            for (way, moves) in exit.ways_mut().iter_mut().zip(block.moves) {
                way.moves = code.steps.len()..code.steps.len() + moves.len();
                code.steps.extend(moves);
            }
            for index in start..=code.steps.len() {
                if let (Exit::Branch { condition, .. }, true) = (&exit, index == steps.end) {
                    touch(*condition, (index + rank, rank));
                }
                let registers = code.steps.get(index).into_iter().flat_map(registers);
                registers.for_each(|register| touch(register, (index + rank, rank)));
            }
            times.push(start + rank..code.steps.len() + rank);
            code.cost += cost * TRIPS.pow(loops.around(rank).take(2).count() as u32);
            code.blocks.push(Block { steps, exit, cost, convergent: block.convergent });
        }
        (lives, times)
    }

    /// A linear scan. Slots are shared only within a class and width, so that what one chunk or
    /// lane writes never lands on what another keeps.
    fn place(
        &mut self,
        mut intervals: Vec<(usize, usize, usize)>,
    ) -> Result<Vec<Register>, TooLarge> {
        fn take(size: &mut u64, width: Width) -> u64 {
            let bytes = LANES as u64 * width.bytes();
            let offset = size.next_multiple_of(bytes.min(CACHE_LINE.into()));
            *size = offset + bytes;
            offset
        }
        let (mut uniform_size, mut frame_size) = (0, 0);
        let mut offsets = vec![0; self.virtuals.len()];
        for (offset, each) in offsets.iter_mut().zip(&self.virtuals) {
            if each.class == Class::Uniform {
                *offset = take(&mut uniform_size, each.width);
            }
        }
        let spare_row = take(&mut frame_size, Width::W64);
        intervals.retain(|interval| self.virtuals[interval.2].class != Class::Uniform);
        intervals.sort_unstable();
        let pool = |index: usize| {
            (self.virtuals[index].class as usize, self.virtuals[index].width as usize)
        };
        let (mut free, mut busy) = (<[[Vec<u64>; 4]; 3]>::default(), BinaryHeap::new());
        for (start, end, index) in intervals {
            while let Some(&Reverse((_, old))) =
                busy.peek().filter(|Reverse((end, _))| *end < start)
            {
                let (class, width) = pool(old);
                free[class][width].push(offsets[old]);
                busy.pop();
            }
            let (class, width) = pool(index);
            let fresh = || {
                let Virtual { class, width, .. } = self.virtuals[index];
                self.code.lane_size +=
                    u32::from(class == Class::Lane) * LANES as u32 * width.bytes() as u32;
                take(&mut frame_size, width)
            };
            offsets[index] = free[class][width].pop().unwrap_or_else(fresh);
            busy.push(Reverse((end, index)));
        }
        if uniform_size + frame_size > MAX_REGISTER_BYTES {
            return Err(TooLarge {
                what: "the size of the kernel's registers",
                limit: MAX_REGISTER_BYTES,
            });
        }
        let code = &mut self.code;
        code.uniform_size = (uniform_size as u32).next_multiple_of(CACHE_LINE);
        // An odd number of lines spreads the chunks of a register over all sets of the cache.
        code.frame_size = (frame_size as u32).next_multiple_of(CACHE_LINE) | CACHE_LINE;
        let framed =
            |offset| Register { offset: code.uniform_size + offset as u32, in_frame: u32::MAX };
        code.spare_row = framed(spare_row);
        let place = |(offset, each): (u64, &Virtual)| match each.class {
            Class::Uniform => Register { offset: offset as u32, in_frame: 0 },
            _ => framed(offset),
        };
        Ok(offsets.into_iter().zip(&self.virtuals).map(place).collect())
    }
}

fn registers(step: &Step) -> impl Iterator<Item = Register> {
    step.operands.args.into_iter().chain([step.operands.result])
}

fn cost(step: &Step) -> u64 {
    match (step.action, step.kind) {
        (Action::Lanes(_) | Action::Rows(..), _) | (_, Kind::Move { .. }) => 1,
        (_, Kind::Access(..)) => 2,
        _ => 32,
    }
}

/// Computes the next value of a loop's parameter in the parameter's own register, where the old
/// value is no longer needed, and so saves the move.
fn coalesce(block: &mut DraftBlock, exit: &Exit, virtuals: &[Virtual], names: &mut [usize]) {
    let Some(edge) = block.in_place.iter().position(|params| !params.is_empty()) else { return };
    let (mut defined, mut last_read) = (FxHashMap::default(), FxHashMap::default());
    for (time, step) in block.steps.iter().enumerate() {
        last_read.extend(step.operands.args.map(|arg| (arg.offset, time)));
        if let Action::Lanes(_) | Action::Rows(..) = step.action {
            defined.insert(step.operands.result.offset, time);
        }
    }
    let moved = block.moves.iter().flatten().map(|step| step.operands.args[0]);
    let tested = if let Exit::Branch { condition, .. } = exit { Some(*condition) } else { None };
    last_read.extend(moved.chain(tested).map(|register| (register.offset, usize::MAX)));
    let mut params: Vec<u32> = block.in_place[edge].iter().map(|param| param.offset).collect();
    params.sort_unstable();
    block.moves[edge].retain(|step| {
        let (to, from) = (step.operands.result.offset, step.operands.args[0].offset);
        let fits = params.binary_search(&to).is_ok()
            && virtuals[to as usize].class == virtuals[from as usize].class
            && defined
                .get(&from)
                .is_some_and(|time| last_read.get(&to).is_none_or(|read| read <= time));
        if fits {
            defined.remove(&from);
            names[from as usize] = to as usize;
        }
        !fits
    });
}
