//! Translates a step: reads its sources, has its result computed, and writes that or a set of channels.

use zemock_ir::ops::Width::{self, W16, W32, W64};
use zemock_jit::routine::Vector;
use zemock_jit::routine::x86::*;

use super::arithmetic;
use super::frame::register_bytes;
use super::values::{Channels, Elements, Values};
use crate::ops::{Form, Operands, Operation, Step, Test};
use crate::registers::{Enable, Mask};

pub fn is_native(step: &Step) -> bool {
    // A double would be rounded twice on its way to a half.
    step.form.is_some_and(|it| (it.operation, it.sources[0]) != (Operation::ToHalf, Some(W64)))
}

pub fn translate(values: &mut Values, step: &Step) {
    let (Some(form), operands) = (step.form, &step.operands) else { return };
    if step.is_first {
        values.begin_instruction();
    }
    match form.operation {
        Operation::MoveFew => move_few(values, operands, form.result),
        Operation::Compare(test) => compare(values, step, form, test),
        Operation::Predicate(any, all) => predicate(values, operands, any, all),
        _ => {
            // The destination may overlap a source, so all is read before any is written.
            let result = |channels| (channels, compute(values, operands, form, channels));
            for (channels, value) in Vec::from_iter(Channels::all(step.channels).map(result)) {
                let elements = channels.of(operands.destination, form.result);
                values.write(elements, operands.enable, channels, value);
            }
        }
    }
}

fn read(values: &mut Values, operands: &Operands, form: Form, channels: Channels) -> [Vector; 3] {
    std::array::from_fn(|index| match form.sources[index] {
        Some(width) => values.read(channels.of(operands.sources[index], width)),
        None => Vector::splat(RAX),
    })
}

fn compute(values: &mut Values, operands: &Operands, form: Form, channels: Channels) -> Vector {
    use Operation::*;
    let ([a, mut b, c], width) = (read(values, operands, form, channels), form.result);
    match form.operation {
        Select => {
            let [first, by_predicate, _] = operands.parameters;
            let mask = if by_predicate == 0 { Mask::Condition } else { Mask::Predicated };
            let channels = Channels { first: first as usize + channels.first, ..channels };
            return values.select(mask, channels, width, [a, b]);
        }
        ShiftLeft | ShiftRight | ShiftArithmetic | RotateLeft => {
            let own = if form.operation == RotateLeft { u64::MAX } else { operands.parameters[0] };
            let used = own & (width.bits() - 1);
            b = match values.constant(channels.of(operands.sources[1], width)) {
                Some(count) => values.out.splat(width, count & used),
                None => values.out.with_constant(VAND, width, b, used),
            };
        }
        _ => {}
    }
    arithmetic::compute(values.out, form, operands.parameters, [a, b, c])
}

fn move_few(values: &mut Values, operands: &Operands, width: Width) {
    let [count, from, to] = operands.parameters.map(|it| it as usize);
    let element = |offset| Elements { offset, width, count: 1 };
    let read = |index| values.read(element(operands.sources[0].offset() + index * from));
    for (first, value) in Vec::from_iter((0..count).map(read)).into_iter().enumerate() {
        let destination = element(operands.destination.offset() + first * to);
        values.write(destination, operands.enable, Channels { first, count: 1 }, value);
    }
}

/// The part of a flag that an instruction has. A load takes its bits from a store that is under way
/// only if it is no wider.
fn flag(offset: usize, enable: Enable) -> Elements {
    Elements { offset, width: if enable.span() >> 16 == 0 { W16 } else { W32 }, count: 1 }
}

fn load_flag(values: &mut Values, flag: Elements) -> Reg {
    values.out.compute(RegClass::General, zero_extend(flag.width), register_bytes(flag.offset))
}

fn with_constant(values: &mut Values, op: Opcode, bits: Reg, constant: u32) {
    values.out.push(op.with_constant().of(W32).only(bits).immediate(constant as i32));
}

fn compare(values: &mut Values, step: &Step, form: Form, test: Test) {
    let Operands { enable, parameters: [sign, inverted, _], destination, .. } = step.operands;
    let width = form.sources[0].unwrap_or(W32);
    let each = Channels::all(step.channels).map(|channels| {
        let [a, b, _] = read(values, &step.operands, form, channels);
        let lanes = arithmetic::test(values.out, test, width, sign != 0, [a, b]);
        (values.out.bits(lanes), usize::from(enable.first) + channels.first)
    });
    let each = Vec::from_iter(each);
    for &(bits, first) in each.iter().filter(|it| it.1 != 0) {
        values.out.push(SHL.of(W32).only(bits).immediate(first as i32));
    }
    let holds = each[0].0;
    each[1..].iter().for_each(|&(bits, _)| values.out.push(OR.on(holds, bits)));
    if inverted != 0 {
        values.out.push(NOT.of(W32).only(holds));
    }
    values.change_set(Mask::Condition, holds);

    let flag = flag(destination.offset(), enable);
    let mut new = holds;
    if !values.is_full(enable.mask) || u64::from(enable.span()) != flag.width.mask() {
        let old = load_flag(values, flag);
        new = values.out.update(holds, |it| XOR.on(it, old));
        with_constant(values, AND, new, enable.span());
        if !values.is_full(enable.mask) {
            let enabled = values.set(enable.mask);
            values.out.push(AND.on(new, enabled));
        }
        values.out.push(XOR.on(new, old));
    }
    values.forget(flag);
    values.out.push(store(flag.width).on(new, register_bytes(flag.offset)));
}

fn predicate(values: &mut Values, operands: &Operands, any: bool, all: bool) {
    let enable = operands.enable;
    let mut bits = load_flag(values, flag(operands.sources[0].offset(), enable));
    if any || all {
        let [own, none, every] = [bits, values.out.constant(0), values.out.constant(u64::MAX)];
        with_constant(values, AND, own, enable.span());
        with_constant(values, CMP, own, if any { 0 } else { enable.span() });
        values.out.push(CMOV.when(if any { Cond::NotEqual } else { Cond::Equal }).on(none, every));
        bits = none;
    }
    if operands.parameters[0] != 0 {
        values.out.push(NOT.of(W32).only(bits));
    }
    if !values.is_full(enable.mask) {
        let enabled = values.set(enable.mask);
        values.out.push(AND.on(bits, enabled));
    }
    values.change_set(Mask::Predicated, bits);
}
