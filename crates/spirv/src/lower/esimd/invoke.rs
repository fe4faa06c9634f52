//! `invoke_simd`, by which a sub-group calls an ESIMD function once.
//!
//! The work-items' arguments are shuffled into vectors. The first work-item that is active, the
//! *leader*, runs the function, and the result is shuffled back out of it. Where others must run it
//! too, they do so in lockstep on the same values, which has the outcome of one call.

use std::sync::LazyLock;

use zemock_ir::address::TAG_SHIFT;
use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::vector::VectorKind;
use zemock_ir::{Align, Block, Edge, GroupScope, Inst, Op, Scan, Space, Terminator, Value, Values};

use super::Call;
use super::vector::{is_bool, is_packed, shape};
use crate::error::{Result, invalid, unsupported};
use crate::lower::composite::pick;
use crate::lower::work_item::query;
use crate::lower::{Lowering, Operand, one};
use crate::scope::Symbol;
use crate::types::{Kind, Type};

impl<'a> Lowering<'a> {
    /// The address of a function. DPC++ passes one by its own id, without a constant for it.
    pub(in crate::lower) fn function_operand(
        &mut self,
        function: Symbol<'a>,
    ) -> Result<Operand<'a>> {
        static POINTER: LazyLock<Type> =
            LazyLock::new(|| Type::simple(Kind::Pointer { class: None, pointee: 0 }));
        let function = self.scope.resolve(function)?;
        let known = self.callable.get_or_insert_with(|| self.scope.callable().into());
        self.f.charge(known.len())?;
        if !known.iter().any(|it| it.key() == function.key())
            && function.unit.module.functions.contains_key(&function.id)
        {
            *known = known.iter().copied().chain([function]).collect();
        }
        Ok(Operand {
            ty: &POINTER,
            parts: one(self.f.constant(Width::W64, function.function_address())),
        })
    }

    pub(super) fn invoke_simd(&mut self, call: Call<'_, 'a>) -> Result<Values> {
        let pointer = self.f.as_constant(self.only(&call.take::<1>()?[0])?);
        let callable = self.callable.get_or_insert_with(|| self.scope.callable().into()).clone();
        self.f.charge(callable.len())?;
        let Some(&callee) = callable.iter().find(|it| Some(it.function_address()) == pointer)
        else {
            return unsupported("invoke_simd through a helper that is not a constant");
        };
        let (module, arguments) = (&callee.unit.module, call.skip(1).arguments);
        let function = &module.functions[&callee.id];
        if function.parameters.len() != arguments.len() {
            return call.malformed();
        }
        self.reserve_local(module.modes.get(&callee.id).map_or(0, |it| it.local_memory.into()));
        let collected = arguments.iter().zip(&function.parameters);
        let collected =
            collected.map(|(argument, &[ty, _])| self.collect(argument, module.ty(ty)?));
        let collected = collected.collect::<Result<Vec<_>>>()?;

        let lane = query(&mut self.f, spirv::BuiltIn::SubgroupLocalInvocationId, 0)?;
        let lane = self.f.resize(lane, Width::W32);
        let operands = [lane, self.index(u32::MAX), self.index(0u8)];
        let first = Op::Scan(GroupScope::SubGroup, Func::Std(Std::u_min), Scan::Reduce);
        let leader = self.f.push(first, Width::W32, &operands);
        let is_leader = self.f.compare(Func::Eq, lane, leader);
        // A private variable exists once in each work-item, so each must change its own.
        let has_private = self.has_private_address(arguments);
        let runs = self.f.apply(Func::Or, [is_leader, has_private]);

        let (caller, follow, lead) = (self.f.current, self.f.block(), self.f.block());
        let first_value = self.f.value_count();
        self.f.current = lead;
        let ty = module.ty(function.result)?;
        let result = self.inline(callee, collected, true)?;
        self.f.charge(self.f.value_count() - first_value)?;
        self.leave_to_leader(lead, [is_leader, leader])?;
        let mut ends = vec![(self.f.current, result)];
        let is_barrier = |it: Block| matches!(self.f[it].terminator, Terminator::Barrier { .. });
        // A barrier would wait for those that stayed outside.
        self.f[caller].terminator = if self.f.blocks_from(lead).any(is_barrier) {
            Terminator::Jump(lead.into())
        } else {
            ends.push((follow, self.zero(ty)?));
            Terminator::Branch(runs, [lead, follow].map(Edge::from))
        };
        let parts = self.join(ty, ends)?;
        let result = self.unpack(Operand { ty, parts })?;
        self.distribute(&result, call.ty, [lane, leader])
    }

    /// Whether any argument has the bits of a private address. Unoptimised code passes pointers
    /// through memory, so only the running kernel can tell.
    fn has_private_address(&mut self, arguments: &[Operand]) -> Value {
        let mut found = self.f.constant(Width::W8, 0);
        for &part in arguments.iter().filter(|it| !is_packed(it)).flat_map(|it| &it.parts) {
            if self.f[part].width == Width::W64 {
                let tag = self.f.with_constant(Func::LShr, part, TAG_SHIFT);
                let is_private = self.f.compare_constant(Func::Eq, tag, Space::Private as u64);
                found = self.f.apply(Func::Or, [found, is_private]);
            }
        }
        found
    }

    /// In the blocks from `first` on, has only the leader do what would show if it were repeated.
    /// The others get its result.
    fn leave_to_leader(&mut self, first: Block, [is_leader, leader]: [Value; 2]) -> Result<()> {
        let (mut end, caller_line) = (self.f.current, self.f.line);
        for block in self.f.blocks_from(first) {
            let insts = std::mem::take(&mut self.f[block].insts);
            let terminator = std::mem::take(&mut self.f[block].terminator);
            self.f.current = block;
            for value in insts {
                if let Op::Atomic(_) | Op::Print(_) | Op::Clock = self.f[value].op {
                    let Inst { op, width, args, line } = self.f[value].clone();
                    self.f.line = line;
                    let zero = self.f.constant(width, 0);
                    let own = self.when(is_leader, zero, |it| Ok(it.f.push(op, width, &args)))?;
                    self.f.redefine(value, Op::Shuffle(GroupScope::SubGroup), &[own, leader]);
                }
                let current = self.f.current;
                self.f[current].insts.push(value);
            }
            self.f.terminate(terminator);
            if block == end {
                end = self.f.current;
            }
        }
        (self.f.current, self.f.line) = (end, caller_line);
        Ok(())
    }

    fn shuffle_from(&mut self, value: Value, lane: Value) -> Value {
        self.f.push(Op::Shuffle(GroupScope::SubGroup), self.f[value].width, &[value, lane])
    }

    /// A scalar as an element of `ty`. A mask may be of booleans on one side and integers on the
    /// other.
    fn as_element(&mut self, value: Value, ty: &Type) -> Result<Value> {
        Ok(if is_bool(ty) {
            self.f.compare_constant(Func::Ne, value, 0)
        } else {
            self.f.resize(value, ty.width()?)
        })
    }

    /// The callee's parameter of type `ty`, from the work-items' arguments.
    fn collect(&mut self, argument: &Operand<'a>, ty: &'a Type) -> Result<Values> {
        let parts = self.unpack(argument.clone())?.parts;
        match (&argument.ty.kind, &ty.kind, &parts[..]) {
            // DPC++ makes a parameter that is only read through into the vector that is read, but
            // still passes the pointer.
            (Kind::Pointer { .. }, Kind::Vector(..), &[address]) => {
                let vector = self.emit(VectorKind::Load(Align::BYTE), shape(ty)?, &[address]);
                self.finish(ty, vector)
            }
            _ if argument.ty.scalars == ty.scalars => Ok(parts),
            (_, Kind::Vector(..), &[value]) => {
                let value = self.as_element(value, ty)?;
                let element = |lane| {
                    let lane = self.index(lane);
                    self.shuffle_from(value, lane)
                };
                let parts = (0..ty.scalars).map(element).collect();
                let vector = self.pack(&Operand { ty, parts })?;
                self.finish(ty, vector)
            }
            _ => invalid("an argument of invoke_simd does not suit its parameter"),
        }
    }

    /// Each work-item's share of the leader's result: all of a uniform one, or one element.
    fn distribute(
        &mut self,
        result: &Operand,
        ty: &Type,
        [lane, leader]: [Value; 2],
    ) -> Result<Values> {
        let parts: Values =
            result.parts.iter().map(|&part| self.shuffle_from(part, leader)).collect();
        if result.ty.scalars == ty.scalars {
            return Ok(parts);
        }
        let own = pick(&mut self.f, &parts, lane)?;
        Ok(one(self.as_element(own, ty)?))
    }
}
