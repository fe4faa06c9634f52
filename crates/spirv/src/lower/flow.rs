//! Control flow: blocks, branches, switches and calls.
//!
//! Every call is inlined. A phi becomes block parameters, and a switch a search of its cases.

use rustc_hash::FxHashMap;
use spirv::{Decoration, Op};
use zemock_ir::ops::{Func, Width};
use zemock_ir::{Align, Block, Edge, Terminator, TrapCode, Value, Values};

use super::{Frame, Lowering, Operand, imports, one};
use crate::error::{BuildError, Result, check_limit, invalid, unsupported};
use crate::module::Function;
use crate::scope::Symbol;
use crate::types::{Kind, Type};
use crate::words::{Id, Instruction, literal};

/// Nested calls, and nested constant expressions. Lowering recurses on the caller's stack.
pub const MAX_NESTING: u64 = 200;

/// The progress of one inlined call. A block is read once a branch leads to it, so its dominators
/// come first, whatever the order in the module.
struct Body<'a> {
    function: &'a Function,
    /// The IR block and the phis of each label that has been reached.
    reached: FxHashMap<Id, (Block, Vec<Instruction<'a>>)>,
    unread: Vec<(Id, Block)>,
    returns: Vec<(Block, Values)>,
}

impl<'a> Lowering<'a> {
    pub(super) fn is_by_value(&self, parameter: Id) -> bool {
        self.module().is_decorated(parameter, Decoration::FuncParamAttr)
    }

    /// Appends the body of a function, and leaves the current block at its end.
    pub(super) fn inline(
        &mut self,
        callee: Symbol<'a>,
        arguments: Vec<Values>,
        copy_by_value: bool,
    ) -> Result<Values> {
        let module = &callee.unit.module;
        let function = module.functions.get(&callee.id);
        let function = function.filter(|function| function.parameters.len() == arguments.len());
        let Some((function, Some(entry))) = function.map(|function| (function, function.entry))
        else {
            return invalid(format!("{} is not a function of such arguments", callee.name()));
        };
        if self.active.contains(&callee.key()) {
            return unsupported(format!("recursion (in {})", callee.name()));
        }
        self.active.push(callee.key());
        check_limit("the nesting of calls", self.active.len() as u64, MAX_NESTING)?;
        let frame = Frame { unit: callee.unit, values: FxHashMap::default() };
        let (caller, line) = (std::mem::replace(&mut self.frame, frame), self.f.line);
        let outer_shadows = self.shadows.live.len();

        for (&[ty, id], parts) in function.parameters.iter().zip(arguments) {
            let ty = module.ty(ty)?;
            self.define(id, ty, parts)?;
            if copy_by_value && self.is_by_value(id) {
                let (pointee, source) = (module.pointee(ty)?, self.scalar(id)?);
                let copy = self.private_variable(pointee)?;
                let size = self.f.constant(Width::W64, pointee.size);
                self.copy_memory([copy, source, size], [Align::of_bytes(pointee.align); 2])?;
                self.define(id, ty, one(copy))?;
            }
        }
        let unread = vec![(entry, self.f.current)];
        let mut body = Body { function, reached: FxHashMap::default(), unread, returns: vec![] };
        while let Some((label, block)) = body.unread.pop() {
            self.f.current = block;
            self.block(&mut body, label)?;
        }
        let result = self.join(module.ty(function.result)?, body.returns)?;

        (self.frame, self.f.line) = (caller, line);
        self.shadows.live.truncate(outer_shadows);
        self.active.pop();
        Ok(result)
    }

    /// Brings open blocks together, each with a value of type `ty`.
    pub(super) fn join(&mut self, ty: &'a Type, mut ends: Vec<(Block, Values)>) -> Result<Values> {
        if ends.len() == 1
            && let Some((block, parts)) = ends.pop()
        {
            self.f.current = block;
            return Ok(self.typed(ty, parts)?.parts);
        }
        let target = self.f.block();
        for (block, parts) in ends {
            self.f.current = block;
            let args = self.block_args(ty, parts)?;
            self.f.terminate(Terminator::Jump(Edge { target, args }));
        }
        self.f.current = target;
        self.block_params(ty, target)
    }

