//! Finds the host's reads and writes of shared memory that race with a command.
//!
//! An allocation is watched from the submission of a command that is given it, until the host has
//! waited for all such commands. What a command touches is known only at its end. So an access of the
//! host is compared at once with the commands that are over, and is kept for those that are not.

mod budget;
mod footprint;
mod given;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_exec::{Access, AccessRange, Address};
use zemock_os::mapping::PAGE;
use zemock_os::page_fault::PageFault;
use zemock_os::watchpoint;
use zemock_runtime::observer::{AllocationInfo, CommandId, Submission};

use super::flags::Running;
use super::happens_before::HappensBefore;
use super::{Execution, Races};
use crate::stack::Stack;
use budget::Budget;
use footprint::{Conflict, Footprint, HostAccess};

/// Each wait and each end of a command looks at them all.
const MAX_WATCHED: usize = 1024;
/// For each allocation: the finished commands, and the accesses that wait for unfinished ones.
const MAX_FOOTPRINTS: usize = 32;
const MAX_KEPT: usize = 4096;

/// A kernel that spins for so many time slices is waiting for someone. The host waits this long to
/// see whether it does, or ends.
const SPINS: u64 = 8;
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_micros(100);

/// A signal handler takes no argument, so it serves the first checks of the process.
static ACTIVE: OnceLock<Weak<Races>> = OnceLock::new();

/// Its lock comes before all others of [`Races`].
#[derive(Default)]
pub struct HostRaces(Mutex<State>);

#[derive(Default)]
struct State {
    /// By the address of the allocation.
    watched: BTreeMap<Address, Watched>,
    budget: Budget,
    /// The last kernel that neither spun nor ended while the host waited.
    busy: Option<CommandId>,
}

struct Watched {
    allocation: AllocationInfo,
    /// The unfinished commands that were given it.
    pending: BTreeSet<CommandId>,
    /// What the host has done meanwhile, oldest first.
    kept: VecDeque<HostAccess>,
    /// Accesses during which a pending kernel was seen to wait for the host.
    under_kernels: BTreeMap<CommandId, HostAccess>,
    /// Of the finished commands that the host has not waited for, oldest first.
    footprints: VecDeque<Footprint>,
}

impl State {
    fn watch(&mut self, &allocation: &AllocationInfo) -> Option<&mut Watched> {
        if self.watched.len() == MAX_WATCHED && !self.watched.contains_key(&allocation.address) {
            return None;
        }
        watchpoint::watch(allocation.address.0);
        Some(self.watched.entry(allocation.address).or_insert_with(|| {
            let (pending, kept, under_kernels, footprints) = Default::default();
            Watched { allocation, pending, kept, under_kernels, footprints }
        }))
    }
}

impl HostRaces {
    pub fn forget(&self, allocation: &AllocationInfo) {
        if allocation.is_mapped_twice {
            let mut state = self.0.lock();
            state.watched.remove(&allocation.address);
            watchpoint::remove(allocation.address.0);
        }
    }

    /// A command that was given these allocations has run or been skipped.
    pub fn finished(&self, id: CommandId, given: &[Address]) {
        let mut state = self.0.lock();
        for address in given {
            let Some(watched) = state.watched.get_mut(address) else { continue };
            watched.pending.remove(&id);
            watched.under_kernels.remove(&id);
            let oldest = watched.pending.first().map_or(u64::MAX, |oldest| oldest.0);
            let stale = watched.kept.partition_point(|access| access.submitted <= oldest);
            watched.kept.drain(..stale);
        }
    }
}

impl Races {
    pub(super) fn prepare_to_watch(&self, allocation: &AllocationInfo) {
        if allocation.is_mapped_twice && ACTIVE.get_or_init(|| self.this.clone()).ptr_eq(&self.this)
        {
            let start = allocation.address.0;
            // SAFETY: commands use the other mapping, and `forget` is called before the block is freed.
            unsafe { watchpoint::add(start..start + allocation.mapped_size(), on_access) };
        }
    }

    /// Watches the shared allocations that a command may use. Returns their addresses.
    pub(super) fn watch_what_is_given(&self, command: &Submission) -> SmallVec<[Address; 4]> {
        if ACTIVE.get().is_none() || !command.command.kind.is_work() {
            return SmallVec::new();
        }
        let watch = |allocation: &AllocationInfo| {
            self.host_races.0.lock().watch(allocation)?.pending.insert(command.id);
            Some(allocation.address)
        };
        let given = given::allocations(&self.state, command);
        given.iter().filter(|allocation| allocation.is_mapped_twice).filter_map(watch).collect()
    }

    pub(super) fn unwatch_what_is_awaited(&self) {
        let mut state = self.host_races.0.lock();
        if state.watched.is_empty() {
            return;
        }
        let known = self.known_to_host();
        state.watched.retain(|address, watched| {
            watched.footprints.retain(|footprint| !known.contains(footprint.id));
            let is_idle = watched.pending.is_empty() && watched.footprints.is_empty();
            if is_idle {
                watchpoint::unwatch(address.0);
            }
            !is_idle
        });
    }

