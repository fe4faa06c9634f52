//! The last stage: substitutes locations for virtual registers, moves cold code out of line, and
//! encodes the bytes.

use super::buffer::{CodeBuffer, Item, Label, Use};
use super::operands::allocatable;
use super::regalloc::{Allocation, Location};
use super::x86::*;
use crate::code::InstructionSet;

pub struct Encoder<'a> {
    pub isa: InstructionSet,
    out: Vec<u8>,
    allocation: &'a Allocation,
    /// Their offsets, once they are placed.
    pub labels: Vec<usize>,
    /// The ends of the displacements that are yet to be filled in.
    fixups: Vec<(usize, Label)>,
}

/// Visits the items that are to be encoded, each with whether it is cold.
pub fn in_layout_order(items: &[Item], mut visit: impl FnMut(&Item, bool)) {
    for (depth, section) in sections(items).into_iter().enumerate() {
        for (index, item) in section.iter().enumerate() {
            if !matches!(*item, Item::Jump(_, label) if is_next(label, &section[index + 1..])) {
                visit(item, depth > 0);
            }
        }
    }
}

/// The items by how cold they are: the hot ones, those within one cold region, and so on.
fn sections(items: &[Item]) -> Vec<Vec<Item>> {
    let (mut sections, mut depth, mut annotation) = (vec![Vec::new()], 0, None);
    for &item in items {
        match item {
            Item::BeginCold => {
                depth += 1;
                sections.resize(sections.len().max(depth + 1), Vec::new());
                sections[depth].extend(annotation);
            }
            Item::EndCold => depth -= 1,
            Item::BeginLoop | Item::EndLoop => {}
            Item::Annotation(_) => sections[depth].push(*annotation.insert(item)),
            _ => sections[depth].push(item),
        }
    }
    sections
}

/// Whether no code comes before `label` in these items, so that a jump to it can be left out.
fn is_next(label: Label, items: &[Item]) -> bool {
    let mut markers =
        items.iter().take_while(|item| matches!(item, Item::Label(_) | Item::Annotation(_)));
    markers.any(|item| matches!(item, Item::Label(next) if *next == label))
}

/// Where operands without a register are put, for the `reg`, `vvvv` and `r/m` fields.
fn scratch(isa: InstructionSet, class: RegClass) -> [u32; 3] {
    let first = allocatable(isa, class).end;
    match class {
        RegClass::General => [RAX, RCX, RDX].map(|reg| reg.number),
        RegClass::Vector => [first, first + 1, first + 2],
        RegClass::Mask => [0, first, first + 1],
    }
}

impl<'a> Encoder<'a> {
    /// The code comes after the buffer's constants.
    pub fn new(buffer: &CodeBuffer, allocation: &'a Allocation) -> Self {
        let (out, labels) = (buffer.pool.clone(), vec![0; buffer.labels]);
        Self { isa: buffer.isa, out, allocation, labels, fixups: Vec::new() }
    }

    pub fn finish(mut self) -> Vec<u8> {
        for (end, label) in self.fixups {
            let distance = self.labels[label.0] as i32 - end as i32;
            self.out[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        self.out
    }

    /// That of the next instruction.
    pub fn offset(&self) -> usize {
        self.out.len()
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.out.extend(bytes);
    }

    pub fn load_address(&mut self, to: Reg, label: Label) {
        self.put(LEA.on(to, Mem { base: None, index: None, shift: 0, offset: 0 }));
        self.fixups.push((self.out.len(), label));
    }

    /// An instruction on physical registers.
    pub fn put(&mut self, inst: Inst) {
        if !matches!(inst.as_copy(), Some((to, from)) if from == to.into()) {
            inst.encode(self.isa, &mut self.out);
        }
    }

    pub fn jump(&mut self, cond: Option<Cond>, label: Label) {
        match cond {
            Some(cond) => self.out.extend([0x0f, 0x80 | cond as u8, 0, 0, 0, 0]),
            None => self.out.extend([0xe9, 0, 0, 0, 0]),
        }
        self.fixups.push((self.out.len(), label));
    }

    /// Markers have no code, and the items about chunks are the caller's to encode.
    pub fn item(&mut self, item: &Item) {
        match *item {
            Item::Inst(inst) => {
                self.instruction(inst);
                inst.visit(|index, how| {
                    if let Location {
                        register: Some(reg),
                        slot: Some(slot),
                        is_written_through: true,
                    } = self.allocation.locations[index]
                        && how != Use::Read
                    {
                        self.put(Inst::save(slot, reg));
                    }
                });
            }
            Item::Merge(to, from) => self.instruction(Inst::copy(to, from)),
            Item::Bytes(bytes) => self.out.extend(bytes),
            Item::Label(label) => self.labels[label.0] = self.out.len(),
            Item::Jump(cond, label) => self.jump(cond, label),
            _ => {}
        }
    }

    fn location(&self, operand: Rm) -> Rm {
        let Rm::Reg(reg) = operand else { return operand };
        let Some(location) = reg.virtual_index().map(|index| self.allocation.locations[index])
        else {
            return operand;
        };
        location
            .register
            .map(Rm::Reg)
            .or(location.slot.map(Rm::Mem))
            .expect("a used register has a home")
    }

    /// Emits an instruction on virtual registers. Spilled operands go through scratch registers,
    /// unless the instruction can read them from memory.
    fn instruction(&mut self, mut inst: Inst) {
        if let Some((to, from)) = inst.as_copy()
            && let (Rm::Mem(slot), Rm::Reg(from)) = (self.location(to.into()), self.location(from))
        {
            return self.put(Inst::save(slot, from));
        }
        if inst.as_copy().is_some_and(|(to, from)| self.location(to.into()) == self.location(from))
        {
            return;
        }
        let mut written = None;
        let mut real = |this: &mut Self, reg: Reg, field: usize, how| match this
            .location(reg.into())
        {
            Rm::Reg(real) => real,
            Rm::Mem(slot) => {
                let scratch = Reg { class: reg.class, number: scratch(this.isa, reg.class)[field] };
                if how != Use::Write {
                    this.put(Inst::copy(scratch, slot));
                }
                if how != Use::Read {
                    written = Some(Inst::save(slot, scratch));
                }
                scratch
            }
        };
        let [reg_use, rm_use] = inst.uses();
        inst.reg = inst.reg.map(|reg| real(self, reg, 0, reg_use));
        inst.second = inst.second.map(|reg| real(self, reg, 1, Use::Read));
        // No instruction has a mask and an `r/m` register of its class that both need a scratch
        // register, nor a general register both as an index and in `vvvv`.
        inst.mask = inst.mask.map(|reg| real(self, reg, 2, Use::Read));
        inst.rm = match inst.rm {
            Rm::Reg(_) if rm_use == Use::Read && inst.op.takes_memory => self.location(inst.rm),
            Rm::Reg(reg) => real(self, reg, 2, rm_use).into(),
            Rm::Mem(mem) => Rm::Mem(Mem {
                base: mem.base.map(|reg| real(self, reg, 2, Use::Read)),
                index: mem.index.map(|reg| {
                    real(self, reg, if reg.class == RegClass::Vector { 2 } else { 1 }, Use::Read)
                }),
                ..mem
            }),
        };
        self.put(inst);
        written.into_iter().for_each(|save| self.put(save));
    }
}
