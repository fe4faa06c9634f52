//! The media block messages, which move a rectangle of an image's bytes.
//!
//! The surface index of an image is the image itself, which is the number of its argument.

use std::mem::offset_of;

use zemock_ir::ops::Width;
use zemock_ir::vector::VectorKind;
use zemock_ir::{Align, ImageOp, MediaBlock, Op, Values};

use super::Call;
use super::vector::shape;
use crate::error::{Result, unsupported};
use crate::lower::Lowering;

impl<'a> Lowering<'a> {
    pub(super) fn simd_media(&mut self, call: Call<'_, 'a>) -> Result<Option<Values>> {
        let (op, data) = match call.name {
            "media.ld" => (ImageOp::ReadBlock, None),
            "media.st" => (ImageOp::WriteBlock, Some(self.pack(&call.take::<7>()?[6])?)),
            _ => return Ok(None),
        };
        let [field, image, plane, width, x, y] = call.take()?;
        // SYCL has no image with either.
        if self.immediate(field)? != 0 || self.immediate(plane)? != 0 {
            return unsupported("a media block of one field or plane of an image");
        }
        let width = self.immediate(width)? as u32;
        let (size, pitch) = (
            data.map_or(call.ty.element().size * call.ty.scalars, |it| it.bytes()),
            MediaBlock::pitch(width),
        );
        if size > MediaBlock::MAX_BYTES as u64 || !size.is_multiple_of(pitch) {
            return call.malformed();
        }
        let block = self.buffer(0, size_of::<MediaBlock>() as u64, None);
        for (offset, word) in [
            (offset_of!(MediaBlock, x), self.only(x)?),
            (offset_of!(MediaBlock, y), self.only(y)?),
            (offset_of!(MediaBlock, width), self.index(width)),
            (offset_of!(MediaBlock, height), self.index(size / pitch)),
        ] {
            let address = self.f.offset(block, offset as u64);
            let word = self.f.resize(word, Width::W32);
            self.f.store_aligned(address, word);
        }
        let rows = self.f.offset(block, offset_of!(MediaBlock, rows) as u64);
        if let Some(data) = data {
            self.store_vector_at(rows, data, Align::BYTE);
        }
        let image = self.only(image)?;
        let image = self.f.resize(image, Width::W64);
        self.f.access(Op::Image(op), Width::W32, &[image, block]);
        if data.is_some() {
            return Ok(Some(Values::new()));
        }
        let result = self.emit(VectorKind::Load(Align::BYTE), shape(call.ty)?, &[rows]);
        self.finish(call.ty, result).map(Some)
    }
}
