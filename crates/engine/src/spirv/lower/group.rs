//! Barriers, and what the work-items of a group or sub-group do together. Everything here comes
//! down to two operations of the IR, a shuffle and a scan.

use spirv::{BuiltIn, GroupOperation, Op};

use super::arithmetic::{float_constant, reduce};
use super::builtins::{bit, group_items, linear, query};
use super::memory::{copy, load_op};
use super::{Expression, Lowering, one};
use crate::ir::{self, End, Function, Scan, Scope, Value, Values};
use crate::ops::{Func, Std, Width};
use crate::spirv::error::{Result, invalid, unsupported};
use crate::spirv::types::Kind;
use crate::spirv::words::{Id, Instruction};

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

/// Whether an instruction is a reduction or a scan.
pub fn is_collective(op: Op) -> bool {
    combiner(op).is_some()
}

fn scan(
    f: &mut Function,
    scope: Scope,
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
    f.ill_typed |= f.routine(func, width, &[value, value]).is_none();
    f.push(ir::Op::Scan(scope, func, kind), width, &[value, identity, cluster])
}

fn total(f: &mut Function, scope: Scope, func: Func, value: Value) -> Value {
    let whole = f.constant(Width::W32, 0);
    scan(f, scope, func, Scan::Reduce, [value, whole])
}

fn shuffle(f: &mut Function, scope: Scope, value: Value, index: Value) -> Value {
    let index = f.resize(index, Width::W32);
    f.push(ir::Op::Shuffle(scope), f[value].width, &[value, index])
}

fn narrow_query(f: &mut Function, builtin: BuiltIn) -> Result<Value> {
    let value = query(f, builtin, 0)?;
    Ok(f.resize(value, Width::W32))
}

/// The index of the first active work-item in the sub-group.
fn leader(f: &mut Function) -> Result<Value> {
    let lane = narrow_query(f, BuiltIn::SubgroupLocalInvocationId)?;
    Ok(total(f, Scope::SubGroup, Func::Std(Std::u_min), lane))
}

impl<'a> Lowering<'a> {
    /// Waits for all the work-items in a scope.
    fn gather(&mut self, scope: Id) -> Result<Scope> {
        match spirv::Scope::from_u32(self.known(scope)? as u32) {
            Some(spirv::Scope::Workgroup) => {
                self.f.barrier();
                Ok(Scope::Group)
            }
            Some(spirv::Scope::Subgroup) => Ok(Scope::SubGroup),
            Some(other) => unsupported(format!("the execution scope {other:?}")),
            None => invalid("the scope is unknown"),
        }
    }

    fn fence(&mut self, scope: Id) -> Result<()> {
        // A work-group never leaves its thread.
        let scope = self.scalar(scope)?;
        if self.f.as_constant(scope).is_none_or(|scope| scope < spirv::Scope::Workgroup as u64) {
            self.f.push(ir::Op::Fence, Width::W8, &[]);
        }
        Ok(())
    }

