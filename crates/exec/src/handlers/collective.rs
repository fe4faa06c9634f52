//! Collective operations, in which lanes read one another's registers: shuffles, scans and
//! reductions.
//!
//! A work-group starts with a chunk, and a sub-group or cluster at a multiple of its size within
//! the group. The scheduler has brought the lanes together by the time that a handler runs.

use std::mem::transmute_copy;
use std::ops::Range;

use zemock_ir::ops::{Bits, Width};
use zemock_ir::{GroupScope, Op, Scan, by_width};

use super::moves::blend;
use crate::bytecode::{Handler, Instruction};
use crate::fault::ExecResult;
use crate::lanes::{
    Chunk, FULL, Isa, LANES, Lanes, Operands, Register, Registers, bits, each_lane, for_each_isa,
};
use crate::machine::Machine;

impl Machine<'_> {
    /// How many lanes a scan combines, which the first of them gives.
    #[inline(always)]
    pub unsafe fn cluster_size(&self, inst: &Instruction, scope: GroupScope, lane: usize) -> usize {
        // SAFETY: see `Handler`.
        match unsafe { self.registers.lane::<u32>(inst.operands.args[2], lane).read() } {
            0 => self.scope_size(scope),
            size => (size as usize).next_power_of_two(),
        }
    }
}

pub fn shuffle(width: Width, isa: Isa) -> Handler {
    by_width!(width, T => shuffle_lanes::<T>(isa))
}

pub fn scan(kind: Scan, width: Width, isa: Isa) -> Handler {
    by_width!(width, T => if kind == Scan::Reduce { reduce::<T>(isa) } else { scan_lanes::<T> })
}

for_each_isa! {
    /// A lane that asks for one that is not active gets its own value.
    fn shuffle_lanes<T: Bits>(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
        let Op::Shuffle(scope) = inst.op else { return Ok(()) };
        let (Operands { result, args: [value, index, _] }, registers) =
            (inst.operands, machine.registers);
        let size = machine.scope_size(scope);
        let within = if scope == GroupScope::Group { usize::MAX } else { size - 1 };
        for chunk in bits(lanes.chunks()) {
            let Range { start: first, end } = machine.cluster_of(chunk * LANES, size.max(LANES));
            let is_there = |source| source < end && lanes.contains(source);
            let is_whole = |chunk: usize| chunk * LANES < end && lanes.mask(chunk) == FULL;
            let pair = [first / LANES, (first + size.max(LANES) - 1) / LANES];
            // SAFETY: see `Handler`. A source is an active lane, or the lane itself.
            unsafe {
                let (indexes, results) =
                    (registers.chunk::<u32>(index, chunk).read(), registers.result::<T>(result, chunk));
                if scope == GroupScope::SubGroup && is_whole(pair[0]) && is_whole(pair[1]) {
                    let within = within as u32;
                    let sources = each_lane(|lane| lane as u32 & !within | indexes[lane] & within);
                    let [low, high] = [0, 1].map(|it| registers.chunk::<T>(value, pair[it]).cast_const());
                    results.write(permute(ISA, low, high, sources));
                    continue;
                }
                // A broadcast, which is what a work-group's shuffle is for.
                let source = first + (indexes[0] as usize & within);
                let differences = indexes.iter().fold(0, |bits, index| bits | index ^ indexes[0]);
                if size >= LANES && differences == 0 && is_there(source) {
                    results.write([registers.lane::<T>(value, source).read(); LANES]);
                    continue;
                }
                for (lane, &index) in indexes.iter().enumerate() {
                    let source = first + (lane & !within) + (index as usize & within);
                    let source = if is_there(source) { source } else { chunk * LANES + lane };
                    (*results)[lane] = registers.lane::<T>(value, source).read();
                }
            }
        }
        Ok(())
    }
}

/// Picks from the 32 lanes of two chunks.
///
/// # Safety
/// The host has the instruction set, and both can be read.
#[inline(always)]
unsafe fn permute<T: Bits>(
    isa: Isa,
    low: *const Chunk<T>,
    high: *const Chunk<T>,
    sources: Chunk<u32>,
) -> Chunk<T> {
    use std::arch::x86_64::*;
    // SAFETY: the caller's promise. The vectors have the size of a chunk of words.
    unsafe {
        match (isa, size_of::<T>()) {
            (Isa::Avx512, 4) => {
                let (low, high) = (_mm512_loadu_si512(low.cast()), _mm512_loadu_si512(high.cast()));
                transmute_copy(&_mm512_permutex2var_epi32(low, transmute_copy(&sources), high))
            }
            (Isa::Avx2, 4) => {
                let (mut halves, mut half) = (transmute_copy::<_, [__m256i; 2]>(&sources), 0);
                while half < 2 {
                    let sources = halves[half];
                    let (odd, upper) =
                        (_mm256_slli_epi32::<28>(sources), _mm256_slli_epi32::<27>(sources));
                    let (odd, upper) = (_mm256_castsi256_ps(odd), _mm256_castsi256_ps(upper));
                    macro_rules! from {
                        ($chunk:expr) => {
                            _mm256_blendv_ps(
                                _mm256_permutevar8x32_ps(_mm256_loadu_ps($chunk.cast()), sources),
                                _mm256_permutevar8x32_ps(
                                    _mm256_loadu_ps($chunk.cast::<f32>().add(8)),
                                    sources,
                                ),
                                odd,
                            )
                        };
                    }
                    halves[half] =
                        _mm256_castps_si256(_mm256_blendv_ps(from!(low), from!(high), upper));
                    half += 1;
                }
                transmute_copy(&halves)
            }
            _ => {
                let both = [low.read(), high.read()];
                each_lane(|lane| both.as_flattened()[sources[lane] as usize % (2 * LANES)])
            }
        }
    }
}

