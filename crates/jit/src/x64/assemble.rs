//! The last stage: substitutes locations for virtual registers, moves cold code out of line, adds
//! the entry and exit sequences, and encodes the bytes.

use zemock_ir::ops::Width::{W32, W64};

use super::buffer::{CodeBuffer, Item, Label, MAX_VECTOR_BYTES, Use};
use super::operands::{FRAME, FUEL, STORAGE, allocatable, header, slot_bytes, state};
use super::regalloc::{Allocation, Location};
use super::x86::*;
use crate::abi::{FINISHED, ROUND_OVER, SAVE_AREA_BYTES};
use crate::code::{Assembled, Frames, InstructionSet, Interface};

const CALLEE_SAVED: [u32; 6] = [3, 5, 12, 13, 14, 15];

struct Assembler<'a> {
    isa: InstructionSet,
    out: Vec<u8>,
    allocation: &'a Allocation,
    frames: Frames,
    labels: Vec<usize>,
    /// The ends of the displacements that are yet to be filled in.
    fixups: Vec<(usize, Label)>,
    /// Where a chunk starts, and where it goes on after each sync point.
    targets: Vec<usize>,
    /// The shared code that makes a chunk a leader, that returns, and that suspends a chunk.
    lead: Label,
    leave: Label,
    suspend: Label,
}

