//! Regions: the parts of a vector that `select`, `replicate` and `iselect` name.
//!
//! A region has a row stride, a width and a stride, in elements, and starts at an offset in bytes.
//! In an indirect region, each row has an offset of its own.

use zemock_ir::ops::{Func, Width};
use zemock_ir::vector::{Region, VectorKind};
use zemock_ir::{Align, Function, Value, Values};

use super::Call;
use super::vector::{Vector, shape};
use crate::error::{Result, invalid};
use crate::lower::{Lowering, Operand, one};

/// An offset in bytes as an index of elements.
fn to_index(f: &mut Function, offset: Value, element: Width) -> Value {
    let offset = f.resize(offset, Width::W32);
    f.with_constant(Func::LShr, offset, element.bytes().ilog2().into())
}

impl<'a> Lowering<'a> {
    pub(super) fn simd_region(&mut self, call: Call<'_, 'a>) -> Result<Option<Values>> {
        let result = match call.name {
            "rdregioni" | "rdregionf" => {
                let [whole, layout @ .., offset] = call.take::<5>()?;
                let (whole, count) = (self.pack(whole)?, shape(call.ty)?.1);
                if offset.ty.scalars > 1 {
                    let indexes = self.indirect(whole, count, layout, offset)?;
                    self.permute(whole, indexes)
                } else {
                    let start = self.start(whole, offset)?;
                    if count == 1 {
                        return Ok(Some(one(self.extract(whole, start))));
                    }
                    let region = self.region(whole, count, layout)?;
                    self.read_region(whole, region, count, start)
                }
            }
            "wrregioni" | "wrregionf" => self.write_masked_region(call)?,
            // These reach the variables of `ESIMD_PRIVATE`.
            "vload" => {
                let address = self.only(&call.take::<1>()?[0])?;
                self.emit(VectorKind::Load(Align::BYTE), shape(call.ty)?, &[address])
            }
            "vstore" => {
                let [vector, address] = call.take()?;
                let (vector, address) = (self.pack(vector)?, self.only(address)?);
                self.store_vector_at(address, vector, Align::BYTE);
                return Ok(Some(Values::new()));
            }
            _ => return Ok(None),
        };
        self.finish(call.ty, result).map(Some)
    }

    fn write_masked_region(&mut self, call: Call<'_, 'a>) -> Result<Vector> {
        let [whole, part, layout @ .., offset, _, mask] = call.take::<8>()?;
        let (mut whole, count) = (self.pack(whole)?, shape(part.ty)?.1);
        let is_masked = mask.parts.iter().any(|&it| self.f.as_constant(it) != Some(1));
        if count == 1 || offset.ty.scalars > 1 {
            let indexes = if offset.ty.scalars > 1 {
                let indexes = self.indirect(whole, count, layout, offset)?;
                self.elements(indexes)
            } else {
                one(self.start(whole, offset)?)
            };
            let (elements, mask) =
                (self.unpack(part.clone())?.parts, self.unpack(mask.clone())?.parts);
            let nowhere = self.index(u32::MAX);
            for ((index, element), &is_set) in
                indexes.into_iter().zip(elements).zip(mask.iter().cycle())
            {
                let index = self.f.select(is_set, index, nowhere);
                whole = self.insert(whole, element, index);
            }
            return Ok(whole);
        }
        let (region, start) = (self.region(whole, count, layout)?, self.start(whole, offset)?);
        let mut part = self.pack(part)?;
        if is_masked {
            let (mask, old) =
                (self.mask(mask, count)?, self.read_region(whole, region, count, start));
            part =
                self.map([mask, part, old], |f, [is_set, new, old]| f.select(is_set, new, old))?;
        }
        Ok(self.write_region(whole, region, part, start))
    }

    /// A mask for `count` elements, from one that may be a single boolean.
    pub(super) fn mask(&mut self, mask: &Operand, count: u16) -> Result<Vector> {
        match mask.ty.scalars {
            1 => Ok(self.splat(mask.parts[0], count)),
            _ => self.pack(mask),
        }
    }

    fn start(&mut self, whole: Vector, offset: &Operand) -> Result<Value> {
        let offset = self.only(offset)?;
        Ok(to_index(&mut self.f, offset, whole.element))
    }

    /// A region from its row stride, width and stride, in as few rows as will do.
    fn region(&self, whole: Vector, count: u16, layout: &[Operand; 3]) -> Result<Region> {
        let [row_stride, width, stride] = self.region_layout(count, layout)?;
        let one_row = Region::contiguous(whole.count, count);
        Ok(if width == 1 {
            Region { stride: row_stride, ..one_row }
        } else if width as u16 == count || width.checked_mul(stride) == Some(row_stride) {
            Region { stride, ..one_row }
        } else {
            Region { length: whole.count, width: width as u16, row_stride, stride }
        })
    }

    fn region_layout(&self, count: u16, layout: &[Operand; 3]) -> Result<[i16; 3]> {
        let [row_stride, width, stride] = layout.each_ref().map(|it| self.immediate(it));
        let numbers = [row_stride?, width?.min(count.into()), stride?];
        match numbers.map(|it| i16::try_from(it as i32)) {
            [Ok(row_stride), Ok(width @ 1..), Ok(stride)] => Ok([row_stride, width, stride]),
            _ => invalid("a region has a wrong width or stride"),
        }
    }

    /// The index of each element of an indirect region.
    fn indirect(
        &mut self,
        whole: Vector,
        count: u16,
        layout: &[Operand; 3],
        offsets: &Operand,
    ) -> Result<Vector> {
        let ([_, width, stride], offsets) =
            (self.region_layout(count, layout)?, self.pack(offsets)?);
        let starts = self.map([offsets], |f, [offset]| to_index(f, offset, whole.element))?;
        if width == 1 {
            return Ok(starts);
        }
        let (width, first) = (width as u16, self.index(0u8));
        let by_row = Region { length: starts.count, width, row_stride: 1, stride: 0 };
        let starts = self.read_region(starts, by_row, count, first);
        let in_row = (0..count).map(|it| (i64::from(it % width) * i64::from(stride)) as u64);
        let in_row = self.constant_vector(Width::W32, in_row);
        self.map([starts, in_row], |f, terms| f.apply(Func::Add, terms))
    }
}