    fn instructions(
        &self,
        body: &Body,
        label: Id,
    ) -> Result<impl Iterator<Item = Instruction<'a>> + use<'a>> {
        Ok(self.module().instructions(self.module().block(body.function, label)?))
    }

    fn block(&mut self, body: &mut Body<'a>, label: Id) -> Result<()> {
        for instruction in self.instructions(body, label)? {
            self.f.charge(16 + instruction.word_count())?;
            let Some(op) = instruction.op() else {
                self.unlisted(instruction).map_err(|error| in_instruction(error, instruction))?;
                continue;
            };
            match op {
                Op::FunctionCall | Op::FunctionPointerCallINTEL => self.call(op, instruction)?,
                Op::Branch
                | Op::BranchConditional
                | Op::Switch
                | Op::Return
                | Op::ReturnValue
                | Op::Unreachable => {
                    let ended = self.terminator(body, label, op, instruction);
                    return ended.map_err(|error| in_instruction(error, instruction));
                }
                _ => {
                    self.instruction(op, instruction).map_err(|e| in_instruction(e, instruction))?
                }
            }
        }
        invalid(format!("block %{label} has no end"))
    }

    #[inline(never)]
    fn terminator(&mut self, body: &mut Body<'a>, from: Id, op: Op, i: Instruction) -> Result<()> {
        let end = match op {
            Op::Branch => Terminator::Jump(self.edge(body, from, i.word(0)?)?),
            Op::BranchConditional => {
                let [condition, yes, no] = i.words()?;
                let condition = self.sized(condition, Width::W8)?;
                match self.f.as_constant(condition) {
                    Some(0) => Terminator::Jump(self.edge(body, from, no)?),
                    Some(_) => Terminator::Jump(self.edge(body, from, yes)?),
                    None => {
                        let edges = [self.edge(body, from, yes)?, self.edge(body, from, no)?];
                        Terminator::Branch(condition, edges)
                    }
                }
            }
            Op::Switch => {
                let selector = self.scalar(i.word(0)?)?;
                let default = self.edge(body, from, i.word(1)?)?;
                let width = self.f[selector].width;
                let words = if width == Width::W64 { 2 } else { 1 };
                let mut cases = Vec::new();
                for case in i.rest(2).chunks_exact(words + 1) {
                    let edge = self.edge(body, from, case[words])?;
                    self.f.charge(default.args.len())?;
                    cases.push((literal(&case[..words]) & width.mask(), edge));
                }
                cases.sort_by_key(|case| case.0);
                self.switch(selector, &cases, &default);
                return Ok(());
            }
            Op::Unreachable => Terminator::Trap(TrapCode::Unreachable),
            _ => {
                let value = i.operands.first().map(|&id| self.held(id)).transpose()?;
                body.returns.push((self.f.current, value.map(|it| it.parts).unwrap_or_default()));
                return Ok(());
            }
        };
        self.f.terminate(end);
        Ok(())
    }

    /// A binary search of sorted cases.
    fn switch(&mut self, selector: Value, cases: &[(u64, Edge)], default: &Edge) {
        if cases.len() <= 4 {
            for (case, edge) in cases {
                let found = self.f.compare_constant(Func::Eq, selector, *case);
                self.f.branch_if(found, edge.clone());
            }
            return self.f.terminate(Terminator::Jump(default.clone()));
        }
        let (low, high) = cases.split_at(cases.len() / 2);
        let below = self.f.block();
        let is_low = self.f.compare_constant(Func::ULt, selector, high[0].0);
        self.f.branch_if(is_low, below.into());
        self.switch(selector, high, default);
        self.f.current = below;
        self.switch(selector, low, default);
    }

