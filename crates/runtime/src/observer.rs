//! How the runtime tells others what happens: the checks, and the trace.
//!
//! Events are given as plain descriptions, so an observer needs none of the runtime's objects. Each
//! method has a default that does nothing. A runtime that has no observer builds no description.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use zemock_exec::{Address, Argument, Fault, SyncAccess};
use zemock_node::{EngineId, HostTime};
use zemock_os::mapping::PAGE;
use zemock_report::{demangle, engine_name};
use zemock_topology::Tile;

/// Hears of what the application does. Its methods run on the thread that makes the call.
pub trait Observer: Send + Sync {
    /// An allocation has entered the address space.
    fn allocated(&self, _allocation: &AllocationInfo) {}

    /// It has left again. Commands that were submitted earlier may still use its bytes.
    fn deallocated(&self, _allocation: &AllocationInfo) {}

    /// The application has asked for a new allocation in this context.
    fn allocated_in(&self, _allocation: &AllocationInfo, _context: &Arc<ContextInfo>) {}

    /// Other processes, or the host through another address, may now use an allocation.
    fn exposed(&self, _allocation: &AllocationInfo) {}

    fn made_resident(&self, _allocation: &AllocationInfo, _card: usize) {}

    /// The application has created a context, or asked for the driver's own.
    fn context_obtained(&self, _context: &ContextInfo) {}

    /// `progress` stands for the queue's stream.
    fn queue_created(&self, _progress: &SignalInfo, _context: &Arc<ContextInfo>) {}

    /// The application has kernels of its own in host code, which may use any memory unseen.
    fn host_kernels_expected(&self) {}

    fn module_created(&self, _module: &ModuleInfo) {}

    /// The application ends something, without waiting for the commands that need it.
    fn releasing(&self, _object: Release) {}

    /// A command has been queued. The result follows it from here on. The stream is locked.
    fn submitted(&self, _command: &Submission) -> Option<Box<dyn CommandObserver>> {
        None
    }

    /// The host is about to signal an event.
    fn host_signals(&self, _signal: &SignalInfo) {}

    /// A wait or a query has told the host that a signal was raised.
    fn host_saw(&self, _signal: &SignalInfo) {}

    /// A wait with no time limit has gone to sleep. The result is dropped when the wait ends.
    fn host_blocked(&self, _wait: Arc<dyn PendingWait>) -> Option<Box<dyn WaitObserver>> {
        None
    }
}

/// Follows one submitted command. `progress` is the signal that counts the finished commands of
/// its stream, and so stands for that stream.
pub trait CommandObserver: Send {
    /// One of its waits is over. The stream is locked.
    fn waited(&mut self, _signal: &SignalInfo, _progress: &SignalInfo) {}

    /// It is about to run, and the result sees what it does. The stream is locked.
    fn started(
        &mut self,
        _order: Order,
        _progress: &SignalInfo,
    ) -> Option<Arc<dyn ExecutionObserver>> {
        None
    }

    /// It has run or been skipped. Its signals are raised after this.
    fn finished(self: Box<Self>, _end: &Completion) {}
}

/// For an observer that needs only to see a command run.
pub struct WhileRunning(pub Arc<dyn ExecutionObserver>);

impl CommandObserver for WhileRunning {
    fn started(&mut self, _: Order, _: &SignalInfo) -> Option<Arc<dyn ExecutionObserver>> {
        Some(self.0.clone())
    }
}

/// Sees the memory accesses and faults of a running command.
///
/// A kernel that has one is held to the exact bounds of each allocation. Where it would have gone
/// on without an observer, it still does, and the access is passed to `non_fatal_fault`.
pub trait ExecutionObserver: zemock_exec::Observer {
    /// It may order itself against anything, by means that no observer sees: the application's own
    /// code, or another process.
    fn synchronised_outside(&self, _access: SyncAccess) {}

    /// It has spent a time slice waiting for memory to change.
    fn spun(&self) {}

    /// It resets an event that is signalled.
    fn resets(&self, _signal: &SignalInfo) {}

    /// A fault ends the launch because its offset needs more than 32 bits. Says whether the user has
    /// been told of it.
    fn overflowed_offset(&self, _fault: &Fault) -> bool {
        false
    }

    /// A copy moves these bytes.
    fn copied(&self, _to: Address, _from: Address, _size: u64) {}

    /// Any other fault ends the launch. Says whether the user has been told of it.
    fn failed(&self, _fault: &Fault, _lacks_peer_access: bool) -> bool {
        false
    }
}

