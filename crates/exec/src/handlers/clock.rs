//! The clock that kernels read.

use zemock_os::HostTime;

use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::lanes::Lanes;
use crate::machine::Machine;

/// All the lanes that run the instruction together see the same time.
pub unsafe fn read(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
    let HostTime(now) = HostTime::now();
    for lane in lanes.iter() {
        // SAFETY: see `Handler`.
        unsafe { machine.registers.lane::<u64>(inst.operands.result, lane).write(now) };
    }
    Ok(())
}
