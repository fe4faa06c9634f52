//! The data port: carries out a thread's messages to memory, with every access checked.
//!
//! An address leads to the host through a [`Mapping`]. Each `send` remembers the allocation that it
//! last reached. If all its channels are within one mapping, it is a few vector instructions. Any
//! other message goes in pieces, as does every one of a launch that has an observer.

mod atomic;
mod block;
mod checks;
mod mapping;
mod pieces;
mod vectors;

use checks::TaskChecks;
pub use checks::{GroupChecks, LaunchChecks};
use mapping::{Mapping, Regions};
use zemock_exec::Fault;
use zemock_xe::isa::REGISTER_BYTES;
use zemock_xe::isa::message::{MemoryMessage, Operation, Shape};

use crate::code::Send;
use crate::plan::{Plan, ThreadId};
use crate::registers::Registers;

/// The box keeps the path without a fault cheap.
pub type Result<T = ()> = std::result::Result<T, Box<Fault>>;

/// What a task keeps from one message to the next.
pub struct Port {
    regions: Regions,
    checks: Option<TaskChecks>,
    /// By site: where it last looked for a change.
    polled: Vec<u64>,
    /// How often the running thread has looked at the same place again, and changed nothing.
    pub polls: u32,
    /// Whether a thread has used an atomic or an uncached load since this was cleared.
    pub may_wait: bool,
    /// A register image, and the offsets of a block's columns in it.
    image: Vec<u8>,
}

/// The memory that belongs to one thread.
#[derive(Hash)]
pub struct OwnMemory {
    private: Vec<u8>,
    scratch: [Vec<u8>; 2],
}

/// One message on its way.
pub struct Access<'a> {
    pub plan: &'a Plan,
    pub port: &'a mut Port,
    pub send: &'a Send,
    pub thread: ThreadId,
    pub own: &'a mut OwnMemory,
    pub local: &'a mut [u8],
    pub group_checks: Option<&'a mut GroupChecks>,
}

impl Port {
    pub fn new(plan: &Plan, checks: Option<&std::sync::Arc<LaunchChecks>>) -> Self {
        let sites = plan.kernel.code.sites.len();
        Self {
            regions: Regions::new(sites),
            checks: checks.map(|launch| TaskChecks::new(launch.clone(), sites)),
            polled: vec![0; sites],
            polls: 0,
            may_wait: false,
            image: Vec::new(),
        }
    }

    /// Tells the observer what is left to tell.
    pub fn finish(&mut self, plan: &Plan) {
        self.checks.take().into_iter().for_each(|checks| checks.deliver(plan));
    }

    fn poll(&mut self, site: usize, address: u64) {
        self.polls += u32::from(std::mem::replace(&mut self.polled[site], address) == address);
        self.may_wait = true;
    }
}

impl OwnMemory {
    /// None if the host has no room.
    pub fn new(plan: &Plan) -> Option<Self> {
        let filled = |size: u64| {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(size as usize).ok()?;
            bytes.resize(size as usize, zemock_ir::UNWRITTEN);
            Some(bytes)
        };
        let (private, [first, second]) =
            (plan.kernel.interface.private, plan.kernel.interface.scratch);
        Some(Self { private: filled(private)?, scratch: [filled(first)?, filled(second)?] })
    }
}

/// A message with an address for each channel, and where its registers are.
#[derive(Clone, Copy)]
struct Request {
    message: MemoryMessage,
    /// The channels that take part, from the instruction's first.
    enabled: u32,
    addresses: usize,
    /// Where a load puts its elements, or where a store or an atomic finds them.
    data: usize,
    /// The bytes from one component to the next.
    stride: usize,
}

impl Request {
    #[inline(always)]
    fn address(&self, channel: usize, registers: &Registers) -> u64 {
        let address: u64 = match self.message.address_bytes {
            4 => registers.get::<u32>(self.addresses + 4 * channel).into(),
            _ => registers.get(self.addresses + 8 * channel),
        };
        address.wrapping_add_signed(self.message.offset.into())
            & mapping::address_mask(self.message.surface)
    }

    fn access(&self) -> zemock_exec::Access {
        match self.message.operation {
            Operation::Load => zemock_exec::Access::Read,
            Operation::Store | Operation::Atomic(_) => zemock_exec::Access::Write,
        }
    }
}

impl Access<'_> {
    #[inline]
    pub fn memory(&mut self, message: MemoryMessage, registers: &mut Registers) -> Result {
        let (send, enabled) = (self.send, registers.enabled(self.send.enable));
        let data = match message.operation {
            Operation::Load => send.destination,
            Operation::Store | Operation::Atomic(_) => Some(send.data),
        };
        // A prefetch reaches nothing, and so never faults.
        let Some(data) = data.filter(|_| enabled != 0) else { return Ok(()) };
        let stride = (usize::from(send.channels.max(16)) * usize::from(message.register_bytes))
            .max(REGISTER_BYTES);
        let request = Request { message, enabled, addresses: send.addresses, data, stride };
        if let Operation::Atomic(operation) = message.operation {
            return self.atomic(operation, &request, registers);
        }
        let first = request.address(enabled.trailing_zeros() as usize, registers);
        if message.is_uncached && message.operation == Operation::Load {
            self.port.poll(send.site, first);
        }
        let mapping =
            self.mapping(message.surface, first, request.access()).unwrap_or(Mapping::EMPTY);
        let is_done = self.port.checks.is_none()
            && match message.shape {
                Shape::Transposed(count) => {
                    vectors::transfer_block(&request, count, first, mapping, registers)
                }
                Shape::Components(_) => vectors::transfer(
                    self.plan.kernel.isa,
                    send.channels,
                    &request,
                    mapping,
                    registers,
                ),
            };
        if is_done { Ok(()) } else { self.in_pieces(&request, registers) }
    }

    /// A loop with a fence in it may be waiting for a plain load to change.
    pub fn fence(&mut self) {
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        self.port.polls += 1;
    }

    /// That of the instruction.
    fn address(&self) -> u32 {
        self.plan.kernel.code.sites[self.send.site]
    }

    /// The one in a channel of the instruction.
    fn work_item(&self, channel: usize) -> [u64; 3] {
        self.plan.work_item(self.thread, u32::from(self.send.enable.first) + channel as u32)
    }

    #[cold]
    fn trap(&self, channel: usize, what: String) -> Box<Fault> {
        self.plan.located(self.address(), Fault::Trap { work_item: self.work_item(channel), what })
    }
}
