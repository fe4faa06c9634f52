//! Splits the live ranges of spilled vectors. Where one is read several times in quick succession, as a
//! row of a matrix is, a copy is read instead. That is short enough to get a register.

use super::buffer::{CodeBuffer, Item, Use};
use super::regalloc::Allocation;
use super::x86::{Inst, Reg, RegClass, Rm};

/// A copy serves at least so many reads, within so many instructions.
const MIN_READS: usize = 3;
const MAX_LENGTH: usize = 24;

/// Returns whether the code has changed, and needs a new allocation.
pub fn split_spills(buffer: &mut CodeBuffer, allocation: &Allocation) -> bool {
    let is_spilled = |reg: &Reg| {
        let location = reg.virtual_index().and_then(|index| allocation.locations.get(index));
        reg.class == RegClass::Vector && location.is_some_and(|it| it.register.is_none())
    };
    let (mut old, mut cold) = (std::mem::take(&mut buffer.items), 0);
    for index in 0..old.len() {
        match old[index] {
            Item::BeginCold => cold += 1,
            Item::EndCold => cold -= 1,
            Item::Inst(mut inst) if cold == 0 => {
                for value in sources(&mut inst).map(|it| *it).filter(is_spilled) {
                    let mut reads = Vec::from_iter(next_reads(&mut old[index..], value));
                    if reads.len() >= MIN_READS {
                        let copy = buffer.copy(RegClass::Vector, value);
                        reads.iter_mut().for_each(|read| **read = copy);
                    }
                }
            }
            _ => {}
        }
        buffer.items.push(old[index]);
    }
    buffer.items.len() > old.len()
}

/// The registers that an instruction only reads, other than its mask and those of an address.
fn sources(inst: &mut Inst) -> impl Iterator<Item = &mut Reg> {
    let [_, how] = inst.uses();
    let rm = match &mut inst.rm {
        Rm::Reg(reg) if how == Use::Read => Some(reg),
        _ => None,
    };
    rm.into_iter().chain(&mut inst.second)
}

/// Those of a value, up to the next jump or label, and until it may change.
fn next_reads(items: &mut [Item], value: Reg) -> impl Iterator<Item = &mut Reg> {
    let items = items.iter_mut().filter(|item| !matches!(item, Item::Annotation(_)));
    let straight = items.take(MAX_LENGTH).map_while(move |item| {
        let Item::Inst(inst) = item else { return None };
        let mut changes = false;
        inst.visit(|index, how| changes |= how != Use::Read && Some(index) == value.virtual_index());
        // A gather uses up the mask that it has as a source.
        let is_gather = matches!(inst.rm, Rm::Mem(it) if it.index.is_some_and(|it| it.class == RegClass::Vector));
        (!changes && !is_gather).then_some(inst)
    });
    straight.flat_map(sources).filter(move |reg| **reg == value)
}
