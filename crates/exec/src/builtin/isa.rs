//! Compiles a loop once per instruction set, and picks one at run time.

use crate::InstructionSet;

/// An instruction set that this host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

pub(super) trait Loop {
    type Output;

    /// `VECTOR` is the size of a register in bytes, and must not affect the result. Implementations
    /// are `#[inline(always)]`, so that they take on the caller's instruction set.
    fn run<const VECTOR: usize>(self) -> Self::Output;
}

/// Belongs in a loop whose body is already as wide as a vector. With AVX-512 the compiler would
/// otherwise vectorise across iterations, with gathers, at a fifth of the speed.
#[inline(always)]
pub(super) fn keep_iterations_apart() {
    std::hint::black_box(());
}

/// Asks for the block that a loop now at `block` reaches shortly. The hardware does so too, but not
/// across the end of a page.
#[inline(always)]
pub(super) fn prefetch<Block>(block: *const Block) {
    const DISTANCE: usize = 2048;
    for line in 0..size_of::<Block>() / 64 {
        let _ahead = block.cast::<i8>().wrapping_add(DISTANCE + 64 * line);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE is part of the baseline, and a prefetch does not fault on any address.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_ahead);
        }
    }
}

impl Isa {
    /// From the baseline up.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            (Level::Baseline, true),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, is_x86_feature_detected!("avx2")),
            #[cfg(target_arch = "x86_64")]
            (
                Level::Avx512,
                is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq"),
            ),
        ];
        levels.into_iter().filter_map(|(level, present)| present.then_some(Self(level)))
    }

    /// The best that the host has, up to a limit.
    pub fn best(limit: Option<InstructionSet>) -> Self {
        let is_allowed = |isa: &Self| limit != Some(InstructionSet::Avx2) || isa.0 != Level::Avx512;
        Self::available().filter(is_allowed).last().unwrap_or(Self(Level::Baseline))
    }

    pub(super) fn run<L: Loop>(self, work: L) -> L::Output {
        match self.0 {
            Level::Baseline => work.run::<16>(),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: only `available` makes this level, after finding the feature.
            Level::Avx2 => unsafe { avx2(work) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx512 => unsafe { avx512(work) },
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2<L: Loop>(work: L) -> L::Output {
    work.run::<32>()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512dq")]
fn avx512<L: Loop>(work: L) -> L::Output {
    work.run::<64>()
}
