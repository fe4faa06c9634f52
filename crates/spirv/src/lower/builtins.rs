//! What the device gives a kernel: built-in variables, and the functions that need no definition.

use spirv::{BuiltIn, LinkageType};
use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::{Function, Input, Message, Op, Terminator, TrapCode, Value, Values, WorkItemId};

use super::bfloat::{to_bfloat, widened_type};
use super::convert::from_bfloat;
use super::intrinsics::Intrinsic;
use super::layout::regroup;
use super::matrix::MatrixCall;
use super::{Expression, Lowering, Operand, one};
use crate::error::{Result, invalid, unsupported};
use crate::opencl_c::plain_name;
use crate::scope::Symbol;
use crate::types::Type;

/// A function that the device provides.
#[derive(Clone, Copy)]
enum Provided {
    Query(BuiltIn),
    Printf,
    Assert,
    ToBFloat,
    FromBFloat,
    Intrinsic(Intrinsic),
    Matrix(MatrixCall),
}

fn provided(symbol: &str) -> Option<Provided> {
    if let Some(intrinsic) = Intrinsic::named(symbol) {
        return Some(Provided::Intrinsic(intrinsic));
    }
    Some(Provided::Query(match plain_name(symbol) {
        "get_work_dim" => BuiltIn::WorkDim,
        "get_global_id" => BuiltIn::GlobalInvocationId,
        "get_global_size" => BuiltIn::GlobalSize,
        "get_global_offset" => BuiltIn::GlobalOffset,
        "get_global_linear_id" => BuiltIn::GlobalLinearId,
        "get_local_id" => BuiltIn::LocalInvocationId,
        "get_local_size" | "get_enqueued_local_size" => BuiltIn::WorkgroupSize,
        "get_local_linear_id" => BuiltIn::LocalInvocationIndex,
        "get_group_id" => BuiltIn::WorkgroupId,
        "get_num_groups" => BuiltIn::NumWorkgroups,
        "get_sub_group_id" => BuiltIn::SubgroupId,
        "get_sub_group_size" => BuiltIn::SubgroupSize,
        "get_max_sub_group_size" => BuiltIn::SubgroupMaxSize,
        "get_sub_group_local_id" => BuiltIn::SubgroupLocalInvocationId,
        "get_num_sub_groups" | "get_enqueued_num_sub_groups" => BuiltIn::NumSubgroups,
        "printf" => return Some(Provided::Printf),
        "__assert_fail" | "__devicelib_assert_fail" => return Some(Provided::Assert),
        "__devicelib_ConvertFToBF16INTEL" => return Some(Provided::ToBFloat),
        "__devicelib_ConvertBF16ToFINTEL" => return Some(Provided::FromBFloat),
        name => return MatrixCall::named(name).map(Provided::Matrix),
    }))
}

/// What the device puts in the place of a function, and whether it does so even where some module
/// defines that function.
fn replacement(callee: Symbol) -> Option<(Provided, bool)> {
    let name = callee.name();
    let function = provided(&name)?;
    // SYCL defines its own assertion, which only fills in a record that nobody reads.
    let always = matches!(function, Provided::Assert) || Intrinsic::is_helper(&name);
    let imported = matches!(callee.unit.module.linkage(callee.id), Some((_, LinkageType::Import)));
    (always || imported).then_some((function, always))
}

/// Whether a call needs no definition of the callee.
pub fn is_provided(callee: Symbol) -> bool {
    replacement(callee).is_some()
        || super::esimd::is_intrinsic(&callee.name())
        || callee.unit.builtins.contains_key(&callee.id)
}

