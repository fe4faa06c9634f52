//! From the bits of an instruction to its parts.

use super::encoding::*;
use super::opcode::Format;
use super::*;
use crate::Architecture;

/// The value of a vertical stride that gives each row its own address.
const ROW_ADDRESSES: u32 = 7;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the instruction at offset {offset:#x} has {what}")]
pub struct DecodeError {
    pub offset: u32,
    pub what: String,
}

/// Ends the sentence of a [`DecodeError`].
type Result<T> = std::result::Result<T, String>;

/// Those of a section of code, up to and including the first error.
pub fn instructions(
    architecture: Architecture,
    code: &[u8],
) -> impl Iterator<Item = std::result::Result<Instruction, DecodeError>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let decoded =
            decode(architecture, code, next.filter(|&offset| (offset as usize) < code.len())?);
        next = decoded.as_ref().ok().and_then(|it| it.offset.checked_add(it.length));
        Some(decoded)
    })
}

/// Xe2 has the full instructions of Xe-HPC, but compacts them with other tables.
pub fn decode(
    architecture: Architecture,
    code: &[u8],
    offset: u32,
) -> std::result::Result<Instruction, DecodeError> {
    let rest = code.get(offset as usize..).unwrap_or_default();
    decode_first(architecture, rest, offset).map_err(|what| DecodeError { offset, what })
}

fn decode_first(architecture: Architecture, code: &[u8], offset: u32) -> Result<Instruction> {
    let cut_short = || "too few bytes".to_owned();
    let low = u64::from_le_bytes(*code.first_chunk().ok_or_else(cut_short)?);
    match architecture {
        Architecture::XeHpc => {}
        Architecture::Xe2 if !COMPACTED.is_set(low.into()) => {}
        Architecture::Xe2 => return Err("a compacted form of Xe2".into()),
        _ => return Err(format!("the encoding of {architecture}")),
    }
    let number = OPCODE.get(low.into());
    let opcode =
        Opcode::from_code(number).ok_or_else(|| format!("the unknown opcode {number:#x}"))?;
    let (bits, length) = if COMPACTED.is_set(low.into()) {
        let full = compact::expand(opcode, low);
        (full.ok_or_else(|| format!("a compacted form that {} lacks", opcode.name()))?, 8)
    } else if code == [0; 8] {
        // The zeros that pad a section need not be whole instructions.
        (0, 8)
    } else {
        (u128::from_le_bytes(*code.first_chunk().ok_or_else(cut_short)?), 16)
    };
    let mut instruction = Instruction {
        offset,
        length,
        opcode,
        channels: Channels { count: 1, first: 0 },
        no_mask: false,
        predicate: None,
        condition: None,
        flag: Flag(0),
        saturate: false,
        destination: None,
        sources: [None; 3],
        detail: Detail::None,
    };
    if opcode.format() != Format::Bare {
        Bits(bits).controls(&mut instruction)?;
    }
    match opcode.format() {
        Format::Bare => {}
        Format::Sync => Bits(bits).sync(&mut instruction)?,
        Format::Unary | Format::Binary | Format::Math => Bits(bits).basic(&mut instruction)?,
        Format::Ternary | Format::Systolic => Bits(bits).ternary(&mut instruction)?,
        Format::Send => Bits(bits).send(&mut instruction)?,
        Format::Jump | Format::Branch => Bits(bits).branch(&mut instruction)?,
    }
    Ok(instruction)
}

/// A full instruction.
#[derive(Clone, Copy)]
struct Bits(u128);

impl Bits {
    fn get(self, field: Field) -> u32 {
        field.get(self.0)
    }

    fn has(self, field: Field) -> bool {
        field.is_set(self.0)
    }

    /// A field whose values are in a table.
    fn coded<T>(self, field: Field, name: &str, table: impl Fn(u32) -> Option<T>) -> Result<T> {
        table(self.get(field)).ok_or_else(|| format!("the unknown {name} {:#x}", self.get(field)))
    }

