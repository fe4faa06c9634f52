//! What the work-items of a group or sub-group do together: reductions, scans, votes, ballots,
//! shuffles, block accesses and asynchronous copies.
//!
//! Whatever passes values between work-items comes down to two operations of the IR, a shuffle and
//! a scan.

use spirv::{BuiltIn, GroupOperation, Op};
use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::{self as ir, Align, Function, GroupScope, Scan, Semantics, Value, Values};

use super::arithmetic::{bit_select, float_constant, reduce};
use super::memory::{copy_sized, load_op};
use super::work_item::{bit, group_items, linear, query};
use super::{Expression, Lowering, one};
use crate::error::{Result, invalid, unsupported};
use crate::types::Kind;
use crate::words::{Id, Instruction};

/// The function by which a reduction or a scan combines values.
fn combiner(op: Op) -> Option<Func> {
    Some(match op {
        Op::GroupIAdd | Op::GroupNonUniformIAdd => Func::Add,
        Op::GroupFAdd | Op::GroupNonUniformFAdd => Func::FAdd,
        Op::GroupIMulKHR | Op::GroupNonUniformIMul => Func::Mul,
        Op::GroupFMulKHR | Op::GroupNonUniformFMul => Func::FMul,
        Op::GroupSMin | Op::GroupNonUniformSMin => Func::Std(Std::s_min),
        Op::GroupUMin | Op::GroupNonUniformUMin => Func::Std(Std::u_min),
        Op::GroupFMin | Op::GroupNonUniformFMin => Func::Std(Std::fmin),
        Op::GroupSMax | Op::GroupNonUniformSMax => Func::Std(Std::s_max),
        Op::GroupUMax | Op::GroupNonUniformUMax => Func::Std(Std::u_max),
        Op::GroupFMax | Op::GroupNonUniformFMax => Func::Std(Std::fmax),
        Op::GroupBitwiseAndKHR | Op::GroupNonUniformBitwiseAnd => Func::And,
        Op::GroupLogicalAndKHR | Op::GroupNonUniformLogicalAnd => Func::And,
        Op::GroupBitwiseOrKHR | Op::GroupNonUniformBitwiseOr => Func::Or,
        Op::GroupLogicalOrKHR | Op::GroupNonUniformLogicalOr => Func::Or,
        Op::GroupBitwiseXorKHR | Op::GroupNonUniformBitwiseXor => Func::Xor,
        Op::GroupLogicalXorKHR | Op::GroupNonUniformLogicalXor => Func::Xor,
        _ => return None,
    })
}

/// Whether all the work-items of its scope must reach an instruction. The others, and Intel's
/// shuffles, work on those that do.
fn is_uniform(op: Op) -> bool {
    let opcode = op as u32;
    (Op::GroupAll as u32..=Op::GroupSMax as u32).contains(&opcode)
        || (Op::GroupIMulKHR as u32..=Op::GroupLogicalXorKHR as u32).contains(&opcode)
}

/// Whether an instruction is a reduction or a scan.
pub fn is_collective(op: Op) -> bool {
    combiner(op).is_some()
}

/// A scan or reduction over clusters of work-items, or over all if `cluster` is zero.
fn scan(
    f: &mut Function,
    scope: GroupScope,
    func: Func,
    kind: Scan,
    [value, cluster]: [Value; 2],
) -> Value {
    let width = f[value].width;
    let identity = match func {
        // A reduction uses these in place of idle lanes, so they must change nothing at all.
        Func::FAdd if kind == Scan::Reduce => f.constant(width, width.sign_bit()),
        Func::Std(Std::fmin | Std::fmax) if kind == Scan::Reduce => f.constant(width, u64::MAX),
        Func::FMul => float_constant(f, width, 1.0),
        Func::Std(Std::fmin) => float_constant(f, width, f64::INFINITY),
        Func::Std(Std::fmax) => float_constant(f, width, f64::NEG_INFINITY),
        Func::Mul => f.constant(width, 1),
        Func::And | Func::Std(Std::u_min) => f.constant(width, u64::MAX),
        Func::Std(Std::s_min) => f.constant(width, width.sign_bit() - 1),
        Func::Std(Std::s_max) => f.constant(width, width.sign_bit()),
        _ => f.constant(width, 0),
    };
    f.ill_typed |= f.definition(func, width, &[value, value]).is_none();
    f.push(ir::Op::Scan(scope, func, kind), width, &[value, identity, cluster])
}

fn reduce_over(f: &mut Function, scope: GroupScope, func: Func, value: Value) -> Value {
    let whole = f.constant(Width::W32, 0);
    scan(f, scope, func, Scan::Reduce, [value, whole])
}

fn shuffle(f: &mut Function, scope: GroupScope, value: Value, index: Value) -> Value {
    let index = f.resize(index, Width::W32);
    f.push(ir::Op::Shuffle(scope), f[value].width, &[value, index])
}

