//! Appending matrix products and 2D block accesses.

use crate::function::{Function, Value};
use crate::matrix::{BlockAccess, Product, Region};
use crate::op::Op;
use crate::ops::Width;

impl Function {
    /// Appends a product, which must be valid.
    pub fn matrix_product(&mut self, product: Product, sums: Value, a: Value, b: Value) {
        self.push_on_addresses(Op::MatrixProduct(product), [sums, a, b]);
    }

    /// Appends a block access, which must be valid. A prefetch needs no instruction.
    pub fn block_access(&mut self, block: BlockAccess, region: Region<Value>, buffer: Value) {
        let Region { base, width, height, pitch, x, y } = region;
        let [width, height] = [width, height].map(|size| self.resize(size, Width::W32));
        let [x, y] = [x, y].map(|at| self.resize_signed(at, Width::W32));
        let words = [self.resize(pitch, Width::W64), self.concat(width, height), self.concat(x, y)];
        let operand = self.private(Region::OPERAND_BYTES);
        for (word, offset) in words.into_iter().zip([0, 8, 16]) {
            let address = self.offset(operand, offset);
            self.store_aligned(address, word);
        }
        self.push_on_addresses(Op::BlockAccess(block), [base, buffer, operand]);
    }

    fn push_on_addresses(&mut self, op: Op, addresses: [Value; 3]) {
        self.ill_typed |= addresses.iter().any(|&address| self[address].width != Width::W64);
        self.push(op, Width::W8, &addresses);
    }
}
