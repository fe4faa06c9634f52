//! Runs commands asynchronously. Each queue is a [`Stream`]; a few threads serve all of them, and
//! no thread ever waits on a stream's behalf.
//!
//! No lock here is held while another is taken, or while a command runs.

mod cell;
mod float_mode;
mod pool;
mod ring;
mod run;
mod signal;
mod stream;

pub use cell::Cell;
pub use pool::CALLERS;
pub use ring::Ring;
pub use run::{Failure, Operation, Work};
pub use signal::{Point, Signal, Timeout};
pub use stream::{Site, Step, Stream};
