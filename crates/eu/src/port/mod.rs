//! The data port: carries out a thread's messages to memory, with every access checked.
//!
//! An address leads to the host through a [`crate::mapping::Mapping`]. A message whose channels are
//! all within one is a [`Transfer`] of a few vector instructions, which its `send` keeps for the next
//! time. Any other goes in pieces, as does every one of a launch that has an observer.

mod atomic;
mod block;
mod checks;
mod elements;
mod lookup;
mod piece;

use checks::TaskChecks;
pub use checks::{GroupChecks, LaunchChecks};
use lookup::Regions;
use zemock_exec::Fault;
use zemock_xe::isa::message::{MemoryMessage, Operation, Surface};
use zemock_xe::zebin::Buffer;

use crate::code::Send;
use crate::plan::{Plan, ThreadId, buffer_address, is_near};
use crate::registers::{Registers, each};
use crate::transfer::{Keeper, Transfer, address_mask};

/// The box keeps the path without a fault cheap.
pub type Result<T = ()> = std::result::Result<T, Box<Fault>>;

/// What a task keeps from one message to the next.
pub struct Port {
    regions: Regions,
    /// By site: its latest.
    pub transfers: Vec<Transfer>,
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
    pub private: Vec<u8>,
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
            transfers: (0..sites).map(|_| Transfer::NONE).collect(),
            checks: checks.map(|launch| TaskChecks::new(launch.clone(), sites)),
            polled: vec![0; sites],
            polls: 0,
            may_wait: false,
            image: Vec::new(),
        }
    }

    /// Sends a site's message to the mapping that it last reached. Returns whether that holds it.
    #[inline(always)]
    pub fn repeat(
        &mut self,
        site: usize,
        local: &mut [u8],
        own: &mut OwnMemory,
        registers: &mut Registers,
    ) -> bool {
        let transfer = &mut self.transfers[site];
        // Each group's, and each thread's, has the same size.
        match transfer.keeper {
            Keeper::Task => {}
            Keeper::Group => transfer.host = local.as_mut_ptr(),
            Keeper::Thread => transfer.host = own.private.as_mut_ptr(),
        }
        transfer.run(registers)
    }

    /// A loop with a fence in it may be waiting for a plain load to change.
    #[inline(always)]
    pub fn fence(&mut self, is_within_group: bool) {
        // A group's threads all run on one of the host's.
        if !is_within_group {
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        }
        self.polls += 1;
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
        address.wrapping_add_signed(self.message.offset.into()) & address_mask(self.message.surface)
    }

    fn access(&self) -> zemock_exec::Access {
        match self.message.operation {
            Operation::Load => zemock_exec::Access::Read,
            Operation::Store | Operation::Atomic(_) => zemock_exec::Access::Write,
        }
    }
}

impl Access<'_> {
    #[inline(never)]
    pub fn memory(&mut self, message: MemoryMessage, registers: &mut Registers) -> Result {
        let (send, enabled) = (self.send, registers.enabled(self.send.enable));
        let data = match message.operation {
            Operation::Load => send.destination,
            Operation::Store | Operation::Atomic(_) => Some(send.data),
        };
        // A prefetch reaches nothing, and so never faults.
        let Some(data) = data.filter(|_| enabled != 0) else { return Ok(()) };
        let stride = send.component_stride(message);
        let mut request = Request { message, enabled, addresses: send.addresses, data, stride };
        if let Operation::Atomic(operation) = message.operation {
            return self.atomic(operation, &request, registers);
        }
        let first = request.address(enabled.trailing_zeros() as usize, registers);
        // A barrier of the whole launch signals with plain accesses and fences.
        request.message.is_uncached |= is_near(Buffer::Sync, first);
        let is_poll = request.message.is_uncached && message.operation == Operation::Load;
        if is_poll {
            self.port.poll(send.site, first);
        }
        let mapping = self
            .mapping(message.surface, first, request.access())
            .filter(|_| self.port.checks.is_none());
        let transfer =
            mapping.and_then(|it| Transfer::new(self.plan.kernel.isa, send, message, data, it));
        // A load may replace its addresses, so they are sampled first.
        if transfer.is_some() && enabled as u16 == u16::MAX && self.plan.kernel.tier.is_awaited() {
            send.spacings
                .add(message, &each::<_, 16>(|channel| request.address(channel, registers)));
        }
        let Some(transfer) = transfer.filter(|it| it.run(registers)) else {
            return self.in_pieces(&request, registers);
        };
        let keeper = match message.surface {
            Surface::Scratch(_) => return Ok(()),
            _ if is_poll || send.message.is_none() || send.ends_thread => return Ok(()),
            Surface::Local => Keeper::Group,
            Surface::Flat if transfer.start == buffer_address(Buffer::Private) => Keeper::Thread,
            _ => Keeper::Task,
        };
        self.port.transfers[send.site] = transfer.kept_by(keeper);
        Ok(())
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
