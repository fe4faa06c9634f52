//! The structures in a node's file, which every process of the node maps. All fields are atomics and
//! start as zero, so there is nothing to initialise and no state that a killed process leaves invalid.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// How many categories of hardware error Intel's driver counts.
pub const RAS_CATEGORIES: usize = 10;

/// A structure that may be placed in memory that other processes write.
///
/// # Safety
/// It is made of atomics that any bits are valid for, or that only this crate's code has written.
pub(crate) unsafe trait Shared {}

macro_rules! shared {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $visibility:vis $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[repr(C, align(8))]
        pub struct $name { $($(#[$field_doc])* $visibility $field: $type,)* }

        // SAFETY: all fields are atomics.
        unsafe impl Shared for $name {}
    )*};
}

shared! {
    struct Header {
        /// A hash of zemock's version.
        pub version: AtomicU64,
        /// A hash of the topology's cards.
        pub fingerprint: AtomicU64,
        pub description_size: AtomicU64,
        /// How many processes there is room for.
        pub slots: AtomicU64,
        pub journal_start: AtomicU64,
        pub created_at: AtomicU64,
        /// No slot from this one on has been used.
        pub slots_used: AtomicU64,
        /// The futex word for all that watch the node.
        pub changes: AtomicU32,
        /// How many rules have been injected into the journal.
        pub injections: AtomicU32,
    }

    struct CardState {
        /// Odd while the card is lost. A reset moves it on to the next even number.
        pub(crate) health: AtomicU64,
        /// How often each sysman event has happened, by its bit.
        pub(crate) events: [AtomicU32; 32],
        /// Milliwatts plus one, or 0 for the default: sustained, and peak.
        pub(crate) power_limits: [AtomicU32; 2],
        /// Milliseconds, or 0 for the default.
        pub power_interval: AtomicU32,
        pub is_ecc_off: AtomicBool,
        /// What `is_ecc_off` becomes at the next reset.
        pub is_ecc_off_pending: AtomicBool,
        /// Bytes over PCI.
        pub received: AtomicU64,
        pub sent: AtomicU64,
    }

    /// The time that something was busy.
    struct Activity {
        pub(crate) busy: AtomicU64,
        /// The end of the last interval in `busy`.
        pub(crate) until: AtomicU64,
    }

    /// Counts of hardware errors (RAS: reliability, availability and serviceability).
    struct RasCounters {
        pub errors: [AtomicU64; RAS_CATEGORIES],
        pub thresholds: [AtomicU64; RAS_CATEGORIES],
        pub total_threshold: AtomicU64,
    }

    struct TileState {
        /// Indexed by `EngineClass`.
        pub(crate) activity: [Activity; 3],
        /// Bytes of its memory.
        pub read: AtomicU64,
        pub written: AtomicU64,
        /// Correctable, and uncorrectable.
        pub ras: [RasCounters; 2],
        pub is_memory_damaged: AtomicBool,
        /// MHz, or 0 for the card's own limit.
        pub(crate) frequency_range: [AtomicU32; 2],
        pub media_frequency_range: [AtomicU32; 2],
        /// The node's age and the tile's busy time at the last reading, in nanoseconds. The
        /// next three fields cover the time up to then.
        pub(crate) sampled_age: AtomicU64,
        pub(crate) sampled_busy: AtomicU64,
        pub(crate) microjoules: AtomicU64,
        /// Nanoseconds of work at a reduced frequency.
        pub(crate) throttled: AtomicU64,
        /// The bits of an `f64`: degrees above the idle temperature.
        pub(crate) temperature_rise: AtomicU64,
    }

    struct EngineState {
        pub(crate) activity: Activity,
        /// Nanoseconds before each command, or all ones for ever.
        pub(crate) delay: AtomicU64,
    }

    struct PortState {
        pub has_failed: AtomicBool,
        pub is_disabled: AtomicBool,
        pub is_beaconing: AtomicBool,
        pub failures: AtomicU64,
        pub received: AtomicU64,
        pub sent: AtomicU64,
    }

    /// One process of the node.
    struct Slot {
        /// 0 if the slot is free.
        pub pid: AtomicU32,
        /// When the process joined, which tells it from others with its pid.
        pub joined: AtomicU64,
        /// The bytes of its command name.
        pub name: [AtomicU64; 2],
    }

    /// One process's bytes on one tile.
    struct MemoryCounters {
        /// `used`, plus the allocations that are still being decided.
        pub claimed: AtomicU64,
        pub used: AtomicU64,
        pub peak: AtomicU64,
    }

    /// One process's work on one engine.
    struct EngineCounters {
        pub launches: AtomicU64,
        pub bytes: AtomicU64,
    }
}

/// A set of a tile's engines, which is busy when any of them is.
#[derive(Clone, Copy)]
pub(crate) enum EngineClass {
    All,
    Compute,
    Copy,
}

impl TileState {
    pub(crate) fn activity(&self, class: EngineClass) -> &Activity {
        &self.activity[class as usize]
    }
}
