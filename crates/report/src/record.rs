//! The entries of a node's journal, by which processes tell each other and `zemock run` what happened.

use serde::{Deserialize, Serialize};

use crate::{Binding, Finding, Usage};

/// A fault rule is named by its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// A process has made its first init call.
    Initialized,
    /// A process under a nested `zemock run` has read the cards in `/sys` or `/dev`.
    TreeRead,
    /// A process has put this rule in force.
    RuleArmed(String),
    RuleFired(String),
    /// A `zemock run` that was given this rule has started.
    RuleAcquired(String),
    /// A `zemock run` that was given this rule has ended.
    RuleReleased(String),
    /// Every process is to follow this rule from now on.
    RuleInjected(String),
    /// What a process did, written by whoever sees that it has ended. If that happens twice, the
    /// pid and the time at which it joined its node show it.
    ProcessEnded {
        joined: u64,
        usage: Usage,
    },
    /// Where the launcher has put a process, as of its first init call and again as of its exit.
    ProcessBound {
        pid: u32,
        joined: u64,
        binding: Binding,
    },
    /// A process's findings are numbered from 0.
    Finding {
        number: usize,
        finding: Box<Finding>,
    },
    /// An earlier finding has now happened `count` times.
    FindingRepeated {
        pid: u32,
        number: usize,
        count: u64,
    },
    /// A `zemock run` is to fail. It is named by the value of `ZEMOCK_INTERNAL_NODE` that it gave
    /// its program, since several may share the node.
    RunFailed(String),
    /// For `zemock sweep`.
    CallSite(CallSite),
}

/// The first call from one place in a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallSite {
    pub function: String,
    /// Among the process's calls of that function, from 1.
    pub nth: u64,
    pub stack: Vec<String>,
}