impl<'a> Lowering<'a> {
    /// The result of a call, if the callee is one of the device's own.
    #[inline(never)]
    pub(super) fn provided_call(
        &mut self,
        callee: Symbol<'a>,
        ty: &'a Type,
        arguments: &[Operand<'a>],
    ) -> Result<Option<Values>> {
        // Triton's imports for matrices have the prefix of explicit SIMD too.
        let name = callee.name();
        if MatrixCall::named(&name).is_none()
            && let Some(result) = self.simd_call(callee, ty, arguments)?
        {
            return Ok(Some(result));
        }
        self.f.charge(name.len() / 8)?;
        if let Some(builtin) = callee.unit.builtins.get(&callee.id)
            && self.scope.find(&name).is_none()
        {
            let arguments = self.unpack_all(arguments)?;
            return self.opencl_c(builtin, ty, &arguments).map(Some);
        }
        let function = match replacement(callee) {
            Some((function, always)) if always || self.scope.find(&name).is_none() => function,
            _ => return Ok(None),
        };
        let arguments = &self.unpack_all(arguments)?;
        match function {
            Provided::Intrinsic(it) => return self.intrinsic(it, ty, arguments).map(Some),
            Provided::Matrix(call) => return self.matrix_call(call, ty, arguments).map(Some),
            Provided::Printf => {
                let status = self.printf(arguments)?;
                return self.build(ty, |f, width| f.resize_signed(status, width)).map(Some);
            }
            _ => {}
        }
        let arguments: Values = arguments.iter().flat_map(|it| &it.parts).copied().collect();
        let f = &mut self.f;
        Ok(Some(match (function, &arguments[..]) {
            (Provided::Query(builtin), []) => {
                let value = query(f, builtin, 0)?;
                one(f.resize(value, ty.width()?))
            }
            (Provided::Query(builtin), &[dimension]) => {
                let mut value = query(f, builtin, 3)?;
                for each in 0..3 {
                    let this = query(f, builtin, each)?;
                    let chosen = f.compare_constant(Func::Eq, dimension, each.into());
                    value = f.select(chosen, this, value);
                }
                one(f.resize(value, ty.width()?))
            }
            (Provided::Assert, [_, _, _, _, ..]) => {
                self.print(Message::Assert, &arguments[..4]);
                self.f.terminate(Terminator::Trap(TrapCode::AssertionFailed));
                self.f.current = self.f.block();
                self.zero(ty)?
            }
            (Provided::ToBFloat, &[address]) => {
                let value = f.load(address, Width::W32, Width::W32.into());
                one(f.pure(Func::ToBFloat, Width::W16, &[value]))
            }
            (Provided::FromBFloat, &[address]) => {
                let value = f.load(address, Width::W16, Width::W16.into());
                one(from_bfloat(f, value))
            }
            _ => return invalid(format!("a call to {name} has wrong arguments")),
        }))
    }

    fn intrinsic(&mut self, it: Intrinsic, ty: &Type, arguments: &[Operand<'a>]) -> Result<Values> {
        let arguments = arguments.iter().map(|argument| self.widened(argument.clone()));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let mut parts = it.lower(&mut self.f, widened_type(ty)?, &arguments)?;
        if ty.is_bfloat() {
            parts.iter_mut().for_each(|part| *part = to_bfloat(&mut self.f, *part, None));
        }
        Ok(parts)
    }

    /// `OpReadClockKHR`. All scopes have the same clock.
    pub(super) fn clock(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        if e.op != spirv::Op::ReadClockKHR {
            return Ok(None);
        }
        let ticks = self.f.push(Op::Clock, Width::W64, &[]);
        Ok(Some(regroup(&mut self.f, one(ticks), e.ty.width()?)))
    }

    /// Prints a message. It may have any number of scalars, so they go through private memory.
    pub(super) fn print(&mut self, message: Message, scalars: &[Value]) -> Value {
        let buffer = self.f.private(8 * scalars.len() as u64);
        for (&scalar, offset) in scalars.iter().zip((0..).step_by(8)) {
            let (address, wide) =
                (self.f.offset(buffer, offset), self.f.resize(scalar, Width::W64));
            self.f.store_aligned(address, wide);
        }
        self.f.messages.push(message);
        self.f.push(Op::Print(self.f.messages.len() as u32 - 1), Width::W32, &[buffer])
    }

    /// Producers read these through any kind of cast pointer, so they start as private variables,
    /// which promotion then removes.
    pub(super) fn builtin_variable(&mut self, number: u32, ty: &Type) -> Result<Value> {
        let Some(builtin) = BuiltIn::from_u32(number) else {
            return unsupported(format!("built-in variable {number}"));
        };
        self.f.charge(ty.cost()? as usize)?;
        let (f, mut component) = (&mut self.f, 0u8);
        let variable = f.private(ty.size);
        ty.visit(0, &mut |offset, ty| {
            let value = query(f, builtin, component)?;
            let (address, value) = (f.offset(variable, offset), f.resize(value, ty.width()?));
            f.store_aligned(address, value);
            component = component.saturating_add(1);
            Ok(())
        })?;
        Ok(variable)
    }
}

/// One component of a built-in variable, in 64 bits.
pub fn query(f: &mut Function, builtin: BuiltIn, dimension: u8) -> Result<Value> {
    use BuiltIn::*;
    let input = |f: &mut Function, input| f.leaf(Op::Input(input), Width::W64);
    let position = |f: &mut Function, position| f.leaf(Op::WorkItemId(position), Width::W64);
    let both = |f: &mut Function, func, a, b| -> Result<Value> {
        let args = [query(f, a, dimension)?, query(f, b, dimension)?];
        Ok(f.apply(func, args))
    };
    Ok(match builtin {
        WorkgroupSize | EnqueuedWorkgroupSize | NumWorkgroups if dimension > 2 => {
            f.constant(Width::W64, 1)
        }
        _ if dimension > 2 && builtin != GlobalSize => f.constant(Width::W64, 0),
        GlobalInvocationId => position(f, WorkItemId::Global(dimension)),
        LocalInvocationId => position(f, WorkItemId::Local(dimension)),
        WorkgroupId => position(f, WorkItemId::Group(dimension)),
        WorkgroupSize | EnqueuedWorkgroupSize => input(f, Input::GroupSize(dimension)),
        NumWorkgroups => input(f, Input::GroupCount(dimension)),
        GlobalOffset => input(f, Input::GlobalOffset(dimension)),
        SubgroupMaxSize => input(f, Input::SubGroupSize),
        GlobalSize => both(f, Func::Mul, WorkgroupSize, NumWorkgroups)?,
        WorkDim => {
            let mut count = f.constant(Width::W64, 1);
            for dimension in 1..3 {
                let size = query(f, GlobalSize, dimension)?;
                let used = f.compare_constant(Func::Ne, size, 1);
                let this = f.constant(Width::W64, u64::from(dimension) + 1);
                count = f.select(used, this, count);
            }
            count
        }
        LocalInvocationIndex => linear(f, WorkgroupSize, |f, d| query(f, LocalInvocationId, d))?,
        GlobalLinearId => linear(f, GlobalSize, |f, d| {
            let args = [query(f, GlobalInvocationId, d)?, query(f, GlobalOffset, d)?];
            Ok(f.apply(Func::Sub, args))
        })?,
        SubgroupId => {
            let (index, size) = (query(f, LocalInvocationIndex, 0)?, input(f, Input::SubGroupSize));
            let shift = f.apply(Func::Std(Std::ctz), [size]);
            f.apply(Func::LShr, [index, shift])
        }
        SubgroupLocalInvocationId => {
            let (index, size) = (query(f, LocalInvocationIndex, 0)?, input(f, Input::SubGroupSize));
            let mask = f.with_constant(Func::Sub, size, 1);
            f.apply(Func::And, [index, mask])
        }
        NumSubgroups | NumEnqueuedSubgroups => {
            let (items, size) = (group_items(f), input(f, Input::SubGroupSize));
            let last = f.with_constant(Func::Sub, items, 1);
            let last = f.apply(Func::UDiv, [last, size]);
            f.with_constant(Func::Add, last, 1)
        }
        SubgroupSize => {
            let (items, size) = (group_items(f), input(f, Input::SubGroupSize));
            let first = both(f, Func::Sub, LocalInvocationIndex, SubgroupLocalInvocationId)?;
            let left = f.apply(Func::Sub, [items, first]);
            f.apply(Func::Std(Std::u_min), [left, size])
        }
        SubgroupEqMask | SubgroupGeMask | SubgroupGtMask | SubgroupLeMask | SubgroupLtMask
            if dimension > 0 =>
        {
            f.constant(Width::W64, 0)
        }
        SubgroupEqMask => bit(f, SubgroupLocalInvocationId)?,
        SubgroupLtMask => {
            let own = bit(f, SubgroupLocalInvocationId)?;
            f.with_constant(Func::Sub, own, 1)
        }
        SubgroupLeMask => both(f, Func::Or, SubgroupLtMask, SubgroupEqMask)?,
        SubgroupGtMask => both(f, Func::Xor, SubgroupGeMask, SubgroupEqMask)?,
        SubgroupGeMask => {
            let args = [bit(f, SubgroupSize)?, bit(f, SubgroupLocalInvocationId)?];
            f.apply(Func::Sub, args)
        }
        _ => return unsupported(format!("the built-in variable {builtin:?}")),
    })
}

pub fn group_items(f: &mut Function) -> Value {
    let [x, y, z] = [0, 1, 2].map(|d| f.leaf(Op::Input(Input::GroupSize(d)), Width::W64));
    let plane = f.apply(Func::Mul, [x, y]);
    f.apply(Func::Mul, [plane, z])
}

/// Two to the power of a built-in variable.
pub fn bit(f: &mut Function, builtin: BuiltIn) -> Result<Value> {
    let args = [f.constant(Width::W64, 1), query(f, builtin, 0)?];
    Ok(f.apply(Func::Shl, args))
}

/// Numbers a position in a box, with x changing fastest.
pub fn linear(
    f: &mut Function,
    size: BuiltIn,
    mut position: impl FnMut(&mut Function, u8) -> Result<Value>,
) -> Result<Value> {
    let mut index = position(f, 2)?;
    for dimension in [1, 0] {
        let size = query(f, size, dimension)?;
        let args = [f.apply(Func::Mul, [index, size]), position(f, dimension)?];
        index = f.apply(Func::Add, args);
    }
    Ok(index)
}
