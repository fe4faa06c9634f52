//! From a listing and the homes of its registers to bytes.

use super::assign::{Assignment, Home};
use super::layout::{FINISHED, FRAME, FUEL, ROUND_OVER, STORAGE, header, state};
use super::listing::{Item, Label, Listing, Use, VECTOR_BYTES};
use super::x86::*;
use crate::ops::Width::{W32, W64};

/// By bank: where operands without a register are put, for the `reg`, `vvvv` and `r/m` fields.
const SCRATCH: [[u32; 3]; 3] = [[0, 1, 2], [29, 30, 31], [0, 6, 7]];
const CALLEE_SAVED: [u32; 6] = [3, 5, 12, 13, 14, 15];

/// The offsets are into `bytes`.
pub struct Image {
    pub bytes: Vec<u8>,
    /// A function of the storage and of one of the next two.
    pub enter: usize,
    pub start_round: usize,
    pub resume: usize,
    /// Where a chunk starts, and then where it goes on after each stop.
    pub targets: Vec<usize>,
}

/// Where the first header is in the storage, and the distance to the next.
#[derive(Clone, Copy)]
pub struct Frames {
    pub first: usize,
    pub size: usize,
}

struct Assembler<'a> {
    out: Vec<u8>,
    assignment: &'a Assignment,
    frames: Frames,
    labels: Vec<usize>,
    /// The ends of the displacements that are yet to be filled in.
    fixups: Vec<(usize, Label)>,
    targets: Vec<usize>,
    lead: Label,
    leave: Label,
    suspend: Label,
}

pub fn assemble(mut listing: Listing, assignment: &Assignment, frames: Frames) -> Image {
    let [lead, leave, suspend] = [(); 3].map(|()| listing.label());
    let mut assembler = Assembler {
        out: listing.pool,
        assignment,
        frames,
        labels: vec![0; listing.labels],
        fixups: Vec::new(),
        targets: Vec::new(),
        lead,
        leave,
        suspend,
    };
    let [enter, start_round, resume] = assembler.gateways();
    let (mut sections, mut depth) = (vec![Vec::new()], 0);
    for item in &listing.items {
        match item {
            Item::BeginCold => depth += 1,
            Item::EndCold => depth -= 1,
            Item::BeginLoop | Item::EndLoop => {}
            _ => {
                sections.resize(sections.len().max(depth + 1), Vec::new());
                sections[depth].push(item);
            }
        }
    }
    assembler.targets.push(assembler.out.len());
    for section in sections {
        for (index, item) in section.iter().enumerate() {
            let mut next = section[index + 1..].iter().map_while(|item| match item {
                Item::Label(label) => Some(label),
                _ => None,
            });
            if !matches!(item, Item::Jump(_, label) if next.any(|it| it == label)) {
                assembler.item(item);
            }
        }
    }
    let Assembler { out: mut bytes, labels, fixups, targets, .. } = assembler;
    for (end, label) in fixups {
        bytes[end - 4..end].copy_from_slice(&(labels[label.0] as i32 - end as i32).to_le_bytes());
    }
    Image { bytes, enter, start_round, resume, targets }
}

/// The places in the state of all registers that a suspended chunk may need.
fn suspended() -> impl Iterator<Item = (Reg, Mem)> {
    let bank = |bank, numbers: std::ops::Range<u32>, first: Mem, size: usize| {
        numbers.map(move |number| (Reg { bank, number }, first.plus(number as usize * size)))
    };
    bank(Bank::General, 5..15, state!(generals), 8)
        .chain(bank(Bank::Vector, 0..29, state!(vectors), VECTOR_BYTES))
        .chain(bank(Bank::Mask, 1..6, state!(masks), 2))
}

