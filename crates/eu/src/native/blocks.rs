//! Translates the blocks of a kernel, in their order. No value stays in a register of the host from one
//! to the next.

use std::ops::Range;

use zemock_ir::ops::Width::W32;
use zemock_jit::routine::x86::*;
use zemock_jit::routine::{self, CodeBuffer, FUEL};

use super::values::Values;
use super::{branches, frame, messages, steps};
use crate::code::{Block, Code, Exit, Label, MESSAGE_FUEL, Target};
use crate::ops::Step;
use crate::registers::{
    ALTERNATE_FLOATS, CONTROL, EXCEPTIONS, FloatMode, Mask, SOFTWARE_EXCEPTION,
};

/// With fewer steps, a block that pauses at its exit is quicker on the interpreter.
const MIN_STEPS: usize = 2;

/// What native code leaves to its caller.
#[derive(Clone, Copy)]
pub enum Pause<Entry = routine::Label> {
    /// The fuel is used up, and this block is next.
    Start(Label),
    Exit(Label),
    /// These steps are for their handlers.
    Steps {
        first: u32,
        end: u32,
        then: Entry,
    },
}

impl Pause {
    pub fn map<Entry>(self, entry: impl Fn(routine::Label) -> Entry) -> Pause<Entry> {
        match self {
            Self::Start(block) => Pause::Start(block),
            Self::Exit(block) => Pause::Exit(block),
            Self::Steps { first, end, then } => Pause::Steps { first, end, then: entry(then) },
        }
    }
}

pub struct Translation {
    pub out: CodeBuffer,
    pub entries: Vec<Option<routine::Label>>,
    pub pauses: Vec<Pause>,
}

struct Translator<'a> {
    code: &'a Code,
    out: CodeBuffer,
    /// By block.
    starts: Vec<routine::Label>,
    pauses: Vec<Pause>,
}

pub fn translate(code: &Code, mut out: CodeBuffer) -> Translation {
    let starts = code.blocks.iter().map(|_| out.label()).collect();
    let mut translator = Translator { code, out, starts, pauses: Vec::new() };
    let entries = code.blocks.iter().zip(0..).map(|(it, label)| translator.block(it, label));
    let entries = entries.collect();
    Translation { out: translator.out, entries, pauses: translator.pauses }
}

