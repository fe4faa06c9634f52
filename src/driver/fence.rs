//! Fences.

use std::sync::Arc;

use parking_lot::Mutex;

use super::schedule::Point;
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

    pub(super) fn follow(&self, end: Point) {
        *self.state.lock() = State::Submitted(end);
    }

    pub fn wait(&self, timeout: Timeout) -> Result<()> {
        let state = self.state.lock().clone();
        match state {
            // Intel's driver does not wait for a submission that has not been made.
            State::Reset => Err(Error::NOT_READY),
            State::Signalled => Ok(()),
            State::Submitted(end) => end.wait(timeout),
        }
    }
}
