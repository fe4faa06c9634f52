//! Tiered compilation: the forms that one kernel is compiled to, each when a launch first needs it.
//!
//! Bytecode for launches in rows is made at once. Bytecode for other launches is made on demand,
//! and native code once it is likely to repay its cost. All forms give the same results.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use zemock_ir::analysis::{LaneMode, Loops};
use zemock_ir::passes::{self, Unroll};
use zemock_ir::vcode::{Purpose, Site, SiteKind};
use zemock_ir::{Dump, Function, Signature, TooLarge, text, vcode};
use zemock_jit::abi::MAX_LANES;
use zemock_jit::{Backend, InstructionSet, Variant};

use crate::Launch;
use crate::code::{Body, Code};
use crate::grid::Grid;
use crate::lanes::{Isa, LANES};
use crate::machine::checks::Survey;

/// About what native code costs to make, in the interpreter's fuel: once, and for each instruction.
const COMPILE_COST: u64 = 1 << 15;
const COMPILE_COST_PER_INSTRUCTION: u64 = 1 << 11;
/// A batch cannot change tiers, and nothing tells how long a loop will run. So a kernel with a
/// loop and no more instructions than this is compiled at its first launch.
const SMALL_KERNEL: usize = 512;

/// Running chunks as one is not to leave fewer than this, or threads would lack work.
const MIN_WIDE_CHUNKS: u64 = 16;

/// With a word for each of so many work-items, a launch's arrays would not stay in the caches.
const STREAMING_WORK_ITEMS: u64 = 1 << 22;

/// Which tiers a kernel uses. All but `Adaptive` and `Interpreter` are for tests to compare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tiering {
    /// Native code when that pays.
    #[default]
    Adaptive,
    /// Native code wherever it can be made.
    AlwaysNative,
    /// The same, without AVX-512.
    AlwaysNativeAvx2,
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
    /// The widest instructions that any tier may use, if not all that the host has.
    pub limit: Option<InstructionSet>,
    /// Receives each form of the kernel as it is made.
    pub dump: Option<Arc<dyn Dump>>,
}

impl CompileOptions {
    /// What the interpreter and native code use.
    pub fn isa(&self) -> Isa {
        use Tiering::*;
        match self.tiering {
            Adaptive | AlwaysNative | Interpreter => Isa::best(self.limit),
            AlwaysNativeAvx2 | InterpreterAvx2 => Isa::best(Some(InstructionSet::Avx2)),
            Reference => Isa::Baseline,
        }
    }

    /// Whether native code is made before it pays.
    pub fn is_eager(&self) -> bool {
        matches!(self.tiering, Tiering::AlwaysNative | Tiering::AlwaysNativeAvx2)
    }

    /// None if kernels are to stay on the interpreter.
    pub fn backend(&self) -> Option<Backend> {
        self.isa().backend().filter(|_| self.is_eager() || self.tiering == Tiering::Adaptive)
    }
}

/// The forms of a kernel for one [`LaneMode`] and one [`Purpose`].
struct Forms {
    interpreted: Arc<Code>,
    /// What has been compiled for each kind of launch, of which there are few.
    native: RwLock<Vec<(Variant, Option<Arc<Code>>)>>,
}

impl Forms {
    /// `compile` gives nothing if it is too early for that.
    fn native(
        &self,
        variant: Variant,
        compile: impl FnOnce() -> Option<Option<Code>>,
    ) -> Option<Arc<Code>> {
        if let Some((_, code)) = self.native.read().iter().find(|known| known.0 == variant) {
            return code.clone();
        }
        let code = compile()?.map(Arc::new);
        self.native.write().push((variant, code.clone()));
        code
    }
}

