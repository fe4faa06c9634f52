//! Image instructions.
//!
//! An image is the number of its argument, counted from 1, and a sampled image also has its
//! sampler's bits in the upper half. Coordinates and texels are more scalars than an instruction
//! takes, so they pass through a private variable, the operand block.

use spirv::{Op, SamplerAddressingMode, SamplerFilterMode};
use zemock_image::{Addressing, Format, Sampler};
use zemock_ir::ops::{Func, Number, Width};
use zemock_ir::{self as ir, Function, ImageOp, Value, Values};

use super::{Expression, Lowering, one};
use crate::error::{Result, invalid};
use crate::types::{Kind, Type};
use crate::words::{Id, Instruction};

impl<'a> Lowering<'a> {
    /// There are no mipmaps, so the level of detail is ignored.
    pub(super) fn image(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        let floats = is_float(e.ty);
        let query = |this: &mut Self, op, first: u32| {
            let image = this.scalar(e.args.word(0)?)?;
            let answer = this.f.access(ir::Op::Image(op), Width::W32, &[image]);
            let answer = this.f.with_constant(Func::Sub, answer, first.into());
            Ok(this.f.resize(answer, e.ty.element().width()?))
        };
        Ok(Some(match e.op {
            Op::ConstantSampler => one(self.f.constant(Width::W64, sampler(e.args)?.into())),
            Op::SampledImage => {
                let [image, sampler] = e.args.words()?;
                let (image, sampler) =
                    (self.sized(image, Width::W32)?, self.sized(sampler, Width::W32)?);
                one(self.f.concat(image, sampler))
            }
            Op::Image => one(self.scalar(e.args.word(0)?)?),
            Op::ImageRead => self.texel(e, ImageOp::Read { floats })?,
            Op::ImageSampleExplicitLod => self.texel(e, ImageOp::Sample { floats })?,
            Op::ImageQuerySize | Op::ImageQuerySizeLod => {
                let axes = 0..e.ty.scalars.min(3) as u8;
                axes.map(|axis| query(self, ImageOp::Size(axis), 0)).collect::<Result<_>>()?
            }
            // SPIR-V counts from zero what OpenCL C has constants for.
            Op::ImageQueryFormat => one(query(self, ImageOp::DataType, Format::FIRST_TYPE)?),
            Op::ImageQueryOrder => one(query(self, ImageOp::Order, Format::FIRST_ORDER)?),
            Op::ImageQueryLevels => one(self.f.constant(e.ty.width()?, 1)),
            _ => return Ok(None),
        }))
    }

    pub(super) fn write_image(&mut self, instruction: Instruction) -> Result<()> {
        let [image, coordinates, texel] = instruction.words()?;
        let texel = self.operand(texel)?;
        let op = ImageOp::Write { floats: is_float(texel.ty) };
        let (image, operand_block) = (self.scalar(image)?, self.operand_block(coordinates, op)?);
        let words = words(&mut self.f, texel.ty, &texel.parts, is_float(texel.ty));
        store(&mut self.f, operand_block, ImageOp::TEXEL_OFFSET, &words, 4);
        self.f.access(ir::Op::Image(op), Width::W32, &[image, operand_block]);
        Ok(())
    }

    /// A depth image gives a scalar, which is the first component.
    fn texel(&mut self, e: Expression<'a>, op: ImageOp) -> Result<Values> {
        let [image, coordinates] = e.args.words()?;
        let (image, operand_block) = (self.scalar(image)?, self.operand_block(coordinates, op)?);
        let (f, width) = (&mut self.f, e.ty.element().width()?);
        f.access(ir::Op::Image(op), Width::W32, &[image, operand_block]);
        let component = |index| {
            let address = f.offset(operand_block, ImageOp::TEXEL_OFFSET + 4 * index);
            let word = f.load(address, Width::W32, Width::W32.into());
            if is_float(e.ty) { to_float(f, word, width) } else { f.resize(word, width) }
        };
        Ok((0..e.ty.scalars.min(4)).map(component).collect())
    }

    /// The private variable of one access, with the coordinates in it.
    fn operand_block(&mut self, coordinates: Id, op: ImageOp) -> Result<Value> {
        let (at, is_sampled) = (self.operand(coordinates)?, matches!(op, ImageOp::Sample { .. }));
        if is_float(at.ty) && !is_sampled {
            return invalid("an image without a sampler takes integer coordinates");
        }
        let operand_block = self.f.private(ImageOp::OPERAND_BYTES);
        let words = words(&mut self.f, at.ty, &at.parts, is_sampled);
        store(&mut self.f, operand_block, 0, &words, 3);
        Ok(operand_block)
    }
}

fn is_float(ty: &Type) -> bool {
    matches!(ty.element().kind, Kind::Float(_))
}

fn to_float(f: &mut Function, float: Value, width: Width) -> Value {
    if f[float].width == width {
        return float;
    }
    f.pure(Func::Convert(Number::Float, Number::Float), width, &[float])
}

/// The first four scalars, each in 32 bits.
fn words(f: &mut Function, ty: &Type, parts: &[Value], as_floats: bool) -> Values {
    let word = |&part: &Value| {
        if is_float(ty) {
            return to_float(f, part, Width::W32);
        }
        let whole = f.resize_signed(part, Width::W32);
        let convert = Func::Convert(Number::Signed, Number::Float);
        if as_floats { f.pure(convert, Width::W32, &[whole]) } else { whole }
    };
    parts.iter().take(4).map(word).collect()
}

/// Stores `count` words, with zeros for those that are missing.
fn store(f: &mut Function, operand_block: Value, start: u64, words: &[Value], count: usize) {
    for index in 0..count {
        let word = words.get(index).copied().unwrap_or_else(|| f.constant(Width::W32, 0));
        let address = f.offset(operand_block, start + 4 * index as u64);
        f.store_aligned(address, word);
    }
}

fn sampler(args: Instruction) -> Result<u8> {
    let [addressing, normalized, filter] = args.words()?;
    let addressing = match SamplerAddressingMode::from_u32(addressing) {
        Some(SamplerAddressingMode::None | SamplerAddressingMode::Clamp) => Addressing::Border,
        Some(SamplerAddressingMode::ClampToEdge) => Addressing::Edge,
        Some(SamplerAddressingMode::Repeat) => Addressing::Repeat,
        Some(SamplerAddressingMode::RepeatMirrored) => Addressing::Mirror,
        None => return invalid(format!("{addressing} is not an addressing mode")),
    };
    let is_linear = filter == SamplerFilterMode::Linear as u32;
    Ok(Sampler { addressing, is_linear, is_normalized: normalized != 0 }.to_bits())
}
