//! Serves the slow paths of native code: runs one instruction for the chunk that is suspended.

use zemock_ir::by_width;
use zemock_ir::ops::{Bits, Width};
use zemock_ir::vcode::Kind;
use zemock_jit::abi::{AccessOperands, Header, MAX_LANES};
use zemock_jit::{AccessCheck, IndexType, SlowPath};

use super::{Native, bounds, state};
use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::lanes::{LANES, Lanes};
use crate::machine::Machine;

/// Where a lane is in an array of [`AccessOperands`] whose values have this width.
fn place_of(array: &mut [u64; MAX_LANES], width: Width, lane: usize) -> *mut u8 {
    array.as_mut_ptr().cast::<u8>().wrapping_add(lane * width.max(Width::W32).bytes() as usize)
}

impl Native {
    /// After an access, the site's bounds cache gets the mapping that the handler has found.
    ///
    /// # Safety
    /// A chunk is suspended at this path, and has given its operands and its lanes.
    pub(super) unsafe fn slow_path(&self, path: &SlowPath, machine: &mut Machine) -> ExecResult {
        let (state, inst) = (state(machine), &self.interpreted[path.inst]);
        // SAFETY: the caller vouches for the state, and the instruction's operands are slots.
        unsafe {
            let first = (*(*state).suspended.cast::<Header>()).chunk as usize;
            let chunks = ((1 << self.code.interface.frames.chunks) - 1) << first;
            let mut lanes = Lanes::of_chunks(&(*state).lanes, chunks);
            let Some(check) = path.check else {
                return self.interpret(path.inst, machine, chunks, |_| lanes);
            };
            if let Some(only) = lanes.clone().iter().next().filter(|_| check.is_scalar) {
                lanes = Lanes::NONE;
                lanes.insert(only);
            }
            by_width!(inst.width, T => fill_slots::<T>(inst, check, machine, &lanes, first * LANES));
            self.interpret(path.inst, machine, chunks, |_| lanes.clone())?;
            for lane in lanes.iter() {
                let own = if check.is_scalar { 0 } else { lane - first * LANES };
                let place = place_of(&mut (*state).access.results, inst.width, own);
                by_width!(inst.width, T => {
                    place.cast::<T>().write(machine.registers.lane::<T>(inst.operands.result, lane).read());
                });
            }
            self.refill_bounds(machine, inst, check);
        }
        Ok(())
    }
}

/// Gives the handler of an access the operands of some lanes, whose chunk starts at lane `first`.
unsafe fn fill_slots<T: Bits>(
    inst: &Instruction,
    check: AccessCheck,
    machine: &Machine,
    lanes: &Lanes,
    first: usize,
) {
    let (state, registers, [first_arg, second, third]) =
        (state(machine), machine.registers, inst.operands.args);
    // SAFETY: no code is running, and the arrays and the slots have room for these lanes.
    unsafe {
        let AccessOperands { indexes, values, expected, offset, .. } = &mut (*state).access;
        let base = (*bounds::cache(machine, inst.site)).start.wrapping_add(*offset);
        (*state).bases = [base; LANES];
        for lane in lanes.iter() {
            let own = lane - first;
            let word = place_of(indexes, Width::W32, own).cast::<u32>().read();
            let index = match check.index {
                IndexType::Lane => own as u64,
                IndexType::Signed32 => word as i32 as u64,
                IndexType::Unsigned32 => word.into(),
                IndexType::Wide => indexes[own],
            };
            let distance = index.wrapping_mul(check.scale);
            let [value, expected] = [&mut *values, &mut *expected]
                .map(|it| place_of(it, inst.width, own).cast::<T>().read());
            if let Kind::Access(..) = inst.kind {
                registers.lane::<u64>(second, lane).write(distance);
                registers.lane::<T>(third, lane).write(value);
            } else {
                registers.lane::<u64>(first_arg, lane).write(base.wrapping_add(distance));
                registers.lane::<T>(second, lane).write(value);
                registers.lane::<T>(third, lane).write(expected);
            }
        }
    }
}
