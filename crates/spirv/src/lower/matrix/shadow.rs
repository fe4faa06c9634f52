//! Where the matrices of variables are kept: in shadow memory.
//!
//! LLVM gives a cooperative matrix the size of a pointer, and counts on that in the offsets and
//! sizes that it computes. A work-item's fragment does not fit in those eight bytes. So a variable
//! with matrices in it has a *shadow*: a second variable, larger by a factor that is the same for the
//! whole kernel. A matrix's fragment is in the shadow of its eight bytes.
//!
//! A fragment is thus found from the matrix's address alone. Whatever copies or fills bytes does the
//! same to their shadow, so that matrices go along with the structs and arrays that hold them. The
//! bytes themselves hold only a [stamp](super::stamp), which shows when they were moved in another way.

use rustc_hash::FxHashMap;
use zemock_ir::address::NUMBER_SHIFT;
use zemock_ir::ops::{Func, Width};
use zemock_ir::{Align, Op, Terminator, Value};

use super::stamp::{STAMP_BYTES, Stamps, StoredMatrix};
use crate::error::{Result, unsupported};
use crate::lower::Lowering;
use crate::lower::memory::copy_sized;
use crate::types::{Kind, Type};

/// What a matrix takes in a variable.
const MATRIX_BYTES: u64 = 8;
/// Enough for the fragments of one instruction of the matrix units.
const LEAST_FACTOR: u64 = 8;

pub struct Shadows {
    /// Each variable that has a shadow, and that shadow, in the calls that are being inlined.
    pub live: Vec<[Value; 2]>,
    /// For a value that was loaded, the shadow that its bytes had then, or null.
    of_values: FxHashMap<Value, Value>,
    /// The bytes of shadow for each byte. They are whole words, and so can be cleared by words.
    factor: u64,
    largest_fragment: u64,
    pub(super) stamps: Option<Stamps>,
}

impl Default for Shadows {
    fn default() -> Self {
        Self::with_factor(LEAST_FACTOR)
    }
}

impl Shadows {
    fn with_factor(factor: u64) -> Self {
        let (live, of_values) = Default::default();
        Self { live, of_values, factor, largest_fragment: 0, stamps: None }
    }

    /// The shadows with which to lower the kernel again, if its fragments did not fit in these.
    pub fn enlarged(&self) -> Option<Self> {
        let bytes = STAMP_BYTES + self.largest_fragment;
        let factor = bytes.div_ceil(MATRIX_BYTES).next_multiple_of(LEAST_FACTOR);
        (factor > self.factor).then(|| Self::with_factor(factor))
    }
}

