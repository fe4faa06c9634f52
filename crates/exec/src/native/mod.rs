//! The executor's side of native code: it schedules the rounds, and serves sync points and slow
//! paths.
//!
//! The code itself runs a round: some neighbouring chunks, one after another, from one sync point
//! to their next. This module then deals with the earliest sync point at which chunks wait, and
//! starts the next round from there. `zemock_jit::abi` is the memory that both sides use.

mod bounds;
mod log;
mod slow_path;

use zemock_ir::Op;
use zemock_ir::vcode::{Class, Kind, VCode, VInst, VReg};
use zemock_jit::abi::{
    FINISHED, Header, ID_CHUNK_BYTES, LOG_DUE, NO_SYNC_POINT, OPERAND_BYTES, OPERAND_SLOT_BYTES,
    OUT_OF_FUEL, RESULT_SLOT, ROUND_OVER, State, variable_offset,
};
use zemock_jit::{Entry, Interface, NativeCode, SyncPoint};

use crate::bytecode::{Action, Handler, Instruction};
use crate::fault::ExecResult;
use crate::lanes::{Isa, Lanes, Operands, Register, Registers};
use crate::layout::RegisterSizes;
use crate::machine::{BatchStatus, Machine};
use crate::sanitizer::LogReader;
use crate::{handlers, sanitizer};

/// The fuel that leaving the code and coming back takes.
const SLOW_PATH_COST: i64 = 64;

pub struct Native {
    code: NativeCode,
    /// [`Interface::interpreted`], with handlers.
    interpreted: Vec<Instruction>,
    /// In code that was built for checking: what the sanitizer runs before those that are atomics, and
    /// how it reads the access log.
    hooks: Vec<Option<Handler>>,
    log: Option<LogReader>,
    /// By site: the guard that covers it.
    guard_of: Vec<Option<usize>>,
}

/// A set of chunks at one sync point.
#[derive(Clone, Copy)]
struct Parked {
    sync_point: usize,
    chunks: u64,
}

/// Where the chunks of a batch are.
#[derive(Default)]
pub struct ChunkPositions {
    /// Those whose sync points have not been dealt with, the latest sync point first.
    waiting: Vec<Parked>,
    /// Those that may go on from theirs.
    released: Vec<Parked>,
    /// The chunks of a round that is under way.
    running: u64,
}

impl ChunkPositions {
    fn park(&mut self, sync_point: usize, chunks: u64) {
        match self.waiting.binary_search_by(|parked| sync_point.cmp(&parked.sync_point)) {
            Ok(index) => self.waiting[index].chunks |= chunks,
            Err(index) => self.waiting.insert(index, Parked { sync_point, chunks }),
        }
    }
}

fn state(machine: &Machine) -> *mut State {
    machine.registers.base.cast()
}

impl Native {
    pub fn new(vcode: &VCode, code: NativeCode, isa: Isa) -> Self {
        let interface = &code.interface;
        let first_slot = code.inputs.operand_slots;
        let slot = |slot| Register::framed(first_slot + slot * OPERAND_SLOT_BYTES);
        let with_handler = |inst: &VInst| {
            let mut operands = Operands { result: slot(RESULT_SLOT), args: [0, 1, 2].map(slot) };
            if let Kind::Access(..) = inst.kind {
                operands.args[0] = Register::uniform(std::mem::offset_of!(State, bases));
            }
            handlers::select(vcode, inst, Class::PerLane, operands, isa)
        };
        let interpreted: Vec<_> = interface.interpreted.iter().map(with_handler).collect();
        let log = vcode.checks.as_ref().map(|_| LogReader::new(vcode, &interface.logged, isa));
        let hook = |inst: &Instruction| {
            (log.is_some() && matches!(inst.op, Op::Atomic(_))).then(|| sanitizer::hook(inst, isa))
        };
        let hooks = interpreted.iter().map(hook).collect();
        let mut guard_of = vec![None; vcode.sites.len()];
        for (number, guard) in interface.guards.iter().enumerate() {
            for access in &guard.accesses {
                guard_of[access.site] = Some(number);
            }
        }
        Self { code, interpreted, hooks, log, guard_of }
    }

    /// Where a uniform register, or one of work-item ids, is in the storage.
    pub fn input_offset(&self, register: VReg) -> usize {
        self.code.inputs.offset(register)
    }

