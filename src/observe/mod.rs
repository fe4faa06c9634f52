//! Watches a program for its user: findings, the trace and the log. It knows nothing of the
//! driver, which tells it what happens.

pub mod calls;
pub mod findings;
pub mod status;
pub mod trace;

mod history;
mod past;
mod settings;
mod stack;

pub use history::{Actor, Author, Deed, History, Race, Use};
pub use past::{CommandId, Past};
pub use settings::{Settings, is_checking, settings};
pub use stack::{Frames, Stack, demangle};
