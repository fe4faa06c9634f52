//! The disassembler. It writes the syntax of Intel's assembler, without the hints for scheduling.

use std::fmt::{self, Display, Formatter, Write};

use super::opcode::Format;
use super::*;

/// A line for each instruction of a section of code, with its offset.
pub fn disassemble(architecture: crate::Architecture, code: &[u8]) -> String {
    let mut text = String::new();
    for instruction in instructions(architecture, code) {
        let _ = match instruction {
            Ok(instruction) => writeln!(text, "{:#06x}  {instruction}", instruction.offset),
            Err(why) => writeln!(text, "// {why}"),
        };
    }
    text
}

impl Display for Instruction {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.write_predicate(out)?;
        out.write_str(self.opcode.name())?;
        match self.detail {
            Detail::Math(function) => write!(out, ".{}", function.name())?,
            Detail::Sync(function) => write!(out, ".{}", function.name())?,
            Detail::TruthTable(table) => write!(out, ".0x{table:02X}")?,
            Detail::Systolic { depth, repeat } => write!(out, ".{depth}x{repeat}")?,
            Detail::Send(send) => write!(out, ".{}", send.function.name())?,
            Detail::Branch(Branch { control: true, .. }) => out.write_str(".b")?,
            Detail::Branch(_) | Detail::None => {}
        }
        let format = self.opcode.format();
        if !matches!(format, Format::Bare | Format::Sync) && self.opcode != Opcode::Jmpi {
            write!(out, " ({}|M{})", self.channels.count, self.channels.first)?;
        }
        if let Some(condition) = self.condition {
            write!(out, " ({}){}", condition.name(), self.flag)?;
        }
        match self.detail {
            Detail::Send(send) => self.write_send(out, send),
            Detail::Branch(branch) => self.write_branch(out, branch),
            Detail::Sync(function) => self.write_sync(out, function),
            _ => self.write_operands(out),
        }
    }
}

impl Instruction {
    fn write_predicate(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Some(Predicate { control, is_inverted }) = self.predicate else {
            return out.write_str(if self.no_mask { "(W) " } else { "" });
        };
        let control = match control {
            PredicateControl::Each => "",
            PredicateControl::Any => ".any",
            PredicateControl::All => ".all",
        };
        let no_mask = if self.no_mask { "W&" } else { "" };
        write!(out, "({no_mask}{}{}{control}) ", if is_inverted { "~" } else { "" }, self.flag)
    }

    fn write_operands(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let format = self.opcode.format();
        if let Some(operand) = &self.destination {
            out.write_str(if self.saturate { " (sat)" } else { " " })?;
            if format == Format::Systolic {
                operand.write_register(out)?;
            } else if operand.write_place(out)? {
                write!(out, "<{}>", operand.region.vertical.unwrap_or_default())?;
            }
            write!(out, ":{}", operand.ty.name())?;
        }
        for (index, operand) in self.sources.iter().flatten().enumerate() {
            let negate = if self.opcode.is_logical() { " ~" } else { " -" };
            out.write_str(if operand.negate { negate } else { " " })?;
            out.write_str(if operand.absolute { "(abs)" } else { "" })?;
            let Region { vertical, width, horizontal } = operand.region;
            if format == Format::Systolic && index < 2 {
                operand.write_register(out)?;
            } else if operand.write_place(out)? {
                match (format, vertical) {
                    (Format::Systolic, _) => {}
                    (Format::Ternary, Some(vertical)) if index == 2 => write!(out, "<{vertical}>")?,
                    (Format::Ternary, Some(vertical)) => write!(out, "<{vertical};{horizontal}>")?,
                    (_, Some(vertical)) => write!(out, "<{vertical};{width},{horizontal}>")?,
                    (_, None) => write!(out, "<{width},{horizontal}>")?,
                }
            }
            write!(out, ":{}", operand.ty.name())?;
        }
        Ok(())
    }

