//! What a command and the host each did to a shared allocation, and the finding if the two conflict.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use zemock_exec::{Access, AccessRange, Address};
use zemock_report::{Finding, Kind};
use zemock_runtime::observer::{AllocationInfo, CommandId, CommandInfo};

use crate::CheckState;
use crate::allocations::with_allocation;
use crate::findings::{source_of, with_command};
use crate::race::Execution;
use crate::race::happens_before::HappensBefore;
use crate::race::report::describe_side;
use crate::stack::Stack;

/// A fault tells where an access starts and not its size, so that one byte stands for it.
#[derive(Clone)]
pub struct HostAccess {
    pub address: Address,
    pub access: Access,
    /// What the host knew to be over, which includes this access.
    pub known: HappensBefore,
    /// How many commands had been submitted.
    pub submitted: u64,
    pub stack: Stack,
}

/// What one finished command did to one allocation.
pub struct Footprint {
    pub id: CommandId,
    pub command: CommandInfo,
    pub allocation: AllocationInfo,
    /// So many of the host's accesses come before it.
    host_accesses: u64,
    accesses: Vec<AccessRange>,
    /// Its atomic and volatile accesses. They conflict with the host's only in memory that migrates.
    flags_read: BTreeSet<Address>,
    flags_written: BTreeSet<Address>,
    /// It reads a flag of the host's, and so the two are meant to run together.
    hears_host: bool,
}

pub struct Conflict<'a> {
    pub footprint: &'a Footprint,
    pub host: &'a HostAccess,
    kind: Kind,
    access: Access,
    /// None for a flag.
    range: Option<&'a AccessRange>,
}

fn is_conflict(one: Access, other: Access) -> bool {
    one == Access::Write || other == Access::Write
}

impl Footprint {
    /// One for each shared allocation that a command has used. `before` includes what it has learnt
    /// from flags.
    pub fn all_of(
        Execution { races, running, command, .. }: &Execution,
        before: &HappensBefore,
        accesses: &[(AllocationInfo, &[AccessRange])],
    ) -> Vec<Self> {
        let flags = running.flags.lock();
        let mut used = accesses.to_vec();
        for addresses in flags.read.values().chain(flags.written.values()) {
            let allocation = addresses.first().and_then(|&it| races.state.allocations.info_at(it));
            let is_new = |new: &AllocationInfo| used.iter().all(|(old, _)| old.id != new.id);
            if let Some(new) =
                allocation.filter(|it| it.is_mapped_twice && it.migrates && is_new(it))
            {
                used.push((new, &[]));
            }
        }
        let footprint = |(allocation, accesses): (AllocationInfo, &[AccessRange])| {
            let [flags_read, flags_written] = [&flags.read, &flags.written].map(|all| {
                let own = all.get(&Some(allocation.id)).filter(|_| allocation.migrates);
                own.cloned().unwrap_or_default()
            });
            // No flag can hand over memory that migrates.
            let before = if allocation.migrates { &running.before } else { before };
            Self {
                id: running.id,
                command: command.clone(),
                allocation,
                host_accesses: before.host_accesses,
                accesses: accesses.to_vec(),
                flags_read,
                flags_written,
                hears_host: flags.hears_host,
            }
        };
        used.into_iter().map(footprint).collect()
    }

    pub fn ranges(&self) -> usize {
        self.accesses.len()
    }

    fn is_ordered_with(&self, host: &HostAccess) -> bool {
        host.known.contains(self.id) || host.known.host_accesses <= self.host_accesses
    }

    /// With an access that came after its end.
    pub fn conflict<'a>(&'a self, host: &'a HostAccess) -> Option<Conflict<'a>> {
        if self.is_ordered_with(host) {
            return None;
        }
        let plain = self.accesses.iter().find_map(|range| self.conflict_in(range, host));
        plain.or_else(|| self.conflict_at_flag(host))
    }