    /// Returns whether the instruction is one of this family.
    pub(super) fn group_statement(&mut self, op: Op, i: Instruction) -> Result<bool> {
        match op {
            Op::MemoryBarrier => self.fence(i.word(0)?)?,
            Op::ControlBarrier | Op::ControlBarrierWaitINTEL | Op::GroupWaitEvents => {
                if op != Op::GroupWaitEvents {
                    self.fence(i.word(1)?)?;
                }
                self.control_barrier(i.word(0)?)?;
            }
            Op::SubgroupBlockWriteINTEL => {
                let (base, data) = (self.scalar(i.word(0)?)?, self.operand(i.word(1)?)?);
                let addresses = self.block_addresses(base, data.ty.scalars, data.ty.width()?)?;
                addresses.into_iter().zip(data.parts).for_each(|(at, part)| self.f.store(at, part));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Unoptimised code passes the scope in a variable, so the choice is left to folding.
    fn control_barrier(&mut self, scope: Id) -> Result<()> {
        let (scope, after) = (self.scalar(scope)?, self.f.block());
        let f = &mut self.f;
        let (narrow, whole) = (f.block(), spirv::Scope::Workgroup as u64);
        let is_wide = f.compare_constant(Func::ULe, scope, whole);
        let is_narrow = f.not(is_wide);
        f.branch_if(is_narrow, narrow.into());
        f.barrier();
        f.end(End::Jump(after.into()));
        f.current = narrow;
        f.push(ir::Op::Converge, Width::W8, &[]);
        f.end(End::Jump(after.into()));
        f.current = after;
        Ok(())
    }

    pub(super) fn group(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        if let Some(func) = combiner(e.op) {
            return self.collective(func, e).map(Some);
        }
        Ok(Some(match e.op {
            Op::GroupAll | Op::GroupNonUniformAll | Op::GroupAny | Op::GroupNonUniformAny => {
                let all = matches!(e.op, Op::GroupAll | Op::GroupNonUniformAll);
                let (scope, test) = (self.gather(e.args.word(0)?)?, self.scalar(e.args.word(1)?)?);
                one(total(&mut self.f, scope, if all { Func::And } else { Func::Or }, test))
            }
            Op::GroupBroadcast | Op::GroupNonUniformBroadcast | Op::GroupNonUniformShuffle => {
                let [scope, value, position] = e.args.words()?;
                let (scope, position) = (self.gather(scope)?, self.parts(position)?);
                let index = linear(&mut self.f, BuiltIn::WorkgroupSize, |f, dimension| {
                    Ok(match position.get(usize::from(dimension)) {
                        Some(&component) => f.resize(component, Width::W64),
                        None => f.constant(Width::W64, 0),
                    })
                })?;
                self.zip([value], |f, [value]| shuffle(f, scope, value, index))?
            }
            Op::GroupNonUniformElect => {
                let lane = narrow_query(&mut self.f, BuiltIn::SubgroupLocalInvocationId)?;
                let first = leader(&mut self.f)?;
                one(self.f.compare(Func::Eq, lane, first))
            }
            Op::GroupNonUniformBroadcastFirst | Op::GroupNonUniformAllEqual => {
                let (value, first) = (e.args.word(1)?, leader(&mut self.f)?);
                let is_float = matches!(self.operand(value)?.ty.element().kind, Kind::Float(_));
                let parts = self.zip([value], |f, [own]| {
                    let theirs = shuffle(f, Scope::SubGroup, own, first);
                    match e.op {
                        Op::GroupNonUniformBroadcastFirst => theirs,
                        _ => f.compare(if is_float { Func::FEq } else { Func::Eq }, own, theirs),
                    }
                })?;
                if e.op == Op::GroupNonUniformBroadcastFirst {
                    return Ok(Some(parts));
                }
                let equal = reduce(&mut self.f, Func::And, &parts)?;
                one(total(&mut self.f, Scope::SubGroup, Func::And, equal))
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
                let (op, base) = (load_op(self.operand(pointer)?.ty, false), self.scalar(pointer)?);
                let addresses = self.block_addresses(base, e.ty.scalars, width)?;
                addresses.into_iter().map(|address| self.f.access(op, width, &[address])).collect()
            }
            Op::GroupAsyncCopy => {
                self.async_copy(e.args)?;
                self.parts(e.args.word(5)?)?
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
        let (scope, is_bool) = (self.gather(scope)?, matches!(e.ty.element().kind, Kind::Bool));
        self.zip([value], |f, [value]| {
            let result = scan(f, scope, func, kind, [value, cluster]);
            if is_bool { f.with_constant(Func::And, result, 1) } else { result }
        })
    }

    fn relative_shuffle(&mut self, e: Expression) -> Result<Values> {
        let intel = matches!(e.op, Op::SubgroupShuffleINTEL | Op::SubgroupShuffleXorINTEL);
        let amount = self.sized(e.args.word(if intel { 1 } else { 2 })?, Width::W32)?;
        let lane = narrow_query(&mut self.f, BuiltIn::SubgroupLocalInvocationId)?;
        let size = narrow_query(&mut self.f, BuiltIn::SubgroupMaxSize)?;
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
            index = super::arithmetic::bit_select(&mut self.f, lane, index, within);
        }
        // A shuffle takes its index modulo the size, so it also reads the neighbouring data.
        let [current, neighbour] = match e.op {
            Op::SubgroupShuffleDownINTEL => [0, 1],
            Op::SubgroupShuffleUpINTEL => [1, 0],
            _ => [usize::from(!intel); 2],
        };
        let inside = self.f.compare(Func::ULt, index, size);
        self.zip([e.args.word(current)?, e.args.word(neighbour)?], |f, [current, neighbour]| {
            let near = shuffle(f, Scope::SubGroup, current, index);
            if current == neighbour {
                return near;
            }
            let far = shuffle(f, Scope::SubGroup, neighbour, index);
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
        let lane = narrow_query(&mut self.f, BuiltIn::SubgroupLocalInvocationId)?;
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
                    [total(f, Scope::SubGroup, Func::Or, own), zero, zero, zero].into(),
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
        f.push(ir::Op::Converge, Width::W8, &[]);
        let lane = query(f, BuiltIn::SubgroupLocalInvocationId, 0)?;
        let size = query(f, BuiltIn::SubgroupMaxSize, 0)?;
        let address = |component| {
            let row = f.index(base, size, component * width.bytes());
            f.index(row, lane, width.bytes())
        };
        Ok((0..count).map(address).collect())
    }

    /// Each work-item copies its share at once, so waiting for the event is a barrier.
    fn async_copy(&mut self, args: Instruction) -> Result<()> {
        let [scope, target, source, count, stride] = args.words()?;
        let pointer = self.operand(target)?.ty;
        let size = self.module().pointee(pointer)?.size;
        let (first, step) = if self.known(scope)? == spirv::Scope::Subgroup as u64 {
            let first = query(&mut self.f, BuiltIn::SubgroupLocalInvocationId, 0)?;
            (first, query(&mut self.f, BuiltIn::SubgroupSize, 0)?)
        } else {
            (query(&mut self.f, BuiltIn::LocalInvocationIndex, 0)?, group_items(&mut self.f))
        };
        let (target, source) = (self.scalar(target)?, self.scalar(source)?);
        let (count, stride) = (self.sized(count, Width::W64)?, self.sized(stride, Width::W64)?);

        let to_local = matches!(
            pointer.kind,
            Kind::Pointer { class: Some(spirv::StorageClass::Workgroup), .. }
        );
        self.f.count_up([first, count], |f, index| {
            // The stride applies to the side that is in global memory.
            let strided = f.apply(Func::Mul, [index, stride]);
            let (to, from) = if to_local { (index, strided) } else { (strided, index) };
            let (to, from) = (f.index(target, to, size), f.index(source, from, size));
            copy(f, to, from, size);
            f.apply(Func::Add, [index, step])
        });
        Ok(())
    }
}
