//! A counter-based event that several processes can signal and wait for.
//!
//! Each command that is to signal it gets a counter of its own in a shared file, since commands of
//! different lists may end in any order. The head of the file says which of them came last.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::Scopes;
use crate::error::Result;
use crate::memory::{Block, Content, IpcHandle, MemoryManager, Opened, PAGE};
use crate::scheduler::{Signal, SignalState};

/// How many commands may be waiting to signal one event, or recorded to.
const MAX_COMMANDS: u32 = 4095;
const FILE_SIZE: u64 = (1 + MAX_COMMANDS as u64) * size_of::<SignalState>() as u64;

/// It takes the place of counter 0.
#[repr(C)]
struct Head {
    /// The counter of the last command, or 0 before the first.
    last: AtomicU32,
    flags: AtomicU32,
    signal_scope: AtomicU32,
    wait_scope: AtomicU32,
}

pub(super) struct SharedCounters(Arc<Block>);

impl SharedCounters {
    pub fn new(flags: u32, scopes: Scopes) -> Result<Self> {
        let block = Block::in_own_file(FILE_SIZE, PAGE);
        let counters = Self(Arc::new(block.map_err(|why| error!(OutOfHostMemory, "{why}"))?));
        let head = counters.head();
        head.flags.store(flags, SeqCst);
        head.signal_scope.store(scopes.signal, SeqCst);
        head.wait_scope.store(scopes.wait, SeqCst);
        Ok(counters)
    }

    /// Also gives the flags and scopes that the event was created with.
    pub fn open(handle: IpcHandle) -> Result<(Self, u32, Scopes)> {
        let Opened { block, size, content } = Opened::new(handle, PAGE)?;
        ensure!(
            content == Some(Content::Event) && size == FILE_SIZE,
            InvalidArgument,
            "the IPC handle is not a counter-based event's"
        );
        let counters = Self(Arc::new(block));
        let Head { flags, signal_scope, wait_scope, .. } = counters.head();
        let [flags, signal, wait] = [flags, signal_scope, wait_scope].map(|it| it.load(SeqCst));
        Ok((counters, flags, Scopes { signal, wait }))
    }

    pub fn export(&self, memory: &MemoryManager) -> Result<IpcHandle> {
        memory.export_block(&self.0, (0, FILE_SIZE), 0, Content::Event)
    }

    fn head(&self) -> &Head {
        // SAFETY: the block is page-aligned, and any bytes are valid atomics.
        unsafe { &*self.0.start().cast() }
    }

    /// The signal of the last command, if there has been one.
    pub fn last(&self) -> Option<Arc<Signal>> {
        let index = self.head().last.load(SeqCst);
        (index > 0).then(|| Signal::shared_counter(self.0.clone(), index as usize))
    }

    /// A signal for one more command.
    pub fn next(&self) -> Result<Arc<Signal>> {
        let last = self.head().last.load(SeqCst);
        let mut others = (last + 1..=MAX_COMMANDS).chain(1..last);
        let found = others.find_map(|index| Signal::unused_shared_counter(&self.0, index as usize));
        found.ok_or_else(|| {
            error!(
                OutOfHostMemory,
                "the limit of {MAX_COMMANDS} commands for one shared event is reached"
            )
        })
    }

    /// Makes a signal that [`Self::next`] gave the last.
    pub fn follow(&self, signal: &Signal) {
        signal.shared_index().into_iter().for_each(|it| self.head().last.store(it as u32, SeqCst));
    }
}
