//! Tiered compilation: the forms that one kernel is compiled to, each when a launch first needs it.
//!
//! Bytecode for launches in rows is made at once. Bytecode for other launches is made on demand,
//! and native code once it is likely to repay its cost. All forms give the same results.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use zemock_ir::analysis::{LaneMode, Loops};
use zemock_ir::passes::{self, Unroll};
use zemock_ir::vcode::Purpose;
use zemock_ir::{Dump, Function, Signature, TooLarge, text, vcode};
use zemock_jit::{Backend, Variant};

use crate::Launch;
use crate::code::{Body, Code};
use crate::grid::Grid;
use crate::lanes::{Isa, LANES};
use crate::machine::checks::Survey;

/// About what native code costs to make, in the interpreter's fuel: once, and for each instruction.
const COMPILE_COST: u64 = 1 << 15;
const COMPILE_COST_PER_INSTRUCTION: u64 = 1 << 11;
/// A launch cannot change tiers, and nothing tells how long a loop will run. So a kernel with a
/// loop and no more instructions than this is compiled at its first launch.
const SMALL_KERNEL: usize = 512;

/// Which tiers a kernel uses. All but the first and the third are for tests to compare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tiering {
    /// Native code when that pays.
    #[default]
    Adaptive,
    /// Native code wherever it can be made.
    AlwaysNative,
    Interpreter,
    /// The interpreter, without AVX-512.
    InterpreterAvx2,
    /// The interpreter with every value for each work-item, no loop unrolled, and only the
    /// instructions that any host has.
    Reference,
}

#[derive(Clone, Default)]
pub struct CompileOptions {
    pub tiering: Tiering,
    /// Receives each form of the kernel as it is made.
    pub dump: Option<Arc<dyn Dump>>,
}

/// The forms of a kernel for one [`LaneMode`] and one [`Purpose`].
struct Forms {
    interpreted: Arc<Code>,
    /// By the logarithm of the size of a sub-group. The last is for the widest sub-groups in small
    /// work-groups.
    native: [OnceLock<Option<Arc<Code>>>; 7],
}

impl Forms {
    fn native(&self, variant: Variant) -> &OnceLock<Option<Arc<Code>>> {
        let shape = variant.sub_group_size.ilog2() + u32::from(variant.has_small_groups);
        &self.native[shape as usize]
    }
}

/// What all the forms are made from.
struct Compiler {
    function: Arc<Function>,
    loops: Loops,
    isa: Isa,
    options: CompileOptions,
    /// None if the kernel is to stay on the interpreter.
    backend: Option<Backend>,
}

pub struct Tiers {
    compiler: Compiler,
    first: Forms,
    /// For the launches that do not come in rows, if `first` needs them to.
    scattered: OnceLock<Result<Forms, TooLarge>>,
    /// The same two, for launches with an observer.
    checked: [OnceLock<Result<Forms, TooLarge>>; 2],
    /// The kernel asks for sub-groups of more than one chunk.
    requires_wide_sub_groups: bool,
}

/// How a launch is run.
pub struct Choice {
    pub code: Arc<Code>,
    pub grid: Grid,
    /// Present if the launch has an observer.
    pub survey: Option<Survey>,
}

impl Tiers {
    pub fn new(
        signature: &Signature,
        mut function: Function,
        options: CompileOptions,
    ) -> Result<Self, TooLarge> {
        let (unroll, mode, isa) = match options.tiering {
            Tiering::Adaptive | Tiering::AlwaysNative | Tiering::Interpreter => {
                (Unroll::ConstantTrips, LaneMode::Rows, Isa::best())
            }
            Tiering::InterpreterAvx2 => {
                (Unroll::ConstantTrips, LaneMode::Rows, Isa::best().min(Isa::Avx2))
            }
            Tiering::Reference => (Unroll::Never, LaneMode::Independent, Isa::Baseline),
        };
        let wants_native = matches!(options.tiering, Tiering::Adaptive | Tiering::AlwaysNative);
        // It would leave every operation on long vectors to the interpreter.
        let backend = Backend::for_host().filter(|_| wants_native && !function.has_vectors());

        let loops = passes::optimise(&mut function, unroll, options.dump.as_deref())?;
        let compiler = Compiler { function: Arc::new(function), loops, isa, options, backend };
        Ok(Self {
            first: compiler.bytecode(mode, Purpose::Run)?,
            compiler,
            scattered: OnceLock::new(),
            checked: Default::default(),
            requires_wide_sub_groups: signature.required_sub_group_size > Some(LANES as u32),
        })
    }

    pub fn function(&self) -> &Arc<Function> {
        &self.compiler.function
    }

    pub fn isa(&self) -> Isa {
        self.compiler.isa
    }

    pub fn private_size(&self) -> u64 {
        self.first.interpreted.layout.private_size
    }