    pub fn register_sizes(&self) -> RegisterSizes {
        let Interface { frames, sync_points, .. } = &self.code.interface;
        let uses_slots = sync_points.iter().any(|it| matches!(it, SyncPoint::Interpret(_)));
        RegisterSizes {
            uniform: frames.first_header as u32,
            frame: (frames.size / frames.chunks) as u32,
            hot: (frames.size / frames.chunks + if uses_slots { OPERAND_SLOT_BYTES } else { 0 })
                as u32,
        }
    }

    /// The registers as [`crate::grid::Grid::fill`] is to see them, so that ids are plain arrays.
    pub fn id_registers(registers: Registers) -> Registers {
        Registers { frame: ID_CHUNK_BYTES as u32, ..registers }
    }

    fn header(&self, machine: &Machine, chunk: usize) -> *mut u8 {
        let frames = self.code.interface.frames;
        machine.registers.base.wrapping_add(
            frames.first_header + (chunk >> frames.chunks.trailing_zeros()) * frames.size,
        )
    }

    /// Fills in what stays the same for a launch.
    ///
    /// # Safety
    /// The machine's storage is laid out for this code, and its prologue has run.
    pub unsafe fn prepare(&self, positions: &mut ChunkPositions, machine: &mut Machine) {
        let (plan, context) = (machine.plan, &*machine.context);
        let Interface { zeroed, frames, .. } = &self.code.interface;
        positions.waiting.clear();
        positions.released.clear();
        positions.running = 0;
        // SAFETY: the storage has room for the bounds caches and the plan's frames.
        unsafe {
            (*state(machine)).phase = 1;
            for chunk in (0..plan.chunks).step_by(frames.chunks) {
                let (header, group) = (self.header(machine, chunk), machine.group(chunk));
                let local = group as u64 * plan.local_size;
                header.cast::<Header>().write(Header {
                    chunk: chunk as u64,
                    local,
                    group: self.header(machine, group * plan.grid.group_chunks as usize),
                    operand_slots: machine
                        .registers
                        .base
                        .add(self.code.inputs.operand_slots + chunk * OPERAND_BYTES),
                });
                for (variable, bytes) in plan.locals.iter().enumerate() {
                    let host = context.local.add((local + bytes.start) as usize);
                    header.add(variable_offset(variable)).cast::<*mut u8>().write(host);
                }
                if !zeroed.is_empty() {
                    header.add(zeroed.start).write_bytes(0, zeroed.len());
                }
            }
            self.reset_bounds(machine);
            self.start_log(machine);
        }
    }

    /// Starts `everyone`, or goes on with them.
    ///
    /// # Safety
    /// The batch has been prepared, and the lanes are in it.
    pub unsafe fn run(
        &self,
        positions: &mut ChunkPositions,
        machine: &mut Machine,
        everyone: &Lanes,
        is_new: bool,
        fuel: &mut i64,
    ) -> ExecResult<BatchStatus> {
        let state = state(machine);
        // Handlers find their operands in the slots, and never in the code's own frames.
        machine.registers.frame = OPERAND_BYTES as u32;
        // SAFETY: the code reaches only the storage, and what the bounds caches allow. Those show
        // mappings whose regions the context keeps.
        unsafe {
            if is_new {
                (*state).lanes = *everyone.masks();
                positions.released.push(Parked { sync_point: 0, chunks: everyone.chunks() });
            }
            while *fuel > 0 {
                let mut entry = Entry::Resume;
                if positions.running == 0 {
                    let Some(parked) = self.release_next(positions, machine)? else {
                        return Ok(BatchStatus::Finished);
                    };
                    self.begin_round(positions, machine, parked);
                    *fuel -= self.code.round_cost * i64::from(4 + positions.running.count_ones());
                    entry = Entry::StartRound;
                }
                (*state).fuel = *fuel;
                self.code.run(state, entry);
                *fuel = (*state).fuel;
                match (*state).reason {
                    OUT_OF_FUEL => {}
                    ROUND_OVER => end_round(positions, &*state),
                    LOG_DUE => *fuel -= SLOW_PATH_COST + self.read_log(machine, true),
                    number => {
                        *fuel -= SLOW_PATH_COST + self.read_log(machine, false);
                        self.slow_path(&self.code.interface.slow_paths[number as usize], machine)?;
                    }
                }
            }
        }
        Ok(BatchStatus::OutOfFuel)
    }