/// Scans each chunk, and then gives all its lanes the total of the cluster's chunks before it.
///
/// Floats are combined as vector code would: each lane takes the one at twice the distance in turn.
unsafe fn scan_lanes<T: Bits>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let (Op::Scan(scope, func, kind), Some(first)) = (inst.op, lanes.iter().next()) else {
        return Ok(());
    };
    let (Operands { result, args: [value, identity, _] }, registers) =
        (inst.operands, machine.registers);
    // SAFETY: see `Handler`.
    let (size, identity) = unsafe {
        (machine.cluster_size(inst, scope, first), registers.lane::<T>(identity, first).read())
    };
    let combine = |left: T, right: T| T::of((inst.scalar)(left.bits(), right.bits(), 0));
    let (float, near) = (func.neutral_float(inst.width).map(T::of), size.min(LANES));
    let (neutral, mut carry, mut end) = (float.unwrap_or(identity), None, 0);
    for chunk in bits(lanes.chunks()) {
        if chunk * LANES >= end {
            (carry, end) = (None, machine.cluster_of(chunk * LANES, size).end);
        }
        // SAFETY: as above.
        let own = unsafe { registers.chunk::<T>(value, chunk).read() };
        let mut totals =
            each_lane(|lane| if lanes.mask(chunk) >> lane & 1 != 0 { own[lane] } else { neutral });
        for run in totals.chunks_mut(near) {
            if float.is_none() {
                (1..near).for_each(|lane| run[lane] = combine(run[lane - 1], run[lane]));
                continue;
            }
            for distance in (0..near.ilog2()).map(|level| 1 << level) {
                (distance..near)
                    .rev()
                    .for_each(|lane| run[lane] = combine(run[lane - distance], run[lane]));
            }
        }
        let carried = |total| carry.map_or(total, |carry| combine(carry, total));
        let results = each_lane(|lane| match (kind, lane % near) {
            (Scan::Exclusive, place) => {
                let before = carried(if place == 0 { neutral } else { totals[lane - 1] });
                if float.is_some() { combine(identity, before) } else { before }
            }
            _ => carried(totals[lane]),
        });
        // SAFETY: as above.
        unsafe { registers.result::<T>(result, chunk).write(results) };
        carry = Some(carried(totals[LANES - 1]));
    }
    Ok(())
}

/// In some chunks, combines each lane of the result with the one so many bytes on.
#[inline(always)]
unsafe fn combine<T: Bits>(inst: &Instruction, registers: Registers, chunks: u64, distance: u32) {
    let result = inst.operands.result;
    let other = Register { offset: result.offset + distance, ..result };
    // SAFETY: the caller keeps to the batch, whose last register has spare bytes after it.
    unsafe {
        if let Some(vector) = inst.lane_loop {
            return vector(&Operands { result, args: [result, other, result] }, registers, chunks);
        }
        for chunk in bits(chunks) {
            let [a, b] = [result, other].map(|it| registers.chunk::<T>(it, chunk).read());
            let both = each_lane(|i| T::of((inst.scalar)(a[i].bits(), b[i].bits(), 0)));
            registers.result(result, chunk).write(both);
        }
    }
}

for_each_isa! {
    /// Combines the chunks of a cluster lane by lane in the first, and then its lanes as a tree.
    /// Lanes that are not active give the identity.
    fn reduce<T: Bits>(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
        let (Op::Scan(scope, ..), Some(lane)) = (inst.op, lanes.iter().next()) else {
            return Ok(());
        };
        let (Operands { result, args: [value, identity, _] }, registers) =
            (inst.operands, machine.registers);
        // SAFETY: see `Handler`. Only active chunks are combined.
        unsafe {
            let (size, chunks) = (machine.cluster_size(inst, scope, lane), lanes.chunks());
            let (mut leaders, mut end) = (0u64, 0);
            for chunk in bits(chunks) {
                let (own, identity) = (
                    registers.chunk::<T>(value, chunk).read(),
                    registers.chunk::<T>(identity, chunk).read(),
                );
                registers.result(result, chunk).write(own);
                if lanes.mask(chunk) != FULL {
                    blend(ISA, registers.result(result, chunk), identity, !lanes.mask(chunk));
                }
                if chunk * LANES >= end {
                    (leaders, end) =
                        (leaders | 1 << chunk, machine.cluster_of(chunk * LANES, size).end);
                }
            }
            let (mut open, mut left, mut distance) = (leaders, chunks ^ leaders, 0);
            while left != 0 {
                distance += 1;
                open &= !(leaders >> distance);
                combine::<T>(inst, registers, open & left >> distance, distance * registers.frame);
                left &= !(open << distance);
            }
            for level in 0..size.min(LANES).ilog2() {
                combine::<T>(inst, registers, leaders, (size_of::<T>() as u32) << level);
            }
            let mut total = T::default();
            for chunk in bits(chunks) {
                let results = registers.result::<T>(result, chunk);
                if size < LANES {
                    (1..LANES).for_each(|lane| (*results)[lane] = (*results)[lane & !(size - 1)]);
                    continue;
                }
                total = if leaders >> chunk & 1 != 0 { (*results)[0] } else { total };
                results.write([total; LANES]);
            }
        }
        Ok(())
    }
}
