//! The `expand-matrices` pass, which turns a sub-group's matrix products and block accesses into
//! plain loads, stores and arithmetic, for one size of sub-group.
//!
//! Their buffers can then be promoted, so native code keeps a tile of sums in vector registers. The
//! result needs the whole sub-group to take part with the same operands, as the instructions do.
//! Only `--check` tells what becomes of a kernel that breaks that rule, so it runs them as they are.

mod block;
mod conversions;
mod product;

use std::mem::take;

pub use conversions::convert_at_loads;

use crate::align::Align;
use crate::function::{Block, Function, Value};
use crate::matrix::{BlockAccess, Holder, Product};
use crate::op::{Op, WorkItemId};
use crate::ops::{Func, Width};

/// The most multiplications in all the products of a kernel, for each work-item.
const MAX_MULTIPLICATIONS: usize = 8192;
/// The most bytes in a copy between private variables that becomes loads and stores.
const MAX_COPY: u64 = 1024;

struct Expander<'a> {
    f: &'a mut Function,
    /// The work-items of a sub-group.
    size: usize,
    rows_at_once: usize,
}

/// Whether there are products or block accesses of a sub-group, and all the products can be expanded.
pub fn is_expandable(f: &Function, blocks: &[Block], sub_group_size: usize) -> bool {
    let (mut any, mut multiplications) = (false, 0);
    for &value in blocks.iter().flat_map(|&block| &f[block].insts) {
        match f[value].op {
            Op::MatrixProduct(product) if !product::fits(product, sub_group_size) => return false,
            Op::MatrixProduct(product) => {
                any = true;
                multiplications += product.shape().iter().product::<usize>() / sub_group_size;
            }
            Op::BlockAccess(block) => any |= block.holder == Holder::SubGroup,
            _ => {}
        }
    }
    any && multiplications <= MAX_MULTIPLICATIONS
}

/// Whether an address is some way into a private variable that is not a constant.
pub fn indexes_private_memory(f: &Function, blocks: &[Block]) -> bool {
    let is_private = |value: Value| matches!(f[f.split_offset(value).0].op, Op::Private { .. });
    let computes = |&value: &Value| {
        matches!(f[value].op, Op::Pure(Func::Add | Func::Select))
            && !is_private(value)
            && f[value].args.iter().any(|&arg| is_private(arg))
    };
    let passes = |block: Block| {
        f[block].terminator.edges().iter().flat_map(|edge| &edge.args).any(|&arg| is_private(arg))
    };
    blocks.iter().any(|&block| f[block].insts.iter().any(computes) || passes(block))
}

/// The rows of a launch must be whole sub-groups.
pub fn expand(f: &mut Function, blocks: &[Block], sub_group_size: usize, rows_at_once: usize) {
    let mut this = Expander { f, size: sub_group_size, rows_at_once };
    for &block in blocks {
        let (insts, terminator) =
            (take(&mut this.f[block].insts), take(&mut this.f[block].terminator));
        this.f.current = block;
        for value in insts {
            this.f.line = this.f[value].line;
            match (this.f[value].op, &this.f[value].args.clone()[..]) {
                (
                    Op::MatrixProduct(product @ Product { holder: Holder::SubGroup, .. }),
                    &[sums, a, b],
                ) => {
                    this.product(product, [sums, a, b]);
                }
                (
                    Op::BlockAccess(block @ BlockAccess { holder: Holder::SubGroup, .. }),
                    &[base, buffer, region],
                ) => {
                    this.block_access(block, [base, buffer, region]);
                }
                (Op::Copy { .. }, &[to, from, size]) if this.is_short_copy([to, from], size) => {
                    this.copy(to, from, this.f.as_constant(size).unwrap_or(0));
                }
                _ => {
                    let current = this.f.current;
                    this.f[current].insts.push(value);
                }
            }
        }
        this.f.terminate(terminator);
    }
}

impl Expander<'_> {
    /// Whether a copy is short and lies within private variables.
    fn is_short_copy(&self, addresses: [Value; 2], size: Value) -> bool {
        let Some(size @ ..=MAX_COPY) = self.f.as_constant(size) else { return false };
        let is_within = |address| {
            let (base, offset) = self.f.split_offset(address);
            matches!(self.f[base].op, Op::Private { size: room } if offset.saturating_add(size) <= room)
        };
        addresses.into_iter().all(is_within)
    }

    fn copy(&mut self, to: Value, from: Value, size: u64) {
        let width = [Width::W32, Width::W16]
            .into_iter()
            .find(|it| size.is_multiple_of(it.bytes()))
            .unwrap_or(Width::W8);
        let count = (size / width.bytes()) as usize;
        let pieces = Vec::from_iter((0..count).map(|index| self.read(from, index, width)));
        pieces.into_iter().enumerate().for_each(|(index, piece)| self.write(to, index, piece));
    }

    /// One element of a buffer.
    fn read(&mut self, buffer: Value, index: usize, width: Width) -> Value {
        let address = self.f.offset(buffer, index as u64 * width.bytes());
        self.f.load(address, width, Align::BYTE)
    }

    fn write(&mut self, buffer: Value, index: usize, value: Value) {
        let address = self.f.offset(buffer, index as u64 * self.f[value].width.bytes());
        self.f.store(address, value, Align::BYTE);
    }

    /// The work-item's place in its run of `size`, which is a power of two.
    fn lane(&mut self, size: usize) -> Value {
        let id = self.f.leaf(Op::WorkItemId(WorkItemId::Local(0)), Width::W64);
        self.f.with_constant(Func::And, id, size as u64 - 1)
    }
}
