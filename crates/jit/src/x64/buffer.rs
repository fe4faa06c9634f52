//! Machine code before register allocation: instructions on virtual registers, in the order in
//! which they may run, with labels, markers for loops and cold code, and a pool of constants.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use zemock_ir::ops::Width;

use super::x86::{Cond, Effect, Inst, MOV_CONSTANT, Mem, Opcode, Reg, RegClass, Rm, TEST};
use crate::code::InstructionSet;

/// The size of the widest vector, and of each entry in the pool of constants.
pub const MAX_VECTOR_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub usize);

/// Every jump leads forwards, except to the start of a loop that it is in.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    Inst(Inst),
    /// A copy into a value that was defined earlier, which is needed only if what follows reads it.
    Merge(Reg, Reg),
    Bytes(&'static [u8]),
    Label(Label),
    Jump(Option<Cond>, Label),
    BeginLoop,
    EndLoop,
    /// What lies between these two seldom runs, and is assembled out of the way.
    BeginCold,
    EndCold,
    /// Leaves the chunk waiting at the next sync point, and goes on with another.
    SyncPoint,
    /// Returns to the executor for this reason, with all registers kept.
    Suspend(u32),
    /// Puts the number of the chunk in `RAX`.
    ChunkNumber,
    /// Ends the chunk, and goes on with another.
    Finish,
    /// One of the annotations, for a dump. It has no effect on the code.
    Annotation(usize),
}

pub struct CodeBuffer {
    pub isa: InstructionSet,
    /// The work-items that the code runs together.
    pub lanes: usize,
    pub items: Vec<Item>,
    /// By virtual register.
    pub classes: Vec<RegClass>,
    pub labels: usize,
    pub annotations: Vec<String>,
    /// The constants, which come before the code.
    pub pool: Vec<u8>,
    pooled: FxHashMap<[u8; MAX_VECTOR_BYTES], usize>,
}

/// How an instruction uses a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
    Update,
}

impl Inst {
    /// The uses of the `reg` and `r/m` fields.
    pub fn uses(&self) -> [Use; 2] {
        match self.op.effect {
            Effect::Sets => [Use::Write, Use::Read],
            Effect::Updates => [Use::Update, Use::Read],
            Effect::SetsRm => [Use::Read, Use::Write],
            Effect::UpdatesRm => [Use::Read, Use::Update],
            Effect::Flags | Effect::Hidden => [Use::Read; 2],
        }
    }

    /// Visits the virtual registers by their indexes.
    pub fn visit(&self, mut visit: impl FnMut(usize, Use)) {
        let mut one = |reg: Option<Reg>, how| {
            reg.and_then(Reg::virtual_index).into_iter().for_each(|index| visit(index, how));
        };
        let [reg, rm] = self.uses();
        one(self.second, Use::Read);
        one(self.mask, Use::Read);
        match self.rm {
            Rm::Reg(register) => one(Some(register), rm),
            Rm::Mem(mem) => [mem.base, mem.index].into_iter().for_each(|part| one(part, Use::Read)),
        }
        one(self.reg, reg);
    }
}

impl CodeBuffer {
    pub fn new(isa: InstructionSet, lanes: usize) -> Self {
        let (items, classes, labels, annotations, pool, pooled) = Default::default();
        Self { isa, lanes, items, classes, labels, annotations, pool, pooled }
    }

