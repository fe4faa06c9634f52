//! Writes the entries of the access log, in code that is built for checking.

use std::mem::offset_of;

use zemock_ir::Op;
use zemock_ir::ops::Width::{W32, W64};
use zemock_ir::vcode::{Check, Kind, VInst};

use crate::abi::{LOG_DUE, LogEntry};
use crate::code::{IndexType, Logged};
use crate::x64::buffer::Item;
use crate::x64::lower::{GENERAL, Lowering};
use crate::x64::operands::{STORAGE, header, operands, state};
use crate::x64::simd::Comparison;
use crate::x64::x86::*;

impl Lowering<'_> {
    /// One entry, for instructions that [`crate::instrument`] has chosen.
    pub fn log(&mut self, insts: &[VInst]) {
        let (first, end) = (&insts[0], size_of::<LogEntry>());
        match first.kind {
            Kind::Access(addressing, _) => {
                let addresses = self.addresses(first, addressing);
                let (index, scale) = (addresses.index_type, addresses.scale);
                let mut base = self.scalar(addresses.base);
                if let Some((addend, scale)) = addresses.addend {
                    let addend = self.scalar(addend);
                    base = self.add_scaled(base, addend, scale);
                }
                let entry = self.out.copy(GENERAL, state!(log_end));
                self.out.push(Inst::save(entry.at(offset_of!(LogEntry, base)), base));
                let mut size = end;
                if index != IndexType::Lane {
                    let width = if index == IndexType::Wide { W64 } else { W32 };
                    let indexes = self.vector(addresses.index);
                    self.out.store_vector(width, entry.at(end), indexes);
                    size += self.code.lanes * width.bytes() as usize;
                }
                let logged = Logged::Accesses { insts: insts.to_vec(), index, scale };
                let store = matches!(first.op, Op::Store { .. }).then_some(first);
                self.finish_entry(logged, entry, size, self.active, store);
            }
            Kind::Check(Check::Divisor) => {
                let ([divides_by_zero, done], width) = (self.labels(), first.width.max(W32));
                let args = [self.vector(first.args[0]), self.out.splat(width, 0)];
                let is_zero = self.out.compare_integers(Comparison::Equal, false, width, args);
                let bits = self.out.bits(is_zero);
                let lanes = self.out.update(bits, |it| AND.on(it, self.active));
                self.out.jump_by_zero(lanes, Cond::NotEqual, divides_by_zero);
                self.cold(divides_by_zero, done, |this| {
                    let entry = this.out.copy(GENERAL, state!(log_end));
                    this.finish_entry(Logged::Other(first.clone()), entry, end, lanes, None);
                });
                self.out.place(done);
            }
            _ => {
                let entry = self.out.copy(GENERAL, state!(log_end));
                self.finish_entry(Logged::Other(first.clone()), entry, end, self.active, None);
            }
        }
    }

    /// Fills in what all entries have, and returns to the executor if the log is then due.
    fn finish_entry(
        &mut self,
        logged: Logged,
        entry: Reg,
        size: usize,
        lanes: Reg,
        stored: Option<&VInst>,
    ) {
        let number = entry.at(offset_of!(LogEntry, number));
        self.out.push(MOV_CONSTANT.of(W32).only(number).immediate(self.logged.len() as i32));
        self.logged.push(logged);
        // The size follows the chunk.
        let both = self.out.update(header!(chunk), |it| {
            OR.with_constant().only(it).immediate((size << u16::BITS) as i32)
        });
        self.out.push(store(W32).on(both, entry.at(offset_of!(LogEntry, chunk))));
        self.out.push(Inst::save(entry.at(offset_of!(LogEntry, lanes)), lanes));
        let next = self.out.compute(GENERAL, LEA, entry.at(size));
        self.out.push(Inst::save(state!(log_end), next));

        let own =
            |inst: &VInst| STORAGE.at(self.inputs.log_limits + inst.site * size_of::<usize>());
        let (limit, [due, done]) = (stored.map_or(state!(log_limit), own), self.labels());
        self.out.push(CMP.on(next, limit));
        self.out.jump_if(Cond::AboveOrEqual, due);
        self.cold(due, done, |this| {
            if let Some(inst) = stored {
                let values = this.vector(inst.args[2]);
                this.out.store_vector(inst.width, operands!(values), values);
            }
            this.out.items.push(Item::Suspend(LOG_DUE));
        });
        self.out.place(done);
    }
}
