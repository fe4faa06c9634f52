//! The hook of operations on long vectors, whose slots have shadow bytes as private memory does.

use std::ops::Range;

use zemock_ir::ops::{Bits, Width};
use zemock_ir::vector::{Type, VectorKind, VectorOp};
use zemock_ir::{Access, by_width};
use zemock_shadow::undefined::{DEFINED, Operand, Undefined, is_all_defined, propagate};

use super::Sanitizer;
use crate::Usage;
use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::handlers::vector::{Place, decode};
use crate::lanes::Lanes;
use crate::machine::checks::{Source, Taint};

/// One work-item's vector.
#[derive(Clone, Copy)]
struct Vector {
    data: *mut u8,
    /// Where its shadow starts.
    offset: usize,
    element: Width,
    count: usize,
}

impl Vector {
    fn bytes(self, elements: Range<usize>) -> Range<usize> {
        let size = self.element.bytes() as usize;
        self.offset + elements.start * size..self.offset + elements.end * size
    }

    /// # Safety
    /// The index is below the count.
    unsafe fn value(self, index: usize) -> u64 {
        // SAFETY: the slot has room for its type.
        by_width!(self.element, T => unsafe { self.data.cast::<T>().add(index).read().bits() })
    }
}

impl Sanitizer<'_, '_> {
    /// The result and the operands of an operation in one lane. Those that are no vectors are empty.
    fn vectors(&self, op: VectorOp, places: [Place; 4], lane: usize) -> [Vector; 4] {
        let operands = op.operands();
        std::array::from_fn(|position| {
            let ty =
                position.checked_sub(1).map_or(op.result(), |index| operands.get(index).copied());
            let (element, count) = if let Some(Type::Vector(element, count)) = ty {
                (element, count)
            } else {
                (Width::W8, 0)
            };
            let data = places[position].at::<u8>(lane);
            Vector {
                data,
                offset: data.addr() - self.machine.context.local.addr(),
                element,
                count: count.into(),
            }
        })
    }

    fn shadow_of(&self, vector: Vector) -> &[u8] {
        &self.batch.shadow[vector.bytes(0..vector.count)]
    }

    /// Outside a vector an element is zero, and so defined.
    fn undefined_in(&self, vector: Vector, index: usize) -> Undefined {
        let shadow =
            (index < vector.count).then(|| &self.batch.shadow[vector.bytes(index..index + 1)]);
        shadow.map_or(Undefined::NONE, Undefined::from_shadow)
    }

    fn set_shadow(&mut self, vector: Vector, shadow: &[u8], source: Option<Source>) {
        self.batch.vector_source = source.or(self.batch.vector_source);
        if self.batch.vector_source.is_some() {
            self.batch.shadow[vector.bytes(0..vector.count)].copy_from_slice(shadow);
        }
    }

    pub unsafe fn vector(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let ((op, places), args) = (decode(inst, self.machine), inst.operands.args);
        let has_tainted_scalar = self.batch.registers.among(&args, lanes).is_some();
        let divides = op.function().is_some_and(|(func, _)| func.divides_integers());
        self.batch.registers.clear(inst.operands.result, lanes, false);
        if op.access().is_some() {
            self.check_address(inst.site, &args, lanes);
        } else if !has_tainted_scalar && self.batch.vector_source.is_none() && !divides {
            return Ok(());
        }
        let mut shadow = Vec::new();
        for lane in lanes.iter() {
            let vectors @ [result, _, divisors, _] = self.vectors(op, places, lane);
            shadow.clear();
            // SAFETY: see `Handler`.
            unsafe {
                if divides && (0..divisors.count).any(|index| divisors.value(index) == 0) {
                    self.report_division(inst.site, lane);
                }
                match op.kind {
                    VectorKind::Load(_) | VectorKind::Store(_) => {
                        self.move_block(inst, lane, vectors, &mut shadow)
                    }
                    VectorKind::Gather | VectorKind::Scatter => {
                        self.move_elements(inst, lane, vectors, &mut shadow)
                    }
                    _ if has_tainted_scalar
                        || !vectors[1..].iter().all(|&it| is_all_defined(self.shadow_of(it))) =>
                    {
                        self.compute_vector(inst, op, lane, vectors, &mut shadow);
                    }
                    _ => self.batch.shadow[result.bytes(0..result.count)].fill(DEFINED),
                }
            }
        }
        Ok(())
    }

    unsafe fn move_block(
        &mut self,
        inst: &Instruction,
        lane: usize,
        [result, _, stored, _]: [Vector; 4],
        shadow: &mut Vec<u8>,
    ) {
        // SAFETY: see `Handler`.
        let address = unsafe { self.value(inst.operands.args[0], Width::W64, lane) };
        let who = [inst.site, lane];
        self.check_alignment(inst.site, lane, address);
        if self.access_of(inst.site) == Access::Read {
            shadow.resize(result.bytes(0..result.count).len(), DEFINED);
            let source = self.read(who, address, result.element.bytes() as usize, shadow);
            self.set_shadow(result, shadow, source);
        } else {
            shadow.extend(self.shadow_of(stored));
            let element = stored.element.bytes() as usize;
            // SAFETY: the slot has the vector, and no address leads into a slot.
            unsafe {
                self.write(who, address, element, (stored.data, shadow, self.batch.vector_source))
            };
        }
    }