impl Lowering<'_> {
    /// A new private variable, with a shadow if it needs one.
    pub fn private_variable(&mut self, ty: &Type) -> Result<Value> {
        let variable = self.f.private(ty.size);
        if ty.has_matrix || self.may_hold_moved_matrices(ty) {
            // The cap is far past the limit of private memory, and keeps sums of sizes from overflowing.
            let shadow = self.f.private((ty.size * self.shadows.factor).min(u32::MAX.into()));
            self.shadows.live.push([variable, shadow]);
        }
        if ty.has_matrix {
            self.clear_stamps(ty, variable)?;
        }
        Ok(variable)
    }

    /// The translator sends a `memmove` of a constant size through an array of so many bytes.
    fn may_hold_moved_matrices(&self, ty: &Type) -> bool {
        let is_bytes = matches!(&ty.kind, Kind::Array(element, _) if element.size == 1);
        let is_as_large = |&[variable, _]: &[Value; 2]| matches!(self.f[variable].op, Op::Private { size } if size >= ty.size);
        is_bytes && self.shadows.live.iter().any(is_as_large)
    }

    fn scaled(&mut self, bytes: Value) -> Value {
        self.f.with_constant(Func::Mul, bytes, self.shadows.factor)
    }

    /// The address of the fragment of the matrix that is at `address`, to read or write its elements.
    pub fn fragment_at(&mut self, matrix: &Type, address: Value) -> Result<Value> {
        let bytes = self.fragment(matrix)?.bytes();
        let (stored, fragment) = self.stored_matrix(bytes, address)?;
        self.check_stamp(stored);
        self.renew_stamp(stored);
        Ok(fragment)
    }

    /// The matrix at `address`, and the address of its fragment of `size` bytes.
    pub(super) fn stored_matrix(
        &mut self,
        size: u64,
        address: Value,
    ) -> Result<(StoredMatrix, Value)> {
        self.shadows.largest_fragment = self.shadows.largest_fragment.max(size);
        let shadow = self.shadow_of(address)?;
        if self.f.as_constant(shadow).is_some() {
            return unsupported("a cooperative matrix in a variable of another type");
        }
        Ok((StoredMatrix { bytes: address, shadow }, self.f.offset(shadow, STAMP_BYTES)))
    }

    /// The private variable that an address is computed from, if the code so far shows it.
    fn known_variable(&self, address: Value) -> Option<Value> {
        let base = |&sum: &Value| self.f.as_pure(sum, Func::Add).map(|[base, _]| base);
        let mut bases = std::iter::successors(Some(address), base).take(16);
        bases.find(|&base| matches!(self.f[base].op, Op::Private { .. }))
    }

    /// The shadow of an address, or null. An address tells its variable by its top bits, so this
    /// works wherever a pointer has been. Once the passes know the variable, the search folds away.
    pub(super) fn shadow_of(&mut self, address: Value) -> Result<Value> {
        self.f.charge(16 * self.shadows.live.len())?;
        let origin = self.known_variable(address).unwrap_or(address);
        let f = &mut self.f;
        let number = f.with_constant(Func::LShr, origin, NUMBER_SHIFT);
        let mut found = [address, f.constant(Width::W64, 0)];
        for candidate in &self.shadows.live {
            let other = f.with_constant(Func::LShr, candidate[0], NUMBER_SHIFT);
            let is_it = f.compare(Func::Eq, number, other);
            found = [0, 1].map(|side| f.select(is_it, candidate[side], found[side]));
        }
        let [variable, shadow] = found;
        let offset = f.apply(Func::Sub, [address, variable]);
        let offset = self.scaled(offset);
        Ok(self.f.apply(Func::Add, [shadow, offset]))
    }

    /// Goes with a copy of `size` bytes, or without a source with a fill.
    pub fn copy_shadow(&mut self, target: Value, source: Option<Value>, size: Value) -> Result<()> {
        if self.shadows.live.is_empty() {
            return Ok(());
        }
        let source = source.map(|source| self.shadow_of(source)).transpose()?;
        self.write_shadow(target, source, size)
    }

    /// Goes with any load that may be private, and keeps the shadow for a store of the value. LLVM
    /// makes such pairs of a copy of eight bytes, where the variable is known, and the translator
    /// makes a loop over bytes of a `memmove`.
    pub fn load_shadow(&mut self, address: Value, loaded: &[Value]) -> Result<()> {
        let (&[value], false) = (loaded, self.shadows.live.is_empty()) else { return Ok(()) };
        let width = self.f[value].width;
        if width != Width::W8 && (width != Width::W64 || self.known_variable(address).is_none()) {
            return Ok(());
        }
        let shadow = self.shadow_of(address)?;
        if self.f.as_constant(shadow).is_some() {
            return Ok(());
        }
        let (bytes, null) = (width.bytes() * self.shadows.factor, self.f.constant(Width::W64, 0));
        let (kept, after) = (self.f.private(bytes), self.f.block());
        let is_null = self.f.compare(Func::Eq, shadow, null);
        self.f.branch_if(is_null, after.into());
        self.copy_fragment(kept, shadow, bytes);
        self.f.terminate(Terminator::Jump(after.into()));
        self.f.current = after;
        self.shadows.of_values.insert(value, self.f.select(is_null, null, kept));
        Ok(())
    }

    /// Goes with any store. A 64-bit zero is what LLVM makes of a fill of eight bytes.
    pub fn store_shadow(&mut self, address: Value, stored: &[Value]) -> Result<()> {
        let (&[value], false) = (stored, self.shadows.live.is_empty()) else { return Ok(()) };
        let kept = self.shadows.of_values.get(&value).copied();
        if kept.is_none() && value != self.f.constant(Width::W64, 0) {
            return Ok(());
        }
        let size = self.f.constant(Width::W64, self.f[value].width.bytes());
        self.write_shadow(address, kept, size)
    }

    /// Replaces the shadow of `size` bytes at an address, if they have one. Where the source is
    /// none or null, their matrices become zeros.
    fn write_shadow(&mut self, address: Value, source: Option<Value>, size: Value) -> Result<()> {
        let target = self.shadow_of(address)?;
        if self.f.as_constant(target).is_some() {
            return Ok(());
        }
        let size = self.f.resize(size, Width::W64);
        let (bytes, f) = (self.scaled(size), &mut self.f);
        let (zero, clear, after) = (f.constant(Width::W64, 0), f.block(), f.block());
        let source = source.unwrap_or(zero);
        for (shadow, if_null) in [(target, after), (source, clear)] {
            let is_null = f.compare(Func::Eq, shadow, zero);
            f.branch_if(is_null, if_null.into());
        }
        copy_sized(f, [target, source, bytes], [Align::BYTE; 2]);
        f.terminate(Terminator::Jump(after.into()));
        f.current = clear;
        f.count_up([zero, bytes], |f, offset| {
            let word = f.apply(Func::Add, [target, offset]);
            f.store(word, zero, Align::BYTE);
            f.offset(offset, Width::W64.bytes())
        });
        f.terminate(Terminator::Jump(after.into()));
        f.current = after;
        Ok(())
    }
}
