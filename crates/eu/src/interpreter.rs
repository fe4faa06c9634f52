//! A thread, and the loop that runs it.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;

use zemock_exec::Multiplier;
use zemock_xe::isa::message::Message;
use zemock_xe::isa::{Descriptor, REGISTER_BYTES};

use crate::barrier::{BARRIERS, Barriers, Wait};
use crate::code::{Exit, Label, MAX_POLLS, MESSAGE_FUEL, PRODUCT_FUEL, Send, Systolic, Target};
use crate::flow::Flow;
use crate::native::{Frame, Place, Storage};
use crate::ops::Step;
use crate::output;
use crate::plan::{Plan, ThreadId};
use crate::port::{Access, GroupChecks, OwnMemory, Port, Result};
use crate::registers::*;

pub struct Thread {
    frame: Frame,
    memory: OwnMemory,
    pub id: ThreadId,
    /// The block to go on with, and the step in it if that is not its first.
    next: Label,
    next_step: u32,
    pub waits_for: Option<Wait>,
    /// A hash of its registers, as they were when it last stopped for polling.
    last_polled: u64,
}

/// What a task lends to each of its threads.
pub struct Units {
    pub port: Port,
    pub multiplier: Multiplier,
}

/// What the threads of a work-group share.
pub struct Shared {
    pub local: Vec<u8>,
    pub barriers: Barriers,
    pub checks: Option<GroupChecks>,
}

/// Why a thread has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Ended,
    AtBarrier,
    OutOfFuel,
    /// It keeps looking at memory that does not change. If it is idle, its registers do not either.
    Polling {
        is_idle: bool,
    },
}

impl Thread {
    /// Storage for one thread after another. None if the host has no room.
    pub fn new(plan: &Plan) -> Option<Box<Self>> {
        let mut thread = Box::new(Self {
            frame: Frame {
                registers: Registers::new(zemock_ir::UNWRITTEN, &plan.kernel.code.constants),
                flow: Flow::default(),
            },
            memory: OwnMemory::new(plan)?,
            id: ThreadId::default(),
            next: 0,
            next_step: 0,
            waits_for: None,
            last_polled: 0,
        });
        // A kernel finds its private memory by its slot. Each thread's is at the address of the first.
        let slot = if plan.kernel.interface.private == 0 {
            plan.thread_slots.fetch_add(1, Relaxed)
        } else {
            0
        };
        let [place, unit, core] = [slot % 8, slot / 8 % 4, slot / 32 % 128];
        thread.frame.registers.set(STATE, place | unit << 4 | core << 8);
        Some(thread)
    }

    /// Sets the registers as the hardware does when it dispatches a thread.
    #[inline]
    pub fn start(&mut self, plan: &Plan, id: ThreadId, [x, y, z]: [u32; 3]) {
        let (interface, registers) = (&plan.kernel.interface, &mut self.frame.registers);
        let in_group = id.index & 0xff | plan.group_threads << 24;
        registers.set(0, [0, x, in_group, 0, 0, 0, y, z, 0, 0, 0, 0, 0, 0, 0, 0]);
        // Unless the kernel can start after the code that loads its local ids, that code does so.
        let stride = if plan.kernel.code.entry == 0 { 0 } else { interface.local_id_stride() };
        let local_ids =
            plan.payloads.local_ids[id.index as usize * stride..][..stride].as_chunks().0;
        for (index, &ids) in local_ids.iter().enumerate() {
            registers.set::<[u8; REGISTER_BYTES]>((1 + index) * REGISTER_BYTES, ids);
        }
        // A copy of any length would be a call, and the usual payload is one such piece.
        let (pieces, rest) = plan.payloads.inline.as_chunks::<32>();
        let start = REGISTER_BYTES + stride;
        (pieces.iter().zip((start..).step_by(32))).for_each(|(&it, at)| registers.set(at, it));
        if !rest.is_empty() {
            registers.bytes_mut(start + size_of_val(pieces), rest.len()).copy_from_slice(rest);
        }
        let dispatched = plan.dispatch_mask(id.index);
        registers.set(DISPATCH_MASK, [dispatched; 2]);
        registers.set(CONTROL, 0u64);
        registers.set(NOTIFICATION, 0u32);
        self.frame.flow.start(dispatched, registers);
        (self.id, self.next, self.waits_for) = (id, plan.kernel.code.entry, None);
    }

    /// The address of the last instruction that it has run, if it waits at a barrier.
    pub fn address(&self, plan: &Plan) -> u32 {
        plan.kernel.code.blocks[(self.next as usize).saturating_sub(1)].address
    }

