//! Barriers, the functions of work-groups and sub-groups with Khronos's and Intel's extensions, and
//! asynchronous copies.

use spirv::{BuiltIn, GroupOperation, MemorySemantics, Op, Scope};
use zemock_ir::ops::Number;

use super::builtin::Input::{self, Argument, Literal, NonZero};
use super::builtin::{Builtin, Order, arguments, expression, predicate, statement};
use super::mangling::Parameter;

pub fn named(name: &str, parameters: &[Parameter]) -> Option<Builtin> {
    let count = parameters.len();
    if let Some(name) = name.strip_prefix("intel_sub_group_") {
        intel(name, parameters).or_else(|| either_group(name, Scope::Subgroup, parameters))
    } else if let Some(name) = name.strip_prefix("sub_group_") {
        sub_group(name, count).or_else(|| either_group(name, Scope::Subgroup, parameters))
    } else if let Some(name) = name.trim_start_matches("intel_").strip_prefix("work_group_") {
        either_group(name, Scope::Workgroup, parameters)
    } else if name == "barrier" {
        barrier(name, Scope::Workgroup, count)
    } else {
        mask(name).or_else(|| async_copy(name, parameters))
    }
}

fn either_group(name: &str, scope: Scope, parameters: &[Parameter]) -> Option<Builtin> {
    let (group, count) = (Input::from(scope), parameters.len());
    let name = name.strip_prefix("non_uniform_").unwrap_or(name);
    Some(match (name, count) {
        ("all", 1) => predicate(Op::GroupAll, [group, NonZero(0)]),
        ("any", 1) => predicate(Op::GroupAny, [group, NonZero(0)]),
        ("broadcast", 2..=4) => {
            expression(Op::GroupBroadcast, [group, Argument(0), Input::Vector(1)])
        }
        _ => barrier(name, scope, count).or_else(|| collective(name, scope, parameters))?,
    })
}

/// Each takes flags, and perhaps a memory scope.
fn barrier(name: &str, execution: Scope, count: usize) -> Option<Builtin> {
    let (op, order) = match name {
        "barrier" => (Op::ControlBarrier, MemorySemantics::ACQUIRE_RELEASE),
        "barrier_arrive" => (Op::ControlBarrierArriveINTEL, MemorySemantics::RELEASE),
        "barrier_wait" => (Op::ControlBarrierWaitINTEL, MemorySemantics::ACQUIRE),
        _ => return None,
    };
    let memory = match count {
        1 => execution.into(),
        2 => Input::Scope(1),
        _ => return None,
    };
    let semantics = Input::Semantics { order: Order::Fixed(order), flags: Some(0) };
    Some(statement(op, [execution.into(), memory, semantics]))
}

/// Reductions and scans.
fn collective(name: &str, scope: Scope, parameters: &[Parameter]) -> Option<Builtin> {
    use Number::{Float, Signed, Unsigned};
    const KINDS: [(&str, GroupOperation, usize); 4] = [
        ("reduce_", GroupOperation::Reduce, 1),
        ("scan_inclusive_", GroupOperation::InclusiveScan, 1),
        ("scan_exclusive_", GroupOperation::ExclusiveScan, 1),
        ("clustered_reduce_", GroupOperation::ClusteredReduce, 2),
    ];
    let (combiner, kind) = KINDS.into_iter().find_map(|(prefix, kind, count)| {
        Some((name.strip_prefix(prefix).filter(|_| parameters.len() == count)?, kind))
    })?;
    let op = match (combiner, parameters[0].number?) {
        ("add", Float) => Op::GroupNonUniformFAdd,
        ("mul", Float) => Op::GroupNonUniformFMul,
        ("min", Float) => Op::GroupNonUniformFMin,
        ("max", Float) => Op::GroupNonUniformFMax,
        (_, Float) => return None,
        ("add", _) => Op::GroupNonUniformIAdd,
        ("mul", _) => Op::GroupNonUniformIMul,
        ("min", Signed) => Op::GroupNonUniformSMin,
        ("min", Unsigned) => Op::GroupNonUniformUMin,
        ("max", Signed) => Op::GroupNonUniformSMax,
        ("max", Unsigned) => Op::GroupNonUniformUMax,
        ("and", _) => Op::GroupNonUniformBitwiseAnd,
        ("or", _) => Op::GroupNonUniformBitwiseOr,
        ("xor", _) => Op::GroupNonUniformBitwiseXor,
        ("logical_and", _) => Op::GroupNonUniformLogicalAnd,
        ("logical_or", _) => Op::GroupNonUniformLogicalOr,
        ("logical_xor", _) => Op::GroupNonUniformLogicalXor,
        _ => return None,
    };
    let cluster = arguments(parameters.len()).skip(1);
    let with = |value| [scope.into(), Literal(kind as u32), value].into_iter().chain(cluster);
    Some(match combiner.starts_with("logical_") {
        true => predicate(op, with(NonZero(0))),
        false => expression(op, with(Argument(0))),
    })
}

