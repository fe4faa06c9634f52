//! The handlers: the functions that run the interpreter's instructions, and the choice among them.
//!
//! Native code uses them too, for whatever it leaves to the interpreter. So each operation that
//! reaches memory or other work-items has its full meaning in one place: here.

mod access;
mod atomic;
mod clock;
mod collective;
mod image;
pub mod matrix;
mod moves;
mod print;
pub mod vector;

use zemock_ir::ops::{self, Func, Width};
use zemock_ir::vcode::{Class, Kind, VCode, VInst};
use zemock_ir::{AtomicOp, Op};

use crate::bytecode::{Action, Handler, Instruction};
use crate::fault::ExecResult;
use crate::lane_loops::lane_loop;
use crate::lanes::{Isa, Lanes, Operands};
use crate::machine::Machine;

/// Makes the instruction that runs `inst` on these operands, for a result of class `class`.
pub fn select(
    code: &VCode,
    inst: &VInst,
    class: Class,
    operands: Operands,
    isa: Isa,
) -> Instruction {
    let &VInst { kind, stride, offset, site, op, width, line, .. } = inst;
    let function = pure_function(code, inst);
    let definition = function.and_then(|(func, first)| ops::definition(func, first, width));
    let lane_loop = function.and_then(|(func, first)| lane_loop(func, first, width, isa));
    let action = match kind {
        Kind::Pure(_) => match (lane_loop, class) {
            (Some(lane_loop), Class::PerChunk) => {
                Action::PerChunk(lane_loop, moves::per_chunk(width, isa))
            }
            (Some(lane_loop), _) => Action::PerLane(lane_loop),
            (None, Class::PerChunk) => Action::Call(moves::scalar_per_chunk),
            (None, _) => Action::Call(moves::scalar_per_lane),
        },
        Kind::Move { masked } => Action::Call(match (class, code[inst.args[0]].class) {
            (Class::PerChunk, _) => moves::per_chunk(width, isa),
            (_, Class::PerChunk) => moves::broadcast(width, isa, masked),
            _ => moves::per_lane(width, isa),
        }),
        Kind::Access(addressing, _) => {
            Action::Call(access::handler(addressing, matches!(op, Op::Store { .. }), width, isa))
        }
        Kind::AtomicSum { is_last } => Action::Call(atomic::sum_handler(width, is_last)),
        Kind::Other => Action::Call(handler(op, width, isa)),
        Kind::Check(_) => Action::Call(do_nothing),
    };
    Instruction {
        action,
        kind,
        is_per_chunk: class == Class::PerChunk,
        operands,
        stride,
        offset,
        site,
        scalar: definition.map_or(|_, value, _| value, |definition| definition.scalar),
        lane_loop,
        params: definition.map_or([None; 3], |definition| definition.params),
        op,
        width,
        line,
    }
}

/// The function that an instruction computes or combines values by, and its first argument's width.
fn pure_function(code: &VCode, inst: &VInst) -> Option<(Func, Width)> {
    match (inst.kind, inst.op) {
        (Kind::Pure(func), _) => Some((func, code[inst.args[0]].width)),
        (Kind::Move { .. }, _) => None,
        (_, Op::Vector(op)) => op.function(),
        (_, Op::Scan(_, func, _) | Op::Atomic(AtomicOp::Update(func))) => Some((func, inst.width)),
        _ => None,
    }
}

fn do_nothing(_: &Instruction, _: &mut Machine, _: &Lanes) -> ExecResult {
    Ok(())
}

/// The handler for an operation of [`Kind::Other`].
fn handler(op: Op, width: Width, isa: Isa) -> Handler {
    match op {
        Op::Copy { .. } => access::copy,
        Op::Atomic(_) => atomic::handler(width),
        Op::Vector(op) => vector::handler(op),
        Op::Clock => clock::read,
        Op::Fence => atomic::fence,
        // Its block is convergent, so the scheduler has done the waiting.
        Op::SubGroupBarrier => do_nothing,
        Op::Shuffle(_) => collective::shuffle(width, isa),
        Op::Scan(_, _, kind) => collective::scan(kind, width, isa),
        Op::Image(_) => image::image,
        Op::MatrixProduct(_) => matrix::product(isa),
        Op::BlockAccess(block) => matrix::block_access(block.element),
        Op::Print(_) => print::print,
        Op::Broadcast { .. } => unreachable!("it is made for native code, which runs it itself"),
        Op::Const(_)
        | Op::Input(_)
        | Op::WorkItemId(_)
        | Op::Param
        | Op::Private { .. }
        | Op::Pure(_)
        | Op::Load { .. }
        | Op::Store { .. } => {
            unreachable!("the vectoriser gives {op:?} a kind of its own, or no instruction")
        }
    }
}