    /// Runs until the fuel, which counts steps, is used up.
    pub fn run(
        &mut self,
        plan: &Plan,
        units: &mut Units,
        shared: &mut Shared,
        fuel: &mut i64,
    ) -> Result<Stop> {
        let code = &plan.kernel.code;
        let (mut label, mut left) = (self.next, *fuel);
        units.port.polls = 0;
        let native = plan.kernel.tier.native();
        let stop = loop {
            if code.blocks[label as usize].is_join {
                self.frame.flow.resume(label, &mut self.frame.registers);
            }
            let place = native.filter(|_| self.next_step == 0).and_then(|native| {
                let (port, private) = (&mut units.port, &mut self.memory.private);
                let mut storage =
                    Storage::new(&port.transfers, &mut port.polls, &mut shared.local, private);
                // SAFETY: the storage is this thread's, and all is of one kernel.
                unsafe { native.run(code, label, &mut self.frame, &mut storage, &mut left) }
            });
            let registers = &mut self.frame.registers;
            match place {
                Some(Place::Start(next)) => {
                    label = next;
                    break Stop::OutOfFuel;
                }
                Some(Place::Exit(reached)) => label = reached,
                None => {
                    let own = &code.blocks[label as usize].steps;
                    let first = own.start.max(std::mem::take(&mut self.next_step));
                    let steps = &code.steps[first as usize..own.end as usize];
                    Step::run_all(steps, registers);
                    left -= 1 + steps.len() as i64;
                }
            }
            let block = &code.blocks[label as usize];
            label += 1;
            match block.exit {
                Exit::Next => continue,
                Exit::Jump { enable, .. } if registers.enabled(enable) == 0 => continue,
                Exit::Jump { target, .. } => label = self.find(plan, target, block.address)?,
                Exit::Branch(branch) => label = self.frame.flow.branch(branch, label, registers),
                Exit::Call { enable, target, link, return_address } => {
                    if let Some(callers) = self.frame.flow.call(enable, label, registers) {
                        label = self.find(plan, target, block.address)?;
                        self.frame.registers.set(link, [return_address, callers]);
                    }
                }
                Exit::Return { enable, link } => {
                    let [address, callers] = registers.get(link);
                    let to = code
                        .label(address)
                        .ok_or_else(|| lost(plan, self.id, block.address, address))?;
                    if self.frame.flow.leave(enable, to, callers, registers) {
                        label = to;
                    }
                }
                Exit::Send(ref send)
                    if units.port.repeat(
                        send.site,
                        &mut shared.local,
                        &mut self.memory,
                        registers,
                    ) =>
                {
                    left -= MESSAGE_FUEL;
                }
                Exit::Send(ref send) => {
                    left -= MESSAGE_FUEL;
                    self.send(plan, send, &mut units.port, shared)?;
                    if send.ends_thread {
                        break Stop::Ended;
                    } else if units.port.polls >= MAX_POLLS {
                        break self.polling();
                    }
                }
                Exit::Product(ref systolic) => {
                    left -= PRODUCT_FUEL;
                    multiply(systolic, &mut units.multiplier, registers);
                }
                Exit::Wait(number) => {
                    registers.set(NOTIFICATION, 0u32);
                    let number = usize::from(registers.get::<u8>(number.offset())) % BARRIERS;
                    if !shared.barriers.pass(self.id.index, Wait::Barrier(number)) {
                        self.waits_for = Some(Wait::Barrier(number));
                        break Stop::AtBarrier;
                    }
                    units.port.polls = 0;
                }
                // The register is brought up to date for its next read.
                Exit::Notification => {
                    let notifications = shared.barriers.notifications(self.id.index);
                    registers.set(NOTIFICATION, notifications);
                    if notifications == 0 {
                        self.waits_for = Some(Wait::AnyNotification);
                        break Stop::AtBarrier;
                    }
                }
                Exit::Control => self.check_control(plan, block.address)?,
                Exit::Dispatch => {
                    self.frame.flow.redispatch(registers.get(DISPATCH_MASK), registers)
                }
                Exit::Trap(what) => return Err(plan.trap(self.id, block.address, what)),
            }
            if left <= 0 {
                break Stop::OutOfFuel;
            }
        };
        (self.next, *fuel) = (label, left);
        Ok(stop)
    }