/// A scalar built-in variable, in 32 bits.
fn query32(f: &mut Function, builtin: BuiltIn) -> Result<Value> {
    let value = query(f, builtin, 0)?;
    Ok(f.resize(value, Width::W32))
}

/// The index of the first active work-item in the sub-group.
fn leader(f: &mut Function) -> Result<Value> {
    let lane = query32(f, BuiltIn::SubgroupLocalInvocationId)?;
    Ok(reduce_over(f, GroupScope::SubGroup, Func::Std(Std::u_min), lane))
}

impl<'a> Lowering<'a> {
    /// The execution scope of a collective operation. A work-group is first brought together, by a
    /// barrier that orders no memory.
    fn execution_scope(&mut self, scope: Id) -> Result<GroupScope> {
        match spirv::Scope::from_u32(self.constant_operand(scope)? as u32) {
            Some(spirv::Scope::Workgroup) => {
                let ordering = self.f.ordering(spirv::Scope::Workgroup, Semantics::empty());
                self.f.barrier(ordering);
                Ok(GroupScope::Group)
            }
            Some(spirv::Scope::Subgroup) => Ok(GroupScope::SubGroup),
            Some(other) => unsupported(format!("the execution scope {other:?}")),
            None => invalid("the scope is unknown"),
        }
    }

    /// Returns whether the instruction is one of this family.
    pub(super) fn group_statement(&mut self, op: Op, i: Instruction) -> Result<bool> {
        if op != Op::SubgroupBlockWriteINTEL {
            return Ok(false);
        }
        let (base, data) = (self.scalar(i.word(0)?)?, self.operand(i.word(1)?)?);
        let addresses = self.block_addresses(base, data.ty.scalars, data.ty.width()?)?;
        for (address, part) in addresses.into_iter().zip(data.parts) {
            self.f.store_aligned(address, part);
        }
        Ok(true)
    }

    pub(super) fn group(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        if is_uniform(e.op)
            && self.constant_operand(e.args.word(0)?)? == spirv::Scope::Subgroup as u64
        {
            self.f.expect_sub_group();
        }
        if let Some(func) = combiner(e.op) {
            return self.collective(func, e).map(Some);
        }
        Ok(Some(match e.op {
            Op::GroupAll | Op::GroupNonUniformAll | Op::GroupAny | Op::GroupNonUniformAny => {
                let all = matches!(e.op, Op::GroupAll | Op::GroupNonUniformAll);
                let (scope, test) =
                    (self.execution_scope(e.args.word(0)?)?, self.scalar(e.args.word(1)?)?);
                one(reduce_over(&mut self.f, scope, if all { Func::And } else { Func::Or }, test))
            }
            Op::GroupBroadcast | Op::GroupNonUniformBroadcast | Op::GroupNonUniformShuffle => {
                let [scope, value, position] = e.args.words()?;
                let (scope, position) = (self.execution_scope(scope)?, self.parts(position)?);
                let index = linear(&mut self.f, BuiltIn::WorkgroupSize, |f, dimension| {
                    Ok(match position.get(usize::from(dimension)) {
                        Some(&component) => f.resize(component, Width::W64),
                        None => f.constant(Width::W64, 0),
                    })
                })?;
                self.zip([value], |f, [value]| shuffle(f, scope, value, index))?
            }
            Op::GroupNonUniformElect => {
                let lane = query32(&mut self.f, BuiltIn::SubgroupLocalInvocationId)?;
                let first = leader(&mut self.f)?;
                one(self.f.compare(Func::Eq, lane, first))
            }
            Op::GroupNonUniformBroadcastFirst | Op::GroupNonUniformAllEqual => {
                let (value, first) = (e.args.word(1)?, leader(&mut self.f)?);
                let is_float = matches!(self.operand(value)?.ty.element().kind, Kind::Float(_));
                let parts = self.zip([value], |f, [own]| {
                    let theirs = shuffle(f, GroupScope::SubGroup, own, first);
                    match e.op {
                        Op::GroupNonUniformBroadcastFirst => theirs,
                        _ => f.compare(if is_float { Func::FEq } else { Func::Eq }, own, theirs),
                    }
                })?;
                if e.op == Op::GroupNonUniformBroadcastFirst {
                    return Ok(Some(parts));
                }
                let equal = reduce(&mut self.f, Func::And, &parts)?;
                one(reduce_over(&mut self.f, GroupScope::SubGroup, Func::And, equal))
            }
            Op::GroupNonUniformShuffleXor
            | Op::GroupNonUniformShuffleUp
            | Op::GroupNonUniformShuffleDown
            | Op::GroupNonUniformRotateKHR
            | Op::SubgroupShuffleINTEL
            | Op::SubgroupShuffleXorINTEL
            | Op::SubgroupShuffleUpINTEL
            | Op::SubgroupShuffleDownINTEL => self.relative_shuffle(e)?,
            Op::SubgroupBlockReadINTEL => {
                let (pointer, width) = (e.args.word(0)?, e.ty.width()?);
                let (op, base) = (
                    load_op(self.operand(pointer)?.ty, false, width.into()),
                    self.scalar(pointer)?,
                );
                let addresses = self.block_addresses(base, e.ty.scalars, width)?;
                addresses.into_iter().map(|address| self.f.access(op, width, &[address])).collect()
            }
            Op::GroupAsyncCopy => {
                let [scope, target, source, count, stride, event] = e.args.words()?;
                let element = self.module().pointee(self.operand(target)?.ty)?;
                let stride = self.sized(stride, Width::W64)?;
                let stride = self.f.with_constant(Func::Mul, stride, element.size);
                let (size, align) = (element.size, Align::of_bytes(element.align));
                let size = self.f.constant(Width::W64, size);
                self.async_copy([scope, target, source, count], [size, stride], align)?;
                self.parts(event)?
            }
            Op::UntypedGroupAsyncCopyKHR => {
                let [scope, target, source, size, count, stride, event] = e.args.words()?;
                let bytes = [self.sized(size, Width::W64)?, self.sized(stride, Width::W64)?];
                self.async_copy([scope, target, source, count], bytes, Align::BYTE)?;
                self.parts(event)?
            }
            _ => return self.ballot(e),
        }))
    }

