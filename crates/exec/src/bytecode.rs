//! The interpreter's form of a kernel: vector code whose registers have places, and whose
//! instructions each hold a pointer to the function that runs them.

use std::ops::Range;

use zemock_ir::analysis::Polling;
use zemock_ir::ops::{ScalarFn, Width};
use zemock_ir::vcode::{Kind, VTerminator};
use zemock_ir::{Line, Op};

use crate::fault::ExecResult;
use crate::lane_loops::LaneLoop;
use crate::lanes::{Lanes, Operands, Register};
use crate::machine::Machine;

/// Runs an instruction for some lanes.
///
/// # Safety
/// The instruction is of the code that the machine was set up for, and the lanes are in its batch.
pub type Handler = unsafe fn(&Instruction, &mut Machine, &Lanes) -> ExecResult;

/// How an instruction is run.
#[derive(Clone, Copy)]
pub enum Action {
    /// Overwrites all lanes of the active chunks.
    PerLane(LaneLoop),
    /// Computes one value for each chunk of the active packs. While some of those chunks wait
    /// elsewhere, the result goes to a spare register, and the handler moves the active ones.
    PerChunk(LaneLoop, Handler),
    Call(Handler),
}

/// The fields without a comment are those of the [`zemock_ir::vcode::VInst`].
#[derive(Clone)]
pub struct Instruction {
    pub action: Action,
    pub kind: Kind,
    /// Whether its result, and so its operands, have one value for each chunk.
    pub is_per_chunk: bool,
    pub operands: Operands,
    pub stride: u64,
    pub offset: u64,
    pub site: usize,
    /// The pure function that it computes, or by which it combines values.
    pub scalar: ScalarFn,
    /// The same function as a loop, for a reduction.
    pub lane_loop: Option<LaneLoop>,
    /// The widths of what `scalar` takes.
    pub params: [Option<Width>; 3],
    pub op: Op,
    pub width: Width,
    pub line: Line,
}

pub struct Edge {
    /// Indexes into [`Bytecode::insts`].
    pub moves: Range<usize>,
    /// None if the work-item ends here.
    pub target: Option<usize>,
    /// Whether this is the back edge of a spin loop.
    pub polling: Polling,
}

pub type Terminator = VTerminator<Register, Edge>;

pub struct Block {
    /// Indexes into [`Bytecode::insts`].
    pub insts: Range<usize>,
    pub terminator: Terminator,
    /// Roughly the time that one chunk takes, in simple instructions.
    pub cost: u64,
    /// Whether a sub-group must be together here.
    pub is_convergent: bool,
    /// If it is the header of a spin loop, that loop's number. After 64, the numbers repeat.
    pub spin_loop: Option<u8>,
    /// The set of the spin loops from which forward edges lead here.
    pub after_spin_loops: u64,
}

/// Fills in the two fields about spin loops.
pub fn mark_spin_loops(blocks: &mut [Block]) {
    let edges = blocks.iter().flat_map(|block| block.terminator.edges());
    let headers = Vec::from_iter(
        edges.filter(|edge| edge.polling == Polling::Yes).filter_map(|edge| edge.target),
    );
    for (header, number) in headers.into_iter().zip((0..64).cycle()) {
        blocks[header].spin_loop = Some(number);
    }
    for rank in 0..blocks.len() {
        let (earlier, later) = blocks.split_at_mut(rank + 1);
        let block = &earlier[rank];
        let behind = block.after_spin_loops | block.spin_loop.map_or(0, |number| 1 << number);
        for target in block.terminator.edges().iter().filter_map(|edge| edge.target) {
            if let Some(index) = target.checked_sub(rank + 1) {
                later[index].after_spin_loops |= behind;
            }
        }
    }
}

pub struct Bytecode {
    /// By rank.
    pub blocks: Vec<Block>,
    pub insts: Vec<Instruction>,
    /// The spare register of [`Action::PerChunk`].
    pub spare: Register,
}
