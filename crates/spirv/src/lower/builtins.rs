//! What the device gives a kernel: built-in variables, and the functions that need no definition.

use spirv::{BuiltIn, LinkageType};
use zemock_ir::ops::{Func, Width};
use zemock_ir::{Message, Op, Terminator, TrapCode, Value, Values};

use super::bfloat::{to_bfloat, widened_type};
use super::convert::from_bfloat;
use super::intrinsics::Intrinsic;
use super::layout::regroup;
use super::matrix::MatrixCall;
use super::work_item::query;
use super::{Expression, Lowering, Operand, one};
use crate::error::{Result, invalid, unsupported};
use crate::opencl_c::plain_name;
use crate::scope::Symbol;
use crate::types::Type;

/// A function that the device provides.
#[derive(Clone, Copy)]
enum DeviceFunction {
    Query(BuiltIn),
    Printf,
    Assert,
    ToBFloat,
    FromBFloat,
    Intrinsic(Intrinsic),
    Matrix(MatrixCall),
}

fn provided(symbol: &str) -> Option<DeviceFunction> {
    if let Some(intrinsic) = Intrinsic::named(symbol) {
        return Some(DeviceFunction::Intrinsic(intrinsic));
    }
    Some(DeviceFunction::Query(match plain_name(symbol) {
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
        "printf" => return Some(DeviceFunction::Printf),
        "__assert_fail" | "__devicelib_assert_fail" => return Some(DeviceFunction::Assert),
        "__devicelib_ConvertFToBF16INTEL" => return Some(DeviceFunction::ToBFloat),
        "__devicelib_ConvertBF16ToFINTEL" => return Some(DeviceFunction::FromBFloat),
        name => return MatrixCall::named(name).map(DeviceFunction::Matrix),
    }))
}

/// What the device puts in the place of a function, and whether it does so even where some module
/// defines that function.
fn replacement(callee: Symbol) -> Option<(DeviceFunction, bool)> {
    let name = callee.name();
    let function = provided(&name)?;
    // SYCL defines its own assertion, which only fills in a record that nobody reads.
    let always = matches!(function, DeviceFunction::Assert) || Intrinsic::is_helper(&name);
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
            DeviceFunction::Intrinsic(it) => return self.intrinsic(it, ty, arguments).map(Some),
            DeviceFunction::Matrix(call) => return self.matrix_call(call, ty, arguments).map(Some),
            DeviceFunction::Printf => {
                let status = self.printf(arguments)?;
                return self.build(ty, |f, width| f.resize_signed(status, width)).map(Some);
            }
            _ => {}
        }
        let arguments: Values = arguments.iter().flat_map(|it| &it.parts).copied().collect();
        let f = &mut self.f;
        Ok(Some(match (function, &arguments[..]) {
            (DeviceFunction::Query(builtin), []) => {
                let value = query(f, builtin, 0)?;
                one(f.resize(value, ty.width()?))
            }
            (DeviceFunction::Query(builtin), &[dimension]) => {
                let mut value = query(f, builtin, 3)?;
                for each in 0..3 {
                    let this = query(f, builtin, each)?;
                    let chosen = f.compare_constant(Func::Eq, dimension, each.into());
                    value = f.select(chosen, this, value);
                }
                one(f.resize(value, ty.width()?))
            }
            (DeviceFunction::Assert, [_, _, _, _, ..]) => {
                self.print(Message::Assert, &arguments[..4]);
                self.f.terminate(Terminator::Trap(TrapCode::AssertionFailed));
                self.f.current = self.f.block();
                self.zero(ty)?
            }
            (DeviceFunction::ToBFloat, &[address]) => {
                let value = f.load(address, Width::W32, Width::W32.into());
                one(f.pure(Func::ToBFloat, Width::W16, &[value]))
            }
            (DeviceFunction::FromBFloat, &[address]) => {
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
        if let (Intrinsic::Fill | Intrinsic::Move, [target, source, size, ..]) =
            (it, &arguments[..])
        {
            let source = matches!(it, Intrinsic::Move).then_some(source.parts[0]);
            self.copy_shadow(target.parts[0], source, size.parts[0])?;
        }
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