    fn controls(self, instruction: &mut Instruction) -> Result<()> {
        let count = self.coded(LOG_CHANNELS, "execution size", |it| (it <= 5).then(|| 1 << it))?;
        instruction.channels = Channels { count, first: 8 * self.get(FIRST_CHANNEL) as u8 };
        instruction.no_mask = self.has(NO_MASK);
        instruction.flag = Flag(self.get(FLAG) as u8);
        let controls = [PredicateControl::Each, PredicateControl::Any, PredicateControl::All];
        instruction.predicate = self.get(PREDICATE).checked_sub(1).map(|index| Predicate {
            control: controls[index as usize],
            is_inverted: self.has(PREDICATE_INVERTED),
        });
        Ok(())
    }

    fn condition(self) -> Result<Option<Condition>> {
        use Condition::*;
        self.coded(CONDITION, "condition", |code| match code {
            0 => Some(None),
            1..=6 => {
                let all = [Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual];
                Some(Some(all[code as usize - 1]))
            }
            8 => Some(Some(Overflow)),
            9 => Some(Some(Unordered)),
            _ => None,
        })
    }

    fn sync(self, instruction: &mut Instruction) -> Result<()> {
        let function = self.coded(CONDITION, "function of sync", SyncFunction::from_code)?;
        instruction.detail = Detail::Sync(function);
        instruction.sources[0] = Some(self.source(&SOURCES[0])?);
        Ok(())
    }

    fn basic(self, instruction: &mut Instruction) -> Result<()> {
        let function = (instruction.opcode == Opcode::Math)
            .then(|| self.coded(CONDITION, "function of math", MathFunction::from_code))
            .transpose()?;
        let is_macro = function.is_some_and(MathFunction::is_macro);
        let is_binary =
            instruction.opcode.format() == Format::Binary || function == Some(MathFunction::Invm);
        let finish = |operand, fields| self.extended(operand, fields, is_macro);

        let region = Region::strided(stride(self.get(DESTINATION.horizontal)));
        let destination = self.operand(&DESTINATION, self.place(&DESTINATION, 1)?, region)?;
        instruction.destination = Some(finish(destination, &DESTINATION));
        instruction.saturate = self.has(SATURATE);
        for (source, fields) in
            instruction.sources.iter_mut().zip(&SOURCES).take(1 + usize::from(is_binary))
        {
            *source = Some(finish(self.source(fields)?, fields));
        }

        let is_immediate = |source: Option<Operand>, least: usize| {
            source
                .is_some_and(|it| matches!(it.place, Place::Immediate(_)) && it.ty.bytes() >= least)
        };
        let [first, second, _] = instruction.sources;
        if is_binary && (is_immediate(first, 1) || is_immediate(second, 8)) {
            return Err("an immediate for which there is no room".into());
        }
        instruction.detail = function.map_or(Detail::None, Detail::Math);
        instruction.condition = match function {
            Some(_) => is_macro.then_some(Condition::EarlyOut),
            None if is_immediate(first, 8) => None,
            None => self.condition()?,
        };
        Ok(())
    }

