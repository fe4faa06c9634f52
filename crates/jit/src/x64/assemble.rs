//! Assembles a kernel's code, with the sequences by which the executor enters it and its chunks take turns.

use zemock_ir::ops::Width::{W32, W64};

use super::buffer::{CodeBuffer, Item, Label, MAX_VECTOR_BYTES};
use super::encoder::{Encoder, in_layout_order};
use super::operands::{CALLEE_SAVED, FRAME, FUEL, STORAGE, allocatable, header, slot_bytes, state};
use super::regalloc::{Allocation, Location};
use super::x86::*;
use crate::abi::{FINISHED, ROUND_OVER, SAVE_AREA_BYTES};
use crate::code::{Assembled, Frames, InstructionSet, Interface};

struct Assembler<'a> {
    out: Encoder<'a>,
    allocation: &'a Allocation,
    frames: Frames,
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
    let (out, frames) = (Encoder::new(&buffer, allocation), interface.frames);
    let mut assembler =
        Assembler { out, allocation, frames, targets: Vec::new(), lead, leave, suspend };
    let [enter, start_round, resume] = assembler.entry_and_exit();
    assembler.targets.push(assembler.out.offset());
    let mut annotations = vec![(enter, "entry and exit".to_owned())];
    in_layout_order(&buffer.items, |item, is_cold| match *item {
        Item::Annotation(number) => {
            let prefix = if is_cold { "cold: " } else { "" };
            let text = format!("{prefix}{}", buffer.annotations[number]);
            annotations.push((assembler.out.offset(), text));
        }
        _ => assembler.item(item),
    });
    let (bytes, continuations) = (assembler.out.finish(), assembler.targets);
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

impl Assembler<'_> {
    /// The ways in and out, under the System V convention. Native code calls nothing.
    fn entry_and_exit(&mut self) -> [usize; 3] {
        let enter = self.out.offset();
        CALLEE_SAVED.into_iter().for_each(|number| self.out.put(PUSH.only(Reg::general(number))));
        self.out.put(MOV.on(STORAGE, RDI));
        self.out.put(MOV.on(FUEL, state!(fuel)));
        self.out.put(MOV_CONSTANT.of(W32).only(state!(reason)).immediate(ROUND_OVER as i32));
        self.out.put(JMP.only(RSI));

        let start_round = self.out.offset();
        self.out.put(MOV.on(FRAME, state!(first)));
        self.out.put(JMP.only(state!(target)));

        self.item(&Item::Label(self.lead));
        self.out.put(MOV.on(RCX, header!(chunk)));
        self.out.put(store(W32).on(RAX, state!(latest_sync_point)));
        self.out.put(store(W32).on(RAX, state!(sync_points).indexed(RCX, 4)));
        self.out.put(MOV_CONSTANT.only(RAX).immediate(1));
        self.out.put(SHLX.of(W64).on(RAX, RAX).and(RCX));
        self.out.put(OR.reversed().on(RAX, state!(leaders)));
        self.next_chunk();

        let (resume, continuation) = (self.out.offset(), state!(save_area).plus(SAVED_GENERALS));
        suspended(self.out.isa).for_each(|(reg, place)| self.out.put(Inst::copy(reg, place)));
        self.out.put(JMP.only(continuation));

        self.item(&Item::Label(self.suspend));
        self.out.put(Inst::save(continuation, RAX));
        suspended(self.out.isa).for_each(|(reg, place)| self.out.put(Inst::save(place, reg)));
        self.item(&Item::Label(self.leave));
        self.out.put(Inst::save(state!(fuel), FUEL));
        self.out.bytes(VZEROUPPER);
        CALLEE_SAVED
            .into_iter()
            .rev()
            .for_each(|number| self.out.put(POP.only(Reg::general(number))));
        self.out.bytes(RET);
        [enter, start_round, resume]
    }

    /// Goes on with the next chunk of the round, or returns after the last.
    fn next_chunk(&mut self) {
        self.out.put(CMP.on(FRAME, state!(last)));
        self.out.jump(Some(Cond::Equal), self.leave);
        self.out.put(ADD.with_constant().only(FRAME).immediate(self.frames.size as i32));
        self.out.put(JMP.only(state!(target)));
    }

    /// From the address of its frame. A load would be shorter, but where the host does not let loads
    /// pass stores, each chunk would then wait longer for the one before.
    fn chunk_number(&mut self) {
        const FRACTION_BITS: i32 = 32;
        let Frames { first_header, size, chunks } = self.frames;
        self.out.put(LEA.on(RAX, FRAME.at(-(first_header as i64))));
        self.out.put(SUB.on(RAX, STORAGE));
        self.out.put(
            IMUL_CONSTANT.on(RAX, RAX).immediate((chunks << FRACTION_BITS).div_ceil(size) as i32),
        );
        self.out.put(SHR.only(RAX).immediate(FRACTION_BITS));
    }

    /// Leaves the running chunk at a sync point.
    fn come_to(&mut self, sync_point: u32) {
        self.out.put(MOV_CONSTANT.of(W32).only(RAX).immediate(sync_point as i32));
        self.out.put(CMP.of(W32).on(RAX, state!(latest_sync_point)));
        self.out.jump(Some(Cond::NotEqual), self.lead);
        self.next_chunk();
    }

    fn item(&mut self, item: &Item) {
        match *item {
            Item::ChunkNumber => self.chunk_number(),
            Item::Finish => self.come_to(FINISHED),
            Item::SyncPoint => {
                let (sync_point, Allocation { locations, saves, .. }) =
                    (self.targets.len(), self.allocation);
                let saved = saves[sync_point - 1].iter().map(|&index| locations[index]);
                let both = |location: Location| location.register.zip(location.slot);
                let unsaved = saved.clone().filter(|location| !location.is_written_through);
                unsaved
                    .filter_map(both)
                    .for_each(|(reg, slot)| self.out.put(Inst::save(slot, reg)));
                self.come_to(sync_point as u32);
                self.targets.push(self.out.offset());
                saved.filter_map(both).for_each(|(reg, slot)| self.out.put(Inst::copy(reg, slot)));
            }
            Item::Suspend(reason) => {
                self.out.put(MOV_CONSTANT.of(W32).only(state!(reason)).immediate(reason as i32));
                let after = self.out.label();
                self.out.load_address(RAX, after);
                self.out.jump(None, self.suspend);
                self.item(&Item::Label(after));
            }
            _ => self.out.item(item),
        }
    }
}
