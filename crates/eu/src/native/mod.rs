//! Native code for a kernel that has run for long enough.
//!
//! It works on a thread's registers where the interpreter has them, so either can go on where the other
//! stops. It has the common steps, all branches, and loads and stores of neighbouring elements within
//! the mapping that their site last reached. For all else it *pauses*.

mod arithmetic;
mod blocks;
mod branches;
mod frame;
mod messages;
mod steps;
mod values;

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use blocks::Pause;
pub use frame::{Frame, Storage};
use zemock_exec::CompileOptions;
use zemock_jit::routine::{Entry, Routine};

use crate::code::{Code, Label};
use crate::ops::Step;

/// About what native code costs to make, in the interpreter's fuel: once, and for each step or block.
const COMPILE_COST: u64 = 1 << 15;
const COMPILE_COST_PER_STEP: u64 = 1 << 10;
/// Compiling more steps and blocks than this would hold a launch up for too long.
const MAX_SIZE: usize = 1 << 17;

/// Makes a kernel's native code once interpreting has cost about as much as that does.
pub struct NativeTier {
    options: CompileOptions,
    /// The fuel that is still to be spent first. Zero once that is over, or if it never will be.
    due: AtomicU64,
    native: OnceLock<Native>,
}

pub struct Native {
    routine: Routine,
    /// By block: where its steps start, if it is worth going there.
    entries: Vec<Option<Entry>>,
    /// By the number that the routine leaves with.
    pauses: Vec<Pause<Entry>>,
}

/// Where the interpreter is to go on.
pub enum Place {
    Start(Label),
    Exit(Label),
}

impl NativeTier {
    pub fn new(code: &Code, options: CompileOptions) -> Self {
        let size = code.steps.len() + code.blocks.len();
        let is_possible = options.backend().is_some() && size <= MAX_SIZE;
        let due = if is_possible { COMPILE_COST + COMPILE_COST_PER_STEP * size as u64 } else { 0 };
        let tier = Self { options, due: due.into(), native: OnceLock::new() };
        if tier.options.is_eager() {
            tier.spend(code, due);
        }
        tier
    }

    #[inline(always)]
    pub fn native(&self) -> Option<&Native> {
        self.native.get()
    }

    /// Whether native code is still to be made.
    #[inline(always)]
    pub fn is_awaited(&self) -> bool {
        self.due.load(Relaxed) > 0
    }

    /// The one task that spends the last of the fuel compiles. The others go on meanwhile.
    pub fn spend(&self, code: &Code, fuel: u64) {
        let spend = |due: u64| (due > 0).then(|| due.saturating_sub(fuel));
        if self.due.fetch_update(Relaxed, Relaxed, spend).is_ok_and(|due| due <= fuel)
            && let Some(native) = Native::new(code, &self.options)
        {
            self.native.get_or_init(|| native);
        }
    }
}

impl Native {
    fn new(code: &Code, options: &CompileOptions) -> Option<Self> {
        let blocks::Translation { out, entries, pauses } =
            blocks::translate(code, options.backend()?.begin_routine());
        let routine = Routine::new(out, Storage::SPILLS)?;
        if let Some(dump) = &options.dump {
            dump.write("native.bin", routine.code());
        }
        let entry = |label| routine.entry(label);
        let entries = entries.into_iter().map(|label| label.map(entry)).collect();
        let pauses = pauses.into_iter().map(|pause| pause.map(entry)).collect();
        Some(Self { routine, entries, pauses })
    }

    /// Runs from the steps of a block on. None if the interpreter would do that block as quickly.
    ///
    /// # Safety
    /// `code` is what this was made from, and `storage` is for the thread that has `frame`, in a task of
    /// that kernel.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        code: &Code,
        block: Label,
        frame: &mut Frame,
        storage: &mut Storage,
        fuel: &mut i64,
    ) -> Option<Place> {
        let mut entry = self.entries[block as usize]?;
        loop {
            let [storage, frame_bytes] = [(&raw mut *storage).cast(), (&raw mut *frame).cast()];
            // SAFETY: every operand is at an offset that wraps within the registers. Memory is reached
            // only below the limits of the task's transfers, which hold as they do for the interpreter.
            let number = unsafe { self.routine.run(entry, storage, frame_bytes, fuel) };
            match self.pauses[number] {
                Pause::Start(block) => return Some(Place::Start(block)),
                Pause::Exit(block) => return Some(Place::Exit(block)),
                Pause::Steps { first, end, then } => {
                    Step::run_all(&code.steps[first as usize..end as usize], &mut frame.registers);
                    entry = then;
                }
            }
        }
    }
}
