//! The passes that transform a function, and the order in which they run.
//!
//! After each pass a debug build verifies the function, and a [`Dump`] receives it.

mod aliases;
mod dce;
mod fold;
mod matrices;
mod merge;
mod params;
mod promote;
mod shuffles;
mod unroll;

use aliases::Aliases;
use unroll::Copies;

use crate::analysis::{Cfg, Loops};
use crate::dump::Dump;
use crate::function::{Function, TooLarge};
use crate::verify::{VerifyError, verify};

/// Unoptimised code takes a round for each level of pointers that it keeps in variables.
const MAX_SIMPLIFY_ROUNDS: usize = 64;
/// Each round unrolls the innermost loops.
const MAX_UNROLL_ROUNDS: usize = 4;

/// Whether [`optimise`] unrolls loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unroll {
    Never,
    ConstantTrips,
}

/// The whole pipeline. Returns the loops of the result, which code generation needs.
pub fn optimise(
    f: &mut Function,
    unroll: Unroll,
    dump: Option<&dyn Dump>,
) -> Result<Loops, TooLarge> {
    PassManager::new(f, dump).optimise(unroll)
}

/// A copy of an optimised function with its matrix instructions expanded, for launches whose rows are
/// whole sub-groups of this size. None if it has none, or some that cannot be expanded. A product
/// sums `rows_at_once` side by side.
pub fn expand_matrices(
    f: &Function,
    loops: &Loops,
    sub_group_size: u32,
    rows_at_once: usize,
) -> Option<(Function, Loops)> {
    if !matrices::is_expandable(f, &loops.order, sub_group_size as usize) {
        return None;
    }
    let (mut f, mut blocks) = (f.clone(), loops.order.clone());
    // A tile of matrices is an array, which can be promoted only once the loops over it are unrolled.
    for _ in 0..MAX_UNROLL_ROUNDS {
        if !matrices::indexes_private_memory(&f, &blocks) {
            break;
        }
        let mut unrolled = f.clone();
        let mut manager = PassManager::new(&mut unrolled, None);
        let changed = manager.unroll(Copies::AlsoMatrices).ok()?;
        let order = manager.simplify().and_then(|()| manager.latches()).ok()?.order;
        if !changed || !matrices::is_expandable(&unrolled, &order, sub_group_size as usize) {
            break;
        }
        (f, blocks) = (unrolled, order);
    }
    let mut manager = PassManager::new(&mut f, None);
    matrices::expand(manager.f, &blocks, sub_group_size as usize, rows_at_once);
    manager.after("expand-matrices");
    let loops = manager.simplify().and_then(|()| manager.latches()).ok()?;
    matrices::convert_at_loads(manager.f, &loops.order);
    manager.after("convert-at-loads");
    Some((f, loops))
}

/// Runs one pass, or the pipeline `simplify` or `optimise`. Returns whether the name is known.
pub fn run_by_name(f: &mut Function, name: &str) -> Result<bool, TooLarge> {
    let cfg = Cfg::new(f)?;
    let mut manager = PassManager::new(f, None);
    match name {
        "trivial-params" => _ = manager.trivial_params(&cfg),
        "fold" => _ = manager.fold(&cfg)?,
        "merge-blocks" => manager.merge_blocks()?,
        "dce" => manager.dce(&cfg)?,
        "promote" => _ = manager.promote(&cfg)?,
        "hoist-shuffles" => manager.hoist_shuffles()?,
        "unroll" => _ = manager.unroll(Copies::Simple)?,
        "latches" => _ = manager.latches()?,
        "simplify" => manager.simplify()?,
        "optimise" => _ = manager.optimise(Unroll::ConstantTrips)?,
        _ => return Ok(false),
    }
    manager.aliases.apply_to_function(manager.f);
    Ok(true)
}

struct PassManager<'a> {
    f: &'a mut Function,
    aliases: Aliases,
    /// The instructions that unrolling may still add.
    unroll_budget: usize,
    is_verifying: bool,
    dump: Option<&'a dyn Dump>,
    /// How many stages have been dumped, and the text of the last.
    dumped: usize,
    last_dumped: String,
}