    /// Compares what a finished command did to shared allocations with what the host did meanwhile,
    /// and keeps it for what the host does next. `before` includes what it has learnt from flags.
    pub(super) fn compare_with_host(
        &self,
        execution: &Execution,
        before: &HappensBefore,
        accesses: &[(AllocationInfo, &[AccessRange])],
    ) {
        for footprint in Footprint::all_of(execution, before, accesses) {
            let mut state = self.host_races.0.lock();
            // It may have been freed under the command.
            let allocation = footprint.allocation;
            if self.state.allocations.info_at(allocation.address).is_none() {
                continue;
            }
            let Some(watched) = state.watch(&allocation) else { continue };
            let under = watched.under_kernels.get(&footprint.id).map(|it| footprint.under(it));
            let conflict = footprint.first_conflict(&watched.kept).or(under);
            if conflict.is_some_and(|conflict| self.report_host_race(&conflict)) {
                watched.forget_all();
                continue;
            }
            if watched.footprints.len() == MAX_FOOTPRINTS {
                watched.footprints.pop_front();
            }
            watched.footprints.push_back(footprint);
        }
    }

    /// Says whether it is the program's mistake.
    fn report_host_race(&self, conflict: &Conflict) -> bool {
        let Conflict { footprint, host, .. } = conflict;
        let is_excused = self.state.is_lost(&footprint.command)
            || self.broken_barriers.may_follow(&host.known, footprint.id);
        if !is_excused {
            conflict.report(&self.state);
        }
        !is_excused
    }

    /// The host has just made an access, and is in a signal handler.
    fn host_accessed(&self, fault: &PageFault, next_instruction: usize) {
        let address = Address(fault.address);
        let mut guard = self.host_races.0.lock();
        let State { watched, budget, busy } = &mut *guard;
        let Some((_, watched)) = watched.range_mut(..=address).next_back() else { return };
        if !watched.allocation.maps(address) {
            return;
        }
        self.host.lock().host_accesses += 1;
        let access = HostAccess {
            address,
            access: if fault.is_write { Access::Write } else { Access::Read },
            known: self.known_to_host(),
            submitted: self.commands.load(SeqCst),
            stack: Stack::here().interrupted_at(fault.instruction, next_instruction),
        };
        let mut conflicts = watched.footprints.iter().rev().filter_map(|it| it.conflict(&access));
        if conflicts.any(|conflict| self.report_host_race(&conflict)) {
            watched.forget_all();
        }
        let is_repeat = |last: &HostAccess| last.address == address && last.access == access.access;
        if !watched.pending.is_empty()
            && watched.kept.len() < MAX_KEPT
            && !watched.kept.back().is_some_and(is_repeat)
        {
            watched.kept.push_back(access.clone());
        }
        let ranges = watched.footprints.iter().map(Footprint::ranges).sum();
        watched.open_after(&access, budget.spend(ranges));

        let start = watched.allocation.address;
        let mut kernels =
            if watched.allocation.migrates { self.flags.running() } else { Vec::new() };
        kernels.retain(|it| {
            watched.pending.contains(&it.id)
                && !watched.under_kernels.contains_key(&it.id)
                && *busy != Some(it.id)
        });
        drop(guard);
        for kernel in kernels.iter().filter(|kernel| self.waits_for_host(kernel)) {
            if let Some(watched) = self.host_races.0.lock().watched.get_mut(&start) {
                watched.under_kernels.insert(kernel.id, access.clone());
            }
        }
    }

    /// Whether a kernel cannot end before the host goes on. One that has set a flag may be about to
    /// end, and the host is then right to go ahead. Only time can tell the two apart.
    fn waits_for_host(&self, kernel: &Running) -> bool {
        let (start, spins) = (Instant::now(), kernel.spins.load(SeqCst));
        let flags = kernel.flags.lock();
        let is_in_touch = flags.hears_host || flags.tells_host;
        drop(flags);
        while is_in_touch && self.flags.is_running(kernel.id) {
            if kernel.spins.load(SeqCst) >= spins + SPINS && kernel.flags.lock().hears_host {
                return true;
            }
            if start.elapsed() > PATIENCE {
                self.host_races.0.lock().busy = Some(kernel.id);
                break;
            }
            std::thread::sleep(POLL);
        }
        false
    }
}

impl Watched {
    /// After a finding. The rest of the host's loop is the same mistake.
    fn forget_all(&mut self) {
        self.kept.clear();
        self.footprints.clear();
    }

    /// Opens the pages on which more accesses of this kind could show nothing, or are too dear to see.
    fn open_after(&self, access: &HostAccess, has_budget: bool) {
        let start = self.allocation.address.0;
        let end = start + self.allocation.mapped_size();
        let is_settled = self.pending.is_empty();
        if !has_budget || self.kept.len() == MAX_KEPT || is_settled && self.footprints.is_empty() {
            watchpoint::open(start..end, true);
        } else if is_settled {
            let page = access.address.0 / PAGE * PAGE;
            let conflicts =
                self.footprints.iter().filter_map(|it| it.next_conflict(access.access, page..end));
            let limit = conflicts.min().unwrap_or(end) / PAGE * PAGE;
            if page < limit {
                watchpoint::open(page..limit, access.access == Access::Write);
            }
        }
    }
}

fn on_access(fault: &PageFault, next_instruction: usize) {
    if let Some(races) = ACTIVE.get().and_then(Weak::upgrade) {
        let _bug = catch_unwind(AssertUnwindSafe(|| races.host_accessed(fault, next_instruction)));
    }
}