impl Translator<'_> {
    /// Returns its entry.
    fn block(&mut self, block: &Block, label: Label) -> Option<routine::Label> {
        self.out.place(self.starts[label as usize]);
        if block.is_join {
            branches::resume(&mut self.out, label);
        }
        let entry = self.out.label();
        self.out.place(entry);
        let all = &self.code.steps[block.steps.start as usize..block.steps.end as usize];
        let message = if matches!(block.exit, Exit::Send(_)) { MESSAGE_FUEL as usize } else { 0 };
        self.out.push(SUB.with_constant().only(FUEL).immediate((1 + all.len() + message) as i32));
        let mut first = block.steps.start;
        for run in all.chunk_by(|a, b| steps::is_native(a) == steps::is_native(b)) {
            let range = first..first + run.len() as u32;
            first = range.end;
            // Only these exits have an operand that may be a temporary.
            let is_unfinished = match all.get((first - block.steps.start) as usize) {
                Some(next) => !next.is_first,
                None => matches!(block.exit, Exit::Wait(_) | Exit::Jump { .. } | Exit::Call { .. }),
            };
            self.run(run, range, is_unfinished);
        }
        let goes_on = self.exit(block, label);
        if !goes_on {
            self.pause(Pause::Exit(label));
        }
        (goes_on || all.len() >= MIN_STEPS).then_some(entry)
    }

    /// Some steps that are all native, or none. `is_unfinished` says that they end within an instruction.
    fn run(&mut self, run: &[Step], range: Range<u32>, is_unfinished: bool) {
        let then = self.out.label();
        let interpreted = Pause::Steps { first: range.start, end: range.end, then };
        if !steps::is_native(&run[0]) {
            self.pause(interpreted);
            return self.out.place(then);
        }
        if run.iter().any(|step| step.uses_mode) {
            let other = self.cold_pause(interpreted);
            let control = frame::register_bytes(CONTROL);
            let mode = self.out.compute(RegClass::General, MOV.of(W32), control);
            self.out.push(AND.with_constant().only(mode).immediate(FloatMode::BITS as i32));
            self.out.push(CMP.with_constant().only(mode).immediate(FloatMode::USUAL.0 as i32));
            self.out.jump_if(Cond::NotEqual, other);
        }
        let translate = |out: &mut CodeBuffer, is_converged| {
            let mut values = Values::new(out, &self.code.constants, is_converged);
            run.iter().for_each(|step| steps::translate(&mut values, step));
            if is_unfinished {
                values.store_temporaries();
            }
        };
        // While all the channels are active, which is usual, no write needs a mask.
        let enables = run.iter().map(|step| step.operands.enable);
        let span = enables.filter(|it| it.mask == Mask::Active).fold(0, |all, it| all | it.span());
        if span != 0 {
            let divergent = self.out.label();
            let active = branches::channels(&mut self.out, Mask::Active, span);
            self.out.push(CMP.with_constant().of(W32).only(active).immediate(span as i32));
            self.out.jump_if(Cond::NotEqual, divergent);
            self.out.begin_cold();
            self.out.place(divergent);
            translate(&mut self.out, false);
            self.out.jump(then);
            self.out.end_cold();
        }
        translate(&mut self.out, true);
        self.out.place(then);
    }

    /// Returns whether native code has it.
    fn exit(&mut self, block: &Block, label: Label) -> bool {
        match block.exit {
            Exit::Next => {}
            Exit::Jump { enable, target: Target::Block(target) } => {
                let target = self.way_to(label, target);
                branches::jump(&mut self.out, enable, target);
            }
            Exit::Branch(branch) => {
                let next = self.starts[label as usize + 1];
                let [target, skip] = [branch.target, branch.skip].map(|it| self.way_to(label, it));
                let ways = branches::Ways { next, target, skip };
                branches::branch(&mut self.out, branch, label + 1, ways);
            }
            Exit::Control => {
                let faults = self.cold_pause(Pause::Exit(label));
                for (word, bits) in [(CONTROL, ALTERNATE_FLOATS), (EXCEPTIONS, SOFTWARE_EXCEPTION)]
                {
                    let bits = self.out.constant(bits.into());
                    self.out.push(TEST.of(W32).on(bits, frame::register_bytes(word)));
                    self.out.jump_if(Cond::NotEqual, faults);
                }
            }
            Exit::Send(ref send) if messages::is_fence_within_group(send) => {
                let polls_too_often = self.cold_pause(Pause::Exit(label));
                messages::fence_within_group(&mut self.out, polls_too_often);
            }
            Exit::Send(ref send) => {
                let Some(message) = messages::native_message(send) else { return false };
                let missed = self.cold_pause(Pause::Exit(label));
                messages::translate(&mut self.out, send, message, missed);
            }
            _ => return false,
        }
        true
    }

    /// Where to jump from one block to another. A way back pauses if the fuel is used up.
    fn way_to(&mut self, from: Label, to: Label) -> routine::Label {
        let start = self.starts[to as usize];
        if to > from {
            return start;
        }
        let way = self.out.label();
        self.out.begin_cold();
        self.out.place(way);
        self.out.jump_by_zero(FUEL, Cond::Greater, start);
        self.pause(Pause::Start(to));
        self.out.end_cold();
        way
    }

    fn pause(&mut self, pause: Pause) {
        self.out.leave(self.pauses.len() as u32);
        self.pauses.push(pause);
    }

    /// Returns the label that leads to it.
    fn cold_pause(&mut self, pause: Pause) -> routine::Label {
        let label = self.out.label();
        self.out.begin_cold();
        self.out.place(label);
        self.pause(pause);
        self.out.end_cold();
        label
    }
}
