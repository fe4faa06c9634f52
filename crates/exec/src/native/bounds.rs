//! Fills the bounds caches of native code from the machine's mappings.
//!
//! The safety of native code rests on this: it makes any access that a cache allows. Every function
//! here needs a machine whose storage is laid out for the code.

use zemock_ir::Space;
use zemock_jit::abi::{BoundsCache, bounds_cache_offset};
use zemock_jit::{AccessCheck, Guard, GuardedAccess};

use super::Native;
use crate::bytecode::Instruction;
use crate::lanes::Register;
use crate::machine::{Machine, Mapping};

/// The bounds cache of a site or a guard.
pub(super) fn cache(machine: &Machine, number: usize) -> *mut BoundsCache {
    machine.registers.base.wrapping_add(bounds_cache_offset(number)).cast()
}

impl Native {
    fn accesses(&self) -> impl Iterator<Item = (&Instruction, AccessCheck)> {
        let paths = self.code.interface.slow_paths.iter();
        paths.filter_map(|path| Some((&self.interpreted[path.inst], path.check?)))
    }

    /// Empties all caches but those of local variables, which never change.
    pub(super) unsafe fn reset_bounds(&self, machine: &Machine) {
        let mapping = |variable: Option<usize>| {
            let found = variable.and_then(|it| machine.variable(Space::Local.address(it)));
            found.map_or(Mapping::EMPTY, |(_, mapping)| mapping)
        };
        // SAFETY: the caller vouches for the storage.
        unsafe {
            for (inst, check) in self.accesses() {
                cache(machine, inst.site).write(site_bounds(inst, check, mapping(check.variable)));
            }
            for guard in &self.code.interface.guards {
                cache(machine, guard.cache).write(self.guard_bounds(
                    machine,
                    guard,
                    mapping(guard.variable),
                ));
            }
        }
    }

    /// Gives a site, and any guard over it, the mapping that the site has just used.
    pub(super) unsafe fn refill_bounds(
        &self,
        machine: &Machine,
        inst: &Instruction,
        check: AccessCheck,
    ) {
        if check.variable.is_some() {
            return;
        }
        let mapping = machine.context.mappings[inst.site];
        let bounds = site_bounds(inst, check, mapping);
        // SAFETY: the caller vouches for the storage.
        unsafe {
            cache(machine, inst.site).write(bounds);
            if let Some(number) = self.guard_of[inst.site]
                && !mapping.is_thread_local()
                && !mapping.is_zeros()
            {
                let guard = &self.code.interface.guards[number];
                cache(machine, guard.cache).write(self.guard_bounds(machine, guard, mapping));
            }
        }
    }

    /// Bounds on a guard's base that keep all its accesses within the mapping.
    ///
    /// They start at the lowest access. The code moves `host` on by an access's addend, and by the
    /// distance of its offset from that of the first.
    unsafe fn guard_bounds(
        &self,
        machine: &Machine,
        guard: &Guard,
        mapping: Mapping,
    ) -> BoundsCache {
        let displacement = |access: &GuardedAccess| {
            let addend = access.addend.map(|it| Register::uniform(self.input_offset(it)));
            // SAFETY: the caller vouches for the storage, which has these uniform registers.
            let addend = addend.map(|it| unsafe { machine.registers.lane::<u64>(it, 0).read() });
            access.offset.wrapping_add(addend.unwrap_or(0))
        };
        let first = displacement(&guard.accesses[0]);
        // The extent of all the accesses, from the first one's address.
        let (mut low, mut high) = (0, 0);
        for access in &guard.accesses {
            let distance = i128::from(displacement(access).wrapping_sub(first) as i64);
            low = distance.min(low);
            high = (distance + i128::from(access.span)).max(high);
        }
        let lowest = first.wrapping_add(low as u64);
        let to_first = guard.accesses[0].offset.wrapping_sub(lowest);
        BoundsCache {
            start: mapping.start.wrapping_sub(lowest),
            chunk_limit: u64::try_from(high - low).map_or(0, |extent| mapping.limit(extent)),
            host: mapping.host.expose_provenance().wrapping_add(to_first as usize),
            ..BoundsCache::default()
        }
    }
}

/// Bounds for one site. They allow nothing if its code cannot address such a mapping.
fn site_bounds(inst: &Instruction, check: AccessCheck, mapping: Mapping) -> BoundsCache {
    let (is_local, is_private) = (mapping.per_group != 0, mapping.per_lane != 0);
    let is_addressable = (check.takes_local || !is_local)
        && (check.takes_private || !is_private)
        && !mapping.is_zeros();
    let limit = |size| if is_addressable { mapping.limit(size) } else { 0 };
    BoundsCache {
        start: mapping.start.wrapping_sub(inst.offset),
        chunk_limit: if is_private { 0 } else { limit(check.span) },
        element_limit: limit(inst.width.bytes()),
        host: mapping.host.expose_provenance(),
        is_local: if is_local { u64::MAX } else { 0 },
        per_lane: mapping.per_lane as u64,
    }
}
