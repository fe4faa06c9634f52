//! Shows the windows of sites to compiled code.

use super::layout::{Gate, gate_offset};
use super::{Guard, Member, Native, Passage};
use crate::Space;
use crate::exec::code::Step;
use crate::exec::machine::{Machine, Window};

pub(super) fn gate(machine: &Machine, number: usize) -> *mut Gate {
    machine.registers.base.wrapping_add(gate_offset(number)).cast()
}

fn is_watched(machine: &Machine, site: usize) -> bool {
    machine.is_recording(site) && !machine.context.windows[site].is_own()
}

/// The machine's storage must be laid out for this code.
impl Native {
    fn accesses(&self) -> impl Iterator<Item = (&Step, Passage)> {
        self.detours.iter().filter_map(|detour| Some((&detour.step, detour.passage?)))
    }

    /// Closes all but the gates of local variables.
    pub(super) unsafe fn reset_gates(&self, machine: &Machine) {
        let window = |variable: Option<usize>| {
            let found =
                variable.and_then(|variable| machine.variable(Space::Local.address(variable)));
            found.map_or(Window::EMPTY, |(_, window)| window)
        };
        // SAFETY: the caller vouches for the storage.
        unsafe {
            for (step, passage) in self.accesses() {
                gate(machine, step.site).write(passage.gate(step, window(passage.variable), false));
            }
            for guard in &self.guards {
                gate(machine, guard.gate).write(guard.gate(machine, window(guard.variable)));
            }
        }
    }

    /// For when the recorder has new room.
    pub(super) unsafe fn watch_gates(&self, machine: &Machine) {
        for (step, _) in self.accesses() {
            // SAFETY: the caller vouches for the storage.
            unsafe {
                (*gate(machine, step.site)).is_watched = is_watched(machine, step.site).into()
            };
        }
    }

    /// Follows an access to the window that the interpreter has found for it.
    pub(super) unsafe fn open_gates(&self, machine: &Machine, step: &Step, passage: Passage) {
        let window = machine.context.windows[step.site];
        // SAFETY: the caller vouches for the storage.
        unsafe {
            if passage.variable.is_some() {
                return;
            }
            gate(machine, step.site).write(passage.gate(
                step,
                window,
                is_watched(machine, step.site),
            ));
            if let Some(guard) = self.guard_of[step.site].map(|number| &self.guards[number])
                && !window.is_own()
                && !window.is_forgiven()
            {
                gate(machine, guard.gate).write(guard.gate(machine, window));
            }
        }
    }
}

impl Passage {
    fn gate(self, step: &Step, window: Window, is_watched: bool) -> Gate {
        let (is_local, is_private) = (window.per_group != 0, window.per_lane != 0);
        let fits = (self.takes_local || !is_local) && (self.takes_private || !is_private);
        let room = |size| if fits && !window.is_forgiven() { window.room(size) } else { 0 };
        Gate {
            start: window.start.wrapping_sub(step.offset),
            whole: if is_private { 0 } else { room(self.span) },
            one: room(step.width.bytes()),
            host: window.host.expose_provenance(),
            is_local: if is_local { u64::MAX } else { 0 },
            per_lane: window.per_lane as u64,
            is_watched: is_watched.into(),
        }
    }
}

impl Guard {
    /// It starts at the lowest member, and its `host` is to be moved on by a member's addend and
    /// by the distance of its offset from the first's.
    unsafe fn gate(&self, machine: &Machine, window: Window) -> Gate {
        let reach = |member: &Member| {
            // SAFETY: the caller vouches for the storage, which has these uniform registers.
            let addend =
                member.addend.map(|it| unsafe { machine.registers.lane::<u64>(it, 0).read() });
            member.offset.wrapping_add(addend.unwrap_or(0))
        };
        let (first, mut low, mut high) = (reach(&self.members[0]), 0, 0);
        for member in &self.members {
            let distance = i128::from(reach(member).wrapping_sub(first) as i64);
            (low, high) = (distance.min(low), (distance + i128::from(member.span)).max(high));
        }
        let lowest = first.wrapping_add(low as u64);
        let back = self.members[0].offset.wrapping_sub(lowest);
        Gate {
            start: window.start.wrapping_sub(lowest),
            whole: u64::try_from(high - low).map_or(0, |extent| window.room(extent)),
            host: window.host.expose_provenance().wrapping_add(back as usize),
            ..Gate::default()
        }
    }
}
