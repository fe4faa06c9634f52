//! Runs the lanes of one batch through the blocks, always those that wait at the earliest.

use std::ops::Range;

use super::code::{Action, Exit, Outcome, Preset, Step, Way};
use super::machine::{Context, Machine, Plan, Window};
use super::native::{Native, Rounds};
use super::record::Recorder;
use crate::ir::{Input, Scope};
use crate::lanes::{
    FULL, LANES, Lanes, MAX_CHUNKS, Operands, Registers, bits, by_row, for_each_isa, truths,
};
use crate::ops::{Bits, by_width};
use crate::{Argument, Fault, Launch};

/// How often lanes go round a polling loop before they let the others run.
const PATIENCE: u32 = 16;
/// See [`Registers`].
const SPARE_BYTES: usize = 128;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[allow(dead_code)] [u8; 64]);

pub enum Pause {
    Finished,
    OutOfFuel,
    /// All that is left is in polling loops, or waits for lanes that are.
    Stalled,
}

/// Sets of lanes by the block that they wait at, the latest block first.
#[derive(Default)]
struct Queue(Vec<(usize, Lanes)>);

impl Queue {
    #[inline(always)]
    fn add(&mut self, block: usize, lanes: &Lanes) {
        let place = self.0.iter().rposition(|entry| entry.0 >= block);
        match place {
            Some(place) if self.0[place].0 == block => self.0[place].1.add(lanes),
            _ if lanes.is_empty() => {}
            _ => self.0.insert(place.map_or(0, |place| place + 1), (block, lanes.clone())),
        }
    }

    #[inline(always)]
    fn chunks(&self) -> u64 {
        self.0.iter().fold(0, |chunks, entry| chunks | entry.1.chunks())
    }
}

#[derive(Default)]
struct Schedule {
    ready: Queue,
    at_barrier: Queue,
    suspended: Queue,
    /// The lanes that the batch started with.
    everyone: Lanes,
    /// For an observer: those that have come to a barrier, by the block that it ends.
    arrived: Queue,
    /// Times round a polling loop since lanes were last suspended.
    polls: u32,
}

#[derive(Default)]
pub struct Batch {
    storage: Vec<CacheLine>,
    schedule: Schedule,
    rounds: Rounds,
    pub context: Context,
}

impl Plan {
    /// Where a batch's local memory starts, where its private memory does, and where it ends.
    pub fn storage(&self) -> [usize; 3] {
        let code = &self.code;
        let local =
            code.uniform_size as usize + self.chunks * code.frame_size as usize + SPARE_BYTES;
        let groups = self.chunks.div_ceil(self.grid.group_chunks as usize);
        let private = local + groups * self.local_size as usize;
        [local, private, private + self.chunks * LANES * code.private_size as usize]
    }
}

impl Batch {
    /// Makes this ready for a launch. All later calls must be given the same plan.
    pub fn prepare(&mut self, plan: &Plan) -> Outcome {
        let [local, private, end] = plan.storage();
        let missing = end.div_ceil(size_of::<CacheLine>()).saturating_sub(self.storage.len());
        if self.storage.try_reserve_exact(missing).is_err() {
            let what = format!("needs {end} bytes for its batch, which the host does not have");
            return Err(Box::new(Fault::Trap { work_item: plan.launch.global_offset, what }));
        }
        self.storage.resize(self.storage.len() + missing, CacheLine([0; 64]));
        let (registers, context) = (self.registers(plan), &mut self.context);
        context.local = registers.base.wrapping_add(local);
        context.private = registers.base.wrapping_add(private);
        context.windows.clear();
        context.windows.resize(plan.code.sites.len(), Window::EMPTY);
        context.groups = [0; MAX_CHUNKS];
        if plan.code.grouped {
            let groups = context.groups[..plan.chunks].chunks_mut(plan.grid.group_chunks as usize);
            groups.zip(0..).for_each(|(chunks, group)| chunks.fill(group));
            context.locals = context.groups.map(|group| u64::from(group) * plan.local_size);
        }

        for &(register, width, preset) in &plan.code.presets {
            let bits = match preset {
                Preset::Constant(bits) => bits,
                Preset::Input(input) => read_input(&plan.launch, input),
            };
            // SAFETY: the storage now has room for the code's registers.
            unsafe {
                by_width!(width, T => registers.chunk(register, 0).write([T::of(bits); LANES]))
            };
        }
        let (mut machine, mut lanes) =
            (Machine { registers, plan, context, recorder: None }, Lanes::NONE);
        lanes.set(0, FULL);
        // SAFETY: as above.
        unsafe {
            run_steps(&plan.code.prologue, &mut machine, &lanes, 0)?;
            if let Some(native) = &plan.code.native {
                native.prepare(&mut self.rounds, &mut machine);
            }
        }
        Ok(())
    }