    /// The code and the grid for a launch, whose sub-groups must have a power of two, up to 32, of
    /// work-items.
    pub fn choose(&self, launch: &Launch) -> Result<Choice, TooLarge> {
        let mode = self.first.interpreted.layout.mode;
        let (first, scattered, purpose) = match (&launch.observer, &self.checked) {
            (None, _) => (&self.first, &self.scattered, Purpose::Run),
            (Some(_), [first, scattered]) => {
                (self.forms(first, mode, Purpose::Check)?, scattered, Purpose::Check)
            }
        };
        let (forms, grid) = match Grid::in_rows(launch, &first.interpreted.layout) {
            Some(grid) => (first, grid),
            None => {
                let forms = match mode {
                    LaneMode::Rows => self.forms(scattered, LaneMode::Scattered, purpose)?,
                    _ => first,
                };
                (forms, Grid::scattered(launch, &forms.interpreted.layout))
            }
        };
        let interpreted = &forms.interpreted;
        let variant = Variant {
            is_observed: launch.observer.is_some(),
            sub_group_size: launch.sub_group_size,
            has_small_groups: launch.sub_group_size > LANES as u32
                && interpreted.layout.is_cooperative
                && grid.group_chunks == 1,
        };
        let survey = Survey::new(self.function(), &interpreted.layout, launch);
        let stays_interpreted = !variant.has_small_groups && self.may_count_on_lockstep(launch)
            || survey.as_ref().is_some_and(|it| !self.can_check_natively(it, launch));
        if stays_interpreted {
            return Ok(Choice { code: interpreted.clone(), grid, survey });
        }
        let native = forms.native(variant);
        if native.get().is_none() && self.compiler.is_hot(interpreted, &grid) {
            native.get_or_init(|| self.compiler.native(interpreted, variant).map(Arc::new));
        }
        let code = native.get().and_then(Option::as_ref).unwrap_or(interpreted).clone();
        Ok(Choice { code, grid, survey })
    }

    /// Native code follows no values, and leaves each access to the sanitizer at a high price. That
    /// pays where the time goes into loops that have none, or into one work-item alone.
    fn can_check_natively(&self, survey: &Survey, launch: &Launch) -> bool {
        let pays = !self.compiler.loops.all.is_empty()
            && (!survey.has_access_in_loop || launch.work_items() == 1);
        survey.reads_only_settled_memory
            && (pays || self.compiler.options.tiering == Tiering::AlwaysNative)
    }

    /// A card runs a sub-group in lockstep, so its work-items can share memory with no barrier. The
    /// interpreter keeps that order, but native code runs each chunk apart. These are the signs of
    /// such code, which is too rare to slow every launch for.
    fn may_count_on_lockstep(&self, launch: &Launch) -> bool {
        let layout = &self.first.interpreted.layout;
        let group_size = launch.group_size.iter().product::<u32>();
        let is_one_wide_sub_group =
            group_size > LANES as u32 && group_size <= launch.sub_group_size;
        let shares =
            !self.function().locals.is_empty() || (is_one_wide_sub_group && layout.is_cooperative);
        let is_one_repeated_row =
            is_one_wide_sub_group && launch.group_size[0] == group_size && !layout.uses_x();
        (self.requires_wide_sub_groups && shares) || is_one_repeated_row
    }

    /// Forms that are made when they are first needed.
    fn forms<'a>(
        &self,
        cell: &'a OnceLock<Result<Forms, TooLarge>>,
        mode: LaneMode,
        purpose: Purpose,
    ) -> Result<&'a Forms, TooLarge> {
        cell.get_or_init(|| self.compiler.bytecode(mode, purpose)).as_ref().map_err(|error| *error)
    }
}

impl Compiler {
    fn bytecode(&self, mode: LaneMode, purpose: Purpose) -> Result<Forms, TooLarge> {
        let (f, loops) = (&*self.function, &self.loops);
        let code = vcode::build(f, loops, mode, purpose)?;
        if let Some(dump) = &self.options.dump {
            let (name, shapes) = (code.mode.name(), text::with_shapes(f, loops, code.mode)?);
            dump.write(&format!("shapes-{name}.ir"), shapes.as_bytes());
            let name = if purpose == Purpose::Check { &format!("{name}-checked") } else { name };
            dump.write(&format!("vcode-{name}.txt"), code.to_string().as_bytes());
        }
        let interpreted = Arc::new(Code::interpreted(code, f, loops, self.isa)?);
        Ok(Forms { interpreted, native: Default::default() })
    }

    /// Whether interpreting has cost, or is about to cost, as much as compiling would.
    fn is_hot(&self, code: &Code, grid: &Grid) -> bool {
        let (Some(_), Body::Interpreted(bytecode)) = (self.backend, &code.body) else {
            return false;
        };
        let size = bytecode.insts.len();
        let work =
            grid.chunks.saturating_mul(code.cost).saturating_add(code.fuel_used.load(Relaxed));
        self.options.tiering == Tiering::AlwaysNative
            || (!self.loops.all.is_empty() && size <= SMALL_KERNEL)
            || work > COMPILE_COST + COMPILE_COST_PER_INSTRUCTION * size as u64
    }

    fn native(&self, interpreted: &Code, variant: Variant) -> Option<Code> {
        // Few kernels come this far, so the vector code is built again and not kept.
        let purpose = if variant.is_observed { Purpose::Check } else { Purpose::Run };
        let code =
            vcode::build(&self.function, &self.loops, interpreted.layout.mode, purpose).ok()?;
        let native =
            self.backend?.compile(&code, &self.loops, variant, self.options.dump.as_deref())?;
        Some(Code::native(&code, native, self.isa, interpreted.cost))
    }
}