    fn collective(&mut self, func: Func, e: Expression) -> Result<Values> {
        let [scope, operation, value] = e.args.words()?;
        let mut cluster = self.f.constant(Width::W32, 0);
        let kind = match GroupOperation::from_u32(operation) {
            Some(GroupOperation::Reduce) => Scan::Reduce,
            Some(GroupOperation::InclusiveScan) => Scan::Inclusive,
            Some(GroupOperation::ExclusiveScan) => Scan::Exclusive,
            Some(GroupOperation::ClusteredReduce) => {
                cluster = self.sized(e.args.word(3)?, Width::W32)?;
                Scan::Reduce
            }
            _ => return unsupported(format!("group operation {operation}")),
        };
        let (scope, is_bool) =
            (self.execution_scope(scope)?, matches!(e.ty.element().kind, Kind::Bool));
        self.zip([value], |f, [value]| {
            let result = scan(f, scope, func, kind, [value, cluster]);
            if is_bool { f.with_constant(Func::And, result, 1) } else { result }
        })
    }

    /// The shuffles that name their source by a distance or a mask, and Intel's.
    fn relative_shuffle(&mut self, e: Expression) -> Result<Values> {
        let intel = matches!(e.op, Op::SubgroupShuffleINTEL | Op::SubgroupShuffleXorINTEL);
        let amount = self.sized(e.args.word(if intel { 1 } else { 2 })?, Width::W32)?;
        let lane = query32(&mut self.f, BuiltIn::SubgroupLocalInvocationId)?;
        let size = query32(&mut self.f, BuiltIn::SubgroupMaxSize)?;
        let mut index = match e.op {
            Op::SubgroupShuffleINTEL => amount,
            Op::SubgroupShuffleXorINTEL | Op::GroupNonUniformShuffleXor => {
                self.f.apply(Func::Xor, [lane, amount])
            }
            Op::SubgroupShuffleUpINTEL | Op::GroupNonUniformShuffleUp => {
                self.f.apply(Func::Sub, [lane, amount])
            }
            _ => self.f.apply(Func::Add, [lane, amount]),
        };
        if let (Op::GroupNonUniformRotateKHR, Ok(cluster)) = (e.op, e.args.word(3)) {
            let cluster = self.sized(cluster, Width::W32)?;
            let within = self.f.with_constant(Func::Sub, cluster, 1);
            index = bit_select(&mut self.f, lane, index, within);
        }
        // A shuffle takes its index modulo the size, so it also reads the neighbouring data.
        let [current, neighbour] = match e.op {
            Op::SubgroupShuffleDownINTEL => [0, 1],
            Op::SubgroupShuffleUpINTEL => [1, 0],
            _ => [usize::from(!intel); 2],
        };
        let inside = self.f.compare(Func::ULt, index, size);
        self.zip([e.args.word(current)?, e.args.word(neighbour)?], |f, [current, neighbour]| {
            let near = shuffle(f, GroupScope::SubGroup, current, index);
            if current == neighbour {
                return near;
            }
            let far = shuffle(f, GroupScope::SubGroup, neighbour, index);
            f.select(inside, near, far)
        })
    }

