//! Runs the chunks of a batch through compiled code in rounds, each from one stop to the next.

use super::layout::{
    FINISHED, FRAME, Header, NOWHERE, OUT_OF_FUEL, POSITION_FRAME, ROUND_OVER, State,
    variable_offset,
};
use super::{Detour, Native, Stop};
use crate::exec::batch::Pause;
use crate::exec::code::{Action, Outcome, Step};
use crate::exec::machine::Machine;
use crate::lanes::{LANES, Lanes, Registers, bits};
use crate::ops::by_width;

const DETOUR_COST: i64 = 64;

/// The progress of a batch, apart from what is in its storage.
#[derive(Default)]
pub struct Rounds {
    /// Stops and the chunks at them, the latest first. Chunks may leave those that are open.
    waiting: Vec<(usize, u64)>,
    open: Vec<(usize, u64)>,
    /// The chunks of a round that is under way, which are neighbours.
    running: u64,
}

impl Rounds {
    fn park(&mut self, stop: usize, chunks: u64) {
        match self.waiting.binary_search_by(|entry| stop.cmp(&entry.0)) {
            Ok(place) => self.waiting[place].1 |= chunks,
            Err(place) => self.waiting.insert(place, (stop, chunks)),
        }
    }
}

fn state(machine: &Machine) -> *mut State {
    machine.registers.base.cast()
}

impl Native {
    /// The registers as [`crate::exec::grid::Grid::fill`] is to see them.
    pub fn positions(registers: Registers) -> Registers {
        Registers { frame: POSITION_FRAME as u32, ..registers }
    }

    fn header(&self, machine: &Machine, chunk: usize) -> *mut u8 {
        machine.registers.base.wrapping_add(self.frames.first + chunk * self.frames.size)
    }

    /// # Safety
    /// The machine's storage is laid out for the code that this is part of, and its prologue has run.
    pub unsafe fn prepare(&self, rounds: &mut Rounds, machine: &mut Machine) {
        let (plan, context) = (machine.plan, &*machine.context);
        rounds.waiting.clear();
        rounds.open.clear();
        rounds.running = 0;
        // SAFETY: the storage has room for the gates and the plan's frames.
        unsafe {
            for chunk in 0..plan.chunks {
                let (header, local) =
                    (self.header(machine, chunk), machine.group(chunk) as u64 * plan.local_size);
                header.cast::<Header>().write(Header { chunk: chunk as u64, local });
                for (variable, bytes) in plan.locals.iter().enumerate() {
                    let host = context.local.add((local + bytes.start) as usize);
                    header.add(variable_offset(variable)).cast::<*mut u8>().write(host);
                }
                if !self.waiting_lanes.is_empty() {
                    header.add(self.waiting_lanes.start).write_bytes(0, self.waiting_lanes.len());
                }
            }
            self.reset_gates(machine);
        }
    }

    /// Starts `everyone`, or goes on with them.
    ///
    /// # Safety
    /// The batch has been prepared, and the lanes are in it.
    pub unsafe fn run(
        &self,
        rounds: &mut Rounds,
        machine: &mut Machine,
        everyone: &Lanes,
        is_new: bool,
        fuel: &mut i64,
    ) -> Outcome<Pause> {
        let state = state(machine);
        // SAFETY: the code reaches only the storage, and what the gates allow. Those show windows
        // whose regions the context keeps.
        unsafe {
            if is_new {
                (*state).lanes = *everyone.masks();
                rounds.open.push((0, everyone.chunks()));
            }
            if let (Some(recorder), true) = (&mut machine.recorder, is_new) {
                (*state).trails = recorder.trails.as_mut_ptr().cast();
                self.watch_gates(machine);
            }
            let enter: unsafe extern "sysv64" fn(*mut State, *const u8) =
                std::mem::transmute(self.pages.at(self.enter));
            while *fuel > 0 {
                let mut entry = self.resume;
                if rounds.running == 0 {
                    let Some((stop, chunks)) = self.next_round(rounds, machine, everyone)? else {
                        return Ok(Pause::Finished);
                    };
                    let rest = chunks & chunks.wrapping_add(1 << chunks.trailing_zeros());
                    rounds.open.extend((rest != 0).then_some((stop, rest)));
                    rounds.running = chunks ^ rest;
                    (*state).first = self.header(machine, chunks.trailing_zeros() as usize);
                    (*state).last = self.header(machine, rounds.running.ilog2() as usize);
                    (*state).target = self.pages.at(self.stops[stop].1);
                    ((*state).latest_stop, (*state).leaders) = (NOWHERE, 0);
                    *fuel -= self.round_cost * i64::from(4 + rounds.running.count_ones());
                    entry = self.start_round;
                }
                (*state).fuel = *fuel;
                enter(state, self.pages.at(entry));
                *fuel = (*state).fuel;
                match (*state).reason {
                    OUT_OF_FUEL => {}
                    ROUND_OVER => {
                        while let Some(leader) = (*state).leaders.checked_ilog2() {
                            let followers = rounds.running >> leader << leader;
                            (*state).leaders ^= 1 << leader;
                            rounds.running ^= followers;
                            match (*state).stops[leader as usize] {
                                FINISHED => {}
                                stop => rounds.park(stop as usize, followers),
                            }
                        }
                    }
                    detour => {
                        *fuel -= DETOUR_COST;
                        self.take_detour(&self.detours[detour as usize], machine)?;
                    }
                }
            }
        }
        Ok(Pause::OutOfFuel)
    }

