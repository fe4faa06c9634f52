//! Atomic additions whose results nobody reads. They are summed by address first, so a histogram
//! takes few atomic operations of the host.

use super::atomic::{Shared, atomic_host, atomic_lanes};
use super::code::{Handler, Outcome, Step};
use super::machine::Machine;
use super::moves::{Flag, No, Whole, Yes};
use crate::lanes::{LANES, Lanes, bits};
use crate::ops::{Width, by_width};

const SLOTS: usize = 1024;

/// Sums that are yet to be added. They lead into the regions of the context that holds this.
#[derive(Default)]
pub struct Tally {
    /// By a few bits of the address.
    slots: Vec<(*mut u8, u64)>,
    used: Vec<u16>,
    width: Option<Width>,
}

impl Tally {
    #[inline(always)]
    pub fn settle(&mut self) {
        if let Some(width) = self.width.take() {
            by_width!(width, T => self.settle_as::<T>());
        }
    }

    #[inline(never)]
    fn settle_as<T: Shared>(&mut self) {
        for slot in self.used.drain(..) {
            let (host, sum) =
                std::mem::replace(&mut self.slots[usize::from(slot)], (std::ptr::null_mut(), 0));
            // SAFETY: the address has been checked, and regions outlive the sums for them.
            unsafe { T::add(host.cast(), T::of(sum)) };
        }
    }

    #[inline(always)]
    fn add<T: Shared>(&mut self, host: *mut T, value: T) {
        let index = host.addr() / size_of::<T>() % SLOTS;
        let slot = &mut self.slots[index];
        if slot.0 != host.cast() {
            match std::mem::replace(slot, (host.cast(), 0)) {
                (other, _) if other.is_null() => self.used.push(index as u16),
                // SAFETY: as above.
                (other, sum) => unsafe { T::add(other.cast(), T::of(sum)) },
            }
        }
        slot.1 = slot.1.wrapping_add(value.bits());
    }
}

/// An addition that `is_last` in the kernel may wait for those of later batches, since nothing can
/// tell that from its work-items being slow.
pub fn handler(width: Width, is_last: bool) -> Handler {
    by_width!(width, T => if is_last { tally::<T, Yes> } else { tally::<T, No> })
}

unsafe fn tally<T: Shared + Whole, Last: Flag>(
    step: &Step,
    machine: &mut Machine,
    lanes: &Lanes,
) -> Outcome {
    if lanes.chunks().is_power_of_two() && !Last::SET {
        // SAFETY: the caller's promise is the same.
        return unsafe { atomic_lanes::<T>(step, machine, lanes) };
    }
    let ([pointer, value, _], registers) = (step.operands.args, machine.registers);
    let tally = &mut machine.context.tally;
    if tally.width != T::WIDTH {
        tally.settle();
        tally.slots.resize(SLOTS, (std::ptr::null_mut(), 0));
        tally.width = T::WIDTH;
    }
    for chunk in bits(lanes.chunks()) {
        let (addresses, values) =
            (registers.chunk::<u64>(pointer, chunk), registers.chunk::<T>(value, chunk));
        let window = machine.context.windows[step.site];
        let room = if window.is_own() { 0 } else { window.room(size_of::<T>() as u64) };
        for lane in bits(lanes.mask(chunk)) {
            // SAFETY: see `Handler`.
            let (address, value) = unsafe { ((*addresses)[lane % LANES], (*values)[lane % LANES]) };
            let offset = address.wrapping_sub(window.start);
            let mut host = window.host.wrapping_add(offset as usize).cast::<T>();
            if offset >= room || !host.is_aligned() {
                host = atomic_host::<T>(step, machine, chunk * LANES + lane, address)?;
                if crate::Space::of(address).is_some() || machine.context.is_sink(host.cast()) {
                    // SAFETY: the address has been checked, and only this thread reaches it.
                    unsafe { host.write(host.read().plus(value)) };
                    continue;
                }
            }
            machine.context.tally.add(host, value);
        }
    }
    if !Last::SET {
        machine.context.tally.settle();
    }
    machine.context.progressed = true;
    Ok(())
}