/// A wait of the host or of a stream that has not ended yet.
pub trait PendingWait: Send + Sync {
    fn signal(&self) -> &SignalInfo;
    fn is_over(&self) -> bool;
}

pub trait WaitObserver {
    /// Called about ten times a second, on the thread that waits.
    fn still_blocked(&mut self);
}

/// What [`Observer::releasing`] is about.
#[derive(Clone, Copy)]
pub enum Release<'a> {
    Memory(&'a AllocationInfo),
    Mapping(&'a AllocationInfo),
    /// Memory is evicted from a card.
    Residency(&'a AllocationInfo, usize),
    Event(&'a SignalInfo),
    /// The host resets an event that is signalled.
    Signal(&'a SignalInfo),
    Fence(&'a SignalInfo),
    Module(&'a ModuleInfo),
    Queue {
        progress: &'a SignalInfo,
    },
    /// A command list is reset or destroyed.
    Recording(&'a [OperationId]),
}

/// Commands are numbered from 0 as they are submitted, across all queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommandId(pub u64);

/// The same for every execution of one recorded command, for as long as any is pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OperationId(pub(crate) usize);

/// What the API promises about a command and the others of its stream. The scheduler runs them in
/// order anyway, unless it is told to shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// It follows only the waits and barriers so far.
    Unordered,
    /// It follows all earlier commands.
    AfterEarlier,
    /// And all later ones follow it.
    Barrier,
}

pub struct Submission<'a> {
    pub id: CommandId,
    pub command: CommandInfo,
    /// None for a wait or a barrier.
    pub operation: Option<OperationId>,
    pub waits: &'a [&'a SignalInfo],
    pub signal: Option<&'a SignalInfo>,
    pub progress: &'a SignalInfo,
    /// Those that it names. A kernel may reach others through pointers.
    pub allocations: &'a [&'a AllocationInfo],
    pub launch: Option<LaunchInfo<'a>>,
}

/// What a kernel was given when it was appended.
#[derive(Clone, Copy)]
pub struct LaunchInfo<'a> {
    pub arguments: &'a [Argument],
    pub indirect: IndirectAccess,
}

/// The kinds of memory that a kernel may reach through pointers, with no call to make them resident.
#[derive(Clone, Copy)]
pub struct IndirectAccess {
    pub host: bool,
    pub device: bool,
    pub shared: bool,
}

pub struct Completion<'a> {
    pub start: HostTime,
    pub end: HostTime,
    pub has_failed: bool,
    pub signal: Option<&'a SignalInfo>,
    pub progress: &'a SignalInfo,
}

impl Completion<'_> {
    /// All that the command raises.
    pub fn signals(&self) -> impl Iterator<Item = &SignalInfo> {
        self.signal.into_iter().chain([self.progress])
    }
}

/// What a command does.
#[derive(Clone)]
pub enum CommandKind {
    Kernel {
        name: Arc<str>,
        module: Arc<ModuleInfo>,
    },
    Copy,
    Fill,
    Barrier,
    Wait,
    /// Through memory or an external semaphore.
    Signal,
    EventReset,
    Timestamp,
    TimestampQuery,
    HostFunction,
}

impl CommandKind {
    /// Whether it is a kernel, a copy or a fill. A card may overlap those, and no others.
    pub fn is_work(&self) -> bool {
        matches!(self, Self::Kernel { .. } | Self::Copy | Self::Fill)
    }

    /// A kernel's own name, or else a phrase such as "a copy".
    pub fn name(&self) -> &str {
        match self {
            Self::Kernel { name, .. } => name,
            Self::Copy => "a copy",
            Self::Fill => "a fill",
            Self::Barrier => "a barrier",
            Self::Wait => "a wait",
            Self::Signal => "a signal",
            Self::EventReset => "an event reset",
            Self::Timestamp => "a timestamp",
            Self::TimestampQuery => "a timestamp query",
            Self::HostFunction => "a host function",
        }
    }
}

impl fmt::Display for CommandKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel { name, .. } => write!(out, "kernel {}", demangle(name)),
            other => out.write_str(other.name()),
        }
    }
}

/// A command and the engine that runs it.
#[derive(Clone)]
pub struct CommandInfo {
    pub kind: CommandKind,
    pub engine: EngineId,
    pub is_compute_engine: bool,
}

