//! The built-in variables: where a work-item is in its launch, its group and its sub-group.

use spirv::BuiltIn;
use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::{Function, Input, Op, Value, WorkItemId};

use crate::error::{Result, unsupported};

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
