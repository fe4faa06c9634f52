//! Translates a kernel's instructions into blocks of steps. Whatever zemock cannot run, and can tell
//! so from the bits, is refused here.

mod accumulator;
mod arithmetic;
mod emit;
mod exits;
mod floats;
mod integers;
mod operands;
mod value;

use std::collections::BTreeMap;

use emit::{Constants, Emitter};
use zemock_exec::Isa;
use zemock_xe::isa::{self, Instruction};
use zemock_xe::zebin::{self, Kernel};

use crate::code::{Block, Code, Exit, Label};

/// An instruction that cannot run.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("its machine code has {what}, at {place}")]
pub struct Unsupported {
    pub what: String,
    pub place: String,
}

/// The `what` of an [`Unsupported`].
type Result<T = ()> = std::result::Result<T, String>;

/// The instructions of one section, with their offsets made addresses.
pub type Section = Vec<Instruction>;

/// Without any blocks yet.
fn empty(kernel: &Kernel) -> Code {
    let sections = kernel.code.iter().map(|it| it.address..it.address + it.bytes.len() as u32);
    Code {
        architecture: kernel.architecture,
        sections: sections.collect(),
        lines: kernel.lines.clone(),
        synchronises: kernel.interface.uses(zebin::Buffer::Sync),
        ..Code::default()
    }
}

fn refusal(code: &Code, address: u32, what: String) -> Unsupported {
    Unsupported { what, place: code.place(address) }
}

pub fn decode(kernel: &Kernel) -> std::result::Result<Vec<Section>, Unsupported> {
    let decode = |section: &zebin::Code| {
        let placed = |decoded: std::result::Result<Instruction, isa::DecodeError>| match decoded {
            Ok(it) => Ok(Instruction { offset: section.address + it.offset, ..it }),
            Err(error) => Err(refusal(&empty(kernel), section.address + error.offset, error.what)),
        };
        isa::instructions(kernel.architecture, &section.bytes).map(placed).collect()
    };
    kernel.code.iter().map(decode).collect()
}

pub fn lower(
    kernel: &Kernel,
    sections: &[Section],
    isa: Isa,
) -> std::result::Result<Code, Unsupported> {
    let mut code = empty(kernel);
    let starts = block_starts(kernel, sections);
    for (section, range) in sections.iter().zip(&code.sections) {
        let own = section.iter().map(|it| it.offset).filter(|it| starts.contains_key(it));
        for address in own.chain([range.end]) {
            code.labels.push((address, code.labels.len() as Label));
        }
    }
    code.labels.sort_unstable();
    code.entry = code.label(entry_address(kernel)).ok_or_else(|| {
        refusal(&code, kernel.code[0].address, "an entry point that is no instruction".into())
    })?;

    let mut constants = Constants::default();
    for (section, end) in
        sections.iter().zip(kernel.code.iter().map(|it| it.address + it.bytes.len() as u32))
    {
        let (mut index, has_computed_jumps) = (0, section.iter().any(exits::is_computed_jump));
        for block in section.chunk_by(|_, next| !starts.contains_key(&next.offset)) {
            let (first_step, mut exit) = (code.steps.len() as u32, Exit::Next);
            for instruction in block {
                if has_computed_jumps {
                    let (label, step) = (code.blocks.len() as Label, code.steps.len() as u32);
                    code.instructions.insert(instruction.offset, (label, step));
                }
                exit = Emitter::new(section, index, isa, &mut code, &mut constants)
                    .lower()
                    .map_err(|what| {
                        refusal(&code, instruction.offset, format!("{what} in `{instruction}`"))
                    })?;
                index += 1;
            }
            let (steps, is_join) = (first_step..code.steps.len() as u32, starts[&block[0].offset]);
            code.blocks.push(Block {
                steps,
                is_join,
                address: block[block.len() - 1].offset,
                exit,
            });
        }
        let exit = Exit::Trap("ran past the end of its code");
        code.blocks.push(Block { steps: 0..0, is_join: false, address: end, exit });
    }
    code.constants = constants.into_bytes();
    Ok(code)
}

fn entry_address(kernel: &Kernel) -> u32 {
    let skipped = kernel.interface.environment.offset_to_skip_per_thread_data_load;
    kernel.code[0].address.wrapping_add(skipped)
}

/// Each address at which a block may start, and whether channels may wait there.
fn block_starts(kernel: &Kernel, sections: &[Section]) -> BTreeMap<u32, bool> {
    let mut starts = BTreeMap::new();
    let mut add = |address, is_join| *starts.entry(address).or_default() |= is_join;
    add(entry_address(kernel), false);
    for (section, code) in sections.iter().zip(&kernel.code) {
        code.functions.iter().chain([&code.address]).for_each(|&address| add(address, false));
        for (index, instruction) in section.iter().enumerate() {
            if exits::ends_block(instruction) {
                add(instruction.end(), false);
            }
            let targets @ [target, _] = exits::targets(instruction, &section[index + 1..]);
            targets.into_iter().flatten().for_each(|it| add(it, false));
            exits::waiting_place(instruction, target).into_iter().for_each(|it| add(it, true));
        }
    }
    starts
}
