//! What one process has done on each tile and engine. The field names are the keys of the JSON report.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub pid: u32,
    pub name: String,
    /// Only those that it used.
    pub tiles: Vec<TileUsage>,
    /// Older reports have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
}

/// What a launcher and a binding script have given a process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Binding {
    pub rank: Option<usize>,
    /// Those that its main thread may run on, as in `0-3,8`.
    pub cpus: String,
    /// The card and the tile of each tile that its environment leaves visible.
    pub visible: Vec<(usize, u32)>,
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
