//! Register allocation for the interpreter, by linear scan.
//!
//! Its registers are slots in memory, so nothing ever spills. The aim is to share slots, so that
//! the frames of a batch stay in the nearest cache.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use zemock_ir::analysis::{LaneMode, Loops};
use zemock_ir::ops::Width;
use zemock_ir::vcode::{Class, VBlock, VCode, VReg, VRegInfo};
use zemock_ir::{Function, TooLarge};

use crate::lanes::{LANES, Register};
use crate::layout::RegisterSizes;

/// With this, offsets in a batch fit in 32 bits.
const MAX_REGISTER_BYTES: u64 = 1 << 24;
const CACHE_LINE: u64 = 64;

pub struct Allocation {
    /// By virtual register.
    pub places: Vec<Register>,
    /// A register of the widest kind that no virtual one is in.
    pub spare: Register,
    pub sizes: RegisterSizes,
}

/// The times of a register's first and last use. Time counts instructions and terminators.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Interval {
    start: usize,
    end: usize,
    register: usize,
}

/// A time, and the rank of the block that it is in.
#[derive(Clone, Copy)]
struct Point {
    time: usize,
    rank: usize,
}

/// Places the registers, and removes the moves that this makes needless.
pub fn allocate(code: &mut VCode, f: &Function, loops: &Loops) -> Result<Allocation, TooLarge> {
    // The register whose slot each one shares. Most have their own.
    let mut representatives: Vec<usize> = (0..code.registers.len()).collect();
    for block in &mut code.blocks {
        coalesce(block, &code.registers, &mut representatives);
    }
    let intervals = live_intervals(code, &representatives, f, loops)?;
    let mut allocation = linear_scan(&code.registers, intervals)?;
    allocation.places = representatives.iter().map(|&it| allocation.places[it]).collect();
    Ok(allocation)
}

/// Computes the next value of a loop's parameter in the parameter's own register, where the old
/// value is no longer needed, and so saves the move on the back edge.
fn coalesce(block: &mut VBlock, registers: &[VRegInfo], representatives: &mut [usize]) {
    let edges = block.terminator.edges();
    let Some(back_edge) = edges.iter().position(|edge| !edge.in_place.is_empty()) else { return };
    let (mut defined_at, mut last_read) = (FxHashMap::default(), FxHashMap::default());
    for (time, inst) in block.insts.iter().enumerate() {
        last_read.extend(inst.args.map(|arg| (arg, time)));
        if inst.ignores_mask {
            defined_at.insert(inst.result, time);
        }
    }
    let moved = edges.iter().flat_map(|edge| &edge.moves).map(|inst| inst.args[0]);
    last_read.extend(moved.chain(block.terminator.condition()).map(|it| (it, usize::MAX)));

    let edge = &mut block.terminator.edges_mut()[back_edge];
    edge.in_place.sort_unstable();
    edge.moves.retain(|inst| {
        let (to, from) = (inst.result, inst.args[0]);
        let is_dead_by = |time: &usize| last_read.get(&to).is_none_or(|read| read <= time);
        let can_share = edge.in_place.binary_search(&to).is_ok()
            && registers[to.index()].class == registers[from.index()].class
            && defined_at.get(&from).is_some_and(is_dead_by);
        if can_share {
            defined_at.remove(&from);
            representatives[from.index()] = to.index();
        }
        !can_share
    });
}

fn live_intervals(
    code: &VCode,
    representatives: &[usize],
    f: &Function,
    loops: &Loops,
) -> Result<Vec<Interval>, TooLarge> {
    let (uses, block_times) = first_and_last_uses(code, representatives);
    let mut intervals = Vec::new();
    for (register, uses) in uses.into_iter().enumerate() {
        let Some([first, last]) = uses else { continue };
        f.charge(1 + loops.around(first.rank).count() + loops.around(last.rank).count())?;
        let (mut start, mut end) = (first.time, last.time);
        // What lives into or out of a loop must survive all of it.
        if let Some(outer) = loops.between(first.rank, last.rank).last() {
            start = block_times[loops.all[outer].blocks.start].start;
        }
        if let Some(outer) = loops.between(last.rank, first.rank).last() {
            end = block_times[loops.all[outer].blocks.end - 1].end;
        }
        // Independent lanes may run the blocks in any order.
        if code.mode == LaneMode::Independent && code.registers[register].crosses_blocks {
            (start, end) = (0, usize::MAX);
        }
        intervals.push(Interval { start, end, register });
    }
    Ok(intervals)
}