    fn ternary(self, instruction: &mut Instruction) -> Result<()> {
        let opcode = instruction.opcode;
        let is_macro = opcode == Opcode::Madm;
        let fields = &ternary::DESTINATION;
        let stride = if opcode == Opcode::Dpas { 1 } else { 1 << self.get(fields.horizontal) };
        let destination = self.operand(fields, self.place(fields, 2)?, Region::strided(stride))?;
        instruction.destination = Some(self.extended(destination, fields, is_macro));
        instruction.saturate = self.has(SATURATE);
        for (index, fields) in ternary::SOURCES.iter().enumerate() {
            let mut source = self.ternary_source(index, opcode)?;
            // These two keep something else where the modifiers are.
            if matches!(opcode, Opcode::Bfn | Opcode::Dpas) {
                (source.absolute, source.negate) = (false, false);
            }
            instruction.sources[index] = Some(self.extended(source, fields, is_macro));
        }
        match opcode {
            Opcode::Bfn => {
                use Condition::*;
                instruction.detail = Detail::TruthTable(self.get(ternary::TRUTH_TABLE) as u8);
                let conditions = [None, Some(Equal), Some(Greater), Some(Less)];
                instruction.condition = conditions[self.get(ternary::SHORT_CONDITION) as usize];
            }
            Opcode::Dpas => {
                let (depth, repeat) = (self.get(ternary::LOG_DEPTH), self.get(ternary::REPEAT));
                instruction.detail =
                    Detail::Systolic { depth: 1 << depth, repeat: 1 + repeat as u8 };
            }
            _ => instruction.condition = self.condition()?,
        }
        Ok(())
    }

    fn ternary_source(self, index: usize, opcode: Opcode) -> Result<Operand> {
        let fields = &ternary::SOURCES[index];
        if opcode == Opcode::Dpas {
            let halvings = self.get(ternary::HALVINGS[index]);
            let ty = self.coded(fields.ty, "type", |code| Type::from_code(halvings << 5 | code))?;
            return Ok(Operand::new(self.place(fields, 2)?, ty, Region::strided(1)));
        }
        if self.has(fields.is_immediate) {
            let ty = self.coded(fields.ty, "type of immediate", |code| {
                Type::from_code(code).filter(|ty| ty.bytes() == 2)
            })?;
            let value = self.get(ternary::IMMEDIATES[index]).into();
            return Ok(Operand::new(Place::Immediate(value), ty, Region::SCALAR));
        }
        let horizontal = stride(self.get(fields.horizontal));
        let vertical = [0, 1, 4, 8][self.get(fields.vertical) as usize];
        // The width follows from the strides.
        let region = match (index, horizontal) {
            (2, _) => Region::strided(horizontal),
            (_, 0) => Region { vertical: Some(vertical), width: vertical.max(1), horizontal },
            _ if vertical < horizontal => {
                Region { vertical: Some(vertical), width: 32, horizontal }
            }
            _ => Region { vertical: Some(vertical), width: vertical / horizontal, horizontal },
        };
        self.operand(fields, self.place(fields, 2)?, region)
    }

    fn send(self, instruction: &mut Instruction) -> Result<()> {
        let whole = |fields| -> Result<_> {
            let place = Place::Direct { register: self.register(fields)?, byte: 0 };
            Ok(Some(Operand::new(place, Type::U32, Region::strided(1))))
        };
        instruction.destination = whole(&DESTINATION)?;
        instruction.sources = [whole(&SOURCES[0])?, whole(&SOURCES[1])?, None];
        let is_register = self.has(send::EXTENDED_IS_REGISTER);
        instruction.detail = Detail::Send(Send {
            function: self.coded(CONDITION, "shared function", SharedFunction::from_code)?,
            descriptor: match self.has(send::DESCRIPTOR_IS_REGISTER) {
                true => Descriptor::Register(0),
                false => Descriptor::Immediate(self.get(send::DESCRIPTOR)),
            },
            extended: match is_register {
                true => Descriptor::Register(self.get(send::EXTENDED_WORD) as u8),
                false => Descriptor::Immediate(self.get(send::EXTENDED) << 11),
            },
            data_length: (!is_register || self.has(send::EXTENDED_IS_OFFSET))
                .then(|| self.get(send::DATA_LENGTH) as u8),
            ends_thread: self.has(send::ENDS_THREAD),
        });
        Ok(())
    }