    /// Lets go of all that belongs to the launch, and returns how many bytes are left for reuse.
    pub fn clear(&mut self) -> usize {
        let Schedule { ready, at_barrier, suspended, arrived, .. } = &mut self.schedule;
        [ready, at_barrier, suspended, arrived].into_iter().for_each(|queue| queue.0.clear());
        self.schedule.polls = 0;
        self.context.regions.clear();
        size_of_val(&self.storage[..])
    }

    fn registers(&mut self, plan: &Plan) -> Registers {
        Registers { base: self.storage.as_mut_ptr().cast(), frame: plan.code.frame_size }
    }
}

fn read_input(launch: &Launch, input: Input) -> u64 {
    match input {
        Input::Argument { index, offset } => match launch.arguments.get(index as usize) {
            Some(Argument::Bytes(bytes)) => {
                let bytes = bytes.iter().skip(offset as usize).take(8);
                bytes.rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
            }
            _ => 0,
        },
        Input::GroupSize(dimension) => launch.group_size[usize::from(dimension)].into(),
        Input::GroupCount(dimension) => launch.group_count[usize::from(dimension)].into(),
        Input::GlobalOffset(dimension) => launch.global_offset[usize::from(dimension)],
        Input::SubGroupSize => launch.sub_group_size.into(),
    }
}

/// `idle` is the set of chunks that wait elsewhere, whose values in rows must be kept.
#[inline(always)]
unsafe fn run_steps(steps: &[Step], machine: &mut Machine, lanes: &Lanes, idle: u64) -> Outcome {
    let (registers, chunks) = (machine.registers, lanes.chunks());
    let rows = row_set(chunks);
    for step in steps {
        // SAFETY: the caller promises what `Handler` asks.
        unsafe {
            match step.action {
                Action::Lanes(vector) => vector(&step.operands, registers, chunks),
                Action::Rows(vector, _) if idle == 0 => vector(&step.operands, registers, rows),
                Action::Rows(vector, blend) => {
                    let spare = machine.plan.code.spare_row;
                    vector(&Operands { result: spare, ..step.operands }, registers, rows);
                    let operands = Operands { args: [spare; 3], ..step.operands };
                    blend(&Step { operands, ..step.clone() }, machine, lanes)?;
                }
                Action::Call(handler) => {
                    handler(step, machine, lanes)
                        .map_err(|fault| machine.located(step.line, fault))?;
                }
            }
        }
    }
    Ok(())
}

/// The frames that hold the values of `chunks`, in a register with one for each chunk.
#[inline(always)]
fn row_set(chunks: u64) -> u64 {
    (0..MAX_CHUNKS / LANES)
        .fold(0, |set, row| set | u64::from((chunks >> (row * LANES)) as u16 != 0) << row)
}

