//! The x86-64 instructions that this back end uses, and their legacy, VEX and EVEX encodings.
//! A general assembler crate would add thousands of instructions to every build, for the few needed.
//!
//! An instruction is an [`Opcode`] and its operands, named after the fields that encode them.

use zemock_ir::ops::Width;

use crate::code::InstructionSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegClass {
    General,
    Vector,
    Mask,
}

/// Numbers from [`Reg::FIRST_VIRTUAL`] up stand for registers that are yet to be chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg {
    pub class: RegClass,
    pub number: u32,
}

impl Reg {
    pub const FIRST_VIRTUAL: u32 = 32;

    pub const fn general(number: u32) -> Self {
        Self { class: RegClass::General, number }
    }

    pub fn virtual_index(self) -> Option<usize> {
        self.number.checked_sub(Self::FIRST_VIRTUAL).map(|index| index as usize)
    }

    pub fn at(self, offset: impl TryInto<i32>) -> Mem {
        let offset = offset.try_into().ok().expect("storage is far smaller than 2 GiB");
        Mem { base: Some(self), index: None, shift: 0, offset }
    }
}

pub const RAX: Reg = Reg::general(0);
pub const RCX: Reg = Reg::general(1);
pub const RDX: Reg = Reg::general(2);
pub const RSI: Reg = Reg::general(6);
pub const RDI: Reg = Reg::general(7);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mem {
    /// Without one, the offset counts from the start of the code.
    pub base: Option<Reg>,
    pub index: Option<Reg>,
    pub shift: u8,
    pub offset: i32,
}

