//! The instructions that end a block: branches, messages, barriers and matrix products.

use zemock_ir::matrix::{Precision, Product};
use zemock_xe::isa::message::{Message, Operation};
use zemock_xe::isa::{self, *};

use super::Result;
use super::emit::Emitter;
use super::operands::register_offset;
use crate::code::{self, BranchKind, Exit, Label, Systolic, Target};
use crate::registers::{GENERAL_BYTES, Mask};

/// Whether it does something other than compute a destination from registers.
pub fn is_exit(instruction: &Instruction) -> bool {
    matches!(instruction.detail, Detail::Branch(_) | Detail::Send(_) | Detail::Systolic { .. })
        || instruction.detail == Detail::Sync(SyncFunction::Barrier)
        || instruction.opcode == Opcode::Illegal
}

/// What must follow an instruction that computes.
pub fn exit_after(instruction: &Instruction) -> Exit {
    let is = |operand: &Option<Operand>, kind| {
        operand.is_some_and(|it| it.architecture_register() == Some(kind))
    };
    if is(&instruction.destination, ArchRegister::Control) {
        Exit::Control
    } else if is(&instruction.destination, ArchRegister::State) {
        Exit::Dispatch
    } else if instruction.sources.iter().any(|source| is(source, ArchRegister::Notification)) {
        Exit::Notification
    } else {
        Exit::Next
    }
}

pub fn ends_block(instruction: &Instruction) -> bool {
    is_exit(instruction) || !matches!(exit_after(instruction), Exit::Next)
}

/// It may lead to any instruction.
pub fn is_computed_jump(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Jmpi && instruction.sources[0].is_some()
}

/// Where a branch to a target leaves channels waiting.
pub fn waiting_place(instruction: &Instruction, target: Option<u32>) -> Option<u32> {
    match instruction.opcode {
        Opcode::Jmpi => None,
        Opcode::Call | Opcode::Calla => Some(instruction.end()),
        _ => target.map(|it| it.max(instruction.end())),
    }
}

/// The addresses at which the channels that take a branch go on, and to which the thread skips.
/// `later` has the instructions after it.
pub fn targets(instruction: &Instruction, later: &[Instruction]) -> [Option<u32>; 2] {
    let Detail::Branch(isa::Branch { jip, uip, .. }) = instruction.detail else { return [None; 2] };
    let [near, far] = [jip, uip].map(|it| it.map(|distance| instruction.target(distance)));
    match instruction.opcode {
        Opcode::Calla => [jip.map(|address| address as u32), None],
        Opcode::Jmpi | Opcode::Call | Opcode::While | Opcode::If | Opcode::Else => [near, near],
        Opcode::Join | Opcode::Endif => [None, near],
        // It names the end of its loop, and leads past that.
        Opcode::Break => {
            let end = later.binary_search_by_key(&far, |it| Some(it.offset)).ok();
            [end.map(|index| later[index].end()), near]
        }
        _ => [far, near],
    }
}