for_each_isa! {
    /// Goes on with a batch that was prepared for the plan, or starts it on some chunks of the
    /// launch, no more than it has room for.
    pub fn runner<>(
        batch: &mut Batch,
        plan: &Plan,
        start: Option<Range<u64>>,
        recorder: Option<&mut Recorder>,
        fuel: &mut i64,
    ) -> Outcome<Pause> {
        let registers = batch.registers(plan);
        let (Batch { schedule, rounds, context, .. }, native) = (batch, plan.code.native.as_ref());
        // SAFETY: the batch has room for the code's registers, and lanes only come from `fill`.
        unsafe {
            if let Some(Range { start, end }) = start.clone() {
                context.first = start;
                // oneMKL's Cholesky adds up local memory that it has not written.
                context.local.write_bytes(0, context.private.offset_from_unsigned(context.local));
                let positions = if native.is_some() { Native::positions(registers) } else { registers };
                schedule.everyone = plan.grid.fill(&plan.code, positions, start, (end - start) as usize);
            }
            let mut machine = Machine { registers, plan, context, recorder };
            if let Some(native) = native {
                return native.run(rounds, &mut machine, &schedule.everyone, start.is_some(), fuel);
            }
            if start.is_some() {
                schedule.ready.add(0, &schedule.everyone);
            }
            schedule.run(&mut machine, fuel)
        }
    }
}

impl Schedule {
    #[inline(always)]
    unsafe fn run(&mut self, machine: &mut Machine, fuel: &mut i64) -> Outcome<Pause> {
        let code = &*machine.plan.code;

        'lanes: loop {
            let Some((mut at, mut lanes)) = self.ready.0.pop() else {
                match self.wake(machine) {
                    Some(pause) => return Ok(pause),
                    None => continue,
                }
            };
            let mut elsewhere = self.ready.chunks() | self.at_barrier.chunks();
            loop {
                let block = &code.blocks[at];
                if block.convergent && !self.suspended.0.is_empty() {
                    self.hold_back(machine, at, &mut lanes);
                }
                if lanes.is_empty() {
                    continue 'lanes;
                }
                if *fuel <= 0 {
                    self.ready.add(at, &lanes);
                    return Ok(Pause::OutOfFuel);
                }
                *fuel -= (block.cost * (4 + u64::from(lanes.chunks().count_ones()))) as i64;
                machine.context.limit_regions();
                let idle = elsewhere & !lanes.chunks();
                // SAFETY: the caller promises what `Handler` asks.
                let way = unsafe {
                    run_steps(&code.steps[block.steps.clone()], machine, &lanes, idle)?;
                    let way = self.choose(&block.exit, machine, &mut lanes, &mut elsewhere)?;
                    run_moves(way, machine, &lanes)?;
                    way
                };

                let is_barrier = matches!(block.exit, Exit::Barrier(..));
                let alone = elsewhere == 0 && self.suspended.0.is_empty();
                if is_barrier && machine.recorder.is_some() && lanes != self.everyone {
                    self.arrived.add(at, &lanes);
                    if alone {
                        self.check_barriers(machine, 0);
                    }
                }
                let Some(target) = way.target else { continue 'lanes };
                self.polls = self.polls.saturating_add(way.polls.into());
                let queue = if is_barrier && !alone {
                    &mut self.at_barrier
                } else if way.polls && self.polls >= PATIENCE {
                    self.polls = 0;
                    &mut self.suspended
                } else if self.ready.0.last().is_some_and(|next| next.0 <= target) {
                    &mut self.ready
                } else {
                    at = target;
                    continue;
                };
                queue.add(target, &lanes);
                continue 'lanes;
            }
        }
    }

