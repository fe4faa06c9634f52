//! Hands the access log of native code to the sanitizer. Every function here needs a machine whose
//! storage is laid out for the code, and no code may be running.

use zemock_jit::abi::LOG_BYTES;

use super::{Native, state};
use crate::machine::Machine;

/// The bytes of the log that take one unit of fuel to read.
const BYTES_PER_FUEL: usize = 8;

impl Native {
    fn log_start(&self, machine: &Machine) -> *mut u8 {
        machine.registers.base.wrapping_add(self.code.inputs.log)
    }

    /// Empties the log, and sets its limits for a launch. A store that can race is due at once, since
    /// the sanitizer compares its value with the one that it replaces.
    pub(super) unsafe fn start_log(&self, machine: &Machine) {
        let Some(checks) = &machine.plan.checks else { return };
        let (start, layout) = (self.log_start(machine), &machine.plan.layout);
        // SAFETY: code for checking has the log, and a limit for each site.
        unsafe {
            let (state, limit) = (state(machine), start.add(LOG_BYTES));
            ((*state).log_end, (*state).log_limit) = (start, limit);
            let limits = machine.registers.base.add(self.code.inputs.log_limits).cast::<*mut u8>();
            for site in 0..layout.sites.len() {
                limits.add(site).write(if checks.survey.may_race(layout, site) {
                    start
                } else {
                    limit
                });
            }
        }
    }

    /// Empties the log, if there is one, and returns the fuel that this took. If it `is_due`, the
    /// instruction of its last entry has not run yet.
    #[inline]
    pub(super) unsafe fn read_log(&self, machine: &mut Machine, is_due: bool) -> i64 {
        let Some(reader) = &self.log else { return 0 };
        let (state, start) = (state(machine), self.log_start(machine));
        // SAFETY: the code has written whole entries, and the values of a store that is due.
        unsafe {
            let bytes = std::mem::replace(&mut (*state).log_end, start).offset_from_unsigned(start);
            let values =
                if is_due { (&raw const (*state).access.values).cast() } else { std::ptr::null() };
            reader.read(machine, std::slice::from_raw_parts(start, bytes), values);
            (bytes / BYTES_PER_FUEL) as i64
        }
    }
}