    /// Sets up a round for the first run of neighbours among some chunks. The rest stay released.
    #[inline]
    unsafe fn begin_round(
        &self,
        positions: &mut ChunkPositions,
        machine: &Machine,
        parked: Parked,
    ) {
        let Parked { sync_point, chunks } = parked;
        let first = chunks.trailing_zeros();
        // Adding the lowest bit carries through the first run of ones, and clears it.
        let rest = chunks & chunks.wrapping_add(1 << first);
        if rest != 0 {
            positions.released.push(Parked { sync_point, chunks: rest });
        }
        positions.running = chunks ^ rest;
        // SAFETY: no code is running.
        let state = unsafe { &mut *state(machine) };
        state.first = self.header(machine, first as usize);
        state.last = self.header(machine, positions.running.ilog2() as usize);
        state.target = self.code.continuation(sync_point);
        state.latest_sync_point = NO_SYNC_POINT;
        state.leaders = 0;
    }

    /// The next chunks to run. It deals with the earliest sync point that is not a barrier, and
    /// opens the barriers when there is no other.
    unsafe fn release_next(
        &self,
        positions: &mut ChunkPositions,
        machine: &mut Machine,
    ) -> ExecResult<Option<Parked>> {
        if let Some(parked) = positions.released.pop() {
            return Ok(Some(parked));
        }
        // SAFETY: no code is running. What it has logged comes before any fault from here on.
        unsafe { self.read_log(machine, false) };
        let (state, sync_points) = (state(machine), &self.code.interface.sync_points);
        // SAFETY: no code is running.
        let lanes = |chunks| Lanes::of_chunks(unsafe { &(*state).lanes }, chunks);
        let is_barrier =
            |parked: &Parked| matches!(sync_points[parked.sync_point], SyncPoint::Barrier);
        if let Some(index) = positions.waiting.iter().rposition(|parked| !is_barrier(parked)) {
            let parked @ Parked { sync_point, chunks } = positions.waiting.remove(index);
            match sync_points[sync_point] {
                // SAFETY: the operands are the slots that these chunks have filled.
                SyncPoint::Interpret(inst) => unsafe {
                    self.interpret(inst, machine, chunks, lanes)?
                },
                SyncPoint::Trap(code) => {
                    let lane = lanes(chunks).iter().next().unwrap_or(0);
                    return Err(machine.trap(lane, code.description()));
                }
                SyncPoint::Converge | SyncPoint::Barrier => {}
            }
            return Ok(Some(parked));
        }
        // SAFETY: as above.
        unsafe { (*state).phase += 1 };
        if self.log.is_some() {
            sanitizer::open_barriers(machine);
        }
        std::mem::swap(&mut positions.released, &mut positions.waiting);
        Ok(positions.released.pop())
    }

    /// Runs one of the interpreted instructions for some chunks, whose active lanes are worked out only if it needs
    /// them.
    unsafe fn interpret(
        &self,
        number: usize,
        machine: &mut Machine,
        chunks: u64,
        lanes: impl FnOnce(u64) -> Lanes,
    ) -> ExecResult {
        let inst = &self.interpreted[number];
        // SAFETY: the caller promises what `Handler` asks.
        unsafe {
            if machine.context.limit_regions() {
                self.reset_bounds(machine);
            }
            match inst.action {
                Action::PerLane(lane_loop) | Action::PerChunk(lane_loop, _) => {
                    lane_loop(&inst.operands, machine.registers, chunks);
                    Ok(())
                }
                Action::Call(handler) => {
                    let (lanes, mut all) =
                        (lanes(chunks), self.hooks[number].into_iter().chain([handler]));
                    let outcome = all.try_for_each(|handler| handler(inst, machine, &lanes));
                    outcome.map_err(|fault| machine.located(inst.line, fault))
                }
            }
        }
    }
}

/// Parks the chunks of the round that is over. Each is where the nearest leader before it is.
#[inline]
fn end_round(positions: &mut ChunkPositions, state: &State) {
    let mut leaders = state.leaders;
    while let Some(leader) = leaders.checked_ilog2() {
        let followers = positions.running >> leader << leader;
        leaders ^= 1 << leader;
        positions.running ^= followers;
        match state.sync_points[leader as usize] {
            FINISHED => {}
            sync_point => positions.park(sync_point as usize, followers),
        }
    }
}
