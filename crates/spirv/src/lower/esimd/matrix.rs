//! DPAS and the 2D block messages, on the IR's matrix product and block access. Those take their
//! operands in private buffers, which all calls of a kernel share.

use spirv::BuiltIn;
use zemock_ir::matrix::{BlockAccess, Precision, Product, REGISTER_BYTES, Region};
use zemock_ir::ops::{Func, Width};
use zemock_ir::vector::VectorKind;
use zemock_ir::{Access, Align, GroupScope, Op, Value, Values};

use super::Call;
use super::vector::{Vector, shape};
use crate::error::{Result, invalid, unsupported};
use crate::lower::work_item::query;
use crate::lower::{Lowering, Operand};
use crate::matrix_units::lacks;
use crate::types::{Kind, Type};

/// The width of the matrix units on the cards whose threads are fused in pairs.
const FUSED_WIDTH: u32 = 8;
/// What each thread of such a pair gives of A: four rows of 32 bytes.
const MAX_HALF_BYTES: u64 = 128;

fn precision(number: u64) -> Result<Precision> {
    use Precision::*;
    Ok(match number {
        3..=10 => [U2, S2, U4, S4, U8, S8, BFloat, Half][number as usize - 3],
        12 => Tf32,
        _ => return unsupported(format!("the DPAS precision {number}")),
    })
}

/// What sums of this type hold. Those of bfloat16 come as integers.
fn sum_precision(ty: &Type, factor: Precision) -> Result<Precision> {
    Ok(match (&ty.element().kind, ty.width()?) {
        (Kind::Float(Width::W32), _) => Precision::Float,
        (_, Width::W32) => Precision::I32,
        (_, Width::W16) if factor == Precision::BFloat => Precision::BFloat,
        (_, Width::W16) => Precision::Half,
        _ => return invalid("the sums of a DPAS have a wrong type"),
    })
}

/// Puts the blocks of an access where DPC++'s header looks for them, if the size of their vector
/// shows that it was declared there. A card rounds a block up to whole registers, but the header
/// rounds a register up to whole blocks. The two agree for sizes that are powers of two.
fn spaced_as_declared(block: BlockAccess, vector_bytes: u64) -> BlockAccess {
    let packed = BlockAccess { padding: 1, ..block };
    let distance = usize::from(REGISTER_BYTES).next_multiple_of(packed.block_bytes());
    let declared = match u8::try_from(distance) {
        Ok(padding) => BlockAccess { padding, ..block },
        // So large a block is its own distance.
        Err(_) => packed,
    };
    if declared.image_bytes() as u64 == vector_bytes { declared } else { block }
}

fn narrow(number: u64) -> Result<u8> {
    number.try_into().or_else(|_| invalid(format!("a matrix has a side of {number}")))
}

impl<'a> Lowering<'a> {
    pub(super) fn simd_matrix(&mut self, call: Call<'_, 'a>) -> Result<Option<Values>> {
        let words: Vec<_> = call.name.split('.').collect();
        Ok(Some(match words[..] {
            ["dpas2"] => {
                let [c, b, a, settings @ ..] = call.take::<7>()?;
                let [of_b, of_a, depth, rows] = settings.each_ref().map(|it| self.immediate(it));
                let factors = [self.pack(a)?, self.pack(b)?];
                self.dpas(call.ty, Some(c), factors, [of_b?, of_a?, depth?, rows?])?
            }
            [name @ ("dpas" | "dpasw"), ref form @ ..] if matches!(form, [] | ["nosrc0"]) => {
                let c = call.arguments.first().filter(|_| form.is_empty());
                let [b, a, settings] = call.skip(c.iter().len()).take()?;
                let settings = (self.immediate(settings)? as u32).to_le_bytes();
                let (a, b) = (self.pack(a)?, self.pack(b)?);
                let a = if name == "dpasw" { self.joined_with_partner(a)? } else { a };
                self.dpas(call.ty, c, [a, b], settings.map(u64::from))?
            }
            ["lsc", "prefetch2d", "stateless"] => Values::new(),
            ["lsc", direction @ ("load2d" | "store2d"), "stateless"] => {
                let [is_wanted, _, _, size, order, count, width, height, transform] =
                    call.take()?;
                let Some(element) = Width::of_bytes(1 << self.immediate(size)?.min(5) >> 1) else {
                    return call.malformed();
                };
                let access = if direction == "load2d" { Access::Read } else { Access::Write };
                let block = BlockAccess {
                    transpose: self.immediate(order)? == 2,
                    transform: self.immediate(transform)? != 0,
                    ..self.block_shape(access, element, [count, width, height])?
                };
                let [base, width, height, pitch, x, y] =
                    call.skip(9).take::<6>()?.each_ref().map(|it| self.only(it));
                let region = Region {
                    base: base?,
                    width: width?,
                    height: height?,
                    pitch: pitch?,
                    x: x?,
                    y: y?,
                };
                self.block_2d(call.ty, is_wanted, block, region, call.arguments.get(15))?
            }
            ["lsc", direction @ ("load" | "store"), "2d", "ugm", "desc", ref layout @ ..] => {
                let [is_wanted, _, count, width, height, descriptor, right, down, data] =
                    call.take()?;
                let access = if direction == "load" { Access::Read } else { Access::Write };
                let block = BlockAccess {
                    transpose: layout == ["transpose"],
                    transform: layout == ["vnni"],
                    ..self.block_shape(access, data.ty.width()?, [count, width, height])?
                };
                let [low, high, width, height, pitch, x, y, ..] =
                    self.unpack(descriptor.clone())?.parts[..]
                else {
                    return call.malformed();
                };
                let (right, down) = (self.immediate(right)?, self.immediate(down)?);
                let (base, x, y) =
                    (self.f.concat(low, high), self.f.offset(x, right), self.f.offset(y, down));
                self.block_2d(
                    call.ty,
                    is_wanted,
                    block,
                    Region { base, width, height, pitch, x, y },
                    Some(data),
                )?
            }
            _ => return Ok(None),
        }))
    }