pub fn assemble(
    mut buffer: CodeBuffer,
    allocation: &Allocation,
    interface: Interface,
) -> Assembled {
    let [lead, leave, suspend] = [(); 3].map(|()| buffer.label());
    let mut assembler = Assembler {
        isa: buffer.isa,
        out: buffer.pool,
        allocation,
        frames: interface.frames,
        labels: vec![0; buffer.labels],
        fixups: Vec::new(),
        targets: Vec::new(),
        lead,
        leave,
        suspend,
    };
    let [enter, start_round, resume] = assembler.entry_and_exit();
    assembler.targets.push(assembler.out.len());
    let mut annotations = vec![(enter, "entry and exit".to_owned())];
    for (depth, section) in sections(&buffer.items).into_iter().enumerate() {
        for (index, item) in section.iter().enumerate() {
            match *item {
                Item::Annotation(number) => {
                    let prefix = if depth > 0 { "cold: " } else { "" };
                    annotations.push((
                        assembler.out.len(),
                        format!("{prefix}{}", buffer.annotations[number]),
                    ));
                }
                Item::Jump(_, label) if is_next(label, &section[index + 1..]) => {}
                _ => assembler.item(item),
            }
        }
    }
    let Assembler { out: mut bytes, labels, fixups, targets: continuations, .. } = assembler;
    for (end, label) in fixups {
        bytes[end - 4..end].copy_from_slice(&(labels[label.0] as i32 - end as i32).to_le_bytes());
    }
    let objdump_options = "-m i386:x86-64 -M intel";
    Assembled {
        bytes,
        enter,
        start_round,
        resume,
        continuations,
        interface,
        annotations,
        objdump_options,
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

/// The layout of the save area. The first general register's place holds where to go on.
const SAVED_GENERALS: usize = 32 * MAX_VECTOR_BYTES;
const SAVED_MASKS: usize = SAVED_GENERALS + 16 * size_of::<u64>();
const _: () = assert!(SAVED_MASKS + size_of::<[u16; 8]>() <= SAVE_AREA_BYTES);

/// All the registers that a suspended chunk may need, and their places in the state.
fn suspended(isa: InstructionSet) -> impl Iterator<Item = (Reg, Mem)> {
    let areas =
        [(RegClass::General, SAVED_GENERALS), (RegClass::Vector, 0), (RegClass::Mask, SAVED_MASKS)];
    let saved = areas.into_iter().flat_map(move |(class, first)| {
        let place = move |number| state!(save_area).plus(first + number * slot_bytes(isa, class));
        allocatable(isa, class).map(move |number| (Reg { class, number }, place(number as usize)))
    });
    std::iter::once((FRAME, state!(suspended))).chain(saved)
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

impl Assembler<'_> {
    fn put(&mut self, inst: Inst) {
        if !matches!(inst.as_copy(), Some((to, from)) if from == to.into()) {
            inst.encode(self.isa, &mut self.out);
        }
    }

    fn jump(&mut self, cond: Option<Cond>, label: Label) {
        match cond {
            Some(cond) => self.out.extend([0x0f, 0x80 | cond as u8, 0, 0, 0, 0]),
            None => self.out.extend([0xe9, 0, 0, 0, 0]),
        }
        self.fixups.push((self.out.len(), label));
    }

    /// The ways in and out, under the System V convention. Native code calls nothing.
    fn entry_and_exit(&mut self) -> [usize; 3] {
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
        self.put(store(W32).on(RAX, state!(latest_sync_point)));
        self.put(store(W32).on(RAX, state!(sync_points).indexed(RCX, 4)));
        self.put(MOV_CONSTANT.only(RAX).immediate(1));
        self.put(SHLX.of(W64).on(RAX, RAX).and(RCX));
        self.put(OR.reversed().on(RAX, state!(leaders)));
        self.next_chunk();

        let (resume, continuation) = (self.out.len(), state!(save_area).plus(SAVED_GENERALS));
        suspended(self.isa).for_each(|(reg, place)| self.put(Inst::copy(reg, place)));
        self.put(JMP.only(continuation));

        self.item(&Item::Label(self.suspend));
        self.put(Inst::save(continuation, RAX));
        suspended(self.isa).for_each(|(reg, place)| self.put(Inst::save(place, reg)));
        self.item(&Item::Label(self.leave));
        self.put(Inst::save(state!(fuel), FUEL));
        self.out.extend(VZEROUPPER);
        CALLEE_SAVED.into_iter().rev().for_each(|number| self.put(POP.only(Reg::general(number))));
        self.out.extend(RET);
        [enter, start_round, resume]
    }

    /// Goes on with the next chunk of the round, or returns after the last.
    fn next_chunk(&mut self) {
        self.put(CMP.on(FRAME, state!(last)));
        self.jump(Some(Cond::Equal), self.leave);
        self.put(ADD.with_constant().only(FRAME).immediate(self.frames.size as i32));
        self.put(JMP.only(state!(target)));
    }

    /// From the address of its frame. A load would be shorter, but where the host does not let loads
    /// pass stores, each chunk would then wait longer for the one before.
    fn chunk_number(&mut self) {
        const FRACTION_BITS: i32 = 32;
        let Frames { first_header, size, chunks } = self.frames;
        self.put(LEA.on(RAX, FRAME.at(-(first_header as i64))));
        self.put(SUB.on(RAX, STORAGE));
        self.put(
            IMUL_CONSTANT.on(RAX, RAX).immediate((chunks << FRACTION_BITS).div_ceil(size) as i32),
        );
        self.put(SHR.only(RAX).immediate(FRACTION_BITS));
    }

    /// Leaves the running chunk at a sync point.
    fn come_to(&mut self, sync_point: u32) {
        self.put(MOV_CONSTANT.of(W32).only(RAX).immediate(sync_point as i32));
        self.put(CMP.of(W32).on(RAX, state!(latest_sync_point)));
        self.jump(Some(Cond::NotEqual), self.lead);
        self.next_chunk();
    }

    fn item(&mut self, item: &Item) {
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
            Item::ChunkNumber => self.chunk_number(),
            Item::Finish => self.come_to(FINISHED),
            Item::SyncPoint => {
                let (sync_point, Allocation { locations, saves, .. }) =
                    (self.targets.len(), self.allocation);
                let saved = saves[sync_point - 1].iter().map(|&index| locations[index]);
                let both = |location: Location| location.register.zip(location.slot);
                let unsaved = saved.clone().filter(|location| !location.is_written_through);
                unsaved.filter_map(both).for_each(|(reg, slot)| self.put(Inst::save(slot, reg)));
                self.come_to(sync_point as u32);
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
            Item::BeginLoop
            | Item::EndLoop
            | Item::BeginCold
            | Item::EndCold
            | Item::Annotation(_) => {}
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
