//! The parser. It checks the syntax, and leaves types and dominance to the verifier, so that a
//! test can write down invalid IR. Nothing is folded as it is read.

use super::lexer::{ParseError, Result, Tokens, numbered};
use super::matrix;
use super::names::{ORDERING, SCOPES, SEMANTICS, TRAPS, operation};
use super::sizes::{align, width};
use crate::address::Space;
use crate::function::{
    Block, BlockData, Edge, Function, Inst, Line, Local, MAX_INSTRUCTIONS, Terminator, Value,
    Values,
};
use crate::op::{Input, Message, Op, PrintfArgument};
use crate::ops::Width;
use crate::vector::{VectorKind, VectorOp};

/// Reads a function.
pub fn parse(text: &str) -> Result<Function> {
    let lines = || text.lines().zip(1..).map(|(line, number)| Tokens::new(number, line));
    let mut parser = Parser::default();
    lines().try_for_each(|tokens| parser.declare(tokens))?;
    let mut is_in_block = false;
    for mut tokens in lines().filter(|tokens| !tokens.peek().is_empty()) {
        if is_in_block {
            is_in_block = parser.block_line(&mut tokens)?;
        } else if numbered(tokens.peek(), "block").is_some() {
            parser.block_header(&mut tokens)?;
            is_in_block = true;
        } else {
            parser.declaration(&mut tokens)?;
        }
        tokens.expect_end()?;
    }
    let problem = match parser.has_block.first() {
        _ if is_in_block => "the last block has no terminator",
        None | Some(false) => "there is no block0",
        Some(true) => return Ok(parser.f),
    };
    Err(ParseError { line: text.lines().count(), problem: problem.into() })
}

#[derive(Default)]
struct Parser {
    f: Function,
    /// By number: whether the text defines such a value, or such a block.
    has_value: Vec<bool>,
    has_block: Vec<bool>,
}

/// Marks a number as defined, unless it is so already or is too large.
fn define(defined: &mut Vec<bool>, number: u32, name: &str, tokens: &Tokens) -> Result<()> {
    let index = number as usize;
    if index >= MAX_INSTRUCTIONS {
        return tokens.error(format!("the number of {name} exceeds {MAX_INSTRUCTIONS}"));
    }
    defined.resize(defined.len().max(index + 1), false);
    if std::mem::replace(&mut defined[index], true) {
        return tokens.error(format!("{name} is defined twice"));
    }
    Ok(())
}

impl Parser {
    /// The first pass: makes room for the blocks and values that a line defines, with their
    /// widths, so that the second can refer forwards.
    fn declare(&mut self, mut tokens: Tokens) -> Result<()> {
        if let Some(number) = numbered(tokens.peek(), "block") {
            define(&mut self.has_block, number, tokens.advance(), &tokens)?;
            self.f.blocks.resize(self.has_block.len(), BlockData::default());
            let params = tokens.list(|tokens| self.declare_value(tokens))?;
            self.f[Block(number)].params = params.into();
        } else if numbered(tokens.peek(), "v").is_some() {
            self.declare_value(&mut tokens)?;
        }
        Ok(())
    }

    fn declare_value(&mut self, tokens: &mut Tokens) -> Result<Value> {
        let name = tokens.peek();
        let number = tokens.take("a value", |word| numbered(word, "v"))?;
        define(&mut self.has_value, number, name, tokens)?;
        tokens.expect(":")?;
        let param = Inst { op: Op::Param, width: width(tokens)?, args: Values::new(), line: None };
        self.f.insts.resize(self.has_value.len(), param.clone());
        self.f.insts[number as usize] = param;
        Ok(Value(number))
    }