/// The first and last use of each register, and the times of each block's first and last points.
fn first_and_last_uses(
    code: &VCode,
    representatives: &[usize],
) -> (Vec<Option<[Point; 2]>>, Vec<Range<usize>>) {
    let mut uses = vec![None; code.registers.len()];
    let mut record = |register: VReg, now: Point| {
        uses[representatives[register.index()]].get_or_insert([now; 2])[1] = now;
    };
    for &(register, _) in &code.work_item_ids {
        record(register, Point { time: 0, rank: 0 });
    }
    let (mut block_times, mut start) = (Vec::new(), 0);
    for (rank, block) in code.blocks.iter().enumerate() {
        let mut time = start;
        let mut instructions = block.instructions();
        for index in 0.. {
            // The branch is decided after the block's own instructions, and before the moves.
            if let Some(condition) =
                block.terminator.condition().filter(|_| index == block.insts.len())
            {
                record(condition, Point { time, rank });
            }
            let Some(inst) = instructions.next() else { break };
            for register in inst.args.into_iter().chain([inst.result]) {
                record(register, Point { time, rank });
            }
            time += 1;
        }
        block_times.push(start..time);
        start = time + 1;
    }
    (uses, block_times)
}

/// Adds a slot for 16 lanes to an area of `size` bytes, and returns its offset.
fn new_slot(size: &mut u64, width: Width) -> u64 {
    let bytes = LANES as u64 * width.bytes();
    let offset = size.next_multiple_of(bytes.min(CACHE_LINE));
    *size = offset + bytes;
    offset
}

/// Slots are shared only within a class and a width, so that what one chunk or lane writes never
/// lands on what another keeps.
fn linear_scan(
    registers: &[VRegInfo],
    mut intervals: Vec<Interval>,
) -> Result<Allocation, TooLarge> {
    let (mut uniform_size, mut frame_size, mut hot_size) = (0, 0, 0);
    let mut offsets = vec![0; registers.len()];
    for (offset, register) in offsets.iter_mut().zip(registers) {
        if register.class == Class::Uniform {
            *offset = new_slot(&mut uniform_size, register.width);
        }
    }
    let spare = new_slot(&mut frame_size, Width::W64);

    intervals.retain(|interval| registers[interval.register].class != Class::Uniform);
    intervals.sort_unstable();
    // The free slots by class and width, and the registers in use by their ends.
    let mut free = <[[Vec<u64>; 4]; 3]>::default();
    let mut active = BinaryHeap::<Reverse<(usize, usize)>>::new();
    for Interval { start, end, register } in intervals {
        while let Some(&Reverse((ended, expired))) = active.peek()
            && ended < start
        {
            let VRegInfo { class, width, .. } = registers[expired];
            free[class as usize][width as usize].push(offsets[expired]);
            active.pop();
        }
        let VRegInfo { class, width, .. } = registers[register];
        offsets[register] = free[class as usize][width as usize].pop().unwrap_or_else(|| {
            if class == Class::PerLane {
                hot_size += LANES as u64 * width.bytes();
            }
            new_slot(&mut frame_size, width)
        });
        active.push(Reverse((end, register)));
    }
    if uniform_size + frame_size > MAX_REGISTER_BYTES {
        return Err(TooLarge {
            what: "the size of the kernel's registers",
            limit: MAX_REGISTER_BYTES,
        });
    }

    let uniform_size = uniform_size.next_multiple_of(CACHE_LINE);
    // An odd number of lines spreads the chunks of a register over all sets of the cache.
    let frame_size = frame_size.next_multiple_of(CACHE_LINE) | CACHE_LINE;
    let framed = |offset: u64| Register::framed((uniform_size + offset) as usize);
    let place = |(offset, register): (u64, &VRegInfo)| match register.class {
        Class::Uniform => Register::uniform(offset as usize),
        _ => framed(offset),
    };
    Ok(Allocation {
        places: offsets.into_iter().zip(registers).map(place).collect(),
        spare: framed(spare),
        sizes: RegisterSizes {
            uniform: uniform_size as u32,
            frame: frame_size as u32,
            hot: hot_size as u32,
        },
    })
}