impl Assembler<'_> {
    fn put(&mut self, inst: Inst) {
        if !matches!(inst.as_copy(), Some((to, from)) if from == to.into()) {
            inst.encode(&mut self.out);
        }
    }

    fn jump(&mut self, cond: Option<Cond>, label: Label) {
        match cond {
            Some(cond) => self.out.extend([0x0f, 0x80 | cond as u8, 0, 0, 0, 0]),
            None => self.out.extend([0xe9, 0, 0, 0, 0]),
        }
        self.fixups.push((self.out.len(), label));
    }

    /// The ways in and out, under the System V convention. Compiled code calls nothing.
    fn gateways(&mut self) -> [usize; 3] {
        let enter = self.out.len();
        CALLEE_SAVED.into_iter().for_each(|number| self.put(PUSH.only(Reg::general(number))));
        self.put(MOV.on(STORAGE, RDI));
        self.put(MOV.on(FUEL, state!(fuel)));
        self.put(MOV_CONSTANT.of(W32).only(state!(reason)).immediate(ROUND_OVER as i32));
        self.put(JMP.only(RSI));

        let start_round = self.out.len();
        self.put(MOV.on(FRAME, state!(first)));
        self.put(JMP.only(state!(target)));

        self.item(&Item::Label(self.lead));
        self.put(MOV.on(RCX, header!(chunk)));
        self.put(store(W32).on(RAX, state!(latest_stop)));
        self.put(store(W32).on(RAX, state!(stops).indexed(RCX, 4)));
        self.put(MOV_CONSTANT.only(RAX).immediate(1));
        self.put(SHLX.of(W64).on(RAX, RAX).and(RCX));
        self.put(OR.reversed().on(RAX, state!(leaders)));
        self.next_chunk();

        let (resume, continuation) = (self.out.len(), state!(generals));
        suspended().for_each(|(reg, place)| self.put(Inst::copy(reg, place)));
        self.put(JMP.only(continuation));

        self.item(&Item::Label(self.suspend));
        self.put(Inst::save(continuation, RAX));
        suspended().for_each(|(reg, place)| self.put(Inst::save(place, reg)));
        self.item(&Item::Label(self.leave));
        self.put(Inst::save(state!(fuel), FUEL));
        self.out.extend(VZEROUPPER);
        CALLEE_SAVED.into_iter().rev().for_each(|number| self.put(POP.only(Reg::general(number))));
        self.out.extend(RET);
        [enter, start_round, resume]
    }

    fn next_chunk(&mut self) {
        self.put(CMP.on(FRAME, state!(last)));
        self.jump(Some(Cond::Equal), self.leave);
        self.put(ADD.with_constant().only(FRAME).immediate(self.frames.size as i32));
        self.put(JMP.only(state!(target)));
    }

    fn come_to(&mut self, stop: u32) {
        self.put(MOV_CONSTANT.of(W32).only(RAX).immediate(stop as i32));
        self.put(CMP.of(W32).on(RAX, state!(latest_stop)));
        self.jump(Some(Cond::NotEqual), self.lead);
        self.next_chunk();
    }

    fn item(&mut self, item: &Item) {
        match *item {
            Item::Inst(inst) => {
                self.instruction(inst);
                inst.visit(|index, how| {
                    if let Home { register: Some(reg), slot: Some(slot), is_written_through: true } =
                        self.assignment.homes[index]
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
            Item::Finish => self.come_to(FINISHED),
            Item::Stop => {
                let (stop, Assignment { homes, saves, .. }) = (self.targets.len(), self.assignment);
                let saved = saves[stop - 1].iter().map(|&index| homes[index]);
                let both = |home: Home| home.register.zip(home.slot);
                let unsaved = saved.clone().filter(|home| !home.is_written_through);
                unsaved.filter_map(both).for_each(|(reg, slot)| self.put(Inst::save(slot, reg)));
                self.come_to(stop as u32);
                self.targets.push(self.out.len());
                saved.filter_map(both).for_each(|(reg, slot)| self.put(Inst::copy(reg, slot)));
            }
            Item::Suspend(reason) => {
                self.put(MOV_CONSTANT.of(W32).only(state!(reason)).immediate(reason as i32));
                self.put(LEA.on(RAX, Mem { base: None, index: None, shift: 0, offset: 0 }));
                let after = Label(self.labels.len());
                self.fixups.push((self.out.len(), after));
                self.jump(None, self.suspend);
                self.labels.push(self.out.len());
            }
            Item::BeginLoop | Item::EndLoop | Item::BeginCold | Item::EndCold => {}
        }
    }

    fn home(&self, operand: Rm) -> Rm {
        let Rm::Reg(reg) = operand else { return operand };
        let Some(home) = reg.virtual_index().map(|index| self.assignment.homes[index]) else {
            return operand;
        };
        home.register.map(Rm::Reg).or(home.slot.map(Rm::Mem)).expect("a used register has a home")
    }

    fn instruction(&mut self, mut inst: Inst) {
        if let Some((to, from)) = inst.as_copy()
            && let (Rm::Mem(slot), Rm::Reg(from)) = (self.home(to.into()), self.home(from))
        {
            return self.put(Inst::save(slot, from));
        }
        let mut written = None;
        let mut real = |this: &mut Self, reg: Reg, field: usize, how| match this.home(reg.into()) {
            Rm::Reg(real) => real,
            Rm::Mem(slot) => {
                let scratch = Reg { bank: reg.bank, number: SCRATCH[reg.bank as usize][field] };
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
        // No instruction has both a mask and a mask in `r/m`, or both an index and `vvvv` of a bank.
        inst.mask = inst.mask.map(|reg| real(self, reg, 2, Use::Read));
        inst.rm = match inst.rm {
            Rm::Reg(_) if rm_use == Use::Read && inst.op.takes_memory => self.home(inst.rm),
            Rm::Reg(reg) => real(self, reg, 2, rm_use).into(),
            Rm::Mem(mem) => Rm::Mem(Mem {
                base: mem.base.map(|reg| real(self, reg, 2, Use::Read)),
                index: mem.index.map(|reg| real(self, reg, 1, Use::Read)),
                ..mem
            }),
        };
        self.put(inst);
        written.into_iter().for_each(|save| self.put(save));
    }
}
