//! Explicit SIMD: the modules of SPV_INTEL_vector_compute, in which a work-item is one hardware
//! thread and the parallelism is inside long vectors.
//!
//! Such a vector is *packed* into one value of the IR, instead of being split into scalars. What
//! SPIR-V lacks arrives as imports named `llvm.genx.NAME.TYPES`, which intel/vc-intrinsics defines.
//! This module sorts those calls among its children.

mod arithmetic;
mod atomic;
mod contraction;
mod elementwise;
mod instructions;
mod invoke;
mod matrix;
mod media;
mod memory;
mod regions;
mod simt;
mod surface;
mod sync;
mod vector;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spirv::LinkageType;
use zemock_ir::{Block, Value, Values};

use super::{Lowering, Operand};
use crate::error::{Result, invalid, unsupported};
use crate::scope::Symbol;
use crate::types::Type;

const PREFIXES: [&str; 2] = ["llvm.genx.", "llvm.masked."];
pub const INVOKE_SIMD: &str = "__builtin_invoke_simd";

/// What explicit SIMD adds to the state of lowering a kernel.
#[derive(Default)]
pub struct State {
    /// The bytes in each packed vector.
    sizes: FxHashMap<Value, u64>,
    /// The numbers of the constant vectors.
    constants: FxHashMap<Arc<[u8]>, u32>,
    /// An unreachable block, whose parameters stand in for the elements of vectors.
    stand_ins: Option<Block>,
    /// The local variable that `slm_init` asked for.
    shared_local: Option<usize>,
    /// The addresses of the buffers that have a surface index, by that index.
    surfaces: Vec<Value>,
    named_barriers: Option<sync::NamedBarriers>,
    /// The private buffers of the operands of matrices and blocks, by operand and size.
    buffers: FxHashMap<(usize, u64), Value>,
    /// The lane for which a function of [`simt`] is being inlined.
    lane: Option<u32>,
}

/// A call to an intrinsic.
#[derive(Clone, Copy)]
struct Call<'c, 'a> {
    /// Without the prefix and the types.
    name: &'c str,
    ty: &'a Type,
    arguments: &'c [Operand<'a>],
}

impl<'c, 'a> Call<'c, 'a> {
    /// The first arguments.
    fn take<const N: usize>(self) -> Result<&'c [Operand<'a>; N]> {
        self.arguments.first_chunk().map_or_else(|| self.malformed(), Ok)
    }

    /// The same call without its first arguments.
    fn skip(self, count: usize) -> Self {
        Self { arguments: self.arguments.get(count..).unwrap_or_default(), ..self }
    }

    fn malformed<T>(self) -> Result<T> {
        invalid(format!("a call to the ESIMD intrinsic {} has wrong arguments", self.name))
    }
}

/// Whether a function of this name is lowered here. One that we lack is refused by its name.
pub fn is_intrinsic(name: &str) -> bool {
    PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || name.contains(INVOKE_SIMD)
}

/// The name of an intrinsic without its prefix, and without suffixes such as `.v16f32.i16`.
fn stem(symbol: &str) -> Option<String> {
    let words = PREFIXES.iter().find_map(|prefix| symbol.strip_prefix(prefix))?.split('.');
    let is_type = |word: &str| {
        word.strip_prefix(['v', 'i', 'f', 'p']).is_some_and(|it| it.starts_with(char::is_numeric))
    };
    Some(words.take_while(|word| !is_type(word)).collect::<Vec<_>>().join("."))
}

impl<'a> Lowering<'a> {
    /// The result of a call, if the callee is an intrinsic of explicit SIMD, one of LLVM's on long
    /// vectors, or a function with lanes. The arguments may be packed.
    #[inline(never)]
    pub(super) fn simd_call(
        &mut self,
        callee: Symbol<'a>,
        ty: &'a Type,
        arguments: &[Operand<'a>],
    ) -> Result<Option<Values>> {
        let Some((symbol, LinkageType::Import)) = callee.unit.module.linkage(callee.id) else {
            return self.simt_call(callee, ty, arguments);
        };
        if symbol.contains(INVOKE_SIMD) {
            return self.invoke_simd(Call { name: "invoke_simd", ty, arguments }).map(Some);
        }
        let Some(name) = stem(&symbol) else {
            return self.llvm_on_vectors(Call { name: &symbol, ty, arguments });
        };
        let families = [
            Self::simd_region,
            Self::simd_memory,
            Self::simd_atomic,
            Self::simd_sync,
            Self::simd_matrix,
            Self::simd_media,
            Self::simd_arithmetic,
        ];
        for family in families {
            if let Some(parts) = family(self, Call { name: &name, ty, arguments })? {
                return Ok(Some(parts));
            }
        }
        if name.starts_with("raw.send") {
            return unsupported(format!("a raw send to the hardware ({symbol})"));
        }
        unsupported(format!("the ESIMD intrinsic {symbol}"))
    }

    /// An argument that is a scalar, or a vector of one.
    fn only(&self, argument: &Operand) -> Result<Value> {
        match argument.parts[..] {
            [value] if argument.ty.scalars == 1 => Ok(value),
            _ => invalid("an argument of an ESIMD intrinsic is not a scalar"),
        }
    }

    /// An argument that must be a constant.
    fn immediate(&self, argument: &Operand) -> Result<u64> {
        let constant = self.f.as_constant(self.only(argument)?);
        constant.map_or_else(|| invalid("an argument of an ESIMD intrinsic is not a constant"), Ok)
    }
}
