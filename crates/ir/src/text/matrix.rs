//! The text form of the matrix product and the 2D block access.

use std::fmt::{self, Display, Formatter};

use super::lexer::{Result, Tokens};
use super::sizes::WIDTHS;
use crate::address::Access;
use crate::matrix::{BlockAccess, Holder, Precision, Product};
use crate::op::Op;
use crate::ops::Width;

impl Display for Holder {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::WorkItem => "work_item",
            Self::SubGroup => "sub_group",
        })
    }
}

impl Display for Precision {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::U2 => "u2",
            Self::S2 => "s2",
            Self::U4 => "u4",
            Self::S4 => "s4",
            Self::U8 => "u8",
            Self::S8 => "s8",
            Self::I32 => "i32",
            Self::Half => "fp16",
            Self::BFloat => "bf16",
            Self::Tf32 => "tf32",
            Self::Float => "fp32",
        })
    }
}

/// One operation for each mnemonic, with its attributes at their defaults.
pub fn operations() -> impl Iterator<Item = Op> {
    [Holder::WorkItem, Holder::SubGroup].into_iter().flat_map(|holder| {
        let product = Product::new([0; 3], Precision::Float, Precision::Float);
        let block = |access| {
            let plain = BlockAccess::new(access, Width::W8, [0; 2]);
            Op::BlockAccess(BlockAccess { holder, restricted: false, ..plain })
        };
        let product = Op::MatrixProduct(Product { holder, c: None, ..product });
        [product, block(Access::Read), block(Access::Write)]
    })
}

pub fn product_attributes(product: Product) -> Vec<String> {
    let Product { rows, columns, depth, column_blocks, depth_blocks, a, b, c, d, .. } = product;
    vec![
        format!("shape({rows}, {columns}, {depth}) blocks({column_blocks}, {depth_blocks})"),
        format!("a({a}) b({b})"),
        c.map(|c| format!("c({c})")).unwrap_or_default(),
        format!("d({d}) unit({})", product.a_unit),
    ]
}

pub fn block_attributes(mut block: BlockAccess) -> Vec<String> {
    let BlockAccess { element, width, height, count, padding, unit, .. } = block;
    let mut words = vec![
        format!("element({element}) shape({width}, {height}) blocks({count})"),
        format!("padding({padding}) unit({unit})"),
    ];
    words.extend(flags(&mut block).into_iter().filter(|it| *it.1).map(|it| it.0.to_owned()));
    words
}

fn flags(block: &mut BlockAccess) -> [(&'static str, &mut bool); 4] {
    [
        ("downwards", &mut block.downwards),
        ("transpose", &mut block.transpose),
        ("transform", &mut block.transform),
        ("restricted", &mut block.restricted),
    ]
}

/// Reads one attribute of a product, if one is next. Returns whether one was.
pub fn product_attribute(tokens: &mut Tokens, product: &mut Product) -> Result<bool> {
    match () {
        () if tokens.accept("shape") => {
            [product.rows, product.columns, product.depth] = numbers(tokens)?;
        }
        () if tokens.accept("blocks") => {
            [product.column_blocks, product.depth_blocks] = numbers(tokens)?;
        }
        () if tokens.accept("a") => product.a = one_of(tokens, &Precision::ALL)?,
        () if tokens.accept("b") => product.b = one_of(tokens, &Precision::ALL)?,
        () if tokens.accept("c") => product.c = Some(one_of(tokens, &Precision::ALL)?),
        () if tokens.accept("d") => product.d = one_of(tokens, &Precision::ALL)?,
        () if tokens.accept("unit") => product.a_unit = tokens.argument()?,
        () => return Ok(false),
    }
    Ok(true)
}

/// The same for a block access.
pub fn block_attribute(tokens: &mut Tokens, block: &mut BlockAccess) -> Result<bool> {
    match () {
        () if tokens.accept("element") => block.element = one_of(tokens, &WIDTHS)?,
        () if tokens.accept("shape") => [block.width, block.height] = numbers(tokens)?,
        () if tokens.accept("blocks") => block.count = tokens.argument()?,
        () if tokens.accept("padding") => block.padding = tokens.argument()?,
        () if tokens.accept("unit") => block.unit = tokens.argument()?,
        () => match flags(block).into_iter().find(|(name, _)| tokens.accept(name)) {
            Some((_, flag)) => *flag = true,
            None => return Ok(false),
        },
    }
    Ok(true)
}

fn numbers<const N: usize>(tokens: &mut Tokens) -> Result<[u8; N]> {
    tokens
        .list(Tokens::number)?
        .try_into()
        .or_else(|_| tokens.error(format!("expected {N} numbers")))
}

/// The name of a type, in parentheses.
fn one_of<T: Copy + Display>(tokens: &mut Tokens, types: &[T]) -> Result<T> {
    tokens.expect("(")?;
    let found = tokens.take("a type", |word| types.iter().find(|it| it.to_string() == word))?;
    tokens.expect(")").map(|()| *found)
}
