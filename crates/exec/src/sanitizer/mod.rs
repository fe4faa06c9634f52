//! The sanitizer, which looks for mistakes inside a kernel whose launch has an observer.
//!
//! Such a launch runs bytecode of its own, in which a *hook* comes before each instruction. A hook
//! has the instruction's operands, sees what it is about to do, and keeps the shadows of
//! `zemock_shadow` up to date. It changes no result, and leaves an access that is out of bounds to
//! the instruction. So the handlers know nothing of checks, and an unobserved launch pays nothing.
//!
//! A launch that cannot meet an undefined value needs no hooks. It may run as native code, whose
//! access log the module `log` reads.

mod access;
mod chunk;
mod log;
mod matrix;
mod memory;
mod races;
mod teams;
mod values;
mod vector;
mod window;

pub use log::{LogReader, open_barriers};
use zemock_ir::vcode::{Check, CheckTables, Kind, Uniform};
use zemock_ir::{GroupScope, Input, Op};
use zemock_shadow::race::{RaceShadow, Teams};
use zemock_shadow::undefined::{DEFINED, UNDEFINED, Undefined};

use crate::bytecode::{Handler, Instruction};
use crate::lanes::{Isa, LANES, Lanes};
use crate::machine::checks::{BatchChecks, LaunchChecks, Source, Taint};
use crate::machine::{BatchContext, LaunchPlan, Machine};

/// A batch while a hook runs.
struct Sanitizer<'a, 'm> {
    machine: &'a mut Machine<'m>,
    plan: &'m LaunchPlan,
    launch: &'m LaunchChecks,
    tables: &'m CheckTables,
    batch: &'a mut BatchChecks,
}

/// Makes a function with the signature of a [`Handler`] of a method of [`Sanitizer`].
macro_rules! handler {
    ($method:ident) => {
        |inst, machine, lanes| handler!($method(inst, machine, lanes))
    };
    ($method:ident $(::<$words:ty>)?($inst:ident, $machine:ident, $lanes:ident)) => {
        $crate::sanitizer::with_sanitizer(
            $machine,
            #[inline(always)]
            // SAFETY: see `Handler`.
            |sanitizer| unsafe { sanitizer.$method$(::<$words>)?($inst, $lanes) },
        )
        .unwrap_or(Ok(()))
    };
}
use handler;

/// What runs before `inst`, or in its place if it is only a check.
pub fn hook(inst: &Instruction, isa: Isa) -> Handler {
    match (inst.kind, inst.op) {
        (Kind::Pure(_) | Kind::Move { .. }, _) => handler!(compute),
        (Kind::Access(..), _) => access::load_or_store(isa),
        (Kind::Check(Check::Branch), _) => handler!(branch),
        (Kind::Check(Check::Divisor), _) => handler!(divisor),
        (Kind::Check(Check::Fence), _) => handler!(fence),
        (Kind::Check(Check::Barrier(GroupScope::Group)), _) => handler!(group_barrier),
        (Kind::Check(Check::Barrier(GroupScope::SubGroup)), _) => handler!(sub_group_barrier),
        (_, Op::Atomic(_)) => access::atomic(isa),
        (_, Op::Copy { .. }) => handler!(copy),
        (_, Op::Shuffle(_)) => handler!(shuffle),
        (_, Op::Scan(..)) => handler!(scan),
        (_, Op::Vector(_)) => handler!(vector),
        (_, Op::MatrixProduct(_)) => handler!(matrix_product),
        (_, Op::BlockAccess(_)) => handler!(block_access),
        _ => handler!(opaque),
    }
}

/// None if the launch is not checked.
#[inline(always)]
fn with_sanitizer<T>(machine: &mut Machine, work: impl FnOnce(&mut Sanitizer) -> T) -> Option<T> {
    let plan = machine.plan;
    let (launch, tables) = (plan.checks.as_deref()?, plan.layout.checks.as_ref()?);
    let mut batch = machine.context.checks.take()?;
    let result = work(&mut Sanitizer { machine, plan, launch, tables, batch: &mut batch });
    machine.context.checks = Some(batch);
    Some(result)
}