impl Emitter<'_> {
    pub fn exit(&mut self) -> Result<Exit> {
        let instruction = self.instruction;
        match instruction.detail {
            Detail::Branch(branch) => self.branch(branch, targets(instruction, self.after)),
            Detail::Send(send) => self.send(send),
            Detail::Systolic { depth, repeat } => self.systolic(depth, repeat),
            Detail::Sync(SyncFunction::Barrier) if instruction.predicate.is_none() => {
                let number = instruction.sources[0].ok_or("no barrier")?;
                Ok(Exit::Wait(self.read_bits(&Operand { region: Region::SCALAR, ..number }, 4)?))
            }
            Detail::Sync(SyncFunction::Barrier) => Err("a barrier with a predicate".into()),
            Detail::Sync(SyncFunction::Host) => Err("a wait for the host".into()),
            _ if instruction.opcode == Opcode::Illegal => {
                Ok(Exit::Trap("ran an illegal instruction"))
            }
            // Steps and messages complete in order, so there is nothing to wait for.
            _ => Ok(Exit::Next),
        }
    }

    fn label(&self, address: Option<u32>) -> Result<Label> {
        address.and_then(|it| self.code.label(it)).ok_or("a target that is no instruction".into())
    }

    /// The offset of an operand that must be in the general registers, with so many bytes.
    fn general(&self, operand: Option<Operand>, bytes: usize) -> Result<usize> {
        let offset = match operand.map(|it| it.place) {
            Some(Place::Direct { register: register @ Register::General(_), byte }) => {
                register_offset(register)? + usize::from(byte)
            }
            _ => return Err("an operand that is not a general register".into()),
        };
        (offset + bytes <= GENERAL_BYTES)
            .then_some(offset)
            .ok_or("an operand past the last register".into())
    }

    /// The same, unless it is the null register.
    fn optional(&self, operand: Option<Operand>, bytes: usize) -> Result<Option<usize>> {
        operand.filter(|it| !it.is_null()).map(|it| self.general(Some(it), bytes)).transpose()
    }

    fn branch(&mut self, branch: isa::Branch, [target, skip]: [Option<u32>; 2]) -> Result<Exit> {
        let instruction = self.instruction;
        let opcode = instruction.opcode;
        self.code.has_loops |= target.is_some_and(|it| it <= instruction.offset);
        // One channel decides for the whole thread, even if it is not active itself.
        if self.channels() == 1 || opcode == Opcode::Jmpi {
            (self.enable.mask, self.enable.own) = (Mask::All, 1);
        }
        // The channels that fail the condition of an `if` are those that branch.
        self.apply_predicate(opcode == Opcode::If);
        let enable = self.enable;
        let destination = |this: &mut Self| match &instruction.sources[0] {
            Some(register) => {
                let base = if opcode == Opcode::Calla { 0 } else { instruction.offset };
                Ok(Target::Computed { address: this.read_bits(register, 4)?, base })
            }
            None => this.label(target).map(Target::Block),
        };
        let kind = match opcode {
            Opcode::Jmpi => return Ok(Exit::Jump { enable, target: destination(self)? }),
            Opcode::Call | Opcode::Calla => {
                let (link, return_address) =
                    (self.general(instruction.destination, 8)?, instruction.end());
                return Ok(Exit::Call { enable, target: destination(self)?, link, return_address });
            }
            Opcode::Ret => {
                return Ok(Exit::Return { enable, link: self.general(instruction.sources[0], 8)? });
            }
            Opcode::Brd | Opcode::Brc => {
                return Err("a kind of branch that no compiler uses".into());
            }
            Opcode::If | Opcode::Else if branch.control => return Err("branch control".into()),
            Opcode::If if instruction.predicate.is_none() => BranchKind::Join,
            Opcode::Join | Opcode::Endif => BranchKind::Join,
            _ if target.is_some_and(|it| it <= instruction.offset) => BranchKind::Backward,
            _ => BranchKind::Forward,
        };
        // With nowhere to skip to, the thread goes on.
        let skip = skip.filter(|&it| it != instruction.offset).or(Some(instruction.end()));
        let (target, skip) =
            (self.label(target.or(skip.filter(|_| kind == BranchKind::Join)))?, self.label(skip)?);
        Ok(Exit::Branch(code::Branch { kind, enable, target, skip }))
    }

    fn send(&mut self, send: Send) -> Result<Exit> {
        self.apply_predicate(false);
        let instruction = self.instruction;
        let decode =
            |descriptors| Message::decode(self.code.architecture, send.function, descriptors);
        let message = match (send.descriptor, send.extended) {
            (Descriptor::Immediate(descriptor), Descriptor::Immediate(extended)) => {
                Some(decode([descriptor, extended])?)
            }
            // The register only names a surface, so all else can be checked now.
            (Descriptor::Immediate(descriptor), _) => decode([descriptor, 0]).map(|_| None)?,
            _ => None,
        };
        self.code.synchronises |= match (message, send.descriptor) {
            (Some(Message::Memory(it)), _) => {
                it.is_uncached || matches!(it.operation, Operation::Atomic(_))
            }
            (_, descriptor) => matches!(descriptor, Descriptor::Register(_)),
        };
        self.code.sites.push(instruction.offset);
        Ok(Exit::Send(Box::new(code::Send {
            site: self.code.sites.len() - 1,
            message,
            function: send.function,
            descriptors: [send.descriptor, send.extended],
            enable: self.enable,
            channels: self.channels(),
            destination: self.optional(instruction.destination, 0)?,
            addresses: self.optional(instruction.sources[0], 0)?.unwrap_or(0),
            data: self.optional(instruction.sources[1], 0)?.unwrap_or(0),
            ends_thread: send.ends_thread,
            spacings: Default::default(),
        })))
    }

    fn systolic(&mut self, depth: u8, rows: u8) -> Result<Exit> {
        self.apply_predicate(false);
        let (d, [c, b, a]) = (self.instruction.destination, self.instruction.sources);
        let [a_type, b_type, d_type] = [precision(a)?, precision(b)?, precision(d)?];
        // Each stage multiplies a word of each channel, or eight elements if they are narrower.
        let per_stage = a_type.per_word().min(b_type.per_word()).min(8) as u8;
        let product = Product {
            c: c.filter(|it| !it.is_null()).map(Some).map(precision).transpose()?,
            d: d_type,
            ..Product::new([rows, self.channels(), depth * per_stage], a_type, b_type)
        };
        product.validate().map_err(|why| format!("matrices of which {why}"))?;
        if self.channels() != 16 || self.instruction.saturate {
            return Err("saturation, or other than 16 channels".into());
        }
        let [m, n, k] = product.shape();
        Ok(Exit::Product(Box::new(Systolic {
            product,
            enable: self.enable,
            d: self.general(d, m * n * d_type.bits() / 8)?,
            c: self.optional(c, m * n * product.c.map_or(0, Precision::bits) / 8)?.unwrap_or(0),
            a: self.general(a, m * k * a_type.bits() / 8)?,
            b: self.general(b, k * n * b_type.bits() / 8)?,
        })))
    }
}

fn precision(matrix: Option<Operand>) -> Result<Precision> {
    Ok(match matrix.map(|it| it.ty) {
        Some(Type::U2) => Precision::U2,
        Some(Type::I2) => Precision::S2,
        Some(Type::U4) => Precision::U4,
        Some(Type::I4) => Precision::S4,
        Some(Type::U8) => Precision::U8,
        Some(Type::I8) => Precision::S8,
        Some(Type::U32 | Type::I32) => Precision::I32,
        Some(Type::Half) => Precision::Half,
        Some(Type::BFloat) => Precision::BFloat,
        Some(Type::Tf32) => Precision::Tf32,
        Some(Type::Float) => Precision::Float,
        _ => return Err("a type that matrices lack".into()),
    })
}
