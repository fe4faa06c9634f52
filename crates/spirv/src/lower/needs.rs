//! What a lowered kernel would take of a card, beyond its own variables.

use zemock_ir::ops::Width;
use zemock_ir::{Block, Function, GroupScope, Input, Op, Signature, Terminator};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// Whether it has a barrier or a collective for the work-group.
    pub barrier: bool,
    /// Whether it has a barrier for the whole launch. It then takes one more argument than it
    /// declares: the address of a counter of 64 bits, which starts at zero.
    pub grid_barrier: bool,
    /// Whether a collective hands one value to the work-group.
    pub broadcast: bool,
    /// The bytes of the widest value that the work-group reduces or scans.
    pub reduced_bytes: u64,
}

impl Needs {
    pub fn of(signature: &Signature, function: &Function) -> Self {
        let counter =
            Op::Input(Input::Argument { index: signature.parameters.len() as u32, offset: 0 });
        let mut needs = Self::default();
        for block in function.blocks_from(Block::ENTRY).map(|block| &function[block]) {
            needs.barrier |= matches!(block.terminator, Terminator::Barrier { .. });
            for inst in block.insts.iter().map(|&value| &function[value]) {
                match inst.op {
                    Op::Atomic(_) => needs.grid_barrier |= function[inst.args[0]].op == counter,
                    Op::Scan(GroupScope::Group, ..) if inst.width != Width::W8 => {
                        needs.reduced_bytes = needs.reduced_bytes.max(inst.width.bytes());
                    }
                    // A vote is a scan of bytes.
                    Op::Scan(GroupScope::Group, ..) | Op::Shuffle(GroupScope::Group) => {
                        needs.broadcast = true;
                    }
                    _ => {}
                }
            }
        }
        needs
    }
}
