//! Lets an instruction read its operand from memory, where a load would only pass it on. That
//! saves an instruction and a register.

use zemock_ir::ops::Width::{self, W32, W64};

use super::buffer::{CodeBuffer, Item, Use};
use super::x86::*;
use crate::code::InstructionSet;

/// How many instructions after a load its use may come.
const MAX_DISTANCE: usize = 32;

#[derive(Clone, Copy)]
enum Load {
    Whole,
    /// One element of this width, in all lanes.
    Broadcast(Width),
}

fn kind_of(load: Inst, isa: InstructionSet) -> Option<Load> {
    let broadcast = [W32, W64].into_iter().find(|&width| load.op == vbroadcast(width).of(width));
    let broadcast = broadcast.filter(|_| isa == InstructionSet::Avx512 && load.mask.is_none());
    load.as_copy().map(|_| Load::Whole).or(broadcast.map(Load::Broadcast))
}

pub fn fold_loads(buffer: &mut CodeBuffer) {
    let mut uses = vec![0u32; buffer.classes.len()];
    for item in &buffer.items {
        if let Item::Inst(inst) = item {
            inst.visit(|index, _| uses[index] += 1);
        }
    }
    let mut is_folded = vec![false; buffer.items.len()];
    for (index, is_folded) in is_folded.iter_mut().enumerate() {
        if let Item::Inst(load) = buffer.items[index]
            && let (Some(value), Rm::Mem(place)) = (load.reg, load.rm)
            && let Some(kind) = kind_of(load, buffer.isa)
            && value.class == RegClass::Vector
            && value.virtual_index().is_some_and(|index| uses[index] == 2)
        {
            *is_folded = fold(value, (place, kind), &mut buffer.items[index + 1..]).is_some();
        }
    }
    let mut is_folded = is_folded.into_iter();
    buffer.items.retain(|_| is_folded.next() == Some(false));
}

/// Replaces the one use of `value` by `place`, if it comes before anything that may change what is there.
fn fold(value: Reg, (place, kind): (Mem, Load), items: &mut [Item]) -> Option<()> {
    let address = [place.base, place.index].map(|part| part.and_then(Reg::virtual_index));
    for item in
        items.iter_mut().filter(|item| !matches!(item, Item::Annotation(_))).take(MAX_DISTANCE)
    {
        let Item::Inst(inst) = item else { return None };
        if let Some(folded) = with_operand(*inst, value, place) {
            *inst = match kind {
                Load::Whole => folded,
                Load::Broadcast(width) => {
                    let takers = [
                        VFMADD.of(width),
                        VFMSUB.of(width),
                        VFMUL.float(width),
                        VFADD.float(width),
                    ];
                    takers.contains(&inst.op).then_some(Inst { broadcasts: true, ..folded })?
                }
            };
            return Some(());
        }
        let mut is_in_the_way = inst.op.effect == Effect::Hidden
            || inst.uses()[1] != Use::Read && matches!(inst.rm, Rm::Mem(_));
        inst.visit(|index, how| {
            is_in_the_way |= Some(index) == value.virtual_index()
                || how != Use::Read && address.contains(&Some(index));
        });
        if is_in_the_way {
            return None;
        }
    }
    None
}

fn with_operand(inst: Inst, value: Reg, place: Mem) -> Option<Inst> {
    let Rm::Reg(operand) = inst.rm else { return None };
    if !inst.op.takes_memory || inst.uses()[1] != Use::Read {
        None
    } else if operand == value {
        Some(Inst { rm: place.into(), ..inst })
    } else {
        (inst.second == Some(value) && inst.op.commutes())
            .then(|| Inst { rm: place.into(), ..inst.and(operand) })
    }
}
