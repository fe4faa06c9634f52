//! The operations that synchronise a list with something other than an event: a word of memory, or
//! an external semaphore.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Duration;

use zemock_exec::{Address, Fault, Task, TaskStatus};

use crate::error;
use crate::memory::{Allocation, MemoryManager, Span};
use crate::observer::CommandKind;
use crate::scheduler::{Execution, Failure, Operation, Remaining, Word};
use crate::semaphore::Semaphore;

/// The kernel cannot wake a thread when an eventfd reaches a count.
const SEMAPHORE_POLL: Duration = Duration::from_micros(500);

/// Says, of how a word compares with a value, whether a wait is over.
pub type Condition = fn(Ordering) -> bool;

enum Watched {
    Narrow(Span),
    Wide(Word),
}

pub struct WaitOnMemory {
    word: Watched,
    value: u64,
    condition: Condition,
}

impl WaitOnMemory {
    pub fn for_u32(
        memory: &MemoryManager,
        address: Address,
        condition: Condition,
        value: u32,
    ) -> error::Result<Self> {
        let span = memory.span(address, 4, "word")?;
        ensure!(
            address.0.is_multiple_of(4),
            InvalidArgument,
            "the word at {address} is not aligned to 4 bytes"
        );
        Ok(Self { word: Watched::Narrow(span), value: value.into(), condition })
    }

    pub fn for_u64(
        memory: &MemoryManager,
        address: Address,
        condition: Condition,
        value: u64,
    ) -> error::Result<Self> {
        Ok(Self { word: Watched::Wide(Word::readable(memory, address)?), value, condition })
    }
}

impl Operation for WaitOnMemory {
    fn kind(&self) -> CommandKind {
        CommandKind::Wait
    }

    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure> {
        execution.reads_flag();
        Ok(Remaining::Tasks(vec![Box::new(Polling(self))]))
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        match &self.word {
            Watched::Narrow(span) => span.allocations().collect(),
            Watched::Wide(word) => word.allocations(),
        }
    }
}

struct Polling(Arc<WaitOnMemory>);

impl Task for Polling {
    fn resume(&mut self) -> Result<TaskStatus, Fault> {
        let WaitOnMemory { word, value, condition } = &*self.0;
        let seen = match word {
            Watched::Narrow(span) => span.read_u32(0).into(),
            Watched::Wide(word) => word.atomic().load(SeqCst),
        };
        // What was written before the word is visible to the commands that follow.
        fence(SeqCst);
        Ok(if condition(seen.cmp(value)) { TaskStatus::Done } else { TaskStatus::Spin })
    }
}

pub struct WriteToMemory(Word, u64);

impl WriteToMemory {
    pub fn new(memory: &MemoryManager, address: Address, value: u64) -> error::Result<Self> {
        Ok(Self(Word::writable(memory, address)?, value))
    }
}

impl Operation for WriteToMemory {
    fn kind(&self) -> CommandKind {
        CommandKind::Signal
    }

    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure> {
        execution.may_write_flag(self.0.span(), Word::SIZE);
        self.0.atomic().store(self.1, SeqCst);
        Ok(Remaining::Nothing)
    }

    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        self.0.allocations()
    }
}

/// Each semaphore comes with a value.
pub struct WaitForSemaphores(pub Vec<(Arc<Semaphore>, u64)>);

impl Operation for WaitForSemaphores {
    fn kind(&self) -> CommandKind {
        CommandKind::Wait
    }

    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure> {
        execution.reads_flag();
        let card = execution.engine.device.card.clone();
        Ok(Remaining::HostCall(Box::new(move || {
            for (semaphore, value) in &self.0 {
                while !semaphore.has_reached(*value).map_err(semaphore_failure)? {
                    if card.is_lost() {
                        return Err("it was lost during a wait for a semaphore".into());
                    }
                    std::thread::sleep(SEMAPHORE_POLL);
                }
            }
            Ok(())
        })))
    }
}

pub struct SignalSemaphores(pub Vec<(Arc<Semaphore>, u64)>);

impl Operation for SignalSemaphores {
    fn kind(&self) -> CommandKind {
        CommandKind::Signal
    }

    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure> {
        execution.writes_flag();
        let signal = |(semaphore, value): &(Arc<Semaphore>, u64)| semaphore.signal(*value);
        self.0.iter().try_for_each(signal).map_err(semaphore_failure)?;
        Ok(Remaining::Nothing)
    }
}

fn semaphore_failure(why: std::io::Error) -> Failure {
    format!("an external semaphore cannot be used: {why}")
}
