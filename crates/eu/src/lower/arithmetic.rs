//! What the instructions that compute have in common: predicates, moves, selections and conditions.

use zemock_xe::isa::*;

use super::emit::{Emitter, by_word};
use super::value::{Class, DOUBLE, Kind, LONG, SINGLE, Value};
use super::{Result, exits};
use crate::code::Exit;
use crate::ops::flags::Select;
use crate::registers::{Mask, Slot};

impl Emitter<'_> {
    pub fn lower(&mut self) -> Result<Exit> {
        let instruction = self.instruction;
        if instruction.channels.first + instruction.channels.count > MAX_CHANNELS as u8 {
            return Err("channels beyond the last".into());
        }
        let (Some(destination), false) = (instruction.destination, exits::is_exit(instruction))
        else {
            return self.exit();
        };
        let sources = Vec::from_iter(instruction.sources.into_iter().flatten());
        // Compilers leave these to stall the pipes, and to mark a kernel.
        let has_no_effect = instruction.opcode == Opcode::Mov
            && destination.is_null()
            && instruction.condition.is_none();
        if has_no_effect || self.begin_product(&sources, &destination)? {
            return Ok(Exit::Next);
        }
        if instruction.opcode != Opcode::Sel || instruction.condition.is_some() {
            self.apply_predicate(false);
        }
        match (instruction.opcode, instruction.condition) {
            (Opcode::Mov | Opcode::Movi, _) => self.mov(sources[0], &destination)?,
            (Opcode::Sel, None) => self.select_by_predicate(&sources, &destination)?,
            // The compiler leaves this one to work round a fault of the hardware.
            (Opcode::Csel, None) if sources[0] == sources[1] => {
                self.mov(sources[0], &destination)?
            }
            (Opcode::Cmp | Opcode::Cmpn | Opcode::Csel, None) => return Err("no condition".into()),
            (Opcode::Cmp | Opcode::Cmpn, Some(condition)) => {
                self.cmp(condition, &sources, &destination)?
            }
            (Opcode::Csel, Some(condition)) => self.csel(condition, &sources, &destination)?,
            _ if sources[0].ty.is_float() => self.float_instruction(&sources, &destination)?,
            _ => self.integer_instruction(&sources, &destination)?,
        }
        Ok(exits::exit_after(instruction))
    }

    /// The type that holds all the values of some sources.
    pub fn exact_kind(&self, sources: &[Operand]) -> Result<Kind> {
        match sources.iter().filter(|it| it.ty.is_float()).count() {
            0 => Ok(super::integers::exact_kind(sources)),
            count if count < sources.len() => Err("both integers and floats as sources".into()),
            _ if sources.iter().any(|it| it.ty == Type::Double) => Ok(DOUBLE),
            _ => Ok(SINGLE),
        }
    }

    /// With its modifiers applied.
    pub fn read(&mut self, source: &Operand, kind: Kind) -> Result<Slot> {
        match kind.class {
            Class::Float => self.read_float(source, kind.bytes),
            _ => self.read_integer(source, kind.bytes),
        }
    }

    /// Converts and saturates a result, writes it, and tests it for the instruction's condition.
    pub fn finish(&mut self, result: Value, destination: &Operand) -> Result {
        // For these the condition chooses a source, and sets no flag.
        let chooses = matches!(self.instruction.opcode, Opcode::Sel | Opcode::Csel);
        let condition = self.instruction.condition.filter(|_| !chooses);
        let converted = match destination.ty.is_float() {
            true => self.convert_to_float(result, destination.ty),
            false => self.convert_to_integer(result, destination.ty),
        };
        // The flag may be the destination's too, and the predicate has been read.
        match condition {
            None | Some(Condition::EarlyOut) => {}
            Some(Condition::Overflow) => self.test_overflow(result, converted, destination.ty)?,
            Some(condition) => {
                let (tested, zero) = (self.as_written(converted, destination.ty), self.constant(0));
                self.compare(condition, tested.kind, [tested.slot, zero], self.flag())?;
            }
        }
        match destination.ty.is_float() {
            true => self.write_float(converted, destination),
            false => self.write_bits(converted.slot, converted.kind.bytes, destination),
        }
    }

    /// Tests two values, and writes the flag at an offset.
    pub fn compare(
        &mut self,
        condition: Condition,
        kind: Kind,
        values: [Slot; 2],
        flag: usize,
    ) -> Result {
        match kind.class {
            Class::Float => self.compare_floats(condition, kind.bytes, values, flag),
            _ => self.compare_integers(condition, kind, values, flag),
        }
    }

    /// Whether an instruction only moves the bits of these sources.
    fn is_raw(&self, sources: &[Operand], destination: &Operand) -> bool {
        let converts = |it: &Operand| {
            let is_packed = it.ty == Type::FloatVector && destination.ty == Type::Float;
            it.ty != destination.ty && !is_packed && (it.ty.is_float() || destination.ty.is_float())
        };
        !self.instruction.saturate && !sources.iter().any(|it| it.is_modified() || converts(it))
    }

    fn mov(&mut self, source: Operand, destination: &Operand) -> Result {
        if self.is_raw(&[source], destination) && self.instruction.condition.is_none() {
            let bytes = destination.ty.bytes().max(4);
            if !self.try_copy(&source, destination)? {
                let value = self.read_bits(&source, bytes)?;
                self.write_bits(value, bytes, destination)?;
            }
            return Ok(());
        }
        let kind = self.kind_to_pass(&[source], destination)?;
        let value = self.read(&source, kind)?;
        self.finish(kind.with(value), destination)
    }

    /// The type in which one of some sources goes to the destination.
    pub fn kind_to_pass(&self, sources: &[Operand], destination: &Operand) -> Result<Kind> {
        let kind = self.exact_kind(sources)?;
        let is_widened =
            kind.class != Class::Float && !destination.ty.is_float() && destination.ty.bytes() == 8;
        Ok(match (is_widened, kind.bytes) {
            (true, 4) => LONG,
            _ => kind,
        })
    }

    fn select_by_predicate(&mut self, sources: &[Operand], destination: &Operand) -> Result {
        if self.instruction.predicate.is_none() {
            return self.mov(sources[0], destination);
        }
        let enable = self.enable;
        self.enable.mask = Mask::All;
        self.apply_predicate(false);
        self.enable = enable;
        self.select(Mask::Predicated, sources, destination)
    }

    fn csel(&mut self, condition: Condition, sources: &[Operand], destination: &Operand) -> Result {
        let kind = self.exact_kind(&sources[2..])?;
        let (tested, zero) = (self.read(&sources[2], kind)?, self.constant(0));
        let no_flag = self.temporary();
        self.compare(condition, kind, [tested, zero], no_flag)?;
        self.select(Mask::Condition, &sources[..2], destination)
    }

    fn select(&mut self, by: Mask, sources: &[Operand], destination: &Operand) -> Result {
        if self.is_raw(sources, destination) {
            let bytes = destination.ty.bytes().max(4);
            let values = [self.read_bits(&sources[0], bytes)?, self.read_bits(&sources[1], bytes)?];
            let chosen = self.choose(by, bytes, values);
            return self.write_bits(chosen, bytes, destination);
        }
        let kind = self.kind_to_pass(sources, destination)?;
        let values = [self.read(&sources[0], kind)?, self.read(&sources[1], kind)?];
        let chosen = self.choose(by, kind.bytes, values);
        self.finish(kind.with(chosen), destination)
    }

    /// The first value in the channels of a mask, and the second in the others.
    pub fn choose(&mut self, by: Mask, bytes: usize, values: [Slot; 2]) -> Slot {
        let parameters = [self.enable.first.into(), (by == Mask::Predicated).into()];
        by_word!(bytes, T => self.compute_for::<Select<T>>(self.channels(), &values, &parameters))
    }

    fn cmp(&mut self, condition: Condition, sources: &[Operand], destination: &Operand) -> Result {
        let kind = self.exact_kind(sources)?;
        let values = [self.read(&sources[0], kind)?, self.read(&sources[1], kind)?];
        if self.instruction.opcode == Opcode::Cmpn && kind.class == Class::Float {
            self.compare_numbers(condition, kind.bytes, values)?;
        } else {
            self.compare(condition, kind, values, self.flag())?;
        }
        if destination.is_null() {
            return Ok(());
        }
        let (bytes, truths) =
            (destination.ty.bytes().max(4), [self.constant(u64::MAX), self.constant(0)]);
        let truth = self.choose(Mask::Condition, bytes, truths);
        self.write_bits(truth, bytes, destination)
    }
}