    fn write_send(&self, out: &mut Formatter<'_>, send: Send) -> fmt::Result {
        for operand in self.destination.iter().chain(self.sources.iter().flatten()) {
            out.write_char(' ')?;
            operand.write_register(out)?;
        }
        if let Some(length) = send.data_length {
            write!(out, ":{length}")?;
        }
        for (descriptor, digits) in [(send.extended, 1), (send.descriptor, 8)] {
            match descriptor {
                Descriptor::Immediate(bits) => write!(out, " 0x{bits:0digits$X}")?,
                Descriptor::Register(word) => write!(out, " a0.{word}")?,
            }
        }
        out.write_str(if send.ends_thread { " {EOT}" } else { "" })
    }

    fn write_branch(&self, out: &mut Formatter<'_>, branch: Branch) -> fmt::Result {
        for operand in self.destination.iter().chain(self.sources.iter().flatten()) {
            out.write_char(' ')?;
            operand.write_place(out)?;
        }
        [branch.jip, branch.uip].into_iter().flatten().try_for_each(|target| match self.opcode {
            Opcode::Calla => write!(out, " 0x{target:X}"),
            _ => write!(out, " L{}", self.target(target)),
        })
    }

    /// The immediate of a wait for messages has a bit for each of their tokens.
    fn write_sync(&self, out: &mut Formatter<'_>, function: SyncFunction) -> fmt::Result {
        let Some(operand) = &self.sources[0] else { return Ok(()) };
        out.write_char(' ')?;
        match (operand.place, function) {
            (Place::Immediate(bits), SyncFunction::AllReads | SyncFunction::AllWrites) => {
                let tokens = (0..32).filter(|token| bits >> token & 1 != 0);
                write!(out, "({})", Vec::from_iter(tokens.map(|it| format!("${it}"))).join(","))
            }
            (Place::Immediate(bits), _) => write!(out, "0x{bits:X}"),
            _ if operand.is_null() => out.write_str("null"),
            _ => operand.write_place(out).and_then(|_| write!(out, ":{}", operand.ty.name())),
        }
    }
}

impl Operand {
    fn write_register(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.place {
            Place::Direct { register, .. } => register.fmt(out),
            _ => self.write_place(out).map(drop),
        }
    }

    /// Returns whether a region follows.
    fn write_place(&self, out: &mut Formatter<'_>) -> Result<bool, fmt::Error> {
        match (self.place, self.extension) {
            (Place::Direct { register, .. }, Some(8)) => write!(out, "{register}.nomme")?,
            (Place::Direct { register, .. }, Some(number)) => {
                write!(out, "{register}.mme{number}")?
            }
            (Place::Direct { register, byte: 0 }, _) if register.is_single() => {
                register.fmt(out)?
            }
            (Place::Direct { register, byte }, _) => {
                write!(out, "{register}.{}", usize::from(byte) / self.ty.bytes())?;
            }
            (Place::Indirect { word, offset: 0 }, _) => write!(out, "r[a0.{word}]")?,
            (Place::Indirect { word, offset }, _) => write!(out, "r[a0.{word},{offset}]")?,
            (Place::Immediate(bits), _) => match self.ty {
                Type::I16 => (bits as i16).fmt(out)?,
                Type::I32 => (bits as i32).fmt(out)?,
                Type::I64 => (bits as i64).fmt(out)?,
                _ => write!(out, "0x{bits:X}")?,
            },
        }
        Ok(self.extension.is_none() && !matches!(self.place, Place::Immediate(_)))
    }
}

impl Register {
    /// Whether it is written without a number or an element.
    fn is_single(self) -> bool {
        use ArchRegister::*;
        matches!(self, Self::Architecture(Null | ChannelEnable | InstructionPointer, _))
    }
}

impl Display for Register {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::General(number) => write!(out, "r{number}"),
            Self::Architecture(kind, _) if self.is_single() => out.write_str(kind.name()),
            Self::Architecture(kind, number) => write!(out, "{}{number}", kind.name()),
        }
    }
}

impl Display for Flag {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "f{}.{}", self.0 / 2, self.0 % 2)
    }
}

impl Condition {
    pub fn name(self) -> &'static str {
        match self {
            Self::Equal => "eq",
            Self::NotEqual => "ne",
            Self::Greater => "gt",
            Self::GreaterOrEqual => "ge",
            Self::Less => "lt",
            Self::LessOrEqual => "le",
            Self::Overflow => "ov",
            Self::Unordered => "un",
            Self::EarlyOut => "eo",
        }
    }
}