/// Why a launch may count on a card's lockstep.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lockstep {
    /// It asks for wide sub-groups, and has local memory.
    InLocalMemory,
    /// Its work-group is one wide sub-group, which may share any memory.
    Anywhere,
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
    /// What a task goes on with once the sanitizer has proven local memory.
    pub later: Option<Arc<Code>>,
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
        let (unroll, mode) = match options.tiering {
            Tiering::Reference => (Unroll::Never, LaneMode::Independent),
            _ => (Unroll::ConstantTrips, LaneMode::Rows),
        };
        let isa = options.isa();
        // It would leave every operation on long vectors to the interpreter.
        let backend = options.backend().filter(|_| !function.has_vectors());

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
        let survey = Survey::new(self.function(), &interpreted.layout, launch);
        let may_be_native = survey.as_ref().is_none_or(|it| it.log_suffices);
        let native = may_be_native.then(|| self.native(forms, launch, &grid)).flatten();
        let must_prove = survey.is_some() && !self.function().locals.is_empty();
        let (code, later) = if must_prove { (None, native) } else { (native, None) };
        Ok(Choice { code: code.unwrap_or_else(|| interpreted.clone()), later, grid, survey })
    }

    fn native(&self, forms: &Forms, launch: &Launch, grid: &Grid) -> Option<Arc<Code>> {
        let (backend, layout) = (self.compiler.backend?, &forms.interpreted.layout);
        let has_small_groups =
            launch.sub_group_size > LANES as u32 && layout.is_cooperative && grid.group_chunks == 1;
        let lockstep = self.lockstep(launch).filter(|_| !has_small_groups);
        let is_observed = launch.observer.is_some();
        let geometry = grid.geometry(
            launch,
            layout,
            MAX_LANES,
            if self.compiler.options.is_eager() { 1 } else { MIN_WIDE_CHUNKS },
        );
        let is_ordered = |site: &Site| matches!(site.kind, SiteKind::Synchronising { .. });
        let is_streaming =
            launch.work_items() >= STREAMING_WORK_ITEMS && !layout.sites.iter().any(is_ordered);
        let variant = Variant {
            is_observed,
            geometry,
            has_small_groups,
            keeps_lockstep: lockstep.is_some(),
            is_streaming,
        };
        // The sanitizer must hear of a whole sub-group's meeting at once.
        let meets = layout.checks.as_ref().is_some_and(|it| it.orders_sub_groups);
        let needs_sub_groups = lockstep == Some(Lockstep::Anywhere) || meets && !has_small_groups;
        let is_enough = |lanes: usize| !needs_sub_groups || lanes >= launch.sub_group_size as usize;
        if !is_enough(geometry.lanes as usize) {
            return None;
        }
        let compile = || self.compiler.native(backend, &forms.interpreted, variant);
        let code =
            forms.native(variant, || self.compiler.is_hot(&forms.interpreted, grid).then(compile));
        code.filter(|code| is_enough(code.layout.lanes))
    }

    /// A card runs a sub-group in lockstep, so its work-items can share memory with no barrier. The
    /// interpreter keeps that order, but native code may run each chunk apart. These are the signs of
    /// such code, which is too rare to slow every launch for.
    fn lockstep(&self, launch: &Launch) -> Option<Lockstep> {
        let layout = &self.first.interpreted.layout;
        let group_size = launch.group_size.iter().product::<u32>();
        let is_one_wide_sub_group =
            group_size > LANES as u32 && group_size <= launch.sub_group_size;
        let is_one_repeated_row = launch.group_size[0] == group_size && !layout.uses_x();
        let cooperates = self.requires_wide_sub_groups && layout.is_cooperative;
        if is_one_wide_sub_group && (cooperates || is_one_repeated_row) {
            return Some(Lockstep::Anywhere);
        }
        (self.requires_wide_sub_groups && !self.function().locals.is_empty())
            .then_some(Lockstep::InLocalMemory)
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
            let name = if purpose == Purpose::Check { &format!("{name}-checked") } else { name };
            dump.write(&format!("shapes-{name}.ir"), shapes.as_bytes());
            dump.write(&format!("vcode-{name}.txt"), code.to_string().as_bytes());
        }
        let interpreted = Arc::new(Code::interpreted(code, f, loops, self.isa)?);
        Ok(Forms { interpreted, native: Default::default() })
    }

    /// Whether interpreting has cost, or is about to cost, as much as compiling would.
    fn is_hot(&self, code: &Code, grid: &Grid) -> bool {
        let Body::Interpreted(bytecode) = &code.body else { return false };
        let size = bytecode.insts.len();
        let work =
            grid.chunks.saturating_mul(code.cost).saturating_add(code.fuel_used.load(Relaxed));
        self.options.is_eager()
            || (!self.loops.all.is_empty() && size <= SMALL_KERNEL)
            || work > COMPILE_COST + COMPILE_COST_PER_INSTRUCTION * size as u64
    }

    fn native(&self, backend: Backend, interpreted: &Code, variant: Variant) -> Option<Code> {
        let (mode, dump) = (interpreted.layout.mode, self.options.dump.as_deref());
        let (code, native) = backend.compile(&self.function, &self.loops, mode, variant, dump)?;
        Some(Code::native(&code, native, self.isa, interpreted.cost))
    }
}
