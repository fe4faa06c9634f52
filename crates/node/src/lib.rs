//! The state of a running node, which its processes share.
//!
//! A node is one file with no name in any folder, so it goes away with its last process, however
//! that ends. The state in it is plain atomics, and the only locks are the kernel's locks on bytes
//! of the file, which die with their holder. No process waits long for another, which may be stopped.

mod clock;
mod directory;
mod disturb;
mod file;
mod inherit;
mod journal;
mod layout;
mod ledger;
mod lock;
mod member;
mod meter;
mod node;
mod output;
mod variable;

pub use clock::HostTime;
pub use directory::{Name, running};
pub use disturb::Pace;
pub use file::NodeFile;
pub use inherit::{Descriptor, pass_variables, recover_variables};
pub use journal::Journal;
pub use layout::{CardState, EngineId, PortState, RAS_CATEGORIES, Ras, TileState};
pub use ledger::{Charge, Shortfall};
pub use member::{Member, Process};
pub use meter::{EngineMeter, Reading};
pub use node::{Error, MAX_PROCESSES, Node, host_serial};
pub use output::{OutputFiles, OutputPaths, ReportFile, Timeline, Unwritable};
pub use variable::{BadValue, Choice, Variable};
use zemock_os::FileLimit;