    /// A new virtual register.
    pub fn fresh(&mut self, class: RegClass) -> Reg {
        self.classes.push(class);
        Reg { class, number: Reg::FIRST_VIRTUAL + self.classes.len() as u32 - 1 }
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// Binds a label to the next instruction.
    pub fn place(&mut self, label: Label) {
        self.items.push(Item::Label(label));
    }

    pub fn jump(&mut self, label: Label) {
        self.items.push(Item::Jump(None, label));
    }

    pub fn jump_if(&mut self, cond: Cond, label: Label) {
        self.items.push(Item::Jump(Some(cond), label));
    }

    pub fn push(&mut self, inst: Inst) {
        self.items.push(Item::Inst(inst));
    }

    /// A new register, which the instruction that `make` gives is to write.
    pub fn make(&mut self, class: RegClass, make: impl FnOnce(Reg) -> Inst) -> Reg {
        let result = self.fresh(class);
        self.push(make(result));
        result
    }

    pub fn compute(&mut self, class: RegClass, op: Opcode, from: impl Into<Rm>) -> Reg {
        self.make(class, |result| op.on(result, from))
    }

    pub fn copy(&mut self, class: RegClass, from: impl Into<Rm>) -> Reg {
        self.make(class, |result| Inst::copy(result, from))
    }

    pub fn in_register(&mut self, class: RegClass, operand: Rm) -> Reg {
        match operand {
            Rm::Reg(reg) => reg,
            Rm::Mem(mem) => self.copy(class, mem),
        }
    }

    /// A number in a general register.
    pub fn constant(&mut self, bits: u64) -> Reg {
        let Ok(small) = i32::try_from(bits as i64) else {
            let pooled = self.pooled(Width::W64, |_| bits);
            return self.copy(RegClass::General, pooled);
        };
        self.make(RegClass::General, |to| MOV_CONSTANT.only(to).immediate(small))
    }

    /// A new general register, with the result of an instruction that would overwrite `left`.
    pub fn update(&mut self, left: impl Into<Rm>, inst: impl FnOnce(Reg) -> Inst) -> Reg {
        let result = self.copy(RegClass::General, left);
        self.push(inst(result));
        result
    }

    /// Jumps if a general register is zero, or is not.
    pub fn jump_by_zero(&mut self, value: Reg, cond: Cond, label: Label) {
        self.push(TEST.on(value, value));
        self.jump_if(cond, label);
    }

    /// One vector of constants, by lane. Those narrower than 32 bits take 32.
    pub fn pooled(&mut self, width: Width, lane: impl Fn(usize) -> u64) -> Mem {
        let (mut bytes, size) = ([0; MAX_VECTOR_BYTES], width.max(Width::W32).bytes() as usize);
        for (element, index) in bytes[..self.isa.vector_bytes()].chunks_mut(size).zip(0..) {
            element.copy_from_slice(&(lane(index) & width.mask()).to_le_bytes()[..size]);
        }
        let offset = *self.pooled.entry(bytes).or_insert_with(|| {
            self.pool.extend(bytes);
            self.pool.len() - MAX_VECTOR_BYTES
        });
        Mem { base: None, index: None, shift: 0, offset: offset as i32 }
    }

    /// Makes the items from `start` on read new registers, in place of the vectors among the first
    /// `older` that they only read. Returns the copies that must run before them.
    pub fn read_copies(&mut self, start: usize, older: usize) -> Vec<Item> {
        let mut is_changed = BTreeMap::<usize, bool>::new();
        for item in &self.items[start..] {
            let inst = match *item {
                Item::Inst(inst) => inst,
                Item::Merge(to, _) => Inst::copy(to, to),
                _ => continue,
            };
            inst.visit(|index, how| {
                if index < older && self.classes[index] == RegClass::Vector {
                    *is_changed.entry(index).or_default() |= how != Use::Read;
                }
            });
        }
        let only_read = is_changed.into_iter().filter(|it| !it.1);
        let copies = BTreeMap::from_iter(only_read.map(|it| (it.0, self.fresh(RegClass::Vector))));
        for item in &mut self.items[start..] {
            let Item::Inst(Inst { reg, second, rm, .. }) = item else { continue };
            let rm = match rm {
                Rm::Reg(reg) => Some(reg),
                Rm::Mem(mem) => mem.index.as_mut(),
            };
            for reg in [reg.as_mut(), second.as_mut(), rm].into_iter().flatten() {
                *reg = *reg.virtual_index().and_then(|index| copies.get(&index)).unwrap_or(reg);
            }
        }
        let copy = |(index, to): (usize, Reg)| {
            Item::Inst(Inst::copy(to, Reg { number: Reg::FIRST_VIRTUAL + index as u32, ..to }))
        };
        copies.into_iter().map(copy).collect()
    }

    /// Removes instructions whose results are never read. Lowering makes values in every form that
    /// might be wanted, and leaves the choice to this. It goes backwards, so that removing one
    /// instruction frees those that fed it.
    pub fn remove_dead(&mut self) {
        let mut reads = vec![0u32; self.classes.len()];
        for item in &self.items {
            if let Item::Inst(inst) = item {
                inst.visit(|index, how| reads[index] += u32::from(how == Use::Read));
            }
        }
        let (mut flags_wanted, mut read_later) = (false, vec![false; reads.len()]);
        self.items.reverse();
        self.items.retain_mut(|item| {
            if let Item::Merge(to, from) = *item {
                if !to.virtual_index().is_some_and(|index| read_later[index]) {
                    return false;
                }
                let copy = Inst::copy(to, from);
                copy.visit(|index, how| reads[index] += u32::from(how == Use::Read));
                *item = Item::Inst(copy);
            }
            let Item::Inst(inst) = item else {
                flags_wanted |= matches!(item, Item::Jump(Some(_), _));
                return true;
            };
            let mut is_dead = inst.op.effect == Effect::Flags && !std::mem::take(&mut flags_wanted);
            inst.visit(|index, how| is_dead |= how != Use::Read && reads[index] == 0);
            inst.visit(|index, how| match is_dead {
                true => reads[index] -= u32::from(how == Use::Read),
                false => read_later[index] |= how == Use::Read,
            });
            flags_wanted |= !is_dead && inst.op.reads_flags;
            !is_dead
        });
        self.items.reverse();
    }
}