    /// A buffer of at least `size` bytes for one of an instruction's operands, with its contents.
    pub(super) fn buffer(&mut self, operand: usize, size: u64, contents: Option<Vector>) -> Value {
        let size = size.max(contents.map_or(0, Vector::bytes)).next_power_of_two();
        let known = self.simd.buffers.get(&(operand, size)).copied();
        let buffer = known.unwrap_or_else(|| self.in_entry(|this| this.f.private(size)));
        self.simd.buffers.insert((operand, size), buffer);
        if let Some(vector) = contents {
            self.store_vector_at(buffer, vector, Align::BYTE);
        }
        buffer
    }

    /// The matrix A of a `dpasw`, of which an even thread has the first half, and the next thread
    /// the second. The two come here together, as on a card, so they need no barrier.
    fn joined_with_partner(&mut self, half: Vector) -> Result<Vector> {
        if self.matrix.require_units()?.width != FUSED_WIDTH {
            return lacks("dpasw, which needs threads that are fused in pairs");
        }
        let half = half.cast(Width::W32)?;
        if half.bytes() > MAX_HALF_BYTES {
            return invalid("the matrix A of a dpasw is too large");
        }
        // Under `invoke_simd`, a thread is a whole sub-group.
        let [own, thread_size] = [BuiltIn::LocalInvocationIndex, BuiltIn::SubgroupMaxSize]
            .map(|it| query(&mut self.f, it, 0).map(|it| self.f.resize(it, Width::W32)));
        let (own, thread_size) = (own?, thread_size?);
        let odd = self.f.apply(Func::Or, [own, thread_size]);
        let even = self.f.apply(Func::Xor, [odd, thread_size]);
        let (words, mut whole) = (self.elements(half), self.zeros((Width::W32, 2 * half.count)));
        let sources = [even, odd].into_iter().flat_map(|at| words.iter().map(move |&it| [it, at]));
        for (source, position) in sources.zip(0u32..) {
            let word = self.f.push(Op::Shuffle(GroupScope::Group), Width::W32, &source);
            let index = self.index(position);
            whole = self.insert(whole, word, index);
        }
        Ok(whole)
    }

    /// The settings are the precisions of B and of A, the systolic depth, and the rows.
    fn dpas(
        &mut self,
        ty: &Type,
        c: Option<&Operand>,
        [a, b]: [Vector; 2],
        settings: [u64; 4],
    ) -> Result<Values> {
        let [of_b, of_a, depth, rows] = settings;
        let (of_a, of_b) = (precision(of_a)?, precision(of_b)?);
        let per_step = of_a.per_word().min(of_b.per_word()).min(8) as u64;
        let sides = [
            narrow(rows)?,
            narrow(ty.scalars / rows.max(1))?,
            narrow(depth.saturating_mul(per_step))?,
        ];
        let product = Product {
            c: c.map(|c| sum_precision(c.ty, of_a)).transpose()?,
            d: sum_precision(ty, of_a)?,
            ..Product::new(sides, of_a, of_b)
        };
        self.matrix.require_units()?;
        product.validate().or_else(invalid)?;
        let c = c.map(|c| self.pack(c)).transpose()?;
        let sums = self.buffer(0, ty.size, c);
        let (a, b) = (self.buffer(1, 0, Some(a)), self.buffer(2, 0, Some(b)));
        self.f.matrix_product(product, sums, a, b);
        let result = self.emit(VectorKind::Load(Align::BYTE), shape(ty)?, &[sums]);
        self.finish(ty, result)
    }

    fn block_shape(
        &self,
        access: Access,
        element: Width,
        sizes: [&Operand; 3],
    ) -> Result<BlockAccess> {
        let [count, width, height] = sizes.map(|it| self.immediate(it).and_then(narrow));
        let plain = BlockAccess::new(access, element, [width?, height?]);
        Ok(BlockAccess { count: count?, padding: REGISTER_BYTES, ..plain })
    }

    /// The region's width, height and pitch come less one. `data` is what a store writes, or what
    /// a load gives if it is not wanted.
    fn block_2d(
        &mut self,
        ty: &Type,
        is_wanted: &Operand<'a>,
        block: BlockAccess,
        region: Region<Value>,
        data: Option<&Operand>,
    ) -> Result<Values> {
        self.matrix.require_block_io()?;
        block.validate().or_else(invalid)?;
        let [width, height, pitch] =
            [region.width, region.height, region.pitch].map(|it| self.f.offset(it, 1));
        let region = Region { width, height, pitch, ..region };
        let Some(&is_wanted) = self.unpack(is_wanted.clone())?.parts.first() else {
            return invalid("a 2D block message has no predicate");
        };
        let data = match data {
            Some(data) => self.pack(data)?,
            None => self.zeros(shape(ty)?),
        };
        let block = spaced_as_declared(block, data.bytes());
        let size = data.bytes().max(block.image_bytes() as u64);
        let is_store = block.access == Access::Write;
        let value = self.when(is_wanted, data.value, |this| {
            let buffer = this.buffer(0, size, is_store.then_some(data));
            this.f.block_access(block, region, buffer);
            Ok(this
                .emit(VectorKind::Load(Align::BYTE), (data.element, data.count), &[buffer])
                .value)
        })?;
        if is_store { Ok(Values::new()) } else { self.finish(ty, Vector { value, ..data }) }
    }
}