impl<'a> PassManager<'a> {
    fn new(f: &'a mut Function, dump: Option<&'a dyn Dump>) -> Self {
        // A damaged module can use a value where it is not defined. Such a kernel computes
        // nonsense safely, and no pass is to blame for it.
        let is_verifying =
            cfg!(debug_assertions) && !matches!(verify(f), Err(VerifyError::Dominance { .. }));
        let mut this = Self {
            f,
            aliases: Aliases::default(),
            unroll_budget: unroll::MAX_GROWTH,
            is_verifying,
            dump,
            dumped: 0,
            last_dumped: String::new(),
        };
        this.after("input");
        this
    }

    fn optimise(&mut self, unroll: Unroll) -> Result<Loops, TooLarge> {
        self.simplify()?;
        // This can change a result, so it must not depend on what is unrolled.
        self.hoist_shuffles()?;
        for _ in 0..MAX_UNROLL_ROUNDS {
            if unroll == Unroll::Never || !self.unroll(Copies::Simple)? {
                break;
            }
            self.simplify()?;
        }
        self.latches()
    }

    /// Repeats the scalar passes until they find nothing more. Each feeds the next: promotion makes
    /// operands constant, and folding them makes more addresses constant.
    fn simplify(&mut self) -> Result<(), TooLarge> {
        for round in 1..=MAX_SIMPLIFY_ROUNDS {
            let cfg = Cfg::new(self.f)?;
            let mut changed = self.trivial_params(&cfg);
            changed |= self.fold(&cfg)?;
            self.merge_blocks()?;
            let cfg = Cfg::new(self.f)?;
            self.dce(&cfg)?;
            // The last round ends here, where no alias is in use.
            if round == MAX_SIMPLIFY_ROUNDS {
                break;
            }
            changed |= self.promote(&cfg)?;
            if !changed {
                break;
            }
        }
        Ok(())
    }

    fn trivial_params(&mut self, cfg: &Cfg) -> bool {
        let changed = params::remove_trivial_params(self.f, cfg, &mut self.aliases);
        self.after("trivial-params");
        changed
    }

    fn fold(&mut self, cfg: &Cfg) -> Result<bool, TooLarge> {
        fold::fold_blocks(self.f, cfg, &mut self.aliases).inspect(|_| self.after("fold"))
    }

    fn merge_blocks(&mut self) -> Result<(), TooLarge> {
        merge::merge_blocks(self.f, &mut self.aliases).inspect(|()| self.after("merge-blocks"))
    }

    fn dce(&mut self, cfg: &Cfg) -> Result<(), TooLarge> {
        dce::remove_dead(self.f, cfg, &mut self.aliases).inspect(|()| self.after("dce"))
    }

    fn promote(&mut self, cfg: &Cfg) -> Result<bool, TooLarge> {
        promote::promote(self.f, cfg, &mut self.aliases).inspect(|_| self.after("promote"))
    }

    fn hoist_shuffles(&mut self) -> Result<(), TooLarge> {
        shuffles::hoist_shuffles(self.f).inspect(|()| self.after("hoist-shuffles"))
    }

    fn unroll(&mut self, copies: Copies) -> Result<bool, TooLarge> {
        unroll::unroll_innermost(self.f, copies, &mut self.unroll_budget)
            .inspect(|_| self.after("unroll"))
    }

    fn latches(&mut self) -> Result<Loops, TooLarge> {
        Loops::new(self.f).inspect(|_| self.after("latches"))
    }

    /// Dumps and verifies what a pass has left. It resolves the aliases in a copy, so that the
    /// next pass sees the same function whether or not anyone is looking.
    fn after(&mut self, pass: &str) {
        if !self.is_verifying && self.dump.is_none() {
            return;
        }
        let mut resolved = self.f.clone();
        self.aliases.clone().apply_to_function(&mut resolved);
        if let Some(dump) = self.dump {
            let text = resolved.to_string();
            if text != self.last_dumped {
                dump.write(&format!("{:03}-{pass}.ir", self.dumped), text.as_bytes());
                self.dumped += 1;
                self.last_dumped = text;
            }
        }
        if self.is_verifying
            && let Err(error) = verify(&resolved)
        {
            unreachable!("the IR is invalid after `{pass}`: {error}");
        }
    }
}