    /// A local variable, a message or a constant vector. Each kind is numbered in order.
    fn declaration(&mut self, tokens: &mut Tokens) -> Result<()> {
        if tokens.accept(&format!("local{}", self.f.locals.len())) {
            tokens.expect("=")?;
            self.f.locals.push(if tokens.accept("size") {
                Local::Fixed { size: tokens.argument()? }
            } else if tokens.accept("zeros") {
                Local::Zeroed { size: tokens.argument()? }
            } else {
                let index = tokens.take("a size or an argument", |word| numbered(word, "arg"))?;
                Local::Argument { index: index as usize }
            });
        } else if tokens.accept(&format!("message{}", self.f.messages.len())) {
            tokens.expect("=")?;
            self.f.messages.push(if tokens.accept("assert") {
                Message::Assert
            } else {
                tokens.expect("printf")?;
                Message::Printf(tokens.list(printf_type)?)
            });
        } else if tokens.accept(&format!("constant{}", self.f.constants.len())) {
            tokens.expect("=")?;
            tokens.expect("bytes")?;
            self.f.constants.push(tokens.list(Tokens::number)?.into());
        } else {
            return tokens.expected("a block, or the next local or message");
        }
        Ok(())
    }

    fn block_header(&mut self, tokens: &mut Tokens) -> Result<()> {
        self.f.current = self.block(tokens)?;
        // The first pass has read the parameters.
        tokens.list(|tokens| self.skip_definition(tokens))?;
        tokens.expect(":")
    }

    fn skip_definition(&mut self, tokens: &mut Tokens) -> Result<Value> {
        let value = self.operand(tokens)?;
        tokens.expect(":")?;
        width(tokens).map(|_| value)
    }

    /// An instruction or a terminator. Returns whether the block goes on.
    fn block_line(&mut self, tokens: &mut Tokens) -> Result<bool> {
        let terminator = if tokens.accept("return") {
            Terminator::Return
        } else if tokens.accept("trap") {
            let code = |word: &str| TRAPS.into_iter().find(|code| code.to_string() == word);
            Terminator::Trap(tokens.take("a trap code", code)?)
        } else if tokens.accept("jump") {
            Terminator::Jump(self.edge(tokens)?)
        } else if tokens.accept("branch") {
            let condition = self.operand(tokens)?;
            let mut edge = || tokens.expect(",").and_then(|()| self.edge(tokens));
            Terminator::Branch(condition, [edge()?, edge()?])
        } else if tokens.accept("work_group.barrier") {
            let next = self.edge(tokens)?;
            let ordering =
                [self.ordering(tokens, ORDERING[0])?, self.ordering(tokens, ORDERING[1])?];
            Terminator::Barrier { ordering, line: self.source(tokens)?, next }
        } else {
            self.instruction(tokens)?;
            return Ok(true);
        };
        self.f.terminate(terminator);
        Ok(false)
    }

    fn instruction(&mut self, tokens: &mut Tokens) -> Result<()> {
        let mut result = None;
        if numbered(tokens.peek(), "v").is_some() {
            result = Some(self.skip_definition(tokens)?);
            tokens.expect("=")?;
        }
        let mut op =
            tokens.take("an operation", |word| operation(word).filter(|op| !op.is_leaf()))?;
        if op.has_result() != result.is_some() {
            let has = if op.has_result() { "a" } else { "no" };
            return tokens.error(format!("this operation has {has} result"));
        }
        let mut args = Values::new();
        let is_constant = matches!(op, Op::Vector(VectorOp { kind: VectorKind::Constant(_), .. }));
        if !is_constant
            && !matches!(op, Op::Private { .. } | Op::Clock | Op::Fence | Op::SubGroupBarrier)
        {
            args.push(self.operand(tokens)?);
            while tokens.accept(",") {
                args.push(self.operand(tokens)?);
            }
        }
        while attribute(tokens, &mut op)? {}
        for role in &ORDERING[..op.ordering_operands()] {
            args.push(self.ordering(tokens, role)?);
        }
        let line = self.source(tokens)?;

        let value = result.unwrap_or_else(|| {
            let stored = args.get(1).filter(|_| matches!(op, Op::Store { .. }));
            self.f.create(op, stored.map_or(Width::W8, |&it| self.f[it].width), &[])
        });
        self.f.insts[value.index()] = Inst { op, width: self.f[value].width, args, line };
        let block = self.f.current;
        self.f[block].insts.push(value);
        Ok(())
    }

    fn block(&self, tokens: &mut Tokens) -> Result<Block> {
        let is_defined = |number: &u32| self.has_block.get(*number as usize) == Some(&true);
        tokens.take("a block that is defined", |word| {
            numbered(word, "block").filter(is_defined).map(Block)
        })
    }

