//! Fences, which tell the host that one submission to a queue is over.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::observer::{Order, Release};
use crate::queue::Queue;
use crate::scheduler::{Command, Signal, SyncPoint, Timeout};

pub struct Fence {
    pub queue: Arc<Queue>,
    state: Mutex<State>,
}

#[derive(Clone)]
enum State {
    Reset,
    Signalled,
    Submitted(SyncPoint),
}

impl Fence {
    pub fn new(queue: Arc<Queue>, is_signalled: bool) -> Self {
        Self {
            queue,
            state: Mutex::new(if is_signalled { State::Signalled } else { State::Reset }),
        }
    }

    pub fn reset(&self) {
        *self.state.lock() = State::Reset;
    }

    /// Marks it as submitted, and returns the command that is to signal it.
    pub(crate) fn arm(&self) -> Command {
        let signal = Signal::counter(false);
        *self.state.lock() = State::Submitted(signal.next_point());
        Command {
            waits: SmallVec::new(),
            operation: None,
            signal: Some(signal),
            order: Order::Barrier,
        }
    }

    pub fn wait(&self, timeout: Timeout) -> Result<()> {
        self.queue.device().card.status()?;
        let state = self.state.lock().clone();
        match state {
            // Intel's driver does not wait for a submission that has not been made.
            State::Reset => Err(Error::NOT_READY),
            State::Signalled => Ok(()),
            State::Submitted(end) => self.queue.context.services.scheduler.wait(end, timeout),
        }
    }

    /// The application is done with it.
    pub fn release(&self) {
        if let State::Submitted(end) = &*self.state.lock() {
            self.queue.context.services.release(Release::Fence(&end.signal.info));
        }
    }
}