    /// A sub-group has at most 32 work-items, so only the first word of a ballot counts.
    fn ballot(&mut self, e: Expression) -> Result<Option<Values>> {
        let operand = match e.op {
            Op::GroupNonUniformBallotBitCount => 2,
            Op::GroupNonUniformBallot
            | Op::GroupNonUniformInverseBallot
            | Op::GroupNonUniformBallotBitExtract
            | Op::GroupNonUniformBallotFindLSB
            | Op::GroupNonUniformBallotFindMSB => 1,
            _ => return Ok(None),
        };
        let Some(&first) = self.parts(e.args.word(operand)?)?.first() else {
            return invalid("the ballot is empty");
        };
        let lane = query32(&mut self.f, BuiltIn::SubgroupLocalInvocationId)?;
        let index = match e.op {
            Op::GroupNonUniformBallotBitExtract => self.sized(e.args.word(2)?, Width::W32)?,
            _ => lane,
        };
        let f = &mut self.f;
        let word = f.resize(first, Width::W32);
        let counted = match (operand, GroupOperation::from_u32(e.args.word(1)?)) {
            (2, Some(GroupOperation::InclusiveScan)) => query(f, BuiltIn::SubgroupLeMask, 0)?,
            (2, Some(GroupOperation::ExclusiveScan)) => query(f, BuiltIn::SubgroupLtMask, 0)?,
            _ => {
                let end = bit(f, BuiltIn::SubgroupSize)?;
                f.with_constant(Func::Sub, end, 1)
            }
        };
        let counted = f.resize(counted, Width::W32);
        let bits = f.apply(Func::And, [word, counted]);
        let result = match e.op {
            Op::GroupNonUniformBallot => {
                let own = f.apply(Func::Shl, [word, lane]);
                let zero = f.constant(Width::W32, 0);
                return Ok(Some(
                    [reduce_over(f, GroupScope::SubGroup, Func::Or, own), zero, zero, zero].into(),
                ));
            }
            Op::GroupNonUniformBallotBitCount => f.apply(Func::Std(Std::popcount), [bits]),
            Op::GroupNonUniformBallotFindLSB => f.apply(Func::Std(Std::ctz), [bits]),
            Op::GroupNonUniformBallotFindMSB => {
                let zeros = f.apply(Func::Std(Std::clz), [bits]);
                f.with_constant(Func::Xor, zeros, 31)
            }
            _ => {
                let shifted = f.apply(Func::LShr, [word, index]);
                f.with_constant(Func::And, shifted, 1)
            }
        };
        Ok(Some(one(f.resize(result, e.ty.width()?))))
    }

    /// Component `i` of a block access lies `i` sub-groups after the work-item's own element.
    fn block_addresses(&mut self, base: Value, count: u64, width: Width) -> Result<Values> {
        let f = &mut self.f;
        let ordering = f.ordering(spirv::Scope::Subgroup, Semantics::empty());
        f.push(ir::Op::SubGroupBarrier, Width::W8, &ordering);
        let lane = query(f, BuiltIn::SubgroupLocalInvocationId, 0)?;
        let size = query(f, BuiltIn::SubgroupMaxSize, 0)?;
        let address = |component| {
            let row = f.index(base, size, component * width.bytes());
            f.index(row, lane, width.bytes())
        };
        Ok((0..count).map(address).collect())
    }

    /// Each work-item copies its share at once, so waiting for the event is a barrier. The size of
    /// an element and the stride are in bytes.
    fn async_copy(
        &mut self,
        [scope, target, source, count]: [Id; 4],
        [size, stride]: [Value; 2],
        align: Align,
    ) -> Result<()> {
        let pointer = self.operand(target)?.ty;
        let (first, step) = if self.constant_operand(scope)? == spirv::Scope::Subgroup as u64 {
            let first = query(&mut self.f, BuiltIn::SubgroupLocalInvocationId, 0)?;
            (first, query(&mut self.f, BuiltIn::SubgroupSize, 0)?)
        } else {
            (query(&mut self.f, BuiltIn::LocalInvocationIndex, 0)?, group_items(&mut self.f))
        };
        let (target, source) = (self.scalar(target)?, self.scalar(source)?);
        let count = self.sized(count, Width::W64)?;

        let to_local = matches!(
            pointer.kind,
            Kind::Pointer { class: Some(spirv::StorageClass::Workgroup), .. }
        );
        self.f.count_up([first, count], |f, index| {
            // The stride applies to the side that is in global memory.
            let [dense, strided] = [size, stride].map(|step| f.apply(Func::Mul, [index, step]));
            let (to, from) = if to_local { (dense, strided) } else { (strided, dense) };
            let (to, from) = (f.apply(Func::Add, [target, to]), f.apply(Func::Add, [source, from]));
            copy_sized(f, [to, from, size], [align; 2]);
            f.apply(Func::Add, [index, step])
        });
        Ok(())
    }
}