    fn edge(&mut self, tokens: &mut Tokens) -> Result<Edge> {
        let target = self.block(tokens)?;
        Ok(Edge { target, args: tokens.list(|tokens| self.operand(tokens))?.into() })
    }

    /// A value by its number, or a leaf.
    fn operand(&mut self, tokens: &mut Tokens) -> Result<Value> {
        let word = tokens.peek();
        if let Some(number) = numbered(word, "v") {
            let is_defined = self.has_value.get(number as usize) == Some(&true);
            return tokens.take("a value that is defined", |_| is_defined.then_some(Value(number)));
        }
        let offset = |tokens: &mut Tokens| {
            tokens.advance();
            if tokens.accept("+") { tokens.number::<u32>() } else { Ok(0) }
        };
        let op = if let Some(index) = numbered(word, "arg") {
            Op::Input(Input::Argument { index, offset: offset(tokens)? })
        } else if let Some(variable) = numbered(word, "local") {
            Op::Const(Space::Local.address(variable as usize) + u64::from(offset(tokens)?))
        } else if tokens.accept("-") {
            Op::Const(tokens.number::<u64>()?.wrapping_neg())
        } else if word.starts_with(|c: char| c.is_ascii_digit()) {
            Op::Const(tokens.number()?)
        } else {
            tokens.take("an operand", |word| operation(word).filter(|op| op.is_leaf()))?
        };
        let width = if tokens.accept(":") { width(tokens)? } else { Width::W64 };
        Ok(match op {
            Op::Const(bits) => self.f.constant(width, bits),
            _ => self.f.leaf(op, width),
        })
    }

    /// An ordering operand, such as `scope(device)`, `semantics(acquire|global)` or `scope(v3)`.
    fn ordering(&mut self, tokens: &mut Tokens, role: &str) -> Result<Value> {
        let named = |word: &str| match role {
            "scope" => SCOPES.iter().find(|it| it.1 == word).map(|it| it.0 as u32),
            _ if word == "relaxed" => Some(0),
            _ => SEMANTICS.iter().find(|it| it.1 == word).map(|it| it.0.bits()),
        };
        tokens.expect(role)?;
        tokens.expect("(")?;
        let value = if named(tokens.peek()).is_some() {
            let mut bits = tokens.take("a name", named)?;
            while tokens.accept("|") {
                bits |= tokens.take("a name", named)?;
            }
            self.f.constant(Width::W32, bits.into())
        } else {
            self.operand(tokens)?
        };
        tokens.expect(")")?;
        Ok(value)
    }

    /// An optional source line: `@"file":12`.
    fn source(&mut self, tokens: &mut Tokens) -> Result<Line> {
        if !tokens.accept("@") {
            return Ok(None);
        }
        let file = tokens.string()?;
        tokens.expect(":")?;
        Ok(self.f.add_line(file.into(), tokens.number()?))
    }
}

/// Reads one attribute of `op`, if one is next. Returns whether one was.
fn attribute(tokens: &mut Tokens, op: &mut Op) -> Result<bool> {
    match op {
        Op::MatrixProduct(product) => return matrix::product_attribute(tokens, product),
        Op::BlockAccess(block) => return matrix::block_attribute(tokens, block),
        Op::Private { size } if tokens.accept("size") => *size = tokens.argument()?,
        Op::Print(message) if tokens.accept("message") => *message = tokens.argument()?,
        Op::Vector(op) => return super::vector::attribute(tokens, op),
        Op::Load { non_private, .. } if tokens.accept("non_private") => *non_private = true,
        Op::Load { volatile, .. } | Op::Store { volatile, .. } if tokens.accept("volatile") => {
            *volatile = true;
        }
        Op::Load { align: field, .. }
        | Op::Store { align: field, .. }
        | Op::Copy { target_align: field, .. }
            if tokens.accept("align") =>
        {
            *field = align(tokens)?;
        }
        Op::Copy { source_align, .. } if tokens.accept("source_align") => {
            *source_align = align(tokens)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn printf_type(tokens: &mut Tokens) -> Result<PrintfArgument> {
    let float = tokens.accept("float");
    if !float {
        tokens.expect("int")?;
    }
    Ok(PrintfArgument { float, width: width(tokens)?, count: tokens.number()? })
}
