//! The interpreter: runs the lanes of one batch through the blocks of the bytecode.
//!
//! Lanes that diverge wait at their blocks, and the earliest block that has lanes always runs next.
//! Thanks to the order of the blocks, that brings lanes together again as soon as their paths meet.
//! Lanes also wait at barriers, and are suspended when they have gone round a spin loop for a
//! while.

use zemock_ir::analysis::Polling;

use crate::bytecode::{Action, Bytecode, Edge, Instruction, Terminator};
use crate::fault::ExecResult;
use crate::lanes::{LANES, Lanes, MAX_CHUNKS, Operands, Register, bits, by_pack, nonzero_lanes};
use crate::machine::{BatchStatus, Machine};

/// How often lanes go round a spin loop before they let the others run.
const SPINS_BEFORE_SUSPENDING: u32 = 16;
/// The same for a loop that may be doing work. Stalls make a task start more batches, so such a loop
/// should seldom cause one.
const ITERATIONS_BEFORE_SUSPENDING: u32 = 256;

/// Sets of lanes by the block that they wait at, the latest block first.
#[derive(Default)]
struct Queue(Vec<(usize, Lanes)>);

impl Queue {
    #[inline(always)]
    fn add(&mut self, block: usize, lanes: &Lanes) {
        let index = self.0.iter().rposition(|entry| entry.0 >= block);
        match index {
            Some(index) if self.0[index].0 == block => self.0[index].1.add(lanes),
            _ if lanes.is_empty() => {}
            _ => self.0.insert(index.map_or(0, |index| index + 1), (block, lanes.clone())),
        }
    }

    #[inline(always)]
    fn chunks(&self) -> u64 {
        self.0.iter().fold(0, |chunks, entry| chunks | entry.1.chunks())
    }
}

/// Where the lanes of a batch are.
#[derive(Default)]
pub struct LanePositions {
    ready: Queue,
    at_barrier: Queue,
    /// Those that let the others run first: they spin, or wait for some that do.
    suspended: Queue,
    /// For an observer: those that have come to a barrier, by the block that it ends.
    arrived: Queue,
    /// For each spin loop, the lanes that have been in it.
    entered: Vec<Lanes>,
    /// Times round a spin loop since lanes were last suspended.
    polls: u32,
}

/// Runs instructions in order. If other chunks wait elsewhere, their values for the chunk must be
/// kept, and `spare` is the register to compute those of the active ones in.
///
/// # Safety
/// As for a [`crate::bytecode::Handler`].
#[inline(always)]
pub unsafe fn run_instructions(
    insts: &[Instruction],
    machine: &mut Machine,
    lanes: &Lanes,
    spare: Option<Register>,
) -> ExecResult {
    let (registers, chunks) = (machine.registers, lanes.chunks());
    let packs = pack_set(chunks);
    for inst in insts {
        // SAFETY: the caller promises what `Handler` asks.
        unsafe {
            match (inst.action, spare) {
                (Action::PerLane(lane_loop), _) => lane_loop(&inst.operands, registers, chunks),
                (Action::PerChunk(lane_loop, _), None) => {
                    lane_loop(&inst.operands, registers, packs)
                }
                (Action::PerChunk(lane_loop, blend), Some(spare)) => {
                    lane_loop(&Operands { result: spare, ..inst.operands }, registers, packs);
                    let operands = Operands { args: [spare; 3], ..inst.operands };
                    blend(&Instruction { operands, ..inst.clone() }, machine, lanes)?;
                }
                (Action::Call(handler), _) => {
                    handler(inst, machine, lanes)
                        .map_err(|fault| machine.located(inst.line, fault))?;
                }
            }
        }
    }
    Ok(())
}

/// The frames that hold the values of `chunks`, in a register with one for each chunk.
#[inline(always)]
fn pack_set(chunks: u64) -> u64 {
    (0..MAX_CHUNKS / LANES)
        .fold(0, |set, pack| set | u64::from((chunks >> (pack * LANES)) as u16 != 0) << pack)
}

impl LanePositions {
    /// Forgets all lanes.
    pub fn clear(&mut self) {
        for queue in [&mut self.ready, &mut self.at_barrier, &mut self.suspended, &mut self.arrived]
        {
            queue.0.clear();
        }
        self.entered.clear();
        self.polls = 0;
    }

    /// Puts the lanes of a new batch at the first block.
    #[inline(always)]
    pub fn start(&mut self, everyone: &Lanes) {
        self.entered.clear();
        self.ready.add(0, everyone);
    }

