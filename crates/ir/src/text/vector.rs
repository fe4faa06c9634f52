//! The text form of vector operations.

use super::lexer::{Result, Tokens};
use super::sizes::{align, width};
use crate::align::Align;
use crate::op::Op;
use crate::ops::{Func, Width};
use crate::vector::{Region, VectorKind, VectorOp};

pub fn mnemonic(op: VectorOp) -> String {
    let name = match op.kind {
        VectorKind::Map(func, _) => return format!("vector.map.{func}"),
        VectorKind::Reduce(func) => return format!("vector.reduce.{func}"),
        VectorKind::Constant(_) => "constant",
        VectorKind::Splat => "splat",
        VectorKind::Copy => "copy",
        VectorKind::Extract => "extract",
        VectorKind::Insert => "insert",
        VectorKind::Read(_) => "read",
        VectorKind::Write(_) => "write",
        VectorKind::Permute { .. } => "permute",
        VectorKind::Load(_) => "load",
        VectorKind::Store(_) => "store",
        VectorKind::Gather => "gather",
        VectorKind::Scatter => "scatter",
    };
    format!("vector.{name}")
}

/// One operation for each mnemonic, with its attributes at their defaults.
pub fn operations(funcs: Vec<Func>) -> impl Iterator<Item = Op> {
    use VectorKind::*;
    let (region, align) = (Region::contiguous(0, 0), Align::BYTE);
    let in_registers = [Constant(0), Splat, Copy, Extract, Insert, Read(region), Write(region)];
    let others = [Permute { length: 0 }, Load(align), Store(align), Gather, Scatter];
    let with_funcs = funcs.into_iter().flat_map(|func| [Map(func, Width::W8), Reduce(func)]);
    let kinds = in_registers.into_iter().chain(others).chain(with_funcs);
    kinds.map(|kind| Op::Vector(VectorOp { kind, element: Width::W8, count: 0 }))
}

pub fn attributes(op: VectorOp) -> Vec<String> {
    let particular = match op.kind {
        VectorKind::Constant(index) => format!("constant({index})"),
        VectorKind::Map(_, first) => format!("from({first})"),
        VectorKind::Read(region) | VectorKind::Write(region) => {
            let Region { length, width, row_stride, stride } = region;
            format!("length({length}) region({row_stride}, {width}, {stride})")
        }
        VectorKind::Permute { length } => format!("length({length})"),
        VectorKind::Load(align) | VectorKind::Store(align) => format!("align({})", align.bytes()),
        _ => String::new(),
    };
    vec![format!("elements({}, {})", op.count, op.element), particular]
}

/// Reads one attribute, if one is next. Returns whether one was.
pub fn attribute(tokens: &mut Tokens, op: &mut VectorOp) -> Result<bool> {
    use VectorKind::*;
    match &mut op.kind {
        _ if tokens.accept("elements") => {
            op.count = after(tokens, "(", Tokens::number)?;
            op.element = after(tokens, ",", width)?;
            tokens.expect(")")?;
        }
        Constant(index) if tokens.accept("constant") => *index = tokens.argument()?,
        Map(_, first) if tokens.accept("from") => {
            *first = after(tokens, "(", width)?;
            tokens.expect(")")?;
        }
        Read(Region { length, .. }) | Write(Region { length, .. }) | Permute { length }
            if tokens.accept("length") =>
        {
            *length = tokens.argument()?;
        }
        Read(region) | Write(region) if tokens.accept("region") => {
            region.row_stride = after(tokens, "(", stride)?;
            region.width = after(tokens, ",", Tokens::number)?;
            region.stride = after(tokens, ",", stride)?;
            tokens.expect(")")?;
        }
        Load(field) | Store(field) if tokens.accept("align") => *field = align(tokens)?,
        _ => return Ok(false),
    }
    Ok(true)
}

fn after<'a, T>(
    tokens: &mut Tokens<'a>,
    mark: &str,
    read: impl FnOnce(&mut Tokens<'a>) -> Result<T>,
) -> Result<T> {
    tokens.expect(mark)?;
    read(tokens)
}

fn stride(tokens: &mut Tokens) -> Result<i16> {
    let sign = if tokens.accept("-") { "-" } else { "" };
    tokens.take("a stride", |word| format!("{sign}{word}").parse().ok())
}
