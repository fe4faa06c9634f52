//! Appending to a function.

use super::{Block, BlockData, Edge, End, Function, Inst, Op, Value};
use crate::ops::{self, Func, Width};

impl Function {
    pub fn new() -> Self {
        Self {
            insts: Vec::new(),
            blocks: vec![BlockData::default()],
            floating: Default::default(),
            locals: Vec::new(),
            reports: Vec::new(),
            files: Vec::new(),
            lines: vec![(0, 0)],
            current: Block::ENTRY,
            line: None,
            ill_typed: false,
            work: Default::default(),
        }
    }

    pub fn block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block(self.blocks.len() as u32 - 1)
    }

    pub fn param(&mut self, block: Block, width: Width) -> Value {
        let value = self.create(Op::Param, width, &[]);
        self[block].params.push(value);
        value
    }

    /// Ends the current block.
    pub fn end(&mut self, end: End) {
        let current = self.current;
        self[current].end = end;
    }

    pub fn barrier(&mut self) {
        let next = self.block();
        self.end(End::Barrier(next.into(), self.line));
        self.current = next;
    }

    /// Takes `edge` if `condition` holds, and else goes on in a new block.
    pub fn branch_if(&mut self, condition: Value, edge: Edge) {
        let next = self.block();
        self.end(End::Branch(condition, [edge, next.into()]));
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
        self.end(End::Jump(Edge { target: head, args: [first][..].into() }));
        self.current = head;
        let done = self.compare(Func::ULe, end, index);
        self.branch_if(done, after.into());
        let next = body(self, index);
        self.end(End::Jump(Edge { target: head, args: [next][..].into() }));
        self.current = after;
    }

    fn create(&mut self, op: Op, width: Width, args: &[Value]) -> Value {
        self.insts.push(Inst { op, width, args: args.into(), line: self.line });
        Value(self.insts.len() as u32 - 1)
    }

    pub fn push(&mut self, op: Op, width: Width, args: &[Value]) -> Value {
        let (value, current) = (self.create(op, width, args), self.current);
        self[current].insts.push(value);
        value
    }

    /// The one value for an operation that belongs to no block.
    pub fn floating(&mut self, op: Op, width: Width) -> Value {
        if let Some(&value) = self.floating.get(&(op, width)) {
            return value;
        }
        let value = self.create(op, width, &[]);
        self.floating.insert((op, width), value);
        value
    }

    pub fn constant(&mut self, width: Width, bits: u64) -> Value {
        self.floating(Op::Const(bits & width.mask()), width)
    }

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
    pub fn root(&self, address: Value) -> Option<Op> {
        let base = |&address: &Value| self.as_pure(address, Func::Add).map(|[base, _]| base);
        let mut bases = std::iter::successors(Some(address), base).take(8).map(|it| self[it].op);
        bases.find(|op| matches!(op, Op::Input(_) | Op::Private { .. }))
    }

    pub fn routine(&self, func: Func, width: Width, args: &[Value]) -> Option<ops::Routine> {
        let routine = ops::routine(func, self[*args.first()?].width, width)?;
        let widths = args.iter().map(|&arg| self[arg].width);
        (routine.result == width && widths.eq(routine.params.into_iter().flatten()))
            .then_some(routine)
    }

    pub fn pure(&mut self, func: Func, width: Width, args: &[Value]) -> Value {
        if self.routine(func, width, args).is_none() {
            self.ill_typed = true;
            return self.constant(width, 0);
        }
        self.fold(func, width, args).unwrap_or_else(|| self.push(Op::Pure(func), width, args))
    }

    /// An operation whose result is as wide as its first argument.
    pub fn apply<const N: usize>(&mut self, func: Func, args: [Value; N]) -> Value {
        self.pure(func, self[args[0]].width, &args)
    }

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

    pub fn store(&mut self, address: Value, value: Value) {
        self.access(Op::Store { volatile: false }, self[value].width, &[address, value]);
    }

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