    /// Runs blocks until the fuel is used up or no lane can go on. `everyone` is the lanes that the
    /// batch started with.
    ///
    /// # Safety
    /// The machine is set up for this code, and the lanes are in its batch.
    #[inline(always)]
    pub unsafe fn run(
        &mut self,
        code: &Bytecode,
        machine: &mut Machine,
        everyone: &Lanes,
        fuel: &mut i64,
    ) -> ExecResult<BatchStatus> {
        'lanes: loop {
            let Some((mut at, mut lanes)) = self.ready.0.pop() else {
                match self.wake(code, machine) {
                    Some(status) => return Ok(status),
                    None => continue,
                }
            };
            // The chunks that have lanes at other blocks.
            let mut elsewhere = self.ready.chunks() | self.at_barrier.chunks();
            loop {
                let block = &code.blocks[at];
                if !self.suspended.0.is_empty() {
                    self.hold_back(code, machine, at, &mut lanes);
                }
                if let Some(number) = block.spin_loop.map(usize::from) {
                    self.entered.resize(self.entered.len().max(number + 1), Lanes::NONE);
                    self.entered[number].add(&lanes);
                }
                if lanes.is_empty() {
                    continue 'lanes;
                }
                if *fuel <= 0 {
                    self.ready.add(at, &lanes);
                    return Ok(BatchStatus::OutOfFuel);
                }
                *fuel -= (block.cost * (4 + u64::from(lanes.chunks().count_ones()))) as i64;
                machine.context.limit_regions();
                let spare = (elsewhere & !lanes.chunks() != 0).then_some(code.spare);
                // SAFETY: the caller promises what `Handler` asks.
                let edge = unsafe {
                    run_instructions(&code.insts[block.insts.clone()], machine, &lanes, spare)?;
                    let edge =
                        self.branch(code, &block.terminator, machine, &mut lanes, &mut elsewhere)?;
                    run_moves(code, edge, machine, &lanes)?;
                    edge
                };

                let is_barrier = matches!(block.terminator, Terminator::Barrier(..));
                let alone = elsewhere == 0 && self.suspended.0.is_empty();
                if is_barrier && machine.recorder.is_some() && lanes != *everyone {
                    self.arrived.add(at, &lanes);
                    if alone {
                        self.check_barriers(code, machine, 0);
                    }
                }
                let Some(target) = edge.target else { continue 'lanes };
                // The lanes go straight on, unless others have to run first.
                let queue = if is_barrier && !alone {
                    &mut self.at_barrier
                } else if edge.polling != Polling::No && self.count_poll(edge.polling, machine) {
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

    /// Counts one time round a spin loop, and returns whether its lanes are to be suspended.
    #[inline(always)]
    fn count_poll(&mut self, polling: Polling, machine: &mut Machine) -> bool {
        let may_be_working = polling == Polling::Perhaps;
        machine.context.progressed |= may_be_working;
        let limit =
            if may_be_working { ITERATIONS_BEFORE_SUSPENDING } else { SPINS_BEFORE_SUSPENDING };
        self.polls = if self.polls + 1 < limit { self.polls + 1 } else { 0 };
        self.polls == 0
    }

    /// The edge that `lanes` take. If they part, those for the later block are left waiting there.
    #[inline(always)]
    unsafe fn branch<'a>(
        &mut self,
        code: &Bytecode,
        terminator: &'a Terminator,
        machine: &mut Machine,
        lanes: &mut Lanes,
        elsewhere: &mut u64,
    ) -> ExecResult<&'a Edge> {
        let (condition, is_divergent, edges) = match terminator {
            Terminator::Trap(trap) => {
                return Err(machine.trap(lanes.iter().next().unwrap_or(0), trap.description()));
            }
            Terminator::Jump(edge) | Terminator::Barrier(edge, _) => return Ok(edge),
            Terminator::Branch { condition, is_divergent, edges } => {
                (*condition, *is_divergent, edges)
            }
        };
        let rank = |edge: &Edge| edge.target.unwrap_or(usize::MAX);
        // The index of the edge to the later block. `leaves` gives the lanes of a frame that take
        // it.
        let later = usize::from(rank(&edges[0]) <= rank(&edges[1]));
        let (registers, flip) = (machine.registers, if later == 1 { u16::MAX } else { 0 });
        // SAFETY: the caller promises what `Handler` asks.
        let leaves =
            |frame| nonzero_lanes(unsafe { registers.chunk(condition, frame).read() }) ^ flip;
        let leaving = if is_divergent {
            lanes.split_off(leaves)
        } else {
            let packs = by_pack(lanes.chunks());
            let chunks =
                packs.fold(0, |set, (pack, _)| set | u64::from(leaves(pack)) << (pack * LANES));
            match chunks & lanes.chunks() {
                0 => return Ok(&edges[1 - later]),
                all if all == lanes.chunks() => return Ok(&edges[later]),
                some => lanes.split_off(|chunk| if some >> chunk & 1 != 0 { u16::MAX } else { 0 }),
            }
        };
        if lanes.is_empty() {
            *lanes = leaving;
            return Ok(&edges[later]);
        }
        if let Some(target) = edges[later].target
            && !leaving.is_empty()
        {
            // SAFETY: as above.
            unsafe { run_moves(code, &edges[later], machine, &leaving)? };
            self.ready.add(target, &leaving);
            *elsewhere |= leaving.chunks();
        }
        Ok(&edges[1 - later])
    }

    /// With no lane ready: opens the barriers of the groups that are complete. Work-items that
    /// have returned count as having arrived, as on a card.
    #[inline(never)]
    fn wake(&mut self, code: &Bytecode, machine: &mut Machine) -> Option<BatchStatus> {
        // The groups that have lanes suspended, which may yet come to a barrier.
        let late =
            bits(self.suspended.chunks()).fold(0u64, |set, chunk| set | 1 << machine.group(chunk));
        self.check_barriers(code, machine, late);
        self.at_barrier.0.retain_mut(|(block, lanes)| {
            self.ready.add(*block, &take_complete(machine, lanes, late));
            !lanes.is_empty()
        });
        if !self.ready.0.is_empty() {
            return None;
        }
        std::mem::swap(&mut self.ready, &mut self.suspended);
        Some(if self.ready.0.is_empty() { BatchStatus::Finished } else { BatchStatus::Stalled })
    }

    /// Tells the observer of barriers that only a part of a group has reached, among the groups
    /// that are not in the set `late`.
    fn check_barriers(&mut self, code: &Bytecode, machine: &mut Machine, late: u64) {
        self.arrived.0.retain_mut(|(block, lanes)| {
            let complete = take_complete(machine, lanes, late);
            if let Terminator::Barrier(_, line) = code.blocks[*block].terminator {
                machine.check_barrier(*block, line, &complete);
            }
            !lanes.is_empty()
        });
    }

    /// Suspends the lanes that must wait here for the suspended part of their sub-group.
    ///
    /// All must where the sub-group works together. So must those that have branched round a spin
    /// loop, since on a card they cannot pass the lanes in it: libraries let one work-item wait for
    /// another process on behalf of them all. Those that have left the loop go on, and may yet
    /// release the rest.
    #[inline(never)]
    fn hold_back(&mut self, code: &Bytecode, machine: &Machine, at: usize, lanes: &mut Lanes) {
        let (block, mut held) = (&code.blocks[at], Lanes::NONE);
        let leader = |lane| machine.sub_group_start(lane);
        for (place, suspended) in &self.suspended.0 {
            let passed =
                code.blocks[*place].spin_loop.filter(|it| block.after_spin_loops >> it & 1 != 0);
            let exempt = match passed {
                _ if block.is_convergent => None,
                Some(number) => self.entered.get(usize::from(number)),
                None => continue,
            };
            // The first lanes of the sub-groups that have a member suspended.
            let mut late = Lanes::NONE;
            suspended.iter().for_each(|lane| late.insert(leader(lane)));
            held.add(&lanes.split_off(|chunk| {
                let is_late = |i| u16::from(late.contains(leader(chunk * LANES + i))) << i;
                (0..LANES).map(is_late).sum::<u16>() & !exempt.map_or(0, |it| it.mask(chunk))
            }));
        }
        self.suspended.add(at, &held);
    }
}

/// Moves out the lanes whose groups are not in the set `late`.
#[inline(always)]
fn take_complete(machine: &Machine, lanes: &mut Lanes, late: u64) -> Lanes {
    lanes.split_off(|chunk| if late >> machine.group(chunk) & 1 == 0 { u16::MAX } else { 0 })
}

#[inline(always)]
unsafe fn run_moves(
    code: &Bytecode,
    edge: &Edge,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    for inst in &code.insts[edge.moves.clone()] {
        if let Action::Call(handler) = inst.action {
            // SAFETY: the caller promises what `Handler` asks.
            unsafe { handler(inst, machine, lanes)? };
        }
    }
    Ok(())
}
