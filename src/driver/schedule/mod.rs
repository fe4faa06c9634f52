//! Runs commands asynchronously. Each queue is a [`Stream`]; a few threads serve all of them, and
//! no thread ever waits on a stream's behalf.
//!
//! No lock is held while a command runs. Under a stream's, only those of `observe` and of a
//! signal's trail are taken.

mod cell;
mod deadlock;
mod pool;
mod ring;
mod run;
mod shuffle;
mod signal;
mod step;
mod stream;
mod threads;
mod witness;

pub use cell::Cell;
pub use pool::{CALLERS, WORKERS};
pub use ring::Ring;
pub use signal::{Point, Signal, Timeout};
pub use step::{Failure, Operation, Order, Start, Step, Work};
pub use stream::{Site, Stream};
