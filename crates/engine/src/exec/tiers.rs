//! The forms that one kernel is compiled to, each when a launch first needs it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::code::Code;
use super::emit;
use super::grid::Grid;
use super::native::{self, Variant};
use crate::Launch;
use crate::ir::{self, Function, Loops, Mode, TooLarge};
use crate::lanes::Isa;

/// About what native code costs to make, in the interpreter's fuel: once, and for each step.
const COMPILING: u64 = 1 << 15;
const COMPILING_A_STEP: u64 = 1 << 11;
/// A launch cannot change tiers, and nothing tells how long a loop will run. So a kernel with a
/// loop and no more steps than this is compiled at once.
const FEW_STEPS: usize = 512;

/// How kernels are compiled. All ways give the same results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    /// To native code when that pays.
    Best,
    /// To native code wherever that can be done.
    Eager,
    /// Never to native code.
    Interpreted,
    /// The same, without AVX-512.
    Narrow,
    /// Every value for each work-item, with no loop unrolled and the instructions that any host has.
    Reference,
}

/// The kernel in one [`Mode`].
struct Tier {
    interpreted: Arc<Code>,
    /// By whether there is an observer, and by the logarithm of the size of a sub-group.
    native: [[OnceLock<Option<Arc<Code>>>; 6]; 2],
}

pub struct Tiers {
    pub function: Arc<Function>,
    pub isa: Isa,
    loops: Loops,
    tuning: Tuning,
    first: Tier,
    /// For the launches that do not come in rows, if `first` needs them to.
    scattered: OnceLock<Result<Tier, TooLarge>>,
}

impl Tier {
    fn new(f: &Function, loops: &Loops, mode: Mode, isa: Isa) -> Result<Self, TooLarge> {
        let interpreted = Arc::new(emit::draft(f, loops, mode, isa)?.finish(f, loops)?);
        Ok(Self { interpreted, native: Default::default() })
    }
}

impl Tiers {
    pub fn new(mut function: Function, tuning: Tuning) -> Result<Self, TooLarge> {
        let (mode, isa) = match tuning {
            Tuning::Best | Tuning::Eager | Tuning::Interpreted => (Mode::Rows, Isa::best()),
            Tuning::Narrow => (Mode::Rows, Isa::best().min(Isa::Avx2)),
            Tuning::Reference => (Mode::Independent, Isa::Baseline),
        };
        if tuning != Tuning::Reference {
            ir::unroll(&mut function)?;
        }
        let loops = Loops::new(&mut function)?;
        let first = Tier::new(&function, &loops, mode, isa)?;
        Ok(Self {
            function: Arc::new(function),
            isa,
            loops,
            tuning,
            first,
            scattered: OnceLock::new(),
        })
    }

    pub fn private_size(&self) -> u64 {
        self.first.interpreted.private_size
    }

    /// The size of the launch's sub-groups must be a power of two, up to 32.
    pub fn choose(&self, launch: &Launch) -> Result<(Arc<Code>, Grid), TooLarge> {
        let (tier, grid) = match Grid::in_rows(launch, &self.first.interpreted) {
            Some(grid) => (&self.first, grid),
            None => {
                let scattered =
                    || Tier::new(&self.function, &self.loops, Mode::Scattered, self.isa);
                let tier = match self.first.interpreted.mode {
                    Mode::Rows => {
                        self.scattered.get_or_init(scattered).as_ref().map_err(|error| *error)?
                    }
                    _ => &self.first,
                };
                (tier, Grid::scattered(launch, &tier.interpreted))
            }
        };
        let (code, is_observed) = (&tier.interpreted, launch.observer.is_some());
        let variant = Variant { is_observed, sub_group_size: launch.sub_group_size };
        let native = &tier.native[usize::from(is_observed)][launch.sub_group_size.ilog2() as usize];
        if native.get().is_none() && self.is_hot(code, &grid) {
            native.get_or_init(|| self.compile(code, variant).map(Arc::new));
        }
        Ok((native.get().and_then(Option::as_ref).unwrap_or(code).clone(), grid))
    }

    /// Whether interpreting has cost, or is about to cost, as much as compiling would.
    fn is_hot(&self, code: &Code, grid: &Grid) -> bool {
        let work = grid.chunks.saturating_mul(code.cost).saturating_add(code.spent.load(Relaxed));
        self.isa == Isa::Avx512
            && match self.tuning {
                Tuning::Eager => true,
                Tuning::Best if !self.loops.all.is_empty() && code.steps.len() <= FEW_STEPS => true,
                Tuning::Best => work > COMPILING + COMPILING_A_STEP * code.steps.len() as u64,
                _ => false,
            }
    }

    fn compile(&self, interpreted: &Code, variant: Variant) -> Option<Code> {
        let mut draft =
            emit::draft(&self.function, &self.loops, interpreted.mode, self.isa).ok()?;
        draft.code.cost = interpreted.cost;
        native::compile(draft, &self.function, &self.loops, variant)
    }
}