    fn branch(self, instruction: &mut Instruction) -> Result<()> {
        let opcode = instruction.opcode;
        let word = |fields| -> Result<_> {
            Ok(Some(Operand::new(self.place(fields, 2)?, Type::I32, Region::SCALAR)))
        };
        if matches!(opcode, Opcode::Call | Opcode::Calla) {
            instruction.destination = word(&ternary::DESTINATION)?;
        }
        let is_immediate = opcode != Opcode::Ret && self.has(SOURCES[0].is_immediate);
        if !is_immediate {
            instruction.sources[0] = word(&ternary::SOURCES[0])?;
        }
        instruction.detail = Detail::Branch(Branch {
            jip: is_immediate.then(|| self.get(branch::JIP) as i32),
            uip: (is_immediate && opcode.format() == Format::Branch)
                .then(|| self.get(branch::UIP) as i32),
            control: matches!(opcode, Opcode::If | Opcode::Else | Opcode::Goto)
                && self.has(branch::CONTROL),
        });
        Ok(())
    }

    /// Of an instruction with at most two.
    fn source(self, fields: &OperandFields) -> Result<Operand> {
        if self.has(fields.is_immediate) {
            return self.immediate(fields);
        }
        let is_indirect = self.has(fields.is_indirect);
        let vertical = self.coded(fields.vertical, "vertical stride", |code| match code {
            ROW_ADDRESSES => is_indirect.then_some(None),
            _ => Some(Some(stride(code))),
        })?;
        let width = self.coded(fields.width, "width", |code| (code <= 4).then(|| 1 << code))?;
        let region = Region { vertical, width, horizontal: stride(self.get(fields.horizontal)) };
        self.operand(fields, self.place(fields, 1)?, region)
    }

    fn immediate(self, fields: &OperandFields) -> Result<Operand> {
        let ty = self.coded(fields.ty, "type of immediate", |code| {
            Type::from_code(if code % 4 == 0 { 0x10 | code } else { code })
        })?;
        let low = u64::from(self.get(IMMEDIATE));
        let value = match ty {
            Type::U16 | Type::I16 | Type::Half | Type::BFloat => low & 0xffff,
            _ if ty.bytes() == 8 => low | u64::from(self.get(IMMEDIATE_HIGH)) << 32,
            _ => low,
        };
        Ok(Operand::new(Place::Immediate(value), ty, Region::SCALAR))
    }

    fn operand(self, fields: &OperandFields, place: Place, region: Region) -> Result<Operand> {
        let ty = self.coded(fields.ty, "type", Type::from_code)?;
        let (absolute, negate) = (self.has(fields.absolute), self.has(fields.negate));
        Ok(Operand { absolute, negate, ..Operand::new(place, ty, region) })
    }

    /// The operands of a macro are whole registers.
    fn extended(self, operand: Operand, fields: &OperandFields, is_macro: bool) -> Operand {
        match operand.place {
            Place::Direct { register, .. } if is_macro => Operand {
                place: Place::Direct { register, byte: 0 },
                region: Region::strided(1),
                extension: Some(self.get(fields.extension) as u8),
                ..operand
            },
            _ => operand,
        }
    }

    /// `unit` is the bytes that the field for the start counts in.
    fn place(self, fields: &OperandFields, unit: u8) -> Result<Place> {
        Ok(if self.has(fields.is_indirect) {
            let offset = ((self.get(fields.address_offset) << 5) as i16) >> 5;
            Place::Indirect { word: self.get(fields.address_word) as u8, offset }
        } else {
            Place::Direct {
                register: self.register(fields)?,
                byte: unit * self.get(fields.byte) as u8,
            }
        })
    }

    fn register(self, fields: &OperandFields) -> Result<Register> {
        self.coded(fields.register, "register", |number| match self.has(fields.is_general) {
            true => Some(Register::General(number as u8)),
            false => Some(Register::Architecture(
                ArchRegister::from_code(number >> 4)?,
                number as u8 % 16,
            )),
        })
    }
}

fn stride(code: u32) -> u8 {
    (1 << code >> 1) as u8
}