    unsafe fn move_elements(
        &mut self,
        inst: &Instruction,
        lane: usize,
        vectors: [Vector; 4],
        shadow: &mut Vec<u8>,
    ) {
        let [result, addresses, mask, given] = vectors;
        let (who, size, mut source) = ([inst.site, lane], given.element.bytes() as usize, None);
        let (earlier, is_read) =
            (self.batch.vector_source, self.access_of(inst.site) == Access::Read);
        shadow.extend(self.shadow_of(given));
        for (index, element) in shadow.chunks_mut(size).enumerate() {
            // SAFETY: each of the vectors has as many elements.
            let (is_active, address) = unsafe { (mask.value(index) != 0, addresses.value(index)) };
            if let Some(earlier) = earlier
                && (self.undefined_in(mask, index).bits != 0
                    || is_active && self.undefined_in(addresses, index).bits != 0)
            {
                self.report_use(inst.site, lane, earlier, Usage::Address);
            }
            if is_active && is_read {
                source = source.or(self.read(who, address, size, element));
            } else if is_active {
                // SAFETY: as in `move_block`.
                unsafe {
                    self.write(who, address, size, (given.data.add(index * size), element, earlier))
                };
            }
        }
        if is_read {
            self.set_shadow(result, shadow, source);
        }
    }

    /// An operation that stays within the work-item meets undefined bits.
    unsafe fn compute_vector(
        &mut self,
        inst: &Instruction,
        op: VectorOp,
        lane: usize,
        vectors: [Vector; 4],
        shadow: &mut Vec<u8>,
    ) {
        let ([result, first, second, third], args) = (vectors, inst.operands.args);
        let scalars = args.map(|arg| self.batch.registers.get(arg, lane));
        let source = scalars
            .iter()
            .find(|it| !it.is_clean())
            .map(|it| it.source)
            .or(self.batch.vector_source);
        // SAFETY: see `Handler`. Each index is below the count of its vector.
        let index =
            |position: usize| unsafe { self.value(args[position], Width::W32, lane) } as usize;
        let operand = |vector: Vector, at: usize| match vector.count {
            0 => Operand::NONE,
            _ => Operand {
                // SAFETY: as above.
                value: unsafe { vector.value(at) },
                undefined: self.undefined_in(vector, at),
                width: vector.element,
            },
        };
        let all = |of: &dyn Fn(usize) -> Undefined| Vec::from_iter((0..result.count).map(of));
        let kept = || all(&|at| self.undefined_in(first, at));
        let in_region = |region: zemock_ir::vector::Region, start: usize, at: usize| {
            start.wrapping_add_signed(region.distance(at as u16) as isize)
        };
        let elements = match op.kind {
            VectorKind::Splat => all(&|_| scalars[0].undefined),
            VectorKind::Map(func, _) => all(&|at| {
                propagate(
                    func,
                    inst.scalar,
                    op.element,
                    [first, second, third].map(|it| operand(it, at)),
                )
            }),
            VectorKind::Reduce(func) => {
                let total =
                    (0..first.count).map(|at| operand(first, at)).reduce(|total, next| Operand {
                        value: (inst.scalar)(total.value, next.value, 0),
                        undefined: propagate(
                            func,
                            inst.scalar,
                            op.element,
                            [total, next, Operand::NONE],
                        ),
                        ..total
                    });
                Vec::from_iter(total.map(|it| it.undefined))
            }
            VectorKind::Extract => vec![self.undefined_in(first, index(1))],
            VectorKind::Read(region) => {
                all(&|at| self.undefined_in(first, in_region(region, index(1), at)))
            }
            VectorKind::Permute { .. } => {
                // SAFETY: as above.
                all(&|at| self.undefined_in(first, unsafe { second.value(at) } as usize))
            }
            VectorKind::Insert => {
                let mut elements = kept();
                elements.get_mut(index(2)).into_iter().for_each(|it| *it = scalars[1].undefined);
                elements
            }
            VectorKind::Write(region) => {
                let mut elements = kept();
                for at in 0..second.count {
                    let element = elements.get_mut(in_region(region, index(2), at));
                    element.into_iter().for_each(|it| *it = self.undefined_in(second, at));
                }
                elements
            }
            _ => kept(),
        };
        if let (Some(Type::Scalar(_)), &[undefined]) = (op.result(), &elements[..]) {
            let taint = Taint { undefined, source: source.unwrap_or_default() };
            return self.batch.registers.set(inst.operands.result, lane, false, taint);
        }
        elements
            .iter()
            .for_each(|it| shadow.extend(&it.to_shadow()[..result.element.bytes() as usize]));
        self.set_shadow(result, shadow, source);
    }
}
