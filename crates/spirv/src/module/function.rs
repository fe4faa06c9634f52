//! The outlines of functions.
//!
//! A body is skimmed when its module is parsed, for its end, its calls and its variables. Its blocks
//! are indexed only when a kernel that is lowered reaches it.

use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;
use zemock_ir::ops::Width;

use super::Module;
use crate::error::{Result, invalid};
use crate::types::Kind;
use crate::words::{Id, Instruction};

/// The words of each block, by its label.
type Blocks = FxHashMap<Id, Range<usize>>;

/// What code does with a floating-point type. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FloatUse {
    None,
    /// It loads or converts values.
    Conversions,
    Arithmetic,
}

#[derive(Default)]
pub struct Function {
    pub result: Id,
    /// The type and id of each.
    pub parameters: Vec<[Id; 2]>,
    /// None in a declaration.
    pub entry: Option<Id>,
    /// The words from the first label to the end.
    pub body: Range<usize>,
    /// The functions that it calls by name, each once.
    pub callees: Vec<Id>,
    pub calls_indirectly: bool,
    /// The positions of the instructions that declare its variables.
    pub variables: Vec<usize>,
    /// Those of [`Module::addresses`] that it uses, once someone has looked.
    pub addresses: OnceLock<Vec<Id>>,
    blocks: OnceLock<Result<Blocks>>,
}

impl Module {
    /// Outlines the function at `position`, and returns the position after it.
    pub(super) fn function(&mut self, words: &[u32], mut position: usize) -> Result<usize> {
        let head = Instruction::at(words, position)?;
        self.define(head, position)?;
        let [result, id] = head.words()?;
        let mut function = Function { result, ..Function::default() };
        position += head.word_count();
        loop {
            position = skim(words, position, function.entry.is_none());
            if position == words.len() {
                return invalid(format!("function %{id} has no end"));
            }
            let instruction = Instruction::at(words, position)?;
            match instruction.op() {
                Some(Op::FunctionEnd) => break,
                Some(Op::Function) => return invalid(format!("function %{id} has no end")),
                Some(Op::FunctionParameter) => function.parameters.push(instruction.words()?),
                Some(Op::Label) if function.entry.is_none() => {
                    (function.entry, function.body.start) = (Some(instruction.word(0)?), position);
                }
                Some(Op::FunctionCall) => function.callees.extend(instruction.word(2)),
                Some(Op::FunctionPointerCallINTEL) => function.calls_indirectly = true,
                Some(Op::Variable | Op::UntypedVariableKHR) => function.variables.push(position),
                _ => {}
            }
            position += instruction.word_count();
        }
        if function.entry.is_some() {
            function.body.end = position;
        }
        function.callees.sort_unstable();
        function.callees.dedup();
        self.functions.insert(id, function);
        Ok(position + Instruction::at(words, position)?.word_count())
    }

    /// The words of a block, without its label.
    pub fn block(&self, function: &Function, label: Id) -> Result<Range<usize>> {
        let blocks = function.blocks.get_or_init(|| self.index_blocks(function));
        match blocks.as_ref().map_err(Clone::clone)?.get(&label) {
            Some(range) => Ok(range.clone()),
            None => invalid(format!("%{label} is not a block of this function")),
        }
    }

    fn index_blocks(&self, function: &Function) -> Result<Blocks> {
        let (mut labels, mut position) = (Vec::new(), function.body.start);
        for instruction in self.instructions(function.body.clone()) {
            let next = position + instruction.word_count();
            if instruction.opcode == Op::Label as u32 {
                labels.push((instruction.word(0)?, position..next));
            }
            position = next;
        }
        let (mut blocks, mut end) = (Blocks::default(), function.body.end);
        for (label, words) in labels.into_iter().rev() {
            if blocks.insert(label, words.end..end).is_some() {
                return invalid(format!("%{label} is defined twice"));
            }
            end = words.start;
        }
        Ok(blocks)
    }

    /// The floating-point types of this width, and their vectors.
    pub fn float_types(&self, width: Width) -> FxHashSet<Id> {
        let is_it = |kind: &Kind| matches!(*kind, Kind::Float(own) if own == width);
        let types = self.types.iter().filter(|(_, ty)| is_it(&ty.element().kind));
        types.map(|(&id, _)| id).collect()
    }

    /// The most that a function does with some of [`Module::float_types`], which a device may lack.
    pub fn float_use(&self, function: &Function, types: &FxHashSet<Id>) -> FloatUse {
        const CONVERSIONS: RangeInclusive<u32> = Op::ConvertFToU as u32..=Op::Bitcast as u32;
        const ARITHMETIC: RangeInclusive<u32> = Op::SNegate as u32..=Op::Dot as u32;
        if types.is_empty() {
            return FloatUse::None;
        }
        let of_instruction = |Instruction { opcode, operands }: Instruction| {
            let kind = if ARITHMETIC.contains(&opcode) || opcode == Op::ExtInst as u32 {
                FloatUse::Arithmetic
            } else if CONVERSIONS.contains(&opcode) || opcode == Op::Load as u32 {
                FloatUse::Conversions
            } else {
                return None;
            };
            types.contains(operands.first()?).then_some(kind)
        };
        let uses = self.instructions(function.body.clone()).filter_map(of_instruction);
        uses.max().unwrap_or(FloatUse::None)
    }
}

/// Steps over the instructions that say nothing of a function's outline. It stops at the end of the
/// words, and before an instruction of a wrong length. Most of parsing a large module is this loop.
fn skim(words: &[u32], mut position: usize, stops_at_label: bool) -> usize {
    const STRUCTURAL: RangeInclusive<u32> = Op::Function as u32..=Op::Variable as u32;
    while let Some(&head) = words.get(position) {
        let (opcode, next) = (head & 0xffff, position + (head >> 16) as usize);
        if STRUCTURAL.contains(&opcode)
            || opcode == Op::UntypedVariableKHR as u32
            || opcode == Op::FunctionPointerCallINTEL as u32
            || stops_at_label && opcode == Op::Label as u32
            || next == position
            || next > words.len()
        {
            break;
        }
        position = next;
    }
    position
}
