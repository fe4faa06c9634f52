//! Fault rules, which make API calls fail or change the state of a node. `load::fault` reads them.

use std::time::Duration;

use zemock_abi::ze_result_t;

use crate::Stage;

/// Most rules in one file, variable or process.
pub const MAX_FAULT_RULES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct FaultRule {
    /// The rule as `key=value,...`, which is how messages name it.
    pub text: String,
    /// Without one, the effect takes hold at once.
    pub trigger: Option<Trigger>,
    pub schedule: Schedule,
    pub card: Option<usize>,
    pub tile: Option<u32>,
    pub result: Option<ze_result_t>,
    pub effect: Option<Effect>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The API functions that a pattern stands for, sorted.
    Calls(Vec<&'static str>),
    Stage(Stage),
}

/// Which of a process's matching calls, counted from 1, set a rule off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    Nth(u64),
    From(u64),
    Chance { probability: f64, seed: u64 },
}

impl Schedule {
    pub fn includes(self, count: u64) -> bool {
        match self {
            Self::Nth(nth) => count == nth,
            Self::From(first) => count >= first,
            Self::Chance { probability, seed } => {
                // An `f64` holds 53 random bits exactly.
                let random = splitmix64(seed, count) >> 11;
                (random as f64) < probability * (1u64 << 53) as f64
            }
        }
    }
}

/// The `count`th number of SplitMix64. Users keep seeds, so the sequence must never change.
pub fn splitmix64(seed: u64, count: u64) -> u64 {
    let mut bits = seed.wrapping_add(count.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// A change to the node, which all its processes see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Lose,
    Hang { ordinal: Option<u32> },
    Slow { ordinal: Option<u32>, delay: Duration },
    EccCorrected { count: u64 },
    EccUncorrected { count: u64 },
    LinkDown { peer: Option<usize> },
    Repair,
}
