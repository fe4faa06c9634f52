//! From the interpreter's steps to a listing.

mod access;
mod float;
mod flow;
mod guard;
mod integer;
mod scalar;
mod shuffle;
mod survey;
mod values;

use std::ops::Range;

use survey::Facts;
use values::Value;

use super::layout::{POSITION_FRAME, RESULT, STORAGE, exchange, header, state, variable_offset};
use super::listing::{Item, Label, Listing};
use super::x86::*;
use super::{Detour, Guard, Stop, Variant};
use crate::exec::allocate::{Class, Draft};
use crate::exec::code::{Action, Kind, Step};
use crate::exec::moves;
use crate::ir::{Function, Loops, Op, Scope};
use crate::lanes::Register;
use crate::ops::{Func, Width};

pub struct Lowered {
    pub listing: Listing,
    pub stops: Vec<Stop>,
    pub detours: Vec<Detour>,
    pub guards: Vec<Guard>,
    pub waiting_lanes: Range<usize>,
}

struct Lowering<'a> {
    draft: &'a Draft,
    f: &'a Function,
    /// These three are by register of the draft.
    places: &'a [Register],
    facts: Vec<Facts>,
    values: Vec<Option<Value>>,
    variant: Variant,
    out: Listing,
    stops: Vec<Stop>,
    detours: Vec<Detour>,
    guards: Vec<Guard>,
    /// By register: how many stops came before it was spread.
    spread_at: Vec<usize>,
    /// The mask of the lanes that run. It is never empty.
    active: Reg,
    /// Whether other lanes of the chunk may be waiting, with values that moves must spare.
    others_wait: bool,
    in_loop: bool,
    /// The addresses of local variables that have been loaded since the last label or stop.
    variables: Vec<(usize, Reg)>,
}

pub fn lower(
    draft: &Draft,
    places: &[Register],
    f: &Function,
    loops: &Loops,
    variant: Variant,
) -> Option<Lowered> {
    let mut out = Listing::default();
    let mut lowering = Lowering {
        draft,
        f,
        places,
        facts: survey::survey(draft)?,
        values: vec![None; places.len()],
        variant,
        active: out.fresh(Bank::Mask),
        out,
        stops: vec![Stop::Meet],
        detours: Vec::new(),
        guards: Vec::new(),
        spread_at: vec![0; places.len()],
        others_wait: false,
        in_loop: false,
        variables: Vec::new(),
    };
    lowering.start();
    let waiting_lanes = lowering.blocks(loops, variable_offset(f.locals.len()))?;
    let Lowering { out: listing, stops, detours, guards, .. } = lowering;
    Some(Lowered { listing, stops, detours, guards, waiting_lanes })
}

impl Lowering<'_> {
    fn start(&mut self) {
        let chunk = self.out.copy(Bank::General, header!(chunk));
        self.out.push(KMOV.on(self.active, state!(lanes).indexed(chunk, 2)));
        for &(register, _) in &self.draft.code.positions {
            let array = STORAGE.at(self.places[register.offset as usize].offset);
            let value = if self.draft[register].class == Class::Row {
                Value::Scalar(self.out.copy(Bank::General, array.indexed(chunk, 8)))
            } else {
                let offset = self.out.make(Bank::General, |offset| {
                    IMUL_CONSTANT.on(offset, chunk).immediate(POSITION_FRAME as i32)
                });
                Value::Vector(self.load_vector(Width::W64, array.indexed(offset, 1)))
            };
            self.define(register, value);
        }
    }

    fn step(&mut self, step: &Step) {
        match step.kind {
            Kind::Pure(func) => {
                let value = self.pure(step, func).unwrap_or_else(|| self.at_stop(step));
                self.define(step.operands.result, value);
            }
            Kind::Move { spares } => {
                self.spread_at[step.operands.result.offset as usize] = self.stops.len();
                self.transfer(step, spares.then_some(self.active));
            }
            Kind::Access(addressing, spaces) => self.access(step, addressing, spaces),
            Kind::Other if step.op == Op::Fence => self.out.items.push(Item::Bytes(MFENCE)),
            Kind::Other if step.op == Op::Converge && self.has_small_sub_groups() => {}
            Kind::Other if step.op == Op::Converge => self.stop(Stop::Meet),
            Kind::Other
                if step.op == Op::Shuffle(Scope::SubGroup) && self.has_small_sub_groups() =>
            {
                let value = self.shuffle(step);
                self.define(step.operands.result, value);
            }
            Kind::Other => {
                let value = self.at_stop(step);
                self.define(step.operands.result, value);
            }
        }
    }

    /// None if the host has no short way to compute it.
    fn pure(&mut self, step: &Step, func: Func) -> Option<Value> {
        let result = step.operands.result;
        if self.draft[result].class == Class::Row
            && !self.facts(result).is_float
            && let Some(scalar) = self.scalar_operation(step, func)
        {
            return Some(Value::Scalar(scalar));
        }
        self.integer_operation(step, func).or_else(|| self.float_operation(step, func))
    }

    fn stop(&mut self, stop: Stop) {
        self.stops.push(stop);
        self.variables.clear();
        self.out.items.push(Item::Stop);
    }

    fn at_stop(&mut self, step: &Step) -> Value {
        let handed = self.hand_over(step);
        self.stop(Stop::Step(handed));
        self.take_result(step)
    }

    fn detour(&mut self, detour: Detour) {
        self.out.items.push(Item::Suspend(self.detours.len() as u32));
        self.detours.push(detour);
    }

    /// Emits code out of the way, which starts at `label` and then goes to `back`.
    fn cold(&mut self, label: Label, back: Label, body: impl FnOnce(&mut Self)) {
        self.out.items.extend([Item::BeginCold, Item::Label(label)]);
        body(self);
        self.out.items.extend([Item::Jump(None, back), Item::EndCold]);
    }

    fn publish_lanes(&mut self, lanes: Reg) {
        let chunk = self.out.copy(Bank::General, header!(chunk));
        self.out.push(Inst::save(state!(lanes).indexed(chunk, 2), lanes));
    }

    /// Puts the arguments in the exchange, and returns the step that is to find them there. A
    /// value for the whole chunk is computed in the first lane.
    fn hand_over(&mut self, step: &Step) -> Step {
        for (slot, &arg) in step.operands.args.iter().enumerate() {
            if arg != Register::default() {
                let vector = self.vector(arg);
                self.store_vector(self.draft[arg].width, exchange(slot), vector, None);
            }
        }
        match (step.action, self.draft[step.operands.result].class) {
            (Action::Call(_), Class::Row) => {
                let first = self.constant_mask(1);
                self.publish_lanes(first);
                return Step { action: Action::Call(moves::scalar_lanes), ..step.clone() };
            }
            (Action::Call(_), _) => self.publish_lanes(self.active),
            _ => {}
        }
        step.clone()
    }

    fn take_result(&mut self, step: &Step) -> Value {
        let (width, place) = (step.width, exchange(RESULT));
        match self.draft[step.operands.result].class {
            Class::Row => Value::Vector([self.load_everywhere(width, place); 2]),
            _ => Value::Vector(self.load_vector(width, place)),
        }
    }
}