/// Votes, ballots and shuffles, which only sub-groups have.
fn sub_group(name: &str, count: usize) -> Option<Builtin> {
    let group = Input::from(Scope::Subgroup);
    let inputs = std::iter::once(group).chain(arguments(count));
    let bit_count = |kind: GroupOperation| {
        expression(Op::GroupNonUniformBallotBitCount, [group, Literal(kind as u32), Argument(0)])
    };
    Some(match (name, count) {
        ("elect", 0) => predicate(Op::GroupNonUniformElect, inputs),
        ("non_uniform_all_equal", 1) => predicate(Op::GroupNonUniformAllEqual, inputs),
        ("broadcast_first", 1) => expression(Op::GroupNonUniformBroadcastFirst, inputs),
        ("ballot", 1) => expression(Op::GroupNonUniformBallot, [group, NonZero(0)]),
        ("inverse_ballot", 1) => predicate(Op::GroupNonUniformInverseBallot, inputs),
        ("ballot_bit_extract", 2) => predicate(Op::GroupNonUniformBallotBitExtract, inputs),
        ("ballot_bit_count", 1) => bit_count(GroupOperation::Reduce),
        ("ballot_inclusive_scan", 1) => bit_count(GroupOperation::InclusiveScan),
        ("ballot_exclusive_scan", 1) => bit_count(GroupOperation::ExclusiveScan),
        ("ballot_find_lsb", 1) => expression(Op::GroupNonUniformBallotFindLSB, inputs),
        ("ballot_find_msb", 1) => expression(Op::GroupNonUniformBallotFindMSB, inputs),
        ("shuffle", 2) => expression(Op::GroupNonUniformShuffle, inputs),
        ("shuffle_xor", 2) => expression(Op::GroupNonUniformShuffleXor, inputs),
        ("shuffle_up", 2) => expression(Op::GroupNonUniformShuffleUp, inputs),
        ("shuffle_down", 2) => expression(Op::GroupNonUniformShuffleDown, inputs),
        ("rotate", 2) | ("clustered_rotate", 3) => expression(Op::GroupNonUniformRotateKHR, inputs),
        _ => return None,
    })
}

/// `cl_intel_subgroups`. The types give what the suffix of a block access says again.
fn intel(name: &str, parameters: &[Parameter]) -> Option<Builtin> {
    let inputs = arguments(parameters.len());
    Some(match (name, parameters.len()) {
        ("shuffle", 2) => expression(Op::SubgroupShuffleINTEL, inputs),
        ("shuffle_xor", 2) => expression(Op::SubgroupShuffleXorINTEL, inputs),
        ("shuffle_up", 3) => expression(Op::SubgroupShuffleUpINTEL, inputs),
        ("shuffle_down", 3) => expression(Op::SubgroupShuffleDownINTEL, inputs),
        (_, 1) if name.starts_with("block_read") => expression(Op::SubgroupBlockReadINTEL, inputs),
        (_, 2) if name.starts_with("block_write") => statement(Op::SubgroupBlockWriteINTEL, inputs),
        (_, 1) if name.starts_with("block_prefetch") => statement(Op::Nop, []),
        _ => return None,
    })
}

fn mask(name: &str) -> Option<Builtin> {
    Some(Builtin::Mask(match name {
        "get_sub_group_eq_mask" => BuiltIn::SubgroupEqMask,
        "get_sub_group_ge_mask" => BuiltIn::SubgroupGeMask,
        "get_sub_group_gt_mask" => BuiltIn::SubgroupGtMask,
        "get_sub_group_le_mask" => BuiltIn::SubgroupLeMask,
        "get_sub_group_lt_mask" => BuiltIn::SubgroupLtMask,
        _ => return None,
    }))
}

/// The pointers may be untyped, so the size of an element comes from the name.
fn async_copy(name: &str, parameters: &[Parameter]) -> Option<Builtin> {
    let (group, size) = (Input::from(Scope::Workgroup), parameters.first()?.size);
    let element = Input::Constant(size as u32);
    let (stride, event) = match (name, parameters.len()) {
        ("async_work_group_copy", 4) => (element, Argument(3)),
        ("async_work_group_strided_copy", 5) => (Input::Scaled(3, size), Argument(4)),
        ("wait_group_events", 2) => return Some(statement(Op::GroupWaitEvents, [group])),
        _ => return None,
    };
    let inputs = [group, Argument(0), Argument(1), element, Argument(2), stride, event];
    Some(expression(Op::UntypedGroupAsyncCopyKHR, inputs))
}
