//! Fences.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::schedule::{Order, Point, Signal, Step};
use super::{Queue, Timeout};
use crate::error::{Error, Result};

pub struct Fence {
    pub queue: Arc<Queue>,
    state: Mutex<State>,
}

#[derive(Clone)]
enum State {
    Reset,
    Signalled,
    Submitted(Point),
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

    /// The step that is to signal it.
    pub(super) fn arm(&self) -> Step {
        let signal = Signal::counter(false);
        *self.state.lock() = State::Submitted(signal.point());
        Step {
            waits: SmallVec::new(),
            operation: None,
            signal: Some(signal),
            order: Order::Barrier,
        }
    }

    /// What its submission raises.
    pub(super) fn signal(&self) -> Option<Arc<Signal>> {
        let State::Submitted(end) = &*self.state.lock() else { return None };
        Some(end.signal.clone())
    }

    pub fn wait(&self, timeout: Timeout) -> Result<()> {
        self.queue.engine.device().card.status()?;
        let state = self.state.lock().clone();
        match state {
            // Intel's driver does not wait for a submission that has not been made.
            State::Reset => Err(Error::NOT_READY),
            State::Signalled => Ok(()),
            State::Submitted(end) => end.wait(timeout),
        }
    }
}
