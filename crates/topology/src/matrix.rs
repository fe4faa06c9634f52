//! The table `matrix` of a device: what its matrix units (XMX) can do.

use std::ops::RangeInclusive;

use crate::reader::{Entry, Result};

const KEYS: &[&str] = &["width", "blockIO", "combinations"];
const MAX_ITEMS: usize = 64;
const MAX_SIDE: u32 = 128;

/// The default is a card that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MatrixUnits {
    /// The columns of one product: 8 or 16, if there are any combinations.
    pub width: u32,
    /// Whether the card has 2D block loads, stores and prefetches.
    pub block_io: bool,
    pub combinations: Vec<Combination>,
}

/// Products that a kernel may ask for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Combination {
    /// A and B may each be any of the `inputs`, and C and D any of the `sums`.
    pub inputs: Vec<MatrixElement>,
    pub sums: Vec<MatrixElement>,
    /// M, N and K of each.
    pub shapes: Vec<[RangeInclusive<u32>; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixElement {
    U8,
    S8,
    I32,
    Fp16,
    Bf16,
    Tf32,
    Fp32,
}

impl MatrixUnits {
    /// Reads a table over these settings.
    pub(crate) fn read(self, entry: Entry) -> Result<Self> {
        let table = entry.table(KEYS)?;
        let width = |entry: Entry| match entry.integer(8..=16) {
            Ok(width @ (8 | 16)) => Ok(width),
            _ => Err(entry.expected("8 or 16")),
        };
        let combinations = |entry| list(entry, Combination::read);
        let units = Self {
            width: table.read_or("width", Some(self.width), width)?,
            block_io: table.read_or("blockIO", Some(self.block_io), Entry::boolean)?,
            combinations: table.read_or("combinations", Some(self.combinations), combinations)?,
        };
        let shapes = units.combinations.iter().flat_map(|it| &it.shapes);
        match shapes.map(|[_, n, _]| *n.start()).find(|n| !n.is_multiple_of(units.width)) {
            Some(_) if units.width == 0 => Err(table.error("needs the key width")),
            Some(n) => Err(table.error(format_args!(
                "has a shape whose N of {n} is not a multiple of the width {}",
                units.width
            ))),
            None => Ok(units),
        }
    }
}

impl Combination {
    fn read(entry: Entry) -> Result<Self> {
        use MatrixElement::*;
        let inputs = [("u8", U8), ("s8", S8), ("fp16", Fp16), ("bf16", Bf16), ("tf32", Tf32)];
        let sums = [("i32", I32), ("fp16", Fp16), ("bf16", Bf16), ("fp32", Fp32)];
        let table = entry.table(&["inputs", "sums", "shapes"])?;
        let what = "M, N and K of at most 128, as in \"16x16x16\" or \"1-8x16x32\"";
        Ok(Self {
            inputs: list(table.require("inputs")?, |item| item.choice(inputs))?,
            sums: list(table.require("sums")?, |item| item.choice(sums))?,
            shapes: list(table.require("shapes")?, |item| item.text_as(what, shape))?,
        })
    }
}

fn list<'a, T>(entry: Entry<'a>, read: impl FnMut(Entry<'a>) -> Result<T>) -> Result<Vec<T>> {
    if entry.items().len() > MAX_ITEMS {
        return Err(entry.error(format_args!("can list at most {MAX_ITEMS}")));
    }
    entry.items().map(read).collect()
}

/// M may be a range.
fn shape(text: &str) -> Option<[RangeInclusive<u32>; 3]> {
    let side = |text: &str| text.parse().ok().filter(|side| (1..=MAX_SIDE).contains(side));
    let [m, n, k] = text.split(['x', 'X']).collect::<Vec<_>>().try_into().ok()?;
    let (least, most) = m.split_once('-').unwrap_or((m, m));
    let (rows, n, k) = (side(least)?..=side(most)?, side(n)?, side(k)?);
    (!rows.is_empty()).then_some([rows, n..=n, k..=k])
}