/// Gives a batch's storage its shadows, if the launch is checked. The prologue has yet to run.
pub fn prepare(machine: &mut Machine, is_native: bool) {
    let (plan, context) = (machine.plan, &mut *machine.context);
    context.checks = None;
    let Some(launch) = &plan.checks else { return };
    let mut batch = Box::<BatchChecks>::default();
    let local_bytes = context.private.addr() - context.local.addr();
    let bytes =
        context.constants.addr() - context.local.addr() + plan.layout.vectors.constants.len();
    batch.shadow = vec![DEFINED; bytes];
    batch.local_races =
        (local_bytes > 0 && !is_native).then(|| RaceShadow::new(local_bytes as u64));
    batch.follows_values = !is_native;
    batch.sites.resize(plan.layout.sites.len(), Default::default());
    for &(register, width, uniform) in &plan.layout.uniforms {
        if matches!(uniform, Uniform::Input(Input::Unwritten)) && !launch.survey.trusts_variables {
            let undefined = Undefined { bits: width.mask(), is_computed: false };
            batch.registers.set(register, 0, false, Taint { undefined, source: Source::Register });
        }
    }
    context.checks = Some(batch);
}

/// Starts on new work-items, whose variables nothing has written.
#[inline(never)]
pub fn start_batch(machine: &mut Machine, everyone: &Lanes) {
    let groups = machine.group(everyone.chunks().checked_ilog2().unwrap_or(0) as usize) + 1;
    let (plan, context) = (machine.plan, &mut *machine.context);
    let (Some(launch), Some(batch)) = (&plan.checks, &mut context.checks) else { return };
    let lanes = |chunks: u64| (chunks * LANES as u64) as u32;
    let teams = Teams {
        batch: lanes(plan.chunks as u64),
        group: if plan.layout.is_cooperative { lanes(plan.grid.group_chunks) } else { 0 },
        sub_group: plan.launch.sub_group_size,
    };
    batch.clocks.start(
        teams,
        context.first.wrapping_mul(LANES as u64),
        launch.survey.has_handovers,
    );
    (batch.everyone, batch.has_records) = (everyone.clone(), false);
    batch.registers.start_batch();
    batch.variable_sources.clear();
    batch.origins.clear();

    let is_proven = batch.is_local_memory_proven();
    let local_bytes = context.private.addr() - context.local.addr();
    let (local, private) = batch.shadow.split_at_mut(local_bytes);
    if batch.vector_source.take().is_some() {
        private.fill(DEFINED);
    }
    let fresh = if launch.survey.trusts_variables { DEFINED } else { UNDEFINED };
    if is_proven {
        local[std::mem::replace(&mut batch.defined_local_bytes, local_bytes)..].fill(DEFINED);
    } else {
        for (index, group) in local.chunks_mut(plan.local_size.max(1) as usize).enumerate() {
            for bytes in &plan.locals {
                group[bytes.start as usize..bytes.end as usize].fill(if index < groups {
                    fresh
                } else {
                    DEFINED
                });
            }
            plan.zeroed_locals().for_each(|bytes| group[bytes].fill(DEFINED));
        }
        batch.defined_local_bytes = 0;
    }
    if let Some(last) = plan.layout.privates.last() {
        let stride = plan.layout.private_size as usize;
        everyone.iter().for_each(|lane| private[lane * stride..][..last.end as usize].fill(fresh));
    }
}

/// A batch has ended. Returns whether it has proven local memory.
pub fn end_batch(plan: &LaunchPlan, context: &mut BatchContext) -> bool {
    let (Some(launch), Some(tables), Some(batch)) =
        (&plan.checks, &plan.layout.checks, &mut context.checks)
    else {
        return false;
    };
    // What atomics order depends on the values that they read.
    let can_prove =
        tables.groups_are_alike && !launch.survey.has_handovers && !batch.has_read_undefined_local;
    batch.local_races.take_if(|races| can_prove && !races.has_had_conflict()).is_some()
}