    /// `from` is the address of the instruction that goes there.
    #[inline(always)]
    fn find(&mut self, plan: &Plan, target: Target, from: u32) -> Result<Label> {
        match target {
            Target::Block(label) => Ok(label),
            Target::Computed { address, base } => {
                let address = base.wrapping_add(self.frame.registers.get(address.offset()));
                if let Some(&(label, step)) = plan.kernel.code.instructions.get(&address) {
                    self.next_step = step;
                    return Ok(label);
                }
                plan.kernel.code.label(address).ok_or_else(|| lost(plan, self.id, from, address))
            }
        }
    }

    #[inline(always)]
    fn send(&mut self, plan: &Plan, send: &Send, port: &mut Port, shared: &mut Shared) -> Result {
        let decoded;
        let message = match &send.message {
            Some(message) => message,
            None => {
                decoded = self.decode(plan, send)?;
                &decoded
            }
        };
        let Shared { local, barriers, checks } = shared;
        let (registers, thread, own) = (&mut self.frame.registers, self.id, &mut self.memory);
        let group_checks = checks.as_mut();
        match *message {
            Message::Memory(message) => {
                return Access { plan, port, send, thread, own, local, group_checks }
                    .memory(message, registers);
            }
            Message::Block(message) => {
                return Access { plan, port, send, thread, own, local, group_checks }
                    .block(message, registers);
            }
            Message::Fence { is_within_group } => port.fence(is_within_group),
            Message::Barrier
                if registers.enabled(send.enable) == 0 && send.enable.mask == Mask::Predicated => {}
            Message::Barrier => {
                if barriers.signal(thread.index, registers.get(send.addresses + 8)) {
                    checks.iter_mut().for_each(GroupChecks::barrier);
                }
            }
            Message::EndOfThread => {}
        }
        Ok(())
    }

    /// A message that has a descriptor in `a0`.
    #[inline(never)]
    fn decode(&self, plan: &Plan, send: &Send) -> Result<Message> {
        let descriptors = send.descriptors.map(|descriptor| match descriptor {
            Descriptor::Immediate(bits) => bits,
            Descriptor::Register(word) => self.frame.registers.get(ADDRESS + 4 * usize::from(word)),
        });
        Message::decode(plan.kernel.code.architecture, send.function, descriptors).map_err(|what| {
            let address = plan.kernel.code.sites[send.site];
            plan.trap(self.id, address, format!("sent {what}, which zemock does not support"))
        })
    }

    #[inline]
    fn check_control(&self, plan: &Plan, address: u32) -> Result {
        let [control, exceptions] =
            [CONTROL, EXCEPTIONS].map(|it| self.frame.registers.get::<u32>(it));
        if exceptions & SOFTWARE_EXCEPTION != 0 {
            let assertion = output::failed_assertion(plan).map(Box::new);
            Err(assertion.unwrap_or_else(|| plan.trap(self.id, address, "raised an exception")))
        } else if control & ALTERNATE_FLOATS != 0 {
            Err(plan.trap(
                self.id,
                address,
                "set the alternate mode of floats, which zemock does not support",
            ))
        } else {
            Ok(())
        }
    }

    #[cold]
    fn polling(&mut self) -> Stop {
        let hash =
            rustc_hash::FxBuildHasher.hash_one((self.frame.registers.general(), &self.memory));
        Stop::Polling { is_idle: std::mem::replace(&mut self.last_polled, hash) == hash }
    }
}

#[cold]
fn lost(plan: &Plan, thread: ThreadId, from: u32, to: u32) -> Box<zemock_exec::Fault> {
    plan.trap(thread, from, format!("went to {to:#x}, where its module has no code to go on with"))
}

/// Each channel has a column of the result.
#[inline(never)]
fn multiply(systolic: &Systolic, multiplier: &mut Multiplier, registers: &mut Registers) {
    let (product, enabled) = (systolic.product, registers.enabled(systolic.enable));
    let [m, n, k] = product.shape();
    let sizes = [
        m * n * product.c.map_or(0, |c| c.bits()),
        m * k * product.a.bits(),
        k * n * product.b.bits(),
    ];
    let offsets = [systolic.c, systolic.a, systolic.b];
    let sums = multiplier
        .multiply(product, std::array::from_fn(|i| registers.bytes(offsets[i], sizes[i] / 8)));
    let (results, size) = (registers.bytes_mut(systolic.d, sums.len()), product.d.bits() / 8);
    if enabled == systolic.enable.own {
        return results.copy_from_slice(sums);
    }
    let elements = results.chunks_mut(size).zip(sums.chunks(size)).enumerate();
    elements
        .filter(|(index, _)| enabled >> (index % n) & 1 != 0)
        .for_each(|(_, (to, from))| to.copy_from_slice(from));
}
