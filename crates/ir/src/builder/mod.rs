//! Building a function, and matching patterns in one.
//!
//! A front end appends instructions to [`Function::current`]. Pure operations are folded as they
//! are built, so a method that asks for one may return an existing value or a constant instead.

mod matrix;
mod vector;

use crate::align::Align;
use crate::function::{Block, BlockData, Edge, Function, Inst, Terminator, Value};
use crate::op::{Input, Op, Scope, Semantics};
use crate::ops::{self, Definition, Func, Width};

impl Function {
    /// A new block, which returns until it is given another terminator.
    pub fn block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block(self.blocks.len() as u32 - 1)
    }

    /// Adds a parameter to a block.
    pub fn param(&mut self, block: Block, width: Width) -> Value {
        let value = self.create(Op::Param, width, &[]);
        self[block].params.push(value);
        value
    }

    /// Ends the current block.
    pub fn terminate(&mut self, terminator: Terminator) {
        let current = self.current;
        self[current].terminator = terminator;
    }

    /// Ends the current block with a work-group barrier, and goes on in a new one.
    pub fn barrier(&mut self, ordering: [Value; 2]) {
        let next = self.block();
        self.terminate(Terminator::Barrier { ordering, line: self.line, next: next.into() });
        self.current = next;
    }

    /// Says that a whole sub-group must come here together.
    pub fn expect_sub_group(&mut self) {
        let ordering = self.ordering(Scope::Invocation, Semantics::empty());
        self.push(Op::SubGroupBarrier, Width::W8, &ordering);
    }

    /// The operands for a memory scope and semantics that are known already.
    pub fn ordering(&mut self, scope: Scope, semantics: Semantics) -> [Value; 2] {
        [scope as u32, semantics.bits()].map(|bits| self.constant(Width::W32, bits.into()))
    }

    /// Whether a memory scope may reach beyond the work-group. A work-group never leaves its host
    /// thread, so only such a scope needs a fence of the host.
    pub fn may_span_groups(&self, scope: Value) -> bool {
        self.as_constant(scope).is_none_or(|scope| scope < Scope::Workgroup as u64)
    }

    /// Takes `edge` if `condition` holds, and else goes on in a new block.
    pub fn branch_if(&mut self, condition: Value, edge: Edge) {
        let next = self.block();
        self.terminate(Terminator::Branch(condition, [edge, next.into()]));
        self.current = next;
    }

    /// A loop from `first` while the index is below `end`. `body` gives the next index.
    pub fn count_up(
        &mut self,
        [first, end]: [Value; 2],
        body: impl FnOnce(&mut Self, Value) -> Value,
    ) {
        let (head, after) = (self.block(), self.block());
        let index = self.param(head, self[first].width);
        self.terminate(Terminator::Jump(Edge { target: head, args: [first][..].into() }));
        self.current = head;
        let done = self.compare(Func::ULe, end, index);
        self.branch_if(done, after.into());
        let next = body(self, index);
        self.terminate(Terminator::Jump(Edge { target: head, args: [next][..].into() }));
        self.current = after;
    }

    pub(crate) fn create(&mut self, op: Op, width: Width, args: &[Value]) -> Value {
        let line = self.line.filter(|_| op.has_line());
        self.insts.push(Inst { op, width, args: args.into(), line });
        Value(self.insts.len() as u32 - 1)
    }

    /// Appends an instruction to the current block, without folding it.
    pub fn push(&mut self, op: Op, width: Width, args: &[Value]) -> Value {
        let (value, current) = (self.create(op, width, args), self.current);
        self[current].insts.push(value);
        value
    }

    /// Gives an instruction another operation of the same width, so that its users need no change.
    pub fn redefine(&mut self, value: Value, op: Op, args: &[Value]) {
        let inst = &mut self.insts[value.index()];
        (inst.op, inst.args) = (op, args.into());
    }

    /// The one value for a constant, an input or a work-item id. These belong to no block.
    pub fn leaf(&mut self, op: Op, width: Width) -> Value {
        if let Some(&value) = self.leaves.get(&(op, width)) {
            return value;
        }
        let value = self.create(op, width, &[]);
        self.leaves.insert((op, width), value);
        value
    }

    pub fn constant(&mut self, width: Width, bits: u64) -> Value {
        self.leaf(Op::Const(bits & width.mask()), width)
    }

    /// What a private variable holds before it is written.
    pub fn unwritten(&mut self, width: Width) -> Value {
        self.leaf(Op::Input(Input::Unwritten), width)
    }

    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        if let Op::Const(bits) = self[value].op { Some(bits) } else { None }
    }

    /// The arguments of `value`, if it is the result of `func`.
    pub fn as_pure<const N: usize>(&self, value: Value, func: Func) -> Option<[Value; N]> {
        let inst = &self[value];
        inst.args.first_chunk().copied().filter(|_| inst.op == Op::Pure(func))
    }

    /// `value` as the result of `func` on a value and a constant.
    pub fn as_with_constant(&self, value: Value, func: Func) -> Option<(Value, u64)> {
        let [left, right] = self.as_pure(value, func)?;
        Some((left, self.as_constant(right)?))
    }

    /// `address` as a base and a constant offset.
    pub fn split_offset(&self, address: Value) -> (Value, u64) {
        self.as_with_constant(address, Func::Add).unwrap_or((address, 0))
    }

    /// The argument or private variable that an address is likely to be derived from.
    pub fn base_object(&self, address: Value) -> Option<Op> {
        let base = |&address: &Value| self.as_pure(address, Func::Add).map(|[base, _]| base);
        const MAX_DEPTH: usize = 8;
        let bases = std::iter::successors(Some(address), base).take(MAX_DEPTH);
        bases.map(|base| self[base].op).find(|op| matches!(op, Op::Input(_) | Op::Private { .. }))
    }

    /// The definition of `func`, if it takes these arguments and gives a result of this width.
    pub fn definition(&self, func: Func, width: Width, args: &[Value]) -> Option<Definition> {
        let definition = ops::definition(func, self[*args.first()?].width, width)?;
        let takes_args =
            args.iter().map(|&arg| self[arg].width).eq(definition.params.into_iter().flatten());
        (definition.result == width && takes_args).then_some(definition)
    }

    /// Appends a pure operation, or returns something simpler that equals it. Wrong operand types
    /// set [`Function::ill_typed`], which a front end reports in its own terms.
    pub fn pure(&mut self, func: Func, width: Width, args: &[Value]) -> Value {
        if self.definition(func, width, args).is_none() {
            self.ill_typed = true;
            return self.constant(width, 0);
        }
        self.fold(func, width, args).unwrap_or_else(|| self.push(Op::Pure(func), width, args))
    }

    /// An operation whose result is as wide as its first argument.
    pub fn apply<const N: usize>(&mut self, func: Func, args: [Value; N]) -> Value {
        self.pure(func, self[args[0]].width, &args)
    }

    /// An operation on a value and a constant of the same width.
    pub fn with_constant(&mut self, func: Func, left: Value, bits: u64) -> Value {
        let right = self.constant(self[left].width, bits);
        self.apply(func, [left, right])
    }

    /// Booleans are bytes that hold zero or one.
    pub fn compare(&mut self, func: Func, left: Value, right: Value) -> Value {
        self.pure(func, Width::W8, &[left, right])
    }

    pub fn compare_constant(&mut self, func: Func, left: Value, bits: u64) -> Value {
        let right = self.constant(self[left].width, bits);
        self.compare(func, left, right)
    }

    pub fn not(&mut self, condition: Value) -> Value {
        self.with_constant(Func::Xor, condition, 1)
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        self.pure(Func::Select, self[yes].width, &[condition, yes, no])
    }

    /// Truncates, or extends with zeros.
    pub fn resize(&mut self, value: Value, width: Width) -> Value {
        self.pure(Func::Resize, width, &[value])
    }

    pub fn resize_signed(&mut self, value: Value, width: Width) -> Value {
        let func = if width > self[value].width { Func::SignExtend } else { Func::Resize };
        self.pure(func, width, &[value])
    }

    /// `address` plus a constant number of bytes.
    pub fn offset(&mut self, address: Value, bytes: u64) -> Value {
        self.with_constant(Func::Add, address, bytes)
    }

    /// `address` plus a signed number of elements.
    pub fn index(&mut self, address: Value, index: Value, size: u64) -> Value {
        let index = self.resize_signed(index, Width::W64);
        let bytes = self.with_constant(Func::Mul, index, size);
        self.apply(Func::Add, [address, bytes])
    }

    /// Pushes an operation whose first argument is an address.
    pub fn access(&mut self, op: Op, width: Width, args: &[Value]) -> Value {
        self.ill_typed |= self[args[0]].width != Width::W64;
        self.push(op, width, args)
    }

    /// A plain load, from an address in any space.
    pub fn load(&mut self, address: Value, width: Width, align: Align) -> Value {
        self.access(Op::Load { non_private: false, volatile: false, align }, width, &[address])
    }

    /// A plain store.
    pub fn store(&mut self, address: Value, value: Value, align: Align) {
        self.access(Op::Store { volatile: false, align }, self[value].width, &[address, value]);
    }

    /// A plain store to an address that is a multiple of the value's size.
    pub fn store_aligned(&mut self, address: Value, value: Value) {
        self.store(address, value, self[value].width.into());
    }

    /// A new private variable, and its address.
    pub fn private(&mut self, size: u64) -> Value {
        self.push(Op::Private { size }, Width::W64, &[])
    }

    /// The low and high halves of a value that is wider than a byte.
    pub fn halves(&mut self, value: Value) -> [Value; 2] {
        let half = self[value].width.half();
        [self.resize(value, half), self.pure(Func::High, half, &[value])]
    }

    pub fn concat(&mut self, low: Value, high: Value) -> Value {
        self.pure(Func::Concat, self[low].width.double(), &[low, high])
    }
}
