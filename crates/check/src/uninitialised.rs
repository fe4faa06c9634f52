//! Keeps track of which bytes of device memory have been written, and reports the use of others.
//!
//! The executor follows undefined bits through a kernel. This module follows them through every other
//! command, and words the findings.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;
use zemock_exec::{
    AccessRange, Address, Contents, Definedness, Fault, KnownAllocation, Origin, Place, SyncAccess,
    Usage,
};
use zemock_report::{Finding, Kind, demangle};
use zemock_runtime::observer::*;

use crate::CheckState;
use crate::allocations::with_allocation;
use crate::author::Author;
use crate::findings::with_command;
use crate::place::{self, at_source};

pub struct Uninitialised {
    this: Weak<Self>,
    state: Arc<CheckState>,
    /// By their starts.
    allocations: RwLock<BTreeMap<Address, KnownAllocation>>,
    /// The application's own kernels may write any device memory unseen.
    has_given_up: AtomicBool,
}

impl Uninitialised {
    pub fn new(state: Arc<CheckState>) -> Arc<Self> {
        let (allocations, has_given_up) = Default::default();
        Arc::new_cyclic(|this| Self { this: this.clone(), state, allocations, has_given_up })
    }

    fn find(&self, address: Address) -> Option<KnownAllocation> {
        let allocations = self.allocations.read();
        let (_, below) = allocations.range(..=address).next_back()?;
        below.addresses.contains(&address.0).then(|| below.clone())
    }

    /// What is known of the allocation at an address, and the address's offset in it.
    fn tracked(&self, address: Address) -> Option<(Arc<Definedness>, u64)> {
        let KnownAllocation { addresses, contents: Contents::Tracked(all) } = self.find(address)?
        else {
            return None;
        };
        Some((all, address.0 - addresses.start))
    }

    fn define(&self, address: Address, size: u64) {
        if let Some((all, offset)) = self.tracked(address).filter(|(all, _)| !all.is_defined()) {
            all.define(offset..offset + size);
            all.settle(offset..offset + size);
        }
    }
}

/// Others than commands may from now on write to an allocation.
fn give_up(known: &mut KnownAllocation) {
    if let Contents::Tracked(all) = &known.contents {
        all.define_all();
        known.contents = Contents::Unknown;
    }
}

impl Observer for Uninitialised {
    fn allocated(&self, info: &AllocationInfo) {
        let contents = match (info.owner, info.kind) {
            // A pointer may run from one mapping into the next, so neither is its one allocation.
            (Owner::Mapping | Owner::Physical, _) => return,
            (Owner::Application, _) if info.is_blank && !self.has_given_up.load(Relaxed) => {
                Contents::Tracked(Arc::new(Definedness::new(info.size)))
            }
            (_, MemoryKind::Host | MemoryKind::Shared) => Contents::Output,
            (_, MemoryKind::Device) => Contents::Unknown,
        };
        let addresses = info.address.0..info.address.0 + info.size;
        self.allocations.write().insert(info.address, KnownAllocation { addresses, contents });
    }

    fn deallocated(&self, info: &AllocationInfo) {
        self.allocations.write().remove(&info.address);
    }

    fn exposed(&self, info: &AllocationInfo) {
        self.allocations.write().get_mut(&info.address).into_iter().for_each(give_up);
    }

    fn host_kernels_expected(&self) {
        self.has_given_up.store(true, Relaxed);
        self.allocations.write().values_mut().for_each(give_up);
    }

    fn submitted(&self, submission: &Submission) -> Option<Box<dyn CommandObserver>> {
        if !submission.command.kind.is_work() {
            // Timestamps and signals write a few bytes, and do not tell which.
            submission.allocations.iter().for_each(|it| self.define(it.address, it.size));
            return None;
        }
        let command = Command { check: self.this.upgrade()?, info: submission.command.clone() };
        Some(Box::new(WhileRunning(Arc::new(command))))
    }
}

struct Command {
    check: Arc<Uninitialised>,
    info: CommandInfo,
}

impl zemock_exec::Observer for Command {
    fn accessed(&self, _: &mut dyn Iterator<Item = AccessRange>) {}

    fn defined(&self, addresses: Range<u64>) {
        self.check.define(Address(addresses.start), addresses.end - addresses.start);
    }

    fn synchronised(&self, _: SyncAccess, _: Address) {}

    fn non_fatal_fault(&self, fault: Fault) {
        let (source, fault) = match &fault {
            Fault::At { file, line, fault } => {
                (Some(zemock_exec::source_text(file, *line)), &**fault)
            }
            other => (None, other),
        };
        if let Fault::Uninitialised { work_item, usage, origin } = fault {
            let what = match usage {
                Usage::Branch => "took a branch that depends on an uninitialised value".into(),
                Usage::Address => "used an address that depends on an uninitialised value".into(),
                Usage::Output(address) => {
                    let place =
                        place::describe(Place::Allocation(*address), &self.check.state.allocations);
                    format!(
                        "gave the host a result that depends on an uninitialised value, {}",
                        place.phrase
                    )
                }
            };
            let finding =
                Finding::new(Kind::Uninitialised, format!("work-item {work_item:?} {what}"));
            self.report(origin, Finding { work_item: Some(*work_item), source, ..finding });
        }
    }

    fn allocation(&self, address: Address) -> Option<KnownAllocation> {
        self.check.find(address)
    }

    fn trusts_variables(&self) -> bool {
        Author::of(&self.info).is_some_and(Author::counts_on_cleared_variables)
    }
}

impl ExecutionObserver for Command {
    fn copied(&self, to: Address, from: Address, size: u64) {
        let Some((source, start)) = self.check.tracked(from).filter(|(all, _)| !all.is_defined())
        else {
            return self.check.define(to, size);
        };
        if let Some((target, offset)) = self.check.tracked(to) {
            return target.copy_from(offset, &source, start..start + size);
        }
        let allocations = &self.check.state.allocations;
        if allocations.at(to).is_none_or(|it| it.info.kind != MemoryKind::Device)
            && let Some((offset, origin)) = source.first_computed(start..start + size)
        {
            let place =
                place::describe(Place::Allocation(Address(from.0 - start + offset)), allocations);
            let message = format!(
                "a copy gave the host a result that depends on an uninitialised value, from {}",
                place.phrase.trim_start_matches("at ")
            );
            self.report(&origin, Finding::new(Kind::Uninitialised, message));
        }
    }
}

impl Command {
    /// All the uses of what one kernel reads from one variable or allocation are one finding.
    fn report(&self, origin: &Origin, finding: Finding) {
        let state = &self.check.state;
        let place = place::describe(origin.place, &state.allocations);
        state.findings.report((Kind::Uninitialised, &origin.kernel, &place.key), || {
            let Origin { kernel, work_item, source, .. } = origin;
            let remedy = match origin.place {
                Place::Allocation(_) => "fill it, or write all of it in an earlier command",
                _ => "give it a value before it is read; it does not start as zeros",
            };
            let notes = vec![
                format!("read by work-item {work_item:?} {}{}", place.phrase, at_source(source)),
                format!("nothing had written those bytes: {remedy}"),
            ];
            let finding = with_command(&self.info, Finding { notes, ..finding });
            let finding = match finding.kernel.clone() {
                Some(user) if user != demangle(kernel) => {
                    let notes =
                        [vec![format!("it came from kernel {}", demangle(kernel))], finding.notes]
                            .concat();
                    Finding { notes, ..finding }
                }
                _ => Finding { kernel: Some(demangle(kernel)), ..finding },
            };
            with_allocation(place.allocation.as_ref(), finding)
        });
    }
}
