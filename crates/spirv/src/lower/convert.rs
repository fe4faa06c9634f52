//! Conversions between numbers, with their rounding and saturation, and casts of bits and pointers.

use spirv::{Decoration, FPRoundingMode, MemorySemantics, Op, StorageClass};
use zemock_ir::Space;
use zemock_ir::address::TAG_SHIFT;
use zemock_ir::ops::Number::{Float, Signed, Unsigned};
use zemock_ir::ops::{Func, Number, Std, Width};
use zemock_ir::{Function, Value, Values};

use super::integer::Integer;
use super::layout::bitcast;
use super::{Expression, Lowering, one};
use crate::error::{Result, unsupported};
use crate::opcodes::Conversion;
use crate::types::Type;
use crate::words::Id;

impl<'a> Lowering<'a> {
    pub(super) fn convert(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        let (from, to) = match e.op {
            Op::ConvertFToU => (Float, Unsigned),
            Op::ConvertFToS => (Float, Signed),
            Op::ConvertSToF => (Signed, Float),
            Op::ConvertUToF => (Unsigned, Float),
            Op::UConvert | Op::ConvertPtrToU | Op::ConvertUToPtr => (Unsigned, Unsigned),
            Op::SConvert => (Signed, Signed),
            Op::FConvert => (Float, Float),
            Op::SatConvertSToU => (Signed, Unsigned),
            Op::SatConvertUToS => (Unsigned, Signed),
            _ => return self.cast(e),
        };
        let saturated = self.module().is_decorated(e.id, Decoration::SaturatedConversion)
            || matches!(e.op, Op::SatConvertSToU | Op::SatConvertUToS);
        let conversion = Conversion { from, to, rounding: self.rounding(e.id), saturated };
        self.convert_number(conversion, e.ty, e.args.word(0)?).map(Some)
    }

    /// The rounding mode that a result is decorated with.
    pub(super) fn rounding(&self, id: Id) -> Option<FPRoundingMode> {
        FPRoundingMode::from_u32(self.module().decoration_value(id, Decoration::FPRoundingMode)?)
    }

    pub(super) fn convert_number(
        &mut self,
        Conversion { from, to, rounding, saturated }: Conversion,
        ty: &Type,
        source: Id,
    ) -> Result<Values> {
        let (source_bits, bits, width) =
            (self.operand(source)?.ty.bits()?, ty.bits()?, ty.width()?);
        if source_bits > 64 {
            return unsupported("this conversion of an integer of more than 64 bits");
        }
        self.zip([source], |f, [value]| {
            let value =
                Integer { bits: source_bits, limbs: one(value) }.extended(f, from == Signed)[0];
            let result = match (from, to) {
                (_, Float) => to_float(f, from, value, width, rounding),
                (Float, _) => {
                    let whole = match rounding {
                        Some(FPRoundingMode::RTE) => f.apply(Func::Std(Std::rint), [value]),
                        Some(FPRoundingMode::RTP) => f.apply(Func::Std(Std::ceil), [value]),
                        Some(FPRoundingMode::RTN) => f.apply(Func::Std(Std::floor), [value]),
                        _ => value,
                    };
                    let wide = f.pure(Func::Convert(Float, to), width.max(Width::W32), &[whole]);
                    let wide = if saturated { clamp(f, to, wide, to, bits) } else { wide };
                    f.resize(wide, width)
                }
                _ => {
                    let value = if saturated { clamp(f, from, value, to, bits) } else { value };
                    extend(f, from, value, width)
                }
            };
            Integer::wrapping(f, bits, [result]).limbs[0]
        })
    }

    fn cast(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        Ok(Some(match e.op {
            Op::PtrCastToGeneric
            | Op::GenericCastToPtr
            | Op::PtrCastToCrossWorkgroupALTERA
            | Op::CrossWorkgroupCastToPtrALTERA => self.parts(e.args.word(0)?)?,
            Op::GenericCastToPtrExplicit => {
                let class = StorageClass::from_u32(e.args.word(1)?);
                self.zip(e.args.words()?, |f, [pointer]| {
                    let null = f.constant(Width::W64, 0);
                    let choices = [
                        StorageClass::Function,
                        StorageClass::Workgroup,
                        StorageClass::CrossWorkgroup,
                    ];
                    by_space(
                        f,
                        pointer,
                        choices.map(|each| if class == Some(each) { pointer } else { null }),
                    )
                })?
            }
            Op::GenericPtrMemSemantics => self.zip(e.args.words()?, |f, [pointer]| {
                let (local, global) =
                    (MemorySemantics::WORKGROUP_MEMORY, MemorySemantics::CROSS_WORKGROUP_MEMORY);
                let choices =
                    [global, local, global].map(|each| f.constant(Width::W32, each.bits().into()));
                by_space(f, pointer, choices)
            })?,
            Op::Bitcast => {
                let source = self.operand(e.args.word(0)?)?;
                bitcast(&mut self.f, source, e.ty)?
            }
            Op::ConvertFToBF16INTEL => self
                .zip(e.args.words()?, |f, [value]| f.pure(Func::ToBFloat, Width::W16, &[value]))?,
            Op::ConvertBF16ToFINTEL => {
                self.zip(e.args.words()?, |f, [value]| from_bfloat(f, value))?
            }
            _ => return Ok(None),
        }))
    }
}

/// Chooses by whether a generic pointer is private, local or global.
fn by_space(f: &mut Function, pointer: Value, [private, local, global]: [Value; 3]) -> Value {
    let tag = f.with_constant(Func::LShr, pointer, TAG_SHIFT);
    [(Space::Local, local), (Space::Private, private)].into_iter().fold(
        global,
        |other, (space, this)| {
            let found = f.compare_constant(Func::Eq, tag, space as u64);
            f.select(found, this, other)
        },
    )
}

pub fn from_bfloat(f: &mut Function, value: Value) -> Value {
    let zero = f.constant(Width::W16, 0);
    f.concat(zero, value)
}

pub fn extend(f: &mut Function, from: Number, value: Value, width: Width) -> Value {
    if from == Signed { f.resize_signed(value, width) } else { f.resize(value, width) }
}

pub fn to_float(
    f: &mut Function,
    from: Number,
    value: Value,
    width: Width,
    rounding: Option<FPRoundingMode>,
) -> Value {
    let value = match from {
        Float if f[value].width == width => return value,
        Float => value,
        _ => extend(f, from, value, f[value].width.max(Width::W32)),
    };
    match rounding {
        None | Some(FPRoundingMode::RTE) => f.pure(Func::Convert(from, Float), width, &[value]),
        Some(mode) => {
            let mode = f.constant(Width::W8, mode as u64);
            f.pure(Func::Round(from), width, &[value, mode])
        }
    }
}

/// Limits an integer to the range of another type, without changing its own.
pub fn clamp(f: &mut Function, from: Number, value: Value, to: Number, bits: u64) -> Value {
    let range = |number, bits: u64| match number {
        Signed => (-1i128 << (bits - 1), (1i128 << (bits - 1)) - 1),
        _ => (0, (1 << bits) - 1),
    };
    let (own, other) = (range(from, f[value].width.bits()), range(to, bits));
    let (max, min) =
        if from == Signed { (Std::s_max, Std::s_min) } else { (Std::u_max, Std::u_min) };
    let raised = f.with_constant(Func::Std(max), value, own.0.max(other.0) as u64);
    f.with_constant(Func::Std(min), raised, own.1.min(other.1) as u64)
}
