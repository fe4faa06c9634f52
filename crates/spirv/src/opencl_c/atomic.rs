//! The atomic functions, both those of OpenCL C 1.2 and those after C11, and fences.

use spirv::{MemorySemantics, Op, Scope};
use zemock_ir::ops::Number;

use super::builtin::Input::{self, Argument};
use super::builtin::{Builtin, Order, expression, predicate, statement};
use super::mangling::Parameter;

const RELAXED: Input = Input::Constant(0);

pub fn named(name: &str, parameters: &[Parameter]) -> Option<Builtin> {
    let count = parameters.len();
    if let Some(fence) = fence(name, count) {
        return Some(fence);
    }
    let operation = name.strip_prefix("atomic_").or(name.strip_prefix("atom_"))?;
    let number = parameters.first().filter(|it| it.is_pointer)?.number?;
    legacy(operation, number, count).or_else(|| c11(operation, number, count))
}

fn fence(name: &str, count: usize) -> Option<Builtin> {
    let within_group = |order| (Scope::Workgroup.into(), Order::Fixed(order));
    let (scope, order) = match (name, count) {
        ("mem_fence", 1) => within_group(MemorySemantics::ACQUIRE_RELEASE),
        ("read_mem_fence", 1) => within_group(MemorySemantics::ACQUIRE),
        ("write_mem_fence", 1) => within_group(MemorySemantics::RELEASE),
        ("atomic_work_item_fence", 3) => (Input::Scope(2), Order::Argument(1)),
        _ => return None,
    };
    Some(statement(Op::MemoryBarrier, [scope, Input::Semantics { order, flags: Some(0) }]))
}

/// The functions of OpenCL C 1.2, which order no other memory.
fn legacy(operation: &str, number: Number, count: usize) -> Option<Builtin> {
    let (op, values) = match (operation, count) {
        ("inc", 1) => (Op::AtomicIIncrement, vec![]),
        ("dec", 1) => (Op::AtomicIDecrement, vec![]),
        ("xchg", 2) => (Op::AtomicExchange, vec![Argument(1)]),
        ("cmpxchg", 3) => (Op::AtomicCompareExchange, vec![RELAXED, Argument(2), Argument(1)]),
        (_, 2) => update(operation, number).map(|(op, value)| (op, vec![value]))?,
        _ => return None,
    };
    Some(expression(op, [Argument(0), Scope::Device.into(), RELAXED].into_iter().chain(values)))
}

/// An `_explicit` function ends with its orders, and then perhaps a scope.
fn c11(operation: &str, number: Number, count: usize) -> Option<Builtin> {
    let explicit = operation.strip_suffix("_explicit");
    let operation = explicit.unwrap_or(operation);
    let is_comparison = matches!(operation, "compare_exchange_strong" | "compare_exchange_weak");
    let first_order = match operation {
        "load" | "flag_test_and_set" | "flag_clear" => 1,
        _ if is_comparison => 3,
        _ => 2,
    };
    let orders = if explicit.is_none() { 0 } else { 1 + usize::from(is_comparison) };
    let scope = match count.checked_sub(first_order + orders)? {
        0 => Scope::Device.into(),
        1 if explicit.is_some() => Input::Scope(count - 1),
        _ => return None,
    };
    let semantics = |index| {
        let default = Order::Fixed(MemorySemantics::SEQUENTIALLY_CONSISTENT);
        let order = explicit.map_or(default, |_| Order::Argument(first_order + index));
        Input::Semantics { order, flags: None }
    };
    let alone = [Argument(0), scope, semantics(0)];
    let with = |value| alone.into_iter().chain([value]);
    Some(match operation {
        _ if is_comparison => Builtin::CompareExchange([scope, semantics(0), semantics(1)]),
        "init" => statement(Op::Store, [Argument(0), Argument(1)]),
        "load" => expression(Op::AtomicLoad, alone),
        "store" => statement(Op::AtomicStore, with(Argument(1))),
        "exchange" => expression(Op::AtomicExchange, with(Argument(1))),
        "flag_test_and_set" => predicate(Op::AtomicFlagTestAndSet, alone),
        "flag_clear" => statement(Op::AtomicFlagClear, alone),
        _ => {
            let (op, value) = update(operation.strip_prefix("fetch_")?, number)?;
            expression(op, with(value))
        }
    })
}

/// The instruction that combines the old value with the second argument, and its operand.
fn update(operation: &str, number: Number) -> Option<(Op, Input)> {
    use Number::{Float, Signed, Unsigned};
    let op = match (operation, number) {
        ("add", Float) => Op::AtomicFAddEXT,
        ("sub", Float) => return Some((Op::AtomicFAddEXT, Input::Negated(1))),
        ("min", Float) => Op::AtomicFMinEXT,
        ("max", Float) => Op::AtomicFMaxEXT,
        (_, Float) => return None,
        ("add", _) => Op::AtomicIAdd,
        ("sub", _) => Op::AtomicISub,
        ("min", Signed) => Op::AtomicSMin,
        ("min", Unsigned) => Op::AtomicUMin,
        ("max", Signed) => Op::AtomicSMax,
        ("max", Unsigned) => Op::AtomicUMax,
        ("and", _) => Op::AtomicAnd,
        ("or", _) => Op::AtomicOr,
        ("xor", _) => Op::AtomicXor,
        _ => return None,
    };
    Some((op, Argument(1)))
}
