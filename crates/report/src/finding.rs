//! A mistake that `--check` has found in the application. The field names are the keys of the JSON
//! report, so they must not change.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    HostAccess,
    OutOfBounds,
    UseAfterFree,
    StaleHandle,
    InUse,
    PeerAccess,
    NotResident,
    LargeBuffer,
    Race,
    Uninitialised,
    DivergentBarrier,
    BlockLayout,
    KernelFault,
    Deadlock,
    Leak,
}

impl Kind {
    /// What it means, for a tool that lists its rules.
    pub fn summary(self) -> &'static str {
        match self {
            Self::HostAccess => "The host touches memory that only the device may",
            Self::OutOfBounds => "An access leaves its allocation or variable",
            Self::UseAfterFree => "Memory is used after it was freed",
            Self::StaleHandle => "A handle is destroyed, of another type, or invented",
            Self::InUse => "An object is ended or reset while submitted work needs it",
            Self::PeerAccess => "Memory of another card or context is used without access to it",
            Self::NotResident => "A kernel reaches memory that is not resident",
            Self::LargeBuffer => "A kernel reaches 4 GiB past an argument without the build flag",
            Self::Race => "Two accesses use the same bytes, one writes, and nothing orders them",
            Self::Uninitialised => "A value that nothing wrote is used",
            Self::DivergentBarrier => "Only part of a group reaches a barrier or a collective",
            Self::BlockLayout => "A 2D block access breaks a restriction of the cards",
            Self::KernelFault => "A kernel faults",
            Self::Deadlock => "Nothing can end a wait",
            Self::Leak => "Memory or handles are left at exit",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub card: usize,
    pub tile: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AllocationDetails {
    /// As in "the device allocation of 100 bytes at 0x…".
    pub description: String,
    pub address: String,
    pub size: u64,
    pub made_at: Vec<String>,
    pub freed_at: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub message: String,
    pub call: Option<String>,
    pub kernel: Option<String>,
    pub work_item: Option<[u64; 3]>,
    /// `file:line` in the kernel.
    pub source: Option<String>,
    /// The application's own frames, innermost first.
    pub stack: Vec<String>,
    pub allocation: Option<AllocationDetails>,
    pub device: Option<Location>,
    pub notes: Vec<String>,
    /// How often it happened, in the processes `pids`.
    pub count: u64,
    pub pids: Vec<u32>,
}

impl Finding {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            severity: if kind == Kind::Leak { Severity::Warning } else { Severity::Error },
            message: message.into(),
            call: None,
            kernel: None,
            work_item: None,
            source: None,
            stack: Vec::new(),
            allocation: None,
            device: None,
            notes: Vec::new(),
            count: 1,
            pids: vec![std::process::id()],
        }
    }

    /// The finding as it is printed.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("{}[{}]: {}", self.severity, self.kind, self.message)];
        let mut add = |label: &str, values: &[String]| {
            for (index, value) in values.iter().enumerate() {
                lines.push(format!("  {:>9} {value}", if index == 0 { label } else { "" }));
            }
        };
        add("call:", self.call.as_slice());
        add("kernel:", self.kernel.as_slice());
        add("source:", self.source.as_slice());
        add("from:", &self.stack);
        if let Some(allocation) = &self.allocation {
            add("memory:", std::slice::from_ref(&allocation.description));
            add("made at:", &allocation.made_at);
            add("freed at:", &allocation.freed_at);
        }
        add(
            "device:",
            self.device.map(|it| format!("card {} tile {}", it.card, it.tile)).as_slice(),
        );
        add("note:", &self.notes);
        lines.iter().map(|line| printable(line)).collect()
    }
}