    /// With the earliest of the accesses that came before its end.
    pub fn first_conflict<'a>(&'a self, all: &'a VecDeque<HostAccess>) -> Option<Conflict<'a>> {
        let mut unordered: Vec<_> = all.iter().filter(|it| !self.is_ordered_with(it)).collect();
        unordered.sort_by_key(|host| host.address);
        let in_range = |range: &'a AccessRange| {
            let [first, end] = [range.addresses.start, range.addresses.end]
                .map(|bound| unordered.partition_point(|host| host.address.0 < bound));
            unordered[first..end].iter().filter_map(move |&host| self.conflict_in(range, host))
        };
        let at_flags = unordered.iter().filter_map(|&host| self.conflict_at_flag(host));
        let conflicts = self.accesses.iter().flat_map(in_range).chain(at_flags);
        let with_kind = |conflict: Conflict<'a>| {
            let HostAccess { address, .. } = conflict.host;
            let is_awaited =
                self.flags_read.contains(address) && !self.flags_written.contains(address);
            let is_meant = self.allocation.migrates && (self.hears_host || is_awaited);
            Conflict { kind: if is_meant { Kind::HostAccess } else { Kind::Race }, ..conflict }
        };
        conflicts
            .map(with_kind)
            .min_by_key(|it| (it.kind == Kind::Race, it.host.known.host_accesses))
    }

    /// With an access during which it was waiting for the host. Any byte will do, since all of them move.
    pub fn under<'a>(&'a self, host: &'a HostAccess) -> Conflict<'a> {
        let range = self.accesses.iter().max_by_key(|range| range.access == Access::Write);
        let on_flags = if self.flags_written.is_empty() { Access::Read } else { Access::Write };
        let access = range.map_or(on_flags, |range| range.access);
        Conflict { footprint: self, host, kind: Kind::HostAccess, access, range }
    }

    fn conflict_in<'a>(
        &'a self,
        range: &'a AccessRange,
        host: &'a HostAccess,
    ) -> Option<Conflict<'a>> {
        let (access, byte) = (range.access, host.address.0..host.address.0 + 1);
        (is_conflict(access, host.access) && range.overlap(&byte).is_some()).then_some(Conflict {
            footprint: self,
            host,
            kind: Kind::Race,
            access,
            range: Some(range),
        })
    }

    fn conflict_at_flag<'a>(&'a self, host: &'a HostAccess) -> Option<Conflict<'a>> {
        let (access, _) = self.flags(host.access).find(|(_, all)| all.contains(&host.address))?;
        Some(Conflict { footprint: self, host, kind: Kind::Race, access, range: None })
    }

    /// Those that conflict with such an access of the host.
    fn flags(&self, host: Access) -> impl Iterator<Item = (Access, &BTreeSet<Address>)> {
        let both = [(Access::Write, &self.flags_written), (Access::Read, &self.flags_read)];
        both.into_iter().filter(move |&(own, _)| is_conflict(own, host))
    }

    /// The first of some bytes at which such an access of the host would conflict.
    pub fn next_conflict(&self, host: Access, bytes: Range<u64>) -> Option<u64> {
        let ranges = self.accesses.iter().filter(|range| is_conflict(range.access, host));
        let plain = ranges.filter_map(|range| Some(range.overlap(&bytes)?.start));
        let flags =
            self.flags(host).filter_map(|(_, all)| all.range(Address(bytes.start)..).next());
        plain.chain(flags.map(|flag| flag.0)).min()
    }
}

impl Conflict<'_> {
    pub fn report(&self, state: &CheckState) {
        let &Self { footprint: Footprint { command, .. }, host, kind, access, range } = self;
        let Some(memory) = state.allocations.at(host.address) else { return };
        // Without the host's stack, since one loop or `memcpy` has many instructions.
        let key = (kind, command.kind.name(), &memory.made_at, host.access == Access::Write);
        state.findings.report(key, || {
            let verb = if host.access == Access::Write { "wrote" } else { "read" };
            let (when, remedy) = match kind {
                Kind::Race => (
                    format!("before it had waited for {}", command.kind),
                    "wait for the command's event or its queue before this access",
                ),
                _ => (
                    format!("under {}", command.kind),
                    "without CONCURRENT access, a card and the host then each have their own copy; \
                     wait for the kernel first, or use a host allocation",
                ),
            };
            let place = memory.locate(host.address);
            let message = format!("the host {verb} shared memory, {place}, {when}");
            let source = range.and_then(source_of);
            let byte = host.address.0..host.address.0 + 1;
            let work_item = range.and_then(|it| it.work_item_among(&byte)).map(|it| it.1);
            let notes =
                vec![describe_side(command, access, work_item, source.clone()), remedy.into()];
            let stack = host.stack.describe();
            let finding =
                Finding { source, work_item, stack, notes, ..Finding::new(kind, message) };
            with_allocation(Some(&memory), with_command(command, finding))
        });
    }
}
