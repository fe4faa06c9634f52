//! The entries of a journal.

use serde::{Deserialize, Serialize};

use crate::Finding;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// A process has made its first init call.
    Arrived,
    /// A fault rule that is now in force somewhere, by its text.
    Armed(String),
    Fired(String),
    /// A `zemock run` with this rule has started, or has ended.
    Held(String),
    Released(String),
    /// A rule that every process is to follow from now on.
    Injected(String),
    /// What a process did, written when it is found to have ended. If that happens twice, the
    /// pid and the time at which it joined its node show it.
    Ended {
        joined: u64,
        usage: Usage,
    },
    /// A process's findings are numbered from 0.
    Found {
        number: usize,
        finding: Box<Finding>,
    },
    Repeated {
        pid: u32,
        number: usize,
        count: u64,
    },
    /// There is an error under the `zemock run` that gave its children this way to the node.
    Erred(String),
    Called(Site),
}

/// The first call from one place in a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub function: String,
    /// Among the process's calls of that function, from 1.
    pub nth: u64,
    pub stack: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub pid: u32,
    pub name: String,
    /// Only those that it used.
    pub tiles: Vec<TileUsage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TileUsage {
    pub card: usize,
    pub tile: u32,
    pub memory: u64,
    pub peak_memory: u64,
    pub engines: Vec<EngineUsage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EngineUsage {
    pub ordinal: u32,
    /// In a compute group, this is the c-slice.
    pub index: u32,
    pub compute: bool,
    pub launches: u64,
    pub bytes_copied: u64,
}

impl TileUsage {
    pub fn is_used(&self) -> bool {
        self.peak_memory > 0 || !self.engines.is_empty()
    }
}

impl EngineUsage {
    pub fn name(&self) -> String {
        engine_name(self.compute, self.ordinal, self.index)
    }
}

pub fn engine_name(computes: bool, ordinal: u32, index: u32) -> String {
    if computes { format!("c-slice {index}") } else { format!("copy {ordinal}.{index}") }
}