    /// The edge between two labels, with the values of the target's phis. The first edge to a label
    /// makes its block and queues it.
    fn edge(&mut self, body: &mut Body<'a>, from: Id, to: Id) -> Result<Edge> {
        if !body.reached.contains_key(&to) {
            let block = self.f.block();
            let mut phis = Vec::new();
            for phi in self.instructions(body, to)?.filter(|i| i.opcode == Op::Phi as u32) {
                let [ty, id] = phi.words()?;
                let ty = self.module().ty(ty)?;
                let mut params = self.block_params(ty, block)?;
                self.matrix_params(ty, block, &mut params)?;
                self.define(id, ty, params)?;
                phis.push(phi);
            }
            body.reached.insert(to, (block, phis));
            body.unread.push((to, block));
        }
        let (target, phis) = &body.reached[&to];
        let mut args = Values::new();
        for phi in phis {
            self.f.charge(phi.word_count() / 8)?;
            let Some(pair) = phi.rest(2).chunks_exact(2).find(|pair| pair[1] == from) else {
                return invalid(format!("a phi in %{to} has no value for %{from}"));
            };
            let (ty, parts) = (self.module().ty(phi.word(0)?)?, self.held(pair[0])?.parts);
            let mut parts = self.block_args(ty, parts)?;
            self.matrix_args(ty, &mut parts)?;
            args.extend(parts);
        }
        Ok(Edge { target: *target, args })
    }

    fn call(&mut self, op: Op, instruction: Instruction<'a>) -> Result<()> {
        let [ty, id, callee] = instruction.words()?;
        let ty = self.module().ty(ty)?;
        let arguments = instruction.rest(3).iter().map(|&id| self.held(id));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let result = if op == Op::FunctionCall {
            let callee = Symbol { unit: self.frame.unit, id: callee };
            match self.provided_call(callee, ty, &arguments)? {
                Some(result) => result,
                None => self.inline(self.scope.resolve(callee)?, parts_of(&arguments), true)?,
            }
        } else {
            let pointer = self.sized(callee, Width::W64)?;
            self.call_indirect(pointer, ty, &arguments)?
        };
        self.define(id, ty, result)
    }

    /// A choice among all the functions that the pointer could lead to.
    #[inline(never)]
    fn call_indirect(
        &mut self,
        pointer: Value,
        result: &'a Type,
        arguments: &[Operand<'a>],
    ) -> Result<Values> {
        let types: Vec<_> =
            std::iter::once(result).chain(arguments.iter().map(|it| it.ty)).collect();
        let mut ends = Vec::new();
        let callable = self.callable.get_or_insert_with(|| self.scope.callable().into()).clone();
        for &callee in callable.iter() {
            let module = &callee.unit.module;
            let function = &module.functions[&callee.id];
            self.f.charge(16 + types.len())?;
            let parameters = function.parameters.iter().map(|parameter| parameter[0]);
            let declared = std::iter::once(function.result).chain(parameters);
            let fits = |(id, ty)| module.ty(id).is_ok_and(|declared| is_alike(declared, ty));
            if function.parameters.len() != arguments.len()
                || !declared.zip(types.iter().copied()).all(fits)
                || self.active.contains(&callee.key())
            {
                continue;
            }
            // If the kernel itself took this address, it would have been refused as unlinked.
            let missing = imports::missing(self.scope, [callee]);
            self.f.charge(missing.cost)?;
            if !missing.names.is_empty() {
                continue;
            }
            let next = self.f.block();
            let other = self.f.compare_constant(Func::Ne, pointer, callee.function_address());
            self.f.branch_if(other, next.into());
            let parts = self.inline(callee, parts_of(arguments), true)?;
            ends.push((std::mem::replace(&mut self.f.current, next), parts));
        }
        self.f.terminate(Terminator::Trap(TrapCode::BadIndirectCall));
        self.join(result, ends)
    }
}

fn parts_of(arguments: &[Operand]) -> Vec<Values> {
    arguments.iter().map(|argument| argument.parts.clone()).collect()
}

/// Whether two types, perhaps of different modules, are passed in the same way.
fn is_alike(a: &Type, b: &Type) -> bool {
    let kind = |ty: &Type| std::mem::discriminant::<Kind>(&ty.element().kind);
    (a.size, a.scalars, kind(a)) == (b.size, b.scalars, kind(b))
}

fn in_instruction(error: BuildError, instruction: Instruction) -> BuildError {
    match error {
        BuildError::Invalid(why) => BuildError::Invalid(format!("in {instruction}, {why}")),
        other => other,
    }
}