    /// The way that `lanes` take. If they part, those for the later block are left waiting there.
    #[inline(always)]
    unsafe fn choose<'a>(
        &mut self,
        exit: &'a Exit,
        machine: &mut Machine,
        lanes: &mut Lanes,
        elsewhere: &mut u64,
    ) -> Outcome<&'a Way> {
        let (condition, per_lane, ways) = match exit {
            Exit::Trap(what) => return Err(machine.trap(lanes.iter().next().unwrap_or(0), *what)),
            Exit::Jump(way) | Exit::Barrier(way, _) => return Ok(way),
            Exit::Branch { condition, per_lane, ways } => (*condition, *per_lane, ways),
        };
        let rank = |way: &Way| way.target.unwrap_or(usize::MAX);
        let later = usize::from(rank(&ways[0]) <= rank(&ways[1]));
        let (registers, flip) = (machine.registers, if later == 1 { u16::MAX } else { 0 });
        // SAFETY: the caller promises what `Handler` asks.
        let leaves = |frame| truths(unsafe { registers.chunk(condition, frame).read() }) ^ flip;
        let leaving = if per_lane {
            lanes.split_off(leaves)
        } else {
            let rows = by_row(lanes.chunks());
            let chunks =
                rows.fold(0, |set, (row, _)| set | u64::from(leaves(row)) << (row * LANES));
            match chunks & lanes.chunks() {
                0 => return Ok(&ways[1 - later]),
                all if all == lanes.chunks() => return Ok(&ways[later]),
                some => lanes.split_off(|chunk| if some >> chunk & 1 != 0 { u16::MAX } else { 0 }),
            }
        };
        if lanes.is_empty() {
            *lanes = leaving;
            return Ok(&ways[later]);
        }
        if let (Some(target), false) = (ways[later].target, leaving.is_empty()) {
            // SAFETY: as above.
            unsafe { run_moves(&ways[later], machine, &leaving)? };
            self.ready.add(target, &leaving);
            *elsewhere |= leaving.chunks();
        }
        Ok(&ways[1 - later])
    }

    /// With no lane ready: opens the barriers of the groups that are complete. Work-items that
    /// have returned count as having arrived, as on a card.
    #[inline(never)]
    fn wake(&mut self, machine: &mut Machine) -> Option<Pause> {
        let late =
            bits(self.suspended.chunks()).fold(0u64, |set, chunk| set | 1 << machine.group(chunk));
        self.check_barriers(machine, late);
        self.at_barrier.0.retain_mut(|(block, lanes)| {
            self.ready.add(*block, &take_complete(machine, lanes, late));
            !lanes.is_empty()
        });
        if !self.ready.0.is_empty() {
            return None;
        }
        std::mem::swap(&mut self.ready, &mut self.suspended);
        Some(if self.ready.0.is_empty() { Pause::Finished } else { Pause::Stalled })
    }

    fn check_barriers(&mut self, machine: &mut Machine, late: u64) {
        self.arrived.0.retain_mut(|(block, lanes)| {
            let complete = take_complete(machine, lanes, late);
            if let Exit::Barrier(_, line) = machine.plan.code.blocks[*block].exit {
                machine.check_barrier(*block, line, &complete);
            }
            !lanes.is_empty()
        });
    }

    /// Suspends the lanes that would otherwise work with only a part of their sub-group.
    #[inline(never)]
    fn hold_back(&mut self, machine: &Machine, block: usize, lanes: &mut Lanes) {
        let leader = |lane| machine.first_in(Scope::SubGroup, lane);
        let mut late = Lanes::NONE;
        self.suspended
            .0
            .iter()
            .flat_map(|entry| entry.1.iter())
            .for_each(|lane| late.insert(leader(lane)));
        let held = lanes.split_off(|chunk| {
            (0..LANES)
                .fold(0, |mask, i| mask | u16::from(late.contains(leader(chunk * LANES + i))) << i)
        });
        self.suspended.add(block, &held);
    }
}

/// Moves out the lanes whose groups are not in the set `late`.
#[inline(always)]
fn take_complete(machine: &Machine, lanes: &mut Lanes, late: u64) -> Lanes {
    lanes.split_off(|chunk| if late >> machine.group(chunk) & 1 == 0 { u16::MAX } else { 0 })
}

#[inline(always)]
unsafe fn run_moves(way: &Way, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    for step in &machine.plan.code.steps[way.moves.clone()] {
        if let Action::Call(handler) = step.action {
            // SAFETY: the caller promises what `Handler` asks.
            unsafe { handler(step, machine, lanes)? };
        }
    }
    Ok(())
}
