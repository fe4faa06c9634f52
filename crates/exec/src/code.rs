//! A kernel in a form that runs, and how each of the two forms is made from vector code.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use zemock_ir::analysis::Loops;
use zemock_ir::vcode::{Class, Kind, VCode, VEdge, VInst, VReg, VTerminator};
use zemock_ir::{Function, Op, TooLarge};
use zemock_jit::NativeCode;

use crate::bytecode::{Action, Block, Bytecode, Edge, Instruction, Terminator};
use crate::handlers;
use crate::lanes::{Isa, Operands, Register};
use crate::layout::Layout;
use crate::native::Native;
use crate::{regalloc, sanitizer};

/// How many times a loop is guessed to run.
const TRIPS: u64 = 32;

pub struct Code {
    pub layout: Arc<Layout>,
    /// Computes the uniform registers. It is interpreted in both tiers, once for each batch's
    /// storage.
    pub prologue: Vec<Instruction>,
    pub body: Body,
    /// A guess at the fuel that one chunk takes from start to end, in the interpreter.
    pub cost: u64,
    /// The fuel that launches have used in the interpreter.
    pub fuel_used: AtomicU64,
}

pub enum Body {
    Interpreted(Bytecode),
    Native(Box<Native>),
}

impl Code {
    pub fn interpreted(
        mut code: VCode,
        f: &Function,
        loops: &Loops,
        isa: Isa,
    ) -> Result<Self, TooLarge> {
        let allocation = regalloc::allocate(&mut code, f, loops)?;
        let place = |register: VReg| allocation.places[register.index()];
        let (mut blocks, mut insts, mut total_cost) = (Vec::new(), Vec::new(), 0);
        let mut append = |more: &[VInst]| -> Range<usize> {
            let start = insts.len();
            select_all(&code, more, isa, place, &mut insts);
            start..insts.len()
        };
        for (rank, block) in code.blocks.iter().enumerate() {
            let insts = append(&block.insts);
            let mut edge = |edge: &VEdge| Edge {
                moves: append(&edge.moves),
                target: edge.target,
                polling: edge.polling,
            };
            let terminator = match block.terminator {
                VTerminator::Trap(code) => Terminator::Trap(code),
                VTerminator::Jump(ref next) => Terminator::Jump(edge(next)),
                VTerminator::Barrier(ref next, line) => Terminator::Barrier(edge(next), line),
                VTerminator::Branch { condition, is_divergent, ref edges } => Terminator::Branch {
                    condition: place(condition),
                    is_divergent,
                    edges: edges.each_ref().map(edge),
                },
            };
            let cost = 2 + block.instructions().map(cost).sum::<u64>();
            total_cost += cost * TRIPS.pow(loops.around(rank).take(2).count() as u32);
            blocks.push(Block {
                insts,
                terminator,
                cost,
                is_convergent: block.is_convergent,
                spin_loop: None,
                after_spin_loops: 0,
            });
        }
        crate::bytecode::mark_spin_loops(&mut blocks);
        let mut prologue = Vec::new();
        select_all(&code, &code.prologue, isa, place, &mut prologue);
        Ok(Self {
            layout: Arc::new(Layout::new(&code, allocation.sizes, place)),
            prologue,
            body: Body::Interpreted(Bytecode { blocks, insts, spare: allocation.spare }),
            cost: total_cost,
            fuel_used: AtomicU64::new(0),
        })
    }

    /// `cost` is that of the interpreted form, so that both split a launch into the same tasks.
    pub fn native(code: &VCode, native: NativeCode, isa: Isa, cost: u64) -> Self {
        let native = Native::new(code, native, isa);
        let place = |register: VReg| match code[register].class {
            Class::Uniform => Register::uniform(native.input_offset(register)),
            _ => Register::framed(native.input_offset(register)),
        };
        Self {
            layout: Arc::new(Layout::new(code, native.register_sizes(), place)),
            prologue: code.prologue.iter().map(|inst| select(code, inst, isa, place)).collect(),
            body: Body::Native(Box::new(native)),
            cost,
            fuel_used: AtomicU64::new(0),
        }
    }
}

fn select(code: &VCode, inst: &VInst, isa: Isa, place: impl Fn(VReg) -> Register) -> Instruction {
    let operands = Operands { result: place(inst.result), args: inst.args.map(place) };
    handlers::select(code, inst, code[inst.result].class, operands, isa)
}

/// Appends the interpreter's instructions. In code for checking, each follows the sanitizer's hook.
fn select_all(
    code: &VCode,
    insts: &[VInst],
    isa: Isa,
    place: impl Fn(VReg) -> Register + Copy,
    out: &mut Vec<Instruction>,
) {
    out.reserve(insts.len());
    for inst in insts.iter().map(|inst| select(code, inst, isa, place)) {
        if code.checks.is_some() {
            let action = Action::Call(sanitizer::hook(&inst, isa));
            out.push(Instruction { action, ..inst.clone() });
        }
        if !matches!(inst.kind, Kind::Check(_)) {
            out.push(inst);
        }
    }
}

/// The fuel that an instruction takes for one chunk.
fn cost(inst: &VInst) -> u64 {
    if let zemock_ir::Op::Vector(op) = inst.op {
        return 8 + u64::from(op.count);
    }
    match inst.kind {
        _ if inst.ignores_mask => 1,
        Kind::Move { .. } | Kind::Check(_) => 1,
        Kind::Access(..) => 2,
        _ => match inst.op {
            Op::MatrixProduct(product) => {
                256 + product.shape().iter().product::<usize>() as u64 / 8
            }
            Op::BlockAccess(block) => 128 + block.image_bytes() as u64 / 2,
            _ => 32,
        },
    }
}