impl CommandInfo {
    /// As in "card 0 tile 1 c-slice 2".
    pub fn engine_name(&self) -> String {
        let EngineId { tile, ordinal, index } = self.engine;
        let engine = engine_name(self.is_compute_engine, ordinal, index);
        format!("card {} tile {} {engine}", tile.card, tile.index)
    }
}

impl fmt::Display for CommandInfo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} on {}", self.kind, self.engine_name())
    }
}

#[derive(Default)]
pub struct ContextInfo {
    pub attachments: Attachments,
}

#[derive(Default)]
pub struct ModuleInfo {
    pub attachments: Attachments,
}

/// The signal behind an event, a fence or the progress of a stream.
pub struct SignalInfo {
    /// It counts completions and is never reset, as a counter-based event does.
    pub is_counter: bool,
    /// Another process can raise it.
    pub is_shared: bool,
    pub attachments: Attachments,
    pub(crate) event_handle: AtomicUsize,
    pub(crate) is_in_memory: AtomicBool,
}

impl SignalInfo {
    /// Whether it may be raised or seen without the observer being told: by another process, or
    /// through a word of memory.
    pub fn is_external(&self) -> bool {
        self.is_shared || self.is_in_memory.load(Relaxed)
    }
}

impl fmt::Display for SignalInfo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.event_handle.load(Relaxed) {
            0 => out.write_str("a queue's progress"),
            handle => write!(out, "event {handle:#x}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Host,
    Device,
    Shared,
}

/// What an allocation is for, and so which call ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Application,
    Module,
    Image,
    Ipc,
    /// The device address of an event is in it.
    Event,
    Physical,
    Mapping,
}

#[derive(Clone, Copy, Debug)]
pub struct AllocationInfo {
    /// Counts from 1, and is never used again.
    pub id: u64,
    pub address: Address,
    /// As requested. Whole pages are mapped.
    pub size: u64,
    pub kind: MemoryKind,
    pub owner: Owner,
    /// It is on a discrete card, so the host faults on it.
    pub is_remote: bool,
    /// It is shared memory that a card's driver moves, whole, to whichever side touches it. So the
    /// host and a running kernel cannot both use it.
    pub migrates: bool,
    /// Commands reach it through a second mapping, so an observer may protect the host's pages.
    pub is_mapped_twice: bool,
    /// Nothing has written it yet, and nobody but this process's commands can.
    pub is_blank: bool,
    /// The first tile that holds it, unless it is in the host's memory.
    pub home: Option<Tile>,
}

impl AllocationInfo {
    /// Whether the host sees what a running command writes there, and the other way round.
    pub fn is_coherent(&self) -> bool {
        self.kind != MemoryKind::Device && !self.migrates
    }

    /// Whether the bytes that were asked for include these.
    pub fn holds(&self, address: Address, size: u64) -> bool {
        let offset = address.0.wrapping_sub(self.address.0);
        offset <= self.size && size <= self.size - offset
    }

    /// Whether `address` is on one of its pages, which is all that a card could tell.
    pub fn maps(&self, address: Address) -> bool {
        address.0.wrapping_sub(self.address.0) < self.mapped_size()
    }

    /// From its first byte to the end of its last page.
    pub fn mapped_size(&self) -> u64 {
        self.size.next_multiple_of(PAGE)
    }
}

impl fmt::Display for AllocationInfo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            MemoryKind::Host => "host",
            MemoryKind::Device => "device",
            MemoryKind::Shared => "shared",
        };
        let noun = match self.owner {
            Owner::Module => "variables",
            Owner::Mapping => "mapping",
            Owner::Image => "image",
            Owner::Event => "event storage",
            _ => "allocation",
        };
        write!(out, "the {kind} {noun} of {} bytes at {}", self.size, self.address)
    }
}

/// What observers keep with an object for as long as it lives: at most one value of each type.
#[derive(Default)]
pub struct Attachments(OnceLock<Box<(Self, Box<dyn Any + Send + Sync>)>>);

impl Attachments {
    pub fn get_or_init<T: Any + Send + Sync>(&self, create: impl Fn() -> T) -> &T {
        let (rest, value) =
            &**self.0.get_or_init(|| Box::new((Self::default(), Box::new(create()))));
        value.downcast_ref().unwrap_or_else(|| rest.get_or_init(create))
    }

    pub fn get<T: Any + Send + Sync + Default>(&self) -> &T {
        self.get_or_init(T::default)
    }
}
