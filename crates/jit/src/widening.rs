//! Chooses how many chunks a kernel's native code runs as one.
//!
//! A wider chunk shares its ids, bounds checks and branches among more work-items, and has more
//! independent operations to overlap. It also needs more registers, idles more lanes where they
//! diverge, and may turn a value that is the same in a sub-group into one for each lane.

use zemock_ir::analysis::{Geometry, LaneMode, Loops};
use zemock_ir::chunk::LANES;
use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::vcode::{self, Class, Kind, Purpose, VCode, VTerminator};
use zemock_ir::{Function, GroupScope};

use crate::code::{InstructionSet, Variant};

/// The most instructions times chunks that widening may lead to, for the sake of the time to
/// compile and of the host's cache of instructions.
const MAX_WIDENED_SIZE: usize = 2048;

/// About how many values an inline function has at once.
const FUNCTION_VALUES: isize = 4;

/// None if the kernel's lanes must be able to run in any order.
pub fn vectorise(
    f: &Function,
    loops: &Loops,
    mode: LaneMode,
    variant: Variant,
    isa: InstructionSet,
) -> Option<VCode> {
    let purpose = if variant.is_observed { Purpose::Check } else { Purpose::Run };
    let build = |lanes: usize| {
        let geometry = Geometry { lanes: lanes as u32, ..variant.geometry };
        let code = f.free_of_charge(|| vcode::build_for(f, loops, mode, purpose, Some(geometry)));
        code.ok().filter(|code| code.mode != LaneMode::Independent)
    };
    let mut best = build(LANES)?;
    while 2 * best.lanes <= variant.geometry.lanes as usize {
        let parts_sub_group = best.lanes < variant.geometry.sub_group_size as usize
            && (variant.keeps_lockstep || has_sub_group_operations(&best));
        if !parts_sub_group && !has_room(&best, loops, isa) {
            break;
        }
        let is_as_regular = |wider: &VCode| gathers(wider) <= gathers(&best);
        match build(2 * best.lanes).filter(|wider| parts_sub_group || is_as_regular(wider)) {
            Some(wider) => best = wider,
            None => break,
        }
    }
    Some(best)
}

fn has_sub_group_operations(code: &VCode) -> bool {
    code.instructions().any(|inst| inst.op.execution_scope() == Some(GroupScope::SubGroup))
}

/// The accesses that have an index for each lane.
fn gathers(code: &VCode) -> usize {
    let is_indexed = |kind| matches!(kind, Kind::Access(addressing, _) if addressing.is_indexed());
    code.instructions().filter(|inst| is_indexed(inst.kind)).count()
}

/// Whether twice the lanes are likely to be quicker.
fn has_room(code: &VCode, loops: &Loops, isa: InstructionSet) -> bool {
    let (lanes, size) = (2 * code.lanes, code.instructions().count());
    let ends_unevenly = code.blocks.iter().enumerate().any(|(rank, block)| {
        let leaves = |target: Option<usize>| {
            loops.between(rank, target.unwrap_or(usize::MAX)).next().is_some()
        };
        matches!(block.terminator, VTerminator::Branch { is_divergent: true, .. })
            && block.terminator.edges().iter().any(|edge| leaves(edge.target))
    });
    let vectors = live_words(code) * lanes * size_of::<u32>() / isa.vector_bytes();
    size * lanes / LANES <= MAX_WIDENED_SIZE
        && vectors <= isa.vector_registers()
        && (lanes <= 2 * LANES || !ends_unevenly)
        && (lanes * size_of::<u32>() <= 4 * isa.vector_bytes() || gathers(code) == 0)
}

/// About the most 32-bit words that a lane has in registers at once.
fn live_words(code: &VCode) -> usize {
    let mut lives = vec![None; code.registers.len()];
    for (time, inst) in code.instructions().enumerate() {
        // What is only broadcast can be made again where it is needed.
        let is_cheap = inst.kind == Kind::Move { masked: false };
        if code[inst.result].class == Class::PerLane && !is_cheap {
            lives[inst.result.index()].get_or_insert([time; 2])[1] = time;
        }
        for arg in inst.args {
            lives[arg.index()].iter_mut().for_each(|life| life[1] = time);
        }
    }
    let words = |width| 1 + isize::from(width == Width::W64);
    let mut changes = vec![0; code.instructions().count()];
    for (life, register) in lives.iter().zip(&code.registers) {
        let Some([start, end]) = *life else { continue };
        changes[start] += words(register.width);
        changes[end] -= words(register.width);
    }
    let live = changes.iter().zip(code.instructions()).scan(0, |live, (change, inst)| {
        use Std::*;
        let is_long = matches!(
            inst.kind,
            Kind::Pure(Func::Std(exp | exp2 | log | log2 | sin | cos | sincos | erf | tanh))
        );
        *live += change;
        Some(*live + if is_long { FUNCTION_VALUES * words(inst.width) } else { 0 })
    });
    live.max().unwrap_or(0) as usize
}