impl Mem {
    pub fn indexed(self, index: Reg, scale: u64) -> Self {
        Self { index: Some(index), shift: scale.ilog2() as u8, ..self }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as i32, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rm {
    Reg(Reg),
    Mem(Mem),
}

impl From<Reg> for Rm {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<Mem> for Rm {
    fn from(mem: Mem) -> Self {
        Self::Mem(mem)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cond {
    Below = 2,
    AboveOrEqual = 3,
    Equal = 4,
    NotEqual = 5,
    BelowOrEqual = 6,
    Above = 7,
    Less = 12,
    GreaterOrEqual = 13,
    LessOrEqual = 14,
    Greater = 15,
}

impl Cond {
    pub fn inverse(self) -> Self {
        use Cond::*;
        let pairs = [
            [Below, AboveOrEqual],
            [Equal, NotEqual],
            [BelowOrEqual, Above],
            [Less, GreaterOrEqual],
            [LessOrEqual, Greater],
        ];
        pairs.into_iter().flatten().find(|&other| other as u8 == self as u8 ^ 1).unwrap_or(self)
    }
}

/// What an instruction changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Overwrites the operand in the `reg` field.
    Sets,
    /// Reads and writes that operand.
    Updates,
    /// The same two for the `r/m` field.
    SetsRm,
    UpdatesRm,
    Flags,
    /// Something that no operand names.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scheme {
    Legacy,
    Vex,
    Evex,
    /// VEX with AVX2, and EVEX with AVX-512.
    Either,
}

/// In place of a length: that of the instruction set's widest vectors.
const FULL_LENGTH: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode {
    scheme: Scheme,
    /// The prefix, the escape and the byte, as the manuals write them: `0x66_38_40`.
    code: u32,
    wide: bool,
    is_locked: bool,
    length: u8,
    /// What stands in the `reg` field when no operand does.
    digit: u8,
    immediate_bytes: u8,
    pub effect: Effect,
    pub takes_memory: bool,
    pub reads_flags: bool,
}

const fn legacy(code: u32, effect: Effect) -> Opcode {
    Opcode {
        scheme: Scheme::Legacy,
        code,
        wide: true,
        is_locked: false,
        length: 0,
        digit: 0,
        immediate_bytes: 0,
        effect,
        takes_memory: true,
        reads_flags: false,
    }
}

const fn vex(code: u32) -> Opcode {
    Opcode { scheme: Scheme::Vex, wide: false, ..legacy(code, Sets) }
}

const fn evex(code: u32) -> Opcode {
    Opcode { scheme: Scheme::Evex, length: 2, ..vex(code) }
}

/// An instruction of AVX2 only, on whole vectors.
const fn avx2(code: u32) -> Opcode {
    Opcode { length: 1, ..vex(code) }
}

/// An instruction that both sets have, on whole vectors.
const fn either(code: u32) -> Opcode {
    Opcode { scheme: Scheme::Either, length: FULL_LENGTH, ..vex(code) }
}

/// An operation on two masks.
const fn masks(code: u32) -> Opcode {
    Opcode { length: 1, ..vex(code).in_register() }
}

impl Opcode {
    /// On 64 bits for [`Width::W64`], and else on 32.
    pub const fn of(self, width: Width) -> Self {
        Self { wide: matches!(width, Width::W64), ..self }
    }

    /// The same for the floating-point instructions whose form for doubles has a prefix.
    pub const fn float(self, width: Width) -> Self {
        let prefix = if matches!(width, Width::W64) { 0x66_00_00 } else { 0 };
        Self { code: self.code | prefix, ..self.of(width) }
    }

    /// The form of `add`, `or`, `and`, `sub`, `xor` or `cmp` that takes a constant.
    pub const fn with_constant(self) -> Self {
        let effect = if matches!(self.effect, Flags) { Flags } else { UpdatesRm };
        Self { code: 0x81, effect, ..self.digit(self.code as u8 >> 3).immediate(4) }
    }

    /// The form of those that changes its `r/m` operand.
    pub const fn reversed(self) -> Self {
        Self { code: self.code - 2, effect: UpdatesRm, ..self }
    }

    pub const fn when(self, cond: Cond) -> Self {
        Self { code: self.code | cond as u32, reads_flags: true, ..self }
    }

    /// Whether a vector instruction's sources may change places. Which NaN comes out is left open.
    pub fn commutes(self) -> bool {
        let floats = [VFADD, VFMUL].into_iter().flat_map(|op| [op, op.float(W64)]);
        floats
            .chain([VAND, VOR, VXOR, VMUL, VFMADD, VFMSUB, VFNMADD, vadd(W32), vadd(W64)])
            .any(|op| op.code == self.code)
    }

    /// On the low 128 bits of vectors.
    pub const fn short(self) -> Self {
        Self { length: 0, ..self }
    }

    /// On the low 256 bits.
    pub const fn medium(self) -> Self {
        Self { length: 1, ..self }
    }

    const fn digit(self, digit: u8) -> Self {
        Self { digit, ..self }
    }

    const fn immediate(self, immediate_bytes: u8) -> Self {
        Self { immediate_bytes, ..self }
    }

    const fn effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    const fn in_register(self) -> Self {
        Self { takes_memory: false, ..self }
    }

    pub fn on(self, reg: Reg, rm: impl Into<Rm>) -> Inst {
        Inst { reg: Some(reg), ..self.only(rm) }
    }

    pub fn only(self, rm: impl Into<Rm>) -> Inst {
        let rm = rm.into();
        let (zeroing, broadcasts) = (false, false);
        Inst {
            op: self,
            reg: None,
            second: None,
            rm,
            mask: None,
            zeroing,
            broadcasts,
            immediate: 0,
        }
    }
}

use Effect::{Flags, Hidden, Sets, SetsRm, Updates, UpdatesRm};
use Width::{W8, W16, W32, W64};

pub const MOV: Opcode = legacy(0x8b, Sets);
pub const MOV_CONSTANT: Opcode = legacy(0xc7, SetsRm).immediate(4);
pub const LEA: Opcode = legacy(0x8d, Sets);
pub const ADD: Opcode = legacy(0x03, Updates);
pub const OR: Opcode = legacy(0x0b, Updates);
pub const AND: Opcode = legacy(0x23, Updates);
pub const SUB: Opcode = legacy(0x2b, Updates);
pub const XOR: Opcode = legacy(0x33, Updates);
pub const CMP: Opcode = legacy(0x3b, Flags);
pub const TEST: Opcode = legacy(0x85, Flags);
pub const IMUL: Opcode = legacy(0x0f_af, Updates);
pub const IMUL_CONSTANT: Opcode = legacy(0x69, Sets).immediate(4);
pub const DIV: Opcode = legacy(0xf7, Hidden).digit(6);
pub const IDIV: Opcode = legacy(0xf7, Hidden).digit(7);
pub const SHL: Opcode = legacy(0xc1, UpdatesRm).digit(4).immediate(1);
pub const SHR: Opcode = SHL.digit(5);
pub const SAR: Opcode = SHL.digit(7);
pub const SHLX: Opcode = vex(0x66_38_f7);
pub const SHRX: Opcode = vex(0xf2_38_f7);
pub const SARX: Opcode = vex(0xf3_38_f7);
pub const PDEP: Opcode = vex(0xf2_38_f5);
pub const BZHI: Opcode = vex(0x38_f5).of(W64);
pub const ANDN: Opcode = vex(0x38_f2).of(W64);
pub const NOT: Opcode = legacy(0xf7, UpdatesRm).digit(2);
pub const LOCK_CMPXCHG: Opcode = Opcode { is_locked: true, ..legacy(0x0f_b1, Hidden) };
pub const LZCNT: Opcode = legacy(0xf3_0f_bd, Sets);
pub const TZCNT: Opcode = legacy(0xf3_0f_bc, Sets);
pub const SET: Opcode = legacy(0x0f_90, SetsRm).of(W8);
pub const CMOV: Opcode = legacy(0x0f_40, Updates);
pub const PREFETCH: Opcode = legacy(0x0f_18, Hidden).digit(1).of(W32);
pub const PREFETCH_TO_WRITE: Opcode = legacy(0x0f_0d, Hidden).digit(1).of(W32);
pub const JMP: Opcode = legacy(0xff, Hidden).digit(4).of(W32);
pub const PUSH: Opcode = JMP.digit(6);
pub const POP: Opcode = legacy(0x8f, Hidden).of(W32);

pub const fn zero_extend(from: Width) -> Opcode {
    match from {
        W8 => legacy(0x0f_b6, Sets).of(W32),
        W16 => legacy(0x0f_b7, Sets).of(W32),
        _ => MOV.of(from),
    }
}

pub const fn sign_extend(from: Width) -> Opcode {
    legacy([0x0f_be, 0x0f_bf, 0x63, 0x8b][from as usize], Sets)
}

pub const fn store(width: Width) -> Opcode {
    legacy([0x88, 0x66_00_89, 0x89, 0x89][width as usize], SetsRm).of(width)
}

pub const KMOV: Opcode = vex(0x0f_90);
pub const KSTORE: Opcode = vex(0x0f_91).effect(SetsRm);
pub const KMOV_FROM_GENERAL: Opcode = vex(0x0f_92).in_register();
pub const KMOV_TO_GENERAL: Opcode = vex(0x0f_93).in_register();
pub const KNOT: Opcode = vex(0x0f_44).in_register();
pub const KMOV_BYTE_TO_GENERAL: Opcode = vex(0x66_0f_93).in_register();
pub const KAND: Opcode = masks(0x0f_41);
pub const KOR: Opcode = masks(0x0f_45);
pub const KXOR: Opcode = masks(0x0f_47);

pub const VMOV: Opcode = either(0xf3_0f_6f);
pub const VSTORE: Opcode = either(0xf3_0f_7f).effect(SetsRm);
/// Past the caches, to an address that is a multiple of the vector's size.
pub const VSTREAM: Opcode = either(0x66_0f_e7).effect(SetsRm);
pub const VMOV_TO_GENERAL: Opcode = either(0x66_0f_7e).effect(SetsRm).short();
pub const VMOV_FROM_GENERAL: Opcode = either(0x66_0f_6e).short();
/// Of 64 bits only with AVX-512, as are `VSAR`, `VMIN` and `VMAX`.
pub const VMUL: Opcode = either(0x66_38_40);
pub const VMUL_UNSIGNED_HALVES: Opcode = either(0x66_0f_f4).of(W64);
pub const VMUL_SIGNED_HALVES: Opcode = either(0x66_38_28).of(W64);
pub const VAND: Opcode = either(0x66_0f_db);
pub const VANDN: Opcode = either(0x66_0f_df);
pub const VOR: Opcode = either(0x66_0f_eb);
pub const VXOR: Opcode = either(0x66_0f_ef);
pub const VSHL: Opcode = either(0x66_38_47);
pub const VSHR: Opcode = either(0x66_38_45);
pub const VSAR: Opcode = either(0x66_38_46);
pub const VMIN_SIGNED: Opcode = either(0x66_38_39);
pub const VMIN_UNSIGNED: Opcode = either(0x66_38_3b);
pub const VMAX_SIGNED: Opcode = either(0x66_38_3d);
pub const VMAX_UNSIGNED: Opcode = either(0x66_38_3f);
pub const VPERMUTE: Opcode = either(0x66_38_36);
/// In each 128 bits: by an immediate, two words of each operand by one, and bytes by a vector.
pub const VSHUFFLE: Opcode = either(0x66_0f_70).immediate(1);
pub const VSHUFFLE_TWO: Opcode = either(0x0f_c6).immediate(1);
pub const VSHUFFLE_BYTES: Opcode = either(0x66_38_00);
/// 128 bits into a vector.
pub const VINSERT_SHORT: Opcode = either(0x66_3a_38).immediate(1);
pub const VZERO_EXTEND: Opcode = either(0x66_38_35);
pub const VSIGN_EXTEND: Opcode = either(0x66_38_25);

pub const VFADD: Opcode = either(0x0f_58);
pub const VFSUB: Opcode = either(0x0f_5c);
pub const VFMUL: Opcode = either(0x0f_59);
pub const VFDIV: Opcode = either(0x0f_5e);
pub const VFMIN: Opcode = either(0x0f_5d);
pub const VFMAX: Opcode = either(0x0f_5f);
pub const VSQRT: Opcode = either(0x0f_51);
pub const VFCMP: Opcode = either(0x0f_c2).immediate(1);
/// To floats of the other width.
pub const VFRESIZE: Opcode = either(0x0f_5a);
/// The operand in `reg` is the addend.
pub const VFMADD: Opcode = either(0x66_38_b8).effect(Updates);
pub const VFMSUB: Opcode = either(0x66_38_ba).effect(Updates);
pub const VFNMADD: Opcode = either(0x66_38_bc).effect(Updates);
pub const VINT_TO_FLOAT: Opcode = either(0x0f_5b);
pub const VINT_TO_DOUBLE: Opcode = either(0xf3_0f_e6);
pub const VFLOAT_TO_INT: Opcode = either(0xf3_0f_5b);
pub const VHALF_TO_FLOAT: Opcode = either(0x66_38_13);
pub const VFLOAT_TO_HALF: Opcode = either(0x66_3a_1d).immediate(1).effect(SetsRm);

pub const fn vadd(width: Width) -> Opcode {
    either(if matches!(width, W64) { 0x66_0f_d4 } else { 0x66_0f_fe }).of(width)
}

pub const fn vsub(width: Width) -> Opcode {
    either(if matches!(width, W64) { 0x66_0f_fb } else { 0x66_0f_fa }).of(width)
}

pub const fn vround(width: Width) -> Opcode {
    either(if matches!(width, W64) { 0x66_3a_09 } else { 0x66_3a_08 }).of(width).immediate(1)
}

/// From memory or from a vector's first lane. With AVX-512, 64 bits also need [`Opcode::of`].
pub const fn vbroadcast(width: Width) -> Opcode {
    either(if matches!(width, W64) { 0x66_38_59 } else { 0x66_38_58 })
}

/// Widens what is narrower than 32 bits.
pub const fn vload(width: Width) -> Opcode {
    either([0x66_38_31, 0x66_38_33, 0xf3_0f_6f, 0xf3_0f_6f][width as usize]).of(width)
}

pub const fn vgather(index: Width, element: Width) -> Opcode {
    either(if matches!(index, W64) { 0x66_38_91 } else { 0x66_38_90 }).of(element).effect(Updates)
}

/// What only AVX2 has, or has in this form.
pub mod avx2 {
    use super::*;

    pub const VEXTRACT_HALF: Opcode = avx2(0x66_3a_39).immediate(1).effect(SetsRm);
    pub const VINSERT_HALF: Opcode = avx2(0x66_3a_38).immediate(1);
    pub const VPERMUTE_PAIRS: Opcode = avx2(0x66_3a_00).of(W64).immediate(1);
    pub const VBLEND_CONSTANT: Opcode = avx2(0x66_3a_02).immediate(1);
    pub const VPACK_WORDS: Opcode = avx2(0x66_38_2b);
    pub const VPACK_SHORTS: Opcode = avx2(0x66_0f_67);
    /// These two have their mask in `vvvv`.
    pub const VMASKED_LOAD: Opcode = avx2(0x66_38_8c);
    pub const VMASKED_STORE: Opcode = avx2(0x66_38_8e).effect(SetsRm);

    pub const fn vequal(width: Width) -> Opcode {
        avx2(if matches!(width, W64) { 0x66_38_29 } else { 0x66_0f_76 })
    }

    pub const fn vgreater(width: Width) -> Opcode {
        avx2(if matches!(width, W64) { 0x66_38_37 } else { 0x66_0f_66 })
    }

    /// By the signs of a mask, whose register is named in the immediate.
    pub const fn vblend(width: Width) -> Opcode {
        avx2(if matches!(width, W64) { 0x66_3a_4b } else { 0x66_3a_4a }).immediate(1)
    }

    pub const fn vsigns(width: Width) -> Opcode {
        avx2(0x0f_50).float(width).of(W32).in_register()
    }
}

/// What only AVX-512 has, or has in this form.
pub mod avx512 {
    use super::*;

    pub const VEXTRACT_HALF: Opcode = evex(0x66_3a_3b).of(W64).immediate(1).effect(SetsRm);
    pub const VINSERT_HALF: Opcode = evex(0x66_3a_3a).of(W64).immediate(1);
    pub const VBROADCAST_GENERAL: Opcode = evex(0x66_38_7c).in_register();
    /// Multiplies by a power of two.
    pub const VSCALE: Opcode = evex(0x66_38_2c);
    pub const VROL: Opcode = evex(0x66_38_15);
    pub const VLZCNT: Opcode = evex(0x66_38_44);
    pub const VCMP_SIGNED: Opcode = evex(0x66_3a_1f).immediate(1);
    pub const VCMP_UNSIGNED: Opcode = evex(0x66_3a_1e).immediate(1);
    pub const VBLEND: Opcode = evex(0x0066_3864);
    pub const VPERMUTE_TWO: Opcode = evex(0x66_38_7e).effect(Updates);

    /// Narrows what is narrower than 32 bits.
    pub const fn vstore(width: Width) -> Opcode {
        let codes = [0xf3_38_31, 0xf3_38_33, 0xf3_0f_7f, 0xf3_0f_7f];
        evex(codes[width as usize]).of(width).effect(SetsRm)
    }

    /// To floats that are no wider than the integers.
    pub const fn vto_float(signed: bool, from: Width, to: Width) -> Opcode {
        let codes =
            if matches!(to, W64) { [0xf3_0f_7a, 0xf3_0f_e6] } else { [0xf2_0f_7a, 0x0f_5b] };
        evex(codes[signed as usize]).of(from)
    }

    /// Truncates floats to integers of their own width.
    pub const fn vto_integer(signed: bool, width: Width) -> Opcode {
        let codes =
            if matches!(width, W64) { [0x66_0f_78, 0x66_0f_7a] } else { [0x0f_78, 0xf3_0f_5b] };
        evex(codes[signed as usize]).of(width)
    }
}

/// The immediates of vector comparisons.
pub mod predicate {
    pub const EQUAL: i32 = 0;
    pub const LESS: i32 = 1;
    pub const LESS_OR_EQUAL: i32 = 2;
    pub const UNORDERED: i32 = 3;
    pub const ORDERED: i32 = 7;
    pub const ORDERED_NOT_EQUAL: i32 = 12;
    pub const ORDERED_GREATER_OR_EQUAL: i32 = 13;
    pub const ORDERED_GREATER: i32 = 14;
}

pub const MFENCE: &[u8] = &[0x0f, 0xae, 0xf0];
pub const VZEROUPPER: &[u8] = &[0xc5, 0xf8, 0x77];
pub const RET: &[u8] = &[0xc3];

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub op: Opcode,
    pub reg: Option<Reg>,
    /// The operand in the `vvvv` field, which is only read.
    pub second: Option<Reg>,
    pub rm: Rm,
    pub mask: Option<Reg>,
    pub zeroing: bool,
    /// With AVX-512: whether the operand in memory is one element, for all lanes.
    pub broadcasts: bool,
    pub immediate: i32,
}

impl Inst {
    pub fn copy(to: Reg, from: impl Into<Rm>) -> Self {
        [MOV, VMOV, KMOV][to.class as usize].on(to, from)
    }

    pub fn save(to: Mem, from: Reg) -> Self {
        [store(W64), VSTORE, KSTORE][from.class as usize].on(from, to)
    }

    /// The target and the source, if this only copies a whole register.
    pub fn as_copy(&self) -> Option<(Reg, Rm)> {
        let is_copy = [MOV, VMOV, VMOV.of(W64), KMOV].contains(&self.op) && self.mask.is_none();
        Some((self.reg.filter(|_| is_copy)?, self.rm))
    }

    pub fn and(self, second: Reg) -> Self {
        Self { second: Some(second), ..self }
    }

    pub fn immediate(self, immediate: i32) -> Self {
        Self { immediate, ..self }
    }

    /// Lanes outside the mask keep what they have.
    pub fn merging(self, mask: Reg) -> Self {
        let effect = if self.op.effect == Sets { Updates } else { self.op.effect };
        Self { op: self.op.effect(effect), ..self.under(mask) }
    }

    pub fn zeroing(self, mask: Reg) -> Self {
        Self { zeroing: true, ..self.under(mask) }
    }

    /// For a comparison, a blend or a store.
    pub fn under(self, mask: Reg) -> Self {
        Self { mask: Some(mask), ..self }
    }

    /// Appends the bytes. No register may be virtual.
    pub fn encode(&self, isa: InstructionSet, out: &mut Vec<u8>) {
        let (mut op, number) = (self.op, |reg: Option<Reg>| reg.map(|reg| reg.number as u8));
        if op.scheme == Scheme::Either {
            let (scheme, full) = match isa {
                InstructionSet::Avx2 => (Scheme::Vex, 1),
                InstructionSet::Avx512 => (Scheme::Evex, 2),
            };
            (op.scheme, op.length) = (scheme, op.length.min(full));
        }
        let mut immediate = self.immediate;
        let (reg, second) = (number(self.reg).unwrap_or(op.digit), number(self.second));
        let (x, b, vector_index) = match self.rm {
            Rm::Reg(rm) => (rm.number as u8 >> 4, rm.number as u8 >> 3 & 1, None),
            Rm::Mem(Mem { base, index, .. }) => {
                let [b, x] = [base, index].map(|part| number(part).unwrap_or(0) >> 3 & 1);
                (x, b, number(index.filter(|index| index.class == RegClass::Vector)))
            }
        };
        let [byte, escape, prefix, _] = op.code.to_le_bytes();
        let place = |all: [u8; 4], one| all.iter().position(|&it| it == one).unwrap_or(0) as u8;
        let (map, pp) =
            (place([0, 0x0f, 0x38, 0x3a], escape), place([0, 0x66, 0xf3, 0xf2], prefix));
        let (rxb, w) = ((reg >> 3 & 1) << 2 | x << 1 | b, u8::from(op.wide));
        let sources = w << 7 | (!second.unwrap_or(0) & 15) << 3 | pp;
        match op.scheme {
            Scheme::Legacy => {
                let prefixes = [0xf0 * u8::from(op.is_locked), prefix, 0x40 | w << 3 | rxb, escape];
                out.extend(prefixes.into_iter().filter(|&it| it != 0));
            }
            Scheme::Vex => {
                immediate |= i32::from(number(self.mask).unwrap_or(0)) << 4;
                out.extend([0xc4, !rxb << 5 | map, sources | op.length << 2]);
            }
            Scheme::Evex | Scheme::Either => {
                let high = !second.or(vector_index).unwrap_or(0) >> 4 & 1;
                let masking = u8::from(self.zeroing) << 7 | number(self.mask).unwrap_or(0);
                out.extend([0x62, !rxb << 5 | !reg & 16 | map, sources | 4]);
                out.push(masking | op.length << 5 | u8::from(self.broadcasts) << 4 | high << 3);
            }
        }
        out.push(byte);
        self.encode_operands((reg & 7) << 3, op.scheme, out);
        out.extend(&immediate.to_le_bytes()[..op.immediate_bytes.into()]);
    }

    fn encode_operands(&self, reg: u8, scheme: Scheme, out: &mut Vec<u8>) {
        const NO_INDEX: u8 = 4;
        let low = |reg: Reg| reg.number as u8 & 7;
        match self.rm {
            Rm::Reg(rm) => out.push(0xc0 | reg | low(rm)),
            Rm::Mem(Mem { base: None, offset, .. }) => {
                let end = out.len() + 5 + usize::from(self.op.immediate_bytes);
                out.push(reg | 5);
                out.extend((offset - end as i32).to_le_bytes());
            }
            Rm::Mem(Mem { base: Some(base), index, shift, offset }) => {
                // EVEX scales a short offset by a size that depends on the instruction.
                let short = offset == 0 || scheme != Scheme::Evex && offset as i8 as i32 == offset;
                let (mode, bytes) = if short { (0x40, 1) } else { (0x80, 4) };
                if index.is_some() || low(base) == NO_INDEX {
                    let index = index.map_or(NO_INDEX, low);
                    out.extend([mode | reg | 4, shift << 6 | index << 3 | low(base)]);
                } else {
                    out.push(mode | reg | low(base));
                }
                out.extend(&offset.to_le_bytes()[..bytes]);
            }
        }
    }
}