    /// Deals with the earliest stop that has chunks. Barriers open when there is no other.
    unsafe fn next_round(
        &self,
        rounds: &mut Rounds,
        machine: &mut Machine,
        everyone: &Lanes,
    ) -> Outcome<Option<(usize, u64)>> {
        if let Some(round) = rounds.open.pop() {
            return Ok(Some(round));
        }
        let state = state(machine);
        // SAFETY: no code is running.
        let lanes = |chunks| everyone.narrowed(unsafe { &(*state).lanes }, chunks);
        let is_early = |entry: &(usize, u64)| !matches!(self.stops[entry.0].0, Stop::Barrier(_));
        if let Some(place) = rounds.waiting.iter().rposition(is_early) {
            let (stop, chunks) = rounds.waiting.remove(place);
            match &self.stops[stop].0 {
                // SAFETY: the step's operands are the exchanges, which these chunks have filled.
                Stop::Step(step) => unsafe { self.interpret(step, machine, chunks, lanes)? },
                Stop::Trap(what) => {
                    return Err(machine.trap(lanes(chunks).iter().next().unwrap_or(0), *what));
                }
                Stop::Meet | Stop::Barrier(_) => {}
            }
            return Ok(Some((stop, chunks)));
        }
        for &(stop, chunks) in &rounds.waiting {
            if let (Stop::Barrier(line), Some(_)) = (&self.stops[stop].0, &machine.recorder)
                && lanes(chunks) != *everyone
            {
                machine.check_barrier(stop, *line, &lanes(chunks));
            }
        }
        std::mem::swap(&mut rounds.open, &mut rounds.waiting);
        Ok(rounds.open.pop())
    }

    unsafe fn interpret(
        &self,
        step: &Step,
        machine: &mut Machine,
        chunks: u64,
        lanes: impl FnOnce(u64) -> Lanes,
    ) -> Outcome {
        // SAFETY: the caller promises what `Handler` asks.
        unsafe {
            if machine.context.limit_regions() {
                self.reset_gates(machine);
            }
            match step.action {
                Action::Lanes(vector) | Action::Rows(vector, _) => {
                    vector(&step.operands, machine.registers, chunks);
                    Ok(())
                }
                Action::Call(handler) => handler(step, machine, &lanes(chunks))
                    .map_err(|fault| machine.located(step.line, fault)),
            }
        }
    }

    unsafe fn take_detour(
        &self,
        Detour { step, passage }: &Detour,
        machine: &mut Machine,
    ) -> Outcome {
        let (state, registers) = (state(machine), machine.registers);
        // SAFETY: the chunk that is suspended has filled its exchange and given its lanes.
        unsafe {
            let header = (*state).generals[FRAME.number as usize] as usize;
            let chunk = (header - self.header(machine, 0).addr()) / self.frames.size;
            let mut lanes = Lanes::NONE;
            lanes.set(chunk, (*state).lanes[chunk]);
            let Some(passage) = *passage else {
                return self.interpret(step, machine, 1 << chunk, |_| lanes);
            };
            let first = bits(lanes.mask(chunk)).next().unwrap_or(0);
            if passage.is_flat {
                lanes.set(chunk, 1 << first);
            }
            (*state).bases = [(*super::gates::gate(machine, step.site)).start; LANES];
            self.interpret(step, machine, 1 << chunk, |_| lanes)?;
            if passage.is_flat {
                by_width!(step.width, T => {
                    let values = registers.chunk::<T>(step.operands.result, chunk);
                    (*values)[0] = (*values)[first];
                });
            }
            self.open_gates(machine, step, passage);
        }
        Ok(())
    }
}
